//! The calls that read a page, of a find or of a ranking.

use bson::RawDocumentBuf;
use futures_util::future::try_join;

use super::{CountedPage, NumberedPage, Page, PageCursor, pager::Pager};
use crate::{
    backend::Operation,
    database::Call,
    error::{Error, Result},
    model::Model,
    repository::{Find, Ranking, find::Kind, ranking::Measure},
};

/// A call of `page` or `last_page` on the query `Q`.
#[must_use = "a call does nothing until it is awaited"]
pub struct Paged<Q> {
    query: Q,
    size: u32,
    cursor: Option<PageCursor>,
    from_end: bool,
}

/// A call of [`Find::page`] or [`Find::last_page`].
pub type FindPage<D, T> = Paged<Find<D, T>>;

impl<Q> Paged<Q> {
    pub(in crate::repository) fn new(query: Q, size: u32, cursor: Option<PageCursor>) -> Self {
        Self { query, size, cursor, from_end: false }
    }

    /// Also counts the rows of all the pages. Awaiting gives a [`CountedPage`].
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let page = users.find(Filter::all()).page(2, None).with_total().await?;
    /// assert_eq!((page.items.len(), page.total), (2, 3));
    /// # });
    /// ```
    pub fn with_total(self) -> WithTotal<Q> {
        WithTotal { page: self }
    }
}

/// A call of [`Paged::with_total`].
#[must_use = "a call does nothing until it is awaited"]
pub struct WithTotal<Q> {
    page: Paged<Q>,
}

/// A call of `numbered_page` on the query `Q`.
#[must_use = "a call does nothing until it is awaited"]
pub struct Numbered<Q> {
    pub(in crate::repository) query: Q,
    pub(in crate::repository) size: u32,
    pub(in crate::repository) number: u32,
}

impl<D: Model, T> Find<D, T> {
    /// Reads a page of `size` rows. Awaiting gives a [`Page`].
    ///
    /// Pass `None` for the first page. For another, pass the `next` or `previous` cursor of a page
    /// that you have read. Rows that tie in the sort come in `_id` order, in the direction of its
    /// last field.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let by_name = || users.find(Filter::all()).sort(User::NAME.asc());
    /// let first = by_name().page(2, None).await?;
    /// assert_eq!(names(&first.items), ["Ada", "Bo"]);
    ///
    /// let second = by_name().page(2, first.next).await?;
    /// assert_eq!(names(&second.items), ["Cy"]);
    /// assert!(second.next.is_none());
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of [`find`](crate::Repository::find). It is `InvalidInput` if `size` is 0, if the
    /// query has a `skip` or a `limit`, or if the cursor is from another collection, sort or
    /// collation.
    #[doc(alias = "paginate", alias = "keyset")]
    pub fn page(self, size: u32, cursor: impl Into<Option<PageCursor>>) -> FindPage<D, T> {
        Paged::new(self, size, cursor.into())
    }

    /// Reads the last `size` rows. Awaiting gives a [`Page`]. To go back from there, pass its
    /// `previous` cursor to [`page`](Self::page), which also lists the errors.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let last = users.find(Filter::all()).sort(User::NAME.asc()).last_page(2).await?;
    /// assert_eq!(names(&last.items), ["Bo", "Cy"]);
    /// assert!(last.previous.is_some());
    /// # });
    /// ```
    pub fn last_page(self, size: u32) -> FindPage<D, T> {
        Paged { from_end: true, ..self.page(size, None) }
    }

    /// Reads a page by its number. The first is 1, and each has `size` rows. Awaiting gives a
    /// [`NumberedPage`].
    ///
    /// The server steps over all the rows before the page, so for long lists prefer
    /// [`page`](Self::page).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let page = users.find(Filter::all()).sort(User::NAME.asc()).numbered_page(2, 2).await?;
    /// assert_eq!(names(&page.items), ["Cy"]);
    /// assert_eq!((page.pages, page.total), (2, 3));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of [`find`](crate::Repository::find). It is `InvalidInput` if `size` or `number` is 0,
    /// or if the query has a `skip` or a `limit`.
    #[doc(alias = "offset")]
    pub fn numbered_page(mut self, size: u32, number: u32) -> Numbered<Self> {
        if !self.order.keys.is_empty() || matches!(self.kind, Kind::Raw | Kind::Typed) {
            self.order.break_ties_by("_id");
        }
        Numbered { query: self, size, number }
    }
}

impl<D, T> Find<D, T> {
    async fn total(&self, call: &Call<'_>) -> Result<u64> {
        if let Kind::Runs(runs) = &self.kind {
            return Ok(self.all_of_runs(call, runs).await?.len() as u64);
        }
        let count = Operation::Count(self.repository.table.query(&self.selection)?.into());
        call.run(&count).await?.into_count()
    }

    async fn page_at(
        &self,
        call: &Call<'_>,
        size: u32,
        cursor: Option<&PageCursor>,
        from_end: bool,
    ) -> Result<Page<RawDocumentBuf>> {
        if let Kind::Runs(_) = self.kind {
            return Err(Error::invalid(
                "a cursor cannot follow so many keys, or keys that deleted documents can share; use \
                 `numbered_page`",
            ));
        }
        let (table, order) = (&self.repository.table, self.order.clone());
        let mut pager = Pager::new(
            table,
            call.clone(),
            &self.selection,
            order,
            self.reader.projection.clone(),
        )?;
        pager.hint = self.access.hint.clone().transpose()?;
        let start = cursor.map_or(Ok((from_end, None)), |cursor| pager.open(cursor))?;
        pager.page(start, size as usize).await
    }
}

fn check(size: u32, skip: u64, limit: Option<u64>) -> Result<()> {
    if size == 0 || skip > 0 || limit.is_some() {
        return Err(Error::invalid("a page needs a size of at least 1, and no `skip` or `limit`"));
    }
    Ok(())
}

/// Makes the three calls awaitable, for a query that has `call`, `fetch`, `page_at`, `total` and `decode`.
macro_rules! pages {
    ([$($generics:tt)*] $query:ty => $row:ty) => {
        action!([$($generics)*] Paged<$query> [query.options] => Page<$row>, |page| {
            let Paged { query, size, cursor, from_end } = page;
            check(size, query.skip, query.limit)?;
            let Page { items, next, previous } = query.page_at(&query.call(), size, cursor.as_ref(), from_end).await?;
            Ok(Page { items: query.decode(items)?, next, previous })
        });

        action!([$($generics)*] WithTotal<$query> [page.query.options] => CountedPage<$row>, |action| {
            let Paged { query, size, cursor, from_end } = action.page;
            check(size, query.skip, query.limit)?;
            let call = query.call();
            let page = query.page_at(&call, size, cursor.as_ref(), from_end);
            let (Page { items, next, previous }, total) = try_join(page, query.total(&call)).await?;
            Ok(CountedPage { items: query.decode(items)?, next, previous, total })
        });

        action!([$($generics)*] Numbered<$query> [query.options] => NumberedPage<$row>, |page| {
            let Numbered { mut query, size, number } = page;
            check(size, query.skip, query.limit)?;
            let before = number.checked_sub(1).ok_or_else(|| Error::invalid("the first page has the number 1"))?;
            (query.skip, query.limit) = (u64::from(before) * u64::from(size), Some(size.into()));
            let call = query.call();
            let (rows, total) = try_join(query.fetch(&call), query.total(&call)).await?;
            Ok(NumberedPage { items: query.decode(rows)?, number, pages: total.div_ceil(size.into()), total })
        });
    };
}

pages!([D: 'static, T: 'static] Find<D, T> => T);
pages!([D: 'static, T: 'static, By: Measure] Ranking<D, T, By> => By::Row<T>);

//! Keyset pagination: a page starts from the sort values of a row, not from a count of rows.

mod pager;
mod position;
mod stretches;

use pager::Pager;
use serde::{Deserialize, Serialize};

use super::Find;
use crate::{
    error::{Error, Result},
    model::Model,
    value::{Token, token},
};

/// One page of a query's results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    /// The rows, in the order of the sort, whichever way the page was reached.
    pub items: Vec<T>,
    /// The way to the page after this one, if there are rows after it.
    pub next: Option<PageCursor>,
    /// The way to the page before this one, if there are rows before it.
    pub previous: Option<PageCursor>,
}

impl<T> Page<T> {
    /// The same page with other items, such as what an API shows of each.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Self { items, next, previous } = self;
        Page { items: items.into_iter().map(convert).collect(), next, previous }
    }
}

/// Where a page starts, and which way it goes. It prints, parses and serializes as URL-safe text.
///
/// It holds the `_id` and the sort values of one row, unencrypted. It is safe to take from a
/// client: a forged one can only name another position among the rows that the query matches.
#[derive(Clone, PartialEq)]
pub struct PageCursor(pub(super) Token);

token!(PageCursor, "page cursor");

impl<D: Model, T> Find<D, T> {
    /// Reads `size` rows: the first ones or, with a cursor, those that it leads to. Awaiting gives
    /// a [`Page`].
    ///
    /// `_id` breaks ties, in the direction of the sort's last field. A cursor of another
    /// collection, sort or collation fails with [`InvalidInput`](crate::ErrorKind::InvalidInput).
    #[doc(alias = "paginate", alias = "keyset")]
    pub fn page(self, size: u32, cursor: impl Into<Option<PageCursor>>) -> FindPage<D, T> {
        FindPage { find: self, size, cursor: cursor.into(), from_end: false }
    }

    /// Reads the last `size` rows. Awaiting gives a [`Page`], whose cursor [`page`](Self::page)
    /// takes.
    pub fn last_page(self, size: u32) -> FindPage<D, T> {
        FindPage { from_end: true, ..self.page(size, None) }
    }
}

/// A call of [`Find::page`] or [`Find::last_page`].
#[must_use = "a call does nothing until it is awaited"]
pub struct FindPage<D, T> {
    find: Find<D, T>,
    size: u32,
    cursor: Option<PageCursor>,
    from_end: bool,
}

action!([D: 'static, T: 'static] FindPage<D, T> [find.options] => Page<T>, |action| {
    let FindPage { find, size, cursor, from_end } = action;
    if size == 0 || find.skip > 0 || find.limit.is_some() {
        return Err(Error::invalid("a page needs a size of at least 1, and no `skip` or `limit`"));
    }
    let table = &find.repository.table;
    let call = table.call(find.options);
    let mut pager = Pager::new(table, call, &find.selection, find.order, find.reader.projection)?;
    pager.hint = find.access.hint.transpose()?;
    let start = cursor.map_or(Ok((from_end, None)), |cursor| pager.open(&cursor))?;
    let Page { items, next, previous } = pager.page(start, size as usize).await?;
    let items = items.iter().map(|row| (find.reader.decode)(row)).collect::<Result<_>>()?;
    Ok(Page { items, next, previous })
});

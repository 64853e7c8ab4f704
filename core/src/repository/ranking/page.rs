use bson::{RawDocument, RawDocumentBuf, rawdoc};

use super::{
    Ranking,
    plan::{Position, rank},
};
use crate::{
    database::Call,
    error::{Error, Result},
    repository::{Numbered, Page, PageCursor, Paged},
    table::id_of,
    value::{Token, raw},
};

impl<D, T, By> Ranking<D, T, By> {
    /// Reads a page of `size` rows, as [`Find::page`](crate::action::Find::page) does. Awaiting
    /// gives a [`Page`].
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Two shops sell pizza.
    /// let first = shops.search("pizza").page(1, None).await?;
    /// let second = shops.search("pizza").page(1, first.next).await?;
    /// assert_eq!((second.items.len(), second.next), (1, None));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `Find::page`. A cursor from a search for other words, or near another point, is
    /// `InvalidInput`.
    pub fn page(self, size: u32, cursor: impl Into<Option<PageCursor>>) -> Paged<Self> {
        Paged::new(self, size, cursor.into())
    }

    /// As [`Find::numbered_page`](crate::action::Find::numbered_page).
    pub fn numbered_page(self, size: u32, number: u32) -> Numbered<Self> {
        Numbered { query: self, size, number }
    }
}

/// Decodes a cursor into its position, and whether it leads backward.
fn open(cursor: &PageCursor, purpose: &[u8]) -> Result<(Position, bool)> {
    let read = |it: &RawDocument| {
        let position = Position {
            rank: it.get_f64("at").ok().filter(|it| it.is_finite())?,
            id: id_of(it).ok()?,
        };
        Some((position, it.get_bool("back").ok()?))
    };
    let position = cursor.0.open(purpose).and_then(read);
    position.ok_or_else(|| Error::invalid("the page cursor belongs to another search"))
}

impl<D, T, By> Ranking<D, T, By> {
    /// A ranking has no `last_page`, so it never starts from the end.
    pub(in crate::repository) async fn page_at(
        &self,
        call: &Call<'_>,
        size: u32,
        cursor: Option<&PageCursor>,
        _from_end: bool,
    ) -> Result<Page<RawDocumentBuf>> {
        let (plan, purpose) = (&self.plan, self.plan.purpose()?);
        let start = cursor.map(|cursor| open(cursor, &purpose)).transpose()?;
        let (wanted, is_backward) = (u64::from(size) + 1, matches!(start, Some((_, true))));
        let mut rows = match &start {
            Some((position, true)) => plan.last_before(call, position, wanted).await?,
            _ => plan.first(call, start.as_ref().map(|it| &it.0), Some(wanted)).await?,
        };
        let has_more = rows.len() > size as usize;
        rows.truncate(size as usize);
        if is_backward {
            rows.reverse();
        }
        let cursor = |row: Option<&RawDocumentBuf>, back: bool| {
            let leads_on = if back == is_backward { has_more } else { start.is_some() };
            let position = row.filter(|_| leads_on).map(|row| {
                let position = rawdoc! { "at": rank(row), "back": back };
                Token::new(&purpose, raw::with_field(&position, "_id", raw::get(row, "_id")?)?)
            });
            Ok::<_, Error>(position.transpose()?.map(PageCursor))
        };
        let (previous, next) = (cursor(rows.first(), true)?, cursor(rows.last(), false)?);
        Ok(Page { items: rows, next, previous })
    }
}

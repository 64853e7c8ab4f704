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
    value::Token,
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
        // An empty page has every row on one side, so its cursor starts at the far end.
        let edge = |back: bool| match if back { rows.first() } else { rows.last() } {
            Some(row) => id_of(row).map(|id| Position { rank: rank(row), id }),
            None => Ok(Position { rank: if back { f64::MAX } else { f64::MIN }, id: 0.into() }),
        };
        // The rows that the cursor came from may be gone.
        let has_passed = match start {
            None => false,
            Some((_, true)) => !plan.first(call, Some(&edge(false)?), Some(1)).await?.is_empty(),
            Some((_, false)) => match plan.first(call, None, Some(1)).await?.first() {
                Some(best) => rows.is_empty() || id_of(best)? != edge(true)?.id,
                None => false,
            },
        };
        let cursor = |back: bool| {
            let leads_on = if back == is_backward { has_more } else { has_passed };
            let token = leads_on.then(|| {
                let Position { rank, id } = edge(back)?;
                Token::new(&purpose, rawdoc! { "_id": id, "at": rank, "back": back })
            });
            token.transpose().map(|token| token.map(PageCursor))
        };
        let (previous, next) = (cursor(true)?, cursor(false)?);
        Ok(Page { items: rows, next, previous })
    }
}

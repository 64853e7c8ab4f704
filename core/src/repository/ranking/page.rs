use bson::{RawDocument, rawdoc};

use super::{
    Measure, Ranking,
    plan::{Position, rank},
};
use crate::{
    error::{Error, Result},
    repository::{Page, PageCursor},
    table::id_of,
    value::{Token, raw},
};

impl<D, T, By> Ranking<D, T, By> {
    /// Reads `size` rows: the first ones or, with a cursor, those that it leads to. Awaiting gives
    /// a [`Page`].
    ///
    /// A cursor of other words or of another point fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub fn page(self, size: u32, cursor: impl Into<Option<PageCursor>>) -> RankingPage<D, T, By> {
        RankingPage { ranking: self, size, cursor: cursor.into() }
    }
}

/// A call of [`Ranking::page`].
#[must_use = "a call does nothing until it is awaited"]
pub struct RankingPage<D, T, By> {
    ranking: Ranking<D, T, By>,
    size: u32,
    cursor: Option<PageCursor>,
}

/// Where the cursor stands, and whether it leads backward.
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

action!([D: 'static, T: 'static, By: Measure] RankingPage<D, T, By> [ranking.options] => Page<By::Row<T>>, |action| {
    let RankingPage { ranking, size, cursor } = action;
    if size == 0 || ranking.skip > 0 || ranking.limit.is_some() {
        return Err(Error::invalid("a page needs a size of at least 1, and no `skip` or `limit`"));
    }
    let (plan, purpose) = (&ranking.plan, ranking.plan.purpose()?);
    let start = cursor.map(|cursor| open(&cursor, &purpose)).transpose()?;
    let (wanted, is_backward) = (u64::from(size) + 1, matches!(start, Some((_, true))));
    let mut rows = match &start {
        Some((position, true)) => plan.last_before(ranking.options, position, wanted).await?,
        _ => plan.first(ranking.options, start.as_ref().map(|it| &it.0), Some(wanted)).await?,
    };
    let has_more = rows.len() > size as usize;
    rows.truncate(size as usize);
    if is_backward {
        rows.reverse();
    }
    let cursor = |row: Option<&bson::RawDocumentBuf>, back: bool| {
        let leads_on = if back == is_backward { has_more } else { start.is_some() };
        let position = row.filter(|_| leads_on).map(|row| {
            let position = rawdoc! { "at": rank(row), "back": back };
            Token::new(&purpose, raw::with_field(&position, "_id", raw::get(row, "_id")?)?)
        });
        Ok::<_, Error>(position.transpose()?.map(PageCursor))
    };
    let (previous, next) = (cursor(rows.first(), true)?, cursor(rows.last(), false)?);
    let items = rows.iter().map(|row| ranking.row(row)).collect::<Result<_>>()?;
    Ok(Page { items, next, previous })
});

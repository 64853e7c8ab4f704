//! Keyset pagination: a page starts from the sort values of a row, not from a count of rows.

mod position;

use std::collections::HashSet;

use bson::{RawDocument, RawDocumentBuf, rawdoc};
use futures_util::future::try_join;
use position::Position;
use serde::{Deserialize, Serialize};

use super::{Find, find::include};
use crate::{
    backend::{self, Intent, Operation, Query},
    database::Call,
    error::{Error, Result},
    model::Model,
    query::{Node, Order, Selection},
    table::{Table, by_computed_keys, order_of_keys},
    value::{Token, raw, token},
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
pub struct PageCursor(Token);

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
    let order = table.settle(&call, find.order.clone(), &table.query(&find.selection)?).await?;
    let is_computed = !order.defaulted.is_empty();
    let pager = Pager { is_computed, ..Pager::new(table, call, &find.selection, find.order, find.reader.projection)? };
    let start = cursor.map_or(Ok((from_end, None)), |cursor| pager.open(&cursor))?;
    let Page { items, next, previous } = pager.page(start, size as usize).await?;
    let items = items.iter().map(|row| (find.reader.decode)(row)).collect::<Result<_>>()?;
    Ok(Page { items, next, previous })
});

/// Whether a page goes backward, and the position that it starts beyond, if not at one end.
type Start = (bool, Option<Position>);

struct Pager<'a> {
    table: &'a Table,
    call: Call<'a>,
    selection: &'a Selection,
    /// The sort, ending in `_id`, and the same reversed.
    orders: [Order; 2],
    /// Whether a missing value may stand for a default, so that the keys have to be computed.
    is_computed: bool,
    projection: Option<RawDocumentBuf>,
    /// What a cursor must have been made for.
    purpose: RawDocumentBuf,
}

impl<'a> Pager<'a> {
    fn new(
        table: &'a Table,
        call: Call<'a>,
        selection: &'a Selection,
        mut order: Order,
        mut projection: Option<RawDocumentBuf>,
    ) -> Result<Self> {
        match order.keys.iter().position(|(path, _)| path == "_id") {
            Some(at) => order.keys.truncate(at + 1),
            None => order.keys.push(("_id".into(), order.keys.last().is_some_and(|key| key.1))),
        }
        let mut reversed = order.clone();
        reversed.keys.iter_mut().for_each(|(_, descending)| *descending = !*descending);
        include(&mut projection, order.keys.iter().map(|(path, _)| &**path))?;
        let purpose = rawdoc! {
            "page": &*table.collection,
            "sort": order.render()?.unwrap_or_default(),
            "collation": selection.collation.clone().unwrap_or_default(),
        };
        Ok(Self {
            table,
            call,
            selection,
            orders: [order, reversed],
            is_computed: false,
            projection,
            purpose,
        })
    }

    fn order(&self, backward: bool) -> &Order {
        &self.orders[usize::from(backward)]
    }

    /// The order in the paths that its ranges are about.
    fn keys(&self, order: &Order) -> Order {
        if self.is_computed { order_of_keys(order) } else { order.clone() }
    }

    /// The rows after a position. Computed keys are sorted anew for each range, so there they are one.
    fn beyond(&self, from: &Position, order: &Order) -> Vec<Node> {
        let ranges = from.beyond(&self.keys(order));
        if self.is_computed { vec![Node::any(ranges)] } else { ranges }
    }

    fn open(&self, cursor: &PageCursor) -> Result<Start> {
        let start = cursor.0.open(self.purpose.as_bytes()).ok_or_else(|| {
            Error::invalid("the page cursor is of another collection, sort or collation")
        })?;
        let backward = start.get_bool("b").map_err(|_| PageCursor::malformed())?;
        let parse = |at| Position::parse(at, self.order(false)).ok_or_else(PageCursor::malformed);
        Ok((backward, raw::get(start, "p")?.map(parse).transpose()?))
    }

    /// The cursor that goes on from a row or, with none, starts from one end.
    fn cursor(&self, backward: bool, row: Option<&RawDocumentBuf>) -> Result<PageCursor> {
        let mut start = rawdoc! { "b": backward };
        if let Some(row) = row {
            raw::put(&mut start, "p", self.position(row)?.values().as_raw_bson_ref())?;
        }
        let token = Token::new(self.purpose.as_bytes(), start);
        token
            .map(PageCursor)
            .map_err(|error| error.context("a row's sort values do not fit a cursor"))
    }

    fn position(&self, row: &RawDocument) -> Result<Position> {
        Position::of(row, self.order(false))
    }

    async fn page(&self, (backward, from): Start, size: usize) -> Result<Page<RawDocumentBuf>> {
        let (ahead, behind) = (self.order(backward), self.order(!backward));
        let (ranges, passed) = match &from {
            Some(from) => (
                self.beyond(from, ahead),
                [vec![from.at(&self.keys(behind))], self.beyond(from, behind)].concat(),
            ),
            None => (vec![Node::Everything], Vec::new()),
        };
        let ((mut items, has_more), has_passed) =
            try_join(self.rows(ranges, ahead, size), self.any(passed)).await?;
        let onward = has_more.then(|| self.cursor(backward, items.last())).transpose()?;
        let back = has_passed.then(|| self.cursor(!backward, items.first())).transpose()?;
        if !backward {
            return Ok(Page { items, next: onward, previous: back });
        }
        items.reverse();
        Ok(Page { items, next: back, previous: onward })
    }

    /// The first `size` rows of the ranges, and whether there are more.
    async fn rows(
        &self,
        ranges: Vec<Node>,
        order: &Order,
        size: usize,
    ) -> Result<(Vec<RawDocumentBuf>, bool)> {
        let mut rows = Vec::new();
        for range in ranges {
            if rows.len() <= size {
                let wanted = (size - rows.len()) as u64 + 1;
                rows.extend(self.fetch(&range, order, Some(wanted)).await?);
            }
        }
        // A row that has no position could come again on a later page, so it is refused here.
        let mut positions =
            rows.iter().map(|row| self.position(row)).collect::<Result<Vec<_>>>()?;
        if rows.len() <= size {
            return Ok((rows, false));
        }
        rows.truncate(size);
        let last = positions.swap_remove(size - 1);
        if self.selection.collation.is_none() || !last.has_textual_id() {
            return Ok((rows, true));
        }
        // Nothing can order rows whose ids collate alike, so they must stay on one page.
        let id = |row: &RawDocument| {
            Some(raw::single("", raw::get(row, "_id").ok()??).ok()?.into_bytes())
        };
        let known: HashSet<_> = rows.iter().map(|row| id(row)).collect();
        let tied = self.fetch(&last.at(&self.keys(order)), order, None).await?;
        rows.extend(tied.into_iter().filter(|row| !known.contains(&id(row))));
        Ok((rows, self.any(self.beyond(&last, order)).await?))
    }

    async fn fetch(
        &self,
        range: &Node,
        order: &Order,
        limit: Option<u64>,
    ) -> Result<Vec<RawDocumentBuf>> {
        let find =
            |query| backend::Find { query, projection: self.projection.clone(), skip: 0, limit };
        let operation = if self.is_computed {
            by_computed_keys(find(self.table.query(self.selection)?), order, range)?
        } else {
            Operation::Find(find(Query {
                sort: order.render()?,
                ..self.table.query_with(self.selection, range)?
            }))
        };
        self.call.documents(&operation, Intent::Other).await
    }

    async fn any(&self, ranges: Vec<Node>) -> Result<bool> {
        for range in ranges {
            let exists = match self.is_computed {
                true => !self.fetch(&range, self.order(false), Some(1)).await?.is_empty(),
                false => self.call.exists(self.table.query_with(self.selection, &range)?).await?,
            };
            if exists {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

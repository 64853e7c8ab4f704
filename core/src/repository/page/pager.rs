//! Reads the rows of one page, and makes its cursors.

use std::collections::{HashSet, VecDeque};

use bson::{RawBson, RawDocument, RawDocumentBuf, rawdoc};
use futures_util::future::try_join;

use super::{
    Page, PageCursor,
    position::Position,
    stretches::{Keys, Stretch},
};
use crate::{
    backend::{self, Intent, Operation, Query},
    database::Call,
    error::{Error, Result},
    query::{Form, Node, Order, Route, Selection},
    repository::fetch::include,
    table::{Seen, Table, by_computed_keys, order_of_keys},
    value::{Token, raw},
};

/// Whether a page goes backward, and the position that it starts after. Without a position it
/// starts from the first or the last row.
type Start = (bool, Option<Position>);

pub(super) struct Pager<'a> {
    pub(super) hint: Option<String>,
    table: &'a Table,
    call: Call<'a>,
    selection: &'a Selection,
    /// The sort, ending in `_id`, and the same reversed.
    orders: [Order; 2],
    projection: Option<RawDocumentBuf>,
    /// The collection, sort and collation. A cursor that was made for others is refused.
    purpose: RawDocumentBuf,
}

/// How the rows are read in one direction.
struct Walk {
    keys: Keys,
    /// The sort, if its keys have to be computed. `keys` then names the computed ones.
    computed: Option<Order>,
}

impl Walk {
    fn computing(order: Order) -> Self {
        let order = order.with_drift();
        Self { keys: Keys::stored(order_of_keys(&order)), computed: Some(order) }
    }

    /// The stretches after a position. With computed keys each stretch would need a whole sort, so
    /// they are joined into one.
    fn beyond(&self, from: Option<&Position>) -> Vec<Stretch> {
        let Some(from) = from else { return self.keys.cut(Stretch::all(), None) };
        let Some(order) = &self.computed else { return self.keys.beyond(from) };
        let stretches = self.keys.beyond(&from.computed(order));
        vec![Stretch::all().and(Node::any(stretches.into_iter().map(|it| it.filter)))]
    }

    fn at(&self, position: &Position) -> Stretch {
        let computed = self.computed.as_ref().map(|order| position.computed(order));
        self.keys.tied_with(computed.as_ref().unwrap_or(position), position.0.len())
    }
}

impl<'a> Pager<'a> {
    pub(super) fn new(
        table: &'a Table,
        call: Call<'a>,
        selection: &'a Selection,
        mut order: Order,
        mut projection: Option<RawDocumentBuf>,
    ) -> Result<Self> {
        if let Some(id) = table.schema.field("_id").filter(|_| order.keys.is_empty()) {
            order.extend(Order::by(Route::to(id), false));
        }
        match order.keys.iter().position(|(path, _)| path == "_id") {
            Some(at) => order.keys.truncate(at + 1),
            None => {
                order.allow_any_ties();
                order.keys.push(("_id".into(), order.keys.last().is_some_and(|key| key.1)));
            }
        }
        let mut reversed = order.clone();
        reversed.reverse();
        include(&mut projection, order.paths_read().iter().map(String::as_str))?;
        let purpose = rawdoc! {
            "page": &*table.collection,
            "sort": order.render()?.unwrap_or_default(),
            "collation": selection.collation.clone().unwrap_or_default(),
        };
        Ok(Self {
            hint: None,
            table,
            call,
            selection,
            orders: [order, reversed],
            projection,
            purpose,
        })
    }

    /// How to read forward, and how to read backward. The sort keys are computed only if no ranges
    /// of an index give the right order.
    async fn walks(&self, from: Option<&Position>) -> Result<[Walk; 2]> {
        let stored = |order| Walk { keys: Keys::stored(order), computed: None };
        // These walks go by ranges of stored values, so they must not convert any.
        let mut orders = self.orders.clone();
        orders.iter_mut().for_each(|order| order.drifting.clear());
        let order = &orders[0];
        if order.defaulted.is_empty() {
            return Ok(orders.map(stored));
        }
        let query = self.table.query(self.selection)?;
        let may_merge = query.collation.is_none() && self.table.may_serve(order, &query);
        let merged = orders.each_ref().map(|order| Keys::with_defaults(order, from));
        if let (true, [Some(forward), Some(backward)]) = (may_merge, merged) {
            return Ok([forward, backward].map(|keys| Walk { keys, computed: None }));
        }
        let settled = self.table.settle_defaults(&self.call, order.clone(), &query).await?;
        Ok(match settled.defaulted.is_empty() {
            true => orders.map(stored),
            false => self.orders.clone().map(Walk::computing),
        })
    }

    pub(super) fn open(&self, cursor: &PageCursor) -> Result<Start> {
        let start = cursor.0.open(self.purpose.as_bytes()).ok_or_else(|| {
            Error::invalid("the page cursor is of another collection, sort or collation")
        })?;
        let backward = start.get_bool("b").map_err(|_| PageCursor::malformed())?;
        let parse = |at| Position::parse(at, &self.orders[0]).ok_or_else(PageCursor::malformed);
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
        Position::of(row, &self.orders[0])
    }

    pub(super) async fn page(
        &self,
        (backward, from): Start,
        size: usize,
    ) -> Result<Page<RawDocumentBuf>> {
        let (from, mut order) = (from.as_ref(), self.orders[0].clone());
        order.drifting.retain(|key| key.form != Form::Undefined);
        if !self.meets_drift(&mut order, from).await? {
            let walks = self.walks(from).await?;
            let page = self.page_along(&walks, backward, from, size).await?;
            if walks[0].computed.is_some() {
                return Ok(page);
            }
            order.defaulted.clear();
            match self.table.notice_drift(&order, &page.items) {
                // The earlier pages may have passed over rows.
                Some(error) if self.meets_drift(&mut order, from).await? => {
                    from.map_or(Ok(()), |_| Err(error))?
                }
                _ if self.meets_undefined(&walks[0], from, &page.items).await? => {}
                _ => return Ok(page),
            }
        }
        self.page_along(&self.orders.clone().map(Walk::computing), backward, from, size).await
    }

    /// Whether the keys have to be computed because of ids as text, or of doubles for an `f32`.
    async fn meets_drift(&self, order: &mut Order, from: Option<&Position>) -> Result<bool> {
        if order.drifting.is_empty() {
            return Ok(false);
        }
        let from = Vec::from_iter(from.iter().flat_map(|it| &it.0).map(|it| it.stored.clone()));
        let query = self.table.query(self.selection)?;
        self.table.misplaces_drift(&self.call, order, &query, Seen::Nothing, &from).await
    }

    /// Whether a row that stores `undefined` for `None` is on the page, or belongs just beside it.
    /// MongoDB does not sort `undefined` with null, so the page must then be read by computed keys.
    async fn meets_undefined(
        &self,
        walk: &Walk,
        from: Option<&Position>,
        rows: &[RawDocumentBuf],
    ) -> Result<bool> {
        let order = &self.orders[0];
        let optional =
            Vec::from_iter(order.misplaceable().filter(|key| key.form == Form::Undefined));
        if optional.is_empty() {
            return Ok(false);
        }
        if optional.iter().any(|key| key.suspect(rows).is_some()) {
            return Ok(true);
        }
        let ends = rows.first().into_iter().chain(rows.last()).map(|row| self.position(row));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        let mut ties = Vec::new();
        for end in ends.iter().chain(from) {
            for (at, (path, _)) in order.keys.iter().enumerate() {
                if end.0[at].stored == RawBson::Null && optional.iter().any(|key| key.path == *path)
                {
                    ties.push(walk.keys.tied_with(end, at).and(Node::undefined(path.clone())));
                }
            }
        }
        ties.dedup_by_key(|tie| tie.filter.render().ok());
        self.any(walk, ties).await
    }

    async fn page_along(
        &self,
        walks: &[Walk; 2],
        backward: bool,
        from: Option<&Position>,
        size: usize,
    ) -> Result<Page<RawDocumentBuf>> {
        let (ahead, behind) = (&walks[usize::from(backward)], &walks[usize::from(!backward)]);
        let passed = from.map(|it| [vec![behind.at(it)], behind.beyond(from)].concat());
        let ((mut items, has_more), has_passed) =
            try_join(self.rows(ahead, from, size), self.any(behind, passed.unwrap_or_default()))
                .await?;
        let onward = has_more.then(|| self.cursor(backward, items.last())).transpose()?;
        let back = has_passed.then(|| self.cursor(!backward, items.first())).transpose()?;
        if !backward {
            return Ok(Page { items, next: onward, previous: back });
        }
        items.reverse();
        Ok(Page { items, next: back, previous: onward })
    }

    /// The first `size` rows after a position, and whether there are more.
    async fn rows(
        &self,
        walk: &Walk,
        from: Option<&Position>,
        size: usize,
    ) -> Result<(Vec<RawDocumentBuf>, bool)> {
        let (mut rows, mut stretches) = (Vec::new(), VecDeque::from(walk.beyond(from)));
        while let Some(stretch) = stretches.pop_front().filter(|_| rows.len() <= size) {
            let (first, rest) = self.first_of(walk, &stretch, size + 1 - rows.len()).await?;
            rows.extend(first);
            rest.into_iter().rev().for_each(|stretch| stretches.push_front(stretch));
        }
        // A sort value such as an array has no position. Its row could come again on a later page,
        // so it is refused here.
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
        let tied = self.fetch(walk, &walk.at(&last), None).await?;
        rows.extend(tied.into_iter().filter(|row| !known.contains(&id(row))));
        Ok((rows, self.any(walk, walk.beyond(Some(&last))).await?))
    }

    /// Reads the first `wanted` rows of a stretch. If it gives fewer, it also gives the parts of
    /// the stretch that are still to be read.
    ///
    /// A row that lacks a later sort key is misplaced, but only among the rows that tie with it in
    /// the earlier keys. So each tie that was read to its end is sorted again by computed keys. The
    /// last tie may have been cut short, and is given back as stretches of its own.
    async fn first_of(
        &self,
        walk: &Walk,
        stretch: &Stretch,
        wanted: usize,
    ) -> Result<(Vec<RawDocumentBuf>, Vec<Stretch>)> {
        let (keys, limit) = (&walk.keys, Some(wanted as u64));
        let rows = self.fetch(walk, stretch, limit).await?;
        let defaulted = Vec::from_iter(keys.later_defaulted(stretch));
        if defaulted.is_empty() {
            return Ok((rows, Vec::new()));
        }
        let lacks_one = |row: &RawDocumentBuf| {
            defaulted.iter().any(|path| raw::field_of((**row).into(), path).is_none())
        };
        let is_misplaced = rows.iter().any(lacks_one);
        let Some(last) = rows.get(wanted - 1) else {
            let rows = match is_misplaced {
                true => {
                    self.sort_anew(&stretch.filter, &keys.order, &Node::Everything, limit).await?
                }
                false => rows,
            };
            return Ok((rows, Vec::new()));
        };
        let last = self.position(last)?.0.swap_remove(stretch.tied);
        let tie = keys.tie(stretch, &last);
        let missing = defaulted.iter().map(|path| Node::equal((*path).to_owned(), RawBson::Null));
        let lacking = vec![tie.and(Node::any(missing))];
        if !is_misplaced && !self.any(walk, lacking).await? {
            return Ok((rows, Vec::new()));
        }
        let (path, descending) = &keys.order.keys[stretch.tied];
        let side = |descending| last.after(path, descending).map(|range| stretch.and(range));
        let rows = match side(!descending) {
            Some(it) => self.sort_anew(&it.filter, &keys.order, &Node::Everything, limit).await?,
            None => Vec::new(),
        };
        Ok((rows, keys.cut(tie, None).into_iter().chain(side(*descending)).collect()))
    }

    async fn fetch(
        &self,
        walk: &Walk,
        stretch: &Stretch,
        limit: Option<u64>,
    ) -> Result<Vec<RawDocumentBuf>> {
        if let Some(order) = &walk.computed {
            return self.sort_anew(&Node::Everything, order, &stretch.filter, limit).await;
        }
        let mut order = walk.keys.order.clone();
        order.keys.drain(..if stretch.merges { stretch.tied } else { 0 });
        let query = self.table.query_with(self.selection, &stretch.filter)?;
        let find = self.find(Query { sort: order.render()?, ..query }, limit);
        self.call.documents(&Operation::Find(find), Intent::Other).await
    }

    /// Sorts the rows that match `stored` by computed keys, and gives those whose keys match
    /// `range`.
    async fn sort_anew(
        &self,
        stored: &Node,
        order: &Order,
        range: &Node,
        limit: Option<u64>,
    ) -> Result<Vec<RawDocumentBuf>> {
        let find = self.find(self.table.query_with(self.selection, stored)?, limit);
        self.call.documents(&by_computed_keys(find, order, range)?, Intent::Other).await
    }

    fn find(&self, query: Query, limit: Option<u64>) -> backend::Find {
        backend::Find {
            projection: self.projection.clone(),
            limit,
            hint: self.hint.clone(),
            ..query.into()
        }
    }

    async fn any(&self, walk: &Walk, stretches: Vec<Stretch>) -> Result<bool> {
        for stretch in stretches {
            let exists = match walk.computed {
                Some(_) => !self.fetch(walk, &stretch, Some(1)).await?.is_empty(),
                None => {
                    self.call
                        .exists(self.table.query_with(self.selection, &stretch.filter)?)
                        .await?
                }
            };
            if exists {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

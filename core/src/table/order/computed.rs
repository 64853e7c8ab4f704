//! Sorts by a field that has a default. MongoDB puts a missing value first, so where one is stored
//! the sort goes by a computed key, which no index serves.

use bson::{RawBson, RawDocumentBuf, rawdoc};

use super::{
    Seen, break_ties,
    conditions::{Conditions, tests},
    ties::paths,
};
use crate::{
    backend::{CollectionKind, Find, Operation, Query},
    database::Call,
    error::Result,
    query::{Dotted, Node, Order, ROOT, Term},
    table::Table,
    value::raw,
};

impl Table {
    /// Renders the order of a typed query, completed so that its ties always come in one order.
    pub(crate) fn sort(&self, order: &Order, query: &Query) -> Result<Option<RawDocumentBuf>> {
        if order.keys.is_empty() {
            return order.render();
        }
        // Other kinds of collection do not number their documents in the order of insertion.
        if !matches!(self.schema.kind, CollectionKind::Plain | CollectionKind::Capped { .. }) {
            return order.render_with_id();
        }
        let mut order = order.clone();
        break_ties(&mut order, query, &self.schema.stored_indexes);
        order.render()
    }

    /// Whether an index has the first key in which the query's matches can differ.
    pub(crate) fn may_serve(&self, order: &Order, query: &Query) -> bool {
        let conditions = Conditions::of(&query.filter);
        let varying = order.keys.iter().find(|(path, _)| conditions.values(path) != Some(1));
        varying.or(order.keys.first()).is_some_and(|(first, _)| {
            self.schema.stored_indexes.iter().any(|index| paths(index).any(|path| path == *first))
        })
    }

    /// Decides which keys have to be computed, and leaves just those in the order's `defaulted`.
    pub(crate) async fn settle(
        &self,
        call: &Call<'_>,
        order: Order,
        query: &Query,
        seen: Seen,
    ) -> Result<Order> {
        let mut order = self.settle_defaults(call, order, query).await?;
        let computes = !order.defaulted.is_empty()
            || self.misplaces_drift(call, &mut order, query, seen, &[]).await?;
        Ok(if computes { order.with_drift() } else { order })
    }

    /// Drops the order's defaults if an index could serve it, and shows that no match needs them.
    pub(crate) async fn settle_defaults(
        &self,
        call: &Call<'_>,
        order: Order,
        query: &Query,
    ) -> Result<Order> {
        let mut order = without_known_variants(order, query);
        let is_conditional = order.defaulted.iter().any(|(_, route)| route.way().is_conditional());
        if order.defaulted.is_empty() || is_conditional || !self.may_serve(&order, query) {
            return Ok(order);
        }
        for (at, (path, _)) in order.keys.iter().enumerate() {
            let Some(route) = order.route_of(path) else { continue };
            let missing = route.way().fallbacks().into_iter().map(|(place, _)| place.missing());
            let renamed =
                route.way().is_aliased().then(|| Node::test(path.clone(), "$exists", false));
            let is_missing = Node::any(missing.chain(renamed));
            let lacking = Node::equal(path.clone(), RawBson::Null).and(is_missing);
            if self.any_match(call, query, &order.keys[..at], lacking).await? {
                return Ok(order);
            }
        }
        order.defaulted.clear();
        Ok(order)
    }

    /// Whether a match of the query passes a test of the sort key that comes after the `earlier` ones.
    pub(super) async fn any_match(
        &self,
        call: &Call<'_>,
        query: &Query,
        earlier: &[(Dotted, bool)],
        test: Node,
    ) -> Result<bool> {
        // These match everything, and let the server seek through the index of the sort.
        let any = earlier.iter().map(|(path, _)| Node::test(path.clone(), "$gte", RawBson::MinKey));
        let filter =
            rawdoc! { "$and": [query.filter.clone(), Node::all(any.chain([test])).render()?] };
        call.exists(Query { filter, ..query.clone() }).await
    }

    /// The find in an order that has been settled.
    pub(crate) fn sorted_read(&self, mut find: Find, order: &Order) -> Result<Operation> {
        if order.defaulted.is_empty() {
            find.query.sort = self.sort(order, &find.query)?;
            return Ok(Operation::Find(find));
        }
        let mut order = order.clone();
        order.break_ties_by("_id");
        by_computed_keys(find, &order, &Node::Everything)
    }
}

/// Takes a variant's field as it is stored, if the query matches only variants that have it and
/// it has no default.
fn without_known_variants(mut order: Order, query: &Query) -> Order {
    if order.defaulted.iter().all(|(_, route)| !route.way().is_conditional()) {
        return order;
    }
    let conditions = Conditions::of(&query.filter);
    order.defaulted.retain(|(path, route)| {
        let way = route.way();
        let needed = way.in_variants().and_then(|node| node.render().ok());
        let is_implied = needed.is_some_and(|it| tests(&it).iter().all(|it| conditions.imply(it)));
        !is_implied
            || way.forks()
            || way.is_aliased()
            || way.dotted().is_ok_and(|it| it != *path)
            || way.fallbacks().iter().any(|it| it.1 != RawBson::Null)
    });
    order
}

/// The order of the rows that [`sorting_stages`] sorts.
pub(crate) fn order_of_keys(order: &Order) -> Order {
    let mut renamed = order.clone();
    for (at, (path, _)) in renamed.keys.iter_mut().enumerate() {
        *path = if order.route_of(path).is_some() {
            format!("key{at}")
        } else {
            raw::child("row", path)
        }
        .into();
    }
    renamed
}

/// Puts each row beside its computed keys, keeps those in a range of these, and sorts them.
pub(crate) fn sorting_stages(order: &Order, range: &Node) -> Result<Vec<RawDocumentBuf>> {
    let computed =
        order.keys.iter().enumerate().filter(|(_, (path, _))| order.route_of(path).is_some());
    let keys = computed.map(|(at, (path, _))| (format!("key{at}"), order.key_term(path, ROOT)));
    let mut stages = vec![
        Term::object(keys.chain([("row".to_owned(), Term::word(ROOT))])).under("$replaceWith")?,
    ];
    if !matches!(range, Node::Everything) {
        stages.push(rawdoc! { "$match": range.render()? });
    }
    stages.push(rawdoc! { "$sort": order_of_keys(order).render()?.unwrap_or_default() });
    Ok(stages)
}

pub(crate) fn by_computed_keys(find: Find, order: &Order, range: &Node) -> Result<Operation> {
    Ok(as_pipeline(find, sorting_stages(order, range)?))
}

/// The find as a pipeline, with stages that put each document under `row` and sort them.
pub(super) fn as_pipeline(find: Find, sorting: Vec<RawDocumentBuf>) -> Operation {
    let mut pipeline = [vec![rawdoc! { "$match": find.query.filter }], sorting].concat();
    pipeline.extend((find.skip > 0).then(|| rawdoc! { "$skip": find.skip as i64 }));
    pipeline.extend(find.limit.map(|limit| rawdoc! { "$limit": limit as i64 }));
    pipeline.push(rawdoc! { "$replaceWith": "$row" });
    pipeline.extend(find.projection.map(|projection| rawdoc! { "$project": projection }));
    Operation::Aggregate { pipeline, collation: find.query.collation }
}

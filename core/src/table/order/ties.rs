//! Completes a sort, so that documents that tie in it always come in one order.
//!
//! A server that sorts by itself gives ties in an order that changes with `skip` and `limit`.
//! Sorting by `_id` too cures that, but then an index without `_id` no longer serves the sort. An
//! index needs no cure: it gives ties by the rest of its key, and then by the order of insertion.

use bson::RawBsonRef;

use super::{
    conditions::{Conditions, tests},
    same_collation,
};
use crate::{
    backend::{Index, Query},
    query::{Dotted, Order},
    value::raw,
};

/// The most scans of one index that a server merges for a sort, one for each value of an `$in`.
const MOST_MERGED_SCANS: usize = 200;

/// Adds to the order what it takes to settle its ties, given the collection's indexes.
pub(crate) fn break_ties(order: &mut Order, query: &Query, indexes: &[Index]) {
    let planner = Planner { conditions: Conditions::of(&query.filter), query, indexes };
    if order.has("_id") || indexes.iter().any(|index| planner.rules_out_ties(index, order)) {
        return;
    }
    match planner.served(order) {
        Some(served) => *order = served,
        None => order.break_ties_by("_id"),
    }
}

/// Whether an index has this path, and holds every match of the query.
pub(super) fn is_indexed(path: &str, query: &Query, indexes: &[Index]) -> bool {
    let holds_matches = |index: &Index| {
        let mut partial = index.partial.iter().flat_map(|filter| tests(filter));
        partial.all(|test| Conditions::of(&query.filter).imply(&test))
    };
    path == "_id" || indexes.iter().any(|it| paths(it).any(|own| own == path) && holds_matches(it))
}

/// Foresees how a server can run a query.
struct Planner<'a> {
    conditions: Conditions<'a>,
    query: &'a Query,
    indexes: &'a [Index],
}

/// A way to read an index in the order of a sort.
struct Scan<'a> {
    /// The paths whose conditions narrow what is read.
    narrowing: Vec<&'a str>,
    /// The index's paths after those of the sort, and whether the scan descends each.
    rest: Vec<(Dotted, bool)>,
    /// Whether `rest` leaves no tie.
    is_total: bool,
    /// Whether the order in which the scan gives its ties can be predicted.
    is_foreseeable: bool,
}

impl<'a> Planner<'a> {
    /// The order to send, if an index is sure to settle the ties.
    fn served(&self, order: &Order) -> Option<Order> {
        let scans = Vec::from_iter(self.indexes.iter().filter_map(|it| self.scan(it, order)));
        let best =
            scans.iter().max_by_key(|it| (it.narrowing.len(), it.is_total, it.rest.len()))?;
        let mut order = order.clone();
        // With the rest of the key spelled out, every plan must order the ties by it.
        if best.is_total || scans.len() > 1 {
            order.keys.extend(best.rest.iter().cloned());
        }
        let has_rival = || self.indexes.iter().any(|index| self.is_rival(index, best, &order));
        (best.is_total || (best.is_foreseeable && !has_rival())).then_some(order)
    }

    fn scan(&self, index: &'a Index, order: &Order) -> Option<Scan<'a>> {
        let conditions = &self.conditions;
        let key = directions(index).filter(|_| self.can_use(index))?;
        let is_constant = |path: &str| conditions.values(path) == Some(1);
        let constant = &key[..key.iter().take_while(|(path, _)| is_constant(path)).count()];
        let wanted = order.keys.iter().filter(|key| constant.iter().all(|it| it.0 != key.0));
        let wanted = Vec::from_iter(wanted);
        let first = wanted.first()?;
        let (prefix, free) = key.split_at(key.iter().position(|(path, _)| *path == first.0)?);
        let (sorted, rest) = free.split_at_checked(wanted.len())?;
        let is_backward = sorted[0].1 != first.1;
        let as_read = |(path, descends): &(&str, bool)| {
            (Dotted::from((*path).to_owned()), *descends != is_backward)
        };
        let scans = prefix.iter().try_fold(1, |scans: usize, (path, _)| {
            scans.checked_mul(conditions.values(path)?).filter(|all| *all <= MOST_MERGED_SCANS)
        })?;
        if !sorted.iter().zip(&wanted).all(|(own, wanted)| as_read(own) == **wanted) {
            return None;
        }

        let is_in_key = |path: &str| key.iter().any(|(own, _)| *own == path);
        let has_branches = conditions.branches.iter().any(|path| is_in_key(path));
        let is_foreseeable = match scans {
            _ if conditions.compared.iter().any(|path| is_in_key(path)) => false,
            // An `$or` on the sort's paths alone keeps documents that tie in one branch.
            0 | 1 => !has_branches || conditions.branches.iter().all(|path| order.has(path)),
            // Where several scans are merged, each entry that they read affects the order of ties.
            _ => {
                !has_branches
                    && conditions.values(&first.0).is_none()
                    && free[1..].iter().all(|(path, _)| !conditions.mention(path))
            }
        };
        let listed = key.iter().take_while(|(path, _)| conditions.values(path).is_some()).count();
        let bounded = key.iter().take(listed + 1).map(|(path, _)| *path);
        Some(Scan {
            narrowing: bounded.filter(|path| conditions.mention(path)).collect(),
            rest: rest.iter().filter(|(path, _)| !is_constant(path)).map(as_read).collect(),
            is_total: index.unique || rest.iter().any(|(path, _)| *path == "_id"),
            is_foreseeable,
        })
    }

    /// Whether the server may prefer to read fewer documents through this index, and sort them.
    fn is_rival(&self, index: &'a Index, scan: &Scan<'_>, order: &Order) -> bool {
        let is_tested = |path: &str| self.conditions.mention(path);
        let is_narrower = paths(index)
            .any(|path| is_tested(path) && !scan.narrowing.contains(&path))
            || (index.partial.is_some() && self.can_use(index));
        is_narrower
            && paths(index).next().is_some_and(is_tested)
            && !self.scan(index, order).is_some_and(|other| other.is_foreseeable)
    }

    fn rules_out_ties(&self, index: &Index, order: &Order) -> bool {
        (index.unique || paths(index).eq(["_id"]))
            && self.can_use(index)
            && paths(index).all(|path| order.has(path) || self.conditions.values(path) == Some(1))
    }

    /// Whether the index holds every match, and orders text as the query does.
    fn can_use(&self, index: &Index) -> bool {
        let exists = |path: &str| {
            self.conditions.imply(&(path.into(), "$exists", RawBsonRef::Boolean(true)))
        };
        let mut partial = index.partial.iter().flat_map(|filter| tests(filter));
        same_collation(index.collation.as_deref(), self.query.collation.as_deref())
            && (!index.sparse || paths(index).any(exists))
            && partial.all(|test| self.conditions.imply(&test))
    }
}

pub(crate) fn paths(index: &Index) -> impl Iterator<Item = &str> {
    raw::entries(&index.key).flatten().map(|(path, _)| path)
}

/// Each path and whether it descends, unless it is a text, hashed or geospatial index.
fn directions(index: &Index) -> Option<Vec<(&str, bool)>> {
    let parts = raw::entries(&index.key).flatten();
    parts.map(|(path, direction)| Some((path, raw::whole_number(direction)? < 0))).collect()
}

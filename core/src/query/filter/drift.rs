//! Tests that also match the forms in which other programs store a value: an id as text, an `f32` with
//! a double's digits, and `undefined` for `None`.

use bson::{RawBson, RawDocument};

use super::{Exact, Node};
use crate::{query::field::Way, shape::Scalar, value::raw};

impl Exact<'_> {
    /// Whether an equality at this place also matches the other forms.
    pub(super) fn finds_drift_at(self, way: Way<'_>) -> bool {
        self.finds_drift && !self.keeps_partial_index(way, false)
    }

    /// A query can use a partial index only if it repeats that index's own test, which passes over the
    /// other forms. So it does that unless some are known to be stored.
    fn keeps_partial_index(self, way: Way<'_>, is_range: bool) -> bool {
        let mut filters = self.indexes.iter().filter_map(|index| index.partial.as_deref());
        filters.any(|filter| {
            way.dotted().is_ok_and(|path| {
                paths_compared(filter, is_range).contains(&&*path)
                    && !self.drifted.is_some_and(|drifted| drifted.has(&path))
            })
        })
    }

    /// The values, and then their other spellings.
    pub(super) fn spelled(self, way: Way<'_>, values: &[RawBson]) -> Vec<RawBson> {
        let has_own_index =
            way.field().is_some_and(|it| it.index_type().is_some()) && way.shape().holds_ids();
        let drifting = values.iter().filter(|_| !has_own_index);
        let others = Vec::from_iter(drifting.flat_map(|value| way.shape().spellings(value)));
        let others =
            if others.is_empty() || self.finds_drift_at(way) { others } else { Vec::new() };
        values.iter().cloned().chain(others).collect()
    }

    /// The test for `undefined`, if a field is to match `None` and null does not find that.
    pub(super) fn undefined(self, way: Way<'_>, values: &[RawBson]) -> Option<Node> {
        let is_none =
            way.field().is_some() && way.shape().is_optional() && values.contains(&RawBson::Null);
        (is_none && !self.null_matches_undefined && self.finds_drift_at(way))
            .then(|| Node::undefined(""))
    }

    /// A test for whatever is stored in the place of a value that is not there.
    pub(crate) fn nothing(self, way: Way<'_>) -> Node {
        let undefined = self.undefined(way, &[RawBson::Null]);
        undefined.into_iter().fold(Node::equal("", RawBson::Null), Node::or)
    }

    /// A test about the value that the way leads to.
    pub(super) fn range(self, way: Way<'_>, operator: &'static str, bound: &RawBson) -> Node {
        let is_upward = operator.starts_with("$g");
        let finds_drift = self.finds_drift && !self.keeps_partial_index(way, true);
        match (way.shape().scalar().filter(|_| finds_drift), bound) {
            (Some(Scalar::Single), RawBson::Double(bound)) => Node::test(
                "",
                operator,
                last_double_of(*bound as f32, matches!(operator, "$gt" | "$lte")),
            ),
            // An index serves this in its order, which it does not always do for an `$or`.
            (Some(Scalar::ObjectId), RawBson::ObjectId(id)) => {
                let opposite = match (is_upward, operator.ends_with('e')) {
                    (true, true) => "$lt",
                    (true, false) => "$lte",
                    (false, true) => "$gt",
                    (false, false) => "$gte",
                };
                let outside = [bound.clone(), id.to_hex().into()]
                    .map(|it| Node::test("", opposite, it).negated());
                Node::all(
                    [Node::test("", "$type", raw::array(["objectId", "string"]))]
                        .into_iter()
                        .chain(outside),
                )
            }
            _ => Node::test("", operator, bound.clone()),
        }
    }
}

/// The paths of which a stored filter tests more than the type. A test that one exists counts only
/// `with_existence`, since a list of spellings implies it.
pub(crate) fn paths_compared(filter: &RawDocument, with_existence: bool) -> Vec<&str> {
    let mut paths = Vec::new();
    for (name, test) in raw::fields_of(filter.into()) {
        let compares = |(operator, _)| operator != "$exists" || with_existence;
        if matches!(name, "$and" | "$or") {
            let clauses = raw::items_of(test).filter_map(|clause| clause.as_document());
            paths.extend(clauses.flat_map(|clause| paths_compared(clause, with_existence)));
        } else if test.as_document().is_none()
            || raw::field_of(test, "$type").is_none() && raw::fields_of(test).any(compares)
        {
            paths.push(name);
        }
    }
    paths
}

/// Matches the doubles that read as this `f32`.
pub(super) fn rounding_to(single: f32) -> Node {
    Node::test("", "$gte", last_double_of(single, false)).and(Node::test(
        "",
        "$lte",
        last_double_of(single, true),
    ))
}

/// The greatest or the least double that rounds to this `f32`.
fn last_double_of(single: f32, is_greatest: bool) -> f64 {
    let neighbour = if is_greatest { single.next_up() } else { single.next_down() };
    if neighbour == single {
        return single.into();
    }
    // Rounding treats infinity as the power of two that would come after the greatest `f32`.
    let widen = |it: f32| f64::from(it).clamp(-2_f64.powi(f32::MAX_EXP), 2_f64.powi(f32::MAX_EXP));
    match widen(single).midpoint(widen(neighbour)) {
        middle if middle as f32 == single => middle,
        middle if is_greatest => middle.next_down(),
        middle => middle.next_up(),
    }
}

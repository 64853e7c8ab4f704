//! Tests that also match the forms in which other programs store a value: an id as text, an `f32` with
//! a double's digits, and `undefined` for `None`.

use bson::{RawBson, RawBsonRef};

use super::{Exact, Node};
use crate::{query::field::Way, shape::Scalar, value::raw};

impl Exact<'_> {
    /// A query can use a partial index only if it repeats that index's own test.
    pub(super) fn finds_drift_at(self, way: Way<'_>) -> bool {
        let mut filters = self.indexes.iter().filter_map(|index| index.partial.as_deref());
        self.finds_drift
            && !filters.any(|filter| way.dotted().is_ok_and(|path| compares(filter.into(), &path)))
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
        match (way.shape().scalar().filter(|_| self.finds_drift_at(way)), bound) {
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

/// Whether a stored filter tests more than the type of the value at this path.
fn compares(filter: RawBsonRef<'_>, path: &str) -> bool {
    raw::fields_of(filter).any(|(name, test)| match name {
        "$and" | "$or" => raw::items_of(test).any(|clause| compares(clause, path)),
        _ => name == path && raw::field_of(test, "$type").is_none(),
    })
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

//! The position of a row in a sort, and filters for the values that come before or after it.

use std::cmp::Ordering;

use bson::{RawBson, RawBsonRef, RawDocument, rawdoc};

use crate::{
    error::{Error, Result},
    query::{Dotted, Node, Order, Route, Way},
    value::raw,
};

/// The `$type` of each kind of value that a page can be sorted by, as MongoDB orders them.
const KINDS: [&str; 9] =
    ["null", "number", "string", "object", "binData", "objectId", "bool", "date", "timestamp"];

/// The value of each of a sort's paths. A missing one is its default, or else null.
pub(super) struct Position(pub(super) Vec<SortValue>);

#[derive(Clone)]
pub(super) struct SortValue {
    pub(super) stored: RawBson,
    /// Its place in [`KINDS`].
    kind: usize,
}

impl Position {
    pub(super) fn of(row: &RawDocument, order: &Order) -> Result<Self> {
        let value = |(path, _): &(Dotted, bool)| {
            let way = order.route_of(path).map(Route::way);
            let stored =
                raw::get_path(row, path)?.filter(|_| !way.is_some_and(Way::is_conditional));
            let default =
                way.filter(|_| stored.is_none()).and_then(|it| it.within(row.to_owned().into()));
            let value = stored.or(default.as_ref().map(RawBson::as_raw_bson_ref));
            SortValue::new(value.unwrap_or(RawBsonRef::Null)).ok_or_else(|| {
                Error::invalid(format!(
                    "pages cannot be sorted by `{path}`, which holds an array or another value \
                     that has no single place in an order"
                ))
            })
        };
        order.keys.iter().map(value).collect::<Result<_>>().map(Self)
    }

    /// Reads what [`Position::values`] gave. It comes from a cursor, so it may be forged.
    pub(super) fn parse(values: RawBsonRef<'_>, order: &Order) -> Option<Self> {
        let values = Vec::from_iter(raw::elements(values.as_array()?).map(Result::ok));
        let value = |(value, (path, _)): (&Option<RawBsonRef<'_>>, &(Dotted, bool))| {
            // A cursor from the first release has null where the row lacked a field that has a
            // default.
            let way = order.route_of(path).map(Route::way).filter(|way| !way.shape().is_optional());
            let default = way
                .filter(|it| it.is_top_level() && *value == Some(RawBsonRef::Null))
                .and_then(Way::default);
            SortValue::new(default.as_ref().map(RawBson::as_raw_bson_ref).or(*value)?)
        };
        let position = values.iter().zip(&order.keys).map(value).collect::<Option<_>>()?;
        (values.len() == order.keys.len()).then_some(Self(position))
    }

    /// The same place among the computed keys of an order.
    pub(super) fn computed(&self, order: &Order) -> Self {
        let value = |(value, (path, _)): (&SortValue, &(Dotted, bool))| {
            let own = order.converted(path).map(|key| key.mended(&value.stored));
            own.and_then(|it| SortValue::new(it.as_raw_bson_ref())).unwrap_or_else(|| value.clone())
        };
        Self(self.0.iter().zip(&order.keys).map(value).collect())
    }

    pub(super) fn values(&self) -> RawBson {
        raw::array(self.0.iter().map(|value| value.stored.clone()))
    }

    /// Whether a collation could make another row's `_id` equal to this one.
    pub(super) fn has_textual_id(&self) -> bool {
        let id = self.0.last().map(|id| &id.stored);
        matches!(id, Some(RawBson::String(_) | RawBson::Document(_)))
    }
}

// `$gt` and `$lt` match only values of their operand's type, and never NaN. But a sort orders all
// types. So "above x" is written as "not `$lte` x, and not of a type that sorts earlier", and
// "below x" likewise.
impl SortValue {
    pub(super) fn new(value: RawBsonRef<'_>) -> Option<Self> {
        use RawBsonRef::*;
        let kind = match value {
            Undefined => return Self::new(Null),
            Null => 0,
            Int32(_) | Int64(_) | Double(_) | Decimal128(_) => 1,
            String(_) => 2,
            Document(_) => 3,
            Binary(_) => 4,
            ObjectId(_) => 5,
            Boolean(_) => 6,
            DateTime(_) => 7,
            Timestamp(_) => 8,
            _ => return None,
        };
        Some(Self { stored: value.into(), kind })
    }

    /// Gives `None` if only the database can tell which is greater.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        let rank = |value: &Self| (value.kind, !raw::is_nan(&value.stored));
        match rank(self).cmp(&rank(other)) {
            Ordering::Equal => raw::order(&self.stored, &other.stored),
            unequal => Some(unequal),
        }
    }

    /// Matches the values that come later in this direction, if any can.
    pub(super) fn after(&self, path: &Dotted, descending: bool) -> Option<Node> {
        if descending { self.below(path) } else { Some(self.above(path)) }
    }

    fn above(&self, path: &Dotted) -> Node {
        if self.stored == RawBson::Null {
            return Node::equal(path.clone(), RawBson::Null).negated();
        }
        Node::test(path.clone(), "$not", rawdoc! { "$lte": self.stored.clone() })
            .and(Node::test(path.clone(), "$nin", raw::array([RawBson::Null, f64::NAN.into()])))
            .and(not_of_kinds(path, &KINDS[1..self.kind]))
    }

    fn below(&self, path: &Dotted) -> Option<Node> {
        if self.stored == RawBson::Null {
            return None;
        }
        if raw::is_nan(&self.stored) {
            return Some(Node::equal(path.clone(), RawBson::Null));
        }
        let not_above = Node::test(path.clone(), "$not", rawdoc! { "$gte": self.stored.clone() });
        Some(not_above.and(not_of_kinds(path, &KINDS[self.kind + 1..])))
    }
}

fn not_of_kinds(path: &Dotted, kinds: &[&str]) -> Node {
    if kinds.is_empty() {
        return Node::Everything;
    }
    Node::test(path.clone(), "$not", rawdoc! { "$type": raw::array(kinds.iter().copied()) })
}

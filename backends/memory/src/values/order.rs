//! MongoDB's order over all values.

use std::cmp::Ordering;

use bson::spec::ElementType as Kind;

use super::{Collation, Doc, Value};

/// A type's place in the order. Values of one rank compare by content, others by rank alone.
#[inline]
pub fn rank(kind: Kind) -> u8 {
    match kind {
        Kind::MinKey => 1,
        Kind::Undefined => 2,
        Kind::Null => 3,
        Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal128 => 4,
        Kind::String | Kind::Symbol => 5,
        Kind::EmbeddedDocument => 6,
        Kind::Array => 7,
        Kind::Binary => 8,
        Kind::ObjectId => 9,
        Kind::Boolean => 10,
        Kind::DateTime => 11,
        Kind::Timestamp => 12,
        Kind::RegularExpression => 13,
        Kind::DbPointer => 14,
        Kind::JavaScriptCode => 15,
        Kind::JavaScriptCodeWithScope => 16,
        Kind::MaxKey => 17,
    }
}

/// The total order of sorts and indexes. NaN equals NaN and is below every other number.
pub fn compare(left: Value<'_>, right: Value<'_>, collation: &Collation) -> Ordering {
    if let (Some(left), Some(right)) = (left.as_i64(), right.as_i64()) {
        return left.cmp(&right);
    }
    rank(left.kind).cmp(&rank(right.kind)).then_with(|| match left.kind {
        Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal128 => {
            left.as_number().cmp(&right.as_number())
        }
        Kind::String | Kind::Symbol => collation.compare(left.text(), right.text()),
        Kind::EmbeddedDocument | Kind::Array => {
            compare_documents(Doc::trusted(left.bytes), Doc::trusted(right.bytes), collation)
        }
        Kind::DateTime => left.as_date().cmp(&right.as_date()),
        Kind::Timestamp => u64::from_le_bytes(left.fixed()).cmp(&u64::from_le_bytes(right.fixed())),
        Kind::Binary | Kind::DbPointer => {
            (left.bytes.len(), &left.bytes[4..]).cmp(&(right.bytes.len(), &right.bytes[4..]))
        }
        Kind::JavaScriptCode => left.text().cmp(right.text()),
        Kind::JavaScriptCodeWithScope => {
            let (left, right) = (code_and_scope(left), code_and_scope(right));
            left.0.cmp(right.0).then_with(|| compare_documents(left.1, right.1, &Collation::SIMPLE))
        }
        _ => left.bytes.cmp(right.bytes),
    })
}

/// Whether [`compare`] finds them equal.
#[inline(always)]
pub fn equal(left: Value<'_>, right: Value<'_>, collation: &Collation) -> bool {
    if left.kind == right.kind {
        match left.kind {
            Kind::Int32 => return left.fixed::<4>() == right.fixed(),
            Kind::Int64 | Kind::DateTime => return left.fixed::<8>() == right.fixed(),
            Kind::String if collation.is_simple() => return left.bytes == right.bytes,
            _ => {}
        }
    }
    compare(left, right, collation).is_eq()
}

/// Field by field: the type's rank, then the name, then the value.
fn compare_documents(left: Doc<'_>, right: Doc<'_>, collation: &Collation) -> Ordering {
    let mut right = right.iter();
    for (name, value) in left.iter() {
        let Some((other_name, other)) = right.next() else { return Ordering::Greater };
        let order = (rank(value.kind), name).cmp(&(rank(other.kind), other_name));
        let order = if order.is_eq() { compare(value, other, collation) } else { order };
        if order.is_ne() {
            return order;
        }
    }
    if right.next().is_some() { Ordering::Less } else { Ordering::Equal }
}

pub(super) fn code_and_scope(value: Value<'_>) -> (&[u8], Doc<'_>) {
    let code = Value { kind: Kind::String, bytes: &value.bytes[4..] };
    let end = 4 + u32::from_le_bytes(code.fixed()) as usize;
    (&code.bytes[4..end - 1], Doc::trusted(&code.bytes[end..]))
}

//! The kinds of stored value that call for different Rust types.

use std::collections::BTreeSet;

use atomdoc::bson::{RawBsonRef, spec::BinarySubtype};

/// A double holds every whole number up to this one.
const EXACT: u64 = 1 << 53;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Int,
    Long,
    /// A long that a double would round.
    HugeLong,
    WholeDouble,
    Double,
    Decimal,
    Text,
    /// Text that reads as an `ObjectId` too.
    Hex,
    ObjectId,
    Bool,
    Date,
    Timestamp,
    Uuid,
    LegacyUuid,
    Binary,
    Regex,
    Array,
    Document,
    /// Code, a symbol, a pointer, `MinKey` or `MaxKey`.
    Exotic,
    Undefined,
    Null,
    Missing,
}

pub type Kinds = BTreeSet<Kind>;

impl Kind {
    pub fn of(value: RawBsonRef<'_>) -> Self {
        let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match value {
            RawBsonRef::Int32(_) => Self::Int,
            RawBsonRef::Int64(it) if it.unsigned_abs() <= EXACT => Self::Long,
            RawBsonRef::Int64(_) => Self::HugeLong,
            RawBsonRef::Double(it) if it.fract() == 0.0 && it.abs() < EXACT as f64 => {
                Self::WholeDouble
            }
            RawBsonRef::Double(_) => Self::Double,
            RawBsonRef::Decimal128(_) => Self::Decimal,
            RawBsonRef::String(it) if it.len() == 24 && it.bytes().all(is_hex) => Self::Hex,
            RawBsonRef::String(_) => Self::Text,
            RawBsonRef::ObjectId(_) => Self::ObjectId,
            RawBsonRef::Boolean(_) => Self::Bool,
            RawBsonRef::DateTime(_) => Self::Date,
            RawBsonRef::Timestamp(_) => Self::Timestamp,
            RawBsonRef::Binary(it) => match (it.subtype, it.bytes.len()) {
                (BinarySubtype::Uuid, 16) => Self::Uuid,
                (BinarySubtype::UuidOld, 16) => Self::LegacyUuid,
                _ => Self::Binary,
            },
            RawBsonRef::RegularExpression(_) => Self::Regex,
            RawBsonRef::Array(_) => Self::Array,
            RawBsonRef::Document(_) => Self::Document,
            RawBsonRef::Undefined => Self::Undefined,
            RawBsonRef::Null => Self::Null,
            _ => Self::Exotic,
        }
    }

    pub fn is_value(self) -> bool {
        self < Self::Undefined
    }

    /// One kind for all those that are usually meant as one type.
    pub fn family(self) -> Self {
        match self {
            Self::Int | Self::Long | Self::HugeLong | Self::WholeDouble => Self::Double,
            Self::Hex => Self::Text,
            other => other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Long | Self::HugeLong => "long",
            Self::WholeDouble | Self::Double => "double",
            Self::Decimal => "decimal",
            Self::Text | Self::Hex => "text",
            Self::ObjectId => "ObjectId",
            Self::Bool => "bool",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Uuid => "UUID",
            Self::LegacyUuid => "UUID of subtype 3",
            Self::Binary => "binary",
            Self::Regex => "regular expression",
            Self::Array => "array",
            Self::Document => "document",
            Self::Exotic => "a rare BSON type",
            Self::Undefined => "undefined",
            Self::Null => "null",
            Self::Missing => "missing",
        }
    }
}

/// The families of the values that are not null.
pub fn families<'a>(values: impl IntoIterator<Item = &'a RawBsonRef<'a>>) -> Kinds {
    values.into_iter().map(|it| Kind::of(*it).family()).filter(|it| it.is_value()).collect()
}

use std::sync::Arc;

use bson::{DateTime, RawDocumentBuf, oid::ObjectId, spec::ElementType as Kind};
use smallvec::SmallVec;

use super::{Doc, Number, Value};

/// A [`Value`] that owns its bytes. Scalars and short strings take no allocation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnedValue {
    pub(super) kind: Kind,
    pub(super) bytes: SmallVec<[u8; 32]>,
}

impl OwnedValue {
    /// The bytes must be a well-formed value of the type.
    pub fn new(kind: Kind, bytes: &[u8]) -> Self {
        Self { kind, bytes: SmallVec::from_slice(bytes) }
    }

    pub fn array<'a>(elements: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut array = super::Builder::new();
        array.extend_array(elements);
        array.into_value(Kind::Array)
    }

    #[inline]
    pub fn view(&self) -> Value<'_> {
        Value { kind: self.kind, bytes: &self.bytes }
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self::new(value.kind, value.bytes)
    }
}

impl From<Doc<'_>> for OwnedValue {
    fn from(document: Doc<'_>) -> Self {
        Value::document(document).into()
    }
}

impl From<RawDocumentBuf> for OwnedValue {
    fn from(document: RawDocumentBuf) -> Self {
        Self { kind: Kind::EmbeddedDocument, bytes: document.into_bytes().into() }
    }
}

impl From<&str> for OwnedValue {
    fn from(text: &str) -> Self {
        let mut bytes = SmallVec::with_capacity(text.len() + 5);
        bytes.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
        bytes.extend_from_slice(text.as_bytes());
        bytes.push(0);
        Self { kind: Kind::String, bytes }
    }
}

impl From<Number> for OwnedValue {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => int.into(),
            Number::Long(long) => long.into(),
            Number::Double(double) => double.into(),
            Number::Decimal(decimal) => Self::new(Kind::Decimal128, &decimal.0.bytes()),
        }
    }
}

macro_rules! from_scalars {
    ($($scalar:ty => $kind:ident($bytes:expr),)*) => {$(
        impl From<$scalar> for OwnedValue {
            fn from(scalar: $scalar) -> Self {
                Self::new(Kind::$kind, &$bytes(scalar))
            }
        }
    )*};
}

from_scalars! {
    bool => Boolean(|flag| [u8::from(flag)]),
    i32 => Int32(i32::to_le_bytes),
    i64 => Int64(i64::to_le_bytes),
    f64 => Double(f64::to_le_bytes),
    ObjectId => ObjectId(|id: ObjectId| id.bytes()),
    DateTime => DateTime(|date: DateTime| date.timestamp_millis().to_le_bytes()),
}

/// A stored document, shared by every snapshot that holds it.
#[derive(Debug, Clone)]
pub struct Stored(Arc<[u8]>);

impl Stored {
    #[inline]
    pub fn doc(&self) -> Doc<'_> {
        Doc::trusted(&self.0)
    }

    /// Touches the start of each document, so that the waits for memory overlap.
    pub fn prefetch<'a>(documents: impl Iterator<Item = &'a Self>) {
        let touch = |Self(bytes): &Self| [0, 64, 128, 192].map(|at| bytes[at.min(bytes.len() - 1)]);
        std::hint::black_box(documents.flat_map(touch).fold(0, |all, byte| all ^ byte));
    }
}

impl From<Doc<'_>> for Stored {
    fn from(document: Doc<'_>) -> Self {
        Self(document.bytes().into())
    }
}

//! The one encoder. It writes the bytes that the driver's `insert_one` would.
//!
//! It also writes numbers and ids as the keys of maps, refuses a name that a document has twice, and
//! stops at a value that is nested too deep, before serde's recursion overflows the stack.

mod extended;
mod fields;
#[cfg(test)]
mod tests;

use std::{cell::Cell, fmt};

use bson::{RawDocument, RawDocumentBuf, spec::ElementType as Kind};
use serde::{Serialize, Serializer, ser};

use self::fields::Fields;
use super::{MAX_COMMAND_DEPTH, check_bson, hints};
use crate::error::Error;

/// The name of the newtype that wraps a date which had to be rounded down.
pub(crate) const ROUNDED: &str = "atomdoc::Rounded";

/// What encoding a value has met, and its bytes will not show.
#[derive(Default)]
pub struct Notes {
    /// Whether a date was finer than the millisecond that is stored.
    pub(crate) is_rounded: Cell<bool>,
    /// How many names were the keys of maps, as opposed to the names of fields.
    pub(crate) keys: Cell<usize>,
}

pub(crate) fn encode_document<T: Serialize>(
    value: &T,
    notes: &Notes,
) -> crate::error::Result<RawDocumentBuf> {
    // From empty, the buffer would be moved five times on its way to this size.
    let bytes = Vec::with_capacity(256);
    let mut encoder = Encoder { bytes, depth: 0, is_human_readable: false, notes };
    let document = match value.serialize(&mut encoder) {
        Ok(Kind::EmbeddedDocument) => RawDocumentBuf::from_bytes(encoder.bytes).map_err(refuse),
        Ok(_) => Err(refuse("it is no document")),
        Err(refusal) => Err(refusal),
    };
    document.map_err(|refusal| refusal.0)
}

#[derive(Debug)]
struct Refusal(Error);

type Result<T> = std::result::Result<T, Refusal>;

#[cold]
fn refuse(reason: impl fmt::Display) -> Refusal {
    Refusal(Error::invalid(format!("a value cannot be stored as BSON: {reason}")))
}

#[cold]
fn too_deep() -> Refusal {
    Refusal(Error::server(15, format!("a value is nested more than {MAX_COMMAND_DEPTH} deep")))
}

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        refuse(reason)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Refusal {}

/// Appends a value to its bytes, and gives its kind.
struct Encoder<'a> {
    bytes: Vec<u8>,
    /// How many documents and arrays are open.
    depth: usize,
    is_human_readable: bool,
    notes: &'a Notes,
}

impl Encoder<'_> {
    #[inline]
    fn put(&mut self, kind: Kind, bytes: &[u8]) -> Result<Kind> {
        self.bytes.extend_from_slice(bytes);
        Ok(kind)
    }

    fn put_readable<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<Kind> {
        let was_readable = std::mem::replace(&mut self.is_human_readable, true);
        let kind = value.serialize(&mut *self);
        self.is_human_readable = was_readable;
        kind
    }

    /// The hint says what the bytes are that have just been written from `start` on.
    fn retype(&mut self, start: usize, hint: &str) -> Result<Kind> {
        const HEADER: usize = 5;
        let kind = match hint {
            hints::UUID => {
                self.bytes[start + HEADER - 1] = 4;
                return Ok(Kind::Binary);
            }
            hints::RAW_DOCUMENT => Kind::EmbeddedDocument,
            hints::RAW_ARRAY => Kind::Array,
            _ => return Err(refuse(hints::unknown(hint))),
        };
        self.bytes.drain(start..start + HEADER);
        let raw = RawDocument::from_bytes(&self.bytes[start..]).map_err(refuse)?;
        check_bson(raw, MAX_COMMAND_DEPTH - self.depth).map(|()| kind).map_err(Refusal)
    }
}

macro_rules! widened {
    ($($method:ident($type:ty) $wider:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<Kind> {
            self.$wider(value.into())
        }
    )*};
}

type Name = &'static str;

impl<'a, 'n> Serializer for &'a mut Encoder<'n> {
    type Ok = Kind;
    type Error = Refusal;
    type SerializeSeq = Fields<'a, 'n>;
    type SerializeTuple = Fields<'a, 'n>;
    type SerializeTupleStruct = Fields<'a, 'n>;
    type SerializeTupleVariant = Fields<'a, 'n>;
    type SerializeMap = Fields<'a, 'n>;
    type SerializeStruct = Fields<'a, 'n>;
    type SerializeStructVariant = Fields<'a, 'n>;

    widened! {
        serialize_i8(i8) serialize_i32; serialize_i16(i16) serialize_i32;
        serialize_u8(u8) serialize_i32; serialize_u16(u16) serialize_i32;
        serialize_u32(u32) serialize_i64; serialize_f32(f32) serialize_f64;
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<Kind> {
        self.put(Kind::Boolean, &[value.into()])
    }

    #[inline]
    fn serialize_i32(self, value: i32) -> Result<Kind> {
        self.put(Kind::Int32, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Result<Kind> {
        self.put(Kind::Int64, &value.to_le_bytes())
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result<Kind> {
        self.serialize_i64(value.try_into().map_err(|_| refuse("a `u64` is above `i64::MAX`"))?)
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<Kind> {
        self.put(Kind::Double, &value.to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Result<Kind> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<Kind> {
        self.bytes.reserve(text.len() + 5);
        self.bytes.extend((text.len() as u32 + 1).to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        self.put(Kind::String, &[0])
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Kind> {
        self.bytes.extend((bytes.len() as u32).to_le_bytes());
        self.bytes.push(0);
        self.put(Kind::Binary, bytes)
    }

    #[inline]
    fn serialize_none(self) -> Result<Kind> {
        Ok(Kind::Null)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Kind> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Kind> {
        Ok(Kind::Null)
    }

    fn serialize_unit_struct(self, _: Name) -> Result<Kind> {
        Ok(Kind::Null)
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<Kind> {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<Kind> {
        match name {
            ROUNDED => self.notes.is_rounded.set(true),
            hints::HUMAN_READABLE => return self.put_readable(value),
            _ => {}
        }
        let start = self.bytes.len();
        match value.serialize(&mut *self)? {
            Kind::Binary if hints::is_hint(name) => self.retype(start, name),
            kind => Ok(kind),
        }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Kind> {
        let mut fields = Fields::open(self, Kind::EmbeddedDocument)?;
        fields.field(variant, value)?;
        fields.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Fields<'a, 'n>> {
        Fields::open(self, Kind::Array)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Fields<'a, 'n>> {
        Fields::open(self, Kind::Array)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Fields<'a, 'n>> {
        Fields::open(self, Kind::Array)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Fields<'a, 'n>> {
        Fields::open_variant(self, variant, Kind::Array)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Fields<'a, 'n>> {
        Fields::open(self, Kind::EmbeddedDocument)
    }

    #[inline]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Fields<'a, 'n>> {
        Fields::open(self, extended::kind(name))
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Fields<'a, 'n>> {
        Fields::open_variant(self, variant, Kind::EmbeddedDocument)
    }

    fn is_human_readable(&self) -> bool {
        self.is_human_readable
    }
}

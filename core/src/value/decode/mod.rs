//! The one decoder.
//!
//! It makes exactly the calls on a visitor that bson's `RawDeserializer` makes, so any type decodes
//! to the same value. It also reads numbers as the keys of maps, and tells where a failure is.

mod extended;
mod failure;
mod fields;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use bson::spec::ElementType as Kind;
use serde::de::{DeserializeSeed, Deserializer, Error, IntoDeserializer, Visitor};

use self::{
    extended::{Entries, Style},
    failure::{Failure, Result, malformed},
    fields::Fields,
};
use super::{framing, hints};

/// With the value comes whether some type was given a form that it may only put up with, as an
/// `ObjectId` does with text.
pub(super) fn decode<'de, S: DeserializeSeed<'de>>(
    seed: S,
    bytes: &'de [u8],
) -> Result<(S::Value, bool)> {
    let kind = Kind::EmbeddedDocument;
    let Some((_, [])) = framing::split_value(kind, bytes) else { return Err(malformed()) };
    let is_unusual = &Cell::new(false);
    let value = Value { kind, bytes, is_human_readable: false, is_lossy: false, is_unusual };
    Ok((seed.deserialize(value)?, is_unusual.get()))
}

#[derive(Clone, Copy)]
struct Value<'de, 'a> {
    kind: Kind,
    bytes: &'de [u8],
    /// Inside a `bson::serde_helpers::HumanReadable`.
    is_human_readable: bool,
    /// Inside a `bson::Utf8Lossy`.
    is_lossy: bool,
    is_unusual: &'a Cell<bool>,
}

impl<'de> Value<'de, '_> {
    #[inline]
    fn fixed<const N: usize>(self) -> Result<[u8; N]> {
        self.bytes.try_into().map_err(|_| malformed())
    }

    #[inline]
    fn content(self) -> Result<&'de [u8]> {
        framing::content(self.bytes).ok_or_else(malformed)
    }

    #[inline]
    fn visit_text<V: Visitor<'de>>(self, text: &'de [u8], visitor: V) -> Result<V::Value> {
        match str::from_utf8(text) {
            Ok(text) => visitor.visit_borrowed_str(text),
            Err(_) if self.is_lossy => visitor.visit_string(String::from_utf8_lossy(text).into()),
            Err(_) => Err(malformed()),
        }
    }

    #[inline]
    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.kind, self.bytes) {
            (Kind::Int32, _) => visitor.visit_i32(i32::from_le_bytes(self.fixed()?)),
            (Kind::Int64, _) => visitor.visit_i64(i64::from_le_bytes(self.fixed()?)),
            (Kind::Double, _) => visitor.visit_f64(f64::from_le_bytes(self.fixed()?)),
            (Kind::String, _) => self.visit_text(self.content()?, visitor),
            (Kind::Boolean, [flag @ (0 | 1)]) => visitor.visit_bool(*flag == 1),
            (Kind::Null, _) => visitor.visit_unit(),
            (Kind::Binary, [_, _, _, _, 0, bytes @ ..]) => {
                self.is_unusual.set(true);
                visitor.visit_borrowed_bytes(bytes)
            }
            (Kind::EmbeddedDocument, _) => visitor.visit_map(Fields::of(self, &[])?),
            (Kind::Array, _) => visitor.visit_seq(Fields::of(self, &[])?),
            (Kind::DateTime | Kind::Decimal128 | Kind::ObjectId, _) => {
                visitor.visit_map(Entries::of(self, Style::Json)?)
            }
            _ => {
                self.is_unusual.set(true);
                visitor.visit_map(Entries::of(self, Style::Json)?)
            }
        }
    }

    #[inline]
    fn visit_expecting<V: Visitor<'de>>(self, usual: Kind, visitor: V) -> Result<V::Value> {
        if self.kind != usual {
            self.is_unusual.set(true);
        }
        self.visit(visitor)
    }

    /// As bson's raw types ask for a value.
    fn visit_raw<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.kind, self.bytes) {
            (Kind::Binary, [_, _, _, _, 0, ..]) => self.visit(visitor),
            (Kind::Int32 | Kind::Int64 | Kind::Double, _)
            | (Kind::String | Kind::Boolean | Kind::Null, _) => self.visit(visitor),
            _ => visitor.visit_map(Entries::of(self, Style::Raw)?),
        }
    }

    fn visit_hinted<V: Visitor<'de>>(self, hint: &str, visitor: V) -> Result<V::Value> {
        let expected = |what| Failure::custom(format!("expected {what}, found {:?}", self.kind));
        if let (hints::UUID, Kind::Binary, [_, _, _, _, 4, ..]) = (hint, self.kind, self.bytes) {
            return visitor.visit_map(Entries::of(self, Style::Json)?);
        }
        self.is_unusual.set(true);
        match (hint, self.kind) {
            (hints::UUID, Kind::Binary) => Err(Failure::custom("expected binary of subtype 4")),
            (hints::UUID, _) => self.visit(visitor),
            (hints::RAW_VALUE, _)
            | (hints::RAW_DOCUMENT, Kind::EmbeddedDocument)
            | (hints::RAW_ARRAY, Kind::Array) => self.visit_raw(visitor),
            (hints::RAW_DOCUMENT, _) => Err(expected("a document")),
            (hints::RAW_ARRAY, _) => Err(expected("an array")),
            (hints::HUMAN_READABLE, _) => {
                visitor.visit_newtype_struct(Self { is_human_readable: true, ..self })
            }
            (hints::LOSSY, _) => visitor.visit_newtype_struct(Self { is_lossy: true, ..self }),
            _ => Err(Failure::custom(hints::unknown(hint))),
        }
    }
}

macro_rules! visits {
    ($($method:ident($($ignored:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value> {
            self.visit(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'de, '_> {
    type Error = Failure;

    /// Dates ask for anything, and so does the buffer of a tagged enum, which hides what comes after.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_expecting(Kind::DateTime, visitor)
    }

    /// A `String` does not ask for this. A type that parses text does, and may take several spellings.
    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.is_unusual.set(true);
        self.visit(visitor)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_expecting(Kind::Double, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.kind {
            Kind::EmbeddedDocument => visitor.visit_map(Fields::of(self, names)?),
            _ => self.visit_expecting(Kind::EmbeddedDocument, visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.kind == Kind::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.kind {
            Kind::String => {
                let name = str::from_utf8(self.content()?).map_err(|_| malformed())?;
                visitor.visit_enum(name.into_deserializer())
            }
            Kind::EmbeddedDocument => visitor.visit_enum(Fields::of(self, &[])?),
            other => Err(Failure::custom(format!("expected an enum, found {other:?}"))),
        }
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.kind {
            Kind::ObjectId => visitor.visit_borrowed_bytes(self.bytes),
            _ => self.visit_expecting(Kind::ObjectId, visitor),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        match hints::is_hint(name) {
            true => self.visit_hinted(name, visitor),
            false => visitor.visit_newtype_struct(self),
        }
    }

    fn is_human_readable(&self) -> bool {
        self.is_human_readable
    }

    visits! {
        deserialize_bool() deserialize_char() deserialize_byte_buf() deserialize_string()
        deserialize_unit() deserialize_unit_struct(&'static str) deserialize_identifier()
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_map() deserialize_ignored_any() deserialize_f32()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
    }
}

//! A quicker decoder for the common BSON types.
//!
//! It makes exactly the calls on a visitor that bson's `RawDeserializer` makes, so any type decodes
//! to the same value. At anything else (a rare type, one of bson's own hints, malformed bytes) it
//! declines, and bson decodes the whole document instead.

mod extended;
#[cfg(test)]
mod tests;

use std::{cell::Cell, fmt};

use bson::spec::ElementType as Kind;
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess,
    VariantAccess, Visitor, value::BorrowedStrDeserializer,
};

use self::extended::{Date, Entry, Part};
use super::keys::Key;

/// `None` if it declines or fails. With the value comes whether some type was given a form that it may
/// only put up with, as an `ObjectId` does with text.
pub(crate) fn decode<'de, S: DeserializeSeed<'de>>(
    seed: S,
    bytes: &'de [u8],
) -> Option<(S::Value, bool)> {
    let (bytes, []) = split_value(Kind::EmbeddedDocument, bytes)? else { return None };
    let flags = Flags::default();
    let value = seed.deserialize(Value { kind: Kind::EmbeddedDocument, bytes, flags: &flags });
    Some((value.ok().filter(|_| !flags.has_declined.get())?, flags.is_unusual.get()))
}

#[derive(Default)]
struct Flags {
    has_declined: Cell<bool>,
    is_unusual: Cell<bool>,
}

/// bson's error, which a type that recovers from it may read, in the size of a pointer.
#[derive(Debug)]
struct Failure(Box<bson::error::Error>);

type Result<T> = std::result::Result<T, Failure>;

impl de::Error for Failure {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(de::Error::custom(message)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Failure {}

/// The flag outlives the error, which the type being decoded may swallow.
#[cold]
fn decline(flags: &Flags) -> Failure {
    flags.has_declined.set(true);
    de::Error::custom("")
}

/// The content of the value that the bytes start with, without its framing, and the bytes after it.
#[inline]
fn split_value(kind: Kind, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let sized = |extra: usize| {
        let length = usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()?;
        bytes.split_at_checked(length + extra)
    };
    match kind {
        Kind::Null => Some((&[], bytes)),
        Kind::Boolean => bytes.split_at_checked(1),
        Kind::Int32 => bytes.split_at_checked(4),
        Kind::Int64 | Kind::Double | Kind::DateTime => bytes.split_at_checked(8),
        Kind::ObjectId => bytes.split_at_checked(12),
        Kind::Decimal128 => bytes.split_at_checked(16),
        Kind::String | Kind::EmbeddedDocument | Kind::Array => {
            match sized(if kind == Kind::String { 4 } else { 0 })? {
                ([_, _, _, _, content @ .., 0], after) => Some((content, after)),
                _ => None,
            }
        }
        Kind::Binary => match sized(5)? {
            ([_, _, _, _, 0, generic @ ..], after) => Some((generic, after)),
            _ => None,
        },
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Value<'de, 'a> {
    kind: Kind,
    bytes: &'de [u8],
    flags: &'a Flags,
}

impl<'de, 'a> Value<'de, 'a> {
    #[inline]
    fn fixed<const N: usize>(self) -> Result<[u8; N]> {
        self.bytes.try_into().map_err(|_| decline(self.flags))
    }

    #[inline]
    fn text(self) -> Result<&'de str> {
        str::from_utf8(self.bytes).map_err(|_| decline(self.flags))
    }

    #[inline]
    fn fields(self, expected: &'static [&'static str]) -> Fields<'de, 'a> {
        Fields { rest: self.bytes, expected, value: None, flags: self.flags }
    }

    #[inline]
    fn visit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.kind, self.bytes) {
            (Kind::Int32, _) => visitor.visit_i32(i32::from_le_bytes(self.fixed()?)),
            (Kind::Int64, _) => visitor.visit_i64(i64::from_le_bytes(self.fixed()?)),
            (Kind::Double, _) => visitor.visit_f64(f64::from_le_bytes(self.fixed()?)),
            (Kind::String, _) => visitor.visit_borrowed_str(self.text()?),
            (Kind::Boolean, [flag @ (0 | 1)]) => visitor.visit_bool(*flag == 1),
            (Kind::Null, _) => visitor.visit_unit(),
            (Kind::Binary, bytes) => {
                self.flags.is_unusual.set(true);
                visitor.visit_borrowed_bytes(bytes)
            }
            (Kind::EmbeddedDocument, _) => visitor.visit_map(self.fields(&[])),
            (Kind::Array, _) => visitor.visit_seq(self.fields(&[])),
            (Kind::DateTime, _) => {
                visitor.visit_map(Date::Outer(i64::from_le_bytes(self.fixed()?)))
            }
            (Kind::ObjectId, _) => {
                visitor.visit_map(Entry(Some("$oid"), Part::Id(self.fixed()?.into())))
            }
            (Kind::Decimal128, _) => {
                visitor.visit_map(Entry(Some("$numberDecimalBytes"), Part::Decimal(self.fixed()?)))
            }
            _ => Err(decline(self.flags)),
        }
    }

    #[inline]
    fn visit_expecting<V: Visitor<'de>>(self, usual: Kind, visitor: V) -> Result<V::Value> {
        if self.kind != usual {
            self.flags.is_unusual.set(true);
        }
        self.visit(visitor)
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
        self.flags.is_unusual.set(true);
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
            Kind::EmbeddedDocument => visitor.visit_map(self.fields(names)),
            _ => Err(decline(self.flags)),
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
            Kind::String => visitor.visit_enum(self.text()?.into_deserializer()),
            Kind::EmbeddedDocument => visitor.visit_enum(self.fields(&[])),
            _ => Err(decline(self.flags)),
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
        let is_hint = name.starts_with('$');
        if is_hint { Err(decline(self.flags)) } else { visitor.visit_newtype_struct(self) }
    }

    fn is_human_readable(&self) -> bool {
        false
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

/// The fields of a document, the elements of an array, or the one field of an enum's variant.
struct Fields<'de, 'a> {
    rest: &'de [u8],
    /// The names that are likely to come next. Such a name needs no search and no check.
    expected: &'static [&'static str],
    value: Option<Value<'de, 'a>>,
    flags: &'a Flags,
}

impl<'de, 'a> Fields<'de, 'a> {
    /// Moves to the next value, and gives its name.
    #[inline]
    fn advance(&mut self) -> Result<Option<&'de str>> {
        self.value = None;
        let [tag, rest @ ..] = self.rest else { return Ok(None) };
        let mut read = || {
            let (kind, name) = (Kind::from(*tag)?, self.name(rest)?);
            let (bytes, rest) = split_value(kind, rest.get(name.len() + 1..)?)?;
            (self.value, self.rest) = (Some(Value { kind, bytes, flags: self.flags }), rest);
            Some(name)
        };
        read().map(Some).ok_or_else(|| decline(self.flags))
    }

    #[inline]
    fn name(&mut self, bytes: &'de [u8]) -> Option<&'de str> {
        if let [name, later @ ..] = self.expected
            && bytes.get(name.len()) == Some(&0)
            && name.bytes().zip(bytes).all(|(own, other)| own == *other && own != 0)
        {
            self.expected = later;
            return Some(name);
        }
        str::from_utf8(&bytes[..bytes.iter().position(|&byte| byte == 0)?]).ok()
    }

    #[inline]
    fn value(&self) -> Result<Value<'de, 'a>> {
        self.value.ok_or_else(|| decline(self.flags))
    }
}

impl<'de> MapAccess<'de> for Fields<'de, '_> {
    type Error = Failure;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let key = self.advance()?.map(|name| Key(BorrowedStrDeserializer::new(name)));
        key.map(|key| seed.deserialize(key)).transpose()
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.value()?)
    }
}

impl<'de> SeqAccess<'de> for Fields<'de, '_> {
    type Error = Failure;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.advance()?;
        self.value.map(|value| seed.deserialize(value)).transpose()
    }
}

impl<'de, 'a> EnumAccess<'de> for Fields<'de, 'a> {
    type Error = Failure;
    type Variant = Value<'de, 'a>;

    fn variant_seed<V: DeserializeSeed<'de>>(
        mut self,
        seed: V,
    ) -> Result<(V::Value, Self::Variant)> {
        let name = self.advance()?.ok_or_else(|| decline(self.flags))?;
        Ok((seed.deserialize(BorrowedStrDeserializer::new(name))?, self.value()?))
    }
}

impl<'de> VariantAccess<'de> for Value<'de, '_> {
    type Error = Failure;

    fn unit_variant(self) -> Result<()> {
        Err(decline(self.flags))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.visit(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.visit(visitor)
    }
}

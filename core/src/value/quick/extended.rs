//! The types that serde lacks, which bson presents as maps of one entry: `{"$oid": "…"}`.

use bson::oid::ObjectId;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::{Failure, Key, Result};

/// The rest of a `Deserializer`, which ignores every hint.
macro_rules! without_hints {
    () => {
        type Error = Failure;

        fn is_human_readable(&self) -> bool {
            false
        }

        serde::forward_to_deserialize_any! {
            bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 char str string seq bytes byte_buf map struct
            option unit ignored_any unit_struct tuple_struct tuple enum identifier
        }
    };
}

/// The key or the value of an [`Entry`].
#[derive(Clone, Copy)]
pub(super) enum Part {
    Name(&'static str),
    Id(ObjectId),
    Decimal([u8; 16]),
}

impl<'de> Deserializer<'de> for Part {
    without_hints!();

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Name(name) => visitor.visit_borrowed_str(name),
            Self::Id(id) => visitor.visit_string(id.to_hex()),
            Self::Decimal(bytes) => visitor.visit_bytes(&bytes),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        match self {
            Self::Name(_) => visitor.visit_newtype_struct(self),
            _ => self.deserialize_any(visitor),
        }
    }
}

/// A map of this name, until it is read, and this value.
pub(super) struct Entry(pub(super) Option<&'static str>, pub(super) Part);

impl<'de> MapAccess<'de> for Entry {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.0.take().map(|name| seed.deserialize(Key(Part::Name(name)))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.1)
    }
}

/// Both maps of `{"$date": {"$numberLong": "…"}}`, by how far they have been read.
#[derive(Clone, Copy)]
pub(super) enum Date {
    Outer(i64),
    Inner(i64),
    Read,
}

impl<'de> MapAccess<'de> for Date {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        match self {
            Self::Outer(_) => seed.deserialize(Key(Part::Name("$date"))).map(Some),
            Self::Inner(_) => seed.deserialize(Key(Part::Name("$numberLong"))).map(Some),
            Self::Read => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self)
    }
}

impl<'de> Deserializer<'de> for &mut Date {
    without_hints!();

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match std::mem::replace(self, Date::Read) {
            Date::Outer(millis) => {
                *self = Date::Inner(millis);
                visitor.visit_map(self)
            }
            Date::Inner(millis) => visitor.visit_string(millis.to_string()),
            Date::Read => Err(Failure::custom("the date has been read")),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }
}

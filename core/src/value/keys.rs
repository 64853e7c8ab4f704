//! The keys of maps. BSON has only text there, and bson's own serde support takes nothing else.
//!
//! A whole number, an `ObjectId`, a UUID and a newtype around any of them are stored as their text.

use bson::{oid::ObjectId, spec::ElementType as Kind};
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};
use smallvec::SmallVec;

use super::framing;

/// The text that stands for an encoded key, if it has one.
pub(super) fn spell(kind: Kind, key: &[u8]) -> Option<SmallVec<[u8; 64]>> {
    let text = match kind {
        Kind::String => return framing::content(key).map(SmallVec::from_slice),
        Kind::Int32 => i32::from_le_bytes(key.try_into().ok()?).to_string(),
        Kind::Int64 => i64::from_le_bytes(key.try_into().ok()?).to_string(),
        Kind::ObjectId => ObjectId::from_bytes(key.try_into().ok()?).to_hex(),
        Kind::Binary => {
            bson::Uuid::from_bytes(framing::binary(key)?.1.try_into().ok()?).to_string()
        }
        _ => return None,
    };
    Some(text.into_bytes().into())
}

/// A deserializer of one key.
pub(super) struct Key<D>(pub(super) D);

type Name = &'static str;

macro_rules! parse {
    ($($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            let number = String::deserialize(self.0)?.parse();
            visitor.$visit(number.map_err(|_| de::Error::custom("a map's key is not a number"))?)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Key<D> {
    type Error = D::Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: Name,
        variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    parse! {
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
        deserialize_i64 visit_i64 deserialize_u8 visit_u8 deserialize_u16 visit_u16
        deserialize_u32 visit_u32 deserialize_u64 visit_u64
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct
        map struct identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

//! The keys of maps. BSON has only text there, and bson's own serde support takes nothing else.
//!
//! A whole number, an `ObjectId`, a UUID and a newtype around any of them are stored as their text.

use std::fmt;

use bson::RawBson;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor},
};

use super::encode_value;

/// The text that stands for a key, if it has one.
pub(super) fn spell<K: Serialize + ?Sized>(key: &K) -> Option<String> {
    Some(match encode_value(&key).ok()? {
        RawBson::String(text) => text,
        RawBson::Int32(number) => number.to_string(),
        RawBson::Int64(number) => number.to_string(),
        RawBson::ObjectId(id) => id.to_hex(),
        RawBson::Binary(uuid) => bson::Uuid::from_bytes(uuid.bytes.try_into().ok()?).to_string(),
        _ => return None,
    })
}

/// A deserializer of one key, or the seed that is given it.
pub(super) struct Key<T>(pub(super) T);

/// A deserializer that reads every key inside its value as a [`Key`], or one of its helpers.
pub(super) struct WithKeys<T>(pub(super) T);

type Name = &'static str;
type Names = &'static [&'static str];

/// Methods that pass their visitor on, through `$wrap`.
macro_rules! forward {
    ($wrap:path: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($name,)* $wrap(visitor))
        }
    )*};
}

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

    forward!(std::convert::identity: deserialize_any() deserialize_enum(name: Name, names: Names));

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

impl<'de, D: Deserializer<'de>> Deserializer<'de> for WithKeys<D> {
    type Error = D::Error;

    forward! { WithKeys:
        deserialize_any() deserialize_bool() deserialize_char() deserialize_str()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_string() deserialize_bytes()
        deserialize_byte_buf() deserialize_option() deserialize_unit() deserialize_seq()
        deserialize_map() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: Name) deserialize_newtype_struct(name: Name)
        deserialize_tuple(length: usize) deserialize_tuple_struct(name: Name, length: usize)
        deserialize_struct(name: Name, names: Names) deserialize_enum(name: Name, names: Names)
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! visit {
    (leaves $($method:ident($($name:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self, $($name: $type)?) -> Result<V::Value, E> {
            self.0.$method($($name)?)
        }
    )*};
    (parents $($method:ident($access:ident))*) => {$(
        fn $method<A: $access<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            self.0.$method(WithKeys(access))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for WithKeys<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    visit! { leaves
        visit_bool(it: bool) visit_i32(it: i32) visit_i64(it: i64) visit_u8(it: u8)
        visit_u32(it: u32) visit_u64(it: u64) visit_f64(it: f64) visit_str(it: &str)
        visit_borrowed_str(it: &'de str) visit_string(it: String) visit_bytes(it: &[u8])
        visit_borrowed_bytes(it: &'de [u8]) visit_byte_buf(it: Vec<u8>) visit_none() visit_unit()
    }

    visit! { parents
        visit_some(Deserializer) visit_newtype_struct(Deserializer) visit_seq(SeqAccess)
        visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

macro_rules! seeds {
    ($($wrapper:ident)*) => {$(
        impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for $wrapper<S> {
            type Value = S::Value;

            #[inline]
            fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
                self.0.deserialize($wrapper(inner))
            }
        }
    )*};
}

seeds!(Key WithKeys);

type Next<'de, S, E> = Result<Option<<S as DeserializeSeed<'de>>::Value>, E>;

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for WithKeys<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Next<'de, S, A::Error> {
        self.0.next_element_seed(WithKeys(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithKeys<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Next<'de, S, A::Error> {
        self.0.next_key_seed(Key(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(WithKeys(seed))
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for WithKeys<A> {
    type Error = A::Error;
    type Variant = WithKeys<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(name, content)| (name, WithKeys(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for WithKeys<A> {
    type Error = A::Error;

    forward!(WithKeys: tuple_variant(length: usize) struct_variant(names: Names));

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(WithKeys(seed))
    }
}

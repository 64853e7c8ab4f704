//! The fields of a document, the elements of an array, or the one field of an enum's variant.

use bson::spec::ElementType as Kind;
use serde::de::{
    DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
    value::BorrowedStrDeserializer,
};

use super::{Failure, Result, Value, framing, malformed};
use crate::value::keys::Key;

pub(super) struct Fields<'de, 'a> {
    rest: &'de [u8],
    /// The names that are likely to come next. Such a name needs no search and no check.
    expected: &'static [&'static str],
    name: &'de str,
    value: Value<'de, 'a>,
}

impl<'de, 'a> Fields<'de, 'a> {
    #[inline]
    pub(super) fn of(document: Value<'de, 'a>, expected: &'static [&'static str]) -> Result<Self> {
        // A value that is asked for before its name is malformed.
        let value = Value { kind: Kind::Boolean, bytes: &[], ..document };
        Ok(Self { rest: document.content()?, expected, name: "", value })
    }

    /// Moves to the next field, if there is one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let [tag, rest @ ..] = self.rest else { return Ok(false) };
        let mut read = || {
            (self.value.kind, self.name) = (Kind::from(*tag)?, self.read_name(rest)?);
            (self.value.bytes, self.rest) =
                framing::split_value(self.value.kind, rest.get(self.name.len() + 1..)?)?;
            Some(true)
        };
        read().ok_or_else(malformed)
    }

    #[inline]
    fn read_name(&mut self, bytes: &'de [u8]) -> Option<&'de str> {
        if let [name, later @ ..] = self.expected
            && bytes.get(name.len()) == Some(&0)
            && name.bytes().zip(bytes).all(|(own, other)| own == *other && own != 0)
        {
            self.expected = later;
            return Some(name);
        }
        str::from_utf8(framing::split_name(bytes)?.0).ok()
    }

    #[inline]
    fn in_field<T>(&self, decoded: Result<T>) -> Result<T> {
        decoded.map_err(|failure| failure.in_field(self.name))
    }
}

impl<'de> MapAccess<'de> for Fields<'de, '_> {
    type Error = Failure;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        if !self.advance()? {
            return Ok(None);
        }
        self.in_field(seed.deserialize(Key(BorrowedStrDeserializer::new(self.name)))).map(Some)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        self.in_field(seed.deserialize(self.value))
    }
}

impl<'de> SeqAccess<'de> for Fields<'de, '_> {
    type Error = Failure;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if !self.advance()? {
            return Ok(None);
        }
        seed.deserialize(self.value).map(Some).map_err(|failure| failure.in_element(self.name))
    }
}

impl<'de> EnumAccess<'de> for Fields<'de, '_> {
    type Error = Failure;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(mut self, seed: V) -> Result<(V::Value, Self)> {
        if !self.advance()? {
            return Err(Failure::custom("expected a variant, found an empty document"));
        }
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Fields<'de, '_> {
    type Error = Failure;

    fn unit_variant(self) -> Result<()> {
        Err(Failure::custom("expected the name of a variant, found a document"))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.in_field(seed.deserialize(self.value))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.in_field(self.value.visit(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.in_field(self.value.visit(visitor))
    }
}

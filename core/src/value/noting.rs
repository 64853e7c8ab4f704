//! A serializer around bson's, which notes what the bytes will not show. It also stops at a value
//! that is nested too deep, before serde's recursion overflows the stack.

use std::cell::Cell;

use serde::{Serialize, Serializer, ser};

use super::{keys, limits::MAX_COMMAND_DEPTH};

/// The name of the newtype that wraps a date which had to be rounded down.
pub(crate) const ROUNDED: &str = "atomdoc::Rounded";

/// What encoding a value has met.
#[derive(Default)]
pub struct Notes {
    /// Tells the caller why encoding failed, which the serializer's own error type cannot.
    pub(super) is_too_deep: Cell<bool>,
    /// Whether a date was finer than the millisecond that is stored.
    pub(crate) is_rounded: Cell<bool>,
    /// How many names were the keys of maps, as opposed to the names of fields.
    pub(crate) keys: Cell<usize>,
    /// Whether keys are turned into text first. That is slower, so it waits until bson refuses one.
    pub(super) spells_keys: Cell<bool>,
}

/// A value, a serializer, or one of a serializer's helpers, and how many levels are around it.
pub(super) struct Counted<'a, T> {
    inner: T,
    depth: usize,
    notes: &'a Notes,
}

impl<'a, T> Counted<'a, T> {
    pub(super) fn new(inner: T, notes: &'a Notes) -> Self {
        Self { inner, depth: 0, notes }
    }

    fn beside<U>(&self, inner: U) -> Counted<'a, U> {
        Counted { inner, depth: self.depth, notes: self.notes }
    }

    fn beneath<U>(&self, inner: U) -> Counted<'a, U> {
        Counted { inner, depth: self.depth + 1, notes: self.notes }
    }
}

impl<T: Serialize + ?Sized> Serialize for Counted<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.depth > MAX_COMMAND_DEPTH {
            self.notes.is_too_deep.set(true);
            return Err(ser::Error::custom("nested too deep"));
        }
        self.inner.serialize(self.beside(serializer))
    }
}

/// Methods that take no nested value.
macro_rules! leaves {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($name),*)
        }
    )*};
}

/// Methods that take one nested value. `$place` says whether BSON stores it a level down.
macro_rules! wrappers {
    ($($method:ident($($name:ident: $type:ty),*) $place:ident;)*) => {$(
        #[inline]
        fn $method<T>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error>
        where
            T: Serialize + ?Sized,
        {
            let value = self.$place(value);
            self.inner.$method($($name,)* &value)
        }
    )*};
}

/// Methods that start a document or an array.
macro_rules! containers {
    ($($method:ident($($name:ident: $type:ty),*) -> $helper:ident;)*) => {$(
        type $helper = Counted<'a, S::$helper>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$helper, S::Error> {
            let Self { inner, depth, notes } = self;
            Ok(Counted { inner: inner.$method($($name),*)?, depth, notes })
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Counted<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    leaves! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    wrappers! {
        serialize_some() beside;
        serialize_newtype_variant(name: Name, index: u32, variant: Name) beneath;
    }

    containers! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeStructVariant;
    }

    #[inline]
    fn serialize_newtype_struct<T>(self, name: Name, value: &T) -> Result<S::Ok, S::Error>
    where
        T: Serialize + ?Sized,
    {
        if name == ROUNDED {
            self.notes.is_rounded.set(true);
        }
        let value = self.beside(value);
        self.inner.serialize_newtype_struct(name, &value)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

/// The helpers that fill a document or an array.
macro_rules! helpers {
    ($($helper:ident { $($method:ident($($name:ident: $type:ty)?)),* })*) => {$(
        impl<S: ser::$helper> ser::$helper for Counted<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline]
            fn $method<T>(&mut self, $($name: $type,)? value: &T) -> Result<(), S::Error>
            where
                T: Serialize + ?Sized,
            {
                let value = self.beneath(value);
                self.inner.$method($($name,)? &value)
            })*

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

helpers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(name: Name) }
    SerializeStructVariant { serialize_field(name: Name) }
}

impl<S: ser::SerializeMap> ser::SerializeMap for Counted<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        // A struct with a flattened field comes here too. It names its own fields by a bare `str`,
        // which no map can have as the type of its keys.
        let is_sized = size_of::<&T>() == size_of::<usize>();
        self.notes.keys.update(|keys| keys + usize::from(is_sized));
        if let Some(text) = self.notes.spells_keys.get().then(|| keys::spell(key)).flatten() {
            return self.inner.serialize_key(&text);
        }
        let key = self.beneath(key);
        self.inner.serialize_key(&key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        let value = self.beneath(value);
        self.inner.serialize_value(&value)
    }

    #[inline]
    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}

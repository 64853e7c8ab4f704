//! The modules for `#[serde(with = "…")]`. Each stores one kind of leaf, which may lie inside
//! options, lists, sets and the values of maps.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    hash::{BuildHasher, Hash},
};

use bson::Bson;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned};

use super::{Codec, Container, Shape};
use crate::value::{decode_value, encode_noting};

/// Declares the items that every such module has.
macro_rules! module {
    ($number:ident) => {
        /// Tells the derive that a `with` module is this one.
        #[doc(hidden)]
        pub const ATOMDOC_MODULE: u64 = super::$number;

        /// Writes the stored form, or text in a human-readable format such as JSON.
        pub fn serialize<T: Through<ATOMDOC_MODULE>, S: Serializer>(
            value: &T,
            serializer: S,
        ) -> Result<S::Ok, S::Error> {
            value.write_field(serializer)
        }

        /// Reads what [`serialize`] writes.
        pub fn deserialize<'de, T: Through<ATOMDOC_MODULE>, D: Deserializer<'de>>(
            deserializer: D,
        ) -> Result<T, D::Error> {
            T::read(deserializer)
        }
    };
}

pub mod date;
#[cfg(feature = "decimal")]
pub mod decimal;
pub mod object_id;
#[cfg(feature = "uuid")]
pub mod uuid;

// The derive numbers any other module by a hash of its path.
pub const DATE: u64 = 1;
pub const DECIMAL: u64 = 2;
pub const OBJECT_ID: u64 = 3;
#[cfg(feature = "uuid")]
pub const UUID: u64 = 4;

/// A type that the module of this number can store.
#[diagnostic::on_unimplemented(
    message = "this `with` module cannot store a `{Self}`",
    note = "`atomdoc::date` takes a point in time, `atomdoc::decimal` a `Decimal`, `atomdoc::uuid` \
            a `Uuid` and `atomdoc::object_id` a `String`, also inside options, lists and maps",
    note = "for a chrono, time or jiff value, switch on atomdoc's feature of that name"
)]
pub trait Through<const MODULE: u64>: Sized {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;

    /// As [`write`](Self::write), for a value that nothing is around.
    fn write_field<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.write(serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;

    fn shape() -> Shape;
}

/// A module's own kind of leaf, or an `Option` of it. Such values order as they are stored.
pub trait Single<const MODULE: u64> {}

impl<T: Single<MODULE>, const MODULE: u64> Single<MODULE> for Option<T> {}

/// A value, or a reference to one, that serde sends through the module.
struct By<T, const MODULE: u64>(T);

impl<T: Through<MODULE>, const MODULE: u64> Serialize for By<&T, MODULE> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.write(serializer)
    }
}

impl<'de, T: Through<MODULE>, const MODULE: u64> Deserialize<'de> for By<T, MODULE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}

impl<V> Codec<V> {
    /// For an element or an entry of a field that is stored through the module.
    pub(crate) const fn through<const MODULE: u64>() -> Self
    where
        V: Through<MODULE>,
    {
        Self::new(
            |value, notes| encode_noting(&By::<_, MODULE>(value), notes),
            |stored| decode_value::<By<V, MODULE>>(stored).map(|by| by.0),
            || super::leaf::none::<By<V, MODULE>>().map(|by| by.0),
        )
    }
}

macro_rules! containers {
    ($([$($generics:tt)*] $type:ty: |$value:ident, $serializer:ident| $write:expr, $read:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*, const MODULE: u64> Through<MODULE> for $type
        where
            T: Through<MODULE>,
        {
            fn write<S: Serializer>(&self, $serializer: S) -> Result<S::Ok, S::Error> {
                let $value = self;
                $write
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$read>::deserialize(deserializer).map($convert)
            }

            fn shape() -> Shape {
                Self::around(T::shape())
            }
        }
    )*};
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),*) => {
        containers! {$(
            [$($generics)*] $type:
                |list, serializer| serializer.collect_seq(list.iter().map(By::<_, MODULE>)),
                Vec<By<T, MODULE>>,
                |list| list.into_iter().map(|by| by.0).collect();
        )*}
    };
}

macro_rules! maps {
    ($([$($generics:tt)*] $type:ty),*) => {
        containers! {$(
            [K: Serialize + DeserializeOwned + Eq + 'static + $($generics)*] $type:
                |map, serializer| serializer.collect_map(map.iter().map(|(key, it)| (key, By::<_, MODULE>(it)))),
                Entries<K, By<T, MODULE>>,
                |entries| entries.0.into_iter().map(|(key, by)| (key, by.0)).collect();
        )*}
    };
}

containers! {
    [T] Option<T>:
        |option, serializer| option.as_ref().map(By::<_, MODULE>).serialize(serializer),
        Option<By<T, MODULE>>,
        |option| option.map(|by| by.0);
}
lists!([T] Vec<T>, [T] VecDeque<T>, [T: Ord] BTreeSet<T>);
lists!([T: Eq + Hash, H: BuildHasher + Default] HashSet<T, H>);
lists!([T: Eq + Hash, H: BuildHasher + Default] IndexSet<T, H>);
maps!([Ord, T] BTreeMap<K, T>, [Hash, T, H: BuildHasher + Default] HashMap<K, T, H>);
maps!([Hash, T, H: BuildHasher + Default] IndexMap<K, T, H>);

/// A map's entries, in their order.
struct Entries<K, V>(Vec<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> de::Visitor<'de> for Entries<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// The value that arrives, and whether it may come from a format such as JSON.
///
/// Serde's buffer for tagged enums and flattened fields says that every format is human-readable.
/// So only the value tells its form, and only a `false` is to be believed.
fn arrived<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(Bson, bool), D::Error> {
    let may_be_text = deserializer.is_human_readable();
    Ok((Bson::deserialize(deserializer)?, may_be_text))
}

fn unexpected<E: de::Error>(expected: &str, found: &Bson) -> E {
    E::custom(format!("expected {expected}, found {:?}", found.element_type()))
}

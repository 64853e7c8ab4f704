//! What a type says about its stored form. Any other serde type is an opaque leaf.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    marker::PhantomData,
    sync::Arc,
};

use bson::{Bson, DateTime, Decimal128, RawBson, Timestamp, oid::ObjectId};
use serde::{Serialize, de::DeserializeOwned};

use super::path::{Inside, Path};
use crate::{model::Embedded, shape::Shape, value::raw::array};

/// A type whose stored form orders as its values do, so that ranges and sorts mean what they say.
///
/// A newtype opts in with `impl atomdoc::Ordered for Rank {}`.
pub trait Ordered {}

/// A type that is stored as a 32-bit, 64-bit or decimal number, so that it can be an `inc` field.
///
/// A newtype opts in with `impl atomdoc::Numeric for Cents {}`, which makes it [`Ordered`] too.
pub trait Numeric {}

/// A type that is stored as a string, so that it has the text filters.
///
/// A newtype opts in with `impl atomdoc::Text for Email {}`.
#[diagnostic::on_unimplemented(
    message = "this field is a `{Self}`, not text",
    note = "for a newtype around a `String`, add `impl atomdoc::Text for YourType {{}}`"
)]
pub trait Text {}

macro_rules! mark {
    ($kind:ident: $($type:ty),*) => { $(impl $kind for $type {})* };
}

mark!(Numeric: i32, i64, u32, u64, isize, usize, f32, f64, Decimal128);
mark!(Ordered: i8, i16, u8, u16, bool, char, String, ObjectId, DateTime, Timestamp, bson::Uuid);
mark!(Text: String);

impl<T: Numeric> Ordered for T {}
impl<T: Ordered> Ordered for Option<T> {}
impl<T: Text> Text for Option<T> {}

/// The type of an `inc` field: a number, or a map or a `Vec` of them.
#[diagnostic::on_unimplemented(
    message = "an `inc` field cannot be a `{Self}`",
    label = "not a 32-bit, 64-bit or decimal number, or a map or a `Vec` of them",
    note = "for a newtype around such a number, add `impl atomdoc::Numeric for YourType {{}}`"
)]
pub trait Tally {}

#[diagnostic::do_not_recommend]
impl<T: Numeric> Tally for T {}
#[diagnostic::do_not_recommend]
impl<T: Tally> Tally for Vec<T> {}
#[diagnostic::do_not_recommend]
impl<K, T: Tally> Tally for BTreeMap<K, T> {}
#[diagnostic::do_not_recommend]
impl<K, T: Tally, S> Tally for HashMap<K, T, S> {}

/// An embedded struct, perhaps optional or boxed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no fields that a path can reach",
    note = "add `#[derive(Embedded)]` to the struct; for an array, pick elements first, as with \
            `.any()` or `.matched()`"
)]
#[doc(hidden)]
pub trait Nested {
    type Struct;
    type Through<M: Path>: Path;
    const OPTIONAL: bool = false;
}

/// A type that is stored as an array.
#[diagnostic::on_unimplemented(message = "this field is a `{Self}`, not an array")]
pub trait List {
    type Item: Serialize + DeserializeOwned + 'static;
    type Through<M: Path>: Path;
    const OPTIONAL: bool = false;
}

/// A type that is stored as a document with keys of the user's choice.
#[diagnostic::on_unimplemented(message = "this field is a `{Self}`, not a map")]
pub trait Map {
    type Key: Serialize;
    type Value: Serialize + DeserializeOwned + 'static;
    type Through<M: Path>: Path;
    const OPTIONAL: bool = false;
}

/// A type with an embedded struct somewhere inside it.
#[doc(hidden)]
pub trait Holds {
    type Struct: Embedded;
    fn shape() -> Shape;
}

impl<T: Nested> Nested for Option<T> {
    type Struct = T::Struct;
    type Through<M: Path> = Inside<M>;
    const OPTIONAL: bool = true;
}

impl<T: List> List for Option<T> {
    type Item = T::Item;
    type Through<M: Path> = Inside<M>;
    const OPTIONAL: bool = true;
}

impl<T: Map> Map for Option<T> {
    type Key = T::Key;
    type Value = T::Value;
    type Through<M: Path> = Inside<M>;
    const OPTIONAL: bool = true;
}

impl Map for bson::Document {
    type Key = String;
    type Value = Bson;
    type Through<M: Path> = M;
}

macro_rules! holds {
    ($shape:expr => $([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Holds, $($generics)*> Holds for $type {
            type Struct = T::Struct;
            fn shape() -> Shape {
                $shape(Box::new(T::shape()))
            }
        }
    )*};
}

macro_rules! pointers {
    ($($type:ty),*) => {$(
        impl<T: Nested> Nested for $type {
            type Struct = T::Struct;
            type Through<M: Path> = T::Through<M>;
            const OPTIONAL: bool = T::OPTIONAL;
        }
        holds!(|shape: Box<Shape>| *shape => [] $type);
    )*};
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Serialize + DeserializeOwned + 'static, $($generics)*> List for $type {
            type Item = T;
            type Through<M: Path> = M;
        }
        holds!(Shape::List => [$($generics)*] $type);
    )*};
}

macro_rules! maps {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<K: Serialize, T: Serialize + DeserializeOwned + 'static, $($generics)*> Map for $type {
            type Key = K;
            type Value = T;
            type Through<M: Path> = M;
        }
        holds!(Shape::Map => [K, $($generics)*] $type);
    )*};
}

pointers!(Box<T>, Arc<T>);
lists!([] Vec<T>, [] VecDeque<T>, [] BTreeSet<T>, [S] HashSet<T, S>);
maps!([] BTreeMap<K, T>, [S] HashMap<K, T, S>);
holds!(Shape::Optional => [] Option<T>);
holds!(Shape::List => [const N: usize] [T; N], [] Box<[T]>);

/// The `$type` that keeps `None` out of a unique index on an `Option<T>`.
///
/// The inherent functions shadow the one of [`AnyButNull`] for the types that they know.
#[doc(hidden)]
pub struct IndexType<T>(PhantomData<T>);

#[doc(hidden)]
pub trait AnyButNull {
    fn of() -> RawBson {
        let scalars = ["number", "string", "binData", "objectId", "bool", "date", "timestamp"];
        array(scalars.into_iter().chain(["object"]))
    }
}

impl<T> AnyButNull for IndexType<T> {}

macro_rules! index_types {
    ($($alias:literal: $($type:ty),*;)*) => {$($(
        impl IndexType<$type> {
            pub fn of() -> RawBson {
                $alias.into()
            }
        }
    )*)*};
}

index_types! {
    "string": String;
    "objectId": ObjectId;
    "date": DateTime;
    "number": i32, i64, u32, u64;
}

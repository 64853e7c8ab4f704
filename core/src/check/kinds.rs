//! What a type says about its stored form. Any other serde type is an opaque leaf.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use bson::{Bson, DateTime, Decimal128, Timestamp, oid::ObjectId};
use serde::{Serialize, de::DeserializeOwned};

use super::path::{Inside, Path};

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
}

/// A type that is stored as an array.
#[diagnostic::on_unimplemented(message = "this field is a `{Self}`, not an array")]
pub trait List {
    type Item: Serialize + DeserializeOwned + 'static;
}

/// A type that is stored as a document with keys of the user's choice.
#[diagnostic::on_unimplemented(message = "this field is a `{Self}`, not a map")]
pub trait Map {
    type Key: Serialize + DeserializeOwned;
    type Value: Serialize + DeserializeOwned + 'static;
    type Through<M: Path>: Path;
}

/// An array whose elements have positions.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` has no positions",
    note = "reach the elements of a set with `.any()`, `.each()` or `.filtered(..)`, and change it \
            with `add_to_set` and `pull`"
)]
pub trait Sequence {}

/// An array that has a first and a last element, which MongoDB can find.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` has no first or last element that MongoDB could find",
    note = "use `pull`, or a `Vec`, or a `BTreeSet` of a type that is `atomdoc::Ordered`"
)]
pub trait HasEnds {}

impl<T> Sequence for Vec<T> {}
impl<T> Sequence for VecDeque<T> {}
#[diagnostic::do_not_recommend]
impl<T: Sequence> Sequence for Option<T> {}

impl<T> HasEnds for Vec<T> {}
impl<T> HasEnds for VecDeque<T> {}
#[diagnostic::do_not_recommend]
impl<T: Ordered> HasEnds for BTreeSet<T> {}
#[diagnostic::do_not_recommend]
impl<T: HasEnds> HasEnds for Option<T> {}

impl<T: Nested> Nested for Option<T> {
    type Struct = T::Struct;
    type Through<M: Path> = Inside<M>;
}

impl<T: List> List for Option<T> {
    type Item = T::Item;
}

impl<T: Map> Map for Option<T> {
    type Key = T::Key;
    type Value = T::Value;
    type Through<M: Path> = Inside<M>;
}

impl Map for bson::Document {
    type Key = String;
    type Value = Bson;
    type Through<M: Path> = M;
}

macro_rules! pointers {
    ($($type:ty),*) => {$(
        impl<T: Nested> Nested for $type {
            type Struct = T::Struct;
            type Through<M: Path> = T::Through<M>;
        }
    )*};
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Serialize + DeserializeOwned + 'static, $($generics)*> List for $type {
            type Item = T;
        }
    )*};
}

macro_rules! maps {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<K: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned + 'static, $($generics)*> Map for $type {
            type Key = K;
            type Value = T;
            type Through<M: Path> = M;
        }
    )*};
}

pointers!(Box<T>, Arc<T>);
lists!([] Vec<T>, [] VecDeque<T>, [] BTreeSet<T>, [S] HashSet<T, S>);
maps!([] BTreeMap<K, T>, [S] HashMap<K, T, S>);

//! What a type says about its stored form. Any other serde type is an opaque leaf.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use bson::{Bson, DateTime, Decimal128, Timestamp, oid::ObjectId};
use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, de::DeserializeOwned};

use super::{Inside, Natural, Path};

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
pub trait Text {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not text",
    note = "for a newtype around a `String`, add `impl atomdoc::Text for YourType {{}}`"
)]
pub trait IsText<F> {}

#[diagnostic::do_not_recommend]
impl<T: Text, F> IsText<F> for T {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, so a text index would find no words in it",
    note = "it takes text and lists of text; for a newtype, add `impl atomdoc::Text for YourType {{}}`"
)]
pub trait HasWords<F> {}

#[diagnostic::do_not_recommend]
impl<T: Text, F> HasWords<F> for T {}

macro_rules! words_in {
    ($($list:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Text, F> HasWords<F> for $list {}
    )*};
}

words_in!(Vec<T>, Option<Vec<T>>, VecDeque<T>, BTreeSet<T>, HashSet<T>, IndexSet<T>);

macro_rules! mark {
    ($kind:ident: $($type:ty),*) => { $(impl $kind for $type {})* };
}

mark!(Numeric: i32, i64, u32, u64, isize, usize, f32, f64, Decimal128);
mark!(Ordered: i8, i16, u8, u16, bool, char, String, ObjectId, DateTime, Timestamp, bson::Uuid);
mark!(Ordered: Box<str>, Arc<str>);
mark!(Text: String, Box<str>, Arc<str>, Arc<String>);

impl<T: Numeric> Ordered for T {}
impl<T: Ordered> Ordered for Option<T> {}
impl<T: Ordered> Ordered for Arc<T> {}
impl<T: Text> Text for Option<T> {}

/// A type that the form `F` stores as a number, or as a map or a list of them.
pub trait Tally<F> {}

impl<T: Numeric> Tally<Natural> for T {}
#[cfg(feature = "decimal")]
impl Tally<super::Custom<{ crate::shape::with::DECIMAL }>> for rust_decimal::Decimal {}
impl<F, T: Tally<F>> Tally<F> for Vec<T> {}
impl<F, T: Tally<F>> Tally<F> for VecDeque<T> {}
impl<F, K, T: Tally<F>> Tally<F> for BTreeMap<K, T> {}
impl<F, K, T: Tally<F>, S> Tally<F> for HashMap<K, T, S> {}
impl<F, K, T: Tally<F>, S> Tally<F> for IndexMap<K, T, S> {}

// `F` is the field that has the type, for the error message.

/// A type with our derive, perhaps optional or boxed.
#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, which has no fields or variants that a path can reach",
    note = "add `#[derive(Embedded)]` to the type; an untagged enum can only be compared or set whole",
    note = "for an array, pick elements first, as with `.any()` or `.matched()`"
)]
pub trait Nested<F> {
    type Struct;
    type Through<M: Path>: Path<Links = M::Links>;
}

/// A type that is stored as an array.
#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not an array",
    note = "for the array in a newtype, derive `Embedded` and go through `.dot(YourType::INNER)`"
)]
pub trait List<F> {
    type Item: 'static;
}

/// A type that is stored as a document with keys of the user's choice.
#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not a map",
    note = "the field of a struct is reached with `.dot(..)`"
)]
pub trait Map<F> {
    type Key: Serialize + DeserializeOwned;
    type Value: 'static;
    type Through<M: Path>: Path<Links = M::Links>;
}

/// An array whose elements have positions.
#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, which has no positions",
    note = "reach the elements of a set with `.any()`, `.each()` or `.filtered(..)`, and change it \
            with `add_to_set` and `pull`"
)]
pub trait Sequence<F> {}

/// An array that has a first and a last element, which MongoDB can find.
#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, which has no first or last element that MongoDB could find",
    note = "use `pull`, or a `Vec`, or a `BTreeSet` of a type that is `atomdoc::Ordered`"
)]
pub trait HasEnds<F> {}

#[diagnostic::do_not_recommend]
impl<T: Ordered, F> HasEnds<F> for BTreeSet<T> {}

#[diagnostic::do_not_recommend]
impl<F> Map<F> for bson::Document {
    type Key = String;
    type Value = Bson;
    type Through<M: Path> = M;
}

/// Types that are stored as the value inside them is. `$inside` is the path to that value.
macro_rules! wrappers {
    ($($type:ty: $inside:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Nested<F>, F> Nested<F> for $type {
            type Struct = T::Struct;
            type Through<M: Path> = T::Through<$inside>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: List<F>, F> List<F> for $type {
            type Item = T::Item;
        }

        #[diagnostic::do_not_recommend]
        impl<T: Map<F>, F> Map<F> for $type {
            type Key = T::Key;
            type Value = T::Value;
            type Through<M: Path> = T::Through<$inside>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: Sequence<F>, F> Sequence<F> for $type {}
        #[diagnostic::do_not_recommend]
        impl<T: HasEnds<F>, F> HasEnds<F> for $type {}
    )*};
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: 'static, F, $($generics)*> List<F> for $type {
            type Item = T;
        }
    )*};
}

macro_rules! sequences {
    ($($type:ty),*) => {$(
        lists!([] $type);
        #[diagnostic::do_not_recommend]
        impl<T, F> Sequence<F> for $type {}
        #[diagnostic::do_not_recommend]
        impl<T, F> HasEnds<F> for $type {}
    )*};
}

macro_rules! maps {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Serialize + DeserializeOwned, T: 'static, F, $($generics)*> Map<F> for $type {
            type Key = K;
            type Value = T;
            type Through<M: Path> = M;
        }
    )*};
}

wrappers!(Option<T>: Inside<M>, Box<T>: M, Arc<T>: M);
sequences!(Vec<T>, VecDeque<T>, Box<[T]>, Arc<[T]>);
lists!([] BTreeSet<T>, [S] HashSet<T, S>, [S] IndexSet<T, S>);
maps!([] BTreeMap<K, T>, [S] HashMap<K, T, S>, [S] IndexMap<K, T, S>);

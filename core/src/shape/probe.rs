//! Asks about any type, without specialization: an inherent item that exists only for some types
//! shadows a trait's item that exists for all. That works only where the type is spelt out, so the
//! derive's output does the asking.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Shape, UNKNOWN,
    shaped::{Container, Deep, Depth, Shaped, Verdict},
    with::Through,
};
use crate::logic::Bool;

pub struct Probe<T: ?Sized, N = Deep>(PhantomData<N>, PhantomData<T>);

pub trait Unshaped<T: ?Sized> {
    const PROTECTS: bool = false;
    const IS_OPTION: bool = false;
    const IS_ENUM: bool = false;
    /// Whether it is one value that serde stores as an array.
    const IS_ARRAY: bool = false;

    fn none() -> Option<T>
    where
        T: Sized,
    {
        None
    }
}

impl<T: ?Sized, N> Unshaped<T> for Probe<T, N> {}

impl<T: Shaped, N: Depth> Probe<T, N> {
    pub const PROTECTS: bool = <N::Inspect<T> as Verdict>::PROTECTS;
}

impl<T: Shaped> Probe<T> {
    pub const IS_ENUM: bool = T::IsEnum::VALUE;
}

impl<T> Probe<Option<T>> {
    pub const IS_OPTION: bool = true;

    pub fn none() -> Option<Option<T>> {
        Some(None)
    }
}

pub trait StoredAsArray {}

impl<T, const LENGTH: usize> StoredAsArray for [T; LENGTH] {}
impl<A, B> StoredAsArray for (A, B) {}
impl<A, B, C> StoredAsArray for (A, B, C) {}
impl StoredAsArray for std::net::Ipv4Addr {}
impl StoredAsArray for std::net::Ipv6Addr {}
impl<T: StoredAsArray> StoredAsArray for Option<T> {}

impl<T: StoredAsArray> Probe<T> {
    pub const IS_ARRAY: bool = true;
}

/// What is left of a type after the containers around it have been taken off. That finds the shape
/// of a `BTreeSet<Colour>`, although `Colour` implements no trait of ours.
pub struct Peeled<T> {
    containers: Vec<fn(Shape) -> Shape>,
    inner: PhantomData<T>,
}

pub fn whole<T>() -> Peeled<T> {
    Peeled { containers: Vec::new(), inner: PhantomData }
}

impl<T> Peeled<T> {
    fn around(&self, inner: Shape) -> Shape {
        self.containers.iter().rfold(inner, |inner, around| around(inner))
    }
}

impl<T: Container> Peeled<T> {
    pub fn peel(mut self) -> Peeled<T::Inner> {
        self.containers.push(T::around);
        Peeled { containers: self.containers, inner: PhantomData }
    }
}

impl<T: Shaped> Peeled<T> {
    pub fn shape(self) -> Shape {
        self.around(T::shape())
    }
}

pub trait Leaf: Sized {
    fn shape(self) -> Shape;
}

impl<T: Serialize + DeserializeOwned> Leaf for Peeled<T> {
    fn shape(self) -> Shape {
        self.around(Shape::of_leaf::<T>())
    }
}

/// The last resort, for a type that only a `deserialize_with` function can read.
pub trait Unknown: Sized {
    fn peel(self) -> Self {
        self
    }

    fn shape(&self) -> Shape;
}

impl<T> Unknown for Peeled<T> {
    fn shape(&self) -> Shape {
        self.around(UNKNOWN.clone())
    }
}

/// The shape of a `T` that is stored through the `with` module of this number, if that is ours.
pub struct InModule<T, const MODULE: u64>(PhantomData<T>);

impl<T: Through<MODULE>, const MODULE: u64> InModule<T, MODULE> {
    pub fn shape_or(_: Shape) -> Shape {
        T::shape()
    }
}

pub trait InOtherModule {
    fn shape_or(learnt: Shape) -> Shape {
        learnt
    }
}

impl<T, const MODULE: u64> InOtherModule for InModule<T, MODULE> {}

//! Finds protected fields inside any type, without specialization: an inherent constant that
//! exists only for holders of embedded structs shadows a trait constant that exists for all.

use std::marker::PhantomData;

use super::fields::Shape;
use crate::{check::Holds, model::Embedded};

pub struct Probe<T, N = Deep>(PhantomData<(T, N)>);

pub trait Opaque {
    const PROTECTS: bool = false;
    const SHAPE: Option<fn() -> Shape> = None;
}

impl<T, N> Opaque for Probe<T, N> {}

impl<T: Holds, N: Depth> Probe<T, N> {
    pub const PROTECTS: bool = <N::Inspect<T::Struct> as Verdict>::PROTECTS;
    pub const SHAPE: Option<fn() -> Shape> = Some(T::shape);
}

pub trait Verdict {
    const PROTECTS: bool;
}

/// How many more structs to look into. Counting down is what ends the search in a recursive type.
pub trait Depth {
    type Inspect<E: Embedded>: Verdict;
}

pub struct Bottom;
pub struct Above<N>(PhantomData<N>);
type Four<N> = Above<Above<Above<Above<N>>>>;
pub type Deep = Four<Four<Four<Four<Bottom>>>>;

impl Verdict for Bottom {
    const PROTECTS: bool = false;
}

impl Depth for Bottom {
    type Inspect<E: Embedded> = Bottom;
}

impl<N: Depth> Depth for Above<N> {
    type Inspect<E: Embedded> = E::Inspect<N>;
}

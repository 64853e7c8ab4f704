//! The steps that a [`Field`](crate::Field) holds. Their type follows the path's, so a path is
//! `Copy`, and can be built in a constant, unless it holds a map's key or a filter.

use std::{any::Any, sync::Arc};

use crate::shape::{Describe, Variants};

/// A step that is known when the program is compiled, or is a plain number.
#[derive(Clone, Copy)]
pub enum Link {
    /// The value itself, or the one that a newtype wraps.
    Nothing,
    /// A struct's field, by its position.
    Field(Describe, usize),
    /// A field that these variants have, by its position in the first.
    Member(Variants, usize),
    Tag(Variants),
    Name(&'static str),
    At(u32),
    Any,
    Each,
    Matched,
}

/// A step that owns a map's key or a filter. It holds a `Step`, which is in a later layer and so
/// cannot be named here.
#[derive(Clone)]
pub struct Owned(pub(crate) Option<Arc<dyn Any + Send + Sync>>);

pub trait Links: Clone {
    /// The placeholder that is left behind when a `const fn` moves the links out of a field.
    const MOVED: Self;

    fn visit(&self, visitor: &mut dyn Visit);
}

pub trait Visit {
    fn link(&mut self, link: Link);
    fn owned(&mut self, owned: &Owned);
}

impl Links for Link {
    const MOVED: Self = Self::Nothing;

    fn visit(&self, visitor: &mut dyn Visit) {
        visitor.link(*self);
    }
}

impl Links for Owned {
    const MOVED: Self = Self(None);

    fn visit(&self, visitor: &mut dyn Visit) {
        visitor.owned(self);
    }
}

impl<A: Links, B: Links> Links for (A, B) {
    const MOVED: Self = (A::MOVED, B::MOVED);

    fn visit(&self, visitor: &mut dyn Visit) {
        self.0.visit(visitor);
        self.1.visit(visitor);
    }
}

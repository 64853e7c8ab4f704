//! What the derives' output needs. It is no part of the public API.

pub use bson::{RawBson, RawBsonRef, RawDocument};
pub use serde;

use crate::{Error, Field, Result};
pub use crate::{
    check::*,
    model::{Declaration, Identified, IndexDeclaration, IndexPart},
    shape::*,
    value::{decode_value, encode_noting},
};

pub fn must_tally<D, V: Tally, M>(_: Field<D, V, M>) {}

pub fn must_count<D, V: Counted, M>(_: Field<D, V, M>) {}

pub fn must_read_when_missing<D, V, M: Path<Presence: ReadsWhenMissing<M>>>(_: Field<D, V, M>) {}

pub fn must_not_be_array<A: NotAnArray<M>, M>() {}

pub fn must_store_date<D, V, M: Path<Order: StoresDate<V, M>>>(_: Field<D, V, M>) {}

#[diagnostic::on_unimplemented(
    message = "a `version` or `auto_increment` field cannot be a `{Self}`",
    label = "expected a 32-bit or 64-bit integer",
    note = "for a newtype around one, add `impl atomdoc::Numeric for YourType {{}}`"
)]
pub trait Counted {}

#[diagnostic::do_not_recommend]
impl<T: Numeric> Counted for T {}

/// Reads a projection's field. As a method, it has the field's type settled before it meets `P`.
pub struct Projected<D, V, M>(pub Field<D, V, M>);

impl<D, V, M> Projected<D, V, M> {
    pub fn path(self) -> (String, bool) {
        (self.0.to_string(), self.0.way().default().is_some())
    }

    pub fn read<P: Projects<V, M>>(self, document: &RawDocument) -> Result<P> {
        self.0.read(document).map(P::same)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, so its projection cannot be a `{Self}`"
)]
pub trait Projects<V, F> {
    fn same(value: V) -> Self;
}

#[diagnostic::do_not_recommend]
impl<V, F> Projects<V, F> for V {
    fn same(value: V) -> V {
        value
    }
}

/// Takes the value out of an `_id` that is an `Option`.
pub fn some_id<T>(id: Option<T>) -> Result<T> {
    id.ok_or_else(|| Error::decode("_id", &"it is null", &bson::RawDocumentBuf::new()))
}

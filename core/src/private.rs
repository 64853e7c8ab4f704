//! What the derives' output needs. It is no part of the public API.

pub use bson::{RawBson, RawBsonRef, RawDocument};
pub use serde;

use crate::{Change, Database, Error, Field, Result, query::Lift};
pub use crate::{
    check::*,
    database::Hook,
    model::{
        Declaration, EmbeddedStruct, IdField, Identified, ImplicitId, IndexDeclaration, IndexPart,
        Located, Nesting, Row, key_by_id,
    },
    query::{Part, Patching, PlainPart, Route, patched},
    shape::*,
    value::{decode_value, encode_noting},
};

pub fn must_tally<D, V, M: Path>(_: Field<D, V, M>)
where
    (M::Form, M::Order): Tallies<V, M>,
{
}

pub fn must_count<D, V: Counted, M: Path>(_: Field<D, V, M>) {}

pub fn must_read_when_missing<D, V, M: Path<Presence: ReadsWhenMissing<M>>>(_: Field<D, V, M>) {}

pub fn must_be_embedded_struct<T: EmbeddedStruct>() {}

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

/// Reads one field of a projection. `read` is a method of this wrapper so that the compiler infers
/// the document's field type first, and then reports a wrong `P` with the message of [`Projects`].
pub struct Projected<D, V, M: Path>(pub Field<D, V, M>);

type Lifted<V, M> = <(<M as Path>::MayLack, <M as Path>::Presence) as Lift<V>>::Value;

impl<D, V, M: Path> Projected<D, V, M>
where
    (M::MayLack, M::Presence): Lift<V>,
{
    pub fn route(self) -> Route {
        self.0.route()
    }

    /// A field that only some variants have reads as an `Option`.
    pub fn read<P: Projects<Lifted<V, M>, M>>(self, document: &RawDocument) -> Result<P> {
        let slot = self.0.slot();
        let mut conditions = slot.way().steps.iter().filter_map(|step| step.condition());
        let has_it = conditions.all(|variants| variants.include(document.into()));
        let value = has_it.then(|| slot.read(document)).transpose()?;
        let lifted = <(M::MayLack, M::Presence)>::lift(value, slot.codec.none);
        lifted
            .map(P::same)
            .ok_or_else(|| Error::decode(&slot.to_string(), &"it is missing", document))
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

/// The value of a `generate` function, as the type of the field `F`.
pub fn generated<V, F, T: Generates<V, F>>(value: T) -> V {
    value.convert()
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, but its `generate` function gives a `{Self}`",
    note = "it must give the field's type, or one that converts to it with `Into`"
)]
pub trait Generates<V, F> {
    fn convert(self) -> V;
}

#[diagnostic::do_not_recommend]
impl<T: Into<V>, V, F> Generates<V, F> for T {
    fn convert(self) -> V {
        self.into()
    }
}

/// Takes the value out of an `_id` that is an `Option`.
pub fn some_id<T>(id: Option<T>) -> Result<T> {
    id.ok_or_else(|| Error::decode("_id", &"it is null", &bson::RawDocumentBuf::new()))
}

/// Calls the function of `on_change`. The bounds check that function's signature.
pub fn call_hook<'a, D, F>(
    hook: impl FnOnce(&'a Database, &'a Change<D>) -> F,
    database: &'a Database,
    change: &'a Change<D>,
) -> F
where
    F: Future<Output: HookResult> + Send,
{
    hook(database, change)
}

#[diagnostic::on_unimplemented(
    message = "a hook must return `Result<(), E>` where `E` is an error, not `{Self}`",
    note = "declare it as `async fn name(db: &Database, change: &Change<YourType>) -> atomdoc::Result<()>`"
)]
pub trait HookResult {
    fn into_result(self) -> Result<()>;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> HookResult for Result<(), E> {
    fn into_result(self) -> Result<()> {
        self.map_err(|error| Error::of_hook(error.into()))
    }
}

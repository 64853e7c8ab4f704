//! Typed updates: each operator takes only the fields whose role allows it.

mod array;
mod edits;
mod guards;
mod number;
mod operators;
mod patch;
mod pipeline;
mod raw_operators;
mod variants;

use std::{fmt, marker::PhantomData};

pub use array::Push;
use bson::RawBson;
pub(crate) use edits::{Edits, Operator};
pub(crate) use guards::{Guard, GuardKind};
pub use patch::{Part, Patch, Patching, PlainPart, patched};
pub(crate) use pipeline::NEW_FIELD;

use super::{Field, Fills, IntoVariant, Route, Slot, Step, expression::Computable};
use crate::{
    check::{
        Accepts, Changeable, Comparable, Decreasing, Dynamic, Fits, Inserting, MayBeMissing,
        NeverNull, NotKept, NotTag, Path, Providing, SameDocument, Settable, State, StoresDate,
        ThroughNoArray, Touching,
    },
    error::Result,
    shape::{FieldInfo, StructInfo},
    value::raw,
};

/// A change to documents of type `D`. Start one with [`Model::update`](crate::Model::update).
///
/// Along a chain, `S` records which paths are written, so that the compiler can refuse a conflict
/// or an incomplete upsert. [`dynamic`](Update::dynamic) gives the plain `Update<D>`. An update
/// prints as the MongoDB operators that it sends, with its array filters and preconditions.
#[must_use = "an update does nothing until a repository is given it"]
pub struct Update<D, S = Dynamic> {
    pub(crate) edits: Edits,
    state: PhantomData<fn(D) -> S>,
}

impl<D, S> Update<D, S> {
    pub(crate) fn new(edits: Edits) -> Self {
        Self { edits, state: PhantomData }
    }

    fn then<Next>(mut self, step: impl FnOnce(&mut Edits) -> Result<()>) -> Update<D, Next> {
        self.edits.attempt(step);
        Update::new(self.edits)
    }

    fn edit<Next>(self, route: Route, operator: Result<Operator>) -> Update<D, Next> {
        self.then(|edits| operator.map(|operator| edits.add(route, operator)))
    }

    /// Gives the plain `Update<D>`, for loops, branches and return types.
    ///
    /// The compiler still checks roles and types. Conflicting paths, an incomplete upsert and a
    /// stray `set_on_insert` become errors before anything is sent. An update that stays empty
    /// writes nothing.
    pub fn dynamic(self) -> Update<D> {
        Update::new(self.edits)
    }

    /// Adds operators in MongoDB's own words, such as `doc! { "$bit": { "flags": { "or": 4 } } }`.
    /// Their fields' roles and types are not checked. Never build them from users' input.
    pub fn raw(self, operators: bson::Document) -> Update<D> {
        self.then(|edits| edits.add_raw(&raw::from_document(&operators)?))
    }
}

impl<D, S: State> Update<D, S> {
    /// Says which variant an upsert creates, where its key and its fields leave that open.
    ///
    /// A stored document of another variant makes the write fail with
    /// [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed).
    pub fn variant(mut self, variant: impl IntoVariant<Enum = D>) -> Update<D, S::Begun> {
        self.edits.variant = Some(variant.variants());
        Update::new(self.edits)
    }

    /// Sets a field.
    ///
    /// An enum can take another variant, whatever the roles in it. Setting the variant that is
    /// stored is refused if that has write-once or `inc` fields.
    #[doc(alias = "$set")]
    pub fn set<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        S: Accepts<M>,
    {
        self.then(|edits| value.lend(|value| field.slot().set(value, edits)))
    }

    /// Sets a field if there is a value, and otherwise leaves it alone, as a PATCH does.
    pub fn set_some<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: Option<impl Fits<V, M>>,
    ) -> Update<D, Touching<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        S: Accepts<M>,
    {
        self.then(|edits| {
            value.map_or(Ok(()), |value| value.lend(|value| field.slot().set(value, edits)))
        })
    }

    /// Gives a field its value if an upsert inserts, and otherwise leaves it alone.
    #[doc(alias = "$setOnInsert")]
    pub fn set_on_insert<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Inserting<S, M>>
    where
        E: SameDocument<D>,
        M: Path,
        M::Role: NotKept<M> + NotTag<M>,
        S: Accepts<M>,
    {
        self.then(|edits| value.lend(|value| field.slot().set_on_insert(value, edits)))
    }

    /// Removes a map's entry, makes an `Option` `None`, or takes a field back to its default.
    /// Beneath a `None` it changes nothing.
    #[doc(alias = "$unset")]
    pub fn unset<E, V, M>(self, field: Field<E, V, M>) -> Update<D, Touching<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Presence: MayBeMissing<M>,
        S: Accepts<M>,
    {
        self.then(|edits| {
            field.slot().unset(edits);
            Ok(())
        })
    }

    /// Lowers a field to this value, unless it is lower already. A missing entry of a map takes
    /// the value.
    #[doc(alias = "$min")]
    pub fn min<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable + Comparable<V>,
        M::Presence: NeverNull<M>,
        S: Accepts<M>,
    {
        let value = field.slot().encode(value);
        self.edit(field.route(), value.map(Operator::Min))
    }

    /// Raises a field to this value, unless it is higher already. `None`, or a missing entry of
    /// a map, takes the value.
    #[doc(alias = "$max")]
    pub fn max<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable + Comparable<V>,
        S: Accepts<M>,
    {
        let value = field.slot().encode(value);
        self.edit(field.route(), value.map(Operator::Max))
    }

    /// Sets a date field from the server's clock.
    #[doc(alias = "$currentDate")]
    pub fn current_date<E, V, M>(self, field: Field<E, V, M>) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Changeable,
        M::Order: StoresDate<V, M>,
        S: Accepts<M>,
    {
        self.edit(field.route(), Ok(Operator::CurrentDate))
    }

    /// Sets a field to an expression, which reads the document as it was before the update:
    /// `.compute(Order::TOTAL, Order::SUBTOTAL + Order::TAX)`.
    ///
    /// It needs a stored document, so an upsert refuses it.
    #[doc(alias = "pipeline")]
    pub fn compute<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fills<D, V, M>,
    ) -> Update<D, Decreasing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Place: ThroughNoArray<M>,
        (M::Form, M::Order): Computable<M>,
        S: Accepts<M>,
    {
        self.edit(field.route(), Ok(Operator::Compute(value.expr().value.stored())))
    }
}

impl<V, M> Slot<V, M> {
    /// What to store for a value: nothing, if serde leaves it out and it then reads back.
    fn stored(&self, value: &V) -> Result<Option<RawBson>> {
        let stored = self.store(value)?;
        let is_default = |field: &FieldInfo| {
            field.fingerprint(None) == field.fingerprint(Some(stored.as_raw_bson_ref()))
        };
        let is_omitted = self.codec.omits(value) && self.way().field().is_some_and(is_default);
        Ok((!is_omitted).then_some(stored))
    }

    fn set(self, value: &V, edits: &mut Edits) -> Result<()> {
        let flattened = self.way().field().filter(|field| field.is_flattened);
        edits.provided.extend(flattened.filter(|_| self.way().is_top_level()).map(|it| it.name));
        self.stored(value).map(|value| edits.add(self.route, Operator::Set(value)))
    }

    fn set_on_insert(self, value: &V, edits: &mut Edits) -> Result<()> {
        let (value, way) = (self.stored(value)?, self.way());
        let Some(field) = way.field().filter(|field| field.is_flattened) else {
            edits.add(self.route, Operator::SetOnInsert(value));
            return Ok(());
        };
        edits.needs_upsert = true;
        let flattened = field.shape.as_struct().into_iter().flat_map(StructInfo::stored);
        edits.provided.extend([field].into_iter().chain(flattened).map(|field| field.name));
        for (name, value) in value.iter().flat_map(|it| raw::fields_of(it.as_raw_bson_ref())) {
            raw::check_name(name).and_then(|()| way.check_key(name))?;
            let entry = self.route.clone().then(&[Step::Name(name.to_owned().into())]);
            edits.add(entry, Operator::SetOnInsert(Some(value.into())));
        }
        Ok(())
    }

    fn unset(self, edits: &mut Edits) {
        // Under `with`, or a default of its own, a missing `Option` does not decode to `None`.
        let none = self.way().field().and_then(|field| {
            field
                .none()
                .map(|none| none.value)
                .filter(|none| field.default().as_ref() != Some(none))
        });
        edits.add(self.route, Operator::Clear(none));
    }
}

impl<D, S> Clone for Update<D, S> {
    fn clone(&self) -> Self {
        Self::new(self.edits.clone())
    }
}

impl<D, S> fmt::Display for Update<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.edits, f)
    }
}

debug_as_display!([D, S] Update<D, S>);

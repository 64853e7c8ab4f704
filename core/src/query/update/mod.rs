//! Typed updates: each operator takes only the fields whose role allows it.

mod array;
mod computed;
mod edits;
mod number;

use std::{fmt, marker::PhantomData};

pub use array::Push;
use bson::{RawBson, RawBsonRef};
pub(crate) use edits::{Edits, INC, SET, SET_ON_INSERT, UNSET};

use super::{Field, Node};
use crate::{
    check::{
        Accepts, Changeable, Comparable, Dynamic, Fits, Inserting, MayBeMissing, NeverNull,
        NotKept, Path, Providing, SameDocument, Settable, State, StoresDate, Touching,
    },
    error::{Error, Result},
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
        self.then(|edits| edits.add_raw(&operators))
    }
}

impl<D, S: State> Update<D, S> {
    /// Sets a field.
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
        self.then(|edits| value.lend(|value| field.set(value, edits)))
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
        self.then(|edits| value.map_or(Ok(()), |value| value.lend(|value| field.set(value, edits))))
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
        M::Role: NotKept<M>,
        S: Accepts<M>,
    {
        self.then(|edits| value.lend(|value| field.set_on_insert(value, edits)))
    }

    /// Removes a map's entry, makes an `Option` `None`, or takes a field back to its default.
    #[doc(alias = "$unset")]
    pub fn unset<E, V, M>(self, field: Field<E, V, M>) -> Update<D, Touching<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Presence: MayBeMissing<M>,
        S: Accepts<M>,
    {
        self.then(|edits| field.unset(edits))
    }

    /// Lowers a field to this value, unless it is lower already. A missing field takes the value.
    #[doc(alias = "$min")]
    pub fn min<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Changeable + Comparable<V>,
        M::Presence: NeverNull<M>,
        S: Accepts<M>,
    {
        self.then(|edits| edits.write("$min", &field.route, field.encode(value)?))
    }

    /// Raises a field to this value, unless it is higher already. A missing field or `None` takes
    /// the value.
    #[doc(alias = "$max")]
    pub fn max<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Changeable + Comparable<V>,
        S: Accepts<M>,
    {
        self.then(|edits| edits.write("$max", &field.route, field.encode(value)?))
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
        self.then(|edits| edits.write("$currentDate", &field.route, true.into()))
    }
}

impl<D, V, M> Field<D, V, M> {
    fn set(&self, value: &V, edits: &mut Edits) -> Result<()> {
        match self.codec.store(value)? {
            Some(value) => edits.write(SET, &self.route, value),
            None => {
                edits.provided.push(self.route.dotted()?);
                edits.write(UNSET, &self.route, "".into())
            }
        }
    }

    fn set_on_insert(&self, value: &V, edits: &mut Edits) -> Result<()> {
        edits.needs_upsert = true;
        match (self.codec.store(value)?, self.route.flattened()) {
            (Some(RawBson::Document(entries)), Some(label)) => {
                edits.provided.push(label.into());
                raw::entries(&entries).try_for_each(|entry| {
                    let (name, value) = entry?;
                    self.check_flattened_key(name)?;
                    edits.write(SET_ON_INSERT, &self.route.entry(name)?, value.into())
                })
            }
            (Some(value), None) => edits.write(SET_ON_INSERT, &self.route, value),
            _ => {
                edits.provided.push(self.route.dotted()?);
                Ok(())
            }
        }
    }

    fn unset(&self, edits: &mut Edits) -> Result<()> {
        // Under `with`, or a default of its own, a missing `Option` does not decode to `None`.
        let none = self.codec.none.map(|none| (self.codec.encode)(&none())).transpose()?;
        match none.filter(|none| self.codec.constant().as_ref() != Some(none)) {
            Some(none) => edits.write(SET, &self.route, none),
            None => edits.write(UNSET, &self.route, "".into()),
        }
    }

    /// Adds an edit that builds on the stored value, of the BSON type `kind`. Where that value is
    /// `None`, or is missing and stands for a default of some substance, the write is refused.
    fn build_on(
        &self,
        operator: &'static str,
        operand: RawBson,
        (kind, optional): (&'static str, bool),
        edits: &mut Edits,
    ) -> Result<()> {
        if optional || self.codec.has_telling_default() {
            edits.guards.push(self.route.guard(|path| Node::test(path, "$type", kind)));
        }
        edits.guards.extend(self.route.guards_of_defaults());
        edits.write(operator, &self.route, operand)
    }
}

impl Edits {
    pub(crate) fn add_raw(&mut self, operators: &bson::Document) -> Result<()> {
        for entry in raw::entries(&raw::from_document(operators)?) {
            let (operator, RawBsonRef::Document(fields)) = entry? else {
                return Err(Error::invalid("an update operator takes a document of fields"));
            };
            if !operator.starts_with('$') {
                return Err(Error::invalid(format!("`{operator}` is not an update operator")));
            }
            for field in raw::entries(fields) {
                let (path, operand) = field?;
                self.needs_upsert |= operator == SET_ON_INSERT;
                if path.split('.').any(|part| part.starts_with('$') || part.parse::<u32>().is_ok())
                {
                    self.inside_array = Some(path.to_owned().into());
                }
                self.push(operator.to_owned(), path.to_owned(), operand);
            }
        }
        Ok(())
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

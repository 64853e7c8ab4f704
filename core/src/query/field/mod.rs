//! Typed paths into a document, and the filters and sorts that they make.

mod array;
mod compare;
mod route;
mod text;

use std::{fmt, marker::PhantomData};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
pub(crate) use route::Way;
pub use route::{Route, Step};
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use text::exactly;

use crate::{
    check::{Bool, Dot, Entry, Fits, HasFields, Itself, Map, Nested, Operand, Path, SameDocument},
    error::{Error, Result},
    shape::{Codec, Describe, FieldInfo, FieldRole, Shape},
    value::{Notes, encode_key, raw},
};

/// A path from a document of type `D` to a value of type `V`.
///
/// The derives give a struct one constant for each field, such as `User::EMAIL`. `M` is a marker
/// that tells the compiler the field's role; it is what error messages call the field.
#[must_use]
pub struct Field<D, V, M> {
    pub(crate) route: Route,
    pub(crate) codec: Codec<V>,
    marker: PhantomData<fn(D) -> M>,
}

/// The element itself, in a filter on an array of plain values.
///
/// `Exam::SCORES.elem_match(element().gte(80) & element().lt(90))`
pub fn element<V: Serialize + DeserializeOwned + 'static>() -> Field<V, V, Itself> {
    Field::at_route(Route::ELEMENT, Codec::PLAIN)
}

impl<D, V, M> Field<D, V, M> {
    #[doc(hidden)]
    pub const fn new(owner: Describe, position: usize, codec: Codec<V>) -> Self {
        Self::at_route(Route::One([Step::Field(owner, position)]), codec)
    }

    const fn at_route(route: Route, codec: Codec<V>) -> Self {
        Self { route, codec, marker: PhantomData }
    }

    #[doc(hidden)]
    pub fn encode(&self, value: impl Fits<V, M>) -> Result<RawBson> {
        value.lend(|value| self.codec.encode(value))
    }

    pub(crate) fn erased(self) -> Field<(), V, ()> {
        Field::at_route(self.route, self.codec)
    }

    /// The same field, of a document that is stored under this name in an `E`.
    pub(crate) fn beneath<E>(self, name: &'static str) -> Field<E, V, M> {
        Field::at_route(Route::path(name).then(self.way().steps), self.codec)
    }

    pub(crate) fn way(&self) -> Way<'_> {
        self.route.way()
    }

    fn descend<W, N>(self, steps: &[Step], codec: Codec<W>) -> Field<D, W, N> {
        let route = self.route.then(steps);
        let check = |(parent, step): (Way<'_>, &Step)| match step {
            Step::Key(name) => parent.check_key(name),
            _ => Ok(()),
        };
        let problem = route.way().parents().try_for_each(check).err();
        Field::at_route(problem.map_or(route, |error| Route::One([Step::Invalid(error)])), codec)
    }

    /// Encodes a value that is to be stored here, and refuses one that would not read back.
    pub(crate) fn store(&self, value: &V) -> Result<RawBson> {
        let notes = Notes::default();
        self.check_readable((self.codec.encode)(value, &notes)?, &notes)
    }

    pub(crate) fn check_readable(&self, encoded: RawBson, notes: &Notes) -> Result<RawBson> {
        let way = self.way();
        let Some(field) = way.steps.iter().rev().find_map(Step::field) else { return Ok(encoded) };
        let stored = field.care().apply(way.shape(), (encoded, notes), |stored, again| {
            let value = (self.codec.decode)(stored)?;
            again.map_or(Ok(()), |notes| (self.codec.encode)(&value, notes).map(drop))
        })?;
        check_beneath_flattened(way, &stored).map(|()| stored)
    }

    /// Decodes this field out of a document, by the field's own serde attributes.
    #[doc(hidden)]
    pub fn read(&self, document: &RawDocument) -> Result<V> {
        let (way, path) = (self.way(), self.way().dotted()?);
        let value = if way.steps.iter().any(Step::is_flattened) {
            let taken = way.sibling_names();
            let rest = raw::fields_of(document.into()).filter(|(name, _)| !taken.contains(name));
            (self.codec.decode)(RawBsonRef::Document(&raw::document(rest)?))
        } else {
            self.decode(raw::get_path(document, &path)?)
        };
        value.map_err(|error| error.in_field(&path, document))
    }

    #[doc(hidden)]
    pub fn decode(&self, stored: Option<RawBsonRef<'_>>) -> Result<V> {
        match stored {
            Some(value) => (self.codec.decode)(value),
            None => self
                .codec
                .default()
                .ok_or_else(|| Error::decode("", &"the field is missing", &RawDocumentBuf::new())),
        }
    }
}

/// Serde reads a flattened field from a buffer, from which some types cannot be read.
fn check_beneath_flattened(way: Way<'_>, value: &RawBson) -> Result<()> {
    let Some(at) = way.steps.iter().position(Step::is_flattened) else { return Ok(()) };
    let wrap = |inner: RawBson, step: &Step| match step.name() {
        Some(name) => raw::single(&name, inner.as_raw_bson_ref()).map(Into::into),
        None if step.is_flattened() => Ok(inner),
        None => Ok(raw::array([inner])),
    };
    let alone = way.steps[at..].iter().try_rfold(value.clone(), wrap)?;
    match way.steps[at].field().map(|field| field.coerce(alone.as_raw_bson_ref())) {
        Some(Err(error)) if !error.message().contains("missing field") => Err(error.unreadable()),
        _ => Ok(()),
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    #[doc(hidden)]
    pub fn describe(self, name: &'static str, role: FieldRole, shape: Shape) -> FieldInfo
    where
        V: 'static,
    {
        let [Step::Field(owner, position)] = *self.way().steps else {
            unreachable!("the derive describes only its own constants")
        };
        let mut field = FieldInfo::new(name, (owner, position), role, shape, self.codec);
        field.protects = M::Protects::VALUE;
        field
    }

    /// A field of this embedded struct: `Order::ADDRESS.dot(Address::CITY)`.
    ///
    /// A write through an `Option` requires it to be `Some`.
    pub fn dot<E, W, C: Path>(self, child: Field<E, W, C>) -> Field<D, W, Dot<V::Through<M>, C>>
    where
        V: Nested,
        E: SameDocument<V::Struct>,
        M::Form: HasFields<M>,
    {
        self.descend(child.way().steps, child.codec)
    }

    /// An entry of this map: `Page::VIEWS.key("2027-01")`.
    ///
    /// A key that is empty, holds `.` or NUL, or starts with `$` makes the call fail.
    pub fn key(self, key: impl Operand<V::Key>) -> Field<D, V::Value, Entry<V::Through<M>>>
    where
        V: Map,
        M::Form: HasFields<M>,
    {
        let name = Operand::lend(key, encode_key);
        let step = name.and_then(|name| raw::check_name(&name).map(|()| Step::Key(name)));
        self.descend(&[step.unwrap_or_else(Step::Invalid)], Codec::PLAIN)
    }
}

impl<D, V, M> Clone for Field<D, V, M> {
    fn clone(&self) -> Self {
        Self::at_route(self.route.clone(), self.codec)
    }
}

/// Prints the dotted path that MongoDB knows the field by.
impl<D, V, M> fmt::Display for Field<D, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.way().dotted() {
            Ok(path) => f.write_str(&path),
            Err(error) => write!(f, "<invalid: {error}>"),
        }
    }
}

debug_as_display!([D, V, M] Field<D, V, M>);

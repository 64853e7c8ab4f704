//! Typed paths into a document, and the filters and sorts that they make.

mod array;
mod compare;
mod route;
mod text;

use std::{borrow::Cow, fmt, marker::PhantomData};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
pub(crate) use route::{Guard, Route, Step};
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use text::exactly;

use crate::{
    check::{
        Bool, Dot, Entry, Fits, HasFields, Itself, MakesHalf, Map, Nested, Operand, Path,
        SameDocument,
    },
    error::{Error, Result},
    shape::{Codec, Missing},
    value::{encode_key, raw},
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
    Field::new("", Codec::PLAIN)
}

impl<D, V, M> Field<D, V, M> {
    #[doc(hidden)]
    pub const fn new(name: &'static str, codec: Codec<V>) -> Self {
        let step = match codec.siblings {
            Some(siblings) => Step::Flattened(name, siblings),
            None => Step::Name(Cow::Borrowed(name)),
        };
        Self::at_route(Route::new(step), codec)
    }

    const fn at_route(route: Route, codec: Codec<V>) -> Self {
        Self { route, codec, marker: PhantomData }
    }

    #[doc(hidden)]
    pub fn encode(&self, value: impl Fits<V, M>) -> Result<RawBson> {
        value.lend(self.codec.encode)
    }

    pub(crate) fn erased(self) -> Field<(), V, ()> {
        Field::at_route(self.route, self.codec)
    }

    /// The same field, of a document that is stored under this name in an `E`.
    pub(crate) fn beneath<E>(self, name: &'static str) -> Field<E, V, M> {
        Field::at_route(Route::named(name).then(None, (None, false), self.route), self.codec)
    }

    /// Goes one level down. `must_be` is the type that this field must have for a write there.
    fn descend<W, N>(
        self,
        must_be: Option<&'static str>,
        child: Route,
        codec: Codec<W>,
    ) -> Field<D, W, N> {
        let default = self.codec.non_null_default();
        let varies = matches!(self.codec.missing, Missing::Computed(_));
        Field::at_route(self.route.then(must_be, (default, varies), child), codec)
    }

    /// Keeps a key of a flattened map from reaching a field of the structs around it.
    pub(crate) fn check_flattened_key(&self, name: &str) -> Result<()> {
        if self.route.sibling_names().contains(&name) {
            return Err(raw::not_a_key(name));
        }
        Ok(())
    }

    /// Decodes this field out of a document, by the field's own serde attributes.
    #[doc(hidden)]
    pub fn read(&self, document: &RawDocument) -> Result<V> {
        let path = self.route.dotted()?;
        let value = match self.route.flattened() {
            Some(_) => {
                let (taken, mut rest) = (self.route.sibling_names(), RawDocumentBuf::new());
                for (name, value) in raw::entries(document).flatten() {
                    if !taken.contains(&name) {
                        raw::put(&mut rest, name, value)?;
                    }
                }
                (self.codec.decode)(RawBsonRef::Document(&rest))
            }
            None => self.decode(raw::get_path(document, &path)?),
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

impl<D, V, M: Path> Field<D, V, M> {
    /// A field of this embedded struct: `Order::ADDRESS.dot(Address::CITY)`.
    ///
    /// A write through an `Option` requires it to be `Some`.
    pub fn dot<E, W, C: Path>(self, child: Field<E, W, C>) -> Field<D, W, Dot<V::Through<M>, C>>
    where
        V: Nested,
        E: SameDocument<V::Struct>,
        M::Form: HasFields<M>,
    {
        let must_exist = V::OPTIONAL || MakesHalf::<M, C>::VALUE;
        let key = child.route.flattened_key().map(|name| self.check_flattened_key(name));
        let route = match key {
            Some(Err(error)) => Route::new(Step::Invalid(error)),
            _ => child.route,
        };
        self.descend(must_exist.then_some("object"), route, child.codec)
    }

    /// An entry of this map: `Page::VIEWS.key("2027-01")`.
    ///
    /// A key that is empty, holds `.` or NUL, or starts with `$` makes the call fail.
    pub fn key(self, key: impl Operand<V::Key>) -> Field<D, V::Value, Entry<V::Through<M>>>
    where
        V: Map,
        M::Form: HasFields<M>,
    {
        let name = Operand::lend(key, encode_key).and_then(|name| {
            raw::check_name(&name)?;
            self.check_flattened_key(&name)?;
            Ok(Step::Name(name.into()))
        });
        let must_exist = V::OPTIONAL || self.codec.has_telling_default();
        let child = Route::new(name.unwrap_or_else(Step::Invalid));
        self.descend(must_exist.then_some("object"), child, Codec::PLAIN)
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
        match self.route.dotted() {
            Ok(path) => f.write_str(&path),
            Err(error) => write!(f, "<invalid: {error}>"),
        }
    }
}

debug_as_display!([D, V, M] Field<D, V, M>);

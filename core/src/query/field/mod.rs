//! Typed paths into a document, and the filters and sorts that they make.

mod alias;
mod array;
mod compare;
mod route;
mod slot;
mod text;
mod variant;

use std::{fmt, marker::PhantomData, mem, sync::Arc};

use bson::{RawBson, RawBsonRef, RawDocument};
pub(crate) use compare::NO_ID;
pub(crate) use route::Way;
pub use route::{Route, Step};
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use slot::Slot;
pub(crate) use text::exactly;
pub use variant::{IntoVariant, Variant};

use crate::{
    check::{
        Bool, Declared, Dot, Entry, Fits, HasFields, Itself, Link, Links, Map, Nested, Opens,
        Operand, Owned, Path, SameDocument, Side,
    },
    error::Result,
    shape::{Codec, FieldInfo, FieldRole, Shape},
    value::{encode_key, raw},
};

/// A path from a document of type `D` to a value of type `V`. Its methods make filters, sorts and
/// longer paths.
///
/// The derives give a type one constant for each field, such as `User::EMAIL`.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// let city = User::ADDRESS.dot(Address::CITY);
/// let found = users.find(city.eq("London")).sort(User::AGE.desc()).await?;
/// assert_eq!(names(&found), ["Cy", "Ada"]);
/// # });
/// ```
///
/// The examples use the models and the data in [`sample`](crate::sample).
///
/// `M` is a marker type that tells the compiler which updates the field allows. Error messages call
/// the field by it. A path is `Copy` and can be built in a constant, unless it goes through `key`
/// or `filtered`. [`marker`](crate::marker) says how to write its type.
#[must_use]
pub struct Field<D, V, M: Path> {
    links: M::Links,
    codec: Codec<V>,
    marker: PhantomData<fn(D) -> M>,
}

/// Stands for the element itself, in a filter or a sort on an array of plain values.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
/// assert_eq!(users.count(User::TAGS.elem_match(element().eq("admin"))).await?, 1);
/// # });
/// ```
pub const fn element<V: Serialize + DeserializeOwned + 'static>() -> Field<V, V, Itself> {
    Field::new(Link::Nothing, Codec::PLAIN)
}

impl<D, V, M: Declared> Field<D, V, M> {
    #[doc(hidden)]
    pub const fn new(link: Link, codec: Codec<V>) -> Self {
        Self { links: link, codec, marker: PhantomData }
    }

    #[doc(hidden)]
    pub fn describe(self, name: &'static str, role: FieldRole, shape: Shape) -> FieldInfo
    where
        V: 'static,
    {
        let mut field = FieldInfo::new(name, role, shape, self.codec);
        field.protects = <M as Path>::Protects::VALUE;
        field
    }

    /// Finds the shape of a field that has `#[serde(with)]`, by watching what its deserializer asks
    /// for.
    #[doc(hidden)]
    pub fn learn(self, expected: Shape) -> Shape {
        expected.of_codec(self.codec)
    }

    #[doc(hidden)]
    pub fn encode(self, value: impl Fits<V, M>) -> Result<RawBson> {
        value.lend(|value| self.codec.encode(value))
    }

    #[doc(hidden)]
    pub fn decode(self, stored: RawBsonRef<'_>) -> Result<V> {
        (self.codec.decode)(stored)
    }

    #[doc(hidden)]
    pub fn read(self, document: &RawDocument) -> Result<V> {
        self.slot().read(document)
    }
}

// These methods name their result with type parameters, not with `V::Value` and the like. With such
// a type in the signature, the compiler would hide the error messages of `V`'s traits.
impl<D, V, M: Path> Field<D, V, M> {
    /// A `const fn` cannot take one field out of a generic struct, only swap it.
    const fn into_links(mut self) -> M::Links {
        let links = mem::replace(&mut self.links, Links::MOVED);
        mem::forget(self);
        links
    }

    const fn then<W, L: Links, N: Path<Links = (M::Links, L)>>(
        self,
        links: L,
        codec: Codec<W>,
    ) -> Field<D, W, N> {
        Field { links: (self.into_links(), links), codec, marker: PhantomData }
    }

    pub(crate) fn route(&self) -> Route {
        let mut route = Route::ELEMENT;
        self.links.visit(&mut route);
        route
    }

    pub(crate) fn slot(&self) -> Slot<V, M> {
        Slot::new(self.route(), self.codec)
    }

    /// The same field, of a document that is stored under this name in an `E`.
    pub(crate) const fn beneath<E>(self, name: &'static str) -> Field<E, V, Dot<Side, M>> {
        Field {
            codec: self.codec,
            links: (Link::Name(name), self.into_links()),
            marker: PhantomData,
        }
    }

    /// A field inside this struct, enum or newtype.
    ///
    /// If this is an `Option` or an enum, the inner field may be absent. It then reads as `None`,
    /// and a write to it fails with `PreconditionFailed`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada and Cy live in London, and Bo lives in Paris.
    /// assert_eq!(users.count(User::ADDRESS.dot(Address::CITY).eq("Paris")).await?, 1);
    /// # });
    /// ```
    pub const fn dot<E, W, C: Path, P>(self, child: Field<E, W, C>) -> Field<D, W, Dot<P, C>>
    where
        V: Nested<M, Through<M> = P>,
        P: Path<Links = M::Links>,
        E: SameDocument<V::Struct>,
        M::Form: HasFields<M>,
    {
        let codec = child.codec;
        self.then(child.into_links(), codec)
    }

    /// An entry of this map.
    ///
    /// A key that is empty, holds `.` or NUL, or starts with `$` makes the call fail with
    /// `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let theme = || User::SETTINGS.key("theme");
    /// users.update_one(User::by_id(2), User::update().set(theme(), "light")).await?;
    /// assert_eq!(users.find_one(theme().eq("light")).required().await?.id, 2);
    /// # });
    /// ```
    pub fn key<T, P>(self, key: impl Operand<V::Key>) -> Field<D, T, Entry<P>>
    where
        V: Map<M, Value = T, Through<M> = P>,
        P: Path<Links = M::Links>,
        M: Opens<T>,
    {
        let name = Operand::lend(key, encode_key);
        let step = name.and_then(|name| raw::check_name(&name).map(|()| Step::Key(name)));
        self.then(owned(step), M::CODEC)
    }
}

fn owned(step: Result<Step>) -> Owned {
    Owned(Some(Arc::new(step.unwrap_or_else(Step::Invalid))))
}

impl<D, V, M: Path> Clone for Field<D, V, M> {
    fn clone(&self) -> Self {
        Self { links: self.links.clone(), codec: self.codec, marker: PhantomData }
    }
}

impl<D, V, M: Path<Links: Copy>> Copy for Field<D, V, M> {}

/// Prints the dotted path that MongoDB knows the field by.
impl<D, V, M: Path> fmt::Display for Field<D, V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.slot().fmt(f)
    }
}

debug_as_display!([D, V, M: Path] Field<D, V, M>);

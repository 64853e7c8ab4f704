//! Request bodies that change some fields and keep the rest.

use std::marker::PhantomData;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _, IntoDeserializer},
};

use super::{Edits, Update};
use crate::{
    check::{Changeable, Fits, HasFields, Nested, SameDocument, Settable, State},
    error::Result,
    query::field::{Field, Route},
};

/// The body of a request that changes some fields of a document. `#[derive(Patch)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a patch",
    note = "add `#[derive(Patch)]` and `#[patch(of = YourDocument)]` to it, and pass `&body`"
)]
pub trait Patch {
    /// The type whose fields it names.
    type Of;

    #[doc(hidden)]
    fn write(&self, into: &mut Patching<'_>) -> Result<()>;
}

/// The edits so far, and the route to the value that is being patched.
pub struct Patching<'a> {
    edits: &'a mut Edits,
    parent: Route,
}

impl<D, S: State> Update<D, S> {
    /// Sets each field that a request's body has a value for. The body's type derives `Patch`. An
    /// empty body changes nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// #[derive(Patch)]
    /// #[patch(of = User)]
    /// struct UserPatch {
    ///     name: Option<String>,
    ///     nickname: Option<Option<String>>,
    /// }
    ///
    /// let body: UserPatch = serde_json::from_str(r#"{"nickname": null}"#)?;
    /// let update = User::update().patch(&body);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!((&*ada.name, ada.nickname), ("Ada", None));
    /// # });
    /// ```
    ///
    /// The compiler cannot know which fields a body has. So they do not count towards the required
    /// fields of an upsert, and a second operator on one of them fails with `InvalidInput`.
    pub fn patch<P: Patch<Of: SameDocument<D>>>(self, patch: &P) -> Update<D, S::Begun> {
        self.then(|edits| patch.write(&mut Patching { edits, parent: Route::ELEMENT }))
    }
}

/// Writes one field of a patch, of type `T`. The derive calls `Part::<T>::write`. Rust picks the
/// inherent function if `T` is a nested patch, and otherwise that of [`PlainPart`].
pub struct Part<T>(PhantomData<T>);

#[doc(hidden)]
pub trait PlainPart<T> {
    fn write<D, V, M: Settable>(
        value: &T,
        field: Field<D, V, M>,
        into: &mut Patching<'_>,
    ) -> Result<()>
    where
        for<'a> &'a T: Fits<V, M>,
    {
        value.lend(|value| field.slot().beneath(&into.parent).set(value, into.edits))
    }
}

impl<T> PlainPart<T> for Part<T> {}

#[doc(hidden)]
impl<P: Patch> Part<P> {
    pub fn write<D, V: Nested<M>, M: Changeable<Form: HasFields<M>>>(
        patch: &P,
        field: Field<D, V, M>,
        into: &mut Patching<'_>,
    ) -> Result<()>
    where
        P::Of: SameDocument<V::Struct>,
    {
        let parent = field.slot().beneath(&into.parent).route;
        patch.write(&mut Patching { edits: into.edits, parent })
    }
}

#[doc(hidden)]
impl<P: Patch> Part<Option<P>> {
    pub fn write<D, V, M>(
        patch: &Option<P>,
        field: Field<D, V, M>,
        into: &mut Patching<'_>,
    ) -> Result<()>
    where
        V: Nested<M> + Clears<M>,
        M: Settable + Changeable<Form: HasFields<M>>,
        P::Of: SameDocument<V::Struct>,
    {
        match patch {
            Some(patch) => Part::<P>::write(patch, field, into),
            None => field.slot().beneath(&into.parent).set(&V::NONE, into.edits),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not an `Option`, so null cannot clear it",
    note = "give the patch's field one `Option`, not two"
)]
pub trait Clears<F> {
    const NONE: Self;
}

#[diagnostic::do_not_recommend]
impl<T, F> Clears<F> for Option<T> {
    const NONE: Self = None;
}

/// Deserializes a field that is present in a body. Null is an error that names the field, unless
/// `W` accepts null.
pub fn patched<'de, W: DeserializeOwned, D: Deserializer<'de>>(
    name: &str,
    deserializer: D,
) -> Result<W, D::Error> {
    let refusal = |_: D::Error| D::Error::custom(format!("`{name}` cannot be null"));
    let null = || W::deserialize(().into_deserializer()).map_err(refusal);
    Option::<W>::deserialize(deserializer)?.map_or_else(null, Ok)
}

//! The traits that the derives implement, and what they tell the library about a type.

mod coding;
mod id;
mod index;
mod judged;
mod reference;
mod refusals;
mod schema;

use std::sync::Arc;

use bson::RawDocument;
pub(crate) use coding::{
    Reader, decode_as_stored, decode_id, decode_model, encode_model, hidden_fields, projection,
};
pub use id::{IdField, ImplicitId, key_by_id};
pub(crate) use index::{DeclaredIndex, UniqueRule, can_be_declared};
pub use index::{IndexDeclaration, IndexPart};
pub(crate) use judged::Judged;
pub use reference::{Identified, Ref, Refers};
pub use schema::Declaration;
pub(crate) use schema::{Schema, clauses};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    check::{
        AllProvided, AllReplaceable, And, Bool, Dot, EnforcedKey, HasOperator, KeyFields, No,
        NothingOnStored, Start, State, Unwritten, Written,
    },
    error::Result,
    query::{Edits, Key, Route, Update},
    shape::Shaped,
};

/// A type that has a collection. `#[derive(Document)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a document type",
    note = "add `#[derive(Document)]` and `#[document(collection = \"…\")]` to it"
)]
pub trait Model: Shaped + Serialize + DeserializeOwned + Send + 'static {
    /// The type of `_id`, without any `Option` around it. It is `ObjectId` if the type has no such
    /// field.
    type Id: Send + 'static;

    /// What [`Database::repository`](crate::Database::repository) gives: a
    /// [`Repository`](crate::Repository), or [`Tenants`](crate::Tenants) if there is a tenant
    /// field.
    type Handle: From<Opened> + Clone + Send + Sync + 'static;

    /// The name of the collection.
    const COLLECTION: &'static str;

    /// Starts an [`Update`].
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().set(User::AGE, 37);
    /// assert_eq!(users.update_one(User::by_id(1), update).await?.modified, 1);
    /// # });
    /// ```
    fn update() -> Update<Self, Start> {
        Update::new(Edits::default())
    }

    /// The key of the document with this `_id`, for code that is generic over the document type.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// async fn fetch<D: Model>(all: &Repository<D>, id: D::Id) -> atomdoc::Result<D> {
    ///     all.get(D::key(id)).required().await
    /// }
    ///
    /// assert_eq!(fetch(&users, 1).await?.name, "Ada");
    /// # });
    /// ```
    fn key(id: Self::Id) -> Key<Self>;

    /// The fields that an upsert must provide.
    #[doc(hidden)]
    type Required;

    /// The fields that may keep a replacement from compiling.
    #[doc(hidden)]
    type Protected;

    /// Whether a field that the struct does not declare affects decoding, as it does under
    /// `deny_unknown_fields` or `flatten`.
    #[doc(hidden)]
    const SEES_UNKNOWN_FIELDS: bool;

    #[doc(hidden)]
    fn declaration() -> Declaration;

    #[doc(hidden)]
    type IdField: IdField<Id = Self::Id>;
}

/// An opened collection, from which a [`Model::Handle`] is made. It holds a `Table`, which is in a
/// later layer and so cannot be named here.
pub struct Opened(pub(crate) Arc<dyn std::any::Any + Send + Sync>);

/// A type that can be the argument of a generic document or embedded type, as `P` is in `Job<P>`.
///
/// That is any type with `#[derive(Embedded)]` or `#[derive(Document)]`, the common scalars, and
/// the standard containers of these. [`leaf!`](crate::leaf) adds any other.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a type argument of a generic document",
    label = "its stored form is not known",
    note = "add `#[derive(Embedded)]` to it or, to keep its inside unknown, `atomdoc::leaf!(YourType);`",
    note = "in generic code, add the bound `{Self}: atomdoc::Embedded`"
)]
pub trait Embedded: Shaped + Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Shaped + Serialize + DeserializeOwned + Send + 'static> Embedded for T {}

/// An [`Embedded`] type without write-once or `inc` fields. Generic code needs this bound to set
/// such a value whole.
#[diagnostic::on_unimplemented(
    message = "`{Self}` holds a write-once or `inc` field, so it cannot be overwritten whole"
)]
pub trait Unprotected: Embedded<Protects = No> {}

#[diagnostic::do_not_recommend]
impl<T: Embedded<Protects = No>> Unprotected for T {}

/// A document type whose fields can all be overwritten. Generic code needs this bound for
/// [`replace_one`](crate::Repository::replace_one).
pub trait Replaceable: Model<Protected: AllReplaceable> {}

impl<D: Model<Protected: AllReplaceable>> Replaceable for D {}

/// A struct with named fields that derives `Embedded`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a struct with named fields that derives `Embedded`",
    note = "what a newtype variant of a document holds must be one"
)]
#[doc(hidden)]
pub trait EmbeddedStruct {
    type IdField: IdField;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a struct with named fields that derives `Embedded` or `Document`",
    note = "the row of a pipeline must be one"
)]
#[doc(hidden)]
pub trait Row {
    /// The fields that a stage must fill, because they have no default.
    type Fields;
}

impl<T: EmbeddedStruct> EmbeddedStruct for Box<T> {
    type IdField = T::IdField;
}

/// Some of the fields of `D`, for `.select::<P>()`. `#[derive(Projection)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a projection of `{D}`",
    note = "add `#[derive(Projection)]` and `#[projection(of = {D})]` to it"
)]
pub trait Projection<D>: Sized + Send + 'static {
    #[doc(hidden)]
    fn routes() -> Vec<Route>;

    #[doc(hidden)]
    fn read(document: &RawDocument) -> Result<Self>;
}

/// A document type with a `#[document(version)]` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no version field, so `save` and `modify` could overwrite another \
               writer's change",
    note = "add a field such as `#[document(version)] version: i64`, or use an update"
)]
pub trait Versioned: Model {
    /// Takes the version and `updated_at` from a document that holds them.
    #[doc(hidden)]
    fn refresh(&mut self, stamps: &RawDocument) -> Result<()>;
}

/// A document type with a `#[document(tenant)]` field.
pub trait Tenanted: Model {
    /// The type of that field.
    type Tenant;

    #[doc(hidden)]
    fn encode_tenant(tenant: &Self::Tenant) -> Result<bson::RawBson>;
}

/// A document type with a `#[document(deleted_at)]` field. A delete only sets that field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `deleted_at` field, so its deletes erase and nothing is hidden",
    note = "add a field such as `#[document(deleted_at)] deleted_at: Option<DateTime>`"
)]
pub trait SoftDeleted: Model {}

/// A document type that is declared `#[document(watch)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be watched, because its collection keeps no change images",
    note = "add `#[document(watch)]` to the struct"
)]
pub trait Watched: Model {}

/// A document type with a text index, and so with [`search`](crate::Repository::search).
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no text index, so it cannot be searched",
    note = "add one to the struct, as in `#[document(index(text(title, body)))]`"
)]
pub trait Searchable: Model {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no geo index, which `near` needs",
    note = "add one to the struct, as in `#[document(index(geo(location)))]`"
)]
#[doc(hidden)]
pub trait Located<D> {}

/// A document type with a geo index on a nested path.
#[doc(hidden)]
pub trait Nesting {}

#[diagnostic::do_not_recommend]
impl<D: Nesting, P, C> Located<D> for Dot<P, C> {}

/// A `D` without the fields that the library keeps, for [`create`](crate::Repository::create).
/// The derive emits one, such as `NewUser` for `User`, if there are such fields, or if the type is
/// declared `#[document(new)]`.
#[diagnostic::on_unimplemented(
    message = "`create` takes the `New…` struct that the derive emits for `{D}`, not `{Self}`",
    note = "if `{D}` has none, add `#[document(new)]` to it",
    note = "to store a whole `{D}` as it is, use `insert_one`"
)]
pub trait New<D> {
    /// Takes the other fields from a document that holds them.
    #[doc(hidden)]
    fn complete(self, stamps: &RawDocument) -> Result<D>;
}

/// The fields that the compiler requires of an upsert. There are none if the key or the update is
/// dynamic, because those are checked at run time.
type ToProvide<K, S, Required> = <And<
    <<S as State>::Paths as Written>::IsTracked,
    <<K as KeyFields>::Paths as Written>::IsTracked,
> as Bool>::Either<Required, ()>;

/// An update that makes a whole `D` together with the key `K`.
pub trait Upserts<D, K>: State {}
impl<D: Model, K: KeyFields + Unwritten<S::Paths>, S: State> Upserts<D, K> for S
where
    S::Started: HasOperator,
    S::OnStored: NothingOnStored,
    K::Enforced: EnforcedKey,
    ToProvide<K, S, D::Required>: AllProvided<K::Paths, S::Paths>,
{
}

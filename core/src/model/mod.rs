//! The traits that the derives implement, and what they tell the library about a type.

mod id;
mod index;
mod judged;
mod reference;
mod refusals;
mod schema;

use std::{collections::HashSet, sync::Arc};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
pub use id::{IdField, ImplicitId, key_by_id};
pub(crate) use index::{DeclaredIndex, UniqueRule, can_be_declared};
pub use index::{IndexDeclaration, IndexPart};
pub(crate) use judged::Judged;
pub use reference::{Identified, Ref, Refers};
pub use schema::Declaration;
pub(crate) use schema::{Schema, UniqueKey, clauses};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    check::{
        AllProvided, AllReplaceable, And, Bool, Dot, EnforcedKey, HasOperator, KeyFields, No,
        NothingOnStored, Start, State, Unwritten, Written,
    },
    error::{Error, Result},
    query::{Dotted, Edits, Key, Route, UNINDEXED_FIELD, Update},
    shape::{ONCE_FIELD, Shaped},
    value::{Notes, decode_at_once, decode_document, encode_document, raw},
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

    /// Starts an update.
    fn update() -> Update<Self, Start> {
        Update::new(Edits::default())
    }

    /// The key of the document with this `_id`, for code that is generic over the document type.
    fn key(id: Self::Id) -> Key<Self>;

    /// The fields that an upsert must provide.
    #[doc(hidden)]
    type Required;

    /// The fields that may keep a replacement from compiling.
    #[doc(hidden)]
    type Protected;

    /// Whether decoding would trip over a field that the struct does not declare.
    #[doc(hidden)]
    const SEES_UNKNOWN_FIELDS: bool;

    #[doc(hidden)]
    fn declaration() -> Declaration;

    #[doc(hidden)]
    type IdField: IdField<Id = Self::Id>;
}

/// An open collection on its way into a [`Model::Handle`], whose type this folder cannot name.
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

/// A document type with nothing protected. Generic code needs this bound for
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
    /// Those that have no default.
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

/// A document type with a `#[document(deleted_at)]` field, whose deletes only mark.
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

/// How to fetch and decode a `T`.
pub(crate) struct Reader<T> {
    pub(crate) projection: Option<RawDocumentBuf>,
    pub(crate) decode: fn(&RawDocument) -> Result<T>,
}

impl<T> Reader<T> {
    pub(crate) fn whole() -> Self
    where
        T: Model,
    {
        Self { projection: None, decode: decode_model }
    }

    pub(crate) fn projected<D>() -> Self
    where
        T: Projection<D>,
    {
        let routes = T::routes();
        let unindexed =
            routes.iter().any(|it| it.way().default().is_some()).then_some(UNINDEXED_FIELD);
        let paths = routes.iter().flat_map(|route| route.way().paths_read()).map(Dotted::from);
        let mut paths = Vec::from_iter(paths.chain(unindexed.map(Dotted::from)));
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        Self { projection: projection(&paths), decode: T::read }
    }

    /// Also reads `_id`, by which an error names its document. Gives whether that is a change.
    pub(crate) fn read_id(&mut self) -> bool {
        let lacks_id = |it: &&RawDocumentBuf| it.get_i32("_id").is_ok_and(|it| it == 0);
        let lacking = self.projection.as_ref().filter(lacks_id);
        let with_id = lacking.and_then(|it| raw::with_field(it, "_id", None).ok());
        with_id.filter(|it| !it.is_empty()).map(|it| self.projection = Some(it)).is_some()
    }
}

/// Asks for these paths, and leaves `_id` out unless it is one of them. An empty path, that of a
/// flattened field, needs the whole document.
pub(crate) fn projection(paths: &[Dotted]) -> Option<RawDocumentBuf> {
    let mut projection = RawDocumentBuf::new();
    for path in paths {
        raw::put(&mut projection, Some(path).filter(|path| !path.is_empty())?, 1).ok()?;
    }
    if paths.iter().all(|path| path != "_id") {
        raw::put(&mut projection, "_id", 0).ok()?;
    }
    Some(projection)
}

/// Refuses a document that would not read back.
pub(crate) fn encode_model<D: Model>(document: &D) -> Result<RawDocumentBuf> {
    let notes = Notes::default();
    let encoded = encode_document(document, &notes)?;
    let shape = D::shape();
    for name in hidden_fields::<D>() {
        raw::get(&encoded, name)?.map_or(Ok(()), |_| Err(raw::not_a_key(name)))?;
    }
    if shape.reads_as_other((&encoded).into()) {
        return Err(Error::invalid(
            "the `#[serde(other)]` variant stands for a document that this program does not know, so \
             it cannot be stored",
        ));
    }
    let read = |stored: RawBsonRef<'_>, again: Option<&Notes>| {
        let Some(stored) = stored.as_document() else { return Ok(()) };
        let document = decode_document::<D>(stored)?;
        again.map_or(Ok(()), |notes| encode_document(&document, notes).map(drop))
    };
    match shape.care().apply(&shape, (encoded.into(), &notes), read)? {
        RawBson::Document(document) => Ok(document),
        _ => Err(Error::invalid("a document must be stored as a BSON document")),
    }
}

/// The stored fields that the type does not declare, and would trip over.
pub(crate) fn hidden_fields<D: Model>() -> &'static [&'static str] {
    match D::SEES_UNKNOWN_FIELDS {
        false => &[],
        true if D::shape().field("_id").is_some() => &[ONCE_FIELD],
        true => &[ONCE_FIELD, "_id"],
    }
}

pub(crate) fn decode_model<D: Model>(document: &RawDocument) -> Result<D> {
    let first_try = hidden_fields::<D>().is_empty().then(|| decode_at_once(document)).flatten();
    match first_try {
        Some((decoded, false)) => Ok(decoded),
        Some((decoded, true)) => D::shape().read(document, |_| Ok(decoded)),
        None => D::shape().read(document, decode_as_stored),
    }
}

/// Decodes whatever forms the document's values have.
pub(crate) fn decode_as_stored<D: Model>(document: &RawDocument) -> Result<D> {
    let hidden = hidden_fields::<D>();
    if hidden.iter().all(|name| raw::field_of(document.into(), name).is_none()) {
        return decode_document(document);
    }
    let shown = raw::fields_of(document.into()).filter(|(name, _)| !hidden.contains(name));
    decode_document(&raw::document(shown)?)
}

pub(crate) fn decode_id<D: Model>(stored: &RawBson) -> Result<D::Id> {
    D::IdField::decode(stored.as_raw_bson_ref())
}

/// The required fields, unless the key or the update is checked only before sending.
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

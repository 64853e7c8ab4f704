//! The traits that the derives implement, and what they tell the library about a type.

mod index;
mod reference;
mod schema;

use std::sync::Arc;

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
pub use index::{IndexDeclaration, IndexPart};
pub use reference::{Identified, Ref, Refers};
pub use schema::Declaration;
pub(crate) use schema::{Schema, clauses};
use serde::{Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::{
    check::{
        AllProvided, EnforcedKey, HasOperator, KeyFields, NothingOnStored, Start, State, Unwritten,
    },
    error::{Error, Result},
    query::{Dotted, Edits, Key, UNINDEXED_FIELD, Update},
    shape::{Describe, ONCE_FIELD, Shape, StructInfo},
    value::{Notes, decode_document, encode_document, raw},
};

/// A type that has a collection. `#[derive(Document)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a document type",
    note = "add `#[derive(Document)]` and `#[document(collection = \"…\")]` to it"
)]
pub trait Model: Serialize + DeserializeOwned + Send + 'static {
    /// The type of `_id`, without any `Option` around it.
    type Id: Send + 'static;

    /// What [`Database::repository`](crate::Database::repository) gives: a
    /// [`Repository`](crate::Repository), or [`Tenants`](crate::Tenants) if there is a tenant
    /// field.
    type Handle: From<Opened> + Send;

    /// The name of the collection.
    const COLLECTION: &'static str;

    /// Starts an update.
    fn update() -> Update<Self, Start> {
        Update::new(Edits::default())
    }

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
    const DESCRIBE: Describe;

    #[doc(hidden)]
    fn declaration() -> Declaration;

    #[doc(hidden)]
    fn decode_id(stored: RawBsonRef<'_>) -> Result<Self::Id>;

    #[doc(hidden)]
    fn id_key(id: Self::Id) -> Key<Self>;

    /// The marker of the `_id` field.
    #[doc(hidden)]
    type IdField;

    /// Serializes an id by the serde attributes of `_id`.
    #[doc(hidden)]
    fn serialize_id<S: Serializer>(id: &Self::Id, serializer: S) -> Result<S::Ok, S::Error>;

    #[doc(hidden)]
    fn deserialize_id<'de, S: Deserializer<'de>>(deserializer: S) -> Result<Self::Id, S::Error>;
}

/// An open collection on its way into a [`Model::Handle`], whose type this folder cannot name.
pub struct Opened(pub(crate) Arc<dyn std::any::Any + Send + Sync>);

/// A struct that is stored inside documents. `#[derive(Embedded)]` implements it.
pub trait Embedded {
    /// The fields that a pipeline's stage must give a value.
    #[doc(hidden)]
    type Fields;
}

/// Some of the fields of `D`, for `.select::<P>()`. `#[derive(Projection)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a projection of `{D}`",
    note = "add `#[derive(Projection)]` and `#[projection(of = {D})]` to it"
)]
pub trait Projection<D>: Sized + Send + 'static {
    /// The stored names to fetch, each with whether it has a default other than `None`. An empty
    /// one, of a flattened field, needs the whole document.
    #[doc(hidden)]
    fn paths() -> Vec<(String, bool)>;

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

/// A document type that is declared `#[document(watch)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be watched, because its collection keeps no change images",
    note = "add `#[document(watch)]` to the struct"
)]
pub trait Watched: Model {}

/// A `D` without the fields that the library keeps, for [`create`](crate::Repository::create).
/// The derive emits one, such as `NewUser` for `User`, if there are such fields.
#[diagnostic::on_unimplemented(
    message = "`create` takes the `New…` struct that the derive emits for `{D}`, not `{Self}`",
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
        let fields = T::paths();
        let unindexed =
            fields.iter().any(|(_, has_default)| *has_default).then_some(UNINDEXED_FIELD);
        let paths = fields.into_iter().map(|(path, _)| Dotted::from(path));
        let paths: Vec<_> = paths.chain(unindexed.map(Dotted::from)).collect();
        Self { projection: projection(&paths), decode: T::read }
    }
}

/// Asks for these paths, and leaves `_id` out unless it is one of them.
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
    if D::SEES_UNKNOWN_FIELDS && raw::get(&encoded, ONCE_FIELD)?.is_some() {
        return Err(raw::not_a_key(ONCE_FIELD));
    }
    let read = |stored: RawBsonRef<'_>, again: Option<&Notes>| {
        let Some(stored) = stored.as_document() else { return Ok(()) };
        let document = decode_document::<D>(stored)?;
        again.map_or(Ok(()), |notes| encode_document(&document, notes).map(drop))
    };
    match StructInfo::care(D::DESCRIBE).apply(
        &Shape::Struct(D::DESCRIBE),
        (encoded.into(), &notes),
        read,
    )? {
        RawBson::Document(document) => Ok(document),
        _ => Err(Error::invalid("a document must be stored as a BSON document")),
    }
}

pub(crate) fn decode_model<D: Model>(document: &RawDocument) -> Result<D> {
    if D::SEES_UNKNOWN_FIELDS && raw::get(document, ONCE_FIELD)?.is_some() {
        return decode_document(&raw::with_field(document, ONCE_FIELD, None)?);
    }
    decode_document(document)
}

/// An update that makes a whole `D` together with the key `K`.
pub trait Upserts<D, K>: State {}
impl<D: Model, K: KeyFields + Unwritten<S::Paths>, S: State> Upserts<D, K> for S
where
    S::Started: HasOperator,
    S::OnStored: NothingOnStored,
    K::Enforced: EnforcedKey,
    D::Required: AllProvided<K::Paths, S::Paths>,
{
}

//! The traits that the derives implement, and what they tell the library about a type.

mod index;
mod reference;
mod schema;

use std::collections::HashSet;

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
pub use index::{IndexDeclaration, IndexPart};
pub use reference::{Identified, Ref, Refers};
pub use schema::Declaration;
pub(crate) use schema::{ONCE_FIELD, Schema, UNINDEXED_FIELD};
use serde::{Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::{
    check::Start,
    error::Result,
    query::{Dotted, Edits, Key, Update},
    repository::Handle,
    shape::{Depth, Verdict},
    value::{decode_document, encode_document, raw},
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
    type Handle: Handle<Self>;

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

    /// The stored names of the fields that `skip_serializing_if` leaves out of this document.
    #[doc(hidden)]
    fn omitted(&self) -> Vec<&'static str>;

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

/// A struct that is stored inside documents. `#[derive(Embedded)]` implements it.
pub trait Embedded {
    #[doc(hidden)]
    type Inspect<N: Depth>: Verdict;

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

/// Refuses a key of a flattened map that would pose as one of the document's own fields.
pub(crate) fn encode_model<D: Model>(document: &D) -> Result<RawDocumentBuf> {
    let encoded = encode_document(document)?;
    if D::SEES_UNKNOWN_FIELDS {
        let mut names: HashSet<_> = document.omitted().into_iter().chain([ONCE_FIELD]).collect();
        if let Some((name, _)) =
            raw::entries(&encoded).flatten().find(|(name, _)| !names.insert(name))
        {
            return Err(raw::not_a_key(name));
        }
    }
    Ok(encoded)
}

pub(crate) fn decode_model<D: Model>(document: &RawDocument) -> Result<D> {
    if D::SEES_UNKNOWN_FIELDS && raw::get(document, ONCE_FIELD)?.is_some() {
        return decode_document(&raw::with_field(document, ONCE_FIELD, None)?);
    }
    decode_document(document)
}

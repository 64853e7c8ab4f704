//! Encodes and decodes whole documents and projections.

use std::collections::HashSet;

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{IdField, Model, Projection};
use crate::{
    error::{Error, Result},
    query::{Dotted, UNINDEXED_FIELD},
    shape::{NEW_FIELD, ONCE_FIELD},
    value::{Notes, decode_at_once, decode_document, encode_document, raw},
};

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
    for name in hidden_fields::<D>().iter().chain(D::SEES_UNKNOWN_FIELDS.then_some(&NEW_FIELD)) {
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

/// The library's own stored fields that must be removed before `D` can be decoded.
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

/// Decodes a document without checking that its values are stored as atomdoc would store them.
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

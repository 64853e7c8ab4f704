//! Puts the documents of `get_many` in the order of its keys.

use std::collections::HashMap;

use bson::{RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use super::computed::as_pipeline;
use crate::{
    backend::{Find, Operation},
    error::Result,
    model::Schema,
    query::{ROOT, Route, Selection, Term},
    shape::{FieldInfo, Shape},
    value::{fingerprint, raw},
};

pub(crate) struct KeyOrder {
    /// The fields of each kind of key. There are several kinds if `by_id` is mixed with others.
    kinds: Vec<Vec<&'static FieldInfo>>,
    /// The kind of each key, and its values.
    keys: Vec<(usize, Vec<RawBson>)>,
    /// The field that marks deleted documents, if they can share a key. Each key then gives the live
    /// document, or else the one that was deleted last.
    pub(crate) mark: Option<&'static FieldInfo>,
}

/// Bytes that are equal for two documents, or keys, if these fields decode alike in them.
fn key_fingerprint<'a>(
    parts: impl Iterator<Item = (&'a FieldInfo, Option<RawBsonRef<'a>>)>,
) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    for (field, value) in parts {
        bytes.extend(field.name.bytes().chain([0]));
        match value {
            Some(value) if field.shape.scalar().is_some() && value.as_str().is_none() => {
                fingerprint(value, &mut bytes)
            }
            _ => bytes.extend(field.fingerprint(value)),
        }
    }
    bytes
}

impl KeyOrder {
    pub(crate) fn new<'a>(schema: &Schema, keys: impl IntoIterator<Item = &'a Selection>) -> Self {
        let mut kinds: Vec<Vec<&FieldInfo>> = Vec::new();
        let keys = keys.into_iter().map(|key| {
            let names = || key.node.equalities().map(|(name, _)| name);
            let known = kinds.iter().position(|kind| kind.iter().map(|it| it.name).eq(names()));
            let kind = known.unwrap_or_else(|| {
                kinds.push(names().filter_map(|name| schema.field(name)).collect());
                kinds.len() - 1
            });
            (kind, key.node.equalities().map(|(_, value)| value.clone()).collect())
        });
        Self { keys: keys.collect(), kinds, mark: None }
    }

    /// The fields that [`arrange`](Self::arrange) reads.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().flatten().map(|field| field.name)
    }

    /// Each document with the position of the first key that names it. It gives `None` if one
    /// equals its key only by the server's rules, as the decimal `1.0` equals `1.00`.
    pub(crate) fn place(
        &self,
        documents: Vec<RawDocumentBuf>,
    ) -> Option<Vec<(usize, RawDocumentBuf)>> {
        let mut positions = HashMap::with_capacity(self.keys.len());
        for (position, (kind, values)) in self.keys.iter().enumerate() {
            let values = values.iter().map(|value| Some(value.as_raw_bson_ref()));
            positions
                .entry(key_fingerprint(self.kinds[*kind].iter().copied().zip(values)))
                .or_insert(position);
        }
        let place = |document: RawDocumentBuf| {
            let matching = self.kinds.iter().filter_map(|fields| {
                let parts =
                    fields.iter().map(|it| (*it, raw::field_of((&document).into(), it.name)));
                positions.get(&key_fingerprint(parts)).copied()
            });
            Some((matching.min()?, document))
        };
        documents.into_iter().map(place).collect()
    }

    /// Orders documents that were read, if it can [`place`](Self::place) them.
    pub(crate) fn arrange(&self, documents: Vec<RawDocumentBuf>) -> Option<Vec<RawDocumentBuf>> {
        let mut placed = self.place(documents)?;
        placed.sort_by_key(|(position, _)| *position);
        Some(placed.into_iter().map(|(_, document)| document).collect())
    }

    /// The find as a pipeline, in which the server orders the documents.
    pub(crate) fn pipeline(&self, find: Find) -> Result<Operation> {
        let position = Term::call("$min", (0..self.kinds.len()).map(|kind| self.position(kind)));
        let mut sorting =
            vec![rawdoc! { "$replaceWith": { "position": position.bson?, "row": ROOT } }];
        if let Some(mark) = self.mark {
            let deleted = Term::path(&raw::child("row", mark.name));
            let deleted = deleted.or(Term::literal(Ok(RawBson::MaxKey))).bson?;
            sorting.extend([
                rawdoc! { "$set": { "deleted": deleted } },
                rawdoc! { "$sort": { "deleted": -1, "row._id": -1 } },
                rawdoc! { "$group": { "_id": "$position", "row": { "$first": "$row" } } },
                rawdoc! { "$set": { "position": "$_id" } },
            ]);
        }
        sorting.push(rawdoc! { "$sort": { "position": 1, "row._id": 1 } });
        Ok(as_pipeline(find, sorting))
    }

    /// The position of the first key of this kind that names the document, or else the keys' count.
    fn position(&self, kind: usize) -> Term {
        let keys = self.keys.iter().map(|(own, values)| match *own == kind {
            true => raw::array(values.iter().cloned()),
            false => RawBson::Null,
        });
        let fields = &self.kinds[kind];
        let shape = Shape::Tuple(fields.iter().map(|field| field.shape.clone()).collect());
        let mut keys = Term::literal(Ok(raw::array(keys)));
        // The server would convert them again for each document.
        if !fields.iter().all(|field| field.shape.has_one_form()) {
            keys = keys.canonical(&Shape::List(Box::new(shape.clone())));
        }
        let stored = fields
            .iter()
            .map(|field| Route::to(field).way().decoded(ROOT, field.shape.is_optional()));
        // This turns the -1 of a miss into the count, and changes no other position.
        let modulus = Term::word(self.keys.len() as i64 + 1);
        let found = Term::call("$indexOfArray", [keys, Term::list(stored).canonical(&shape)]);
        Term::call("$mod", [Term::call("$add", [found, modulus.clone()]), modulus])
    }
}

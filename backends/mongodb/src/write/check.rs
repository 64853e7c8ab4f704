//! What is refused before sending, with the code that the server has for it.

use std::borrow::Cow;

use atomdoc_core::{
    Error, Result,
    backend::{
        Change, MAX_COMMAND_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, Query, Write, check_bson,
        check_write_size,
    },
};
use bson::{RawDocument, RawDocumentBuf, oid::ObjectId, rawdoc};

use crate::{command::field, errors::too_large};

/// The bytes of a generated `_id` field.
const ID_BYTES: usize = 17;

/// A command holds a write's parts in a document in an array.
const MAX_PART_DEPTH: usize = MAX_COMMAND_DEPTH - 3;

/// The size of a write that can be sent. One that cannot must not fail the rest of its batch.
pub fn check(write: &Write) -> Result<usize> {
    match write {
        Write::Insert(document) => {
            check_bson(document, MAX_STORED_DEPTH)?;
            let size = document.as_bytes().len() + if has_id(document) { 0 } else { ID_BYTES };
            if size > MAX_DOCUMENT_BYTES { Err(too_large("the document")) } else { Ok(size) }
        }
        Write::Update { query, change, .. } => check_parts(query, Some(change)),
        Write::Delete { query, .. } => check_parts(query, None),
    }
}

pub fn check_parts(query: &Query, change: Option<&Change>) -> Result<usize> {
    query.parts_with(change).try_for_each(|part| check_bson(part, MAX_PART_DEPTH))?;
    // The server tells operators from a replacement by the first key alone.
    match change {
        Some(Change::Operators { update, .. }) if !starts_with_operator(update) => {
            Err(Error::server(9, "an update must consist of operators, such as `$set`"))
        }
        Some(Change::Replacement(document)) if starts_with_operator(document) => {
            Err(Error::server(52, "a replacement must not have a field that starts with `$`"))
        }
        _ => check_write_size(query, change),
    }
}

fn starts_with_operator(document: &RawDocument) -> bool {
    matches!(document.iter().next(), Some(Ok((key, _))) if key.as_str().starts_with('$'))
}

fn has_id(document: &RawDocument) -> bool {
    document.as_bytes().get(5..9) == Some(b"_id\0") || field(document, "_id").is_some()
}

/// A checked document, with an `_id`. The driver would make a new one for each attempt.
pub fn with_id(document: &RawDocument) -> Cow<'_, RawDocument> {
    if has_id(document) {
        return Cow::Borrowed(document);
    }
    let mut bytes = rawdoc! { "_id": ObjectId::new() }.into_bytes();
    bytes.pop();
    bytes.extend(&document.as_bytes()[4..]);
    let length = (bytes.len() as i32).to_le_bytes();
    bytes[..4].copy_from_slice(&length);
    Cow::Owned(RawDocumentBuf::from_bytes(bytes).expect("the length and the terminator are set"))
}

//! What the server demands of a document before it stores it.

use std::borrow::Cow;

use atomdoc_core::{
    Error, Result,
    backend::{Environment, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, check_bson},
};
use bson::{DateTime, RawDocument, spec::ElementType as Kind};

use crate::values::{Builder, Doc, OwnedValue, Value, type_name, utf8};

const EMPTY_TIMESTAMP: Value<'static> = Value { kind: Kind::Timestamp, bytes: &[0; 8] };

/// The document as it is stored: `_id` first, and made up if need be. An insert also `stamps` the
/// time on each empty top-level timestamp.
pub fn with_id_first<'a>(
    document: Doc<'a>,
    stamps: bool,
    environment: &dyn Environment,
) -> Result<Cow<'a, [u8]>> {
    let (mut id, mut is_ready) = (None, true);
    for (at, (name, value)) in document.iter().enumerate() {
        if name == b"_id" && id.replace(value).is_some() {
            return Err(Error::server(2, "a document cannot have two `_id` fields"));
        }
        is_ready &= (at > 0 || id.is_some()) && !(stamps && value == EMPTY_TIMESTAMP);
    }
    id.map(check_id).transpose()?;
    if is_ready && id.is_some() {
        return Ok(Cow::Borrowed(document.bytes()));
    }
    let mut output = Builder::with_capacity(document.bytes().len() + 17);
    output.append("_id", id.map_or_else(|| environment.new_id().into(), OwnedValue::from).view());
    let now = timestamp(environment.now());
    for (name, value) in document.iter().filter(|(name, _)| *name != b"_id") {
        output.append(name, if stamps { stamped(value, &now) } else { value });
    }
    Ok(Cow::Owned(output.into_bytes()))
}

pub fn timestamp(now: DateTime) -> OwnedValue {
    let seconds = now.timestamp_millis().div_euclid(1000) as u64;
    OwnedValue::new(Kind::Timestamp, &(seconds << 32 | 1).to_le_bytes())
}

pub fn stamped<'a>(value: Value<'a>, now: &'a OwnedValue) -> Value<'a> {
    if value == EMPTY_TIMESTAMP { now.view() } else { value }
}

/// An upsert that makes `_id` an array has its own code.
pub fn check_not_array(id: Value<'_>) -> Result<()> {
    id.as_array().map_or(Ok(()), |_| Err(Error::server(54, "`_id` cannot be an array")))
}

pub fn check_id(id: Value<'_>) -> Result<()> {
    match id.kind {
        Kind::Array | Kind::RegularExpression | Kind::Undefined => {
            Err(Error::server(53, format!("`_id` cannot be of type {}", type_name(id.kind))))
        }
        Kind::EmbeddedDocument if has_operator(Doc::trusted(id.bytes)) => {
            Err(Error::server(52, "`_id` cannot hold a field that starts with `$`"))
        }
        _ => Ok(()),
    }
}

fn has_operator(document: Doc<'_>) -> bool {
    let is_reference = document.fields().map(|(name, _)| name).take(2).eq(["$ref", "$id"]);
    document.fields().any(|(name, value)| {
        (name.starts_with('$') && !(is_reference && matches!(name, "$ref" | "$id" | "$db")))
            || value.as_container().is_some_and(has_operator)
    })
}

pub fn check_top_level_name(name: &[u8]) -> Result<()> {
    let code = match name {
        b"$ref" | b"$id" | b"$db" => 55,
        [b'$', ..] => 52,
        _ => return Ok(()),
    };
    Err(Error::server(code, format!("an update cannot store the field `{}`", utf8(name))))
}

pub fn immutable_id() -> Error {
    Error::server(66, "`_id` cannot be changed")
}

pub fn check_size(bytes: usize) -> Result<()> {
    match bytes > MAX_DOCUMENT_BYTES {
        true => Err(Error::server(10334, "a document cannot be larger than 16 MiB")),
        false => Ok(()),
    }
}

/// Checks size and depth. A value that the stored document `checked` has at the same position is
/// known to be shallow enough.
pub fn check_updated(document: Doc<'_>, checked: Doc<'_>) -> Result<()> {
    check_size(document.bytes().len())?;
    // Each level takes at least seven bytes, so a small value cannot be too deep.
    let is_small = |bytes: &[u8]| bytes.len() <= 7 * (MAX_STORED_DEPTH - 1);
    let mut known = checked.values();
    let is_safe = |value: Value<'_>| known.next() == Some(value) || is_small(value.bytes);
    if is_small(document.bytes()) || document.values().all(is_safe) {
        return Ok(());
    }
    RawDocument::from_bytes(document.bytes()).map_or(Ok(()), |it| check_bson(it, MAX_STORED_DEPTH))
}

//! Small tools for raw BSON.

use std::{cmp::Ordering, fmt, iter};

use bson::{
    Bson, Decimal128, Document, RawArray, RawArrayBuf, RawBson, RawBsonRef, RawDocument,
    RawDocumentBuf, raw::CStr,
};

use super::{check_bson, limits::MAX_COMMAND_DEPTH};
use crate::error::{Error, ErrorKind, Result};

fn malformed(error: bson::error::Error) -> Error {
    Error::invalid(format!("malformed BSON: {error}"))
}

/// The error for a key of a flattened map that has the name of a field.
pub(crate) fn not_a_key(name: &str) -> Error {
    Error::invalid(format!("`{name}` is a field, not a key of a flattened map"))
}

pub(crate) fn entries(
    document: &RawDocument,
) -> impl Iterator<Item = Result<(&str, RawBsonRef<'_>)>> {
    document
        .iter()
        .map(|entry| entry.map(|(name, value)| (name.as_str(), value)).map_err(malformed))
}

pub(crate) fn elements(array: &bson::RawArray) -> impl Iterator<Item = Result<RawBsonRef<'_>>> {
    array.into_iter().map(|element| element.map_err(malformed))
}

pub(crate) fn get<'a>(document: &'a RawDocument, name: &str) -> Result<Option<RawBsonRef<'a>>> {
    document.get(name).map_err(malformed)
}

/// The value at a dotted path that goes through no array.
pub(crate) fn get_path<'a>(
    document: &'a RawDocument,
    path: &str,
) -> Result<Option<RawBsonRef<'a>>> {
    let Some((name, rest)) = path.split_once('.') else { return get(document, path) };
    match get(document, name)? {
        Some(RawBsonRef::Document(nested)) => get_path(nested, rest),
        _ => Ok(None),
    }
}

pub(crate) fn put<'a>(
    document: &mut RawDocumentBuf,
    name: &str,
    value: impl Into<RawBsonRef<'a>>,
) -> Result<()> {
    let name = <&CStr>::try_from(name).map_err(|_| Error::invalid("a field name holds NUL"))?;
    document.append(name, value.into());
    Ok(())
}

/// An empty document that need not move while it takes this many bytes of fields.
pub(crate) fn with_room(bytes: usize) -> RawDocumentBuf {
    const EMPTY: [u8; 5] = [5, 0, 0, 0, 0];
    let mut buffer = Vec::with_capacity(EMPTY.len() + bytes);
    buffer.extend(EMPTY);
    RawDocumentBuf::from_bytes(buffer).unwrap_or_default()
}

/// A document of one field.
pub(crate) fn single<'a>(name: &str, value: impl Into<RawBsonRef<'a>>) -> Result<RawDocumentBuf> {
    let value = value.into();
    let size = match value {
        RawBsonRef::String(text) => text.len(),
        RawBsonRef::Document(document) => document.as_bytes().len(),
        RawBsonRef::Array(array) => array.as_bytes().len(),
        _ => 0,
    };
    // Beside the framing, that leaves room for any number, id or UUID.
    let mut document = with_room(name.len() + size + 24);
    put(&mut document, name, value)?;
    Ok(document)
}

/// A copy with the field replaced in place, or put first if it is new, or left out for `None`.
pub(crate) fn with_field(
    document: &RawDocument,
    field: &str,
    value: Option<RawBsonRef<'_>>,
) -> Result<RawDocumentBuf> {
    let mut copy = with_room(document.as_bytes().len() + 32);
    if let (Some(value), None) = (value, get(document, field)?) {
        put(&mut copy, field, value)?;
    }
    for entry in entries(document) {
        let (name, old) = entry?;
        if let Some(value) = if name == field { value } else { Some(old) } {
            put(&mut copy, name, value)?;
        }
    }
    Ok(copy)
}

pub(crate) fn array(values: impl IntoIterator<Item = impl Into<RawBson>>) -> RawBson {
    RawBson::Array(values.into_iter().map(Into::into).collect::<RawArrayBuf>())
}

/// Whether one dotted path is the other, or lies beneath it.
pub(crate) fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Refuses a name that MongoDB would read as an operator or as a longer path.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with('$') || name.contains(['.', '\0']) {
        return Err(Error::invalid(
            "a map key that is empty, holds `.` or NUL, or starts with `$` cannot be part of a \
             path",
        ));
    }
    Ok(())
}

/// An int, a long or a double that is an exact whole number.
pub(crate) fn whole_number(value: RawBsonRef<'_>) -> Option<i64> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        RawBsonRef::Int32(number) => Some(number.into()),
        RawBsonRef::Int64(number) => Some(number),
        RawBsonRef::Double(number) if number.fract() == 0.0 && number.abs() < EXACT => {
            Some(number as i64)
        }
        _ => None,
    }
}

/// Whether a number is zero, of whatever type.
pub(crate) fn is_zero(value: &RawBson) -> bool {
    super::Digits::of_number(value.as_raw_bson_ref()).is_some_and(|it| it.mantissa == 0)
}

pub(crate) fn is_nan(value: &RawBson) -> bool {
    match value {
        RawBson::Double(number) => number.is_nan(),
        RawBson::Decimal128(number) => number.to_string().contains("NaN"),
        _ => false,
    }
}

pub(crate) fn is_empty_array(value: &RawBson) -> bool {
    value.as_array().is_some_and(RawArray::is_empty)
}

pub(crate) fn decimal(text: &str) -> RawBson {
    text.parse::<Decimal128>().map_or(RawBson::Null, Into::into)
}

/// The fields of a document. Any other value has none.
pub(crate) fn fields_of(value: RawBsonRef<'_>) -> impl Iterator<Item = (&str, RawBsonRef<'_>)> {
    let mut fields = value.as_document().map(RawDocument::iter);
    iter::from_fn(move || {
        fields.as_mut()?.find_map(|it| it.ok()).map(|(name, it)| (name.as_str(), it))
    })
}

/// The elements of an array. Any other value has none.
pub(crate) fn items_of(value: RawBsonRef<'_>) -> impl Iterator<Item = RawBsonRef<'_>> {
    let mut items = value.as_array().map(IntoIterator::into_iter);
    iter::from_fn(move || items.as_mut()?.find_map(|it| it.ok()))
}

/// One field of a value that may be a document.
pub(crate) fn field_of<'a>(value: RawBsonRef<'a>, name: &str) -> Option<RawBsonRef<'a>> {
    value.as_document()?.get(name).ok()?
}

pub(crate) fn document<'a>(
    fields: impl IntoIterator<Item = (&'a str, RawBsonRef<'a>)>,
) -> Result<RawDocumentBuf> {
    let mut document = RawDocumentBuf::new();
    fields.into_iter().try_for_each(|(name, value)| put(&mut document, name, value))?;
    Ok(document)
}

/// A document or an array with what `replace` gives for its parts, unless that gives nothing for any.
pub(crate) fn with_parts<'a>(
    value: RawBsonRef<'a>,
    mut replace: impl FnMut(usize, RawBsonRef<'a>) -> Option<RawBson>,
) -> Option<RawBson> {
    let parts = || items_of(value).chain(fields_of(value).map(|(_, part)| part)).enumerate();
    let replaced = Vec::from_iter(parts().filter_map(|(at, part)| Some((at, replace(at, part)?))));
    replaced.first()?;
    let mut replaced = replaced.iter().peekable();
    let parts = parts().map(|(at, part)| {
        replaced.next_if(|new| new.0 == at).map_or(part, |new| new.1.as_raw_bson_ref())
    });
    match value {
        RawBsonRef::Array(_) => Some(array(parts)),
        _ => document(fields_of(value).map(|(name, _)| name).zip(parts)).ok().map(Into::into),
    }
}

/// The path of a field of the value at `parent`. Either may be empty.
pub(crate) fn child(parent: &str, name: &str) -> String {
    let dot = if parent.is_empty() || name.is_empty() { "" } else { "." };
    [parent, dot, name].concat()
}

/// Whether two values are equal, as whole numbers of different types may be.
pub(crate) fn same(a: RawBsonRef<'_>, b: RawBsonRef<'_>) -> bool {
    fn all<T>(
        a: impl Iterator<Item = T>,
        b: impl Iterator<Item = T>,
        same: fn(T, T) -> bool,
    ) -> bool {
        let (a, b): (Vec<_>, Vec<_>) = (a.collect(), b.collect());
        a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| same(a, b))
    }
    match (a, b) {
        (RawBsonRef::Document(a), RawBsonRef::Document(b)) => {
            all(entries(a).flatten(), entries(b).flatten(), |a, b| a.0 == b.0 && same(a.1, b.1))
        }
        (RawBsonRef::Array(a), RawBsonRef::Array(b)) => {
            all(elements(a).flatten(), elements(b).flatten(), same)
        }
        _ => a == b || whole_number(a).is_some_and(|a| Some(a) == whole_number(b)),
    }
}

/// The order of two scalars that one field's type produced, if it is plain to see.
pub(crate) fn order(a: &RawBson, b: &RawBson) -> Option<Ordering> {
    match (a, b) {
        (RawBson::Int32(a), RawBson::Int32(b)) => a.partial_cmp(b),
        (RawBson::Int64(a), RawBson::Int64(b)) => a.partial_cmp(b),
        (RawBson::Double(a), RawBson::Double(b)) => a.partial_cmp(b),
        (RawBson::String(a), RawBson::String(b)) => a.partial_cmp(b),
        (RawBson::Boolean(a), RawBson::Boolean(b)) => a.partial_cmp(b),
        (RawBson::DateTime(a), RawBson::DateTime(b)) => a.partial_cmp(b),
        (RawBson::ObjectId(a), RawBson::ObjectId(b)) => a.partial_cmp(b),
        _ => match [a, b].map(|number| whole_number(number.as_raw_bson_ref())) {
            [Some(a), Some(b)] => a.partial_cmp(&b),
            _ => (a == b).then_some(Ordering::Equal),
        },
    }
}

/// Converts a user's `doc!`, after a check of its depth that does not recurse.
pub(crate) fn from_document(document: &Document) -> Result<RawDocumentBuf> {
    let mut pending: Vec<(&Bson, usize)> = document.values().map(|value| (value, 2)).collect();
    while let Some((value, depth)) = pending.pop() {
        match value {
            Bson::Document(_) | Bson::Array(_) if depth > MAX_COMMAND_DEPTH => {
                let message = format!("a document is nested more than {MAX_COMMAND_DEPTH} deep");
                return Err(Error::new(ErrorKind::Limit, message));
            }
            Bson::Document(nested) => pending.extend(nested.values().map(|v| (v, depth + 1))),
            Bson::Array(nested) => pending.extend(nested.iter().map(|v| (v, depth + 1))),
            _ => {}
        }
    }
    RawDocumentBuf::try_from(document).map_err(malformed)
}

pub(crate) fn to_document(document: &RawDocument) -> Result<Document> {
    check_bson(document, MAX_COMMAND_DEPTH)?;
    Document::try_from(document).map_err(malformed)
}

/// Prints a rendered query, or the reason why it cannot be sent.
pub(crate) fn show(rendered: Result<RawDocumentBuf>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match rendered.and_then(|document| to_document(&document)) {
        Ok(document) => fmt::Display::fmt(&document, f),
        Err(error) => write!(f, "<invalid: {error}>"),
    }
}

/// Prints rendered stages, or the reason why they cannot be sent.
pub(crate) fn show_stages(
    stages: Result<Vec<RawDocumentBuf>>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    match stages
        .and_then(|stages| stages.iter().map(|stage| Ok(to_document(stage)?.into())).collect())
    {
        Ok(stages) => fmt::Display::fmt(&Bson::Array(stages), f),
        Err(error) => show(Err(error), f),
    }
}

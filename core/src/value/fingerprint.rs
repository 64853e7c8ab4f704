//! Values as bytes that can be hashed.

use bson::{RawBsonRef, RawDocument};

use super::raw;

/// Appends bytes that are equal for two values if those are [the same](raw::same), and only then.
pub(crate) fn fingerprint(value: RawBsonRef<'_>, bytes: &mut Vec<u8>) {
    /// No BSON type has this code.
    const END: u8 = 0;

    let value = raw::whole_number(value).map_or(value, RawBsonRef::Int64);
    bytes.push(value.element_type() as u8);
    match value {
        RawBsonRef::Int64(number) => bytes.extend(number.to_le_bytes()),
        RawBsonRef::ObjectId(id) => bytes.extend(id.bytes()),
        RawBsonRef::String(text) => {
            bytes.extend((text.len() as u32).to_le_bytes());
            bytes.extend(text.as_bytes());
        }
        RawBsonRef::Document(fields) => {
            for (name, value) in raw::entries(fields).flatten() {
                fingerprint(name.into(), bytes);
                fingerprint(value, bytes);
            }
            bytes.push(END);
        }
        RawBsonRef::Array(items) => {
            raw::elements(items).flatten().for_each(|item| fingerprint(item, bytes));
            bytes.push(END);
        }
        other => bytes.extend(raw::single("", other).unwrap_or_default().as_bytes()),
    }
}

/// Appends the fingerprint of each of these fields. A missing one counts as null.
pub(crate) fn fingerprint_fields(
    document: &RawDocument,
    paths: &[impl AsRef<str>],
    bytes: &mut Vec<u8>,
) {
    for path in paths {
        let value = raw::get_path(document, path.as_ref()).ok().flatten();
        fingerprint(value.unwrap_or(RawBsonRef::Null), bytes);
    }
}

//! Small pieces for writing raw commands and reading their replies.

use bson::{RawArray, RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, raw::CStr};

/// Like `rawdoc!` for one level, but the values are borrowed, not copied twice.
macro_rules! command {
    ($($name:literal: $value:expr),* $(,)?) => {{
        let mut command = bson::RawDocumentBuf::new();
        $(command.append(bson::raw::cstr!($name), $value);)*
        command
    }};
}
pub(crate) use command;

/// Appends the field if it has a value.
pub fn append_some(command: &mut RawDocumentBuf, name: &CStr, value: &Option<RawDocumentBuf>) {
    if let Some(value) = value {
        command.append(name, value);
    }
}

pub fn array<'a>(documents: impl IntoIterator<Item = &'a RawDocumentBuf>) -> RawArrayBuf {
    documents.into_iter().collect()
}

/// The documents in an array of the server's.
pub fn documents(array: &RawArray) -> impl Iterator<Item = &RawDocument> {
    array.into_iter().filter_map(|item| item.ok()?.as_document())
}

/// The value of a field of the server's.
pub fn field<'a>(document: &'a RawDocument, name: &str) -> Option<RawBsonRef<'a>> {
    document.get(name).ok().flatten()
}

/// A count, in whichever type the server chose for it.
pub fn number(document: &RawDocument, name: &str) -> Option<u64> {
    match field(document, name)? {
        RawBsonRef::Int32(number) => number.try_into().ok(),
        RawBsonRef::Int64(number) => number.try_into().ok(),
        RawBsonRef::Double(number) => Some(number as u64),
        _ => None,
    }
}

/// A skip or a limit. No collection holds more documents than a long can count.
pub fn long(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

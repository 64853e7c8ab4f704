//! Questions about a rendered stage.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};

use crate::value::raw;

/// The most that a `$skip` or a `$limit` is given. The server adds them up, in a signed long.
pub(crate) const LARGEST_COUNT: i64 = 1 << 53;

/// The stage's name and its operand. A malformed stage, which the backend will refuse, has no name.
pub(crate) fn parts(stage: &RawDocument) -> (&str, RawBsonRef<'_>) {
    let mut fields = raw::entries(stage).flatten();
    fields.next().filter(|_| fields.next().is_none()).unwrap_or(("", RawBsonRef::Null))
}

/// The filter of a `$match`.
pub(crate) fn filter(stage: &RawDocument) -> Option<&RawDocument> {
    let (name, filter) = parts(stage);
    filter.as_document().filter(|_| name == "$match")
}

/// Whether it only chooses among its rows and orders them.
pub(crate) fn selects(stage: &RawDocument) -> bool {
    matches!(parts(stage).0, "$match" | "$sort" | "$skip" | "$limit")
}

pub(crate) fn skip(count: u64) -> RawDocumentBuf {
    rawdoc! { "$skip": count.min(LARGEST_COUNT as u64) as i64 }
}

/// MongoDB refuses a limit of zero.
pub(crate) fn limit(count: u64) -> RawDocumentBuf {
    match count {
        0 => rawdoc! { "$match": { "_id": { "$in": [] } } },
        _ => rawdoc! { "$limit": count.min(LARGEST_COUNT as u64) as i64 },
    }
}

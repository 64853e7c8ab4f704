use bson::{RawDocument, spec::ElementType as Kind};

use crate::error::{Error, Result};

/// The largest document that MongoDB stores.
pub const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// The largest command, or write of a batch, that MongoDB reads.
pub const MAX_COMMAND_BYTES: usize = MAX_DOCUMENT_BYTES + 16 * 1024;

/// The deepest document that MongoDB stores, counting the document itself.
pub const MAX_STORED_DEPTH: usize = 180;

/// The deepest command that MongoDB reads.
pub const MAX_COMMAND_DEPTH: usize = 200;

/// Refuses malformed BSON, and BSON nested deeper than `max_depth`, with the server's codes.
///
/// It never looks deeper than [`MAX_COMMAND_DEPTH`], so it is safe to call before anything that
/// recurses.
pub fn check_bson(document: &RawDocument, max_depth: usize) -> Result<()> {
    let max_depth = max_depth.min(MAX_COMMAND_DEPTH);
    match skip_document(document.as_bytes(), max_depth) {
        Ok(_) => Ok(()),
        Err(Flaw::Malformed) => Err(Error::server(22, "malformed BSON")),
        Err(Flaw::TooDeep) => {
            Err(Error::server(15, format!("BSON is nested more than {max_depth} deep")))
        }
    }
}

enum Flaw {
    Malformed,
    TooDeep,
}

// Every document of every call comes through here, and bson's own iterator is several times slower.
// Each `skip` function checks what the bytes start with, and gives the bytes after it.

fn skip_document(bytes: &[u8], levels: usize) -> Result<&[u8], Flaw> {
    let levels = levels.checked_sub(1).ok_or(Flaw::TooDeep)?;
    let Some(([_, _, _, _, fields @ .., 0], after)) = split_sized(bytes, 0) else {
        return Err(Flaw::Malformed);
    };
    let mut fields = fields;
    while let [tag, rest @ ..] = fields {
        let (kind, value) = Kind::from(*tag).zip(skip_name(rest)).ok_or(Flaw::Malformed)?;
        fields = match kind {
            Kind::EmbeddedDocument | Kind::Array => Some(skip_document(value, levels)?),
            Kind::JavaScriptCodeWithScope => {
                let (both, after) = split_sized(value, 0).ok_or(Flaw::Malformed)?;
                let scope = both.get(4..).and_then(skip_string).ok_or(Flaw::Malformed)?;
                skip_document(scope, levels)?.is_empty().then_some(after)
            }
            Kind::String | Kind::Symbol | Kind::JavaScriptCode => skip_string(value),
            Kind::Null | Kind::Undefined | Kind::MinKey | Kind::MaxKey => Some(value),
            Kind::Boolean => value.split_first().filter(|(flag, _)| **flag < 2).map(|(_, it)| it),
            Kind::Int32 => value.get(4..),
            Kind::Int64 | Kind::Double | Kind::DateTime | Kind::Timestamp => value.get(8..),
            Kind::ObjectId => value.get(12..),
            Kind::Decimal128 => value.get(16..),
            Kind::Binary => skip_binary(value),
            Kind::RegularExpression => skip_name(value).and_then(skip_name),
            Kind::DbPointer => skip_string(value).and_then(|id| id.get(12..)),
        }
        .ok_or(Flaw::Malformed)?;
    }
    Ok(after)
}

/// Splits after a value that is `extra` bytes longer than the length it starts with.
fn split_sized(bytes: &[u8], extra: usize) -> Option<(&[u8], &[u8])> {
    let length = usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()?;
    bytes.split_at_checked(length + extra)
}

#[inline]
fn skip_name(bytes: &[u8]) -> Option<&[u8]> {
    let mut high_bits = 0;
    let end = bytes.iter().position(|&byte| {
        high_bits |= byte;
        byte == 0
    })?;
    (high_bits.is_ascii() || str::from_utf8(&bytes[..end]).is_ok()).then(|| &bytes[end + 1..])
}

fn skip_string(bytes: &[u8]) -> Option<&[u8]> {
    let ([_, _, _, _, text @ .., 0], after) = split_sized(bytes, 4)? else { return None };
    (text.is_ascii() || str::from_utf8(text).is_ok()).then_some(after)
}

fn skip_binary(bytes: &[u8]) -> Option<&[u8]> {
    let (binary, after) = split_sized(bytes, 5)?;
    // The old subtype 2 states its length a second time.
    let is_sound = binary[4] != 2 || matches!(split_sized(&binary[5..], 4), Some((_, [])));
    is_sound.then_some(after)
}

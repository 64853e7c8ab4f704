use bson::{RawDocument, spec::ElementType as Kind};

use super::framing::{binary, code_and_scope, content, split_name, split_value};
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
    match check_document(document.as_bytes(), max_depth) {
        Ok(()) => Ok(()),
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

/// Every document of every call comes through here.
fn check_document(bytes: &[u8], levels: usize) -> Result<(), Flaw> {
    let levels = levels.checked_sub(1).ok_or(Flaw::TooDeep)?;
    let mut fields = content(bytes).ok_or(Flaw::Malformed)?;
    while let [tag, named @ ..] = fields {
        let (kind, (name, rest)) =
            Kind::from(*tag).zip(split_name(named)).ok_or(Flaw::Malformed)?;
        let value;
        (value, fields) = split_value(kind, rest).ok_or(Flaw::Malformed)?;
        let is_sound = match kind {
            Kind::EmbeddedDocument | Kind::Array => check_document(value, levels).map(|()| true)?,
            Kind::JavaScriptCodeWithScope => {
                let (code, scope) = code_and_scope(value).ok_or(Flaw::Malformed)?;
                check_document(scope, levels).map(|()| is_string(code))?
            }
            Kind::String | Kind::Symbol | Kind::JavaScriptCode => is_string(value),
            Kind::Boolean => matches!(value, [0 | 1]),
            Kind::Binary => binary(value).is_some(),
            Kind::RegularExpression => str::from_utf8(value).is_ok(),
            Kind::DbPointer => is_string(&value[..value.len() - 12]),
            _ => true,
        };
        if !is_sound || !is_text(name) {
            return Err(Flaw::Malformed);
        }
    }
    Ok(())
}

#[inline]
fn is_string(value: &[u8]) -> bool {
    content(value).is_some_and(is_text)
}

#[inline]
fn is_text(bytes: &[u8]) -> bool {
    bytes.is_ascii() || str::from_utf8(bytes).is_ok()
}

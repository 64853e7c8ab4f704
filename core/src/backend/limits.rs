use bson::{RawBsonRef, RawDocument};

use crate::{Error, Result};

/// The largest document that MongoDB stores.
pub const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// The deepest document that MongoDB stores, counting the document itself.
pub const MAX_STORED_DEPTH: usize = 180;

/// The deepest command that MongoDB reads.
pub const MAX_COMMAND_DEPTH: usize = 200;

/// Refuses malformed BSON, and BSON nested deeper than `max_depth`, with the server's codes.
///
/// It does not recurse, so it is safe to call before anything that does.
pub fn check_bson(document: &RawDocument, max_depth: usize) -> Result<()> {
    let malformed = |error| Error::server(22, format!("malformed BSON: {error}"));
    let mut pending = vec![(document, 1)];
    while let Some((document, depth)) = pending.pop() {
        if depth > max_depth {
            return Err(Error::server(15, format!("BSON is nested more than {max_depth} deep")));
        }
        for element in document {
            let nested = match element.map_err(malformed)?.1 {
                RawBsonRef::Document(nested) => nested,
                RawBsonRef::Array(array) => {
                    RawDocument::from_bytes(array.as_bytes()).map_err(malformed)?
                }
                RawBsonRef::JavaScriptCodeWithScope(code) => code.scope,
                _ => continue,
            };
            pending.push((nested, depth + 1));
        }
    }
    Ok(())
}

use super::{Change, Query};
use crate::{
    error::{Error, Result},
    value::MAX_COMMAND_BYTES,
};

/// The size of an update or a delete, or the server's error if its parts together are too large.
#[doc(hidden)]
pub fn check_write_size(query: &Query, change: Option<&Change>) -> Result<usize> {
    // Each part also has a type and a name.
    match query.parts_with(change).map(|part| part.as_bytes().len() + size_of::<u64>()).sum() {
        size @ ..=MAX_COMMAND_BYTES => Ok(size),
        _ => Err(Error::server(10334, "the write is larger than the 16 MiB that MongoDB accepts")),
    }
}

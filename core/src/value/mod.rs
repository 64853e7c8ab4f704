//! Raw BSON: its limits, and how Rust values become it and come back.

mod decimal;
mod decode;
mod encode;
mod fingerprint;
pub(crate) mod framing;
mod hints;
mod keys;
mod limits;
pub(crate) mod raw;
#[cfg(test)]
mod samples;
mod serde;
mod token;

pub(crate) use decimal::Digits;
pub use encode::Notes;
pub(crate) use encode::{ROUNDED, encode_document};
pub(crate) use fingerprint::{fingerprint, fingerprint_fields};
pub use limits::{
    MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, check_bson,
};
pub(crate) use serde::{decode_at_once, decode_document, decode_flattened, encode_key};
pub(crate) use token::{Token, token};

pub(crate) use self::serde::{decode_plain, encode_plain, encode_value};
pub use self::serde::{decode_value, encode_noting};

//! Raw BSON: its limits, and how Rust values become it and come back.

mod decimal;
mod fingerprint;
mod keys;
mod limits;
mod noting;
mod quick;
pub(crate) mod raw;
mod serde;
mod token;

pub(crate) use decimal::Digits;
pub(crate) use fingerprint::{fingerprint, fingerprint_fields};
pub use limits::{
    MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, check_bson,
};
pub use noting::Notes;
pub(crate) use noting::ROUNDED;
pub(crate) use serde::{
    decode_at_once, decode_document, decode_flattened, encode_document, encode_key,
};
pub(crate) use token::{Token, token};

pub(crate) use self::serde::{decode_plain, encode_plain, encode_value};
pub use self::serde::{decode_value, encode_noting};

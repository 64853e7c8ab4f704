//! How Rust values become BSON and back, and what their types say about the stored form.

mod codec;
mod depth;
mod kinds;
mod operand;
mod quick;
pub(crate) mod raw;
mod serde;

pub use codec::Codec;
pub(crate) use codec::Missing;
pub use kinds::{AnyButNull, Holds, IndexType, List, Map, Nested, Numeric, Ordered, Tally, Text};
pub use operand::{Fits, Operand};

pub(crate) use self::serde::{decode_document, encode_document, encode_key};
pub use self::serde::{decode_value, encode_value};

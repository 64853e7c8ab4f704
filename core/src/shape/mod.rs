//! What a Rust type stores.

mod codec;
mod fields;
mod probe;

pub use codec::*;
pub use fields::*;
pub use probe::*;

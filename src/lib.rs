//! Typed repositories for MongoDB.

pub use atomdoc_core::*;
pub use atomdoc_memory as memory;
#[cfg(feature = "mongodb")]
pub use atomdoc_mongodb as mongodb;
pub use bson;

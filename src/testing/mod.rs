//! Tools for tests. They need the `testing` feature.

mod harness;

pub use harness::server_database;
#[doc(hidden)]
pub use harness::{in_memory, on_server};

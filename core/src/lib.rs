//! Fields, filters, updates, repositories and the backend trait of atomdoc.
//!
//! Applications depend on `atomdoc`, which re-exports this crate and carries the stability
//! promise.

pub mod backend;
mod error;
mod options;

pub use error::{Error, ErrorKind, Result};
pub use options::{Combining, Options, ReadConcern, ReadPreference, WriteConcern};

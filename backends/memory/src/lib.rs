//! The in-memory backend of atomdoc: an engine that answers as MongoDB does.
//!
//! Its layers, each of which knows only those before it:
//!
//! 1. `current` holds the deadline of the running operation, and `values` reads, builds and orders
//!    BSON. `geo` reads places from it, and `text` words.
//! 2. `expression`, `query`, `pipeline` and `update` are MongoDB's query language.
//! 3. `storage` keeps documents and indexes, and chooses among the indexes.
//! 4. `transactions` decides who sees and who may write what.
//! 5. `engine`, `operations` and [`Memory`] answer the requests of the backend trait.
//! 6. `file` keeps the commits on disk, with the feature of that name.

mod current;
mod engine;
mod expression;
#[cfg(feature = "file")]
mod file;
mod geo;
mod memory;
mod operations;
mod pace;
mod pipeline;
mod query;
mod session;
mod storage;
mod text;
mod transactions;
mod update;
mod values;

pub use memory::Memory;
#[doc(hidden)]
pub use operations::stages::Stages;

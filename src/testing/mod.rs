//! Tools for tests. They need the `testing` feature.
//!
//! - [`TestDb`] is a memory database with a [`Clock`], [`Fault`]s, a [`Log`] and forks.
//! - [`explore`] runs a test on one under many interleavings of its calls.
//! - [`Fixture`] loads `mongoexport` output into any database.
//! - [`#[atomdoc::test]`](macro@crate::test) runs one test in memory and on a server.

mod clock;
mod explore;
mod extended_json;
mod fault;
mod fixture;
mod harness;
mod interleave;
mod log;
mod op;
#[cfg(feature = "file")]
mod reopening;
mod simulator;
mod test_db;
mod upsert_race;
mod world;

pub use clock::Clock;
pub use explore::{Explore, Failure, Outcome, explore};
pub use fault::Fault;
pub use fixture::Fixture;
pub use harness::server_database;
#[doc(hidden)]
pub use harness::{in_memory, on_server};
pub use log::{Entry, Log};
pub use op::Op;
pub use test_db::TestDb;

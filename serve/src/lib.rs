//! MongoDB's wire protocol over the memory engine of atomdoc, for development and tests.
//!
//! A command becomes operations of the database's own backend, so whatever wraps the engine, such
//! as a test's faults and log, sees the calls of every client.
//!
//! 1. `server` listens, and `connection` reads one `message` at a time.
//! 2. `service` finds the command's database and its place among the `sessions`.
//! 3. `commands` read their `arguments`, and run operations through a `call`.
//! 4. `cursors` keep what a reply had no room for, and `changes` feeds those of change streams.
//!    `failure` puts errors in MongoDB's words.
//! 5. `peer` tells when a client has gone, so that its cursors and transactions can end.

mod arguments;
mod call;
mod changes;
mod commands;
mod connection;
mod cursors;
mod failure;
#[cfg(test)]
mod fuzz;
mod message;
mod peer;
mod server;
mod service;
mod sessions;

pub use server::{Serve, Server, Serving};

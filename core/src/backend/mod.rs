//! The interface between the typed API and a database.
//!
//! A [`Backend`] receives MongoDB's own query language as raw BSON, and answers in raw BSON. It
//! knows none of the application's types. Versions, timestamps, tenants, ids and retries are
//! handled before a request reaches it.

mod environment;
mod limits;
mod operation;
mod options;
mod reply;

use std::{any::Any, fmt, sync::Arc};

pub use async_trait::async_trait;
pub use environment::{Environment, System};
pub use limits::check_write_size;
pub(crate) use operation::IMAGES;
pub use operation::{
    Change, CollectionKind, Extras, Find, FindAndModify, Index, Operation, Query, Settings, Write,
};
pub use options::{Combining, Options, ReadConcern, ReadPreference, WriteConcern};
pub use reply::{Cursor, Description, Plan, Reply};

use crate::error::{Error, Result};
pub use crate::{
    error::WriteReport,
    value::{
        MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH, check_bson,
    },
};

/// The geometry that the memory backend shares with [`geo`](crate::geo).
#[doc(hidden)]
pub mod sphere {
    pub use crate::sphere::*;
}

/// One database, in memory or on a server. Implement it to add a store, or to wrap one.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Runs one operation. Each [`Operation`] names the [`Reply`] that it gives.
    ///
    /// The future may be dropped at any moment, and must then leak nothing. A write that may or
    /// may not have been applied fails with [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    async fn execute(&self, request: Request<'_>) -> Result<Reply>;

    /// The database's name.
    fn name(&self) -> &str;

    /// Another database of the same client. It sends no request, and the caller checks the name.
    ///
    /// Siblings share their connections and close together, and each [`owns`](Self::owns) the
    /// transactions of the others.
    fn sibling(&self, name: &str) -> Result<Arc<dyn Backend>> {
        _ = name;
        Err(Error::unsupported("sibling"))
    }

    /// Whether this backend's client began the transaction, so that its requests can join it.
    fn owns(&self, transaction: &Transaction) -> bool;

    /// Where the time, generated ids and jitter come from.
    fn environment(&self) -> &dyn Environment;

    /// The store's own handle, such as the driver's `Database`. A wrapper gives its inner one.
    fn native(&self) -> &dyn Any;
}

/// An operation, and where and how to run it.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Empty for an operation on the whole database or on a transaction.
    pub collection: &'a str,
    /// What to do.
    pub operation: &'a Operation,
    /// The caller enforces the timeout; a backend passes it on so that the server stops too.
    /// Inside a transaction, the concerns given to [`Operation::Begin`] hold instead of these.
    pub options: &'a Options,
    /// The transaction to join. Its requests come one at a time.
    pub transaction: Option<&'a Transaction>,
    /// What the caller knows about the operation.
    pub intent: Intent,
}

/// What an operation is known to be, so that a backend can combine it with others like it.
///
/// A backend is free to ignore it. In the filter of a key, each path has either its value, or
/// `{$eq: value}` with perhaps a `$type` beside it. A `deleted_at` field is there too, as null.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intent {
    /// Nothing is known.
    #[default]
    Other,
    /// A find, or one update, whose filter is `_id` or the whole of a unique key, and no more. An
    /// upsert may list several spellings of the key in an `$in`.
    Keyed,
    /// One update by key that adds whole numbers with `$inc`. A backend may merge several of these
    /// whose amounts have the same sign, because nothing can tell them apart from their sum.
    ///
    /// The update may also have a `$set` of dates and a `$setOnInsert`. Its filter may also test
    /// that the numbers stay in range, but it does not read those dates.
    Increment,
    /// A find-and-modify that upserts one counter with `{$inc: {field: n}}`, where `n` is a
    /// positive long, and returns the document afterwards. Only that field of it is read.
    Draw,
    /// A write to a capped collection. After two that overlap, MongoDB 8.3 can keep old documents
    /// and delete new ones, so a backend sends them one at a time.
    CappedWrite,
    /// A find-and-modify whose caller wants to know whether it inserted. If it did, a backend that
    /// can tell answers with [`Reply::Upserted`].
    Detailed,
    /// A find by which opening looks for drifted values. It may scan, but only once and for a short time.
    DriftSearch,
}

/// A backend's state for one transaction. Dropping the last clone before a commit rolls back.
#[derive(Clone)]
pub struct Transaction(Arc<dyn Any + Send + Sync>);

impl Transaction {
    /// Wraps a backend's own state.
    pub fn new(state: impl Any + Send + Sync) -> Self {
        Self(Arc::new(state))
    }

    /// The state, if it is of this type.
    pub fn state<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transaction")
    }
}

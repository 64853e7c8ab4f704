use std::fmt;

use bson::{RawBson, RawDocumentBuf};
use futures_util::{TryStreamExt, stream::BoxStream};

use super::{Index, Settings, Transaction};
use crate::{Error, ErrorKind, Result};

/// A backend's answer. Each [`Operation`](super::Operation) names the one that it gives.
#[derive(Debug)]
pub enum Reply {
    /// There is nothing to report.
    Done,
    /// Any number of documents.
    Documents(Cursor),
    /// At most one document.
    Document(Option<RawDocumentBuf>),
    /// A number of documents.
    Count(u64),
    /// Distinct values.
    Values(Vec<RawBson>),
    /// What a batch of writes did.
    Written(WriteReport),
    /// How a query would run.
    Plan(Plan),
    /// A collection, or `None` if it does not exist.
    Description(Option<Description>),
    /// A transaction that has begun.
    Transaction(Transaction),
}

macro_rules! accessors {
    ($($method:ident: $variant:ident($payload:ty),)*) => {
        impl Reply {$(
            #[doc = concat!("The content of a [`Reply::", stringify!($variant), "`];")]
            /// any other reply is an error.
            pub fn $method(self) -> Result<$payload> {
                match self {
                    Self::$variant(payload) => Ok(payload),
                    _ => Err(Error::new(
                        ErrorKind::Server,
                        concat!(
                            "the backend did not answer with `Reply::",
                            stringify!($variant),
                            "`"
                        ),
                    )),
                }
            }
        )*}
    };
}

accessors! {
    into_documents: Documents(Cursor),
    into_document: Document(Option<RawDocumentBuf>),
    into_count: Count(u64),
    into_values: Values(Vec<RawBson>),
    into_written: Written(WriteReport),
    into_plan: Plan(Plan),
    into_description: Description(Option<Description>),
    into_transaction: Transaction(Transaction),
}

/// Documents, a batch at a time.
#[derive(Default)]
pub struct Cursor {
    /// The documents that came with the reply.
    pub first: Vec<RawDocumentBuf>,
    /// The later batches, if there may be any. Dropping its `next()` future loses no batch.
    pub rest: Option<BoxStream<'static, Result<Vec<RawDocumentBuf>>>>,
}

impl Cursor {
    /// Reads to the end.
    pub async fn into_vec(mut self) -> Result<Vec<RawDocumentBuf>> {
        if let Some(rest) = &mut self.rest {
            while let Some(batch) = rest.try_next().await? {
                self.first.extend(batch);
            }
        }
        Ok(self.first)
    }
}

impl From<Vec<RawDocumentBuf>> for Cursor {
    fn from(first: Vec<RawDocumentBuf>) -> Self {
        Self { first, rest: None }
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("first", &self.first).finish_non_exhaustive()
    }
}

/// What a batch of writes did. A refused write adds nothing to the counts, even an update of many
/// documents that stopped half-way.
#[derive(Debug, Clone, Default)]
pub struct WriteReport {
    /// Documents stored by inserts.
    pub inserted: u64,
    /// Documents that updates found. An upsert that inserts finds none.
    pub matched: u64,
    /// Documents that updates changed.
    pub modified: u64,
    /// Documents removed.
    pub deleted: u64,
    /// The position of each upsert that inserted, in order, with the new `_id`.
    pub upserted: Vec<(usize, RawBson)>,
    /// The position of each write that was refused, in order, with the reason.
    pub errors: Vec<(usize, Error)>,
}

impl WriteReport {
    /// Adds the report of a later batch, whose first write has the position `offset`.
    pub fn absorb(&mut self, later: Self, offset: usize) {
        self.inserted += later.inserted;
        self.matched += later.matched;
        self.modified += later.modified;
        self.deleted += later.deleted;
        self.upserted.extend(later.upserted.into_iter().map(|(at, id)| (at + offset, id)));
        self.errors.extend(later.errors.into_iter().map(|(at, error)| (at + offset, error)));
    }
}

/// How a query would run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// The names of the indexes that serve it. Empty if it scans the collection.
    pub indexes: Vec<String>,
}

/// A stored collection.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Description {
    /// Its indexes that are fully built, `_id_` included.
    pub indexes: Vec<Index>,
    /// Its settings.
    pub settings: Settings,
    /// A validator that only warns, or lets some writes pass. Configuring the collection removes
    /// it.
    pub lax_validator: Option<RawDocumentBuf>,
    /// Whether a write to one document of a sharded collection must have the shard key in its
    /// filter, as on MongoDB 7.0.
    pub needs_shard_key: bool,
}

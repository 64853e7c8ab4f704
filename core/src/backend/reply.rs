use std::fmt;

use bson::{RawBson, RawDocumentBuf};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{Extras, Index, Settings, Transaction};
use crate::error::{Error, ErrorKind, Result, WriteReport};

/// A backend's answer. Each [`Operation`](super::Operation) names the one that it gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reply {
    /// There is nothing to report.
    Done,
    /// Any number of documents.
    Documents(Cursor),
    /// At most one document.
    Document(Option<RawDocumentBuf>),
    /// The `_id` that a find-and-modify inserted, and the document that it gives. See
    /// [`Intent::Detailed`](super::Intent::Detailed).
    Upserted(RawBson, Option<RawDocumentBuf>),
    /// A number of documents.
    Count(u64),
    /// Distinct values.
    Values(Vec<RawBson>),
    /// What a batch of writes did.
    Written(WriteReport),
    /// How a query ran. The counts of two backends can differ by a few.
    Plan(Plan),
    /// A collection, or `None` if it does not exist.
    Description(Option<Description>),
    /// The names of collections or of databases, sorted.
    Names(Vec<String>),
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
    into_names: Names(Vec<String>),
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
    /// Every batch, from the first on.
    pub(crate) fn into_batches(self) -> impl Stream<Item = Result<Vec<RawDocumentBuf>>> + Unpin {
        stream::iter([Ok(self.first)]).chain(stream::iter(self.rest).flatten())
    }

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

/// How a query ran. `explain` gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The names of the indexes that serve it. Empty if it scans the collection.
    pub indexes: Vec<String>,
    /// How many entries of those indexes it read.
    pub keys_examined: u64,
    /// How many documents it read.
    pub documents_examined: u64,
    /// How many documents it gave.
    pub returned: u64,
}

impl Plan {
    /// A plan that uses these indexes.
    pub fn new(indexes: Vec<String>) -> Self {
        Self { indexes, ..Self::default() }
    }
}

/// A stored collection.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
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
    /// Whether the deployment is no sharded cluster, and so ignores a shard key.
    pub has_no_shards: bool,
    /// Whether a filter for null also matches `undefined`, as on MongoDB 7.0.
    pub null_matches_undefined: bool,
    /// They are kept out of `settings`, which a schema plan compares and sends back.
    #[doc(hidden)]
    pub extras: Box<Extras>,
}

impl Description {
    /// A collection with these indexes and settings, and nothing unusual.
    pub fn new(indexes: Vec<Index>, settings: Settings) -> Self {
        Self { indexes, settings, ..Self::default() }
    }
}

use std::time::Duration;

use bson::RawDocumentBuf;

/// The fields of a change event that hold the document before and after the change.
pub(crate) const IMAGES: [&str; 2] = ["fullDocumentBeforeChange", "fullDocument"];

/// Everything that a backend can be asked to do.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// Gives [`Reply::Documents`](super::Reply::Documents).
    Find(Find),
    /// Counts what the find would return. Gives [`Reply::Count`](super::Reply::Count).
    Count(Find),
    /// Says how the find would run. Gives [`Reply::Plan`](super::Reply::Plan).
    Explain(Find),
    /// Gives [`Reply::Values`](super::Reply::Values).
    Distinct {
        /// The dotted path whose values are wanted.
        path: String,
        /// The documents to take them from.
        query: Query,
    },
    /// Gives [`Reply::Documents`](super::Reply::Documents).
    Aggregate {
        /// The stages.
        pipeline: Vec<RawDocumentBuf>,
        /// How strings compare.
        collation: Option<RawDocumentBuf>,
    },
    /// Any number of writes, each atomic for one document. Gives
    /// [`Reply::Written`](super::Reply::Written), also when some of the writes are refused.
    Write {
        /// The writes. A backend splits them into batches as it needs.
        writes: Vec<Write>,
        /// Whether to stop at the first write that is refused.
        ordered: bool,
    },
    /// Gives [`Reply::Document`](super::Reply::Document).
    FindAndModify(FindAndModify),
    /// Follows the committed changes of a collection that has
    /// [`change_images`](Settings::change_images), from the moment of the reply on. Gives
    /// [`Reply::Documents`](super::Reply::Documents), which ends only if the collection is dropped.
    ///
    /// An event has the server's shape: `_id` (its resume token), `operationType`, `documentKey`,
    /// and `fullDocument` and `fullDocumentBeforeChange` as they were at that change.
    ///
    /// A document with nothing but an `_id` is a *mark*: a token that resumes from where the
    /// stream has come to. A stream that does not resume starts with one, and a quiet stream gives
    /// more of them as history moves on.
    Watch {
        /// A filter on the events.
        filter: RawDocumentBuf,
        /// The token of the event to continue after.
        resume_after: Option<RawDocumentBuf>,
    },
    /// Follows all that is committed to a collection, which need not exist or keep images, or
    /// without one to the database. Only the memory engine has it. Gives
    /// [`Reply::Documents`](super::Reply::Documents), which never ends.
    ///
    /// Events and marks are as for [`Watch`](Self::Watch), with a `clusterTime`, and with
    /// `keepsImages` to say whether a server would have the two documents. There are also events
    /// for `drop`, `rename` and `dropDatabase`.
    History {
        /// Whether to follow every database instead.
        all_databases: bool,
        /// The token of the event to continue after.
        resume_after: Option<RawDocumentBuf>,
    },
    /// Gives [`Reply::Description`](super::Reply::Description).
    Describe,
    /// The database's collections, but for the server's own `system.` ones. Gives
    /// [`Reply::Names`](super::Reply::Names).
    ListCollections,
    /// The client's databases that have a collection, a server's own among them. Gives
    /// [`Reply::Names`](super::Reply::Names).
    ListDatabases,
    /// Fails with code 48 if the collection exists with other settings. This and every operation
    /// below, but `Begin`, gives [`Reply::Done`](super::Reply::Done).
    CreateCollection(Settings),
    /// Replaces the settings of a collection that exists.
    Configure(Settings),
    /// Creates the index, and the collection if it is missing.
    CreateIndex(Index),
    /// Drops the index of this name.
    DropIndex(String),
    /// Moves the collection, with its settings and indexes. Only the memory engine has it.
    RenameCollection {
        /// The database to move it to, which may be its own.
        database: String,
        /// Its new name.
        name: String,
        /// Whether to drop a collection of that name, or else fail with code 48.
        replace: bool,
    },
    /// Drops the collection, if it exists.
    DropCollection,
    /// Drops every collection of this database.
    DropDatabase,
    /// Gives [`Reply::Transaction`](super::Reply::Transaction).
    Begin,
    /// Commits the request's transaction. After an unknown outcome it is safe to send again.
    Commit,
    /// Rolls the request's transaction back, if it is still open.
    Abort,
    /// Rolls back every open transaction, and makes later requests fail, those of siblings too.
    Close,
}

impl Operation {
    /// The name of the MongoDB command that does it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Find(_) => "find",
            Self::Count(_) => "count",
            Self::Explain(_) => "explain",
            Self::Distinct { .. } => "distinct",
            Self::Aggregate { .. } => "aggregate",
            Self::Write { writes, .. } => {
                let mut names = writes.iter().map(|write| match write {
                    Write::Insert(_) => "insert",
                    Write::Update { .. } => "update",
                    Write::Delete { .. } => "delete",
                });
                names.next().filter(|first| names.all(|name| name == *first)).unwrap_or("bulkWrite")
            }
            Self::FindAndModify(_) => "findAndModify",
            Self::Watch { .. } | Self::History { .. } => "watch",
            Self::Describe => "listIndexes",
            Self::ListCollections => "listCollections",
            Self::ListDatabases => "listDatabases",
            Self::CreateCollection(_) => "create",
            Self::Configure(_) => "collMod",
            Self::CreateIndex(_) => "createIndexes",
            Self::DropIndex(_) => "dropIndexes",
            Self::RenameCollection { .. } => "renameCollection",
            Self::DropCollection => "drop",
            Self::DropDatabase => "dropDatabase",
            Self::Begin => "startTransaction",
            Self::Commit => "commitTransaction",
            Self::Abort => "abortTransaction",
            Self::Close => "endSessions",
        }
    }

    /// Whether the operation can change what is stored.
    pub fn is_write(&self) -> bool {
        match self {
            Self::Aggregate { pipeline, .. } => pipeline.iter().any(|stage| {
                ["$out", "$merge"].iter().any(|name| matches!(stage.get(name), Ok(Some(_))))
            }),
            Self::Find(_)
            | Self::Count(_)
            | Self::Explain(_)
            | Self::Distinct { .. }
            | Self::Watch { .. }
            | Self::History { .. }
            | Self::Describe
            | Self::ListCollections
            | Self::ListDatabases
            | Self::Begin
            | Self::Abort
            | Self::Close => false,
            _ => true,
        }
    }
}

/// Which documents an operation is about.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// The filter.
    pub filter: RawDocumentBuf,
    /// The order. On a [`Write::Update`] it needs MongoDB 8.0; a [`Write::Delete`] takes none.
    pub sort: Option<RawDocumentBuf>,
    /// How strings compare.
    pub collation: Option<RawDocumentBuf>,
}

impl Query {
    /// Every document that a write by this query sends.
    pub fn parts_with<'a>(
        &'a self,
        change: Option<&'a Change>,
    ) -> impl Iterator<Item = &'a RawDocumentBuf> {
        let (first, others): (_, &[_]) = match change {
            Some(Change::Operators { update, array_filters }) => (Some(update), array_filters),
            Some(Change::Pipeline(stages)) => (None, stages),
            Some(Change::Replacement(document)) => (Some(document), &[]),
            None => (None, &[]),
        };
        let parts = [Some(&self.filter), self.sort.as_ref(), self.collation.as_ref(), first];
        parts.into_iter().flatten().chain(others)
    }
}

impl From<RawDocumentBuf> for Query {
    fn from(filter: RawDocumentBuf) -> Self {
        Self { filter, sort: None, collation: None }
    }
}

/// A read of documents.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Find {
    /// Which documents, in which order.
    pub query: Query,
    /// Which of their fields.
    pub projection: Option<RawDocumentBuf>,
    /// How many to pass over.
    pub skip: u64,
    /// How many at most. `Some(0)` is never sent.
    pub limit: Option<u64>,
    /// The name of the index to read.
    pub hint: Option<String>,
    /// How many documents each reply has at most.
    pub batch_size: Option<u32>,
}

impl From<Query> for Find {
    fn from(query: Query) -> Self {
        Self { query, projection: None, skip: 0, limit: None, hint: None, batch_size: None }
    }
}

impl From<Write> for Operation {
    fn from(write: Write) -> Self {
        Self::Write { writes: vec![write], ordered: true }
    }
}

/// One write of a batch.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// Stores a document. A backend gives it an `_id` first if it has none.
    Insert(RawDocumentBuf),
    /// Changes or replaces documents.
    Update {
        /// Which documents.
        query: Query,
        /// What happens to them.
        change: Change,
        /// Whether to insert when nothing matches.
        upsert: bool,
        /// Every match, or only the first.
        many: bool,
    },
    /// Removes documents.
    Delete {
        /// Which documents.
        query: Query,
        /// Every match, or only the first.
        many: bool,
    },
}

/// What an update does to a document.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Update operators, such as `$set`.
    Operators {
        /// The operators and their operands.
        update: RawDocumentBuf,
        /// The filters behind each `$[name]`.
        array_filters: Vec<RawDocumentBuf>,
    },
    /// Aggregation stages.
    Pipeline(Vec<RawDocumentBuf>),
    /// A whole new document, which keeps the `_id`.
    Replacement(RawDocumentBuf),
}

/// A write to one document that also returns it.
#[derive(Debug, Clone, PartialEq)]
pub struct FindAndModify {
    /// Which document.
    pub query: Query,
    /// What happens to it; `None` deletes it.
    pub change: Option<Change>,
    /// Whether to insert when nothing matches.
    pub upsert: bool,
    /// Whether to return the document after the change, or before it.
    pub return_after: bool,
    /// Which of its fields to return.
    pub projection: Option<RawDocumentBuf>,
}

/// An index, as declared or as stored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Index {
    /// Its name, unique in the collection.
    pub name: String,
    /// Its paths and their directions.
    pub key: RawDocumentBuf,
    /// Whether it refuses two documents with one key.
    pub unique: bool,
    /// Whether it leaves out documents that have none of its paths.
    pub sparse: bool,
    /// The filter that a document must match to be in it.
    pub partial: Option<RawDocumentBuf>,
    /// How its strings compare. A stored index spells out every default.
    pub collation: Option<RawDocumentBuf>,
    /// How long after the indexed date a document is deleted, in whole seconds.
    pub expire_after: Option<Duration>,
    /// Its other options under MongoDB's names, such as `hidden` and the `weights` of a text index.
    pub options: RawDocumentBuf,
}

/// What a collection is set up with, apart from its indexes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// The filter that every written document must match. One that the server does not enforce
    /// on every write is described as `None`.
    pub validator: Option<RawDocumentBuf>,
    /// Whether each change keeps the document before and after it, for [`Operation::Watch`].
    pub change_images: bool,
    /// The key that spreads documents over shards. It has no effect outside a sharded cluster.
    pub shard_key: Option<RawDocumentBuf>,
    /// It is fixed when the collection is created.
    pub kind: CollectionKind,
    #[doc(hidden)]
    pub extras: Box<Extras>,
}

/// The options of a collection that no model can declare. Only `serve` sets them, on the memory engine.
/// Each is as its client gave it, or `None` for MongoDB's default.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extras {
    /// The `validationLevel`, which says which writes the validator checks.
    pub level: Option<String>,
    /// The `validationAction`, which says whether a write that fails the check is refused.
    pub action: Option<String>,
    /// The name of a clustered collection's index. It is fixed when the collection is created.
    pub index_name: Option<String>,
}

/// How a collection keeps its documents.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum CollectionKind {
    /// In the usual way.
    #[default]
    Plain,
    /// An insert deletes the oldest documents until the rest are within both limits.
    Capped {
        /// Of all its documents together.
        bytes: u64,
        /// How many it has at most.
        documents: Option<u64>,
    },
    /// In the order of their `_id`s, which then need no index of their own.
    Clustered,
    /// As measurements, packed together by their source and their time.
    TimeSeries {
        /// The field that has the time.
        time: String,
        /// The field that says what was measured.
        meta: Option<String>,
        /// `seconds`, `minutes` or `hours`.
        granularity: String,
        /// How long after its time a measurement is deleted, in whole seconds.
        expire_after: Option<Duration>,
    },
}

//! Where and how the operations of one command run.

use std::sync::Arc;

use atomdoc_core::{
    Error, Options, Result,
    backend::{Backend, Description, Intent, Operation, Reply, Request, Transaction},
};
use bson::{DateTime, RawBson, RawDocument};

use crate::{peer::Peer, service::Service};

const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub service: &'a Service,
    pub peer: &'a Arc<Peer>,
    pub database: &'a dyn Backend,
    /// Empty if the command names none.
    pub collection: &'a str,
    pub options: &'a Options,
    /// The id of the client's session.
    pub session: Option<&'a RawDocument>,
    pub transaction: Option<&'a Transaction>,
}

impl<'a> Call<'a> {
    pub async fn run(self, operation: &Operation) -> Result<Reply> {
        self.run_as(Intent::Other, operation).await
    }

    pub async fn run_as(self, intent: Intent, operation: &Operation) -> Result<Reply> {
        let Self { database, collection, options, transaction, .. } = self;
        // mongodump reads a time series from its buckets. The engine has none, so the dump would be
        // empty.
        if collection.starts_with("system.buckets.") {
            return Err(Error::unsupported("the buckets of a time series"));
        }
        // The engine would refuse each write of a batch in turn, and quote the name every time.
        if collection.len() > MAX_NAME_BYTES {
            return Err(Error::server(73, "the name of the collection is too long"));
        }
        database.execute(Request { collection, operation, options, transaction, intent }).await
    }

    /// The same call on another collection, perhaps of another database.
    pub fn on(self, database: &'a dyn Backend, collection: &'a str) -> Self {
        Self { database, collection, ..self }
    }

    /// The same call outside its transaction, since a transaction cannot read the schema.
    pub fn outside(self) -> Self {
        Self { transaction: None, ..self }
    }

    pub async fn describe(self) -> Result<Option<Description>> {
        self.run(&Operation::Describe).await?.into_description()
    }

    /// As [`describe`](Self::describe), for a collection that must exist.
    pub async fn existing(self) -> Result<Description> {
        let missing = || Error::server(26, format!("ns does not exist: {}", self.namespace()));
        self.describe().await?.ok_or_else(missing)
    }

    pub fn namespace(self) -> String {
        format!("{}.{}", self.database.name(), self.collection)
    }

    pub fn now(self) -> DateTime {
        self.database.environment().now()
    }
}

/// A count as MongoDB gives it: an int where that is enough.
pub fn count(count: impl TryInto<i64>) -> RawBson {
    let count = count.try_into().unwrap_or(i64::MAX);
    i32::try_from(count).map_or(RawBson::Int64(count), RawBson::Int32)
}

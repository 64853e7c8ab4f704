//! The stored record of migrations:
//! `{_id: "migrations", applied: [{name, at}], lock: {owner, until}}`.
//!
//! It is one document, so that recording a migration and holding the lock are one atomic step.
//! Every time in it is the database's own, so the clocks of the processes do not matter.

use std::time::Duration;

use bson::{RawBson, RawDocumentBuf, oid::ObjectId, rawdoc};
use serde::Deserialize;

use crate::{
    backend::{
        Change, FindAndModify, Intent, Operation, Options, Query, ReadConcern, ReadPreference,
        WriteConcern,
    },
    database::{Call, Database},
    error::Result,
    value::{decode_document, raw},
};

const ID: &str = "migrations";

/// One runner's view of the record.
pub(super) struct Ledger {
    database: Database,
    collection: String,
    owner: ObjectId,
    lease_millis: i64,
}

#[derive(Default, Deserialize)]
struct Stored {
    #[serde(default)]
    applied: Vec<Applied>,
    lock: Option<Lock>,
}

#[derive(Deserialize)]
struct Applied {
    name: String,
}

#[derive(Deserialize)]
struct Lock {
    owner: ObjectId,
}

impl Stored {
    fn read(document: Option<RawDocumentBuf>) -> Result<Self> {
        document.map_or_else(|| Ok(Self::default()), |document| decode_document(&document))
    }

    fn names(self) -> Vec<String> {
        self.applied.into_iter().map(|applied| applied.name).collect()
    }
}

impl Ledger {
    pub(super) fn new(database: &Database, collection: &str, lease: Duration) -> Self {
        Self {
            owner: database.new_id(),
            database: database.clone(),
            collection: collection.to_owned(),
            lease_millis: lease.as_micros().div_ceil(1000) as i64,
        }
    }

    /// A failover must not undo a lock or a record, whatever the handle's own concerns are.
    fn call(&self) -> Call<'_> {
        let options = Options {
            write_concern: Some(WriteConcern::Majority),
            read_concern: Some(ReadConcern::Majority),
            read_preference: Some(ReadPreference::Primary),
            ..self.database.options
        };
        self.database.call(&self.collection, options).outside()
    }

    pub(super) async fn applied(&self) -> Result<Vec<String>> {
        let query = Query::from(rawdoc! { "_id": ID });
        let stored = self.call().first(query.into(), Intent::Other).await?;
        Stored::read(stored).map(Stored::names)
    }

    /// Takes the lock if it is free or has expired, and then gives what has been applied.
    pub(super) async fn lock(&self) -> Result<Option<Vec<String>>> {
        // A missing field is less than any date.
        let is_free = rawdoc! { "$lte": ["$lock.until", "$$NOW"] };
        let fields = rawdoc! { "lock": { "$cond": [is_free, self.new_lock(), "$lock"] } };
        let stored = Stored::read(self.set(rawdoc! { "_id": ID }, fields, true).await?)?;
        let is_ours = stored.lock.as_ref().is_some_and(|lock| lock.owner == self.owner);
        Ok(is_ours.then(|| stored.names()))
    }

    pub(super) async fn renew(&self) -> Result<bool> {
        self.set_if_locked("lock", self.new_lock().into()).await
    }

    pub(super) async fn record(&self, name: &str) -> Result<bool> {
        let entry = rawdoc! { "name": { "$literal": name }, "at": "$$NOW" };
        let applied = rawdoc! { "$concatArrays": [{ "$ifNull": ["$applied", []] }, [entry]] };
        self.set_if_locked("applied", applied.into()).await
    }

    pub(super) async fn unlock(&self) -> Result<bool> {
        self.set_if_locked("lock", "$$REMOVE".into()).await
    }

    fn new_lock(&self) -> RawDocumentBuf {
        rawdoc! { "owner": self.owner, "until": { "$add": ["$$NOW", self.lease_millis] } }
    }

    /// Says whether this runner still had the lock.
    async fn set_if_locked(&self, field: &str, value: RawBson) -> Result<bool> {
        let ours = rawdoc! { "_id": ID, "lock.owner": self.owner };
        let fields = raw::single(field, value.as_raw_bson_ref())?;
        Ok(self.set(ours, fields, false).await?.is_some())
    }

    async fn set(
        &self,
        filter: RawDocumentBuf,
        fields: RawDocumentBuf,
        upsert: bool,
    ) -> Result<Option<RawDocumentBuf>> {
        let operation = Operation::FindAndModify(FindAndModify {
            query: filter.into(),
            change: Some(Change::Pipeline(vec![rawdoc! { "$set": fields }])),
            upsert,
            return_after: true,
            projection: None,
        });
        self.call().run(&operation).await?.into_document()
    }
}

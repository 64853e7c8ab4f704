//! The shared state of an engine: what is committed, and who holds what.
//!
//! What always holds:
//! - A transaction reads and writes its own copy of the catalog, taken at its first operation.
//!   A commit replays its edits on the committed catalog, all under one lock.
//! - Each record that it changes and each unique key that it adds is *claimed*, and so the replay
//!   cannot fail. A claim that another transaction holds, or that was written since the snapshot,
//!   is a write conflict. A write outside a transaction waits for a held claim instead.
//! - The indexes and settings of a collection do not change while a transaction uses it.
//! - One counter orders snapshots, writes, records and epochs.

mod claims;
mod feed;
mod schema;
mod staging;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Duration,
};

use atomdoc_core::{Error, Result};
use bson::DateTime;
pub use feed::{Change, End, Entry, Feed, Notice};
pub use schema::Reservation;
pub use staging::{Receipt, until_stored};
use tokio::sync::Notify;
pub use writer::Writer;

use self::{
    claims::{Claim, Claims},
    feed::Feeds,
    staging::Staging,
};
use crate::storage::{Catalog, Edit, Namespace};

/// How long a transaction may stay open, as on a server with default settings.
pub const LIFETIME_MILLIS: i64 = 60_000;

/// Names a transaction by the moment of its snapshot.
pub type TransactionId = u64;

/// Why a write did not finish.
pub enum Halt {
    Failed(Error),
    /// It must wait for a transaction to end, and then start again.
    Blocked,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Default)]
pub struct State {
    catalog: Catalog,
    /// Only with a file.
    staging: Option<Staging>,
    /// Wakes blocked writes, in the order in which they began to wait, when a transaction ends.
    pub released: Arc<Notify>,
    sequence: u64,
    open: BTreeMap<TransactionId, Open>,
    claims: Claims,
    feeds: Feeds,
    /// The collections whose change of schema waits for transactions, while the caller still waits.
    altering: Vec<Weak<Namespace<'static>>>,
}

struct Open {
    catalog: Catalog,
    deadline: i64,
    /// Each collection that it has read or written, with its edits there.
    used: Vec<(Namespace<'static>, Vec<Edit>)>,
    /// The collections that it created, whose edits replay on an empty one.
    created: BTreeSet<Namespace<'static>>,
    claims: Vec<Claim>,
}

impl Open {
    /// `None` if it has not used the collection.
    fn edits(&self, name: &Namespace<'_>) -> Option<&[Edit]> {
        self.used.iter().rfind(|(used, _)| used == name).map(|(_, edits)| &edits[..])
    }
}

impl State {
    /// The committed data alone.
    pub fn fork(&self) -> Self {
        Self { catalog: self.visible().clone(), sequence: self.sequence, ..Self::default() }
    }

    pub fn begin(&mut self, now: DateTime) -> TransactionId {
        let id = self.next();
        let open = Open {
            catalog: self.catalog.clone(),
            deadline: now.timestamp_millis().saturating_add(LIFETIME_MILLIS),
            used: Vec::new(),
            created: BTreeSet::new(),
            claims: Vec::new(),
        };
        self.open.insert(id, open);
        id
    }

    /// What the transaction sees, now that it uses this collection.
    pub fn enter(&mut self, id: TransactionId, collection: &Namespace<'_>) -> Result<&Catalog> {
        let open = self.open.get_mut(&id).ok_or_else(no_such_transaction)?;
        if open.edits(collection).is_none() {
            if self.altering.iter().filter_map(Weak::upgrade).any(|name| *name == *collection) {
                let message = format!("the schema of `{collection}` is waiting to change");
                return Err(Error::server(24, message).transient());
            }
            open.used.push((collection.owned(), Vec::new()));
        }
        Ok(&open.catalog)
    }

    pub fn commit(&mut self, id: TransactionId, now: DateTime) -> Result<Option<Receipt>> {
        let open = self.open.remove(&id).ok_or_else(no_such_transaction)?;
        let is_beaten = open.created.iter().any(|name| self.catalog.get(name).is_some());
        let written = (!is_beaten).then(|| self.next());
        self.release(open.claims, written);
        if is_beaten {
            return Err(write_conflict());
        } else if open.created.is_empty() && open.used.iter().all(|(_, it)| it.is_empty()) {
            return Ok(None);
        }
        for name in &open.created {
            if let Some(collection) = open.catalog.get(name) {
                self.catalog.insert(name, collection.emptied());
            }
        }
        // Dropping the snapshot first saves the replay from copying the nodes that it shares.
        drop(open.catalog);
        for (name, edits) in open.used {
            edits.into_iter().for_each(|edit| self.publish(&name, edit, now));
        }
        Ok(self.receipt())
    }

    /// Does nothing if the transaction has ended.
    pub fn abort(&mut self, id: TransactionId) {
        if let Some(open) = self.open.remove(&id) {
            self.release(open.claims, None);
        }
    }

    /// Aborts every transaction, ends every change stream, and lets go of the file.
    pub fn close(&mut self) -> Option<Receipt> {
        self.abort_all();
        self.feeds.close();
        self.close_file()
    }

    /// Aborts the transactions that are too old.
    pub fn expire(&mut self, now: DateTime) {
        while let Some((&id, oldest)) = self.open.first_key_value()
            && oldest.deadline <= now.timestamp_millis()
        {
            self.abort(id);
        }
    }

    /// How long until the next transaction expires.
    pub fn patience(&self, now: DateTime) -> Duration {
        let deadline = self.open.values().next().map_or(0, |oldest| oldest.deadline);
        Duration::from_millis(deadline.saturating_sub(now.timestamp_millis()).max(1) as u64)
    }

    /// Deletes what has outlived a TTL index. What a transaction holds is left for the next sweep.
    pub fn sweep(&mut self, now: DateTime) -> Option<Receipt> {
        for (name, collection) in self.catalog.clone().collections() {
            for record in collection.expired(now) {
                Writer::outside(self, &name, now).delete(record).ok();
            }
        }
        self.receipt()
    }

    /// The history of a collection that keeps one.
    pub fn feed(&mut self, name: &Namespace<'_>) -> Option<Arc<Feed>> {
        let keeps_images = self.visible().get(name)?.rules.settings.change_images;
        keeps_images.then(|| {
            let number = self.next();
            self.feeds.of(name, number)
        })
    }

    /// The history of the whole engine.
    pub fn history(&mut self) -> Arc<Feed<Entry>> {
        let number = self.next();
        self.feeds.of_all(number)
    }

    /// Applies an edit to the committed catalog.
    fn publish(&mut self, name: &Namespace<'_>, edit: Edit, now: DateTime) {
        let Some(collection) = self.catalog.get_mut(name) else { return };
        // With a file, the first watcher may arrive between this edit and its announcement.
        let is_wanted = self.staging.is_some() || self.feeds.has(name);
        let keeps_images = collection.rules.settings.change_images;
        let change = is_wanted.then(|| Change::new(&edit, keeps_images, now));
        collection.apply(edit);
        if let Some(change) = change {
            self.announce(name, Notice::Changed(change));
        }
    }

    fn abort_all(&mut self) {
        while let Some(&id) = self.open.keys().next() {
            self.abort(id);
        }
    }

    fn release(&mut self, claims: Vec<Claim>, written: Option<u64>) {
        self.claims.release(claims, written, self.open.keys().next().copied());
        self.released.notify_waiters();
    }

    fn next(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }
}

fn no_such_transaction() -> Error {
    Error::server(251, "the transaction has been aborted").transient()
}

fn write_conflict() -> Error {
    Error::server(112, "another operation wrote the same data").transient()
}

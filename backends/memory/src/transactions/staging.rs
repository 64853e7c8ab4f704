//! Commits that a file does not have yet.
//!
//! Writers go on changing the committed catalog while its last state is being stored, and so share
//! the next sync. What always holds:
//! - Reads and change streams see only what is stored.
//! - A write is answered, and a transaction starts, only once all that it can have seen is stored.
//! - If storing fails, everything since the stored catalog is undone.

#![cfg_attr(not(feature = "file"), expect(dead_code))]

use std::{
    mem::take,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
};

use atomdoc_core::{Error, Result};
use tokio::sync::watch;

use super::{State, feed::Notice};
use crate::storage::{Catalog, Namespace};

pub(super) struct Staging {
    stored: Catalog,
    /// For the next batch.
    notices: Vec<(Namespace<'static>, Notice)>,
    next: Receipt,
    /// Settled once the file is free for others.
    closed: Receipt,
    is_closing: bool,
    alarm: SyncSender<()>,
}

/// Everything that was committed up to one moment.
pub struct Batch {
    pub catalog: Catalog,
    pub is_last: bool,
    notices: Vec<(Namespace<'static>, Notice)>,
    receipt: Receipt,
}

/// Tells how storing went, once that is known.
#[derive(Clone, Default)]
pub struct Receipt(watch::Sender<Option<Result<()>>>);

/// Ready at once without a receipt.
pub async fn until_stored(receipt: &Option<Receipt>) -> Result<()> {
    let Some(Receipt(sender)) = receipt else { return Ok(()) };
    let mut changes = sender.subscribe();
    // Boxed, so that the operations of an engine without a file do not carry it.
    let outcome = Box::pin(changes.wait_for(Option::is_some)).await;
    outcome.ok().and_then(|it| it.clone()).unwrap_or_else(|| Err(Error::closed()))
}

impl Receipt {
    fn settle(&self, outcome: Result<()>) {
        self.0.send_replace(Some(outcome));
    }
}

impl State {
    /// What those outside a transaction read.
    pub fn visible(&self) -> &Catalog {
        self.staging.as_ref().map_or(&self.catalog, |staging| &staging.stored)
    }

    /// Asks for what is committed to be stored. `None` if there is nothing to wait for.
    pub fn receipt(&self) -> Option<Receipt> {
        let staging = self.staging.as_ref().filter(|it| !it.stored.is(&self.catalog))?;
        _ = staging.alarm.try_send(());
        Some(staging.next.clone())
    }

    /// Tells the collection's watchers, as soon as they may know.
    pub(super) fn announce(&mut self, name: &Namespace<'_>, notice: Notice) {
        match &mut self.staging {
            Some(staging) => staging.notices.push((name.owned(), notice)),
            None => self.feeds.tell(name, notice),
        }
    }

    pub(super) fn close_file(&mut self) -> Option<Receipt> {
        let staging = self.staging.as_mut()?;
        staging.is_closing = true;
        _ = staging.alarm.try_send(());
        Some(staging.closed.clone())
    }
}

/// The methods for the thread that writes the file.
impl State {
    /// Starts from a stored catalog. The receiver wakes when there is a batch to take.
    pub fn staged(stored: Catalog, sequence: u64, run: u64) -> (Self, Receiver<()>) {
        let (alarm, alarms) = sync_channel(1);
        let (notices, next, closed, is_closing) = Default::default();
        let mut state = Self { catalog: stored.clone(), sequence, ..Self::default() };
        state.staging = Some(Staging { stored, notices, next, closed, is_closing, alarm });
        state.feeds.run = run;
        (state, alarms)
    }

    pub fn take_batch(&mut self) -> Option<Batch> {
        let Staging { notices, next, is_closing, .. } = self.staging.as_mut()?;
        let (catalog, is_last) = (self.catalog.clone(), *is_closing);
        Some(Batch { catalog, is_last, notices: take(notices), receipt: take(next) })
    }

    /// Publishes a batch that is stored, or else undoes it with all that came after it.
    pub fn settle(&mut self, batch: Batch, outcome: Result<()>) {
        let Some(staging) = &mut self.staging else { return };
        if outcome.is_ok() {
            staging.stored = batch.catalog;
            batch.notices.into_iter().for_each(|(name, notice)| self.feeds.tell(&name, notice));
        } else {
            self.catalog = staging.stored.clone();
            staging.notices.clear();
            take(&mut staging.next).settle(outcome.clone());
            self.abort_all();
        }
        batch.receipt.settle(outcome);
    }

    /// After the last batch. A write that comes too late for it fails.
    pub fn note_closed(&self) {
        if let Some(staging) = &self.staging {
            staging.next.settle(Err(Error::closed()));
            staging.closed.settle(Ok(()));
        }
    }
}

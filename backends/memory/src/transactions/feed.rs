//! The committed changes of each collection, for those who watch it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use atomdoc_core::{Error, Result};
use bson::DateTime;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    storage::{Edit, Namespace},
    values::Stored,
};

/// How much history is kept. The oldest changes go first, as they do from a server's oplog.
const MAX_HISTORY_BYTES: usize = 128 << 20;

/// History starts with a collection's first watcher, because nobody has a token from before that.
#[derive(Default)]
pub(super) struct Feeds {
    open: BTreeMap<Namespace<'static>, Arc<Feed>>,
    /// Keeps these ids apart from those that earlier runs on the same file gave.
    pub run: u64,
}

pub(super) enum Notice {
    Changed(Change),
    Ended(End),
}

impl Feeds {
    pub fn has(&self, name: &Namespace<'_>) -> bool {
        self.open.contains_key(name)
    }

    /// Starts the feed with this number if there is none.
    pub fn of(&mut self, name: &Namespace<'_>, number: u64) -> Arc<Feed> {
        let id = self.run.wrapping_add(number);
        let new = || Arc::new(Feed { id, history: Mutex::default(), grown: Notify::new() });
        self.open.entry(name.owned()).or_insert_with(new).clone()
    }

    pub fn tell(&mut self, name: &Namespace<'_>, notice: Notice) {
        match notice {
            Notice::Changed(change) => _ = self.open.get(name).map(|feed| feed.record(change)),
            Notice::Ended(end) => _ = self.open.remove(&name.owned()).map(|feed| feed.end(end)),
        }
    }

    pub fn close(&self) {
        self.open.values().for_each(|feed| feed.end(End::Closed));
    }
}

/// A bounded history. A *position* counts the changes since it began.
pub struct Feed {
    pub id: u64,
    history: Mutex<History>,
    grown: Notify,
}

#[derive(Default)]
struct History {
    changes: VecDeque<Change>,
    forgotten: u64,
    bytes: usize,
    end: Option<End>,
}

#[derive(Clone)]
pub struct Change {
    pub before: Option<Stored>,
    pub after: Option<Stored>,
    pub is_replacement: bool,
    pub time: DateTime,
}

/// Why no more changes will come.
#[derive(Clone, Copy)]
pub enum End {
    Dropped,
    Disabled,
    Closed,
}

impl Feed {
    /// The position of the next change.
    pub fn head(&self) -> u64 {
        let history = self.history.lock();
        history.forgotten + history.changes.len() as u64
    }

    /// Fails if changes from this position on have been forgotten.
    pub fn check(&self, position: u64) -> Result<()> {
        self.history.lock().offset(position).map(drop)
    }

    /// Up to `limit` changes from the position on, as soon as there is one, or else the end.
    pub async fn read(&self, position: u64, limit: usize) -> Result<Result<Vec<Change>, End>> {
        loop {
            let grown = self.grown.notified();
            {
                let history = self.history.lock();
                let unread = history.changes.range(history.offset(position)?..);
                match history.end {
                    _ if unread.len() > 0 => return Ok(Ok(unread.take(limit).cloned().collect())),
                    Some(end) => return Ok(Err(end)),
                    None => {}
                }
            }
            grown.await;
        }
    }

    fn record(&self, change: Change) {
        let mut history = self.history.lock();
        history.bytes += change.bytes();
        history.changes.push_back(change);
        while history.bytes > MAX_HISTORY_BYTES
            && let Some(oldest) = history.changes.pop_front()
        {
            history.bytes -= oldest.bytes();
            history.forgotten += 1;
        }
        self.grown.notify_waiters();
    }

    fn end(&self, end: End) {
        self.history.lock().end = Some(end);
        self.grown.notify_waiters();
    }
}

impl History {
    fn offset(&self, position: u64) -> Result<usize> {
        let offset = position.checked_sub(self.forgotten).map(|offset| offset as usize);
        offset.ok_or_else(|| Error::server(286, "the changes to resume from are no longer kept"))
    }
}

impl Change {
    pub(super) fn new(edit: &Edit, time: DateTime) -> Self {
        let (before, after) = (edit.old.clone(), edit.new.clone());
        Self { before, after, is_replacement: edit.is_replacement, time }
    }

    fn bytes(&self) -> usize {
        let images = self.before.iter().chain(&self.after);
        size_of::<Self>() + images.map(|image| image.doc().bytes().len()).sum::<usize>()
    }
}

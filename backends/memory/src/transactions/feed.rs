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
    /// Of every collection, whether or not it keeps images.
    all: Option<Arc<Feed<Entry>>>,
    /// Keeps these ids apart from those that earlier runs on the same file gave.
    pub run: u64,
}

#[derive(Clone)]
pub enum Notice {
    Changed(Change),
    Ended(End),
    Renamed(Namespace<'static>),
    /// Its namespace has an empty collection name.
    DatabaseDropped,
}

/// What happened, and where.
pub type Entry = (Namespace<'static>, Notice);

impl Feeds {
    pub fn has(&self, name: &Namespace<'_>) -> bool {
        self.all.is_some() || self.open.contains_key(name)
    }

    /// Starts the feed with this number if there is none.
    pub fn of(&mut self, name: &Namespace<'_>, number: u64) -> Arc<Feed> {
        let new = || Feed::new(self.run.wrapping_add(number));
        self.open.entry(name.owned()).or_insert_with(new).clone()
    }

    /// As [`Feeds::of`], for the feed of everything.
    pub fn of_all(&mut self, number: u64) -> Arc<Feed<Entry>> {
        self.all.get_or_insert_with(|| Feed::new(self.run.wrapping_add(number))).clone()
    }

    pub fn tell(&mut self, name: &Namespace<'_>, notice: Notice) {
        let bytes = if let Notice::Changed(change) = &notice { change.bytes() } else { 0 };
        if let Some(all) = &self.all {
            all.record((name.owned(), notice.clone()), bytes);
        }
        match notice {
            Notice::Changed(change) => _ = self.open.get(name).map(|it| it.record(change, bytes)),
            Notice::Ended(end) => self.end(name, end),
            Notice::Renamed(to) => {
                [name, &to].into_iter().for_each(|it| self.end(it, End::Dropped))
            }
            Notice::DatabaseDropped => {}
        }
    }

    pub fn close(&self) {
        self.open.values().for_each(|feed| feed.end(End::Closed));
        self.all.iter().for_each(|feed| feed.end(End::Closed));
    }

    fn end(&mut self, name: &Namespace<'_>, end: End) {
        if let Some(feed) = self.open.remove(&name.owned()) {
            feed.end(end);
        }
    }
}

/// A bounded history. A *position* counts the changes since it began.
pub struct Feed<T = Change> {
    pub id: u64,
    history: Mutex<History<T>>,
    grown: Notify,
}

struct History<T> {
    /// Each with its size.
    changes: VecDeque<(T, usize)>,
    forgotten: u64,
    bytes: usize,
    end: Option<End>,
}

#[derive(Clone)]
pub struct Change {
    pub before: Option<Stored>,
    pub after: Option<Stored>,
    pub is_replacement: bool,
    /// Whether the collection asked for `before` and `after` to be kept.
    pub keeps_images: bool,
    pub time: DateTime,
}

/// Why no more changes will come.
#[derive(Clone, Copy)]
pub enum End {
    Dropped,
    Disabled,
    Closed,
}

impl<T: Clone> Feed<T> {
    fn new(id: u64) -> Arc<Self> {
        let history = History { changes: VecDeque::new(), forgotten: 0, bytes: 0, end: None };
        Arc::new(Self { id, history: history.into(), grown: Notify::new() })
    }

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
    pub async fn read(&self, position: u64, limit: usize) -> Result<Result<Vec<T>, End>> {
        loop {
            let grown = self.grown.notified();
            {
                let history = self.history.lock();
                let unread = history.changes.range(history.offset(position)?..).map(|it| &it.0);
                match history.end {
                    _ if unread.len() > 0 => return Ok(Ok(unread.take(limit).cloned().collect())),
                    Some(end) => return Ok(Err(end)),
                    None => {}
                }
            }
            grown.await;
        }
    }

    fn record(&self, change: T, documents_bytes: usize) {
        let mut history = self.history.lock();
        let bytes = size_of::<T>() + documents_bytes;
        history.bytes += bytes;
        history.changes.push_back((change, bytes));
        while history.bytes > MAX_HISTORY_BYTES
            && let Some((_, oldest)) = history.changes.pop_front()
        {
            history.bytes -= oldest;
            history.forgotten += 1;
        }
        self.grown.notify_waiters();
    }

    fn end(&self, end: End) {
        self.history.lock().end = Some(end);
        self.grown.notify_waiters();
    }
}

impl<T> History<T> {
    fn offset(&self, position: u64) -> Result<usize> {
        let offset = position.checked_sub(self.forgotten).map(|offset| offset as usize);
        offset.ok_or_else(|| Error::server(286, "the changes to resume from are no longer kept"))
    }
}

impl Change {
    pub(super) fn new(edit: &Edit, keeps_images: bool, time: DateTime) -> Self {
        let (before, after) = (edit.old.clone(), edit.new.clone());
        Self { before, after, is_replacement: edit.is_replacement, keeps_images, time }
    }

    fn bytes(&self) -> usize {
        let images = self.before.iter().chain(&self.after);
        images.map(|image| image.doc().bytes().len()).sum()
    }
}

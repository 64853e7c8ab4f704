//! The committed changes of one collection, for those who watch it.

use std::collections::VecDeque;

use atomdoc_core::{Error, Result};
use bson::DateTime;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{storage::Edit, values::Stored};

/// How much history is kept. The oldest changes go first, as they do from a server's oplog.
const MAX_HISTORY_BYTES: usize = 128 << 20;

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
    pub fn new(id: u64) -> Self {
        Self { id, history: Mutex::default(), grown: Notify::new() }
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

    pub(super) fn record(&self, edit: &Edit, time: DateTime) {
        let (before, after) = (edit.old.clone(), edit.new.clone());
        let change = Change { before, after, is_replacement: edit.is_replacement, time };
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

    pub(super) fn end(&self, end: End) {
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
    fn bytes(&self) -> usize {
        let images = self.before.iter().chain(&self.after);
        size_of::<Self>() + images.map(|image| image.doc().bytes().len()).sum::<usize>()
    }
}

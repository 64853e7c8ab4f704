//! Queues for documents that several calls of this client compete for. After a conflict, a call
//! waits here for its *turn*, instead of colliding on the server again.
//!
//! The queues only save retries: versions and transactions keep the data right without them. So if
//! a queue stops moving, as it does behind a future that is no longer polled, a call goes on
//! without its turn.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bson::RawDocumentBuf;
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::Call;
use crate::error::{Error, Result};

/// A queue that has not moved for this long is given up.
const PATIENCE: Duration = Duration::from_millis(250);

/// How many documents one transaction queues for at most. After that it takes its chance on the
/// server, because a body may write other documents on each attempt.
const YIELDING_ATTEMPTS: usize = 8;

/// The hash of a document's collection and key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target(u64);

/// The queues of one client. A document has one only while some call has its turn or waits for it.
#[derive(Default)]
pub(super) struct Turns {
    queues: Mutex<HashMap<Target, Arc<Queue>>>,
    clock: AtomicU64,
}

/// Tells which of two things in one client began first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Moment(u64);

#[derive(Default)]
struct Queue {
    first: Arc<tokio::sync::Mutex<Option<Left>>>,
    moves: AtomicU64,
}

/// The document as the previous call stored it. The next call starts from it, and saves a read.
struct Left {
    filter: RawDocumentBuf,
    document: RawDocumentBuf,
    sent: Moment,
}

/// A place in a queue. Dropping it lets the next call go.
pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    target: Target,
    queue: Option<Arc<Queue>>,
    first: Option<OwnedMutexGuard<Option<Left>>>,
}

impl Turns {
    fn has_queue(&self, target: Target) -> bool {
        self.queues.lock().contains_key(&target)
    }

    async fn take(&self, target: Target) -> Turn<'_> {
        let queue = self.queues.lock().entry(target).or_default().clone();
        let mut turn = Turn { turns: self, target, queue: Some(queue), first: None };
        let Some(queue) = &turn.queue else { return turn };
        let mut first = pin!(queue.first.clone().lock_owned());
        let mut seen = None;
        while seen.replace(queue.moves.load(Relaxed)) != Some(queue.moves.load(Relaxed)) {
            if let Ok(first) = timeout(PATIENCE, &mut first).await {
                queue.moves.fetch_add(1, Relaxed);
                turn.first = Some(first);
                return turn;
            }
        }
        self.queues.lock().retain(|_, known| !Arc::ptr_eq(known, queue));
        turn
    }
}

impl Turn<'_> {
    /// Leaves the next call the document that the filter now matches, as a request gave it that was
    /// `sent` then.
    pub(crate) fn leave(&mut self, filter: RawDocumentBuf, document: RawDocumentBuf, sent: Moment) {
        if let Some(first) = &mut self.first {
            **first = Some(Left { filter, document, sent });
        }
    }

    /// What the previous call left for this very filter, if a read by a call that `began` then could
    /// have given the same. An older one could lack a write that the caller has already seen.
    pub(crate) fn left(
        &mut self,
        filter: &RawDocumentBuf,
        began: Moment,
    ) -> Option<RawDocumentBuf> {
        let left = self.first.as_mut()?.take()?;
        (left.filter == *filter && left.sent > began).then_some(left.document)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues.lock();
        (self.first, self.queue) = (None, None);
        if queues.get(&self.target).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(&self.target);
        }
    }
}

/// The documents that the attempts of one transaction have collided on.
#[derive(Default)]
pub(super) struct Claims(Mutex<Claimed>);

#[derive(Default)]
struct Claimed {
    /// The documents to queue for. They are sorted, so that no two transactions wait for each
    /// other.
    contested: BTreeSet<Target>,
    /// What the current attempt wrote last.
    last: Option<Target>,
    has_yielded: bool,
}

impl Claims {
    /// Takes the turns of an attempt, before it begins.
    pub(super) async fn take<'a>(&self, call: &Call<'a>) -> Result<Vec<Turn<'a>>> {
        let (contested, mut turns) = (self.0.lock().contested.clone(), Vec::new());
        for target in contested {
            turns.push(call.turn(target).await?);
        }
        Ok(turns)
    }

    /// Notes that the last document that the attempt wrote is contested. It returns whether the
    /// attempt gave way to a queue here, as opposed to colliding on the server.
    pub(super) fn collided(&self) -> bool {
        let claimed = &mut *self.0.lock();
        claimed.contested.extend(claimed.last.take());
        std::mem::take(&mut claimed.has_yielded)
    }
}

impl<'a> Call<'a> {
    /// Identifies a document. `key` must be the same bytes whenever calls name the document in the
    /// same way.
    pub(crate) fn target(&self, key: &[u8]) -> Target {
        let place = (self.database.name(), self.collection, key);
        Target(BuildHasherDefault::<DefaultHasher>::default().hash_one(place))
    }

    pub(crate) fn moment(&self) -> Moment {
        Moment(self.database.turns.clock.fetch_add(1, Relaxed))
    }

    pub(crate) fn has_queue(&self, target: Target) -> bool {
        self.database.turns.has_queue(target)
    }

    pub(crate) async fn turn(&self, target: Target) -> Result<Turn<'a>> {
        let turns = &self.database.turns;
        self.in_time(false, async { Ok(turns.take(target).await) }).await
    }

    /// Notes that a transaction is about to write the document. If other calls are queuing for it,
    /// this attempt fails with a write conflict, and the next attempt joins the queue.
    pub(crate) fn claim(&self, target: impl FnOnce() -> Option<Target>) -> Result<()> {
        let Some(joined) = &self.joined else { return Ok(()) };
        let (target, mut claimed) = (target(), joined.claims.0.lock());
        if joined.open().is_err() {
            return Ok(());
        }
        claimed.last = target;
        let may_yield = claimed.contested.len() < YIELDING_ATTEMPTS;
        if !target
            .is_some_and(|it| may_yield && !claimed.contested.contains(&it) && self.has_queue(it))
        {
            return Ok(());
        }
        claimed.has_yielded = true;
        let conflict =
            Error::server(112, "another transaction is writing the document").transient();
        joined.fail(&conflict);
        Err(conflict)
    }
}

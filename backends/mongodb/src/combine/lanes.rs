//! The queues, and the tasks that empty them.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use atomdoc_core::{Error, ErrorKind, Options, backend::Operation};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Answer, Kind, MAX_BATCH, share_failure};
use crate::{MongoDb, call::Call};

/// Beyond this many waiting calls a call goes alone, and waits for one of the driver's connections.
const MAX_QUEUE: usize = 16 * MAX_BATCH;

type Caller = oneshot::Sender<Answer>;
type Key<K> = Arc<(String, Options, <K as Kind>::Shape)>;

/// A lane exists only while it has a request in flight.
pub(super) struct Lanes<K: Kind>(Mutex<HashMap<Key<K>, Lane<K>>>);

impl<K: Kind> Default for Lanes<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

struct Lane<K: Kind> {
    alone: usize,
    senders: usize,
    /// How many calls the senders have in flight.
    sent: usize,
    queue: VecDeque<(K::Part, Caller)>,
}

/// Where a call stands in its lane.
pub enum Place {
    /// Counted as in flight until this is dropped.
    Alone {
        _counted: Box<dyn Send>,
    },
    Queued {
        answer: oneshot::Receiver<Answer>,
        writes: bool,
    },
}

impl Place {
    pub async fn answer(&mut self) -> Answer {
        let Self::Queued { answer, writes } = self else { return None };
        answer.await.unwrap_or_else(|_| {
            let message = "the runtime that was sending the write has shut down";
            writes.then(|| Err(Error::new(ErrorKind::OutcomeUnknown, message)))
        })
    }
}

/// A write could wait for a lock of this client's own transaction, and hold up its whole request.
fn must_go_alone<K: Kind>(backend: &MongoDb) -> bool {
    K::WRITES && backend.0.client.has_open_transaction()
}

/// Finds the call a place, unless it cannot share a request.
pub(super) fn enter<K: Kind>(call: Call<'_>, operation: &Operation) -> Option<Place> {
    if must_go_alone::<K>(call.backend) {
        return None;
    }
    let key: Key<K> = Arc::new((call.collection.to_owned(), *call.options, K::shape(operation)?));
    let lanes = &K::lanes(&call.backend.0.combiners).0;
    let empty = || Lane { alone: 0, senders: 0, sent: 0, queue: VecDeque::new() };
    let request =
        |role| InFlight::<K> { backend: call.backend.clone(), key: key.clone(), role, calls: 0 };
    {
        let mut lanes = lanes.lock();
        let lane = lanes.entry(key.clone()).or_insert_with(empty);
        if lane.alone + lane.sent + lane.queue.len() < K::ALONE {
            lane.alone += 1;
            return Some(Place::Alone { _counted: Box::new(request(Role::Alone)) });
        }
        if lane.queue.len() >= MAX_QUEUE {
            return None;
        }
    }
    // Made outside the lock, since it copies and checks the call.
    let part = K::part(call, operation)?;
    let (sender, answer) = oneshot::channel();
    let mut lanes = lanes.lock();
    let lane = lanes.entry(key.clone()).or_insert_with(empty);
    lane.queue.push_back((part, sender));
    if lane.senders < K::SHARED {
        lane.senders += 1;
        drop(lanes);
        tokio::spawn(request(Role::Sender).send_queued());
    }
    Some(Place::Queued { answer, writes: K::WRITES })
}

#[derive(PartialEq)]
enum Role {
    Alone,
    Sender,
    /// A sender that found the queue empty, and left under that same lock.
    Retired,
}

/// One of the requests that a lane counts.
struct InFlight<K: Kind> {
    backend: MongoDb,
    key: Key<K>,
    role: Role,
    /// How many calls a sender last took.
    calls: usize,
}

impl<K: Kind> InFlight<K> {
    async fn send_queued(mut self) {
        while let Some((parts, callers)) = self.take_batch() {
            let (collection, options, shape) = &*self.key;
            if must_go_alone::<K>(&self.backend) {
                callers.into_iter().for_each(|caller| _ = caller.send(None));
                continue;
            }
            match K::send(Call::plain(&self.backend, collection, options), shape, parts).await {
                Ok(answers) => {
                    callers.into_iter().zip(answers).for_each(|(to, answer)| _ = to.send(answer));
                }
                Err(error) => callers.into_iter().for_each(|to| _ = to.send(share_failure(&error))),
            }
            // Lets the callers that were just answered queue their next calls.
            tokio::task::yield_now().await;
        }
    }

    /// The next calls whose callers still wait. If there are none, the sender retires.
    fn take_batch(&mut self) -> Option<(Vec<K::Part>, Vec<Caller>)> {
        let mut lanes = K::lanes(&self.backend.0.combiners).0.lock();
        let Lane { queue, sent, .. } = lanes.get_mut(&self.key)?;
        let waiting = std::iter::from_fn(|| queue.pop_front()).filter(|(_, to)| !to.is_closed());
        let (parts, callers): (Vec<_>, Vec<_>) = waiting.take(MAX_BATCH).unzip();
        *sent = *sent - self.calls + parts.len();
        self.calls = parts.len();
        if parts.is_empty() {
            self.leave(&mut lanes);
            self.role = Role::Retired;
            return None;
        }
        Some((parts, callers))
    }

    fn leave(&self, lanes: &mut HashMap<Key<K>, Lane<K>>) {
        let Some(lane) = lanes.get_mut(&self.key) else { return };
        *(if self.role == Role::Alone { &mut lane.alone } else { &mut lane.senders }) -= 1;
        lane.sent -= self.calls;
        if lane.senders == 0 {
            // Calls are left only if the sender's runtime shut down under it.
            lane.queue.drain(..).for_each(|(_, caller)| _ = caller.send(None));
            if lane.alone == 0 {
                lanes.remove(&self.key);
            }
        }
    }
}

impl<K: Kind> Drop for InFlight<K> {
    fn drop(&mut self) {
        if self.role != Role::Retired {
            self.leave(&mut K::lanes(&self.backend.0.combiners).0.lock());
        }
    }
}

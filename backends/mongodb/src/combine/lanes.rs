//! The queues, and the tasks that empty them.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use atomdoc_core::{Options, Result, backend::Operation};
use parking_lot::Mutex;
use tokio::{runtime, sync::oneshot, task::yield_now, time::timeout};

use super::{Answer, Kind, MAX_BATCH, share_failure};
use crate::{MongoDb, attempts::Sent, call::Call, errors::Effect, task::runtime_ended};

/// A shared request is overdue after this long, or after four times as long as the last one took.
const PATIENCE: Duration = Duration::from_millis(250);

/// The longest that a sender waits for the callers that it has answered to run. Otherwise those that
/// call again would just miss each request, and wait for two.
const GATHERING: Duration = Duration::from_micros(200);

/// Fewer queued calls than this wait for the shared request in flight, and start no second one.
const WORTH_A_REQUEST: usize = 16;

/// If no read is answered sooner, the time goes to the network. Then a read waits for no other's
/// request, as long as there are fewer than `FAR_SENDERS`.
const FAR: Duration = Duration::from_millis(2);
const FAR_SENDERS: usize = 64;

/// Beyond this many waiting calls a call goes alone, and waits for one of the driver's connections.
const MAX_QUEUE: usize = 16 * MAX_BATCH;

/// Comes with each answer of a request. The count tells how many have not been picked up.
type Unread = Arc<()>;
type Caller = oneshot::Sender<(Answer, Unread)>;
/// It has the runtime of the lane's sender, so that one which rests or ends holds up no other's calls.
type Key<K> = Arc<(String, Options, <K as Kind>::Shape, runtime::Id)>;

pub(super) struct Lanes<K: Kind> {
    /// A lane exists only while it has a request in flight.
    open: Mutex<HashMap<Key<K>, Lane<K>>>,
    /// How long the last shared request took.
    last_micros: AtomicU64,
    /// About the least that one of the last hundred took.
    least_micros: AtomicU64,
}

impl<K: Kind> Default for Lanes<K> {
    fn default() -> Self {
        Self { open: Mutex::default(), last_micros: 0.into(), least_micros: 0.into() }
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
        answer: oneshot::Receiver<(Answer, Unread)>,
        writes: bool,
    },
}

/// Waits for the shared request, if the call is queued for one.
pub(super) async fn answer_at(place: &mut Option<Place>) -> Answer {
    let Some(Place::Queued { answer, writes }) = place else { return None };
    let ended = |_| writes.then(|| Err(runtime_ended(Effect::Write(Sent::Once))));
    answer.await.map_or_else(ended, |(answer, _)| answer)
}

/// Finds the call a place, unless it cannot share a request.
pub(super) fn enter<K: Kind>(call: Call<'_>, operation: &Operation) -> Option<Place> {
    let (shape, make_part) = K::parse(operation)?;
    let runtime = call.client().tasks.runtime()?.id();
    let key: Key<K> = Arc::new((call.collection.to_owned(), *call.options, shape, runtime));
    let Lanes { open: lanes, least_micros, .. } = K::lanes(&call.backend.0.combiners);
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
    let part = make_part()?;
    let (sender, answer) = oneshot::channel();
    let mut lanes = lanes.lock();
    let lane = lanes.entry(key.clone()).or_insert_with(empty);
    lane.queue.push_back((part, sender));
    let wants_sender = match !K::WRITES && u128::from(least_micros.load(Relaxed)) > FAR.as_micros()
    {
        true => lane.senders < FAR_SENDERS && lane.queue.len() == 1,
        false => lane.senders < K::SHARED && lane.queue.len() >= WORTH_A_REQUEST,
    };
    if lane.senders == 0 || wants_sender {
        lane.senders += 1;
        drop(lanes);
        call.client().tasks.detach(request(Role::Sender).send_queued());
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

async fn send<K: Kind>(backend: MongoDb, key: Key<K>, parts: Vec<K::Part>) -> Result<Vec<Answer>> {
    /// So that one request which waited for an election does not set the pace.
    const LONGEST: Duration = Duration::from_secs(1);

    let ((collection, options, shape, _), start) = (&*key, Instant::now());
    let answers = K::send(Call::plain(&backend, collection, options), shape, parts).await;
    let micros = start.elapsed().min(LONGEST).as_micros() as u64;
    let Lanes { last_micros, least_micros, .. } = K::lanes(&backend.0.combiners);
    last_micros.store(micros, Relaxed);
    let least = Some(least_micros.load(Relaxed)).filter(|least| *least > 0);
    least_micros.store(least.map_or(micros, |it| micros.min(it + it / 64 + 1)), Relaxed);
    answers
}

fn answer(callers: Vec<Caller>, answers: Result<Vec<Answer>>) -> Unread {
    let answers = answers.unwrap_or_else(|it| callers.iter().map(|_| share_failure(&it)).collect());
    let unread = Unread::default();
    callers.into_iter().zip(answers).for_each(|(to, one)| _ = to.send((one, unread.clone())));
    unread
}

fn send_alone(caller: Caller) {
    _ = caller.send((None, Unread::default()));
}

/// Lets the callers that were just answered queue their next calls.
async fn gather(unread: Unread, longest: Duration) {
    let until = Instant::now() + longest;
    loop {
        let have_run = Arc::strong_count(&unread) == 1;
        yield_now().await;
        if have_run || Instant::now() >= until {
            return;
        }
    }
}

impl<K: Kind> InFlight<K> {
    async fn send_queued(mut self) {
        while let Some((parts, callers)) = self.take_batch() {
            let last_micros = &K::lanes(&self.backend.0.combiners).last_micros;
            let last = Duration::from_micros(last_micros.load(Relaxed));
            let patience = PATIENCE.max(last * 4);
            let mut request = Box::pin(send::<K>(self.backend.clone(), self.key.clone(), parts));
            let tasks = &self.backend.client().tasks;
            // An overdue request may be lost in the network, and must not hold up the queue.
            match timeout(patience, &mut request).await {
                Ok(answers) => gather(answer(callers, answers), GATHERING.min(last / 8)).await,
                Err(_) if K::WRITES => tasks.detach(async { answer(callers, request.await) }),
                Err(_) => {
                    callers.into_iter().for_each(send_alone);
                    // If it was only slow, its time tells the next one how long to wait.
                    tasks.detach(async move { timeout(patience * 20, request).await });
                }
            }
        }
    }

    /// The next calls whose callers still wait. If there are none, the sender retires.
    fn take_batch(&mut self) -> Option<(Vec<K::Part>, Vec<Caller>)> {
        let mut lanes = K::lanes(&self.backend.0.combiners).open.lock();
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
            lane.queue.drain(..).for_each(|(_, caller)| send_alone(caller));
            if lane.alone == 0 {
                lanes.remove(&self.key);
            }
        }
    }
}

impl<K: Kind> Drop for InFlight<K> {
    fn drop(&mut self) {
        if self.role != Role::Retired {
            self.leave(&mut K::lanes(&self.backend.0.combiners).open.lock());
        }
    }
}

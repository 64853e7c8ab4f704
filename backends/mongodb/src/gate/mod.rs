//! Keeps writes that wait for a transaction from taking every connection.
//!
//! A plain write that meets a held document waits on the server, and keeps its connection. So
//! writes need one of the *slots*, of which there are fewer than connections. If those all
//! stall, a write runs as a [trial](crate::trial), which never waits. If its document is
//! held, it tries again later, and takes a slot as soon as one is free.

mod turns;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Operation, Reply, Write},
};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedMutexGuard, Semaphore, SemaphorePermit, watch},
    time::{Instant, sleep},
};

use self::turns::Turns;
use crate::{
    call::Call,
    errors::found_no_server,
    request::dispatch,
    starvation::starved,
    task::{Caller, given_up},
    trial::{self, Trial},
};

/// The slots count as stalled once none has been given back for this long.
const MOMENT: Duration = Duration::from_millis(200);

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Gate {
    slots: Semaphore,
    size: usize,
    /// Whether the one slot is the only connection, which a write should not risk.
    is_single: bool,
    /// How many writes have given their slot back.
    finished: AtomicU64,
    /// Stays set until a write gets a slot.
    is_stalled: AtomicBool,
    /// Of the writes to one target, only the first competes for a slot or a trial.
    targets: Mutex<HashMap<u64, Arc<tokio::sync::Mutex<()>>>>,
    hasher: RandomState,
    turns: Turns,
    schema_changes: Semaphore,
    /// The error of the last write that found no server.
    outage: watch::Sender<Option<Error>>,
}

/// The right to wait on the server.
struct Slot<'a> {
    gate: &'a Gate,
    _permit: SemaphorePermit<'a>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.gate.finished.fetch_add(1, Relaxed);
    }
}

enum Waited<'a> {
    Admitted(Slot<'a>),
    Done(Reply),
}

/// Runs an operation that changes something, outside any transaction.
pub async fn write(call: Call<'_>, operation: &Operation, caller: &Caller) -> Result<Reply> {
    let gate = &call.client().gate;
    if !trial::suits(operation) && !matches!(operation, Operation::Aggregate { .. }) {
        return Box::pin(change_schema(call, operation, caller)).await;
    }
    let free = gate.slots.try_acquire().ok().filter(|_| !gate.is_single);
    let written = async {
        let _slot = match free {
            Some(permit) => gate.slot(permit),
            None => match Box::pin(gate.wait(call, operation, caller)).await? {
                Waited::Admitted(slot) => slot,
                Waited::Done(reply) => return Ok(reply),
            },
        };
        dispatch(call, operation).await
    };
    // Otherwise the waiting writes would each look for a server in turn.
    written.await.inspect_err(|error| gate.report(error))
}

/// A change of schema waits for transactions too, and cannot be tried. So it takes none of the
/// ordinary connections.
async fn change_schema(call: Call<'_>, operation: &Operation, caller: &Caller) -> Result<Reply> {
    let _permit = tokio::select! {
        biased;
        permit = call.client().gate.schema_changes.acquire() => permit,
        () = caller.gone() => return Err(given_up()),
    };
    dispatch(Call { driver: Some(call.client().further()?), ..call }, operation).await
}

impl Gate {
    pub const SCHEMA_CHANGES: u32 = 4;

    pub fn new(pool_size: u32) -> Self {
        let spare = (pool_size as usize / 8).max(1);
        let size = (pool_size as usize).saturating_sub(spare).max(1);
        Self {
            slots: Semaphore::new(size),
            size,
            is_single: pool_size == 1,
            finished: AtomicU64::new(0),
            is_stalled: AtomicBool::new(false),
            targets: Mutex::default(),
            hasher: RandomState::new(),
            turns: Turns::new(spare),
            schema_changes: Semaphore::new(Self::SCHEMA_CHANGES as usize),
            outage: watch::Sender::new(None),
        }
    }

    /// A number that changes when a write ends, or `None` if no write has a slot.
    pub fn progress(&self) -> Option<u64> {
        (self.slots.available_permits() < self.size).then(|| self.finished.load(Relaxed))
    }

    fn slot<'a>(&'a self, permit: SemaphorePermit<'a>) -> Slot<'a> {
        self.is_stalled.store(false, Relaxed);
        Slot { gate: self, _permit: permit }
    }

    fn report(&self, error: &Error) {
        if found_no_server(error) {
            // Without its source, so that those who get it do not report it again.
            self.outage.send_replace(Some(Error::new(ErrorKind::Connection, error.to_string())));
        }
    }

    async fn wait(
        &self,
        call: Call<'_>,
        operation: &Operation,
        caller: &Caller,
    ) -> Result<Waited<'_>> {
        let mut outage = self.outage.subscribe();
        let mut interrupted = pin!(async {
            tokio::select! {
                () = caller.gone() => given_up(),
                error = starved(call) => error,
                _ = outage.changed() => outage.borrow().clone().unwrap_or_else(given_up),
            }
        });
        let _first = tokio::select! {
            biased;
            error = &mut interrupted => return Err(error),
            first = self.lead(call.collection, operation) => first,
        };
        let mut may_try = trial::suits(operation) && call.deployment().await?.has_transactions();
        let mut permit = pin!(self.slots.acquire());
        let mut trials = 0;
        loop {
            let turn = async {
                self.pause(trials).await;
                self.turns.take(trials).await
            };
            let _turn = tokio::select! {
                biased;
                error = &mut interrupted => return Err(error),
                Ok(permit) = &mut permit, if !(self.is_single && may_try) => {
                    return Ok(Waited::Admitted(self.slot(permit)));
                }
                turn = turn, if may_try => turn,
            };
            let trial = trial::begin(call).await?;
            match trial.finish(dispatch(trial.call(), operation)).await? {
                Trial::Committed(reply) => return Ok(Waited::Done(reply)),
                // Nothing was held up to the refusal, and only a plain write reports it exactly.
                Trial::Refused(_) => return dispatch(call, operation).await.map(Waited::Done),
                Trial::Held => trials += 1,
                Trial::TooSlow => may_try = false,
            }
        }
    }

    /// Waits until it is time for the next trial.
    async fn pause(&self, trials: u32) {
        if trials > 0 {
            let first = if self.is_single { Duration::from_millis(1) } else { MOMENT / 4 };
            sleep(first.saturating_mul(1 << trials.min(16)).min(LONGEST_PAUSE)).await;
        }
        // Slots that only creep, behind one short transaction after another, are as good as stalled.
        let latest = Instant::now() + LONGEST_PAUSE / 2;
        while !self.is_single && !self.is_stalled.load(Relaxed) && Instant::now() < latest {
            let finished = self.finished.load(Relaxed);
            sleep(MOMENT).await;
            self.is_stalled.fetch_or(self.finished.load(Relaxed) == finished, Relaxed);
        }
    }

    /// Waits until the operation is the first of those with its target.
    async fn lead(&self, collection: &str, operation: &Operation) -> Option<Lead<'_>> {
        let target = self.hasher.hash_one((collection, target(operation)?));
        let queue = self.targets.lock().entry(target).or_default().clone();
        let mut lead = Lead { gate: self, target, first: None };
        lead.first = Some(queue.lock_owned().await);
        Some(lead)
    }
}

/// The filter of a write to one document.
fn target(operation: &Operation) -> Option<&[u8]> {
    let query = match operation {
        Operation::FindAndModify(modify) => &modify.query,
        Operation::Write { writes, .. } => match &writes[..] {
            [Write::Update { query, .. } | Write::Delete { query, .. }] => query,
            _ => return None,
        },
        _ => return None,
    };
    Some(query.filter.as_bytes())
}

/// A place among the writes to one target. The last to leave removes the queue.
struct Lead<'a> {
    gate: &'a Gate,
    target: u64,
    first: Option<OwnedMutexGuard<()>>,
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        let mut targets = self.gate.targets.lock();
        self.first = None;
        if targets.get(&self.target).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            targets.remove(&self.target);
        }
    }
}

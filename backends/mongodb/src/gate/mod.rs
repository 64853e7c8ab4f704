//! Keeps writes that wait for a transaction from taking every connection.
//!
//! A plain write that meets a held document waits on the server, and keeps its connection. So
//! writes need one of the *slots*, of which there are fewer than connections. If those all
//! stall, a write runs as a [trial](crate::trial), which never waits. If its document is
//! held, it tries again later, and takes a slot as soon as one is free. What cannot be tried goes
//! *aside*, on a few further connections.

mod turns;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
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
    starvation,
    task::{Caller, given_up},
    trial::{self, Trial},
};

/// The slots count as stalled once none has been given back for this long.
const MOMENT: Duration = Duration::from_millis(200);

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How often a trial that was too slow is repeated. The write itself need not be slow: writes that wait
/// on the server keep its few execution tickets, and anything else queues for one.
const SLOW_TRIALS: u32 = 4;

pub struct Gate {
    slots: Semaphore,
    size: usize,
    /// Whether the one slot is the only connection, which a write should not risk.
    is_single: bool,
    /// When a write last gave its slot back, or took one while none had any.
    moved: Mutex<Instant>,
    /// Of the writes to one target, only the first competes for a slot or a trial.
    targets: Mutex<HashMap<u64, Arc<tokio::sync::Mutex<()>>>>,
    hasher: RandomState,
    turns: Turns,
    aside: Semaphore,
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
        *self.gate.moved.lock() = Instant::now();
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
        // A change of schema can take long, and never needs a slot.
        let _permit = tokio::select! {
            biased;
            permit = gate.aside.acquire() => permit,
            () = caller.gone() => return Err(given_up()),
        };
        return send_aside(call, operation).await;
    }
    if gate.stood_still_for(starvation::PATIENCE) {
        Box::pin(starvation::check(call)).await?;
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

async fn send_aside(call: Call<'_>, operation: &Operation) -> Result<Reply> {
    dispatch(Call { driver: Some(call.client().further()?), ..call }, operation).await
}

impl Gate {
    pub const ASIDE: u32 = 4;

    pub fn new(pool_size: u32) -> Self {
        let spare = (pool_size as usize / 8).max(1);
        let size = (pool_size as usize).saturating_sub(spare).max(1);
        Self {
            slots: Semaphore::new(size),
            size,
            is_single: pool_size == 1,
            moved: Mutex::new(Instant::now()),
            targets: Mutex::default(),
            hasher: RandomState::new(),
            turns: Turns::new(spare),
            aside: Semaphore::new(Self::ASIDE as usize),
            outage: watch::Sender::new(None),
        }
    }

    /// Whether some write has a slot, and none has ended for this long.
    pub fn stood_still_for(&self, time: Duration) -> bool {
        self.slots.available_permits() < self.size && self.moved.lock().elapsed() >= time
    }

    fn slot<'a>(&'a self, permit: SemaphorePermit<'a>) -> Slot<'a> {
        if self.slots.available_permits() + 1 == self.size {
            *self.moved.lock() = Instant::now();
        }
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
        let _first = tokio::select! {
            biased;
            error = interruption(call, caller, &mut outage) => return Err(error),
            first = self.lead(call, operation) => first,
        };
        let can_wait = call.deployment().await?.has_transactions();
        let mut may_try = can_wait && trial::suits(operation);
        let mut permit = pin!(self.slots.acquire());
        let mut trials = 0;
        let mut slow_trials_left = if self.is_single { 0 } else { SLOW_TRIALS };
        loop {
            let turn = async {
                self.pause(trials).await;
                self.turns.take(trials).await
            };
            let aside = async {
                self.until_stalled().await;
                self.aside.acquire().await
            };
            let _turn = tokio::select! {
                biased;
                error = interruption(call, caller, &mut outage) => return Err(error),
                Ok(permit) = &mut permit, if !(self.is_single && may_try) => {
                    return Ok(Waited::Admitted(self.slot(permit)));
                }
                turn = turn, if may_try => turn,
                _permit = aside, if can_wait && !may_try && call.client().is_own() => {
                    // Its place in the queue could be given a slot meanwhile.
                    permit.set(self.slots.acquire());
                    return send_aside(call, operation).await.map(Waited::Done);
                }
            };
            let (start, trial) = (Instant::now(), trial::begin(call).await?);
            let ended = trial.finish(dispatch(trial.call(), operation)).await?;
            if !matches!(ended, Trial::TooSlow) && self.stood_still_for(start.elapsed()) {
                call.client().verdict.found_room();
            }
            match ended {
                Trial::Committed(reply) => return Ok(Waited::Done(reply)),
                // Nothing was held up to the refusal, and only a plain write reports it exactly.
                Trial::Refused(_) if stops_at_refusal(operation) => {
                    return dispatch(call, operation).await.map(Waited::Done);
                }
                Trial::Held => trials += 1,
                Trial::TooSlow if slow_trials_left > 0 => slow_trials_left -= 1,
                Trial::Refused(_) | Trial::TooSlow => may_try = false,
            }
        }
    }

    /// Waits until it is time for the next trial.
    async fn pause(&self, trials: u32) {
        if trials > 0 {
            let first = if self.is_single { Duration::from_millis(1) } else { MOMENT / 4 };
            sleep(first.saturating_mul(1 << trials.min(16)).min(LONGEST_PAUSE)).await;
        }
        if !self.is_single {
            self.until_stalled().await;
        }
    }

    /// Slots that only creep, behind one short transaction after another, count after a second.
    async fn until_stalled(&self) {
        let latest = Instant::now() + Duration::from_secs(1);
        while !self.stood_still_for(MOMENT) && Instant::now() < latest {
            sleep(MOMENT / 2).await;
        }
    }

    /// Waits until the operation is the first of those with its target.
    async fn lead(&self, call: Call<'_>, operation: &Operation) -> Option<Lead<'_>> {
        let target =
            self.hasher.hash_one((call.database().name(), call.collection, target(operation)?));
        let queue = self.targets.lock().entry(target).or_default().clone();
        let mut lead = Lead { gate: self, target, first: None };
        lead.first = Some(queue.lock_owned().await);
        Some(lead)
    }
}

/// Ends with the error of a write that is to wait no longer.
async fn interruption(
    call: Call<'_>,
    caller: &Caller,
    outage: &mut watch::Receiver<Option<Error>>,
) -> Error {
    tokio::select! {
        () = caller.gone() => given_up(),
        error = starvation::starved(call) => error,
        _ = outage.changed() => outage.borrow().clone().unwrap_or_else(given_up),
    }
}

fn stops_at_refusal(operation: &Operation) -> bool {
    !matches!(operation, Operation::Write { writes, ordered: false } if writes.len() > 1)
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

//! Time, ids and chance, all of which follow from a seed.

use std::{
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use atomdoc_core::backend::Environment;
use bson::{DateTime, oid::ObjectId};
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

/// 2025-01-01T00:00:00Z.
const START_MILLIS: i64 = 1_735_689_600_000;

pub(super) struct World {
    random: Mutex<Rng>,
    /// The current time is this plus [`elapsed`](Self::elapsed).
    base_millis: AtomicI64,
    ids: AtomicU64,
    /// If the run is explored: its seed, and when it began on the runtime's paused clock.
    explored: Option<(u64, Instant)>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let random = Rng::with_seed(seed).into();
        Self { random, base_millis: START_MILLIS.into(), ids: 0.into(), explored: None }
    }

    /// A copy whose clock stands still.
    pub(super) fn fork(&self) -> Self {
        Self {
            random: self.random().clone().into(),
            base_millis: self.now().timestamp_millis().into(),
            ids: self.ids.load(Relaxed).into(),
            explored: None,
        }
    }

    /// A copy for one explored run, whose clock follows the current runtime's.
    pub(super) fn exploring(&self, seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed).into(),
            explored: Some((seed, Instant::now())),
            ..self.fork()
        }
    }

    pub(super) fn is_exploring(&self) -> bool {
        self.explored.is_some()
    }

    pub(super) fn random(&self) -> MutexGuard<'_, Rng> {
        self.random.lock()
    }

    /// The simulated time that the run has taken.
    pub(super) fn elapsed(&self) -> Duration {
        self.explored.map_or(Duration::ZERO, |(_, began)| began.elapsed())
    }

    pub(super) fn shift(&self, millis: i64) {
        _ = self.base_millis.fetch_update(Relaxed, Relaxed, |at| Some(at.saturating_add(millis)));
    }

    /// Lets other calls overtake this one, if the run is explored.
    ///
    /// The runtime's clock moves only when every task waits, so these delays alone decide which
    /// call goes next. Most are short; a few are long enough for several other calls.
    pub(super) async fn lag(&self) {
        if self.is_exploring() {
            let longest = if self.random().u8(..6) == 0 { 40 } else { 2 };
            let millis = self.random().u64(..=longest);
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
    }
}

impl Environment for World {
    fn now(&self) -> DateTime {
        DateTime::from_millis(self.base_millis.load(Relaxed))
            .saturating_add_duration(self.elapsed())
    }

    fn new_id(&self) -> ObjectId {
        let seconds = (self.now().timestamp_millis() / 1000) as u32;
        let mut bytes = [0; 12];
        bytes[..4].copy_from_slice(&seconds.to_be_bytes());
        bytes[4..].copy_from_slice(&(self.ids.fetch_add(1, Relaxed) + 1).to_be_bytes());
        ObjectId::from_bytes(bytes)
    }

    fn random(&self) -> u64 {
        self.random().u64(..)
    }

    fn liberties(&self) -> Option<u64> {
        self.explored.map(|(seed, _)| seed)
    }
}

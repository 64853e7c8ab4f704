//! The terms on which this thread runs its current operation.
//!
//! An operation runs without awaiting, and the innermost loops need its deadline, so the terms are
//! kept in a thread-local instead of being passed through every layer.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use atomdoc_core::{Error, Result, backend::Environment};
use tokio::time::Instant;

/// How many quick steps pass between two looks at the clock.
const STEPS: u32 = 256;

#[derive(Clone, Copy)]
pub struct Terms {
    /// On tokio's clock, which stands still during an operation of an explored run.
    pub deadline: Option<Instant>,
    /// Whether expressions are evaluated first, on every document that a server might read.
    pub is_unfavourable: bool,
    /// The seed of the order of unsorted matches, if that is not the order of insertion.
    pub shuffle: Option<u64>,
    /// The seed of the next random number. It is `None` until the operation first needs one.
    pub seed: Option<u64>,
}

/// Where the operations that need random numbers get their seeds.
pub struct Dice {
    environment: Arc<dyn Environment>,
    thrown: AtomicU64,
}

impl Dice {
    pub fn new(environment: Arc<dyn Environment>) -> Self {
        Self { environment, thrown: 0.into() }
    }

    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        DICE.set(self, work)
    }

    /// An explored run schedules its tasks by the environment's random numbers, so none of those
    /// is used up there.
    fn throw(&self) -> u64 {
        match self.environment.liberties() {
            Some(seed) => shuffled_rank(seed, self.thrown.fetch_add(1, Relaxed)),
            None => self.environment.random(),
        }
    }
}

scoped_tls::scoped_thread_local!(static DICE: Dice);

thread_local! {
    static TERMS: Cell<Terms> = const { Cell::new(Terms::NONE) };
    static STEPS_TAKEN: Cell<u32> = const { Cell::new(0) };
}

impl Terms {
    const NONE: Self = Self { deadline: None, is_unfavourable: false, shuffle: None, seed: None };

    /// Draws the seed now, for work that continues later, when the dice are no longer lent.
    pub fn seeded(self) -> Self {
        Self { seed: Some(self.seed()), ..self }
    }

    fn seed(self) -> u64 {
        self.seed.or_else(|| DICE.is_set().then(|| DICE.with(Dice::throw))).unwrap_or(0)
    }

    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        /// Puts the earlier terms back, even after a panic.
        struct Restore(Terms);

        impl Drop for Restore {
            fn drop(&mut self) {
                TERMS.set(self.0);
            }
        }

        let _restore = Restore(TERMS.replace(self));
        work()
    }
}

#[inline]
pub fn terms() -> Terms {
    TERMS.get()
}

/// The operation's next random number.
pub fn random() -> u64 {
    let seed = shuffled_rank(1, terms().seed());
    TERMS.set(Terms { seed: Some(seed), ..terms() });
    seed
}

/// A number's rank in the shuffle that a seed gives. It is SplitMix64's finalizer, so no two tie.
pub fn shuffled_rank(seed: u64, number: u64) -> u64 {
    let mut bits = number.wrapping_add(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Fails with 50 once the deadline has passed. Call it before a step that can be slow.
#[inline]
pub fn check_time() -> Result<()> {
    terms().deadline.map_or(Ok(()), check)
}

/// As [`check_time`], for a step that takes little longer than reading the clock would.
#[inline]
pub fn count_step() -> Result<()> {
    let Some(deadline) = terms().deadline else { return Ok(()) };
    let taken = STEPS_TAKEN.replace((STEPS_TAKEN.get() + 1) % STEPS);
    if taken == 0 { check(deadline) } else { Ok(()) }
}

#[cold]
fn check(deadline: Instant) -> Result<()> {
    match Instant::now() < deadline {
        true => Ok(()),
        false => Err(Error::server(50, "the operation exceeded its time limit")),
    }
}

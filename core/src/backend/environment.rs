use bson::{DateTime, oid::ObjectId};

/// Everything that differs between two runs of one program. A test replaces it to replay a run.
pub trait Environment: Send + Sync + 'static {
    /// The current time.
    fn now(&self) -> DateTime;

    /// An id that no other call gives.
    fn new_id(&self) -> ObjectId;

    /// A random number, for jitter.
    fn random(&self) -> u64;

    /// A seed, if a backend should take the liberties that a server may take: to evaluate a
    /// filter's expressions before its other conditions, and to give unsorted documents in any
    /// order. The seed decides that order.
    fn liberties(&self) -> Option<u64> {
        None
    }
}

/// The system's clock and real randomness.
#[derive(Debug, Clone, Copy, Default)]
pub struct System;

impl Environment for System {
    fn now(&self) -> DateTime {
        DateTime::now()
    }

    fn new_id(&self) -> ObjectId {
        ObjectId::new()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

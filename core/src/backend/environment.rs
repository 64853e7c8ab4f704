use bson::{DateTime, oid::ObjectId};

/// Everything that differs between two runs of one program. A test replaces it to replay a run.
pub trait Environment: Send + Sync + 'static {
    /// The current time.
    fn now(&self) -> DateTime;

    /// An id that no other call gives.
    fn new_id(&self) -> ObjectId;

    /// A random number, for jitter.
    fn random(&self) -> u64;

    /// A seed, if a test wants the backend to vary what a server is free to vary. The backend then
    /// evaluates a filter's expressions before its other conditions, and gives unsorted documents
    /// in an order that the seed decides.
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
        rand::random()
    }
}

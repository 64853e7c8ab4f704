use std::{fmt, time::Duration};

use atomdoc_core::backend::Environment;
use bson::DateTime;

use super::simulator::Simulator;

/// The time of a [`TestDb`](super::TestDb). Timestamps, current-date updates, generated ids, TTL
/// indexes and the expiry of transactions follow it.
///
/// It starts at 2025-01-01T00:00:00Z and stands still, except under [`explore`](super::explore),
/// where it also runs with the simulated time.
#[derive(Clone)]
pub struct Clock(pub(super) Simulator);

impl Clock {
    /// The current time.
    pub fn now(&self) -> DateTime {
        self.0.world.now()
    }

    /// Moves to any time. What has outlived a TTL index is deleted at once.
    pub fn set(&self, time: DateTime) {
        self.shift(time.timestamp_millis().saturating_sub(self.now().timestamp_millis()));
    }

    /// Moves forward, in whole milliseconds. What has outlived a TTL index is deleted at once.
    pub fn advance(&self, by: Duration) {
        self.shift(by.as_millis().try_into().unwrap_or(i64::MAX));
    }

    fn shift(&self, millis: i64) {
        self.0.world.shift(millis);
        self.0.memory.catch_up();
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}

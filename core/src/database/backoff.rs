use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Call;
use crate::{
    backend::Environment,
    error::{Error, Result},
};

impl<'a> Call<'a> {
    /// Starts a loop that tries again after conflicts.
    pub(crate) fn backoff(&self) -> Backoff<'a> {
        let until = self.deadline.unwrap_or_else(|| Instant::now() + Backoff::LIMIT);
        Backoff { environment: self.database.environment(), until, attempts: 0 }
    }
}

/// Waits between attempts, longer each time, within a bounded time.
pub(crate) struct Backoff<'a> {
    environment: &'a dyn Environment,
    until: Instant,
    attempts: u32,
}

impl Backoff<'_> {
    const LIMIT: Duration = Duration::from_secs(120);
    const FIRST_WAIT_MICROS: u64 = 1_000;
    const LONGEST_WAIT_MICROS: u64 = 500_000;

    /// Waits before the next attempt, or gives the error back if the time is up.
    pub(crate) async fn retry(&mut self, error: Error) -> Result<()> {
        let ceiling =
            (Self::FIRST_WAIT_MICROS << self.attempts.min(16)).min(Self::LONGEST_WAIT_MICROS);
        let wait = Duration::from_micros(self.environment.random() % ceiling);
        if Instant::now() + wait >= self.until {
            return Err(error);
        }
        self.attempts += 1;
        sleep(wait).await;
        Ok(())
    }
}

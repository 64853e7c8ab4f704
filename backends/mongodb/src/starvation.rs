//! Notices that waiting writes have taken every connection of an application's own pool.
//!
//! The [gate](crate::gate) prevents that for a pool of the driver's default size or more. The
//! driver does not tell a pool's size, so a smaller one can only be found out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use atomdoc_core::{Error, ErrorKind, Result};
use bson::rawdoc;
use mongodb::{ServerType, options::SelectionCriteria};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use crate::{boxed, call::Call, trial};

pub const PATIENCE: Duration = Duration::from_secs(1);

/// What is known about the pool.
#[derive(Default)]
pub struct Verdict {
    /// When it was last looked at, and whether it was exhausted. All who wait share one look.
    last: Mutex<Option<(Instant, bool)>>,
    has_room: AtomicBool,
}

impl Verdict {
    /// A request was answered while waiting writes had every slot. So the pool is large enough, and
    /// whatever is slow from now on is the server.
    pub fn found_room(&self) {
        self.has_room.store(true, Relaxed);
    }
}

/// Ends once the pool is found to be exhausted.
pub async fn starved(call: Call<'_>) -> Error {
    if call.client().is_own() {
        return std::future::pending().await;
    }
    loop {
        sleep(PATIENCE).await;
        if let Err(error) = Box::pin(check(call)).await {
            return error;
        }
    }
}

/// Fails if no write has ended for a while, and not even a ping gets a connection.
pub async fn check(call: Call<'_>) -> Result<()> {
    let client = call.client();
    let Verdict { last, has_room } = &client.verdict;
    if client.is_own() || has_room.load(Relaxed) || !client.gate.stood_still_for(PATIENCE / 2) {
        return Ok(());
    }
    let mut verdict = last.lock().await;
    if verdict.is_none_or(|(at, _)| at.elapsed() >= PATIENCE) {
        let is_exhausted = is_pool_empty(call).await && client.gate.stood_still_for(PATIENCE * 2);
        *verdict = Some((Instant::now(), is_exhausted));
    }
    let (Some((_, true)), false) = (*verdict, has_room.load(Relaxed)) else { return Ok(()) };
    let message = "every connection in the pool of the client that was given to `from_driver` is \
                   held, most likely by writes that wait for a transaction; give it a \
                   `maxPoolSize` of 10 or more, or use `connect`";
    Err(Error::new(ErrorKind::Overloaded, message))
}

async fn is_pool_empty(call: Call<'_>) -> bool {
    // During an election the ping waits too, but for a server.
    let has_server = Arc::new(AtomicBool::new(false));
    let found = has_server.clone();
    let primary = SelectionCriteria::Predicate(Arc::new(move |server| {
        let takes_writes = matches!(
            server.server_type(),
            ServerType::RsPrimary | ServerType::Mongos | ServerType::LoadBalancer
        );
        found.fetch_or(takes_writes, Relaxed);
        takes_writes
    }));
    let ping = call.backend.database().run_raw_command(rawdoc! { "ping": 1 });
    // A slow trial may have the last connection, and the ping must outlast it.
    timeout(trial::LIMIT * 2, boxed::reply(ping.selection_criteria(primary))).await.is_err()
        && has_server.load(Relaxed)
}

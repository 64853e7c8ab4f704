//! Who is at the other end of a connection, and whether they have gone.
//!
//! Cursors and transactions belong to a client, not to a connection: a driver closes idle
//! connections and carries on with others. But it keeps one *monitor* open for as long as it
//! lives, a connection that only ever says `hello`. So a client has gone when its monitor has
//! closed too. Connections are matched by how the driver describes itself in the handshake.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Weak,
        atomic::{AtomicI32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bson::RawDocument;
use parking_lot::Mutex;

/// The connections of a process that ends all close within this time.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Peers {
    admitted: AtomicI32,
    /// By the hash of their description.
    drivers: Mutex<HashMap<u64, Weak<Mutex<Driver>>>>,
    hasher: RandomState,
}

/// All the clients that describe themselves alike.
#[derive(Default)]
struct Driver {
    monitors: usize,
    monitor_closed: Option<Instant>,
}

/// One connection, which may have closed.
pub struct Peer {
    pub id: i32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    driver: Option<Arc<Mutex<Driver>>>,
    is_monitor: bool,
    closed: Option<Instant>,
}

impl Peers {
    pub fn admit(&self) -> Arc<Peer> {
        let id = self.admitted.fetch_add(1, Relaxed).wrapping_add(1);
        Arc::new(Peer { id, state: Mutex::default() })
    }

    /// Notes a handshake. The connection counts as a monitor until it does some work.
    pub fn introduce(&self, peer: &Peer, description: &RawDocument) {
        let (mut state, mut drivers) = (peer.state.lock(), self.drivers.lock());
        if state.driver.is_none() {
            drivers.retain(|_, driver| driver.strong_count() > 0);
            let known = drivers.entry(self.hasher.hash_one(description.as_bytes())).or_default();
            let driver = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&driver);
            driver.lock().monitors += 1;
            (state.driver, state.is_monitor) = (Some(driver), true);
        }
    }
}

impl Peer {
    pub fn note_work(&self) {
        self.state.lock().stop_monitoring();
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        let closed = *state.closed.get_or_insert_with(Instant::now);
        if let Some(driver) = state.stop_monitoring() {
            driver.lock().monitor_closed = Some(closed);
        }
    }

    fn has_gone(&self) -> bool {
        let state = self.state.lock();
        let Some(closed) = state.closed.filter(|it| it.elapsed() >= GRACE) else { return false };
        state.driver.as_ref().is_none_or(|driver| {
            let driver = driver.lock();
            driver.monitors == 0 || driver.monitor_closed.is_some_and(|it| it + GRACE >= closed)
        })
    }
}

impl State {
    /// Gives the driver that has one monitor fewer, if this was one.
    fn stop_monitoring(&mut self) -> Option<&Mutex<Driver>> {
        let driver = self.driver.as_deref().filter(|_| std::mem::take(&mut self.is_monitor))?;
        driver.lock().monitors -= 1;
        Some(driver)
    }
}

/// Who last used a cursor or a session, and when.
pub struct LastUse(Arc<Peer>, Instant);

impl LastUse {
    pub fn now(peer: &Arc<Peer>) -> Self {
        Self(peer.clone(), Instant::now())
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.has_gone()
    }

    pub fn age(&self) -> Duration {
        self.1.elapsed()
    }
}

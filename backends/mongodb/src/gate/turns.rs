//! The order of trials: first tries before later ones, and the newest first.
//!
//! A thousand writes that wait for a transaction then do not delay the unrelated one that comes
//! after them. An old write cannot starve, because it also queues for a slot.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub struct Turns(Arc<Mutex<State>>);

struct State {
    free: usize,
    arrivals: u64,
    waiting: BTreeMap<(u32, Reverse<u64>), oneshot::Sender<Turn>>,
}

/// The right to run one trial. Dropping it passes it on.
pub struct Turn(Option<Arc<Mutex<State>>>);

impl Turns {
    pub fn new(free: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free, arrivals: 0, waiting: BTreeMap::new() })))
    }

    pub async fn take(&self, earlier_trials: u32) -> Turn {
        let (sender, turn) = oneshot::channel();
        {
            let state = &mut *self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Turn(Some(self.0.clone()));
            }
            state.arrivals += 1;
            state.waiting.insert((earlier_trials, Reverse(state.arrivals)), sender);
        }
        turn.await.unwrap_or(Turn(None))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        let mut state = shared.lock();
        while let Some((_, waiting)) = state.waiting.pop_first() {
            match waiting.send(Self(Some(shared.clone()))) {
                Ok(()) => return,
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
        state.free += 1;
    }
}

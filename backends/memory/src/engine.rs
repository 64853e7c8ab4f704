//! The state that sibling databases share, behind one lock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    thread::JoinHandle,
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Environment, Reply},
};
use bson::DateTime;
use parking_lot::{RwLock, RwLockWriteGuard};

use crate::{
    current::{Dice, Terms},
    storage::{Catalog, Namespace},
    transactions::{Halt, Receipt, State, TransactionId, Writer, until_stored},
};

/// How often documents that have outlived a TTL index are deleted, as on the server.
const SWEEP_MILLIS: u64 = 60_000;

pub struct Engine {
    pub environment: Arc<dyn Environment>,
    state: Arc<RwLock<State>>,
    dice: Dice,
    last_sweep: AtomicI64,
    is_closed: AtomicBool,
    /// The thread that writes to the file, if there is one.
    keeper: Option<JoinHandle<()>>,
}

impl Engine {
    pub fn new(state: State, environment: Arc<dyn Environment>) -> Self {
        Self {
            state: Arc::new(RwLock::new(state)),
            dice: Dice::new(environment.clone()),
            last_sweep: environment.now().timestamp_millis().into(),
            environment,
            is_closed: false.into(),
            keeper: None,
        }
    }

    /// Runs `keep` on a thread of its own. It must return once the state is closed.
    #[cfg(feature = "file")]
    pub fn kept_by(mut self, keep: impl FnOnce(&RwLock<State>) + Send + 'static) -> Result<Self> {
        let (state, thread) = (self.state.clone(), std::thread::Builder::new());
        let keeper = thread.name("atomdoc-file".into()).spawn(move || keep(&state));
        self.keeper = Some(keeper.map_err(|it| Error::new(ErrorKind::Connection, it.to_string()))?);
        // Documents have aged while the file was closed.
        self.last_sweep = i64::MIN.into();
        Ok(self)
    }

    pub fn fork(&self, environment: Arc<dyn Environment>) -> Self {
        Self::new(self.state.read().fork(), environment)
    }

    pub async fn close(&self) -> Result<()> {
        self.is_closed.store(true, Relaxed);
        let receipt = self.state.write().close();
        until_stored(&receipt).await
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Relaxed) { Err(Error::closed()) } else { Ok(()) }
    }

    pub fn is_sweep_due(&self, now: DateTime) -> bool {
        now.timestamp_millis().abs_diff(self.last_sweep.load(Relaxed)) >= SWEEP_MILLIS
    }

    pub fn sweep(&self, now: DateTime) -> Option<Receipt> {
        self.last_sweep.store(now.timestamp_millis(), Relaxed);
        self.lock(now).sweep(now)
    }

    pub fn run<T>(&self, terms: Terms, work: impl FnOnce() -> T) -> T {
        self.dice.lend(|| terms.apply(work))
    }

    /// Makes the attempt under the lock, and again whenever a transaction in its way has ended.
    pub async fn write(
        &self,
        name: &Namespace<'_>,
        transaction: Option<TransactionId>,
        mut now: DateTime,
        mut attempt: impl FnMut(&mut Writer<'_>) -> Result<Reply, Halt>,
    ) -> Result<Reply> {
        let mut may_have_stored = false;
        loop {
            let (outcome, receipt) = {
                let mut state = self.lock(now);
                let outcome = match attempt(&mut Writer::new(&mut state, transaction, name, now)?) {
                    Ok(reply) => Ok(Ok(reply)),
                    Err(Halt::Failed(error)) => Ok(Err(error)),
                    Err(Halt::Blocked) => Err(Box::pin(tokio::time::timeout(
                        state.patience(now),
                        state.released.clone().notified_owned(),
                    ))),
                };
                (outcome, if transaction.is_none() { state.receipt() } else { None })
            };
            until_stored(&receipt).await.map_err(|error| match may_have_stored {
                true => Error::new(ErrorKind::OutcomeUnknown, error.to_string()),
                false => error,
            })?;
            match outcome {
                Ok(reply) => return reply,
                Err(released) => _ = released.await,
            }
            may_have_stored |= receipt.is_some();
            now = self.environment.now();
        }
    }

    /// Takes something from the catalog as the transaction, or everyone else, sees it.
    pub fn view<T>(
        &self,
        name: &Namespace<'_>,
        transaction: Option<TransactionId>,
        now: DateTime,
        take: impl FnOnce(&Catalog) -> T,
    ) -> Result<T> {
        match transaction {
            Some(id) => self.lock(now).enter(id, name).map(take),
            None => Ok(take(self.state.read().visible())),
        }
    }

    pub fn abort(&self, transaction: TransactionId) {
        self.state.write().abort(transaction);
    }

    /// The state, without the transactions that have expired.
    pub fn lock(&self, now: DateTime) -> RwLockWriteGuard<'_, State> {
        let mut state = self.state.write();
        state.expire(now);
        state
    }
}

/// The file is free for others as soon as the last handle is gone.
impl Drop for Engine {
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper.take() {
            self.state.write().close();
            _ = keeper.join();
        }
    }
}

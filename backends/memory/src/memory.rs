//! The backend itself: one lock around the state, and the way from a request to its operation.

use std::{
    any::Any,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use atomdoc_core::{
    Error, Result,
    backend::{Backend, Environment, Operation, Reply, Request, System, Transaction, async_trait},
};
use bson::DateTime;
use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::time::Instant;

use crate::{
    current::{Dice, Terms},
    operations::{Attempt, Export, check_request, read, watch::watch, yield_once},
    session::Session,
    storage::{Catalog, Namespace},
    transactions::{Halt, State, TransactionId, Writer},
};

/// How often documents that have outlived a TTL index are deleted, as on the server.
const SWEEP_MILLIS: u64 = 60_000;

/// The name of an engine's first database.
const FIRST_DATABASE: &str = "memory";

/// A database in memory that answers as MongoDB does. Clones share it, and siblings its engine.
///
/// Given the same [`Environment`] and the same order of operations, it always behaves the same.
#[derive(Clone)]
pub struct Memory {
    engine: Arc<Engine>,
    database: Arc<str>,
}

struct Engine {
    state: RwLock<State>,
    environment: Arc<dyn Environment>,
    last_sweep: AtomicI64,
    is_closed: AtomicBool,
    dice: Dice,
}

impl Memory {
    /// An empty database on the system's clock.
    pub fn new() -> Self {
        Self::with_environment(Arc::new(System))
    }

    /// An empty database that takes its time and ids from the environment.
    pub fn with_environment(environment: Arc<dyn Environment>) -> Self {
        Self::with_state(State::default(), environment)
    }

    /// The database of this name in the same engine, as [`Backend::sibling`] gives it.
    pub fn database(&self, name: &str) -> Self {
        Self { engine: self.engine.clone(), database: name.into() }
    }

    /// An independent copy of what is committed here and in every sibling, made in constant time.
    pub fn fork(&self, environment: Arc<dyn Environment>) -> Self {
        Self::with_state(self.engine.state.read().fork(), environment).database(&self.database)
    }

    /// Does now what the passing of time calls for: aborts transactions older than a minute, which
    /// wakes the writes that wait for them, and deletes documents that have outlived a TTL index.
    ///
    /// Call it after moving a fake clock. Otherwise operations do the same about once a minute.
    pub fn catch_up(&self) {
        let now = self.engine.environment.now();
        self.engine.last_sweep.store(now.timestamp_millis(), Relaxed);
        self.lock(now).sweep(now);
    }

    /// As [`Backend::execute`], but an update or a delete of many documents that has changed
    /// `documents` of them and finds another is refused with code 11601, as if it had been killed.
    pub async fn execute_interrupted(&self, request: Request<'_>, documents: u64) -> Result<Reply> {
        yield_once().await;
        if *request.operation == Operation::Close {
            self.engine.is_closed.store(true, Relaxed);
            self.engine.state.write().close();
            return Ok(Reply::Done);
        } else if self.engine.is_closed.load(Relaxed) {
            return Err(Error::closed());
        }
        let now = self.engine.environment.now();
        if now.timestamp_millis().abs_diff(self.engine.last_sweep.load(Relaxed)) >= SWEEP_MILLIS {
            self.catch_up();
        }
        match request.transaction {
            None => self.dispatch(request, None, documents, now).await,
            Some(transaction) => {
                let session = Session::of(transaction, self)?;
                session
                    .run(request.operation, now, |id| {
                        self.dispatch(request, Some(id), documents, now)
                    })
                    .await
            }
        }
    }

    fn with_state(state: State, environment: Arc<dyn Environment>) -> Self {
        let last_sweep = environment.now().timestamp_millis().into();
        let engine = Engine {
            state: RwLock::new(state),
            dice: Dice::new(environment.clone()),
            environment,
            last_sweep,
            is_closed: false.into(),
        };
        Self { engine: engine.into(), database: FIRST_DATABASE.into() }
    }

    async fn dispatch(
        &self,
        request @ Request { collection, operation, options, .. }: Request<'_>,
        transaction: Option<TransactionId>,
        allowance: u64,
        now: DateTime,
    ) -> Result<Reply> {
        check_request(collection, operation, transaction.is_some())?;
        let name = &Namespace::new(&*self.database, collection);
        let liberties = self.engine.environment.liberties();
        // The time that a write waits for a transaction is its caller's to limit.
        let terms = |shuffle| Terms {
            deadline: options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_unfavourable: liberties.is_some(),
            shuffle,
            seed: None,
        };
        if !operation.is_write() {
            return self.run(terms(liberties), || self.read(name, operation, transaction, now));
        }
        let environment = &*self.engine.environment;
        if let Operation::Aggregate { pipeline, collation } = operation {
            let catalog = self.view(name, None, now, Catalog::clone)?;
            let (target, mut export) = self.run(terms(liberties), || {
                Export::new(&catalog, name, (pipeline, collation.as_ref()), environment, now)
            })?;
            drop(catalog);
            return self
                .write(&target, None, now, |it| self.run(terms(None), || export.run(it)))
                .await;
        }
        let mut attempt = Attempt::new(request, allowance, environment);
        self.write(name, transaction, now, |it| self.run(terms(None), || attempt.run(it))).await
    }

    fn run<T>(&self, terms: Terms, work: impl FnOnce() -> T) -> T {
        self.engine.dice.lend(|| terms.apply(work))
    }

    /// Makes the attempt under the lock, and again whenever a transaction in its way has ended.
    async fn write(
        &self,
        name: &Namespace<'_>,
        transaction: Option<TransactionId>,
        mut now: DateTime,
        mut attempt: impl FnMut(&mut Writer<'_>) -> Result<Reply, Halt>,
    ) -> Result<Reply> {
        loop {
            let released = {
                let mut state = self.lock(now);
                let mut writer = Writer::new(&mut state, transaction, name, now)?;
                match attempt(&mut writer) {
                    Ok(reply) => return Ok(reply),
                    Err(Halt::Failed(error)) => return Err(error),
                    Err(Halt::Blocked) => Box::pin(tokio::time::timeout(
                        state.patience(now),
                        state.released.clone().notified_owned(),
                    )),
                }
            };
            released.await.ok();
            now = self.engine.environment.now();
        }
    }

    fn read(
        &self,
        name: &Namespace<'_>,
        operation: &Operation,
        transaction: Option<TransactionId>,
        now: DateTime,
    ) -> Result<Reply> {
        let collection = || self.view(name, transaction, now, |catalog| catalog.get(name).cloned());
        let database = || self.view(name, transaction, now, |it| it.database(&name.database));
        Ok(match operation {
            Operation::Find(find) => Reply::Documents(read::find(collection()?, find, now)?),
            Operation::Count(find) => {
                Reply::Count(read::count(collection()?.as_deref(), find, now)?)
            }
            Operation::Explain(find) => {
                Reply::Plan(read::explain(collection()?.as_deref(), find, now)?)
            }
            Operation::Distinct { path, query } => {
                Reply::Values(read::distinct(collection()?.as_deref(), path, query, now)?)
            }
            Operation::Aggregate { pipeline, collation } => Reply::Documents(read::aggregate(
                &database()?,
                &name.collection,
                pipeline,
                collation.as_ref(),
                now,
            )?),
            Operation::Watch { filter, resume_after } => {
                let feed = self.lock(now).feed(name);
                Reply::Documents(watch(feed, name, filter, resume_after.as_ref(), now)?)
            }
            Operation::Describe => Reply::Description(collection()?.map(|it| it.describe())),
            Operation::ListCollections => Reply::Names(database()?.collection_names()),
            Operation::ListDatabases => {
                Reply::Names(self.view(name, transaction, now, Catalog::database_names)?)
            }
            Operation::Begin => Reply::Transaction(Session::begin(self.clone())),
            _ => Reply::Done,
        })
    }

    /// Takes something from the catalog as the transaction, or everyone else, sees it.
    fn view<T>(
        &self,
        name: &Namespace<'_>,
        transaction: Option<TransactionId>,
        now: DateTime,
        take: impl FnOnce(&Catalog) -> T,
    ) -> Result<T> {
        match transaction {
            Some(id) => self.lock(now).enter(id, name).map(take),
            None => Ok(take(&self.engine.state.read().catalog)),
        }
    }

    pub(crate) fn shares_engine(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.engine, &other.engine)
    }

    pub(crate) fn abort(&self, transaction: TransactionId) {
        self.engine.state.write().abort(transaction);
    }

    /// The state, without the transactions that have expired.
    pub(crate) fn lock(&self, now: DateTime) -> RwLockWriteGuard<'_, State> {
        let mut state = self.engine.state.write();
        state.expire(now);
        state
    }
}

#[async_trait]
impl Backend for Memory {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        self.execute_interrupted(request, u64::MAX).await
    }

    fn name(&self) -> &str {
        &self.database
    }

    fn sibling(&self, name: &str) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(self.database(name)))
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        Session::of(transaction, self).is_ok()
    }

    fn environment(&self) -> &dyn Environment {
        &*self.engine.environment
    }

    fn native(&self) -> &dyn Any {
        self
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").finish_non_exhaustive()
    }
}

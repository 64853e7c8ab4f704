//! The backend itself: one database of an engine, and the way from a request to its operation.

use std::{any::Any, fmt, sync::Arc};

use atomdoc_core::{
    Result,
    backend::{Backend, Environment, Operation, Reply, Request, System, Transaction, async_trait},
};
use bson::DateTime;
use tokio::time::Instant;

use crate::{
    current::Terms,
    engine::Engine,
    operations::{Attempt, Export, check_request, history::history, read, watch::watch},
    pace,
    session::Session,
    storage::{Catalog, Namespace},
    transactions::{State, TransactionId, until_stored},
};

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

impl Memory {
    /// An empty database on the system's clock.
    pub fn new() -> Self {
        Self::with_environment(Arc::new(System))
    }

    /// An empty database that takes its time and ids from the environment.
    pub fn with_environment(environment: Arc<dyn Environment>) -> Self {
        Self::of(Engine::new(State::default(), environment))
    }

    /// The database of this name in the same engine, as [`Backend::sibling`] gives it.
    pub fn database(&self, name: &str) -> Self {
        Self { engine: self.engine.clone(), database: name.into() }
    }

    /// An independent copy of what is committed here and in every sibling, made in constant time.
    pub fn fork(&self, environment: Arc<dyn Environment>) -> Self {
        Self::of(self.engine.fork(environment)).database(&self.database)
    }

    /// Does now what the passing of time calls for: aborts transactions older than a minute, which
    /// wakes the writes that wait for them, and deletes documents that have outlived a TTL index.
    ///
    /// Call it after moving a fake clock. Otherwise operations do the same about once a minute.
    pub fn catch_up(&self) {
        self.engine.sweep(self.engine.environment.now());
    }

    /// As [`Backend::execute`], but an update or a delete of many documents that has changed
    /// `documents` of them and finds another is refused with code 11601, as if it had been killed.
    pub async fn execute_interrupted(&self, request: Request<'_>, documents: u64) -> Result<Reply> {
        let mut now = self.engine.environment.now();
        if pace::must_pause(request.operation.is_write(), now) {
            pace::pause().await;
            now = self.engine.environment.now();
        }
        if *request.operation == Operation::Close {
            return self.engine.close().await.map(|()| Reply::Done);
        }
        self.engine.check_open()?;
        if self.engine.is_sweep_due(now) {
            // If the file refuses the deletions, the next sweep tries again.
            _ = until_stored(&self.engine.sweep(now)).await;
        }
        match request.transaction {
            None => self.dispatch(request, None, documents, now).await,
            Some(transaction) => {
                let session = Session::of(transaction, &self.engine)?;
                let execute = |id| self.dispatch(request, Some(id), documents, now);
                Box::pin(session.run(request.operation, now, execute)).await
            }
        }
    }

    pub(crate) fn of(engine: Engine) -> Self {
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
        let (engine, name) = (&self.engine, &Namespace::new(&*self.database, collection));
        let liberties = engine.environment.liberties();
        // Each attempt gets a new deadline. The caller limits the wait for a transaction.
        let terms = |shuffle| Terms {
            deadline: options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_unfavourable: liberties.is_some(),
            shuffle,
            seed: None,
        };
        if !operation.is_write() {
            return engine.run(terms(liberties), || self.read(name, operation, transaction, now));
        }
        let environment = &*engine.environment;
        if let Operation::Aggregate { pipeline, collation } = operation {
            let catalog = engine.view(name, None, now, Catalog::clone)?;
            let (target, mut export) = engine.run(terms(liberties), || {
                Export::new(&catalog, name, (pipeline, collation.as_ref()), environment, now)
            })?;
            drop(catalog);
            let write = async move {
                engine
                    .write(&target, None, now, |it| engine.run(terms(None), || export.run(it)))
                    .await
            };
            return Box::pin(write).await;
        }
        let mut attempt = Attempt::new(request, allowance, environment);
        engine.write(name, transaction, now, |it| engine.run(terms(None), || attempt.run(it))).await
    }

    fn read(
        &self,
        name: &Namespace<'_>,
        operation: &Operation,
        transaction: Option<TransactionId>,
        now: DateTime,
    ) -> Result<Reply> {
        let engine = &self.engine;
        let collection =
            || engine.view(name, transaction, now, |catalog| catalog.get(name).cloned());
        let database = || engine.view(name, transaction, now, |it| it.database(&name.database));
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
                let feed = engine.lock(now).feed(name);
                Reply::Documents(watch(feed, name, filter, resume_after.as_ref(), now)?)
            }
            Operation::History { all_databases, resume_after } => {
                let (feed, scope) = (engine.lock(now).history(), (!all_databases).then_some(name));
                Reply::Documents(history(feed, scope, resume_after.as_ref())?)
            }
            Operation::Describe => Reply::Description(collection()?.map(|it| it.describe())),
            Operation::ListCollections => Reply::Names(database()?.collection_names()),
            Operation::ListDatabases => {
                Reply::Names(engine.view(name, transaction, now, Catalog::database_names)?)
            }
            Operation::Begin => Reply::Transaction(Session::begin(engine.clone())),
            _ => Reply::Done,
        })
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
        Session::of(transaction, &self.engine).is_ok()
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

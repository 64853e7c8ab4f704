//! The backend itself: one lock around the state, and the way from a request to its operation.

use std::{
    any::Any,
    fmt,
    future::poll_fn,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    task::Poll,
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{
        Backend, Environment, Operation, Reply, Request, Settings, System, Transaction, async_trait,
    },
};
use bson::DateTime;
use parking_lot::{RwLock, RwLockWriteGuard};

use crate::{
    operations::{check_all, context, read, watch::watch, write},
    storage::{Catalog, Definition, Rules},
    transactions::{Halt, State, TransactionId, Writer},
};

/// How often documents that have outlived a TTL index are deleted, as on the server.
const SWEEP_MILLIS: u64 = 60_000;

/// A database in memory that answers as MongoDB does. Clones share it.
///
/// Given the same [`Environment`] and the same order of operations, it always behaves the same.
#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    state: RwLock<State>,
    environment: Arc<dyn Environment>,
    last_sweep: AtomicI64,
}

/// What a [`Transaction`] holds.
struct Session {
    memory: Memory,
    /// Set by the first operation, which takes the snapshot.
    id: OnceLock<TransactionId>,
    is_committed: AtomicBool,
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

    /// An independent copy of what is committed, made in constant time.
    pub fn fork(&self, environment: Arc<dyn Environment>) -> Self {
        Self::with_state(self.0.state.read().fork(), environment)
    }

    /// Does now what the passing of time calls for: aborts transactions older than a minute, which
    /// wakes the writes that wait for them, and deletes documents that have outlived a TTL index.
    ///
    /// Call it after moving a fake clock. Otherwise operations do the same about once a minute.
    pub fn catch_up(&self) {
        let now = self.0.environment.now();
        self.0.last_sweep.store(now.timestamp_millis(), Relaxed);
        self.lock(now).sweep(now);
    }

    /// As [`Backend::execute`], but an update or a delete of many documents that has changed
    /// `documents` of them and finds another is refused with code 11601, as if it had been killed.
    pub async fn execute_interrupted(&self, request: Request<'_>, documents: u64) -> Result<Reply> {
        yield_once().await;
        let now = self.0.environment.now();
        if now.timestamp_millis().abs_diff(self.0.last_sweep.load(Relaxed)) >= SWEEP_MILLIS {
            self.catch_up();
        }
        let session =
            request.transaction.map(|it| self.session(it).ok_or_else(foreign)).transpose()?;
        let transaction = match (session, request.operation) {
            (Some(session), Operation::Commit) => return session.commit(now).map(|()| Reply::Done),
            (Some(session), operation) if session.is_committed.load(Relaxed) => {
                let ended =
                    || Error::new(ErrorKind::Transaction, "the transaction has been committed");
                let is_abort = matches!(operation, Operation::Abort);
                return is_abort.then_some(Reply::Done).ok_or_else(|| ended().with_code(256));
            }
            (Some(session), _) => Some(session.id(now)),
            (None, _) => None,
        };
        let reply = self.dispatch(request, transaction, documents, now).await;
        if let Some(id) = transaction {
            let is_refused = match &reply {
                Ok(Reply::Written(report)) => !report.errors.is_empty(),
                reply => reply.is_err(),
            };
            if is_refused || matches!(request.operation, Operation::Abort) {
                self.0.state.write().abort(id);
            }
        }
        reply
    }

    fn with_state(state: State, environment: Arc<dyn Environment>) -> Self {
        let last_sweep = environment.now().timestamp_millis().into();
        Self(Arc::new(Shared { state: RwLock::new(state), environment, last_sweep }))
    }

    async fn dispatch(
        &self,
        Request { collection: name, operation, .. }: Request<'_>,
        transaction: Option<TransactionId>,
        allowance: u64,
        now: DateTime,
    ) -> Result<Reply> {
        check_request(name, operation, transaction.is_some())?;
        let environment = &*self.0.environment;
        let (mut batch, mut waiting) = (None, None);
        let mut attempt = |writer: &mut Writer<'_>| -> Result<Reply, Halt> {
            match operation {
                Operation::Write { writes, ordered } => {
                    let start = || write::Batch::new(writes, *ordered, allowance, environment);
                    return batch.get_or_insert_with(start).advance(writer).map(Reply::Written);
                }
                Operation::FindAndModify(request) => {
                    return write::find_and_modify(request, writer, environment)
                        .map(Reply::Document);
                }
                Operation::CreateCollection(settings) => {
                    writer.create_collection(rules(settings, now)?)
                }
                Operation::Configure(settings) => {
                    writer.configure(rules(settings, now)?, &mut waiting)
                }
                Operation::CreateIndex(index) => {
                    check_all([&index.key].into_iter().chain(&index.partial), 3)?;
                    let definition =
                        Definition::parse(index, &context(index.collation.as_ref(), now)?)?;
                    writer.create_index(Arc::new(definition), &mut waiting)
                }
                Operation::DropIndex(index) => writer.drop_index(index, &mut waiting),
                Operation::DropCollection => writer.drop_collection(&mut waiting),
                Operation::DropDatabase => writer.drop_database(&mut waiting),
                _ => Err(Error::server(72, "there is no transaction to commit").into()),
            }
            .map(|()| Reply::Done)
        };
        if !operation.is_write() {
            return self.read(name, operation, transaction, now);
        }
        let mut now = now;
        loop {
            let released = {
                let mut state = self.lock(now);
                match attempt(&mut Writer::new(&mut state, transaction, name, now)?) {
                    Ok(reply) => return Ok(reply),
                    Err(Halt::Failed(error)) => return Err(error),
                    Err(Halt::Blocked) => Box::pin(tokio::time::timeout(
                        state.patience(now),
                        state.released.clone().notified_owned(),
                    )),
                }
            };
            released.await.ok();
            now = environment.now();
        }
    }

    fn read(
        &self,
        name: &str,
        operation: &Operation,
        transaction: Option<TransactionId>,
        now: DateTime,
    ) -> Result<Reply> {
        let collection = || self.view(name, transaction, now, |catalog| catalog.get(name).cloned());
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
            Operation::Aggregate { pipeline, collation } => {
                let catalog = self.view(name, transaction, now, Catalog::clone)?;
                Reply::Documents(read::aggregate(
                    &catalog,
                    name,
                    pipeline,
                    collation.as_ref(),
                    now,
                )?)
            }
            Operation::Watch { filter, resume_after } => {
                let feed = self.lock(now).feed(name);
                Reply::Documents(watch(feed, name, filter, resume_after.as_ref(), now)?)
            }
            Operation::Describe => Reply::Description(collection()?.map(|it| it.describe())),
            Operation::Begin => Reply::Transaction(Transaction::new(Session {
                memory: self.clone(),
                id: OnceLock::new(),
                is_committed: AtomicBool::new(false),
            })),
            _ => Reply::Done,
        })
    }

    /// Takes something from the catalog as the transaction, or everyone else, sees it.
    fn view<T>(
        &self,
        name: &str,
        transaction: Option<TransactionId>,
        now: DateTime,
        take: impl FnOnce(&Catalog) -> T,
    ) -> Result<T> {
        match transaction {
            Some(id) => self.lock(now).enter(id, name).map(take),
            None => Ok(take(&self.0.state.read().catalog)),
        }
    }

    fn lock(&self, now: DateTime) -> RwLockWriteGuard<'_, State> {
        let mut state = self.0.state.write();
        state.expire(now);
        state
    }

    fn session<'a>(&self, transaction: &'a Transaction) -> Option<&'a Session> {
        transaction.state::<Session>().filter(|session| Arc::ptr_eq(&session.memory.0, &self.0))
    }
}

#[async_trait]
impl Backend for Memory {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        self.execute_interrupted(request, u64::MAX).await
    }

    fn name(&self) -> &str {
        crate::NAME
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        self.session(transaction).is_some()
    }

    fn environment(&self) -> &dyn Environment {
        &*self.0.environment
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

impl Session {
    fn id(&self, now: DateTime) -> TransactionId {
        *self.id.get_or_init(|| self.memory.lock(now).begin(now))
    }

    fn commit(&self, now: DateTime) -> Result<()> {
        let id = self.id(now);
        let mut state = self.memory.lock(now);
        if !self.is_committed.load(Relaxed) {
            state.commit(id, now)?;
            self.is_committed.store(true, Relaxed);
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(id), false) = (self.id.get(), *self.is_committed.get_mut()) {
            self.memory.0.state.write().abort(*id);
        }
    }
}

fn check_request(name: &str, operation: &Operation, in_transaction: bool) -> Result<()> {
    use Operation::*;
    let needs_collection = !matches!(operation, DropDatabase | Begin | Commit | Abort);
    let is_invalid =
        name.is_empty() || name.starts_with('.') || name.bytes().any(|it| matches!(it, b'$' | 0));
    let needs_no_transaction = matches!(
        operation,
        Explain(_)
            | Watch { .. }
            | Describe
            | Configure(_)
            | DropIndex(_)
            | DropCollection
            | DropDatabase
    );
    if needs_collection && is_invalid {
        Err(Error::server(73, format!("`{}` cannot name a collection", name.escape_debug())))
    } else if in_transaction && needs_no_transaction {
        Err(Error::server(263, "the operation cannot run in a transaction"))
    } else {
        Ok(())
    }
}

fn rules(settings: &Settings, now: DateTime) -> Result<Arc<Rules>> {
    check_all(settings.validator.iter().chain(&settings.shard_key), 1)?;
    Rules::parse(settings, now).map(Arc::new)
}

fn foreign() -> Error {
    Error::new(ErrorKind::Transaction, "the transaction belongs to another database")
}

/// Lets other tasks run, as a round trip to a server would, so that races show on one thread.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

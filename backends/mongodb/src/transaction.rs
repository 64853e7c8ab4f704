//! One attempt at a transaction. Repeating it is the caller's business.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use atomdoc_core::{Error, ErrorKind, Result, backend::Transaction};
use bson::{doc, rawdoc};
use mongodb::{
    ClientSession,
    error::TRANSIENT_TRANSACTION_ERROR,
    options::{
        Acknowledgment, ReadConcern, ReadConcernLevel, ReadPreference, SelectionCriteria,
        TransactionOptions, WriteConcern,
    },
};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    MongoDb,
    attempts::Sent,
    boxed,
    call::Call,
    client::Client,
    command::number,
    errors::{Effect, malformed_reply},
};

/// How long a server lets a transaction stay open, unless it says otherwise.
const LIFETIME: Duration = Duration::from_secs(60);

/// Shared by the handle, the command in flight and the open cursors.
pub struct Session {
    backend: MongoDb,
    pub driver: mongodb::Client,
    id: bson::Document,
    write_concern: WriteConcern,
    began: Instant,
    state: Mutex<ClientSession>,
    /// The driver would run a later command outside the transaction, and say nothing.
    ended: AtomicBool,
    has_run: AtomicBool,
    /// Set from the sending of a command until its reply, and for good if that was given up on.
    is_unsettled: AtomicBool,
    committing: AtomicBool,
    /// Set once the server holds none of the transaction's locks.
    is_released: AtomicBool,
}

/// The right to send the transaction's next command.
pub struct Lease<'a> {
    pub driver: MutexGuard<'a, ClientSession>,
    is_unsettled: &'a AtomicBool,
}

impl Lease<'_> {
    /// Says that the command has ended. A lease that is only dropped leaves that in doubt.
    pub fn settle(self) {
        self.is_unsettled.store(false, SeqCst);
    }
}

/// What a [`Transaction`] holds. Unlike the session, it goes as soon as the caller lets go.
pub struct Handle(pub Arc<Session>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.ended.store(true, SeqCst);
        if !self.0.is_released.load(SeqCst) {
            let session = self.0.clone();
            self.0.backend.client().tasks.detach(async move { session.roll_back().await });
        }
    }
}

/// The sessions of a client, by their addresses.
#[derive(Default)]
pub struct Sessions(parking_lot::Mutex<HashMap<usize, Weak<Session>>>);

impl Sessions {
    /// Rolls back the open transactions that were begun through the chosen handles.
    pub async fn roll_back(&self, is_chosen: impl Fn(&MongoDb) -> bool) {
        let all: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        let chosen = all.iter().filter(|session| is_chosen(&session.backend));
        futures_util::future::join_all(chosen.map(|session| session.roll_back())).await;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.backend.client().sessions.0.lock().remove(&std::ptr::from_ref(self).addr());
    }
}

impl Session {
    /// The transaction's session, if this client began it.
    pub fn of<'a>(transaction: &'a Transaction, client: &Arc<Client>) -> Option<&'a Arc<Self>> {
        let Handle(session) = transaction.state()?;
        Arc::ptr_eq(session.backend.client(), client).then_some(session)
    }

    async fn start(
        call: Call<'_>,
        mut state: ClientSession,
        read_concern: ReadConcern,
    ) -> Result<Handle> {
        let write_concern = call.write_concern()?;
        let options = TransactionOptions::builder()
            .read_concern(read_concern)
            .write_concern(write_concern.clone())
            .selection_criteria(SelectionCriteria::ReadPreference(ReadPreference::Primary))
            .max_commit_time(call.max_time())
            .build();
        let started = state.start_transaction().with_options(options).await;
        started.map_err(|error| call.failed(error, Effect::Read))?;
        let session = Arc::new(Self {
            backend: call.backend.clone(),
            driver: state.client(),
            id: state.id().clone(),
            write_concern,
            began: Instant::now(),
            state: Mutex::new(state),
            ended: false.into(),
            has_run: false.into(),
            is_unsettled: false.into(),
            committing: false.into(),
            is_released: false.into(),
        });
        let address = Arc::as_ptr(&session).addr();
        call.client().sessions.0.lock().insert(address, Arc::downgrade(&session));
        let handle = Handle(session);
        // Either this sees a `close`, or that sees the session.
        call.backend.check_open().map(|()| handle)
    }

    pub async fn lease(&self) -> Result<Lease<'_>> {
        let driver = self.state.lock().await;
        let was_unsettled = self.is_unsettled.swap(true, SeqCst);
        if self.ended.load(SeqCst) || was_unsettled {
            self.is_unsettled.store(was_unsettled, SeqCst);
            return Err(ended());
        }
        self.has_run.store(true, SeqCst);
        Ok(Lease { driver, is_unsettled: &self.is_unsettled })
    }

    async fn roll_back(&self) {
        self.ended.store(true, SeqCst);
        // The driver cannot abort before the command in flight returns, which may take long.
        if self.is_unsettled.load(SeqCst) && !self.committing.load(SeqCst) {
            self.kill().await;
        }
        let mut driver = self.state.lock().await;
        if !self.is_released.load(SeqCst) {
            // Nor can it abort after a commit, though one that got lost leaves the locks held.
            if self.committing.load(SeqCst) || driver.abort_transaction().await.is_err() {
                self.kill().await;
            }
            self.is_released.store(true, SeqCst);
        }
    }

    /// Interrupts the session's command and rolls back what is not committed. Any user may do this
    /// to their own session. If it fails, the server expires the transaction in time.
    async fn kill(&self) {
        let admin = self.driver.database("admin");
        _ = boxed::reply(admin.run_command(doc! { "killSessions": [&self.id] })).await;
    }

    /// The server calls the error of a transaction that it ended for its age transient.
    pub async fn explain(&self, error: Error) -> Error {
        let age = self.began.elapsed();
        // No server's limit is below a second.
        let may_be_old = age >= Duration::from_secs(1) && matches!(error.code(), Some(251 | 290));
        if error.is_transient() && may_be_old && age >= self.lifetime().await {
            return Error::outlived().with_source(error);
        }
        error
    }

    async fn lifetime(&self) -> Duration {
        let name = bson::raw::cstr!("transactionLifetimeLimitSeconds");
        let admin = self.driver.database("admin");
        let reply =
            boxed::reply(admin.run_raw_command(rawdoc! { "getParameter": 1, name: 1 })).await;
        let seconds = reply.ok().and_then(|reply| number(&reply, name.as_str()));
        seconds.map_or(LIFETIME, Duration::from_secs)
    }

    /// The driver sends a commit again with a majority in place of the write concern, so its
    /// success says nothing of a concern that asks for more.
    async fn confirm(&self, call: Call<'_>, driver: &mut ClientSession) -> Result<()> {
        if let None | Some(Acknowledgment::Majority | Acknowledgment::Nodes(1)) =
            self.write_concern.w
        {
            return Ok(());
        }
        let concern = bson::serialize_to_raw_document_buf(&self.write_concern);
        let command =
            rawdoc! { "commitTransaction": 1, "writeConcern": concern.map_err(malformed_reply)? };
        let admin = self.driver.database("admin");
        let reply = boxed::reply(admin.run_raw_command(call.seal(command)?).session(driver)).await;
        let reply =
            reply.map_err(|error| match call.failed(error, Effect::Commit(Sent::Again)) {
                error if error.is_transient() || error.kind() == ErrorKind::OutcomeUnknown => error,
                // Any other kind would say that nothing was written.
                error => Error::new(ErrorKind::OutcomeUnknown, error.message())
                    .with_source(error)
                    .lasting(),
            })?;
        call.outside().check_write_concern(&reply).map_err(Error::lasting)
    }
}

pub async fn begin(call: Call<'_>) -> Result<Transaction> {
    let mut deployment = call.deployment().await?;
    if !deployment.has_transactions() {
        // The server may have been restarted as a replica set.
        deployment = call.ask_deployment().await?;
    }
    // Left to the driver, this would fail only at the first command, and blame retryable writes.
    if !deployment.has_transactions() {
        let message = "transactions need a replica set or a sharded cluster, and this server is a \
                       standalone; start it with `--replSet` and initiate the set";
        return Err(Error::new(ErrorKind::Transaction, message).with_code(20));
    }
    let concern = match call.read_concern().map(|concern| concern.level) {
        Some(ReadConcernLevel::Linearizable | ReadConcernLevel::Available) => {
            let message = "a transaction cannot use the read concern `linearizable` or \
                           `available`; give its handle `.read_concern(ReadConcern::Snapshot)`";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        // Only a snapshot is of one moment on all shards. On a replica set every level is.
        _ if deployment.is_sharded => ReadConcern::snapshot(),
        level => level.map_or_else(ReadConcern::local, ReadConcern::from),
    };
    let failed = |error| call.failed(error, Effect::Read);
    let mut session = call.client().further()?.start_session().await.map_err(failed)?;
    if concern.level != ReadConcernLevel::Local {
        catch_up(call, &mut session).await.map_err(failed)?;
    }
    Session::start(call, session, concern).await.map(Transaction::new)
}

/// Makes the session see every write that ordinary calls have had acknowledged. A snapshot may
/// otherwise be of an earlier moment.
async fn catch_up(call: Call<'_>, session: &mut ClientSession) -> mongodb::error::Result<()> {
    let mut ordinary = call.client().driver().start_session().await?;
    let ping = call.backend.database().run_raw_command(rawdoc! { "ping": 1 });
    boxed::reply(ping.session(&mut ordinary)).await?;
    if let Some(time) = ordinary.cluster_time() {
        session.advance_cluster_time(time);
    }
    if let Some(time) = ordinary.operation_time() {
        session.advance_operation_time(time);
    }
    Ok(())
}

pub async fn begin_trial(call: Call<'_>) -> Result<Handle> {
    let session = call.client().driver().start_session().await;
    let session = session.map_err(|error| call.failed(error, Effect::Read))?;
    Session::start(call, session, ReadConcern::local()).await
}

pub async fn commit(call: Call<'_>) -> Result<()> {
    let session = call.session.ok_or_else(ended)?;
    let mut driver = session.state.lock().await;
    let is_repeat = session.committing.load(SeqCst);
    if (session.ended.swap(true, SeqCst) || session.is_unsettled.load(SeqCst)) && !is_repeat {
        return Err(ended());
    }
    session.committing.store(true, SeqCst);
    let (outcome, sent) = call.attempt(driver.commit_transaction()).await;
    let sent = if is_repeat { Sent::Again } else { sent };
    if outcome.as_ref().err().is_none_or(|error| error.contains_label(TRANSIENT_TRANSACTION_ERROR))
    {
        session.is_released.store(true, SeqCst);
    }
    outcome.map_err(|error| call.failed(error, Effect::Commit(sent)))?;
    // Without a command the transaction has nothing to commit, and the driver sent none.
    if session.has_run.load(SeqCst) && sent != Sent::Once {
        session.confirm(call, &mut driver).await?;
    }
    Ok(())
}

pub async fn abort(call: Call<'_>) -> Result<()> {
    call.session.ok_or_else(ended)?.roll_back().await;
    Ok(())
}

fn ended() -> Error {
    Error::server(251, "the transaction has ended")
}

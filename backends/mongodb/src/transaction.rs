//! One attempt at a transaction. Repeating it is the caller's business.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use atomdoc_core::{Error, ErrorKind, Result, backend::Transaction};
use bson::doc;
use mongodb::{
    ClientSession,
    error::TRANSIENT_TRANSACTION_ERROR,
    options::{ReadConcern, ReadPreference, SelectionCriteria, TransactionOptions},
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    call::Call,
    client::{Client, OpenTransaction},
    errors::Effect,
    finish::{detach, finish},
};

/// Shared by the handle, the command in flight and the open cursors.
pub struct Session {
    client: Arc<Client>,
    id: bson::Document,
    state: Arc<Mutex<State>>,
    /// The driver would run a later command outside the transaction, and say nothing.
    ended: AtomicBool,
    committing: AtomicBool,
}

pub struct State {
    pub driver: ClientSession,
    /// Kept for as long as the server may hold the transaction's locks.
    open: Option<OpenTransaction>,
}

/// The right to send the transaction's next command.
pub type Lease = OwnedMutexGuard<State>;

/// What a [`Transaction`] holds. Unlike the session, it goes as soon as the caller lets go.
struct Handle(Arc<Session>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.ended.store(true, Ordering::SeqCst);
        if !self.0.state.try_lock().is_ok_and(|state| state.open.is_none()) {
            detach(self.0.clone().roll_back());
        }
    }
}

impl Session {
    /// The transaction's session, if this client began it.
    pub fn of<'a>(transaction: &'a Transaction, client: &Arc<Client>) -> Option<&'a Arc<Self>> {
        let Handle(session) = transaction.state()?;
        Arc::ptr_eq(&session.client, client).then_some(session)
    }

    pub async fn lease(&self) -> Result<Lease> {
        let lease = self.state.clone().lock_owned().await;
        if self.ended.load(Ordering::SeqCst) { Err(ended()) } else { Ok(lease) }
    }

    async fn roll_back(self: Arc<Self>) {
        let committing = self.committing.load(Ordering::SeqCst);
        // The driver cannot abort before the command in flight returns, which may take long.
        if !committing && self.state.try_lock().is_err() {
            self.kill().await;
        }
        let mut state = self.state.lock().await;
        if state.open.is_some() {
            // Nor can it abort after a commit, though one that got lost leaves the locks held.
            if committing || state.driver.abort_transaction().await.is_err() {
                self.kill().await;
            }
            state.open = None;
        }
    }

    /// Interrupts the session's command and rolls back what is not committed. Any user may do this
    /// to their own session. If it fails, the server expires the transaction in time.
    async fn kill(&self) {
        let admin = self.client.driver().database("admin");
        _ = admin.run_command(doc! { "killSessions": [&self.id] }).await;
    }
}

pub async fn begin(call: Call<'_>) -> Result<Transaction> {
    // Left to the driver, this would fail only at the first command, and blame retryable writes.
    if !call.deployment().await?.has_transactions() {
        let message = "transactions need a replica set or a sharded cluster, and this server is a \
                       standalone; start it with `--replSet` and initiate the set";
        return Err(Error::new(ErrorKind::Transaction, message).with_code(20));
    }
    let options = TransactionOptions::builder()
        .read_concern(call.read_concern().unwrap_or_else(ReadConcern::snapshot))
        .write_concern(call.write_concern()?)
        .selection_criteria(SelectionCriteria::ReadPreference(ReadPreference::Primary))
        .max_commit_time(call.max_time())
        .build();
    let client = call.client().clone();
    let failed = |error| call.failed(error, Effect::Read);
    // Neither step sends a command, so both are safe to drop.
    let mut driver = client.driver().start_session().await.map_err(failed)?;
    driver.start_transaction().with_options(options).await.map_err(failed)?;
    Ok(Transaction::new(Handle(Arc::new(Session {
        id: driver.id().clone(),
        state: Arc::new(Mutex::new(State { driver, open: Some(OpenTransaction::new(&client)) })),
        client,
        ended: AtomicBool::new(false),
        committing: AtomicBool::new(false),
    }))))
}

pub async fn commit(call: Call<'_>) -> Result<()> {
    let session = call.session.ok_or_else(ended)?;
    let mut state = session.state.clone().lock_owned().await;
    if session.ended.swap(true, Ordering::SeqCst) && !session.committing.load(Ordering::SeqCst) {
        return Err(ended());
    }
    session.committing.store(true, Ordering::SeqCst);
    let committed = finish(async move {
        let outcome = state.driver.commit_transaction().await;
        if outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.contains_label(TRANSIENT_TRANSACTION_ERROR))
        {
            state.open = None;
        }
        outcome
    });
    committed.await.map_err(|error| call.failed(error, Effect::Commit))
}

pub async fn abort(call: Call<'_>) -> Result<()> {
    let session = call.session.ok_or_else(ended)?;
    session.ended.store(true, Ordering::SeqCst);
    finish(session.clone().roll_back()).await;
    Ok(())
}

fn ended() -> Error {
    Error::server(251, "the transaction has ended")
}

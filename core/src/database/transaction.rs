//! Transactions, which every call in their body joins through a task-local.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Call, Database, Patience};
use crate::{
    Error, ErrorKind, Result,
    backend::{Backend, Intent, Operation, Reply, Transaction},
};

tokio::task_local! {
    static CURRENT: Arc<Scope>;
}

/// One attempt at a transaction.
pub(crate) struct Scope {
    /// `None` once the attempt has ended.
    transaction: Mutex<Option<Transaction>>,
    turn: tokio::sync::Mutex<()>,
    /// The first error that the server gave. It ends the transaction, whatever the body makes of
    /// it.
    failure: Mutex<Option<Error>>,
    /// The transaction around this one, which is of another client.
    outer: Option<Arc<Scope>>,
}

impl Database {
    /// Runs `body` in a transaction: all its writes are applied, or none.
    ///
    /// Every repository call that the body's future makes on this client joins it, one call at a
    /// time, and so does a nested `transaction`. Spawned tasks, counters and index creation stay
    /// outside.
    ///
    /// After a conflict or a failover the body runs again, for up to two minutes or the handle's
    /// timeout, so it should have no other effects. Any other error from the server ends the
    /// transaction, even if the body swallows it. An `Err`, a panic or a dropped future rolls back.
    /// If the commit stays in doubt, the error is [`ErrorKind::OutcomeUnknown`].
    pub async fn transaction<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce() -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        let call = self.call("", self.options);
        if let Some(scope) = call.scope {
            return scope.join(body()).await;
        }
        let mut patience = call.patience();
        loop {
            let transaction = call.run(&Operation::Begin).await?.into_transaction()?;
            let attempt = Attempt::new(transaction.clone());
            let result = CURRENT.scope(attempt.0.clone(), body.clone()()).await;
            let transient = match (result, attempt.end()) {
                (Ok(value), None) => match commit(&call, &transaction, &mut patience).await {
                    Ok(()) => return Ok(value),
                    Err(error) if error.is_transient() => error,
                    Err(error) => return Err(error.into()),
                },
                (_, Some(failure)) if failure.is_transient() => {
                    self.abort(&transaction).await;
                    failure
                }
                (Ok(_), Some(failure)) => {
                    self.abort(&transaction).await;
                    return Err(failure.into());
                }
                (Err(error), _) => {
                    self.abort(&transaction).await;
                    return Err(error);
                }
            };
            drop(transaction);
            patience.retry(transient).await?;
        }
    }

    /// Frees the documents before the caller goes on. If it fails, dropping the handle tries again
    /// and the server's expiry is the last resort, so the caller's own error matters more.
    async fn abort(&self, transaction: &Transaction) {
        let call = self.call("", self.options);
        let _ = call.request(&Operation::Abort, Intent::Other, Some(transaction)).await;
    }
}

async fn commit(
    call: &Call<'_>,
    transaction: &Transaction,
    patience: &mut Patience<'_>,
) -> Result<()> {
    let mut doubt: Option<Error> = None;
    loop {
        match call.request(&Operation::Commit, Intent::Other, Some(transaction)).await {
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                doubt = Some(error.clone());
                patience.retry(error).await?;
            }
            // Only the server's word that it did not commit settles an earlier doubt.
            Err(error) => return Err(doubt.filter(|_| !error.is_transient()).unwrap_or(error)),
        }
    }
}

/// Ends its scope when dropped, so that a stream which escapes holds no documents locked.
struct Attempt(Arc<Scope>);

impl Attempt {
    fn new(transaction: Transaction) -> Self {
        Self(Arc::new(Scope {
            transaction: Mutex::new(Some(transaction)),
            turn: tokio::sync::Mutex::new(()),
            failure: Mutex::new(None),
            outer: CURRENT.try_with(Arc::clone).ok(),
        }))
    }

    fn end(self) -> Option<Error> {
        self.0.failure.lock().clone()
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.0.transaction.lock().take();
    }
}

impl Scope {
    /// The open transaction of this backend's client that the current future is in.
    pub(super) fn current(backend: &dyn Backend) -> Option<Arc<Self>> {
        let mut scope = CURRENT.try_with(Arc::clone).ok()?;
        while !scope.transaction.lock().as_ref().is_some_and(|open| backend.owns(open)) {
            scope = scope.outer.clone()?;
        }
        Some(scope)
    }

    /// The transaction, unless it has ended or failed.
    pub(crate) fn open(&self) -> Result<Transaction> {
        let ended = || Error::new(ErrorKind::Transaction, "the transaction of this call has ended");
        let transaction = self.transaction.lock().clone().ok_or_else(ended)?;
        self.failure.lock().clone().map_or(Ok(transaction), Err)
    }

    pub(super) async fn take_turn(
        &self,
        writes: bool,
        send: impl AsyncFnOnce(&Transaction) -> Result<Reply>,
    ) -> Result<Reply> {
        let _turn = self.turn.lock().await;
        let transaction = self.open()?;
        let mut unfinished = Unfinished {
            scope: writes.then_some(self),
            what: "a write was dropped before it finished",
        };
        let reply = send(&transaction).await;
        unfinished.scope = None;
        match &reply {
            Err(error) => self.fail(error),
            Ok(Reply::Written(report)) => {
                report.errors.iter().for_each(|(_, error)| self.fail(error))
            }
            Ok(_) => {}
        }
        reply
    }

    /// Runs a nested transaction. Its writes cannot be undone apart from the others, so if it
    /// does not succeed, nothing may commit.
    async fn join<T, E>(&self, body: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let mut unfinished = Unfinished { scope: Some(self), what: "a nested transaction failed" };
        let value = body.await?;
        unfinished.scope = None;
        Ok(value)
    }

    /// Keeps the transaction from committing.
    pub(crate) fn fail(&self, error: &Error) {
        self.failure.lock().get_or_insert_with(|| error.clone());
    }
}

/// Fails the transaction if it is dropped while it still names a scope.
struct Unfinished<'a> {
    scope: Option<&'a Scope>,
    what: &'static str,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(scope) = self.scope {
            let message = format!("the transaction was rolled back, because {}", self.what);
            scope.fail(&Error::new(ErrorKind::Transaction, message));
        }
    }
}

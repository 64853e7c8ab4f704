use std::sync::{Arc, OnceLock};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Operation, Reply, Transaction},
};
use bson::DateTime;

use crate::{
    engine::Engine,
    transactions::{LIFETIME_MILLIS, Receipt, TransactionId, until_stored},
};

/// What a [`Transaction`] holds. Dropping it rolls back.
pub struct Session {
    engine: Arc<Engine>,
    /// Taken by the first operation.
    snapshot: OnceLock<Snapshot>,
    /// Set by the commit, so that a repeated commit gets the same answer.
    committed: OnceLock<Option<Receipt>>,
}

struct Snapshot {
    id: TransactionId,
    began: DateTime,
    stored: Option<Receipt>,
}

impl Session {
    pub fn begin(engine: Arc<Engine>) -> Transaction {
        Transaction::new(Self { engine, snapshot: OnceLock::new(), committed: OnceLock::new() })
    }

    pub fn of<'a>(transaction: &'a Transaction, engine: &Arc<Engine>) -> Result<&'a Self> {
        let session =
            transaction.state::<Self>().filter(|session| Arc::ptr_eq(&session.engine, engine));
        session.ok_or_else(|| ended("the transaction belongs to another client"))
    }

    /// Ends the transaction, or has `execute` run the operation in it. Any refusal aborts it.
    pub async fn run<Executed: Future<Output = Result<Reply>>>(
        &self,
        operation: &Operation,
        now: DateTime,
        execute: impl FnOnce(TransactionId) -> Executed,
    ) -> Result<Reply> {
        let &Snapshot { id, began, ref stored } = self.snapshot.get_or_init(|| {
            let mut state = self.engine.lock(now);
            Snapshot { id: state.begin(now), began: now, stored: state.receipt() }
        });
        // If storing failed, the transaction is aborted, and the operation below reports that.
        _ = until_stored(stored).await;
        let reply = match (operation, self.committed.get()) {
            (Operation::Commit, Some(receipt)) => until_stored(receipt).await.map(|()| Reply::Done),
            (Operation::Abort, Some(_)) => Ok(Reply::Done),
            (_, Some(_)) => Err(ended("the transaction has been committed").with_code(256)),
            (Operation::Abort, _) => {
                self.engine.abort(id);
                Ok(Reply::Done)
            }
            (Operation::Commit, _) => self.commit(id, now).await.map(|()| Reply::Done),
            _ => {
                let reply = execute(id).await;
                if reply.as_ref().map_or(true, has_refusal) {
                    self.engine.abort(id);
                }
                reply
            }
        };
        let age = now.timestamp_millis().saturating_sub(began.timestamp_millis());
        match reply {
            Err(error) if error.is_transient() && age >= LIFETIME_MILLIS => Err(Error::outlived()),
            reply => reply,
        }
    }

    async fn commit(&self, id: TransactionId, now: DateTime) -> Result<()> {
        let receipt = self.engine.lock(now).commit(id, now)?;
        until_stored(self.committed.get_or_init(|| receipt)).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(Snapshot { id, .. }), None) = (self.snapshot.get(), self.committed.get()) {
            self.engine.abort(*id);
        }
    }
}

fn has_refusal(reply: &Reply) -> bool {
    matches!(reply, Reply::Written(report) if !report.errors.is_empty())
}

fn ended(reason: &str) -> Error {
    Error::new(ErrorKind::Transaction, reason)
}

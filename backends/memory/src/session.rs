use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Operation, Reply, Transaction},
};
use bson::DateTime;

use crate::{
    Memory,
    transactions::{LIFETIME_MILLIS, TransactionId},
};

/// What a [`Transaction`] holds. Dropping it rolls back.
pub struct Session {
    memory: Memory,
    /// Set by the first operation, which takes the snapshot, with the time of that.
    id: OnceLock<(TransactionId, DateTime)>,
    is_committed: AtomicBool,
}

impl Session {
    pub fn begin(memory: Memory) -> Transaction {
        Transaction::new(Self { memory, id: OnceLock::new(), is_committed: AtomicBool::new(false) })
    }

    pub fn of<'a>(transaction: &'a Transaction, memory: &Memory) -> Result<&'a Self> {
        let session =
            transaction.state::<Self>().filter(|session| session.memory.shares_engine(memory));
        session.ok_or_else(|| ended("the transaction belongs to another client"))
    }

    /// Ends the transaction, or has `execute` run the operation in it. Any refusal aborts it.
    pub async fn run<Executed: Future<Output = Result<Reply>>>(
        &self,
        operation: &Operation,
        now: DateTime,
        execute: impl FnOnce(TransactionId) -> Executed,
    ) -> Result<Reply> {
        let (id, began) = *self.id.get_or_init(|| (self.memory.lock(now).begin(now), now));
        let reply = match (operation, self.is_committed.load(Relaxed)) {
            (Operation::Commit | Operation::Abort, true) => Ok(Reply::Done),
            (_, true) => Err(ended("the transaction has been committed").with_code(256)),
            (Operation::Abort, _) => {
                self.memory.abort(id);
                Ok(Reply::Done)
            }
            (Operation::Commit, _) => self.memory.lock(now).commit(id, now).map(|()| {
                self.is_committed.store(true, Relaxed);
                Reply::Done
            }),
            _ => {
                let reply = execute(id).await;
                if reply.as_ref().map_or(true, has_refusal) {
                    self.memory.abort(id);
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
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some((id, _)), false) = (self.id.get(), *self.is_committed.get_mut()) {
            self.memory.abort(*id);
        }
    }
}

fn has_refusal(reply: &Reply) -> bool {
    matches!(reply, Reply::Written(report) if !report.errors.is_empty())
}

fn ended(reason: &str) -> Error {
    Error::new(ErrorKind::Transaction, reason)
}

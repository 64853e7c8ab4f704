//! A network that loses messages, and a client that copes with it.

use std::{any::Any, sync::Arc};

use atomdoc::{
    Database, Error, ErrorKind, Result,
    backend::{Backend, Environment, Operation, Reply, Request, Transaction, async_trait},
    testing::{Explore, Fault, Op},
};

/// Repeats a call until it is answered.
pub async fn retry<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    loop {
        match call().await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {}
            answer => return answer,
        }
    }
}

pub fn explore(test: impl AsyncFn(Database) -> Result<()> + Send + Sync + 'static) {
    Explore::new().runs(40).run(async move |db| {
        for op in [Op::Write, Op::Commit] {
            db.inject(Fault::lose_reply().only(op).chance(0.15));
            db.inject(Fault::lose_request().only(op).chance(0.05));
        }
        Ok(test(db.database()).await?)
    });
}

/// The same database, where a quarter of the writes and commits are applied but not answered.
/// `Fault` does this only in memory.
pub fn losing_replies(db: &Database) -> Database {
    Database::new(LosingReplies(db.backend().clone()))
}

struct LosingReplies(Arc<dyn Backend>);

#[async_trait]
impl Backend for LosingReplies {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        let reply = self.0.execute(request).await?;
        let is_stored = match request.operation {
            Operation::Write { .. } | Operation::FindAndModify(_) => request.transaction.is_none(),
            operation => *operation == Operation::Commit,
        };
        if is_stored && fastrand::u8(..4) == 0 {
            return Err(Error::new(ErrorKind::OutcomeUnknown, "the reply was lost"));
        }
        Ok(reply)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        self.0.owns(transaction)
    }

    fn environment(&self) -> &dyn Environment {
        self.0.environment()
    }

    fn native(&self) -> &dyn Any {
        self.0.native()
    }
}

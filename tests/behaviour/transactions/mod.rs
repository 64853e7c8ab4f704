//! Transactions, and what becomes of a write whose reply is lost.

mod bank;
mod once;
mod own_server;
mod replica_set_conflicts;
mod replica_set_rules;

use std::{any::Any, sync::Arc, time::Duration};

use atomdoc::{
    Options, Raw, Result,
    backend::{Backend, Environment, Intent, Operation, Reply, Request, Transaction, async_trait},
    prelude::*,
};
pub use bank::{Account, Accounts, add, balances, open_accounts, transfer};
use tokio::time::timeout;

/// A transaction that the test holds open, and that nothing retries.
#[derive(Clone)]
struct Held {
    backend: Arc<dyn Backend>,
    transaction: Transaction,
}

impl Held {
    async fn begin(db: &Database) -> Result<Self> {
        let backend = db.backend().clone();
        let transaction = send(&*backend, Operation::Begin, None).await?.into_transaction()?;
        Ok(Self { backend, transaction })
    }

    fn raw(&self, collection: &str) -> Raw {
        Database::new(self.clone()).raw(collection)
    }

    async fn commit(&self) -> Result<()> {
        send(&*self.backend, Operation::Commit, Some(&self.transaction)).await.map(drop)
    }

    async fn abort(&self) -> Result<()> {
        send(&*self.backend, Operation::Abort, Some(&self.transaction)).await.map(drop)
    }
}

async fn send(
    backend: &dyn Backend,
    operation: Operation,
    transaction: Option<&Transaction>,
) -> Result<Reply> {
    let (operation, options, intent) = (&operation, &Options::default(), Intent::Other);
    backend.execute(Request { collection: "", operation, options, transaction, intent }).await
}

#[async_trait]
impl Backend for Held {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        self.backend.execute(Request { transaction: Some(&self.transaction), ..request }).await
    }

    fn name(&self) -> &str {
        self.backend.name()
    }

    fn owns(&self, _: &Transaction) -> bool {
        false
    }

    fn environment(&self) -> &dyn Environment {
        self.backend.environment()
    }

    fn native(&self) -> &dyn Any {
        self.backend.native()
    }
}

#[track_caller]
fn assert_transient<T>(result: Result<T>, code: i32) {
    let error = result.err().expect("the call succeeded");
    assert_eq!((error.code(), error.is_transient()), (Some(code), true), "{error}");
}

/// Starts a call, and checks that it does not finish by itself.
async fn waiting<T: Send + 'static>(
    call: impl IntoFuture<Output = T, IntoFuture: Send + 'static>,
) -> impl Future<Output = T> {
    let mut task = tokio::spawn(call.into_future());
    assert!(timeout(Duration::from_millis(200), &mut task).await.is_err(), "it did not wait");
    async { task.await.unwrap() }
}

/// Fails if the call has to wait for a transaction to expire, which takes a minute.
pub async fn unblocked<T>(call: impl IntoFuture<Output = T>) -> T {
    timeout(Duration::from_secs(30), call).await.expect("a transaction still holds the document")
}

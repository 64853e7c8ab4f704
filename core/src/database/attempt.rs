//! One attempt at a transaction, which every call in its body joins through a task-local.
//!
//! A call does not send its requests itself. It queues them, and the attempt sends them one at a
//! time beside the body. So a call whose future is no longer polled holds up no other.

use std::{pin::pin, sync::Arc};

use futures_util::future::{BoxFuture, Either, select};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use super::turns::Claims;
use crate::{
    backend::{Backend, Reply, Transaction},
    error::{Error, ErrorKind, Result},
};

tokio::task_local! {
    static CURRENT: Arc<Joinable>;
}

/// A request that has not been sent yet.
pub(super) type Unsent = BoxFuture<'static, Result<Reply>>;

type Queued = (Unsent, oneshot::Sender<Result<Reply>>);

/// The part of a running transaction that the calls in its body share.
pub(crate) struct Joinable {
    /// `None` once the body has ended.
    open: Mutex<Option<(Transaction, mpsc::UnboundedSender<Queued>)>>,
    /// The first error that the server gave. It ends the transaction, even if the body ignores it.
    failure: Mutex<Option<Error>>,
    /// The transaction around this one, which is of another client.
    outer: Option<Arc<Joinable>>,
    pub(super) claims: Arc<Claims>,
    /// Whether it is the inside of [`alone`](Self::alone), where no other call runs.
    pub(crate) is_alone: bool,
}

/// Runs the body once. Dropping it ends the transaction, so a stream that outlives the body keeps
/// no documents locked.
pub(super) struct Attempt {
    joined: Arc<Joinable>,
    queue: mpsc::UnboundedReceiver<Queued>,
}

impl Attempt {
    pub(super) fn new(transaction: Transaction, claims: Arc<Claims>, is_alone: bool) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        let joined = Joinable {
            open: Mutex::new(Some((transaction, sender))),
            failure: Mutex::new(None),
            outer: CURRENT.try_with(Arc::clone).ok(),
            claims,
            is_alone,
        };
        Self { joined: Arc::new(joined), queue }
    }

    /// Gives the body's result, and the failure that keeps the transaction from committing.
    pub(super) async fn run<T, E>(
        mut self,
        body: impl Future<Output = Result<T, E>>,
    ) -> (Result<T, E>, Option<Error>) {
        let joined = self.joined.clone();
        let mut sending = pin!(self.send_queued());
        let mut body = Box::pin(CURRENT.scope(joined.clone(), body));
        let result = match select(&mut body, &mut sending).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => unreachable!("the queue stays open until the body has ended"),
        };
        joined.open.lock().take();
        // A read that the body gave up on may still be under way, and a commit must come after it.
        if result.is_ok() && joined.failure().is_none() {
            sending.await;
        }
        (result, joined.failure())
    }

    async fn send_queued(&mut self) {
        while let Some((step, caller)) = self.queue.recv().await {
            if caller.is_closed() {
                continue;
            }
            let reply = match self.joined.failure() {
                Some(failure) => Err(failure),
                None => step.await,
            };
            match &reply {
                Err(error) => self.joined.fail(error),
                Ok(Reply::Written(report)) => {
                    report.errors.iter().for_each(|(_, error)| self.joined.fail(error))
                }
                Ok(_) => {}
            }
            _ = caller.send(reply);
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.joined.open.lock().take();
    }
}

impl Joinable {
    /// The open transaction of this backend's client that the current future is in.
    pub(super) fn current(backend: &dyn Backend) -> Option<Arc<Self>> {
        let mut joined = CURRENT.try_with(Arc::clone).ok()?;
        while !joined.open.lock().as_ref().is_some_and(|(open, _)| backend.owns(open)) {
            joined = joined.outer.clone()?;
        }
        Some(joined)
    }

    /// The transaction, unless it has ended or failed.
    pub(crate) fn open(&self) -> Result<Transaction> {
        let transaction = self.open.lock().as_ref().ok_or_else(ended)?.0.clone();
        self.failure().map_or(Ok(transaction), Err)
    }

    /// Queues a request, and waits for its reply.
    pub(super) async fn take_turn(&self, writes: bool, step: Unsent) -> Result<Reply> {
        let (caller, reply) = oneshot::channel();
        if let Some((_, queue)) = &*self.open.lock() {
            _ = queue.send((step, caller));
        } else {
            return Err(ended());
        }
        let mut unfinished = Unfinished {
            joined: writes.then_some(self),
            what: "a write was dropped or timed out before it finished",
        };
        let reply = reply.await;
        unfinished.joined = None;
        reply.map_err(|_| ended())?
    }

    /// Runs several requests with no other call of the transaction between them. They are one entry
    /// in the queue, so they finish even if their caller is no longer polled.
    pub(crate) async fn alone<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (transaction, (sender, mut ended)) = (self.open()?, oneshot::channel());
        let claims = self.claims.clone();
        let step = async move {
            let (result, failure) = Attempt::new(transaction, claims, true).run(work).await;
            _ = sender.send(result);
            failure.map_or(Ok(Reply::Done), Err)
        };
        match (self.take_turn(true, Box::pin(step.in_current_span())).await, ended.try_recv()) {
            (_, Ok(Err(error))) | (Err(error), _) => Err(error),
            (Ok(_), result) => result.map_err(|_| self::ended())?,
        }
    }

    /// Runs work inside this transaction. Its writes cannot be undone alone, so if it fails or is
    /// dropped, the whole transaction fails. `what` is the reason that the error gives.
    pub(crate) async fn join<T, E>(
        &self,
        what: &'static str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let mut unfinished = Unfinished { joined: Some(self), what };
        let value = work.await?;
        unfinished.joined = None;
        Ok(value)
    }

    /// Keeps the transaction from committing.
    pub(crate) fn fail(&self, error: &Error) {
        self.failure.lock().get_or_insert_with(|| error.clone());
    }

    fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::Transaction, "the transaction of this call has ended")
}

/// Fails the transaction when dropped, unless `joined` has been set to `None`.
struct Unfinished<'a> {
    joined: Option<&'a Joinable>,
    what: &'static str,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(joined) = self.joined {
            let message = format!("the transaction was rolled back, because {}", self.what);
            joined.fail(&Error::new(ErrorKind::Transaction, message));
        }
    }
}

//! Every request runs in a task of its own, never in its caller's.
//!
//! A caller may stop polling or give up. In the first case the driver's future would keep its
//! connection, and in the second it would close it and strand its session.

use std::{panic::resume_unwind, time::Duration};

use atomdoc_core::{Error, ErrorKind, Result};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::errors::Effect;

/// How long a request that nobody waits for may go on, before it counts as lost in the network.
const GRACE: Duration = Duration::from_secs(2);

/// Where a client's tasks run.
pub struct Tasks {
    /// A runtime that is known to keep running.
    pub home: Option<Handle>,
}

/// Tells a task whether its caller still waits.
#[derive(Default)]
pub struct Caller(CancellationToken);

impl Caller {
    pub async fn gone(&self) {
        self.0.cancelled().await;
    }

    /// Ends a while after the caller has gone. A read is then dropped, which frees its connection.
    /// A plain write never is, because the driver would hand its busy session to the next write.
    pub async fn lost(&self) -> Error {
        self.gone().await;
        tokio::time::sleep(GRACE).await;
        given_up()
    }
}

/// An error that no caller sees.
pub fn given_up() -> Error {
    Error::new(ErrorKind::Timeout, "the caller gave up")
}

/// The current runtime, if it runs its tasks by itself. One with a single thread does so only
/// during a `block_on`.
pub fn busy_runtime() -> Option<Handle> {
    let runtime = Handle::try_current().ok();
    runtime.filter(|runtime| runtime.runtime_flavor() != RuntimeFlavor::CurrentThread)
}

impl Tasks {
    fn runtime(&self) -> Option<Handle> {
        busy_runtime().or_else(|| self.home.clone()).or_else(|| Handle::try_current().ok())
    }

    /// Starts a task that nobody waits for. Without a runtime the connections are gone anyway.
    pub fn detach(&self, work: impl Future<Output: Send> + Send + 'static) {
        if let Some(runtime) = self.runtime() {
            runtime.spawn(work);
        }
    }

    /// Runs `work` in a new task, and gives its result.
    pub async fn run<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        effect: Effect,
        work: impl FnOnce(Caller) -> Work,
    ) -> Result<T> {
        let no_runtime = || Error::new(ErrorKind::Connection, "the call needs a tokio runtime");
        let token = CancellationToken::new();
        let _waiting = token.clone().drop_guard();
        let task =
            self.runtime().ok_or_else(no_runtime)?.spawn(work(Caller(token)).in_current_span());
        task.await.unwrap_or_else(|ended| match ended.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(runtime_ended(effect)),
        })
    }
}

pub fn runtime_ended(effect: Effect) -> Error {
    let kind =
        if effect == Effect::Read { ErrorKind::Connection } else { ErrorKind::OutcomeUnknown };
    Error::new(kind, "the runtime that was sending the request has shut down")
}

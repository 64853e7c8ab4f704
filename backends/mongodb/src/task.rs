//! No request depends on its caller to keep polling it.
//!
//! A caller may stop polling or give up. In the first case the driver's future would keep its
//! connection, and in the second it would close it and strand its session. So a request runs in a
//! task of its own. Only a client's sole request saves that cost: its caller polls it, until the
//! caller gives up or another request starts.

use std::{
    future::poll_fn,
    panic::resume_unwind,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use atomdoc_core::{Error, ErrorKind, Result};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::{JoinError, JoinHandle},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::errors::Effect;

/// How long a request that nobody waits for may go on, before it counts as lost in the network.
const GRACE: Duration = Duration::from_secs(2);

/// The tasks of one client.
pub struct Tasks {
    /// A runtime that is known to keep running.
    home: Option<Handle>,
    /// Each piece of work holds a clone, so the count tells whether there is any.
    running: Arc<()>,
    sole: Mutex<Option<Weak<dyn Movable>>>,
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

pub fn runtime_ended(effect: Effect) -> Error {
    let kind =
        if effect == Effect::Read { ErrorKind::Connection } else { ErrorKind::OutcomeUnknown };
    Error::new(kind, "the runtime that was sending the request has shut down")
}

/// The current runtime, if it runs its tasks by itself. One with a single thread does so only
/// during a `block_on`.
pub fn busy_runtime() -> Option<Handle> {
    let runtime = Handle::try_current().ok();
    runtime.filter(|runtime| runtime.runtime_flavor() != RuntimeFlavor::CurrentThread)
}

impl Tasks {
    pub fn new(home: Option<Handle>) -> Self {
        Self { home, running: Arc::default(), sole: Mutex::default() }
    }

    pub fn home(&self) -> Option<&Handle> {
        self.home.as_ref()
    }

    /// Where a task that is started now would run.
    pub fn runtime(&self) -> Option<Handle> {
        busy_runtime().or_else(|| self.home.clone()).or_else(|| Handle::try_current().ok())
    }

    /// Counts as running work until it is dropped. The sole request, if there is one, gets a task.
    pub fn begin(&self) -> Arc<()> {
        let (running, sole) = {
            let mut sole = self.sole.lock();
            (self.running.clone(), sole.take())
        };
        if let Some(sole) = sole.as_ref().and_then(Weak::upgrade) {
            sole.move_to_task();
        }
        running
    }

    /// Starts a task that nobody waits for. Without a runtime the connections are gone anyway.
    pub fn detach(&self, work: impl Future<Output: Send> + Send + 'static) {
        if let Some(runtime) = self.runtime() {
            let running = self.begin();
            runtime.spawn(async move { (work.await, running).0 });
        }
    }

    /// Runs `work` to its end, whatever becomes of this future, and gives its result.
    pub async fn run<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        effect: Effect,
        work: impl FnOnce(Caller) -> Work,
    ) -> Result<T> {
        let no_runtime = || Error::new(ErrorKind::Connection, "the call needs a tokio runtime");
        let (runtime, token) = (self.runtime().ok_or_else(no_runtime)?, CancellationToken::new());
        let (caller, running) = (Caller(token.clone()), self.begin());
        let work = Box::pin(work(caller).in_current_span().inspect(|_| drop(running)));
        let state = Mutex::new(State::Polled(work, Waker::noop().clone()));
        let request = Arc::new(Request { state, runtime, must_move: false.into() });
        let _waiting = Waiting { request: &*request, token };
        if !self.offer_as_sole(Arc::downgrade(&request) as _) {
            request.move_to_task();
        }
        let ended = poll_fn(|context| request.poll(context)).await;
        ended.unwrap_or_else(|ended| match ended.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(runtime_ended(effect)),
        })
    }

    /// Whether the request is the only running work. If so, the next to begin will move it.
    fn offer_as_sole(&self, request: Weak<dyn Movable>) -> bool {
        let mut sole = self.sole.lock();
        let is_sole = Arc::strong_count(&self.running) == 2;
        if is_sole {
            *sole = Some(request);
        }
        is_sole
    }
}

struct Request<T> {
    state: Mutex<State<T>>,
    runtime: Handle,
    must_move: AtomicBool,
}

enum State<T> {
    /// By its caller, whose waker this is.
    Polled(BoxFuture<'static, T>, Waker),
    Spawned(JoinHandle<T>),
    /// While it is polled or moved, and once it has ended or panicked.
    Taken,
}

trait Movable: Send + Sync {
    fn move_to_task(&self);
}

impl<T: Send + 'static> Movable for Request<T> {
    fn move_to_task(&self) {
        self.must_move.store(true, SeqCst);
        let Some((work, caller)) = self.take() else { return };
        // Not under the lock: a runtime that has shut down drops the work, which may start more.
        let task = self.runtime.spawn(work);
        *self.state.lock() = State::Spawned(task);
        // The caller polls again, and then waits for the task.
        caller.wake();
    }
}

impl<T: Send + 'static> Request<T> {
    fn take(&self) -> Option<(BoxFuture<'static, T>, Waker)> {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, State::Taken) {
            State::Polled(work, caller) => Some((work, caller)),
            other => {
                *state = other;
                None
            }
        }
    }

    fn poll(&self, context: &mut Context<'_>) -> Poll<Result<T, JoinError>> {
        let Some((mut work, _)) = self.take() else {
            if let State::Spawned(task) = &mut *self.state.lock() {
                return Pin::new(task).poll(context);
            }
            // Another thread is moving it at this moment.
            context.waker().wake_by_ref();
            return Poll::Pending;
        };
        let poll = work.as_mut().poll(context);
        if poll.is_pending() {
            *self.state.lock() = State::Polled(work, context.waker().clone());
            if self.must_move.load(SeqCst) {
                self.move_to_task();
            }
        }
        poll.map(Ok)
    }
}

/// Lets a request go on without its caller, once that is dropped.
struct Waiting<'a> {
    request: &'a dyn Movable,
    token: CancellationToken,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.token.cancel();
        self.request.move_to_task();
    }
}

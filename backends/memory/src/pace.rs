//! When a call lets other tasks run first, as a round trip to a server would.
//!
//! Doing so makes races show, and keeps a loop of calls from starving its runtime. On a runtime with
//! several threads it also wakes another thread, which costs more than most calls. So a task that has
//! long had its thread to itself skips most of its pauses.

use std::{cell::Cell, future::poll_fn, task::Poll};

use bson::DateTime;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task,
};

/// After this many calls in a row, a task pauses only once a millisecond.
const STREAK: u32 = 128;

/// A task also pauses once in this many calls, because a test's clock may stand still.
const MOST_WITHOUT_PAUSE: u32 = 1024;

/// The last calls on a thread.
#[derive(Clone, Copy)]
struct Streak {
    task: Option<task::Id>,
    calls: u32,
    /// A call that finds this set runs beside another of its own task, as under `join!`.
    is_pausing: bool,
    has_read: bool,
    time: DateTime,
}

thread_local! {
    static LAST: Cell<Streak> = const {
        Cell::new(Streak { task: None, calls: 0, is_pausing: false, has_read: false, time: DateTime::MIN })
    };
}

/// A write that follows a read always pauses, because that is where updates get lost.
pub fn must_pause(is_write: bool, now: DateTime) -> bool {
    let (last, task) = (LAST.get(), task::try_id());
    let goes_on = task.is_some() && task == last.task && !last.is_pausing;
    let has_threads = || {
        Handle::try_current().is_ok_and(|it| it.runtime_flavor() != RuntimeFlavor::CurrentThread)
    };
    let calls = match last.calls.wrapping_add(1) {
        calls if goes_on && (calls != STREAK || has_threads()) => calls,
        _ => 0,
    };
    let is_pausing = calls < STREAK
        || calls % MOST_WITHOUT_PAUSE == 0
        || now != last.time
        || is_write && last.has_read;
    LAST.set(Streak { task, calls, is_pausing, has_read: !is_write, time: now });
    is_pausing
}

pub async fn pause() {
    yield_once().await;
    LAST.set(Streak { is_pausing: false, ..LAST.get() });
}

/// Lets other tasks run. Tokio's own `yield_now` would also poll for I/O.
pub async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

//! The driver's futures are not safe to drop: that closes the connection and can strand a session.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// Polls `future` in the caller's task. If the caller gives up, a new task runs the rest.
pub fn finish<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Finish<T> {
    Finish(Some(Box::pin(future)))
}

/// Runs `future` in a task of its own. Without a runtime the connections are gone anyway.
pub fn detach(future: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(future);
    }
}

pub struct Finish<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Future for Finish<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Taken out while it runs, so that a future that panicked is not spawned.
        let mut future = self.0.take().expect("polled after completion");
        let poll = future.as_mut().poll(context);
        if poll.is_pending() {
            self.0 = Some(future);
        }
        poll
    }
}

impl<T: Send + 'static> Drop for Finish<T> {
    fn drop(&mut self) {
        if let Some(future) = self.0.take() {
            detach(future);
        }
    }
}

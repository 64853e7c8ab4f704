//! The driver's `async fn`s, behind pointers.
//!
//! The compiler copies an `async fn`, with all that it awaits, into each codegen unit that calls it.
//! For these that is the driver's whole executor, so they are called only here.

use bson::RawDocumentBuf;
use futures_util::future::BoxFuture;
use mongodb::{
    ClientSession,
    action::{RunCommand, RunCursorCommand},
    error::Result,
    raw_batch_cursor::{RawBatchCursor, SessionRawBatchCursor},
};

pub fn reply(command: RunCommand<'_>) -> BoxFuture<'_, Result<RawDocumentBuf>> {
    Box::pin(command.as_raw())
}

pub fn batches(command: RunCursorCommand<'_>) -> BoxFuture<'_, Result<RawBatchCursor>> {
    Box::pin(command.batch())
}

pub fn batches_in<'a>(
    session: &'a mut ClientSession,
    command: RunCursorCommand<'a>,
) -> BoxFuture<'a, Result<SessionRawBatchCursor>> {
    Box::pin(command.session(session).batch())
}

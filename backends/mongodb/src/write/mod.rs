//! Writes: each is checked, the list is cut into batches, and each batch takes one of two routes.
//!
//! [`retryable`] goes through the driver's methods, which resend a write safely after a network
//! error or an election. [`raw`] takes the rest: writes in a transaction, which are never resent,
//! several updates or deletes on 7.0, and BSON that the driver's types would alter. From 8.0 on,
//! [`mixed`] sends a list of updates or of several kinds as one command.

mod check;
pub mod mixed;
pub mod raw;
pub mod retryable;

use std::mem::discriminant;

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{FindAndModify, MAX_DOCUMENT_BYTES, Write, WriteReport},
};
use bson::RawDocumentBuf;
pub use check::{check, with_id};

use crate::{
    call::Call,
    errors::{TOO_LARGE, spoils_batch},
};

const NOT_SUPPORTED: i32 = 115;

/// The server's limit. The driver would split too, but loses writes when it resends a later batch.
const MAX_ORDERED_BATCH: usize = 100_000;

/// After 1 MB of error messages in a reply the server blanks the rest, and the index names with them.
const MAX_UNORDERED_BATCH: usize = 5_000;

/// Such a batch may run as a trial, which must be short.
const MAX_MIXED_BATCH: usize = 1_000;

/// A validator's refusal quotes the document once for each test that failed, and the refusals of
/// an unordered batch must all fit one reply.
const MAX_UNORDERED_BYTES: usize = 1 << 20;

/// More than the fields around one write in a command take.
const WRITE_OVERHEAD_BYTES: usize = 160;

pub async fn write(call: Call<'_>, writes: &[Write], ordered: bool) -> Result<WriteReport> {
    // A refusal aborts a transaction. The next batch would get a transient error that hid it.
    let ordered = ordered || call.session.is_some();
    let only_inserts = writes.iter().all(|write| matches!(write, Write::Insert(_)));
    let mut is_mixed = writes.len() > 1
        && !only_inserts
        && call.session.is_none()
        && call.deployment().await?.has_bulk_write();
    let mut report = WriteReport::default();
    let mut done = 0;
    while done < writes.len() && (report.errors.is_empty() || !ordered) {
        let batch = match next_batch(&writes[done..], ordered, is_mixed) {
            Ok(batch) => batch,
            Err(error) => {
                report.errors.push((done, error));
                done += 1;
                continue;
            }
        };
        let outcome = if is_mixed && batch.len() > 1 {
            Box::pin(mixed::write(call, batch, ordered)).await
        } else {
            send_alike(call, batch, ordered).await
        };
        match outcome {
            Ok(outcome) => report.absorb(outcome, done),
            // MongoDB 8.0 has `bulkWrite` only once its feature compatibility version is 8.0 too.
            Err(error)
                if is_mixed
                    && batch.len() > 1
                    && error.code() == Some(NOT_SUPPORTED)
                    && error.kind() != ErrorKind::OutcomeUnknown =>
            {
                is_mixed = false;
                continue;
            }
            // The command fitted, so it was the reply that did not.
            Err(error) if !ordered && batch.len() > 1 && error.code() == Some(TOO_LARGE) => {
                let message = "the refusals of a batch were too large for the server to list";
                return Err(Error::new(ErrorKind::OutcomeUnknown, message).with_source(error));
            }
            Err(error) if done == 0 || spoils_batch(&error) => return Err(error),
            // Earlier batches are stored, so the report must still say which.
            Err(error) => {
                let refused = if ordered { done..done + 1 } else { done..writes.len() };
                report.errors.extend(refused.map(|position| (position, error.clone())));
                break;
            }
        }
        done += batch.len();
    }
    Ok(report)
}

/// The longest start of `writes` that fits one command, or why the first write is refused.
fn next_batch(writes: &[Write], ordered: bool, mixed: bool) -> Result<&[Write]> {
    let (most, most_bytes) = match ordered {
        true => (MAX_ORDERED_BATCH, MAX_DOCUMENT_BYTES),
        false => (MAX_UNORDERED_BATCH, MAX_UNORDERED_BYTES),
    };
    let most = if mixed { MAX_MIXED_BATCH } else { most };
    let mut bytes = check(&writes[0])? + WRITE_OVERHEAD_BYTES;
    let others = writes[1..].iter().take(most - 1).take_while(|write| {
        (mixed || discriminant(*write) == discriminant(&writes[0]))
            && check(write).is_ok_and(|size| {
                bytes += size + WRITE_OVERHEAD_BYTES;
                bytes <= most_bytes
            })
    });
    Ok(&writes[..=others.count()])
}

/// Sends a batch of only inserts, only updates or only deletes.
async fn send_alike(call: Call<'_>, batch: &[Write], ordered: bool) -> Result<WriteReport> {
    if call.session.is_none() {
        if let Write::Insert(_) = batch[0] {
            let documents = batch.iter().filter_map(|write| match write {
                Write::Insert(document) => Some(with_id(document)),
                _ => None,
            });
            return retryable::insert(call, &Vec::from_iter(documents), ordered).await;
        }
        if let [write] = batch
            && let Some(report) = retryable::write_one(call, write).await
        {
            return report;
        }
    }
    raw::write(call, batch, ordered).await
}

pub async fn find_and_modify(
    call: Call<'_>,
    modify: &FindAndModify,
) -> Result<Option<RawDocumentBuf>> {
    check::check_parts(&modify.query, modify.change.as_ref())?;
    if call.session.is_none()
        && let Some(document) = retryable::find_and_modify(call, modify).await
    {
        return document;
    }
    raw::find_and_modify(call, modify).await
}

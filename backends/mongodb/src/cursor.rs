//! A server's cursor as a stream of raw batches. One batch is held at a time.

use atomdoc_core::{Options, Result, backend::Cursor};
use bson::RawDocumentBuf;
use futures_util::{StreamExt, TryStreamExt, stream};
use mongodb::{
    options::SelectionCriteria,
    raw_batch_cursor::{RawBatch, RawBatchCursor, SessionRawBatchCursor},
};

use crate::{
    boxed,
    call::{Call, OwnedCall},
    command::{documents, number},
    errors::{Effect, describe_driver_error},
    task::Caller,
    transaction::Lease,
};

enum Batches {
    Plain(RawBatchCursor),
    InTransaction(SessionRawBatchCursor),
}

impl Batches {
    async fn next(
        &mut self,
        mut lease: Option<Lease<'_>>,
    ) -> mongodb::error::Result<Option<RawBatch>> {
        let batch = match (self, &mut lease) {
            (Self::Plain(cursor), _) => cursor.try_next().await,
            (Self::InTransaction(cursor), Some(lease)) => {
                cursor.stream(&mut lease.driver).try_next().await
            }
            (Self::InTransaction(_), None) => unreachable!("a cursor keeps its call's session"),
        };
        lease.into_iter().for_each(Lease::settle);
        batch
    }
}

/// A cursor and the batch that came with its command's reply.
pub struct Opened(Batches, Option<RawBatch>);

/// Sends a sealed command, once.
pub async fn open(
    call: Call<'_>,
    command: RawDocumentBuf,
    member: Option<SelectionCriteria>,
) -> Result<mongodb::error::Result<Opened>> {
    let (database, mut lease) = (call.target(call.database().name()), call.lease().await?);
    let batch_size =
        number(&command, "batchSize").and_then(|it| u32::try_from(it).ok()).filter(|it| *it > 0);
    let mut action = database.run_raw_cursor_command(command);
    if let Some(size) = batch_size {
        action = action.batch_size(size);
    }
    if let Some(member) = member {
        action = action.selection_criteria(member);
    }
    let batches = match &mut lease {
        Some(lease) => {
            boxed::batches_in(&mut lease.driver, action).await.map(Batches::InTransaction)
        }
        None => boxed::batches(action).await.map(Batches::Plain),
    };
    Ok(match batches {
        Ok(mut batches) => batches.next(lease).await.map(|first| Opened(batches, first)),
        Err(error) => {
            lease.into_iter().for_each(Lease::settle);
            Err(error)
        }
    })
}

impl Opened {
    pub fn into_cursor(self, call: Call<'_>) -> Result<Cursor> {
        let Self(batches, first) = self;
        let Some(first) = first else { return Ok(Cursor::default()) };
        let rest = (!is_last(&first)).then(|| {
            let call = Call { options: &Options::default(), ..call }.to_owned();
            stream::try_unfold(Some(Rest { batches, call }), Rest::next).boxed()
        });
        Ok(Cursor { first: split(&first)?, rest })
    }
}

struct Rest {
    batches: Batches,
    call: OwnedCall,
}

/// A batch, and the cursor if it has more.
type Fetched = Option<(Vec<RawDocumentBuf>, Option<Rest>)>;

impl Rest {
    async fn next(rest: Option<Self>) -> Result<Fetched> {
        let Some(rest) = rest else { return Ok(None) };
        let client = rest.call.borrow().client().clone();
        client.tasks.run(Effect::Read, |caller| rest.fetch(caller)).await
    }

    async fn fetch(mut self, caller: Caller) -> Result<Fetched> {
        let call = self.call.borrow();
        call.backend.check_open()?;
        let batch = tokio::select! {
            biased;
            batch = self.batches.next(call.lease().await?) => batch,
            error = caller.lost() => return Err(error),
        };
        let Some(batch) = batch.map_err(|error| call.failed(error, Effect::Read))? else {
            return Ok(None);
        };
        Ok(Some((split(&batch)?, (!is_last(&batch)).then_some(self))))
    }
}

fn is_last(batch: &RawBatch) -> bool {
    let cursor = batch.as_raw_document().get_document("cursor");
    matches!(cursor.and_then(|cursor| cursor.get_i64("id")), Ok(0))
}

fn split(batch: &RawBatch) -> Result<Vec<RawDocumentBuf>> {
    let batch = batch.doc_slices().map_err(describe_driver_error)?;
    Ok(documents(batch).map(ToOwned::to_owned).collect())
}

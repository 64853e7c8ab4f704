//! A server's cursor as a stream of raw batches. One batch is held at a time.

use std::sync::Arc;

use atomdoc_core::{Error, ErrorKind, Options, Result, backend::Cursor};
use bson::RawDocumentBuf;
use futures_util::{StreamExt, TryStreamExt, stream};
use mongodb::{
    options::SelectionCriteria,
    raw_batch_cursor::{RawBatch, RawBatchCursor, SessionRawBatchCursor},
};

use crate::{
    MongoDb,
    call::Call,
    command::documents,
    errors::{Effect, describe_driver_error},
    finish::finish,
    transaction::{Lease, Session},
};

enum Batches {
    Plain(RawBatchCursor),
    InTransaction(SessionRawBatchCursor),
}

impl Batches {
    async fn next(
        &mut self,
        lease: Option<&mut Lease>,
    ) -> mongodb::error::Result<Option<RawBatch>> {
        match (self, lease) {
            (Self::Plain(cursor), _) => cursor.try_next().await,
            (Self::InTransaction(cursor), Some(lease)) => {
                cursor.stream(&mut lease.driver).try_next().await
            }
            (Self::InTransaction(_), None) => unreachable!("a cursor keeps its call's session"),
        }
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
    let (database, mut lease) = (call.database().clone(), call.lease().await?);
    let opened = finish(async move {
        let mut action = database.run_raw_cursor_command(command);
        if let Some(member) = member {
            action = action.selection_criteria(member);
        }
        let mut batches = match &mut lease {
            Some(lease) => Batches::InTransaction(action.session(&mut lease.driver).batch().await?),
            None => Batches::Plain(action.batch().await?),
        };
        let first = batches.next(lease.as_mut()).await?;
        Ok(Opened(batches, first))
    });
    Ok(opened.await)
}

impl Opened {
    pub fn into_cursor(self, call: Call<'_>) -> Result<Cursor> {
        let Self(batches, first) = self;
        let Some(first) = first else { return Ok(Cursor::default()) };
        let rest = (!is_last(&first)).then(|| {
            let rest = Rest {
                batches,
                backend: call.backend.clone(),
                collection: call.collection.to_owned(),
                session: call.session.cloned(),
            };
            stream::try_unfold(Some(rest), Rest::next).boxed()
        });
        Ok(Cursor { first: split(&first)?, rest })
    }
}

struct Rest {
    batches: Batches,
    backend: MongoDb,
    collection: String,
    session: Option<Arc<Session>>,
}

/// A batch, and the cursor if it has more.
type Fetched = Option<(Vec<RawDocumentBuf>, Option<Rest>)>;

impl Rest {
    async fn next(rest: Option<Self>) -> Result<Fetched> {
        match rest {
            None => Ok(None),
            // A stream that is kept but no longer polled must not hold on to the session.
            Some(rest) if rest.session.is_some() => tokio::spawn(rest.fetch())
                .await
                .map_err(|error| Error::new(ErrorKind::Connection, error.to_string()))?,
            Some(rest) => finish(rest.fetch()).await,
        }
    }

    async fn fetch(mut self) -> Result<Fetched> {
        let options = Options::default();
        let call = Call::plain(&self.backend, &self.collection, &options);
        let call = Call { session: self.session.as_ref(), ..call };
        let batch = self.batches.next(call.lease().await?.as_mut()).await;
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

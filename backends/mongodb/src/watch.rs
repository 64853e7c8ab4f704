//! Change streams, which resume by themselves after a network error or an election.
//!
//! They are raw cursors, because the driver's own stream forgets its token when it has to repeat a
//! resume, and then loses events without an error.
//!
//! A stream that waits on the server holds a connection, so only a limited number do. The others
//! poll: they take turns on a few connections, and pause while nothing happens.

use std::{sync::Arc, time::Duration};

use atomdoc_core::{Options, Result, backend::Cursor};
use bson::{RawArrayBuf, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};
use futures_util::{StreamExt, TryStreamExt, stream};
use mongodb::{
    error::{ErrorKind as DriverKind, RESUMABLE_CHANGE_STREAM_ERROR},
    options::RunCursorCommandOptions,
    raw_batch_cursor::{RawBatch, RawBatchCursor},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    boxed,
    call::{Call, OwnedCall},
    command::{append_some, array, documents, field, number},
    errors::{Effect, NOT_IN_STABLE_API, describe_driver_error, malformed_reply},
    read::retrying,
    task::Caller,
};

const CURSOR_NOT_FOUND: i32 = 43;

/// How long the server keeps a poll open, and the pause after one that brought nothing.
const POLL: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(50);

/// The connections of a client's change streams.
pub struct Watchers {
    waiting: Arc<Semaphore>,
    /// For polling, and for opening any stream.
    turns: Semaphore,
}

impl Watchers {
    const WAITING: u32 = 120;
    const TURNS: u32 = 8;
    pub const CONNECTIONS: u32 = Self::WAITING + Self::TURNS;

    pub fn on_own_connections() -> Self {
        Self::new(Self::WAITING, Self::TURNS)
    }

    pub fn on_shared_connections() -> Self {
        Self::new(0, 2)
    }

    fn new(waiting: u32, turns: u32) -> Self {
        Self {
            waiting: Semaphore::new(waiting as usize).into(),
            turns: Semaphore::new(turns as usize),
        }
    }
}

pub async fn watch(
    call: Call<'_>,
    filter: &RawDocument,
    resume_after: Option<&RawDocumentBuf>,
) -> Result<Cursor> {
    // The call's timeout is for opening, which its caller sees to.
    let options = Options { timeout: None, ..*call.options };
    let mut watcher = Watcher {
        call: Call { options: &options, ..call }.to_owned(),
        filter: filter.to_owned(),
        token: resume_after.cloned(),
        connection: call.client().watchers.waiting.clone().try_acquire_owned().ok(),
        cursor: None,
        fragments: None,
    };
    let mut first = watcher.open().await?;
    if resume_after.is_none() {
        first.extend(watcher.mark());
    }
    Ok(Cursor { first, rest: Some(stream::try_unfold(watcher, Watcher::next).boxed()) })
}

struct Watcher {
    call: OwnedCall,
    filter: RawDocumentBuf,
    /// Resumes after all that has been given out.
    token: Option<RawDocumentBuf>,
    /// The right to wait on the server. Without it the stream polls.
    connection: Option<OwnedSemaphorePermit>,
    cursor: Option<RawBatchCursor>,
    /// The fields so far of an event that comes in fragments.
    fragments: Option<RawDocumentBuf>,
}

type Fetched = Option<(Vec<RawDocumentBuf>, Watcher)>;

impl Watcher {
    /// Opens a cursor after the token, and gives the events that came with it.
    async fn open(&mut self) -> Result<Vec<RawDocumentBuf>> {
        let call = self.call.borrow();
        let database = call.client().further()?.database(call.database().name());
        let options = RunCursorCommandOptions::builder().selection_criteria(call.reader());
        let options = options.max_time(self.connection.is_none().then_some(POLL)).build();
        let send = |command| async {
            let opening = database.run_raw_cursor_command(command).with_options(options.clone());
            Ok(boxed::batches(opening).await)
        };
        let turn = call.client().watchers.turns.acquire().await;
        let mut cursor = match retrying(call, self.command(true), send).await {
            Err(error) if error.code() == Some(NOT_IN_STABLE_API) => {
                retrying(call, self.command(false), send).await?
            }
            cursor => cursor?,
        };
        drop(turn);
        let first = cursor.try_next().await.map_err(describe_driver_error)?;
        (self.cursor, self.fragments) = (Some(cursor), None);
        first.map_or(Ok(Vec::new()), |batch| self.events(&batch))
    }

    /// It has no read concern: a stream shows what a majority has, which satisfies every level.
    fn command(&self, splits_events: bool) -> RawDocumentBuf {
        let mut source =
            rawdoc! { "fullDocument": "required", "fullDocumentBeforeChange": "required" };
        append_some(&mut source, cstr!("resumeAfter"), &self.token);
        let (filter, cursor) = match &self.token {
            // The server must find the token's own event, which it never delivers, so the filter
            // may not hide it. Otherwise a token could not outlive a change of the filter.
            Some(token) => {
                let own = rawdoc! { "_id._data": { "$in": own_event(token) } };
                (rawdoc! { "$or": [self.filter.clone(), own] }, rawdoc! {})
            }
            // An empty first batch has the token of the stream's very start.
            None => (self.filter.clone(), rawdoc! { "batchSize": 0 }),
        };
        let mut stages = vec![
            rawdoc! { "$changeStream": source },
            rawdoc! { "$match": filter },
            rawdoc! { "$unset": "updateDescription" },
        ];
        // An event holds two documents, and so may be twice as large as a reply.
        stages.extend(splits_events.then(|| rawdoc! { "$changeStreamSplitLargeEvent": {} }));
        let collection = self.call.borrow().collection;
        rawdoc! { "aggregate": collection, "pipeline": array(&stages), "cursor": cursor }
    }

    async fn next(self) -> Result<Fetched> {
        let client = self.call.borrow().client().clone();
        let fetch = async |caller: Caller| {
            tokio::select! {
                biased;
                fetched = self.fetch() => fetched,
                error = caller.lost() => Err(error),
            }
        };
        client.tasks.run(Effect::Read, fetch).await
    }

    /// Gives some events or, if the server has none yet, a mark.
    async fn fetch(mut self) -> Result<Fetched> {
        let call = self.call.borrow();
        call.backend.check_open()?;
        let Some(cursor) = &mut self.cursor else { return Ok(None) };
        let polls = self.connection.is_none();
        let turn = if polls { call.client().watchers.turns.acquire().await.ok() } else { None };
        let batch = cursor.try_next().await;
        drop(turn);
        let mut events = match batch {
            Ok(Some(batch)) => self.events(&batch)?,
            Ok(None) => return Ok(None),
            Err(error) if is_resumable(&error) => Box::pin(self.open()).await?,
            Err(error) => return Err(call.failed(error, Effect::Read)),
        };
        if events.is_empty() {
            if polls {
                tokio::time::sleep(PAUSE).await;
            }
            events.extend(self.mark());
        }
        Ok(Some((events, self)))
    }

    /// The whole events of a batch. The token moves past them.
    fn events(&mut self, batch: &RawBatch) -> Result<Vec<RawDocumentBuf>> {
        let mut events = Vec::new();
        for part in documents(batch.doc_slices().map_err(describe_driver_error)?) {
            let Some(event) = self.assemble(part)? else { continue };
            self.token = Some(event.get_document("_id").map_err(malformed_reply)?.to_owned());
            events.extend(field(&event, "documentKey").is_some().then_some(event));
        }
        let cursor = batch.as_raw_document().get_document("cursor");
        let end = cursor.and_then(|cursor| cursor.get_document("postBatchResumeToken"));
        if let (Ok(end), None) = (end, &self.fragments) {
            self.token = Some(end.to_owned());
        }
        Ok(events)
    }

    /// Gives an event once it is whole, with the token of its last fragment.
    fn assemble(&mut self, part: &RawDocument) -> Result<Option<RawDocumentBuf>> {
        let Ok(split) = part.get_document("splitEvent") else { return Ok(Some(part.to_owned())) };
        let is_last = number(split, "fragment") == number(split, "of");
        let event = self.fragments.get_or_insert_default();
        for entry in part {
            let (name, value) = entry.map_err(malformed_reply)?;
            if name.as_str() != "splitEvent" && (name.as_str() != "_id" || is_last) {
                event.append(name, value);
            }
        }
        Ok(self.fragments.take_if(|_| is_last))
    }

    fn mark(&self) -> Option<RawDocumentBuf> {
        self.token.clone().map(|token| rawdoc! { "_id": token })
    }
}

fn is_resumable(error: &mongodb::error::Error) -> bool {
    match &*error.kind {
        DriverKind::Command(failure) => {
            failure.code == CURSOR_NOT_FOUND || error.contains_label(RESUMABLE_CHANGE_STREAM_ERROR)
        }
        // Not a reply that cannot be read, which would only come again.
        DriverKind::Io(_)
        | DriverKind::ConnectionPoolCleared { .. }
        | DriverKind::ServerSelection { .. } => true,
        _ => false,
    }
}

/// The tokens that the event of this token can have before it is split. That of a fragment after
/// the first has the fragment's number, as `2Bxx`, before the closing `04`.
fn own_event(token: &RawDocument) -> RawArrayBuf {
    let data = token.get_str("_data").unwrap_or_default();
    let split = data.split_at_checked(data.len().saturating_sub(6));
    let whole =
        split.filter(|(_, end)| end.starts_with("2B")).map(|(start, _)| format!("{start}04"));
    whole.into_iter().chain([data.to_owned()]).collect()
}

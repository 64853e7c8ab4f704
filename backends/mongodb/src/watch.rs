//! Change streams, which the driver resumes after a network error or an election.
//!
//! A stream that waits on the server holds a connection, so only a limited number do. The others
//! poll: they take turns on a few connections, and pause while nothing happens.

use std::{sync::Arc, time::Duration};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Cursor, MAX_DOCUMENT_BYTES},
};
use bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use futures_util::{StreamExt, stream};
use mongodb::{
    change_stream::ChangeStream,
    options::{ChangeStreamOptions, FullDocumentBeforeChangeType, FullDocumentType},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    call::{Call, OwnedCall},
    command::{field, number},
    convert,
    errors::{Effect, NOT_IN_STABLE_API, malformed_reply},
    task::Caller,
};

/// How long the server keeps a poll open, and the pause after one that brought nothing.
const POLL: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(50);

/// The most events that one turn brings.
const MAX_TURN: usize = 256;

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
    let filter = convert::document(filter)
        .ok_or_else(|| invalid("a filter on changes is malformed, too deep or repeats a key"))?;
    let token = resume_after.map(|token| convert::document(token).ok_or_else(malformed_token));
    let watchers = &call.client().watchers;
    let connection = watchers.waiting.clone().try_acquire_owned().ok();
    let _turn = watchers.turns.acquire().await;
    let polls = connection.is_none();
    let mut changes = open(call, filter.clone(), token.transpose()?, polls).await?;
    let mut first = Vec::new();
    if resume_after.is_none() {
        let mut start = token_of(&changes)?;
        // A reply that has events already does not say where they began, and an empty one does.
        if start.is_none() {
            start = token_of(&open(call, doc! { "operationType": "" }, None, polls).await?)?;
            changes =
                open(call, filter, start.as_deref().and_then(convert::document), polls).await?;
        }
        first.extend(start.map(mark));
    }
    let watcher = Watcher { changes, call: call.to_owned(), connection, fragments: None };
    Ok(Cursor { first, rest: Some(stream::try_unfold(watcher, Watcher::next).boxed()) })
}

async fn open(
    call: Call<'_>,
    filter: Document,
    token: Option<Document>,
    polls: bool,
) -> Result<ChangeStream<RawDocumentBuf>> {
    // The server must find the token's own event, which it never delivers, so the filter may not
    // hide it. Otherwise a token could not outlive a change of the filter.
    let filter = match &token {
        Some(token) => doc! { "$or": [filter, { "_id._data": { "$in": own_event(token) } }] },
        None => filter,
    };
    let token =
        token.map(|token| bson::deserialize_from_document(token).map_err(|_| malformed_token()));
    let options = ChangeStreamOptions::builder()
        .full_document(Some(FullDocumentType::Required))
        .full_document_before_change(Some(FullDocumentBeforeChangeType::Required))
        .resume_after(token.transpose()?)
        .max_await_time(polls.then_some(POLL))
        .selection_criteria(call.reader())
        // A stream has only what a majority has, which satisfies every level, and takes no other.
        .read_concern(Some(mongodb::options::ReadConcern::majority()))
        .build();
    // An event holds two documents, and so may be twice as large as a reply.
    let stages = [
        doc! { "$match": filter },
        doc! { "$unset": "updateDescription" },
        doc! { "$changeStreamSplitLargeEvent": {} },
    ];
    let database = call.client().further()?.database(call.database().name());
    let collection = database.collection::<RawDocumentBuf>(call.collection);
    let open = async |stages: &[Document]| {
        let changes = collection.watch().with_options(options.clone()).pipeline(stages.to_vec());
        changes.await.map(ChangeStream::with_type).map_err(|error| call.failed(error, Effect::Read))
    };
    match open(&stages).await {
        Err(error) if error.code() == Some(NOT_IN_STABLE_API) => open(&stages[..2]).await,
        opened => opened,
    }
}

/// The tokens that the event of this token can have before it is split. That of a fragment after
/// the first has the fragment's number, as `2Bxx`, before the closing `04`.
fn own_event(token: &Document) -> Vec<String> {
    let data = token.get_str("_data").unwrap_or_default();
    let split = data.split_at_checked(data.len().saturating_sub(6));
    let whole =
        split.filter(|(_, end)| end.starts_with("2B")).map(|(start, _)| format!("{start}04"));
    whole.into_iter().chain([data.to_owned()]).collect()
}

fn token_of(changes: &ChangeStream<RawDocumentBuf>) -> Result<Option<RawDocumentBuf>> {
    let token = changes.resume_token().map(|token| bson::serialize_to_raw_document_buf(&token));
    token.transpose().map_err(malformed_reply)
}

fn mark(token: RawDocumentBuf) -> RawDocumentBuf {
    rawdoc! { "_id": token }
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn malformed_token() -> Error {
    invalid("the resume token is malformed")
}

struct Watcher {
    changes: ChangeStream<RawDocumentBuf>,
    call: OwnedCall,
    /// The right to wait on the server. Without it the stream polls.
    connection: Option<OwnedSemaphorePermit>,
    /// The fields so far of an event that comes in fragments.
    fragments: Option<RawDocumentBuf>,
}

type Fetched = Option<(Vec<RawDocumentBuf>, Watcher)>;

impl Watcher {
    async fn next(self) -> Result<Fetched> {
        let client = self.call.borrow().client().clone();
        client
            .tasks
            .run(Effect::Read, |caller: Caller| async move {
                tokio::select! {
                    biased;
                    fetched = self.fetch() => fetched,
                    error = caller.lost() => Err(error),
                }
            })
            .await
    }

    /// Gives some events or, if the server has none yet, a mark.
    async fn fetch(mut self) -> Result<Fetched> {
        self.call.borrow().backend.check_open()?;
        let client = self.call.borrow().client().clone();
        let polls = self.connection.is_none();
        let turn = if polls { client.watchers.turns.acquire().await.ok() } else { None };
        let (mut events, mut bytes) = (Vec::new(), 0);
        // Asking for more could mean waiting for it, which only a poll may do with events in hand.
        while events.is_empty() || polls && events.len() < MAX_TURN && bytes < MAX_DOCUMENT_BYTES {
            let next = self.changes.next_if_any().await;
            let Some(event) =
                next.map_err(|error| self.call.borrow().failed(error, Effect::Read))?
            else {
                break;
            };
            bytes += event.as_bytes().len();
            events.extend(self.assemble(event)?.filter(|it| field(it, "documentKey").is_some()));
        }
        drop(turn);
        if events.is_empty() {
            if !self.changes.is_alive() {
                return Ok(None);
            }
            if polls {
                tokio::time::sleep(PAUSE).await;
            }
            events.extend(token_of(&self.changes)?.filter(|_| self.fragments.is_none()).map(mark));
        }
        Ok(Some((events, self)))
    }

    /// Gives an event once it is whole, with the token of its last fragment.
    fn assemble(&mut self, part: RawDocumentBuf) -> Result<Option<RawDocumentBuf>> {
        let Ok(split) = part.get_document("splitEvent") else { return Ok(Some(part)) };
        let is_last = number(split, "fragment") == number(split, "of");
        let event = self.fragments.get_or_insert_default();
        for entry in &part {
            let (name, value) = entry.map_err(malformed_reply)?;
            if name.as_str() != "splitEvent" && (name.as_str() != "_id" || is_last) {
                event.append(name, value);
            }
        }
        Ok(self.fragments.take_if(|_| is_last))
    }
}

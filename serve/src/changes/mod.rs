//! Change streams: the engine's history, in the form and through the stages that a client asks for.

mod difference;
mod event;

use std::{collections::VecDeque, time::Duration};

use atomdoc_core::{
    Error, Result,
    backend::{Cursor, Operation},
};
use atomdoc_memory::Stages;
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use self::event::Images;
use crate::{
    arguments::{Arguments, fields},
    call::Call,
    cursors::{Batch, Unread},
};

const STAGES: [&str; 8] = [
    "$match",
    "$project",
    "$addFields",
    "$set",
    "$unset",
    "$replaceRoot",
    "$replaceWith",
    "$redact",
];

// The event that ends a stream is followed by an `invalidate`. Their tokens are the engine's one
// token with these endings, so that resuming after the first still gives the second.
const BEFORE_INVALIDATE: &str = "-1";
const AFTER_INVALIDATE: &str = "-2";

pub struct Changes {
    history: Unread,
    form: Form,
    /// Events to hand out, or `None` for a step past events that were left out. Each has the token
    /// that resumes after it.
    ready: VecDeque<(Option<RawDocumentBuf>, String)>,
    /// Resumes after all that has been handed out.
    token: String,
    has_ended: bool,
}

/// What the client asked for.
struct Form {
    images: Images,
    stages: Stages,
    splits: bool,
    /// The types of event that end the stream.
    endings: &'static [&'static str],
}

impl Changes {
    /// `stages` are those after `$changeStream`. A call without a collection watches the database.
    pub async fn open(
        call: Call<'_>,
        options: &RawDocument,
        stages: &[RawDocumentBuf],
        collation: Option<&RawDocumentBuf>,
    ) -> Result<Self> {
        let mut options = Arguments::of(options)?;
        let all_databases = options.or_default("allChangesForCluster")?;
        let (start, images) = (start(&mut options)?, Images::parse(&mut options)?);
        options.finish()?;
        let (stages, splits) = match stages {
            [others @ .., last] if name(last) == "$changeStreamSplitLargeEvent" => (others, true),
            _ => (stages, false),
        };
        if let Some(other) = stages.iter().map(|it| name(it)).find(|it| !STAGES.contains(it)) {
            return Err(Error::server(20, format!("`{other}` cannot follow `$changeStream`")));
        }
        let endings: &[_] = match call.collection {
            _ if all_databases => &[],
            "" => &["dropDatabase"],
            _ => &["drop", "rename", "dropDatabase"],
        };
        let form =
            Form { images, stages: Stages::parse(stages, collation, call.now())?, splits, endings };

        let place = start.and_then(|token| token.split('-').next());
        let resume_after = place.map(token);
        let history: Cursor = call
            .run(&Operation::History { all_databases, resume_after })
            .await?
            .into_documents()?;
        let here = start.or_else(|| history.first.first().map(|mark| place_of(mark)));
        let token = here.unwrap_or_default().to_owned();
        let mut changes =
            Self { history: history.into(), form, ready: VecDeque::new(), token, has_ended: false };
        if let Some(place) = start.and_then(|token| token.strip_suffix(BEFORE_INVALIDATE)) {
            changes.invalidate(call, place)?;
        }
        Ok(changes)
    }

    pub fn token(&self) -> RawDocumentBuf {
        token(&self.token)
    }

    /// Waits only while the batch is empty. Says whether the stream goes on.
    pub async fn fill(
        &mut self,
        call: Call<'_>,
        batch: &mut Batch,
        wait: Duration,
    ) -> Result<bool> {
        let began = Instant::now();
        loop {
            while let Some((event, token)) = self.ready.front_mut() {
                if event.as_ref().is_some_and(|event| !batch.add(event)) {
                    return Ok(true);
                }
                self.token = std::mem::take(token);
                self.ready.pop_front();
            }
            if self.has_ended {
                return Ok(false);
            }
            let next = match wait.checked_sub(began.elapsed()).filter(|_| batch.is_empty()) {
                Some(left) => timeout(left, self.history.peek()).await.ok(),
                None => self.history.peek().now_or_never(),
            };
            let Some(next) = next else { return Ok(true) };
            let Some(change) = next?.map(RawDocument::to_owned) else { return Ok(false) };
            match self.prepare(call, &change).await {
                Ok(()) => self.history.advance(),
                // The events before it are delivered, and the next request meets the error again.
                Err(_) if !batch.is_empty() => return Ok(true),
                Err(error) => return Err(error),
            }
        }
    }

    async fn prepare(&mut self, call: Call<'_>, change: &RawDocument) -> Result<()> {
        let place = place_of(change);
        match change.get_str("operationType") {
            Err(_) => self.ready.push_back((None, place.into())),
            Ok(kind) if self.form.endings.contains(&kind) => {
                let after = format!("{place}{BEFORE_INVALIDATE}");
                self.push(self.form.images.event(call, change, token(&after)).await?, after)?;
                self.invalidate(call, place)?;
            }
            Ok(_) => {
                self.push(self.form.images.event(call, change, token(place)).await?, place.into())?
            }
        }
        Ok(())
    }

    fn invalidate(&mut self, call: Call<'_>, place: &str) -> Result<()> {
        self.has_ended = true;
        let after = format!("{place}{AFTER_INVALIDATE}");
        let event =
            rawdoc! { "_id": token(&after), "operationType": "invalidate", "wallTime": call.now() };
        self.push(event, after)
    }

    fn push(&mut self, event: RawDocumentBuf, after: String) -> Result<()> {
        let mut parts = match self.form.stages.run(vec![event])?.pop() {
            None => Vec::new(),
            Some(event) if event.get_document("_id").ok() != Some(&token(&after)) => {
                return Err(Error::server(280, "a stage has changed the `_id` of an event"));
            }
            // Resuming from the middle of an event gives all of it again.
            Some(event) => event::split(event, self.form.splits, &self.token())?,
        };
        let last = parts.pop();
        self.ready.extend(parts.into_iter().map(|part| (Some(part), self.token.clone())));
        self.ready.push_back((last, after));
        Ok(())
    }
}

/// The text of the token to resume after.
fn start<'a>(options: &mut Arguments<'a>) -> Result<Option<&'a str>> {
    let mut text = |name| {
        let token = options.get::<&RawDocument>(name)?;
        let malformed = |_| Error::server(40647, "the resume token is malformed");
        token.map(|token| token.get_str("_data").map_err(malformed)).transpose()
    };
    match (text("resumeAfter")?, text("startAfter")?) {
        (Some(_), Some(_)) => Err(Error::server(50865, "a stream can start from only one token")),
        (Some(token), _) if token.ends_with(AFTER_INVALIDATE) => {
            Err(Error::server(260, "only `startAfter` can go on after an `invalidate`"))
        }
        (resumed, started) => Ok(resumed.or(started)),
    }
}

fn token(text: &str) -> RawDocumentBuf {
    rawdoc! { "_data": text }
}

fn place_of(change: &RawDocument) -> &str {
    change.get_document("_id").and_then(|token| token.get_str("_data")).unwrap_or_default()
}

fn name(stage: &RawDocument) -> &str {
    fields(stage).next().map_or("", |(name, _)| name)
}

//! Results that take more than one reply.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use atomdoc_core::{
    Error, ReadConcern, Result,
    backend::{Cursor, MAX_DOCUMENT_BYTES},
};
use bson::{
    RawDocument, RawDocumentBuf, Timestamp,
    raw::{CStr, CString, cstr},
    spec::ElementType,
};
use futures_util::{TryStreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{arguments::Arguments, call::Call, changes::Changes, peer::LastUse};

// These are MongoDB's defaults.
const FIRST_BATCH: u64 = 101;
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);
const WAIT_FOR_CHANGES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Cursors(Mutex<HashMap<i64, Open>>);

struct Open {
    namespace: String,
    session: Option<RawDocumentBuf>,
    last_use: LastUse,
    never_expires: bool,
    /// Absent while a command reads from it.
    source: Option<Source>,
    killed: Arc<Notify>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.killed.notify_one();
    }
}

pub enum Source {
    Documents(Unread),
    Changes(Box<Changes>),
}

/// What a command asks of its cursor.
#[derive(Default)]
pub struct Terms {
    pub batch_size: Option<u64>,
    pub is_single_batch: bool,
    pub never_expires: bool,
}

impl Terms {
    /// Reads the field `cursor`, which every command but `find` has for this.
    pub fn parse(arguments: &mut Arguments<'_>) -> Result<Self> {
        let Some(cursor) = arguments.get("cursor")? else { return Ok(Self::default()) };
        let mut cursor = Arguments::of(cursor)?;
        let terms = Self { batch_size: cursor.count("batchSize")?, ..Self::default() };
        cursor.finish().map(|()| terms)
    }
}

impl Cursors {
    /// The reply with the first batch.
    pub async fn open(
        &self,
        call: Call<'_>,
        source: impl Into<Source>,
        terms: Terms,
    ) -> Result<RawDocumentBuf> {
        let (mut source, mut batch) =
            (source.into(), Batch::new(terms.batch_size.unwrap_or(FIRST_BATCH)));
        let has_more =
            source.fill(call, &mut batch, Duration::ZERO).await? && !terms.is_single_batch;
        // Ids are random, so that one from an earlier run names nothing. JavaScript holds 53 bits.
        let id = if has_more { fastrand::i64(1..1 << 53) } else { 0 };
        let namespace = call.namespace();
        let mut cursor = source.describe(cstr!("firstBatch"), batch, id, &namespace);
        note_snapshot(call, &mut cursor);
        if has_more {
            let open = Open {
                namespace,
                session: call.session.map(ToOwned::to_owned),
                last_use: LastUse::now(call.peer),
                never_expires: terms.never_expires,
                source: Some(source),
                killed: Arc::default(),
            };
            self.0.lock().insert(id, open);
        }
        Ok(nest(cstr!("cursor"), ElementType::EmbeddedDocument, cursor))
    }

    /// The reply with the next batch. A cursor that fails is closed.
    pub async fn more(&self, call: Call<'_>, id: i64, size: Option<u64>) -> Result<RawDocumentBuf> {
        let namespace = call.namespace();
        let (mut source, killed) = self.borrow(call, id, &namespace)?;
        let mut batch = Batch::new(size.filter(|size| *size > 0).unwrap_or(u64::MAX));
        let wait = call.options.timeout.unwrap_or(WAIT_FOR_CHANGES);
        let has_more = tokio::select! {
            has_more = source.fill(call, &mut batch, wait) => has_more,
            () = killed.notified() => Err(Error::server(237, "the cursor was killed")),
        };
        let next = if matches!(has_more, Ok(true)) { id } else { 0 };
        let cursor = source.describe(cstr!("nextBatch"), batch, next, &namespace);
        if next == 0 {
            self.kill(id);
        } else if let Some(open) = self.0.lock().get_mut(&id) {
            (open.source, open.last_use) = (Some(source), LastUse::now(call.peer));
        }
        has_more.map(|_| nest(cstr!("cursor"), ElementType::EmbeddedDocument, cursor))
    }

    fn borrow(&self, call: Call<'_>, id: i64, namespace: &str) -> Result<(Source, Arc<Notify>)> {
        let mut all = self.0.lock();
        let open = all.get_mut(&id).filter(|open| open.namespace == namespace);
        let open = open.ok_or_else(|| Error::server(43, format!("cursor id {id} not found")))?;
        let source =
            open.source.take().ok_or_else(|| Error::server(292, "the cursor is in use"))?;
        open.last_use = LastUse::now(call.peer);
        Ok((source, open.killed.clone()))
    }

    /// Says whether it was open.
    pub fn kill(&self, id: i64) -> bool {
        self.0.lock().remove(&id).is_some()
    }

    pub fn kill_those_of(&self, sessions: &[&RawDocument]) {
        let ended = HashSet::<_>::from_iter(sessions.iter().map(|id| id.as_bytes()));
        self.0.lock().retain(|_, open| {
            open.session.as_ref().is_none_or(|id| !ended.contains(id.as_bytes()))
        });
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn tidy(&self) {
        self.0.lock().retain(|_, open| {
            let may_expire = open.source.is_some() && !open.never_expires;
            !(open.last_use.is_abandoned() || may_expire && open.last_use.age() > IDLE_TIMEOUT)
        });
    }
}

/// Adds `atClusterTime` to the reply of a snapshot read. The session's next read sends it back and
/// is refused. Without it, that read would silently see a later snapshot.
pub fn note_snapshot(call: Call<'_>, reply: &mut RawDocumentBuf) {
    if call.options.read_concern == Some(ReadConcern::Snapshot) && call.transaction.is_none() {
        let time = (call.now().timestamp_millis() / 1000) as u32;
        reply.append(cstr!("atClusterTime"), Timestamp { time, increment: 1 });
    }
}

impl Source {
    /// Says whether there may be more.
    async fn fill(&mut self, call: Call<'_>, batch: &mut Batch, wait: Duration) -> Result<bool> {
        match self {
            Self::Changes(changes) => changes.fill(call, batch, wait).await,
            Self::Documents(unread) => {
                while let Some(next) = unread.peek().await? {
                    if !batch.add(next) {
                        return Ok(true);
                    }
                    unread.advance();
                }
                Ok(false)
            }
        }
    }

    fn describe(&self, name: &CStr, batch: Batch, id: i64, namespace: &str) -> RawDocumentBuf {
        let mut cursor = nest(name, ElementType::Array, batch.documents);
        cursor.append(cstr!("id"), id);
        cursor.append(cstr!("ns"), namespace);
        if let Self::Changes(changes) = self {
            cursor.append(cstr!("postBatchResumeToken"), changes.token());
        }
        cursor
    }
}

/// The document `{name: inner}`, in the buffer of `inner`. Mapping a new buffer for 16 MiB takes longer
/// than moving the bytes.
fn nest(name: &CStr, kind: ElementType, inner: RawDocumentBuf) -> RawDocumentBuf {
    let (mut bytes, field) =
        (inner.into_bytes(), [&[kind as u8], name.as_str().as_bytes(), &[0]].concat());
    let length = 4 + field.len() + bytes.len() + 1;
    bytes.splice(..0, (length as i32).to_le_bytes().into_iter().chain(field));
    bytes.push(0);
    RawDocumentBuf::from_bytes(bytes).expect("the length and the terminator are set")
}

impl From<Cursor> for Source {
    fn from(cursor: Cursor) -> Self {
        Self::Documents(cursor.into())
    }
}

/// A backend's cursor, a document at a time.
pub struct Unread {
    fetched: VecDeque<RawDocumentBuf>,
    rest: Option<BoxStream<'static, Result<Vec<RawDocumentBuf>>>>,
}

impl From<Cursor> for Unread {
    fn from(Cursor { first, rest }: Cursor) -> Self {
        Self { fetched: first.into(), rest }
    }
}

impl Unread {
    /// Dropping the future loses nothing.
    pub async fn peek(&mut self) -> Result<Option<&RawDocument>> {
        while let (None, Some(rest)) = (self.fetched.front(), &mut self.rest) {
            match rest.try_next().await? {
                Some(batch) => self.fetched = batch.into(),
                None => self.rest = None,
            }
        }
        Ok(self.fetched.front().map(|it| &**it))
    }

    pub fn advance(&mut self) {
        self.fetched.pop_front();
    }
}

/// The documents of one reply.
pub struct Batch {
    /// An array. `RawArrayBuf` does not give up its buffer.
    documents: RawDocumentBuf,
    count: u64,
    most: u64,
}

impl Batch {
    fn new(most: u64) -> Self {
        Self { documents: RawDocumentBuf::new(), count: 0, most }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Says whether it had room. The first document may be of any size.
    pub fn add(&mut self, document: &RawDocument) -> bool {
        let bytes = self.documents.as_bytes().len() + document.as_bytes().len();
        let fits = self.count < self.most && (self.is_empty() || bytes <= MAX_DOCUMENT_BYTES);
        if fits {
            let position = CString::try_from(self.count.to_string()).expect("digits hold no NUL");
            self.documents.append(position, document);
            self.count += 1;
        }
        fits
    }
}

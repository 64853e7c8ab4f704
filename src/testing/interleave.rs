//! Runs a write in the steps that a server takes, so that other calls can come between them.
//!
//! The engine runs each operation under one lock. A server makes only the change of one document
//! atomic: not a batch, not a write to many, and not an upsert's search together with its insert.

use std::{collections::HashSet, sync::Arc};

use atomdoc_core::{
    Error, Result,
    backend::{
        Backend, Find, FindAndModify, Intent, Operation, Query, Reply, Request, Write, WriteReport,
    },
};
use atomdoc_memory::Memory;
use bson::{RawArrayBuf, RawBsonRef, RawDocumentBuf, rawdoc};

use super::{
    fault::{INTERRUPTED, is_many},
    upsert_race::is_reported,
    world::World,
};

#[derive(Clone, Copy)]
pub(super) struct Interleaver<'a> {
    pub(super) memory: &'a Memory,
    pub(super) world: &'a World,
    pub(super) request: Request<'a>,
}

impl Interleaver<'_> {
    pub(super) async fn run(self) -> Result<Reply> {
        // Other calls cannot see the steps of a write in a transaction.
        let has_steps = self.world.is_exploring() && self.request.transaction.is_none();
        match self.request.operation {
            Operation::Write { writes, ordered } if has_steps => {
                self.batch(writes, *ordered, None).await
            }
            Operation::FindAndModify(write) if has_steps && write.upsert => {
                let with =
                    |query| Operation::FindAndModify(FindAndModify { query, ..write.clone() });
                self.upsert(&write.query, false, with).await
            }
            operation => self.execute(operation).await,
        }
    }

    /// Kills the batch in the first write that has changed this many documents and finds another.
    pub(super) async fn run_interrupted(self, documents: u64) -> Result<Reply> {
        match self.request.operation {
            Operation::Write { writes, ordered } => {
                self.batch(writes, *ordered, Some(documents)).await
            }
            operation => self.execute(operation).await,
        }
    }

    async fn execute(self, operation: &Operation) -> Result<Reply> {
        self.memory.execute(Request { operation, ..self.request }).await
    }

    async fn batch(self, writes: &[Write], ordered: bool, kill: Option<u64>) -> Result<Reply> {
        let stops = ordered || self.request.transaction.is_some();
        let mut report = WriteReport::default();
        for (at, write) in writes.iter().enumerate() {
            // Pauses get rarer along the batch, so that a long one has only a few.
            if at > 0 && self.world.is_exploring() && self.world.random().usize(..at) == 0 {
                self.world.lag().await;
            }
            report.absorb(self.write(write, kill).await?.into_written()?, at);
            if report.errors.last().is_some_and(|(_, it)| stops || it.code() == Some(INTERRUPTED)) {
                break;
            }
        }
        Ok(Reply::Written(report))
    }

    async fn write(self, write: &Write, kill: Option<u64>) -> Result<Reply> {
        if let Some(documents) = kill {
            let request = Request { operation: &write.clone().into(), ..self.request };
            return self.memory.execute_interrupted(request, documents).await;
        }
        if let Some(report) = self.scan(write).await? {
            return Ok(Reply::Written(report));
        }
        match write {
            Write::Update { query, change, upsert: true, many } => {
                let with = |query| {
                    Operation::from(Write::Update {
                        query,
                        change: change.clone(),
                        upsert: true,
                        many: *many,
                    })
                };
                self.upsert(query, *many, with).await
            }
            _ => self.execute(&write.clone().into()).await,
        }
    }

    /// Searches, pauses, and then inserts without looking again.
    async fn upsert(
        self,
        query: &Query,
        many: bool,
        with: impl Fn(Query) -> Operation,
    ) -> Result<Reply> {
        if self.ids(query, Some(1)).await.is_ok_and(|found| found.is_empty()) {
            self.world.lag().await;
            let inserting = narrowed(query, rawdoc! { "$exists": false });
            let reply = self.execute(&with(inserting)).await;
            let Some(name) = refusal(&reply).and_then(Error::index) else { return reply };
            let described = self.execute(&Operation::Describe).await?.into_description()?;
            let index = described.into_iter().flat_map(|it| it.indexes).find(|it| it.name == name);
            // A counter retries a draw that loses a race, so reporting the race would change
            // nothing.
            let is_draw = self.request.intent == Intent::Draw;
            if !is_draw && (many || index.is_some_and(|index| is_reported(query, &index))) {
                return reply;
            }
        }
        self.execute(&with(query.clone())).await
    }

    /// Walks the collection in pieces, as a cursor would, if the write matches several documents.
    /// Gives `None` if it found nothing to do that way.
    async fn scan(self, write: &Write) -> Result<Option<WriteReport>> {
        let (Write::Update { query, .. } | Write::Delete { query, .. }) = write else {
            return Ok(None);
        };
        if !is_many(write) {
            return Ok(None);
        }
        let (mut report, mut passed) = (WriteReport::default(), Vec::new());
        for step in 0.. {
            let piece = self.next_piece(query, &mut passed).await.unwrap_or_default();
            let ids = match piece.is_empty() {
                true if step == 0 => break,
                true => rawdoc! { "$nin": values(&passed) },
                false => rawdoc! { "$in": values(&piece) },
            };
            let query = narrowed(query, ids);
            let part = match write.clone() {
                Write::Update { change, many, .. } => {
                    Write::Update { query, change, upsert: false, many }
                }
                _ => Write::Delete { query, many: true },
            };
            let done = self.execute(&part.into()).await?.into_written()?;
            // A server reports no counts for a write that stopped half-way.
            if !done.errors.is_empty() {
                return Ok(Some(done));
            }
            report.absorb(done, 0);
            if piece.is_empty() {
                break;
            }
            passed.extend(piece);
            self.world.lag().await;
        }
        Ok(Some(report).filter(|it| it.matched + it.deleted > 0))
    }

    /// Picks the next piece of the scan: the ids from the cursor up to a random match other than
    /// the last. It is empty if fewer than two matches are left. It also removes deleted documents
    /// from `passed`.
    async fn next_piece(self, query: &Query, passed: &mut Vec<Id>) -> Result<Vec<Id>> {
        let mut all = self.ids(&Query::default(), None).await?;
        let behind = set(passed);
        let cursor = all.iter().take_while(|id| behind.contains(id.as_bytes())).count();
        let mut ahead = all.split_off(cursor);
        *passed = all;
        let matches = self.ids(query, None).await?;
        let matches = set(&matches);
        let stops: Vec<_> =
            (0..ahead.len()).filter(|at| matches.contains(ahead[*at].as_bytes())).collect();
        // Under a collation, an id that holds text could stand for several documents.
        let holds_text = |id: &Id| {
            matches!(id.get("_id"), Ok(Some(RawBsonRef::String(_) | RawBsonRef::Document(_))))
        };
        if stops.len() < 2 || query.collation.is_some() && ahead.iter().any(holds_text) {
            return Ok(Vec::new());
        }
        ahead.truncate(stops[self.world.random().usize(..stops.len() - 1)] + 1);
        Ok(ahead)
    }

    /// The matches, in the order in which they are stored.
    async fn ids(self, query: &Query, limit: Option<u64>) -> Result<Vec<Id>> {
        let find = Find { projection: Some(rawdoc! { "_id": 1 }), limit, ..query.clone().into() };
        // A fork is not explored, so it does not shuffle them.
        let memory = self.memory.fork(Arc::new(self.world.fork()));
        let reply =
            memory.execute(Request { operation: &Operation::Find(find), ..self.request }).await?;
        reply.into_documents()?.into_vec().await
    }
}

/// A document that has only its `_id`.
type Id = RawDocumentBuf;

fn set(ids: &[Id]) -> HashSet<&[u8]> {
    ids.iter().map(|id| id.as_bytes()).collect()
}

fn values(ids: &[Id]) -> RawArrayBuf {
    ids.iter().filter_map(|id| id.get("_id").ok().flatten()).collect()
}

fn narrowed(query: &Query, id: RawDocumentBuf) -> Query {
    Query { filter: rawdoc! { "$and": [query.filter.clone(), { "_id": id }] }, ..query.clone() }
}

fn refusal(reply: &Result<Reply>) -> Option<&Error> {
    match reply {
        Ok(Reply::Written(report)) => report.errors.first().map(|(_, error)| error),
        other => other.as_ref().err(),
    }
}

//! What a test database was asked, and what it answered.

mod show;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    time::Duration,
};

use atomdoc_core::{
    Result,
    backend::{Backend, Find, Intent, Operation, Query, Reply, Request, Write},
};
use atomdoc_memory::Memory;
use bson::RawDocumentBuf;
use tokio::task;

use super::{Op, fault::Event};

/// Past this many documents for each that it gives, a read is no better than a scan.
const MOST_READ_FOR_ONE: u64 = 10;

/// The operations of a [`TestDb`](super::TestDb), in the order in which they finished.
///
/// It is a slice of [`Entry`], and prints one a line.
#[derive(Clone, Default, PartialEq)]
pub struct Log(pub(super) Vec<Entry>);

impl Log {
    /// The operations on one collection.
    pub fn on(&self, collection: &str) -> Self {
        self.filtered(|entry| entry.collection == collection)
    }

    /// The operations of one class.
    pub fn only(&self, op: Op) -> Self {
        self.filtered(|entry| op.includes(&entry.operation))
    }

    /// The operations that used no index, or that read more than ten documents for each that they gave.
    pub fn scans(&self) -> Self {
        self.filtered(Entry::scanned)
    }

    fn filtered(&self, keep: impl Fn(&Entry) -> bool) -> Self {
        Self(self.iter().filter(|entry| keep(entry)).cloned().collect())
    }
}

impl Deref for Log {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.0
    }
}

/// One request to the database. A call may take several.
#[derive(Clone, PartialEq)]
pub struct Entry {
    collection: String,
    operation: Operation,
    caller: Caller,
    faults: Vec<&'static str>,
    indexes: Vec<String>,
    scanned: bool,
    started: Duration,
    /// When it finished, and how.
    finished: Option<(Duration, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Caller {
    /// Spawned tasks count from 1.
    task: usize,
    transaction: Option<usize>,
}

impl Entry {
    /// The collection. It is empty for the end of a transaction.
    pub fn collection(&self) -> &str {
        &self.collection
    }

    /// What was sent.
    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// The indexes that served its queries.
    pub fn indexes(&self) -> &[String] {
        &self.indexes
    }

    /// Whether one of its queries used no index, or examined over ten documents for each that it gave.
    /// Of a pipeline, only its first stages count.
    pub fn scanned(&self) -> bool {
        self.scanned
    }

    pub(super) async fn new(
        memory: &Memory,
        request: Request<'_>,
        caller: Caller,
        events: &[Event],
    ) -> Self {
        let (mut indexes, mut scanned) = (Vec::new(), false);
        let ask = async |operation: Operation| {
            memory.execute(Request { operation: &operation, transaction: None, ..request }).await
        };
        for find in queries(request.operation) {
            match ask(Operation::Explain(find)).await {
                Ok(Reply::Plan(plan)) if plan.indexes.is_empty() => {
                    scanned =
                        matches!(ask(Operation::Describe).await, Ok(Reply::Description(Some(_))));
                }
                Ok(Reply::Plan(plan)) => {
                    scanned |= plan.documents_examined > MOST_READ_FOR_ONE * (plan.returned + 1);
                    indexes.extend(plan.indexes);
                }
                _ => {}
            }
        }
        indexes.sort();
        indexes.dedup();
        Self {
            collection: request.collection.to_owned(),
            operation: request.operation.clone(),
            caller,
            faults: events.iter().map(|event| event.name()).collect(),
            indexes,
            scanned: scanned && request.intent != Intent::DriftSearch,
            started: Duration::ZERO,
            finished: None,
        }
    }
}

/// The searches that an operation makes.
fn queries(operation: &Operation) -> Vec<Find> {
    match operation {
        Operation::Find(find) | Operation::Count(find) => vec![find.clone()],
        Operation::Distinct { query, .. } => vec![query.clone().into()],
        Operation::FindAndModify(write) => vec![write.query.clone().into()],
        // `$geoNear` cannot run without its index, so it never scans.
        Operation::Aggregate { pipeline, .. }
            if pipeline.first().is_some_and(|it| it.get_document("$geoNear").is_ok()) =>
        {
            Vec::new()
        }
        Operation::Aggregate { pipeline, collation } => {
            let mut stages = pipeline.iter().peekable();
            let mut next = |name| {
                let stage = stages.next_if(|stage| stage.get_document(name).is_ok())?;
                Some(stage.get_document(name).ok()?.to_owned())
            };
            let filters: bson::RawArrayBuf = std::iter::from_fn(|| next("$match")).collect();
            let filter = match filters.is_empty() {
                true => RawDocumentBuf::new(),
                false => bson::rawdoc! { "$and": filters },
            };
            vec![Query { filter, sort: next("$sort"), collation: collation.clone() }.into()]
        }
        Operation::Write { writes, .. } => (writes.iter())
            .filter_map(|write| match write {
                Write::Update { query, .. } | Write::Delete { query, .. } => {
                    Some(query.clone().into())
                }
                Write::Insert(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[derive(Default)]
pub(super) struct Recorder {
    entries: BTreeMap<u64, Entry>,
    places: u64,
    /// Numbers the tasks, because tokio's own ids differ from run to run.
    tasks: HashMap<task::Id, usize>,
    transactions: usize,
}

impl Recorder {
    pub(super) fn log(&self) -> Log {
        Log(self.entries.values().cloned().collect())
    }

    pub(super) fn take(&mut self) -> Log {
        Log(std::mem::take(&mut self.entries).into_values().collect())
    }

    pub(super) fn next_transaction(&mut self) -> usize {
        self.transactions += 1;
        self.transactions
    }

    pub(super) fn caller(&mut self, transaction: Option<usize>) -> Caller {
        let next = self.tasks.len() + 1;
        let task = task::try_id().map_or(0, |id| *self.tasks.entry(id).or_insert(next));
        Caller { task, transaction }
    }

    pub(super) fn begin(&mut self, entry: Entry, now: Duration) -> u64 {
        self.push(Entry { started: now, ..entry })
    }

    /// Moves the entry to the end, because a write that has waited takes effect only now.
    pub(super) fn finish(&mut self, place: u64, now: Duration, reply: Option<&Result<Reply>>) {
        if let Some(entry) = self.entries.remove(&place) {
            let outcome = reply.map_or_else(|| "not applied".to_owned(), show::outcome);
            self.push(Entry { finished: Some((now, outcome)), ..entry });
        }
    }

    fn push(&mut self, entry: Entry) -> u64 {
        self.places += 1;
        self.entries.insert(self.places, entry);
        self.places
    }
}

//! A database on a clock that the test moves, and short ways to spell operations.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Waker},
};

use atomdoc_core::{
    Result,
    backend::{
        Backend, Change, Environment, Find, Index, Intent, Operation, Query, Reply, Request,
        Transaction, Write, WriteReport,
    },
};
use atomdoc_memory::Memory;
use bson::{DateTime, RawDocumentBuf, oid::ObjectId, rawdoc};

#[derive(Default)]
pub struct Clock {
    millis: AtomicI64,
    ids: AtomicU64,
}

impl Clock {
    pub fn advance(&self, seconds: i64) {
        self.millis.fetch_add(seconds * 1000, Relaxed);
    }
}

impl Environment for Clock {
    fn now(&self) -> DateTime {
        DateTime::from_millis(self.millis.load(Relaxed))
    }

    fn new_id(&self) -> ObjectId {
        ObjectId::from_parts(self.ids.fetch_add(1, Relaxed) as u32, [0; 5], [0; 3])
    }

    fn random(&self) -> u64 {
        0
    }
}

/// One collection, perhaps as a transaction sees it.
#[derive(Clone)]
pub struct Db {
    pub memory: Memory,
    pub clock: Arc<Clock>,
    pub collection: &'static str,
    pub transaction: Option<Transaction>,
}

impl Db {
    pub fn new() -> Self {
        let clock = Arc::new(Clock::default());
        let memory = Memory::with_environment(clock.clone());
        Self { memory, clock, collection: "things", transaction: None }
    }

    pub async fn with(documents: impl IntoIterator<Item = RawDocumentBuf>) -> Self {
        let db = Self::new();
        let writes = documents.into_iter().map(Write::Insert).collect();
        let report = db.run(Operation::Write { writes, ordered: true }).await.unwrap();
        assert!(report.into_written().unwrap().errors.is_empty());
        db
    }

    pub fn on(&self, collection: &'static str) -> Self {
        Self { collection, ..self.clone() }
    }

    pub fn fork(&self) -> Self {
        let fresh = Self::new();
        Self { memory: self.memory.fork(fresh.clock.clone()), ..fresh }
    }

    pub fn request<'a>(&'a self, operation: &'a Operation) -> Request<'a> {
        static DEFAULTS: std::sync::LazyLock<atomdoc_core::Options> =
            std::sync::LazyLock::new(Default::default);
        let (collection, transaction) = (self.collection, self.transaction.as_ref());
        Request { collection, operation, options: &DEFAULTS, transaction, intent: Intent::Other }
    }

    pub async fn run(&self, operation: Operation) -> Result<Reply> {
        self.memory.execute(self.request(&operation)).await
    }

    /// A refused write is an error.
    pub async fn write(&self, write: Write) -> Result<WriteReport> {
        let reply = self.run(write.into()).await?;
        let mut report = reply.into_written()?;
        report.errors.pop().map_or(Ok(report), |(_, error)| Err(error))
    }

    pub async fn insert(&self, document: RawDocumentBuf) -> Result<WriteReport> {
        self.write(Write::Insert(document)).await
    }

    pub async fn update(
        &self,
        filter: RawDocumentBuf,
        update: RawDocumentBuf,
    ) -> Result<WriteReport> {
        self.write(update_many(filter, update)).await
    }

    pub async fn delete(&self, filter: RawDocumentBuf) -> Result<WriteReport> {
        self.write(Write::Delete { query: filter.into(), many: true }).await
    }

    pub async fn query(&self, find: Find) -> Result<Vec<RawDocumentBuf>> {
        self.run(Operation::Find(find)).await?.into_documents()?.into_vec().await
    }

    pub async fn find(&self, filter: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
        self.query(Query::from(filter).into()).await
    }

    /// The int that each document has in this field.
    pub async fn ints(&self, field: &str) -> Vec<i32> {
        let all = self.find(rawdoc! {}).await.unwrap();
        all.iter().map(|document| document.get_i32(field).unwrap()).collect()
    }

    pub async fn create(&self, index: Index) -> Result<Reply> {
        self.run(Operation::CreateIndex(index)).await
    }

    pub async fn begin(&self) -> Self {
        let transaction = self.run(Operation::Begin).await.unwrap().into_transaction().ok();
        Self { transaction, ..self.clone() }
    }

    pub async fn commit(&self) -> Result<Reply> {
        self.run(Operation::Commit).await
    }
}

pub fn operators(update: RawDocumentBuf) -> Change {
    Change::Operators { update, array_filters: Vec::new() }
}

pub fn update_many(filter: RawDocumentBuf, update: RawDocumentBuf) -> Write {
    Write::Update { query: filter.into(), change: operators(update), upsert: false, many: true }
}

/// An index that is named after its paths.
pub fn index(key: RawDocumentBuf) -> Index {
    let paths: Vec<_> = key.iter().map(|field| field.unwrap().0.as_str()).collect();
    Index { name: paths.join("_"), key, ..Index::default() }
}

pub fn unique(key: RawDocumentBuf) -> Index {
    Index { unique: true, ..index(key) }
}

pub fn code<T>(result: Result<T>) -> Option<i32> {
    result.err().and_then(|error| error.code())
}

/// Whether the future is still pending after its one yield.
pub fn is_waiting(mut future: Pin<&mut impl Future>) -> bool {
    (0..3).all(|_| future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending())
}

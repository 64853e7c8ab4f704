//! A collection to test with, and short ways to write operations.

use std::{sync::Arc, time::Duration};

use atomdoc_core::{
    Error, Options, Result,
    backend::{
        Backend, Change, Description, Find, FindAndModify, Index, Intent, Operation, Query, Reply,
        Request, Transaction, Write, WriteReport,
    },
};
use atomdoc_mongodb::{
    MongoDb,
    driver::{
        Client, Database,
        event::{EventHandler, command::CommandEvent},
        options::ClientOptions,
    },
};
use atomdoc_servers::{Cluster, Topology};
use bson::{Document, RawBson, RawDocumentBuf, doc, oid::ObjectId, rawdoc};
use parking_lot::Mutex;

pub const COLLECTION: &str = "things";

#[derive(Clone)]
pub struct Things {
    pub backend: MongoDb,
    pub options: Options,
    pub transaction: Option<Transaction>,
    commands: Arc<Mutex<Vec<Document>>>,
}

impl Things {
    pub fn of(backend: MongoDb) -> Self {
        Self { backend, options: Options::default(), transaction: None, commands: Arc::default() }
    }

    /// In a new database, through a client that records its commands.
    pub async fn at(uri: &str) -> Self {
        let commands = Arc::<Mutex<Vec<_>>>::default();
        let log = commands.clone();
        let mut options = ClientOptions::parse(uri).await.unwrap();
        options.command_event_handler = Some(EventHandler::callback(move |event| {
            if let CommandEvent::Started(started) = event {
                log.lock().push(started.command);
            }
        }));
        let database = Client::with_options(options).unwrap().database(&ObjectId::new().to_hex());
        Self { commands, ..Self::of(MongoDb::new(database)) }
    }

    /// Runs a test on the shared server, in a database that is dropped afterwards.
    pub async fn shared(test: impl AsyncFnOnce(&Self)) {
        let uri = std::env::var("ATOMDOC_TEST_URI").expect("ATOMDOC_TEST_URI names a server");
        let things = Self::at(&uri).await;
        test(&things).await;
        things.run(Operation::DropDatabase).await.unwrap();
    }

    pub async fn own(topology: Topology) -> (Cluster, Self) {
        let cluster = Cluster::start(topology);
        let things = Self::at(&cluster.uri()).await;
        things.run(Operation::CreateCollection(Default::default())).await.unwrap();
        (cluster, things)
    }

    pub fn driver(&self) -> &Database {
        self.backend.native().downcast_ref().unwrap()
    }

    pub fn with(&self, options: Options) -> Self {
        Self { options, ..self.clone() }
    }

    /// The commands of this name that were sent since the last look.
    pub fn sent(&self, name: &str) -> Vec<Document> {
        let is_named =
            |command: &mut Document| command.keys().next().is_some_and(|key| key == name);
        self.commands.lock().extract_if(.., is_named).collect()
    }

    pub async fn has_bulk_write(&self) -> bool {
        let hello = self.driver().run_command(doc! { "hello": 1 }).await.unwrap();
        hello.get_i32("maxWireVersion").unwrap() >= 25
    }

    pub async fn run_as(&self, intent: Intent, operation: Operation) -> Result<Reply> {
        let (options, transaction) = (&self.options, self.transaction.as_ref());
        let operation = &operation;
        self.backend
            .execute(Request { collection: COLLECTION, operation, options, transaction, intent })
            .await
    }

    pub async fn run(&self, operation: Operation) -> Result<Reply> {
        self.run_as(Intent::Other, operation).await
    }

    pub async fn begin(&self) -> Self {
        let transaction = self.run(Operation::Begin).await.unwrap().into_transaction().unwrap();
        Self { transaction: Some(transaction), ..self.clone() }
    }

    pub async fn bulk(&self, writes: Vec<Write>, ordered: bool) -> Result<WriteReport> {
        self.run(Operation::Write { writes, ordered }).await?.into_written()
    }

    /// One write, whose refusal is an error.
    pub async fn write_as(&self, intent: Intent, write: Write) -> Result<WriteReport> {
        let operation = Operation::from(write);
        let mut report = self.run_as(intent, operation).await?.into_written()?;
        report.errors.pop().map_or(Ok(report), |(_, error)| Err(error))
    }

    pub async fn write(&self, write: Write) -> Result<WriteReport> {
        self.write_as(Intent::Other, write).await
    }

    pub async fn insert(&self, document: RawDocumentBuf) -> Result<WriteReport> {
        self.write(Write::Insert(document)).await
    }

    pub async fn fill(&self, documents: impl IntoIterator<Item = RawDocumentBuf>) {
        let report = self.bulk(documents.into_iter().map(Write::Insert).collect(), true).await;
        assert!(report.unwrap().errors.is_empty());
    }

    pub async fn find_as(
        &self,
        intent: Intent,
        filter: RawDocumentBuf,
    ) -> Result<Vec<RawDocumentBuf>> {
        let find = Operation::Find(Query::from(filter).into());
        self.run_as(intent, find).await?.into_documents()?.into_vec().await
    }

    pub async fn find(&self, filter: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
        self.find_as(Intent::Other, filter).await
    }

    pub async fn count(&self) -> u64 {
        self.run(Operation::Count(Find::default())).await.unwrap().into_count().unwrap()
    }

    /// The field `n` of the document with this id.
    pub async fn n(&self, id: i32) -> i32 {
        self.find(rawdoc! { "_id": id }).await.unwrap()[0].get_i32("n").unwrap()
    }

    pub async fn describe(&self) -> Option<Description> {
        self.run(Operation::Describe).await.unwrap().into_description().unwrap()
    }

    pub async fn create_unique(&self, name: &str, key: RawDocumentBuf) -> Result<Reply> {
        let index = Index { name: name.to_owned(), key, unique: true, ..Index::default() };
        self.run(Operation::CreateIndex(index)).await
    }
}

/// Waits until the server holds no transaction. One that it held until expiry would fail this.
pub async fn until_no_transaction(cluster: &Cluster) {
    eventually(async || {
        let status = cluster.admin(doc! { "serverStatus": 1 });
        status.get_document("transactions").unwrap().get_i64("currentOpen").unwrap() == 0
    })
    .await;
}

pub fn operators(update: RawDocumentBuf) -> Change {
    Change::Operators { update, array_filters: Vec::new() }
}

pub fn update(filter: RawDocumentBuf, change: Change) -> Write {
    Write::Update { query: filter.into(), change, upsert: false, many: false }
}

pub fn increment(id: impl Into<RawBson>) -> Write {
    update(rawdoc! { "_id": id.into() }, operators(rawdoc! { "$inc": { "n": 1 } }))
}

pub fn modify(filter: RawDocumentBuf, change: Change) -> Operation {
    let (query, change) = (filter.into(), Some(change));
    Operation::FindAndModify(FindAndModify {
        query,
        change,
        upsert: true,
        return_after: true,
        projection: None,
    })
}

/// Makes the next commands of these names fail or wait, as `how` says.
pub fn fail(cluster: &Cluster, times: i32, commands: &[&str], mut how: Document) {
    how.insert("failCommands", commands.to_vec());
    cluster.fail_point("failCommand", doc! { "times": times }, how);
}

pub fn delay(millis: i32) -> Document {
    doc! { "blockConnection": true, "blockTimeMS": millis }
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait)
        .await
        .expect("it happens within 30 seconds");
}

/// Polls a call until a command of this name has gone out, then drops it.
pub async fn drop_once_sent<T>(things: &Things, name: &str, call: impl Future<Output = T>) {
    things.sent(name);
    tokio::select! {
        _ = call => panic!("the call ended before it could be dropped"),
        () = eventually(async || !things.sent(name).is_empty()) => {}
    }
}

/// Everything that logging an error could print.
pub fn all_text(error: &Error) -> String {
    let first: &dyn std::error::Error = error;
    let chain = std::iter::successors(Some(first), |error| error.source());
    chain.map(|error| format!("{error} {error:?}\n")).collect()
}

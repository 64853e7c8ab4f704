//! The MongoDB backend of atomdoc, on the official driver, for MongoDB 7.0 and later.
//!
//! Commands go to the server as raw BSON. The exception is a write that the driver can retry
//! safely: that takes the driver's own method, because a raw command has no transaction number.

mod call;
mod client;
mod combine;
mod command;
mod connect;
mod convert;
mod cursor;
mod errors;
mod finish;
mod read;
mod schema;
mod transaction;
mod watch;
mod write;

use std::{any::Any, fmt, sync::Arc};

use atomdoc_core::{
    Result,
    backend::{Backend, Environment, Operation, Reply, Request, System, Transaction, async_trait},
};
pub use mongodb as driver;

use crate::{call::Call, client::Client, combine::Combiners};

/// One database on a MongoDB deployment. Clones share its connections and combine their calls.
///
/// Writes wait for a majority unless the URL, the driver's `Database` or the call's options name
/// another write concern.
#[derive(Clone)]
pub struct MongoDb(Arc<Shared>);

struct Shared {
    database: mongodb::Database,
    client: Arc<Client>,
    combiners: Combiners,
}

impl MongoDb {
    /// Connects to the database that the URL names, and checks that a server answers.
    ///
    /// Unless the URL sets `serverSelectionTimeoutMS`, this waits 10 seconds for any member, and
    /// later calls wait 20 seconds for a suitable one, which outlasts an election.
    pub async fn connect(url: &str) -> Result<Self> {
        connect::connect(url).await
    }

    /// Uses a database of the application's own driver client, with its settings.
    pub fn new(database: mongodb::Database) -> Self {
        let client = Client::of(database.client());
        Self(Arc::new(Shared { database, client, combiners: Combiners::default() }))
    }
}

impl fmt::Debug for MongoDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MongoDb").field(&self.name()).finish()
    }
}

#[async_trait]
impl Backend for MongoDb {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        let call = Call::new(self, &request)?;
        combine::execute(call, request.operation, request.intent).await
    }

    fn name(&self) -> &str {
        self.0.database.name()
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        transaction::Session::of(transaction, &self.0.client).is_some()
    }

    fn environment(&self) -> &dyn Environment {
        &System
    }

    fn native(&self) -> &dyn Any {
        &self.0.database
    }
}

/// Runs an operation as a request of its own.
async fn execute_alone(call: Call<'_>, operation: &Operation) -> Result<Reply> {
    let done = |()| Reply::Done;
    match operation {
        Operation::Find(find) => read::find(call, find).await.map(Reply::Documents),
        Operation::Write { writes, ordered } => {
            write::write(call, writes, *ordered).await.map(Reply::Written)
        }
        Operation::FindAndModify(modify) => {
            write::find_and_modify(call, modify).await.map(Reply::Document)
        }
        Operation::Count(find) => read::count(call, find).await.map(Reply::Count),
        Operation::Explain(find) => read::explain(call.outside(), find).await.map(Reply::Plan),
        Operation::Distinct { path, query } => {
            read::distinct(call, path, query).await.map(Reply::Values)
        }
        Operation::Aggregate { pipeline, collation } => {
            read::aggregate(call, pipeline, collation).await.map(Reply::Documents)
        }
        Operation::Watch { filter, resume_after } => {
            watch::watch(call.outside(), filter, resume_after.as_ref()).await.map(Reply::Documents)
        }
        Operation::Describe => schema::describe(call.outside()).await.map(Reply::Description),
        Operation::CreateCollection(settings) => schema::create(call, settings).await.map(done),
        Operation::Configure(settings) => schema::configure(call, settings).await.map(done),
        Operation::CreateIndex(index) => schema::create_index(call, index).await.map(done),
        Operation::DropIndex(name) => schema::drop_index(call, name).await.map(done),
        Operation::DropCollection => schema::drop_collection(call).await.map(done),
        Operation::DropDatabase => schema::drop_database(call).await.map(done),
        Operation::Begin => transaction::begin(call).await.map(Reply::Transaction),
        Operation::Commit => transaction::commit(call).await.map(done),
        Operation::Abort => transaction::abort(call).await.map(done),
    }
}

//! The MongoDB backend of atomdoc, on the official driver, for MongoDB 7.0 and later.
//!
//! Commands go to the server as raw BSON. The exception is a write that the driver can retry
//! safely: that takes the driver's own method, because a raw command has no transaction number.

mod attempts;
mod boxed;
mod call;
mod client;
mod combine;
mod command;
mod connect;
mod convert;
mod cursor;
mod deployment;
mod errors;
mod family;
mod gate;
mod read;
mod request;
mod schema;
mod starvation;
mod task;
mod transaction;
mod trial;
mod validation;
mod watch;
mod write;

use std::{
    any::Any,
    fmt,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use atomdoc_core::{
    Error, Result,
    backend::{Backend, Environment, Operation, Reply, Request, System, Transaction, async_trait},
};
pub use mongodb as driver;
use tokio::time::timeout;

use crate::{
    call::Call,
    client::Client,
    family::{Family, Member},
};

/// One database on a MongoDB deployment. Clones share its connections and combine their calls.
///
/// Writes wait for a majority unless the URL, the driver's `Database` or the call's options name
/// another write concern.
#[derive(Clone)]
pub struct MongoDb(Arc<Member>);

impl MongoDb {
    /// Connects to the database that the URL names, and checks that a server answers.
    ///
    /// Unless the URL sets `serverSelectionTimeoutMS`, this waits 10 seconds for any member, and
    /// later calls wait 20 seconds for a suitable one, which outlasts an election.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::with_options(connect::url::parse(url).await?).await
    }

    /// As [`connect`](Self::connect), for settings that a URL cannot hold, such as the Stable API
    /// or an event handler. The database is the options' `default_database`.
    pub async fn with_options(options: driver::options::ClientOptions) -> Result<Self> {
        connect::connect(options).await
    }

    /// Uses a database of the application's own driver client, with its settings and its pool.
    pub fn new(database: mongodb::Database) -> Self {
        Self::assemble(Client::of(database.client()), database, false)
    }

    fn assemble(client: Arc<Client>, database: mongodb::Database, has_connected: bool) -> Self {
        Self(Family::new(client, has_connected).member(database))
    }

    fn database(&self) -> &mongodb::Database {
        &self.0.database
    }

    fn client(&self) -> &Arc<Client> {
        &self.0.family.client
    }

    fn check_open(&self) -> Result<()> {
        if self.0.family.is_closed.load(SeqCst) { Err(Error::closed()) } else { Ok(()) }
    }

    async fn close(&self) {
        /// A process that is about to exit should not wait for an election.
        const PATIENCE: Duration = Duration::from_secs(5);

        self.0.family.is_closed.store(true, SeqCst);
        let _running = self.client().tasks.begin();
        let is_ours = |other: &Self| {
            self.0.family.has_connected || Arc::ptr_eq(&self.0.family, &other.0.family)
        };
        _ = timeout(PATIENCE, self.client().sessions.roll_back(is_ours)).await;
        if self.0.family.has_connected {
            _ = timeout(PATIENCE, self.client().shut_down()).await;
        }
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
        if *request.operation == Operation::Close {
            self.close().await;
            return Ok(Reply::Done);
        }
        self.check_open()?;
        let call = Call::new(self, &request)?;
        combine::execute(call, request.operation, request.intent).await
    }

    fn name(&self) -> &str {
        self.database().name()
    }

    fn sibling(&self, name: &str) -> Result<Arc<dyn Backend>> {
        let own = self.database();
        let settings = driver::options::DatabaseOptions::builder()
            .selection_criteria(own.selection_criteria().cloned())
            .read_concern(own.read_concern().cloned())
            .write_concern(own.write_concern().cloned());
        let database = own.client().database_with_options(name, settings.build());
        Ok(Arc::new(Self(self.0.family.member(database))))
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        transaction::Session::of(transaction, self.client()).is_some()
    }

    fn environment(&self) -> &dyn Environment {
        &System
    }

    fn native(&self) -> &dyn Any {
        self.database()
    }
}

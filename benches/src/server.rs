//! The replica set that a section runs on, and its databases there.

use std::{cell::RefCell, env, time::Duration};

use atomdoc::{
    Driver,
    bson::{doc, oid::ObjectId},
    mongodb::MongoDb,
    mongodb::driver::{
        Client, Database,
        options::{ClientOptions, WriteConcern},
    },
};
use atomdoc_servers::{Cluster, Proxy, Topology};

use crate::{Result, race::Bench};

/// Drops the databases that it gave out when it is dropped.
pub struct Server<'a> {
    bench: &'a Bench<'a>,
    uri: String,
    databases: RefCell<Vec<Database>>,
    _own: Option<Cluster>,
}

impl<'a> Server<'a> {
    pub fn find(bench: &'a Bench<'a>) -> Result<Self> {
        let (uri, _own) = match env::var("ATOMDOC_TEST_URI") {
            Ok(uri) => (uri, None),
            Err(_) if env::var_os("ATOMDOC_TEST_MONGOD").is_some() => {
                let cluster = Cluster::start(Topology::ReplicaSet);
                // A debug build, as conda-forge's is, spills every group to disk on purpose.
                let spilling = "internalQuerySlotBasedExecutionHashAggIncreasedSpilling";
                cluster.admin(doc! { "setParameter": 1, spilling: "never" });
                (cluster.uri(), Some(cluster))
            }
            Err(_) => {
                return Err("set ATOMDOC_TEST_URI to a replica set, or ATOMDOC_TEST_MONGOD to \
                            the path of a mongod"
                    .into());
            }
        };
        Ok(Self { bench, uri, databases: RefCell::default(), _own })
    }

    /// The same server, over a link that delays each round trip.
    pub fn behind(mut self, delay: Duration) -> Result<Self> {
        let host = self.bench.runtime.block_on(self.options())?.hosts[0].to_string();
        self.uri = Proxy::delaying(host, delay).url("");
        Ok(self)
    }

    /// For a new database, whose writes wait for a majority.
    async fn options(&self) -> Result<ClientOptions> {
        let mut options = ClientOptions::parse(&self.uri).await?;
        options.write_concern = Some(WriteConcern::majority());
        options.default_database = Some(format!("atomdoc_bench_{}", ObjectId::new()));
        Ok(options)
    }

    /// A new database through a new client of the driver.
    pub async fn database(&self, pool_size: Option<u32>) -> Result<Database> {
        let mut options = self.options().await?;
        options.max_pool_size = pool_size;
        let database = Client::with_options(options)?.default_database().ok_or("no database")?;
        self.databases.borrow_mut().push(database.clone());
        Ok(database)
    }

    /// A new database with atomdoc's default settings.
    pub async fn atomdoc(&self) -> Result<atomdoc::Database> {
        let db = atomdoc::Database::new(MongoDb::with_options(self.options().await?).await?);
        self.databases.borrow_mut().extend(db.driver());
        Ok(db)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        for database in self.databases.take() {
            if let Err(error) = self.bench.runtime.block_on(database.drop().into_future()) {
                eprintln!("`{}` was not dropped: {error}", database.name());
            }
        }
    }
}

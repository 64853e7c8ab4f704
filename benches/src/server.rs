//! The replica set that a section runs on, and its databases there.

use std::{cell::RefCell, env};

use atomdoc::{
    bson::{doc, oid::ObjectId},
    mongodb::driver::{
        Client, Database,
        options::{ClientOptions, WriteConcern},
    },
};
use atomdoc_servers::{Cluster, Topology};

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

    /// A new database through a new client, whose writes wait for a majority.
    pub async fn database(&self, pool_size: Option<u32>) -> Result<Database> {
        let mut options = ClientOptions::parse(&self.uri).await?;
        options.write_concern = Some(WriteConcern::majority());
        options.max_pool_size = pool_size;
        let name = format!("atomdoc_bench_{}", ObjectId::new());
        let database = Client::with_options(options)?.database(&name);
        self.databases.borrow_mut().push(database.clone());
        Ok(database)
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

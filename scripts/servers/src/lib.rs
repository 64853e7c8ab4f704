//! Starts MongoDB servers on loopback for tests, and stops them when they are dropped.
//!
//! The `mongod` is the one in `ATOMDOC_TEST_MONGOD`, which `scripts/test` sets. A test that starts
//! servers has `own_server` in its path, so that it can be skipped where there is no `mongod`.
//! Every call blocks, and panics if it fails.

mod node;
mod proxy;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use bson::{Bson, Document, doc};

use crate::node::{Node, wait_until};
pub use crate::proxy::Proxy;

const SET: &str = "test";

/// The shape of a deployment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    /// One server, without transactions or retryable writes.
    Standalone,
    /// A replica set of one member.
    ReplicaSet,
    /// A replica set that survives the loss of its primary.
    ThreeNodes,
    /// Two shards behind a `mongos`.
    Sharded,
}

/// A running deployment.
pub struct Cluster {
    /// The servers that clients talk to.
    members: Vec<Node>,
    replica_set: Option<&'static str>,
    _behind_router: Vec<Node>,
}

impl Cluster {
    /// Starts a deployment, and waits until it takes writes.
    pub fn start(topology: Topology) -> Self {
        Self::of(&mongod(), topology)
    }

    /// As [`start`](Self::start), with the `mongod` at this absolute path.
    pub fn of(mongod: &Path, topology: Topology) -> Self {
        let (members, replica_set, behind_router) = match topology {
            Topology::Standalone => (vec![Node::mongod(mongod, &[])], None, Vec::new()),
            Topology::ReplicaSet => (replica_set(mongod, SET, 1, &[]), Some(SET), Vec::new()),
            Topology::ThreeNodes => (replica_set(mongod, SET, 3, &[]), Some(SET), Vec::new()),
            Topology::Sharded => {
                let mut nodes = replica_set(mongod, "config", 1, &["--configsvr"]);
                let router = Node::mongos(mongod, &format!("config/{}", nodes[0].address()));
                for name in ["first", "second"] {
                    let shard = replica_set(mongod, name, 1, &["--shardsvr"]);
                    router.run(doc! { "addShard": format!("{name}/{}", shard[0].address()) });
                    nodes.extend(shard);
                }
                (vec![router], None, nodes)
            }
        };
        Self { members, replica_set, _behind_router: behind_router }
    }

    /// Starts a standalone server whose only user, in `admin`, has `readWrite` on one database.
    pub fn with_user(user: &str, password: &str, database: &str) -> Self {
        let node = Node::mongod(&mongod(), &[]);
        let roles = [doc! { "role": "readWrite", "db": database }];
        node.run(doc! { "createUser": user, "pwd": password, "roles": roles.to_vec() });
        node.run(doc! { "fsync": 1 });
        let node = node.restart(&mongod(), &["--auth"]);
        Self { members: vec![node], replica_set: None, _behind_router: Vec::new() }
    }

    /// Starts the one member of a replica set that is yet to be [initiated](Self::initiate).
    pub fn uninitiated() -> Self {
        let node = Node::mongod(&mongod(), &["--replSet", SET]);
        Self { members: vec![node], replica_set: Some(SET), _behind_router: Vec::new() }
    }

    /// Makes the members a replica set, and waits for its primary.
    pub fn initiate(&self) {
        initiate(SET, &self.members);
    }

    /// The hosts and ports, as a URL lists them.
    pub fn hosts(&self) -> String {
        self.members.iter().map(Node::address).collect::<Vec<_>>().join(",")
    }

    /// A URL that names no database.
    pub fn uri(&self) -> String {
        self.url("")
    }

    /// The URL of a database.
    pub fn url(&self, database: &str) -> String {
        let options = self.replica_set.map(|name| format!("?replicaSet={name}"));
        format!("mongodb://{}/{database}{}", self.hosts(), options.unwrap_or_default())
    }

    /// Runs a command in the `admin` database of the primary or the router.
    pub fn admin(&self, command: Document) -> Document {
        self.members[primary(&self.members)].run(command)
    }

    /// Sets a fail point. The mode is `"off"`, `"alwaysOn"` or such as `doc! { "times": 1 }`.
    pub fn fail_point(&self, name: &str, mode: impl Into<Bson>, data: Document) {
        self.admin(doc! { "configureFailPoint": name, "mode": mode.into(), "data": data });
    }

    /// Ends the primary's process without warning.
    pub fn kill_primary(&mut self) {
        self.members.remove(primary(&self.members));
    }
}

fn mongod() -> PathBuf {
    let path = env::var_os("ATOMDOC_TEST_MONGOD");
    let path = path.expect("ATOMDOC_TEST_MONGOD must name a mongod; scripts/test sets it");
    fs::canonicalize(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn replica_set(mongod: &Path, name: &str, size: i32, role: &[&str]) -> Vec<Node> {
    let arguments = [&["--replSet", name, "--oplogSize", "256"], role].concat();
    let nodes: Vec<_> = (0..size).map(|_| Node::mongod(mongod, &arguments)).collect();
    initiate(name, &nodes);
    nodes
}

fn initiate(name: &str, nodes: &[Node]) {
    let members = (0..).zip(nodes).map(|(id, node)| doc! { "_id": id, "host": node.address() });
    nodes[0]
        .run(doc! { "replSetInitiate": { "_id": name, "members": members.collect::<Vec<_>>() } });
    primary(nodes);
}

/// Waits for a member that takes writes, and gives its position.
fn primary(members: &[Node]) -> usize {
    let is_primary = |node: &Node| {
        matches!(node.run(doc! { "hello": 1 }).get_bool("isWritablePrimary"), Ok(true))
    };
    wait_until("a primary", || members.iter().position(is_primary))
}

//! `with-server TOPOLOGY COMMAND...` runs a command with a new deployment in `ATOMDOC_TEST_URI`.

use std::{
    env,
    process::{Command, ExitCode},
};

use atomdoc_servers::{Cluster, Topology};

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [topology, program, arguments @ ..] = &arguments[..] else { return usage() };
    let cluster = Cluster::start(match topology.as_str() {
        "standalone" => Topology::Standalone,
        "replica-set" => Topology::ReplicaSet,
        "three-nodes" => Topology::ThreeNodes,
        "sharded" => Topology::Sharded,
        _ => return usage(),
    });
    let status = Command::new(program)
        .args(arguments)
        .env("ATOMDOC_TEST_URI", cluster.uri())
        .env("ATOMDOC_TEST_TOPOLOGY", topology)
        .status()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn usage() -> ExitCode {
    eprintln!("usage: with-server standalone|replica-set|three-nodes|sharded COMMAND...");
    ExitCode::from(2)
}

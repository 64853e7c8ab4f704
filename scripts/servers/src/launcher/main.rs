//! The program behind `scripts/test`. It starts servers, and runs `cargo test` against them.

mod cargo;
mod mongod;

use std::{
    env,
    io::{BufRead, BufReader},
    process::{ExitCode, Stdio},
};

use atomdoc_servers::{Cluster, Topology};

use crate::cargo::{FAILOVER, Tests, cargo};

const USAGE: &str = "\
usage: scripts/test [--mongo VERSION] [--topology TOPOLOGY] [arguments for cargo test]
       scripts/test --clusters
       scripts/test --serve

  --mongo      7.0, 8.0 or 8.3. Without it, any mongod that is found, or else 8.3.
  --topology   standalone, replica-set (the default), three-nodes or sharded.
  --clusters   The long runs: a failover under load, and the behaviour tests on 7.0, 8.0 and 8.3,
               on a standalone server and through mongos.
  --serve      The behaviour tests through the MongoDB backend, against `atomdoc serve`.

The tests use the server in ATOMDOC_TEST_URI if it is set and neither option is given. Otherwise
servers are started on loopback and stopped afterwards. Their mongod is ATOMDOC_TEST_MONGOD, or the
one on PATH, or is installed from conda-forge into ~/.cache/atomdoc with micromamba, mamba or conda.";

const BEHAVIOUR: [&str; 2] = ["--test", "behaviour"];

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let (mut rest, mut version, mut topology) = (&arguments[..], None, None);
    let passed = loop {
        match *rest {
            ["--mongo", wanted, ..] => version = Some(wanted),
            ["--topology", wanted, ..] => topology = Some(wanted),
            ["--clusters"] => break on_clusters(),
            ["--serve"] => break on_serve(),
            ["-h" | "--help"] => {
                println!("{USAGE}");
                break true;
            }
            _ => break on_mongodb(version, topology, rest),
        }
        rest = &rest[2..];
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn on_mongodb(version: Option<&str>, topology: Option<&str>, arguments: &[&str]) -> bool {
    let given = env::var("ATOMDOC_TEST_URI").ok();
    let given = given.filter(|uri| !uri.is_empty() && version.or(topology).is_none());
    let name = topology.unwrap_or("replica-set");
    let shape = match name {
        "standalone" => Topology::Standalone,
        "replica-set" => Topology::ReplicaSet,
        "three-nodes" => Topology::ThreeNodes,
        "sharded" => Topology::Sharded,
        _ => {
            eprintln!("{USAGE}");
            return false;
        }
    };
    let Some(mongod) = mongod::find(version) else {
        let missed = if given.is_some() { "start a server of their own" } else { "need a server" };
        let passed = Tests::on(given.as_deref()).skip("own_server").run(arguments);
        eprintln!(
            "NOT RUN: the tests that {missed}. No mongod {} was found or could be installed; put one \
             on PATH, or install micromamba.",
            version.unwrap_or("7.0 or later")
        );
        return passed && env::var("CI").as_deref() != Ok("true");
    };
    if given.is_some() {
        return Tests::on(given.as_deref()).env("ATOMDOC_TEST_MONGOD", &mongod).run(arguments);
    }
    println!("Testing on a {name} deployment of {}", mongod.display());
    let cluster = Cluster::of(&mongod, shape);
    let mut tests = Tests::on(Some(&cluster.uri()));
    if shape == Topology::Standalone {
        eprintln!("NOT RUN: the tests named replica_set, which a standalone server cannot serve.");
        tests = tests.skip("replica_set");
    }
    tests.env("ATOMDOC_TEST_MONGOD", &mongod).env("ATOMDOC_TEST_TOPOLOGY", name).run(arguments)
}

/// Runs every part, even if one fails.
fn on_clusters() -> bool {
    let failover = [&BEHAVIOUR[..], &["--", "--exact", "--nocapture", FAILOVER]].concat();
    let mut passed = on_mongodb(Some("8.3"), None, &failover);
    for (version, topology) in [
        ("7.0", "replica-set"),
        ("8.0", "replica-set"),
        ("8.3", "replica-set"),
        ("8.3", "standalone"),
        ("8.3", "sharded"),
    ] {
        passed &= on_mongodb(Some(version), Some(topology), &BEHAVIOUR);
    }
    passed
}

fn on_serve() -> bool {
    let serve = ["run", "--package", "atomdoc-cli", "--", "serve", "memory://"];
    let mut server = cargo().args(serve).stdout(Stdio::piped()).spawn().expect("cargo runs");
    let url = server.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
    let passed = url.is_some_and(|url| {
        Tests::on(Some(&url)).skip("::memory").skip("own_server").run(&BEHAVIOUR)
    });
    _ = server.kill();
    _ = server.wait();
    passed
}

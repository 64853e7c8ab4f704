//! Random sequences of operations, run in memory and on the server in `ATOMDOC_TEST_URI`. Every
//! answer and the final documents must be the same, by the rules of the conformance cases.
//!
//! `DIFFERENTIAL_SEED` chooses the sequences, `DIFFERENTIAL_STEPS` is the length of the longest, and
//! `DIFFERENTIAL_OPERATIONS` is how many operations each test compares at least. A failure is
//! shrunk, and printed as a conformance case.
//!
//! The comparison excuses nothing. Where MongoDB leaves an answer open, the generators close it,
//! and `docs/memory-engine.md` lists it.

#![cfg(feature = "mongodb")]

#[allow(dead_code, reason = "shared with the conformance runner")]
#[path = "../conformance/case.rs"]
mod case;
#[path = "../conformance/compare.rs"]
mod compare;
mod corpus;
mod dice;
mod raw;
#[allow(dead_code, reason = "shared with the conformance runner")]
#[path = "../conformance/replay.rs"]
mod replay;
mod searches;
#[path = "../conformance/step.rs"]
mod step;
mod twin;
mod typed;

use std::{cell::RefCell, env, sync::Arc};

use atomdoc::{Database, Driver, WriteConcern, testing::server_database};
use bson::doc;
use proptest::{
    collection::vec,
    test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner},
};

use crate::{
    dice::{Tape, tapes},
    twin::Twin,
};

const RUN: usize = 20;

#[test]
#[ignore = "needs a server"]
fn raw_operations() {
    run::<raw::Raw>("raw");
}

#[test]
#[ignore = "needs a server"]
fn typed_operations() {
    run::<typed::Typed>("typed");
}

#[test]
#[ignore = "needs a server"]
fn searches_and_reports() {
    run::<searches::Searches>("searches");
}

/// The choices for one sequence.
#[derive(Debug, Clone)]
struct Script {
    steps: Vec<Tape>,
    documents: Vec<Tape>,
    indexes: Vec<Tape>,
}

/// What a sequence runs on.
#[derive(Clone)]
struct Bench {
    twin: Arc<Twin>,
    database: Database,
    /// The server's major and minor version.
    version: (u32, u32),
}

/// One way to turn choices into operations.
trait Player: Sized {
    async fn new(bench: Bench) -> Self;

    /// A text that is the same for two scripts only if they do the same.
    fn describe(&self, script: &Script) -> String;

    /// Begins a case on the twin and runs it. An error is a fault that both backends share.
    async fn play(&self, script: &Script) -> Result<(), String>;
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

async fn bench(server: &Database) -> Bench {
    let driver = server.driver().expect("a MongoDB server");
    let build = driver.run_command(doc! { "buildInfo": 1 }).await.expect("the server answers");
    let version = build.get_str("version").ok().and_then(case::version).expect("a version");
    let twin = Arc::new(Twin::new(server.backend().clone()));
    let database = Database::shared(twin.clone()).write_concern(WriteConcern::Nodes(1));
    Bench { twin, database, version }
}

fn run<P: Player>(name: &str) {
    let (seed, wanted) =
        (setting("DIFFERENTIAL_SEED", 1), setting("DIFFERENTIAL_OPERATIONS", 3000));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime.block_on(server_database()).expect("the server answers");
    let bench = runtime.block_on(bench(&server));
    let (twin, player) = (bench.twin.clone(), runtime.block_on(P::new(bench)));

    // Most attempts to shrink lower a byte that nothing reads, and need not be sent again.
    let last_failure = RefCell::new(None::<(String, String)>);
    let check = |(runs, documents, indexes): (Vec<Vec<Tape>>, _, _)| {
        let script = Script { steps: runs.concat(), documents, indexes };
        if let Some((failed, why)) = &*last_failure.borrow()
            && *failed == player.describe(&script)
        {
            return Err(TestCaseError::fail(why.clone()));
        }
        let played = runtime.block_on(player.play(&script));
        let shared = played.map_err(|fault| format!("{fault}\n{}", twin.story()));
        runtime.block_on(twin.finish()).and(shared).map_err(|why| {
            last_failure.replace(Some((player.describe(&script), why.clone())));
            TestCaseError::fail(why)
        })
    };

    // Steps come in runs, so that shrinking can remove many at once.
    let runs = vec(tapes(0..=RUN), 0..=(setting("DIFFERENTIAL_STEPS", 300) as usize).div_ceil(RUN));
    let scripts = (runs, tapes(0..=30), tapes(0..=3));
    let mut seeds = fastrand::Rng::with_seed(seed);
    let mut outcome = Ok(());
    while outcome.is_ok() && twin.tally().operations < wanted {
        let config = Config {
            cases: 1,
            rng_seed: RngSeed::Fixed(seeds.u64(..)),
            failure_persistence: None,
            max_shrink_iters: 20_000,
            max_shrink_time: 20_000,
            ..Config::default()
        };
        let before = twin.tally();
        outcome = TestRunner::new(config).run(&scripts, check).map_err(|error| (error, before));
    }
    runtime.block_on(server.drop_database()).expect("the database can be dropped");
    if let Err((TestError::Fail(why, _) | TestError::Abort(why), before)) = outcome {
        panic!("{name}, seed {seed}, after {} operations: {why}", before.operations);
    }
    let tally = twin.tally();
    println!("{name}, seed {seed}: {tally}");
    assert!(3 * (tally.found + tally.changed) > tally.operations, "too few operations do anything");
}

//! Replays the cases recorded from real servers on each backend. See `cases/README.md`.

#[cfg_attr(not(feature = "mongodb"), allow(dead_code, reason = "only a server is recorded"))]
mod case;
mod compare;
#[cfg(feature = "mongodb")]
mod record;
mod replay;
#[cfg(feature = "mongodb")]
mod server;
#[cfg_attr(not(feature = "mongodb"), allow(dead_code, reason = "only a server is recorded"))]
mod step;

use std::{
    cell::Cell, env, panic::AssertUnwindSafe, path::PathBuf, process::ExitCode, sync::Arc,
    time::Duration,
};

use atomdoc::memory::Memory;
use futures_util::FutureExt;

use crate::case::Case;

/// Only so that a case that hangs is named.
const PATIENCE: Duration = Duration::from_secs(120);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if env::args().any(|argument| argument == "--list") {
        return ExitCode::SUCCESS;
    }
    #[cfg(feature = "mongodb")]
    if let Some(file) = env::var_os("CONFORMANCE_RECORD") {
        let recorded = server::record(file.as_ref()).await.inspect_err(|why| eprintln!("{why}"));
        return if recorded.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let folder = env::var_os("CONFORMANCE_CASES").map_or_else(
        || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/cases"),
        PathBuf::from,
    );
    let mut cases = match case::read_folder(&folder) {
        Ok(cases) => cases,
        Err(reason) => {
            eprintln!("{reason}");
            return ExitCode::FAILURE;
        }
    };
    select(&mut cases);
    let passed = [in_memory(&cases).await, on_server(&cases).await];
    if passed == [true; 2] { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Applies name filters and `--skip` as libtest does, and passes over its other flags.
fn select(cases: &mut Vec<Case>) {
    let mut arguments = env::args().skip(1);
    let mut wanted = Vec::new();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--skip" => {
                let unwanted = arguments.next().unwrap_or_default();
                cases.retain(|case| !case.name.contains(&unwanted));
            }
            "--test-threads" | "--format" | "--color" | "--logfile" | "-Z" => _ = arguments.next(),
            flag if flag.starts_with('-') => {}
            _ => wanted.push(argument),
        }
    }
    cases.retain(|case| wanted.is_empty() || wanted.iter().any(|part| case.name.contains(part)));
}

async fn in_memory(cases: &[Case]) -> bool {
    let tally = Tally::new("memory");
    for case in cases {
        let check = async {
            let stage = replay::Stage::new(Arc::new(Memory::new())).await;
            stage.map_err(|error| format!("the set-up failed: {error:?}"))?.check(case).await
        };
        tally.count(case, guarded(check).await);
    }
    tally.report()
}

#[cfg(feature = "mongodb")]
async fn on_server(cases: &[Case]) -> bool {
    let Ok(uri) = env::var("ATOMDOC_TEST_URI") else {
        println!("mongodb: NOT RUN, because ATOMDOC_TEST_URI is not set (scripts/test sets it)");
        return true;
    };
    let tally = Tally::new("mongodb");
    let finished = server::run(&uri, cases, &tally).await;
    let passed = tally.report();
    finished.inspect_err(|error| println!("mongodb: STOPPED EARLY: {error}")).is_ok() && passed
}

#[cfg(not(feature = "mongodb"))]
async fn on_server(_: &[Case]) -> bool {
    println!("mongodb: NOT RUN, because the `mongodb` feature is off");
    true
}

/// Turns a panic or a hang into the failure of one case.
async fn guarded(check: impl Future<Output = Result<(), String>>) -> Result<(), String> {
    match tokio::time::timeout(PATIENCE, AssertUnwindSafe(check).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err("panicked".to_owned()),
        Err(_) => Err(format!("no answer within {PATIENCE:?}")),
    }
}

/// The results on one backend.
struct Tally {
    backend: &'static str,
    passed: Cell<usize>,
    failed: Cell<usize>,
    skipped: Cell<usize>,
}

impl Tally {
    fn new(backend: &'static str) -> Self {
        Self { backend, passed: Cell::new(0), failed: Cell::new(0), skipped: Cell::new(0) }
    }

    fn count(&self, case: &Case, outcome: Result<(), String>) {
        if let Err(difference) = &outcome {
            println!("FAILED on {}: {}\n  {difference}", self.backend, case.name);
        }
        (if outcome.is_ok() { &self.passed } else { &self.failed }).update(|count| count + 1);
    }

    fn report(&self) -> bool {
        let (passed, failed) = (self.passed.get(), self.failed.get());
        let skipped = match self.skipped.get() {
            0 => String::new(),
            count => format!(", {count} skipped because they need a newer server"),
        };
        println!("{}: {passed} passed, {failed} failed{skipped}", self.backend);
        failed == 0
    }
}

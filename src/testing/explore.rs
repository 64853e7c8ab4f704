//! Runs a test many times, each on a runtime of its own whose clock is simulated.

use std::{
    any::Any,
    env, fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use tokio::{runtime::Builder, time::timeout};

use super::{Log, TestDb};

const SEED: &str = "ATOMDOC_SEED";

/// What an explored test returns. `?` takes any error.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Looks for races. It runs a test 200 times, each on a new database, and lets its concurrent calls
/// reach the database in a different order each time.
///
/// ```
/// use atomdoc::testing::explore;
///
/// explore(async |db| {
///     let tickets = db.counter("tickets");
///     let (first, second) = tokio::try_join!(tickets.next(), tickets.next())?;
///     assert_ne!(first, second);
///     Ok(())
/// });
/// ```
///
/// # Panics
/// At the first run that panics, returns an error or never ends. The message has the run's
/// operations, and the seed that replays it.
#[track_caller]
pub fn explore(test: impl AsyncFn(TestDb) -> Outcome + Send + Sync + 'static) {
    Explore::new().run(test);
}

/// [`explore`], with settings.
///
/// A run has one thread and a simulated clock: `tokio::time::sleep` takes no real time, and a
/// request takes up to 80 ms of it, as the seed decides. So the test must wait on nothing outside,
/// such as a socket. It may call `join!` and `tokio::spawn`.
#[derive(Debug, Clone)]
#[must_use = "nothing is explored until `run` or `check`"]
pub struct Explore {
    start: TestDb,
    runs: u64,
    seed: Option<u64>,
    simulated_limit: Duration,
    real_limit: Duration,
}

impl Explore {
    /// Starts with 200 runs, whose seeds are 0 to 199. If the environment variable `ATOMDOC_SEED`
    /// is set, only that seed runs.
    pub fn new() -> Self {
        Self {
            start: TestDb::new(),
            runs: 200,
            seed: None,
            simulated_limit: Duration::from_secs(600),
            real_limit: Duration::from_secs(60),
        }
    }

    /// Sets the number of runs. Their seeds count up from 0.
    ///
    /// # Panics
    /// If `runs` is 0, which would let any test pass.
    #[track_caller]
    pub fn runs(self, runs: u64) -> Self {
        assert!(runs > 0, "exploring takes at least one run");
        Self { runs, ..self }
    }

    /// Replays one seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Starts each run on a fork of this database, as it is now.
    pub fn starting_from(self, database: &TestDb) -> Self {
        Self { start: database.fork(), ..self }
    }

    /// Sets the simulated time after which a run counts as deadlocked. The default is 10 minutes.
    pub fn simulated_limit(self, limit: Duration) -> Self {
        Self { simulated_limit: limit, ..self }
    }

    /// Sets the real time after which a run counts as blocking its thread. The default is 1 minute.
    pub fn real_limit(self, limit: Duration) -> Self {
        Self { real_limit: limit, ..self }
    }

    /// Runs the test under each seed. It blocks, and needs no runtime.
    ///
    /// # Panics
    /// At the first [`Failure`], with its report.
    #[track_caller]
    pub fn run(self, test: impl AsyncFn(TestDb) -> Outcome + Send + Sync + 'static) {
        if let Err(failure) = self.check(test) {
            panic!("{failure}");
        }
    }

    /// As [`run`](Self::run), but returns the first failure instead of panicking.
    ///
    /// ```
    /// # use atomdoc::{bson::doc, prelude::*, testing::*};
    /// // No index is unique on `name`, so two upserts that race can both insert.
    /// let outcome = Explore::new().check(async |db| {
    ///     let tags = db.raw("tags");
    ///     let tag = || tags.update_one(doc! { "name": "a" }, doc! { "$inc": { "n": 1 } }).upsert();
    ///     tokio::try_join!(tag(), tag())?;
    ///     if tags.count(doc! {}).await? == 1 { Ok(()) } else { Err("made twice".into()) }
    /// });
    /// assert!(outcome.unwrap_err().to_string().contains("made twice"));
    /// ```
    ///
    /// # Panics
    /// If `ATOMDOC_SEED` is set to something other than a whole number.
    pub fn check(
        self,
        test: impl AsyncFn(TestDb) -> Outcome + Send + Sync + 'static,
    ) -> Result<(), Failure> {
        let test = Arc::new(test);
        match self.seed.or_else(seed_in_environment) {
            Some(seed) => self.run_once(seed, test),
            None => (0..self.runs).try_for_each(|seed| self.run_once(seed, test.clone())),
        }
    }

    fn run_once(
        &self,
        seed: u64,
        test: Arc<impl AsyncFn(TestDb) -> Outcome + Send + Sync + 'static>,
    ) -> Result<(), Failure> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.expect("cannot start a runtime");
        let start = &self.start.simulator;
        let world = {
            let _inside = runtime.enter();
            start.world.exploring(seed)
        };
        let db = TestDb::of(&start.memory, world);
        let recorder = db.simulator.recorder.clone();
        let (limit, (sender, ended)) = (self.simulated_limit, mpsc::channel());
        // The run has its own thread, since the caller may be in a runtime and the run may block.
        let run = move || {
            let run = || runtime.block_on(async { timeout(limit, test(db)).await });
            let cause = match catch_unwind(AssertUnwindSafe(run)) {
                Ok(Ok(Ok(()))) => None,
                Ok(Ok(Err(error))) => Some(format!("the test returned an error: {error}")),
                Ok(Err(_)) => Some(format!(
                    "deadlock: the test had not ended after {limit:?} of simulated time \
                     (see `Explore::simulated_limit`)"
                )),
                Err(panic) => Some(format!("the test panicked: {}", message(&*panic))),
            };
            drop(runtime);
            _ = sender.send(cause);
        };
        let thread = thread::Builder::new().name(format!("seed {seed}")).stack_size(16 << 20);
        thread.spawn(run).expect("cannot start a thread");
        let cause = ended.recv_timeout(self.real_limit).unwrap_or_else(|_| {
            Some(format!(
                "deadlock: the test had not ended after {:?} of real time; it may block its \
                 thread or loop without waiting (see `Explore::real_limit`)",
                self.real_limit
            ))
        });
        cause.map_or(Ok(()), |cause| Err(Failure { seed, cause, log: recorder.lock().log() }))
    }
}

impl Default for Explore {
    fn default() -> Self {
        Self::new()
    }
}

fn seed_in_environment() -> Option<u64> {
    let text = env::var(SEED).ok().filter(|text| !text.trim().is_empty())?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{SEED} must be a whole number: `{text}`")))
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// A run that failed. It prints its cause, its operations and how to replay it.
#[derive(Clone, PartialEq)]
pub struct Failure {
    seed: u64,
    cause: String,
    log: Log,
}

impl Failure {
    /// The seed that replays it.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Its operations.
    pub fn log(&self) -> &Log {
        &self.log
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 1000;
        let Self { seed, cause, log } = self;
        writeln!(f, "seed {seed} failed: {cause}\n\nOperations, in order:")?;
        let (earlier, shown) = log.split_at(log.len().saturating_sub(SHOWN));
        if !earlier.is_empty() {
            writeln!(f, "  ({} earlier ones are in `Failure::log`)", earlier.len())?;
        }
        shown.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        write!(f, "\nTo replay it, set {SEED}={seed}, or use `Explore::new().seed({seed})`.")
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

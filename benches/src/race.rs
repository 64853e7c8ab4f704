//! Rounds, medians and rows.

use std::{
    fmt,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, try_join_all};
use tokio::runtime::Runtime;

use crate::Result;

/// The runtime that `#[tokio::main]` would give, and the rows that were asked for.
pub struct Bench<'a> {
    pub runtime: Runtime,
    rows: Vec<&'a str>,
}

/// One call. It is given a number that no other call gets.
pub type Work = &'static (dyn Fn(i64) -> BoxFuture<'static, Result<()>> + Sync);

/// Makes a [`Work`] of a block that may use `.await` and `?`.
macro_rules! work {
    (|$number:pat_param| $body:expr) => {
        $crate::race::leak(move |$number: i64| -> futures_util::future::BoxFuture<'static, _> {
            Box::pin(async move {
                std::hint::black_box($body);
                $crate::Result::Ok(())
            })
        }) as $crate::race::Work
    };
}
pub(crate) use work;

/// Lets any number of tasks share a handle without cloning it.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Spreads consecutive numbers over `0..size`, in an order that no cache can predict.
pub fn scatter(number: i64, size: i64) -> i64 {
    fastrand::Rng::with_seed(number as u64).i64(0..size)
}

impl<'a> Bench<'a> {
    pub fn new(rows: Vec<&'a str>) -> Result<Self> {
        Ok(Self { runtime: Runtime::new()?, rows })
    }

    pub fn wants(&self, row: &str) -> bool {
        self.rows.iter().any(|wanted| row.contains(wanted))
    }

    /// Keeps `tasks` tasks busy for about `length`, and gives the seconds that each call took.
    pub fn sustain(&self, work: Work, tasks: usize, length: Duration) -> Result<f64> {
        // Above every id that a section stores beforehand.
        static NEXT: AtomicI64 = AtomicI64::new(1 << 32);
        const NUMBERS_PER_TASK: i64 = 1 << 20;
        let start = Instant::now();
        let task = || async move {
            let (first, mut calls) = (NEXT.fetch_add(NUMBERS_PER_TASK, Relaxed), 0);
            while calls == 0 || (start.elapsed() < length && calls < NUMBERS_PER_TASK) {
                work(first + calls).await?;
                calls += 1;
            }
            Result::Ok(calls)
        };
        let spawned = (0..tasks).map(|_| self.runtime.spawn(task()));
        let calls =
            self.runtime.block_on(try_join_all(spawned))?.into_iter().sum::<Result<i64>>()?;
        Ok(start.elapsed().as_secs_f64() / calls as f64)
    }
}

/// The seconds that each of `calls` calls took, if `run` makes them all.
pub fn timed(calls: i64, run: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    run()?;
    Ok(start.elapsed().as_secs_f64() / calls as f64)
}

pub fn resident_bytes() -> Result<usize> {
    Ok(memory_stats::memory_stats().ok_or("this system does not report memory")?.physical_mem)
}

/// Times each of `N` contenders once a round, and lets another go first each time. One more round
/// warms them up. `time` takes the contender and the round.
pub fn race<const N: usize>(
    rounds: usize,
    mut time: impl FnMut(usize, usize) -> Result<f64>,
) -> Result<[Times; N]> {
    let mut times = [const { Times(Vec::new()) }; N];
    for round in 0..=rounds {
        for contender in (0..N).map(|turn| (turn + round) % N) {
            let seconds = time(contender, round)?;
            times[contender].0.extend((round > 0).then_some(seconds));
        }
    }
    Ok(times)
}

/// One contender's seconds per call, by round. It prints as their median.
pub struct Times(Vec<f64>);

impl Times {
    pub fn median(&self) -> f64 {
        median(self.0.clone())
    }

    /// The median, over the rounds, of how many times as long the other took.
    pub fn speed_over(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(own, other)| other / own).collect())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.median() {
            seconds @ ..1e-3 => (seconds * 1e6, "µs"),
            seconds @ ..1.0 => (seconds * 1e3, "ms"),
            seconds => (seconds, "s"),
        };
        let decimals = usize::from(value < 10.0) + usize::from(value < 100.0);
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// Prints a row of a table: its name, and then its cells.
pub fn row(name: &str, cells: &[&dyn fmt::Display]) {
    let cells = String::from_iter(cells.iter().map(|cell| format!(" {cell:>12}")));
    println!("{name:<42}{cells}");
}

/// Prints two contenders' times, and how many times as fast the first is.
pub fn versus(name: &str, ours: &Times, theirs: &Times) {
    row(name, &[ours, theirs, &format!("{:.2}x", ours.speed_over(theirs))]);
}

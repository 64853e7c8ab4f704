//! Ordered, named migrations that run once each, under a lock.

mod ledger;

use std::{borrow::Cow, collections::HashSet, fmt, pin::pin, time::Duration};

use futures_util::future::{BoxFuture, Either, select};
use ledger::Ledger;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::Instrument;

use crate::{
    database::Database,
    error::{Error, ErrorKind, Result},
};

const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

impl Database {
    /// Starts a list of migrations. Awaiting it runs those that have not run yet, in order, and
    /// gives their names.
    ///
    /// If several processes do this at once, one runs the migrations, and the others wait until it
    /// is done or has died. Those that only waited get an empty list.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let migrations = db.migrations().step("start orders at 1000", async |db| {
    ///     db.counter("orders").advance_to(999).await.map(drop)
    /// });
    /// assert_eq!(migrations.await?.len(), 1);
    /// assert_eq!(db.counter("orders").next().await?, 1000);
    /// # });
    /// ```
    ///
    /// # Errors
    ///
    /// - The error of a migration that fails. It is not recorded, and the later ones do not run.
    /// - [`Schema`](ErrorKind::Schema) if the migrations that have run are not the first ones of
    ///   this list. Nothing runs.
    /// - [`LeaseLost`](ErrorKind::LeaseLost) if this process could not renew its lock. The running
    ///   migration is dropped.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if two migrations have one name, the
    ///   [`lease`](Migrations::lease) is out of range, or the call is inside a transaction.
    pub fn migrations(&self) -> Migrations {
        Migrations {
            database: self.clone(),
            collection: "atomdoc_migrations".into(),
            lease: DEFAULT_LEASE,
            steps: Vec::new(),
        }
    }
}

/// A call of [`Database::migrations`]. Awaiting gives the names of the migrations that it ran.
#[must_use = "a call does nothing until it is awaited"]
pub struct Migrations {
    database: Database,
    collection: Cow<'static, str>,
    lease: Duration,
    steps: Vec<Migration>,
}

struct Migration {
    name: String,
    /// Does nothing until it is polled.
    work: BoxFuture<'static, Result<()>>,
}

impl Migrations {
    /// Adds a migration to the end. Once it has run anywhere, its name and its place must stay.
    ///
    /// A migration that fails or is cut off runs again from its start, so it must be safe to
    /// repeat.
    pub fn step<F>(
        mut self,
        name: impl Into<String>,
        migrate: impl FnOnce(Database) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let database = self.database.clone();
        let work = Box::pin(async move { migrate(database).await });
        self.steps.push(Migration { name: name.into(), work });
        self
    }

    /// Sets how long the lock outlives a runner that has died, from 100 ms to a day. The default
    /// is a minute. A live runner renews it, so a migration may take any time.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Keeps the record and the lock in this collection instead of `atomdoc_migrations`. Lists
    /// that are independent of each other need one each.
    pub fn collection(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { collection: name.into(), ..self }
    }

    /// The names of the migrations that have not run yet. It runs nothing and takes no lock.
    ///
    /// # Errors
    ///
    /// - [`Schema`](ErrorKind::Schema) if the migrations that have run are not the first ones of
    ///   this list.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if two migrations have one name, or the lease is
    ///   out of range.
    pub async fn pending(self) -> Result<Vec<String>> {
        let (ledger, names) = (self.ledger()?, self.names());
        Ok(names[count_done(&names, &ledger.applied().await?)?..].to_vec())
    }

    fn names(&self) -> Vec<String> {
        self.steps.iter().map(|step| step.name.clone()).collect()
    }

    fn ledger(&self) -> Result<Ledger> {
        let mut seen = HashSet::new();
        if let Some(step) = self.steps.iter().find(|step| !seen.insert(&step.name)) {
            return Err(Error::invalid(format!("two migrations are named `{}`", step.name)));
        }
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&self.lease) {
            return Err(Error::invalid("the lease of migrations must be from 100 ms to a day"));
        }
        Ok(Ledger::new(&self.database, &self.collection, self.lease))
    }

    async fn run(self) -> Result<Vec<String>> {
        if self.database.call("", self.database.options).joined.is_some() {
            return Err(Error::invalid(
                "migrations cannot run inside a transaction; start one inside a migration instead",
            ));
        }
        let (ledger, names) = (self.ledger()?, self.names());
        loop {
            if count_done(&names, &ledger.applied().await?)? == names.len() {
                return Ok(Vec::new());
            }
            let mut asked = Instant::now();
            let Some(applied) = ledger.lock().await? else {
                sleep((self.lease / 10).min(LONGEST_PAUSE)).await;
                continue;
            };
            // The first lock creates the collection, which can use up much of a lease.
            if asked.elapsed() > self.lease / 4 {
                asked = Instant::now();
                if !ledger.renew().await? {
                    continue;
                }
            }
            let work = async {
                let steps = self.steps.into_iter().skip(count_done(&names, &applied)?);
                run_steps(&ledger, steps).await
            };
            // `keep` is polled first, so that a runner which wakes up after its lease has ended
            // stops before it does any more work.
            let outcome = match select(pin!(keep(&ledger, self.lease, asked)), pin!(work)).await {
                Either::Left((lost, _)) => return Err(lost),
                Either::Right((outcome, _)) => outcome,
            };
            // If this fails, the lease runs out by itself.
            let _ = timeout_at(Instant::now() + self.lease, ledger.unlock()).await;
            return outcome;
        }
    }
}

/// How many of the declared migrations have run. Those that a newer version added do no harm.
fn count_done(declared: &[String], applied: &[String]) -> Result<usize> {
    match declared.iter().zip(applied).position(|(declared, applied)| declared != applied) {
        None => Ok(declared.len().min(applied.len())),
        Some(at) => {
            let message = format!(
                "migration {} is `{}`, but `{}` ran in its place; once migrations have run, keep \
                 their names and their order, and add new ones at the end",
                at + 1,
                declared[at],
                applied[at]
            );
            Err(Error::new(ErrorKind::Schema, message))
        }
    }
}

async fn run_steps(ledger: &Ledger, steps: impl Iterator<Item = Migration>) -> Result<Vec<String>> {
    let mut done = Vec::new();
    for Migration { name, work } in steps {
        let span = tracing::info_span!(target: "atomdoc", "migration", migration.name = name);
        let in_step = |error: Error| error.context(&format!("the migration `{name}`"));
        work.instrument(span).await.map_err(in_step)?;
        if !ledger.record(&name).await.map_err(in_step)? {
            return Err(lease_lost());
        }
        done.push(name);
    }
    Ok(done)
}

/// Renews the lease, and returns once it may be lost.
///
/// The server counts a lease from when it gets the request. Counting from when it was sent, this
/// process gives up before another can take over, without comparing any two clocks.
async fn keep(ledger: &Ledger, lease: Duration, mut granted: Instant) -> Error {
    let mut next = granted + lease / 4;
    loop {
        let end = granted + lease;
        sleep_until(next.min(end)).await;
        let asked = Instant::now();
        if asked >= end {
            return lease_lost();
        }
        match timeout_at(end, ledger.renew()).await {
            Ok(Ok(true)) => (granted, next) = (asked, asked + lease / 4),
            Ok(Err(_)) => next = Instant::now() + lease / 10,
            Ok(Ok(false)) | Err(_) => return lease_lost(),
        }
    }
}

fn lease_lost() -> Error {
    let message = "this process lost the lock on migrations, and stopped the one it was running";
    Error::new(ErrorKind::LeaseLost, message)
}

impl IntoFuture for Migrations {
    type Output = Result<Vec<String>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Migrations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Migrations").field("steps", &self.names()).finish_non_exhaustive()
    }
}

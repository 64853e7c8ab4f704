use std::{
    any::Any,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use atomdoc::{
    Error, Result,
    action::Migrations,
    backend::{Backend, Environment, Reply, Request, System, Transaction, async_trait},
    bson::{Document, doc},
    memory::Memory,
    prelude::*,
};
use tokio::{sync::oneshot, task::JoinHandle, time::sleep};

use crate::support::{fails, in_parallel};

const SHORT: Duration = Duration::from_secs(3);
const LONG: Duration = Duration::from_secs(3600);

/// Migrations that each write their name to a log.
fn logging(db: &Database, names: &[&'static str]) -> Migrations {
    names.iter().fold(db.migrations(), |list, &name| list.step(name, move |db| note(db, name)))
}

async fn note(db: Database, name: &str) -> Result<()> {
    let number = db.counter("log").next().await?;
    db.raw("log").insert_one(doc! { "_id": number, "name": name }).await.map(drop)
}

async fn log(db: &Database) -> Result<Vec<String>> {
    let entries = db.raw("log").find(doc! {}).sort(doc! { "_id": 1 }).await?;
    Ok(entries.iter().map(|entry| entry.get_str("name").unwrap().to_owned()).collect())
}

async fn record(db: &Database) -> Result<Document> {
    db.raw("atomdoc_migrations").find_one(doc! { "_id": "migrations" }).required().await
}

/// Spawns a runner, and returns once it is inside its migration "slow", which ends when told to.
async fn stalled(list: Migrations) -> (JoinHandle<Result<Vec<String>>>, oneshot::Sender<()>) {
    let ((started, has_started), (finish, finished)) = (oneshot::channel(), oneshot::channel());
    let list = list.step("slow", async move |_| {
        started.send(()).unwrap();
        if finished.await.is_err() { pending().await } else { Ok(()) }
    });
    let runner = tokio::spawn(list.into_future());
    has_started.await.unwrap();
    (runner, finish)
}

/// One process's view of a database, with a clock of its own and a link that can be cut.
struct Process {
    database: Arc<dyn Backend>,
    clock: Clock,
    is_cut: Arc<AtomicBool>,
}

/// The system's clock, this many milliseconds ahead.
struct Clock(AtomicI64);

impl Environment for Clock {
    fn now(&self) -> DateTime {
        System.now().saturating_add_millis(self.0.load(SeqCst))
    }

    fn new_id(&self) -> ObjectId {
        System.new_id()
    }

    fn random(&self) -> u64 {
        System.random()
    }
}

#[async_trait]
impl Backend for Process {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        if self.is_cut.load(SeqCst) {
            return Err(Error::new(ErrorKind::Connection, "the link is cut"));
        }
        self.database.execute(request).await
    }

    fn name(&self) -> &str {
        self.database.name()
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        self.database.owns(transaction)
    }

    fn environment(&self) -> &dyn Environment {
        &self.clock
    }

    fn native(&self) -> &dyn Any {
        self.database.native()
    }
}

fn process(db: &Database, hours_ahead: i64) -> (Database, Arc<AtomicBool>) {
    let (clock, is_cut) = (Clock((hours_ahead * 3_600_000).into()), Arc::<AtomicBool>::default());
    (
        Database::new(Process { database: db.backend().clone(), clock, is_cut: is_cut.clone() }),
        is_cut,
    )
}

#[atomdoc::test]
async fn each_runs_once_and_in_order(db: Database) -> Result<()> {
    assert!(db.migrations().await?.is_empty());
    assert_eq!(logging(&db, &["b", "$a"]).pending().await?, ["b", "$a"]);
    assert_eq!(logging(&db, &["b", "$a"]).await?, ["b", "$a"]);
    assert_eq!(logging(&db, &["b", "$a", "c"]).pending().await?, ["c"]);
    assert_eq!(logging(&db, &["b", "$a", "c"]).await?, ["c"]);
    assert!(logging(&db, &["b", "$a", "c"]).await?.is_empty());
    assert!(logging(&db, &["b"]).await?.is_empty(), "an older version must still start");
    assert_eq!(logging(&db, &["x"]).collection("plugin_migrations").await?, ["x"]);
    assert_eq!(log(&db).await?, ["b", "$a", "c", "x"]);

    let record = record(&db).await?;
    assert_eq!(record.keys().collect::<Vec<_>>(), ["_id", "applied"]);
    let second = record.get_array("applied").unwrap()[1].as_document().unwrap();
    assert_eq!(second, &doc! { "name": "$a", "at": second.get_datetime("at").unwrap() });
    Ok(())
}

#[atomdoc::test]
async fn a_bad_list_is_refused_before_anything_runs(db: Database) -> Result<()> {
    let error = fails(logging(&db, &["a", "b", "a"]).await, ErrorKind::InvalidInput);
    assert_eq!(error.to_string(), "two migrations are named `a`");
    for lease in [Duration::ZERO, Duration::MAX] {
        fails(logging(&db, &["a"]).lease(lease).await, ErrorKind::InvalidInput);
    }
    logging(&db, &["a", "b"]).await?;
    for names in [&["a", "new", "b"][..], &["b", "a"], &["a", "renamed"], &["b"]] {
        fails(logging(&db, names).pending().await, ErrorKind::Schema);
        fails(logging(&db, names).await, ErrorKind::Schema);
    }
    let error = fails(logging(&db, &["a", "new", "b"]).await, ErrorKind::Schema);
    assert!(error.to_string().starts_with("migration 2 is `new`, but `b` ran in its place"));
    assert_eq!(log(&db).await?, ["a", "b"]);
    Ok(())
}

#[atomdoc::test]
async fn racing_runners_share_the_work_whatever_their_clocks_say(db: Database) -> Result<()> {
    let ran = in_parallel(12, |number| {
        let (db, _) = process(&db, number as i64 * 5 - 30);
        async move {
            let ran = logging(&db, &["a", "b", "c"]).await.unwrap();
            assert_eq!(log(&db).await.unwrap(), ["a", "b", "c"], "it returned too early");
            ran
        }
    });
    assert_eq!(ran.await.concat(), ["a", "b", "c"]);
    Ok(())
}

#[atomdoc::test]
async fn a_failure_frees_the_lock_and_runs_again(db: Database) -> Result<()> {
    let failing = logging(&db, &["a"]).lease(LONG).step("b", async |db| {
        note(db.clone(), "half of b").await?;
        db.raw("log").insert_one(doc! { "_id": 1 }).await.map(drop)
    });
    let error = fails(failing.step("c", |db| note(db, "c")).await, ErrorKind::DuplicateKey);
    assert!(error.to_string().starts_with("the migration `b`: "));
    assert_eq!(logging(&db, &["a", "b", "c"]).await?, ["b", "c"]);
    assert_eq!(log(&db).await?, ["a", "half of b", "b", "c"]);
    Ok(())
}

#[atomdoc::test]
async fn a_dead_runners_lease_is_taken_over(db: Database) -> Result<()> {
    let (runner, _) = stalled(logging(&process(&db, 48).0, &["a"]).lease(SHORT)).await;
    runner.abort();
    assert!(runner.await.unwrap_err().is_cancelled());
    let until = *record(&db).await?.get_document("lock").unwrap().get_datetime("until").unwrap();
    assert_eq!(logging(&db, &["a", "slow", "c"]).await?, ["slow", "c"]);
    let record = record(&db).await?;
    let slow = record.get_array("applied").unwrap()[1].as_document().unwrap();
    assert!(*slow.get_datetime("at").unwrap() >= until);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_live_runner_keeps_its_lease_for_as_long_as_it_needs() -> Result<()> {
    let clock = Arc::new(Clock(0.into()));
    let db = Database::new(Memory::with_environment(clock.clone()));
    let (link, is_cut) = process(&db, 0);
    let (runner, finish) = stalled(link.migrations()).await;
    let waiter = tokio::spawn(logging(&db, &["slow"]).into_future());
    for second in 0..600 {
        // Failed renewals are tried again within the lease.
        is_cut.store((100..130).contains(&second), SeqCst);
        clock.0.fetch_add(1000, SeqCst);
        sleep(Duration::from_secs(1)).await;
    }
    assert!(!waiter.is_finished());
    finish.send(()).unwrap();
    assert_eq!(runner.await.unwrap()?, ["slow"]);
    assert!(waiter.await.unwrap()?.is_empty());
    Ok(())
}

#[atomdoc::test]
async fn a_runner_that_cannot_renew_stops(db: Database) -> Result<()> {
    let (link, is_cut) = process(&db, 0);
    let (runner, finish) = stalled(link.migrations().lease(SHORT)).await;
    is_cut.store(true, SeqCst);
    fails(runner.await.unwrap(), ErrorKind::LeaseLost);
    assert!(finish.is_closed(), "its migration must have been dropped");
    assert_eq!(logging(&db, &["slow"]).await?, ["slow"]);
    Ok(())
}

#[atomdoc::test]
async fn a_runner_that_was_overtaken_records_nothing(db: Database) -> Result<()> {
    let (first, finish_first) = stalled(db.migrations().lease(LONG)).await;
    let expire = doc! { "$set": { "lock.until": DateTime::from_millis(0) } };
    db.raw("atomdoc_migrations").update_one(doc! {}, expire).await?;
    let (second, finish_second) = stalled(db.migrations().lease(LONG)).await;
    let held = record(&db).await?;

    finish_first.send(()).unwrap();
    fails(first.await.unwrap(), ErrorKind::LeaseLost);
    assert_eq!(record(&db).await?, held);
    finish_second.send(()).unwrap();
    assert_eq!(second.await.unwrap()?, ["slow"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn in_memory_a_lease_ends_by_the_environments_clock() -> Result<()> {
    let clock = Arc::new(Clock(0.into()));
    let db = Database::new(Memory::with_environment(clock.clone()));
    let (first, _finish) = stalled(db.migrations().lease(LONG)).await;
    clock.0.store(3_600_000, SeqCst);
    assert_eq!(logging(&db, &["slow"]).await?, ["slow"]);
    // Its next renewal tells it.
    fails(first.await.unwrap(), ErrorKind::LeaseLost);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_transactions_go_inside_a_migration_not_around_it(db: Database) -> Result<()> {
    fails(db.transaction(async || logging(&db, &["a"]).await).await, ErrorKind::InvalidInput);
    let list = logging(&db, &["a"])
        .step("b", async |db| db.transaction(async || note(db.clone(), "b").await).await);
    assert_eq!(list.await?, ["a", "b"]);
    assert_eq!(log(&db).await?, ["a", "b"]);
    Ok(())
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs a server"]
async fn own_server_with_read_write_only_survives_a_killed_process() -> Result<()> {
    use std::process::{Command, Stdio};

    // The test runs itself as the process to kill.
    const CHILD: &str = "ATOMDOC_TEST_MIGRATING_CHILD";
    if let Ok(url) = std::env::var(CHILD) {
        let db = atomdoc::connect(&url).await?;
        let list = logging(&db, &["a"]).lease(SHORT).step("b", async |db| {
            note(db, "half of b").await?;
            sleep(Duration::from_secs(60)).await;
            Ok(())
        });
        return list.await.map(drop);
    }
    let cluster = atomdoc_servers::Cluster::with_user("ada", "secret", "shop");
    let url = format!("mongodb://ada:secret@{}/shop?authSource=admin", cluster.hosts());
    let db = atomdoc::connect(&url).await?;
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "own_server_with_read_write_only_survives_a_killed_process"])
        .env(CHILD, &url)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    while log(&db).await.unwrap().len() < 2 {
        assert!(child.try_wait().unwrap().is_none(), "the other process ended early");
        sleep(Duration::from_millis(20)).await;
    }
    let waiter = tokio::spawn(logging(&db, &["a", "b"]).into_future());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(waiter.await.unwrap()?, ["b"]);
    assert_eq!(log(&db).await?, ["a", "half of b", "b"]);
    Ok(())
}

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use atomdoc::{
    Result,
    bson::doc,
    prelude::*,
    testing::{Explore, Failure, Fault, Outcome, TestDb, explore},
};
use tokio::time::sleep;

use crate::{
    support::in_parallel,
    transactions::{add, balances, open_accounts, transfer},
};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "pages")]
struct Page {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    path: String,
    text: String,
    #[document(version)]
    version: i64,
    #[document(updated_at)]
    updated_at: DateTime,
}

/// Uses ids, time, jitter, faults, tasks and transactions, and then fails to show its trace.
async fn busy(db: TestDb) -> Outcome {
    let (accounts, pages) = (open_accounts(&db).await?, db.repository::<Page>().await?);
    db.inject(Fault::conflict().chance(0.2));
    let tasks = in_parallel(4, |task| {
        let (accounts, pages) = (accounts.clone(), pages.clone());
        async move {
            pages.upsert(Page::by_path("/"), Page::update().set(Page::TEXT, "")).await?;
            tokio::try_join!(
                transfer(&accounts, task as i32, 0, 5),
                pages.modify(Page::by_path("/"), |page| page.text.push('x')).into_future(),
                add(&accounts, 0, 1),
            )
        }
    });
    tasks.await.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    Err(format!("{:?} {}", pages.find(Filter::all()).await?, db.new_id()).into())
}

#[test]
fn the_same_seed_gives_the_same_trace_and_another_seed_another() {
    let trace = |seed| Explore::new().seed(seed).check(busy).unwrap_err();
    let traces: Vec<Failure> = (0..10).map(trace).collect();
    for (seed, first) in (0..).zip(&traces) {
        assert!(first.to_string().contains("Page { id: ObjectId("), "{first}");
        assert_eq!(*first, trace(seed));
        assert_eq!(traces.iter().filter(|other| other.log() == first.log()).count(), 1);
    }
}

#[test]
fn a_panic_is_reported_with_its_seed_its_operations_and_the_way_to_replay_it() {
    async fn overtaken(db: TestDb) -> Outcome {
        let things = db.raw("things");
        let late = async {
            sleep(Duration::from_millis(20)).await;
            things.count(doc! {}).await
        };
        let (_, count) =
            tokio::try_join!(things.insert_one(doc! { "_id": 1 }).into_future(), late)?;
        assert!(count == 1, "the insert was overtaken");
        Ok(())
    }
    let failure = Explore::new().check(overtaken).unwrap_err();
    let (seed, report) = (failure.seed(), failure.to_string());
    let lines: Vec<_> = report.lines().collect();
    assert_eq!(
        lines[0],
        format!("seed {seed} failed: the test panicked: the insert was overtaken")
    );
    assert!(lines[3].ends_with("ms  count things {} -> 0"), "{report}");
    assert!(lines[4].ends_with(r#"ms  insert things { "_id": 1 } -> inserted 1"#), "{report}");
    assert!(lines[6].contains(&format!("ATOMDOC_SEED={seed}")), "{report}");
    assert_eq!(Explore::new().seed(seed).check(overtaken), Err(failure));
}

#[test]
#[should_panic(expected = "seed 0 failed: the test returned an error: no document matched")]
fn an_error_fails_the_test() {
    explore(async |db| Ok(db.raw("things").find_one(doc! {}).required().await.map(drop)?));
}

#[test]
fn a_deadlock_is_reported() {
    let failure = Explore::new().check(async |db| {
        let locks = [tokio::sync::Mutex::new(()), tokio::sync::Mutex::new(())];
        let both = async |first: usize| {
            let _first = locks[first].lock().await;
            db.counter("turns").next().await?;
            drop(locks[1 - first].lock().await);
            Result::<()>::Ok(())
        };
        Ok(tokio::try_join!(both(0), both(1)).map(drop)?)
    });
    let failure = failure.unwrap_err();
    assert!(failure.to_string().contains("deadlock") && failure.log().len() == 2, "{failure}");
}

#[test]
fn a_blocked_thread_is_reported() {
    let (_release, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let failure = Explore::new()
        .real_limit(Duration::from_millis(100))
        .check(async move |_| Ok(blocked.lock().unwrap().recv()?));
    assert!(failure.unwrap_err().to_string().contains("of real time"));
}

#[test]
fn a_transaction_that_waits_for_a_write_that_waits_for_it_fails_in_simulated_time() {
    let failure = Explore::new().check(async |db| {
        let accounts = open_accounts(&db).await?;
        let body = async || {
            add(&accounts, 0, 1).await?;
            let outside = accounts.clone();
            tokio::spawn(async move { add(&outside, 0, 1).await }).await.unwrap()
        };
        Ok(db.transaction(body).await?)
    });
    let report = failure.unwrap_err().to_string();
    assert!(report.contains("(code 251)") && report.contains("(began at "), "{report}");
}

#[tokio::test]
async fn each_run_starts_from_its_own_fork_even_inside_a_runtime() -> Result<()> {
    let seeded = TestDb::new();
    let accounts = open_accounts(&seeded).await?;
    let runs = Arc::new(Mutex::new(0));
    let counted = runs.clone();
    Explore::new().runs(7).starting_from(&seeded).run(async move |db| {
        let accounts = db.repository::<crate::transactions::Account>().await?;
        transfer(&accounts, 0, 1, 100).await?;
        let before = db.clock().now();
        sleep(Duration::from_secs(300)).await;
        assert_eq!(db.clock().now().saturating_duration_since(before), Duration::from_secs(300));
        *counted.lock().unwrap() += 1;
        Ok(())
    });
    assert_eq!(*runs.lock().unwrap(), 7);
    assert_eq!(balances(&accounts).await?, [100; 4]);
    Ok(())
}

//! Many calls change the same few documents, and each gets what it would in some serial order.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use atomdoc::{Error, Result, prelude::*};
use futures_util::{
    FutureExt,
    future::{join_all, try_join_all},
};

use crate::support::in_parallel;

#[derive(Debug, Default, Serialize, Deserialize, Document)]
#[document(collection = "stocks")]
#[document(invariant(fits_shelf = Self::SHELVED.lte(70)))]
#[document(invariant(not_unlucky = Self::ROW.ne(13)))]
struct Stock {
    #[serde(rename = "_id")]
    id: i32,
    note: String,
    #[document(inc)]
    count: i32,
    #[document(inc)]
    large: i64,
    #[document(inc)]
    shelved: i64,
    #[document(inc)]
    row: i64,
    #[document(inc, unique)]
    slot: i64,
    #[document(version)]
    version: i64,
}

async fn stocks(db: &Database, all: impl IntoIterator<Item = Stock>) -> Result<Repository<Stock>> {
    let stocks = db.repository::<Stock>().await?;
    stocks.insert_many(all).await?;
    Ok(stocks)
}

fn stock(id: i32) -> Stock {
    Stock { id, slot: i64::from(id) * 20, ..Stock::default() }
}

async fn stored(stocks: &Repository<Stock>, id: i32) -> Result<Stock> {
    stocks.get(Stock::by_id(id)).required().await
}

/// Starts a hundred updates of the first stock at once, and gives how many were applied. All others
/// must fail with this kind.
async fn applied(
    stocks: &Repository<Stock>,
    update: impl Fn(i32) -> Update<Stock>,
    refusal: ErrorKind,
) -> usize {
    let calls = (0..100).map(|at| stocks.update_one(Stock::by_id(0), update(at)).into_future());
    let outcomes = join_all(calls).await;
    for outcome in &outcomes {
        match outcome {
            Ok(report) => assert_eq!((report.matched, report.modified), (1, 1)),
            Err(error) => assert_eq!(error.kind(), refusal, "{error}"),
        }
    }
    outcomes.iter().flatten().count()
}

#[atomdoc::test]
async fn increments_of_both_signs_add_up_and_each_raises_the_version(db: Database) -> Result<()> {
    let stocks = stocks(&db, [stock(0)]).await?;
    let update =
        |at: i32| Stock::update().inc(Stock::COUNT, at - 30).inc(Stock::LARGE, 2).dynamic();
    assert_eq!(applied(&stocks, update, ErrorKind::Server).await, 100);
    let Stock { count, large, version, .. } = stored(&stocks, 0).await?;
    assert_eq!((count, large, version), ((-30..70).sum(), 200, 100));

    let missing = || stocks.update_one(Stock::by_id(9), update(1)).into_future();
    assert!(try_join_all((0..20).map(|_| missing())).await?.iter().all(|it| it.matched == 0));
    Ok(())
}

#[atomdoc::test]
async fn every_increment_that_fits_is_applied_and_no_other(db: Database) -> Result<()> {
    let first = Stock { count: 61, large: i64::MAX - 40, ..stock(0) };
    let stocks = stocks(&db, [first, Stock { count: i32::MIN + 9, ..stock(1) }]).await?;
    let update = Stock::update;
    let unmet = ErrorKind::PreconditionFailed;
    assert_eq!(applied(&stocks, |_| update().dec(Stock::COUNT, 2).dynamic(), unmet).await, 30);
    let large = 1 << 22;
    stocks.update_one(Stock::by_id(0), update().inc(Stock::COUNT, i32::MAX - 50 * large)).await?;
    assert_eq!(applied(&stocks, |_| update().inc(Stock::COUNT, large).dynamic(), unmet).await, 49);
    let overflows = |_| update().inc(Stock::LARGE, 1).dynamic();
    assert_eq!(applied(&stocks, overflows, ErrorKind::Server).await, 40);
    let shelves = |_| update().inc(Stock::SHELVED, 1).dynamic();
    assert_eq!(applied(&stocks, shelves, ErrorKind::Invariant).await, 70);
    let Stock { count, large: sum, shelved, version, .. } = stored(&stocks, 0).await?;
    assert_eq!((count, sum, shelved, version), (i32::MAX - large + 1, i64::MAX, 70, 190));

    let fall = || stocks.update_one(Stock::by_id(1), update().inc(Stock::COUNT, -1)).into_future();
    assert_eq!(join_all((0..40).map(|_| fall())).await.iter().flatten().count(), 9);
    Ok(())
}

#[atomdoc::test]
async fn no_increment_steps_over_a_value_that_is_refused(db: Database) -> Result<()> {
    let stocks = stocks(&db, [stock(0), stock(1)]).await?;
    let row = |_| Stock::update().inc(Stock::ROW, 1).dynamic();
    assert_eq!(applied(&stocks, row, ErrorKind::Invariant).await, 12);
    let slot = |_| Stock::update().inc(Stock::SLOT, 1).dynamic();
    assert_eq!(applied(&stocks, slot, ErrorKind::DuplicateKey).await, 19);
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "hits")]
struct Hits {
    #[document(unique, set_on_insert)]
    day: String,
    #[document(inc)]
    count: u32,
    #[document(updated_at)]
    updated_at: DateTime,
}

#[atomdoc::test]
async fn one_of_many_upserts_inserts(db: Database) -> Result<()> {
    let (hits, start) = (db.repository::<Hits>().await?, db.now());
    let hit = |at: usize| {
        hits.upsert(Hits::by_day(["mon", "tue"][at % 2]), Hits::update().inc(Hits::COUNT, 1u32))
    };
    let mut inserted = 0;
    for _ in 0..3 {
        let reports = try_join_all((0..60).map(|at| hit(at).into_future())).await?;
        inserted += reports.iter().filter(|report| !report.modified).count();
    }
    let days = hits.find(Filter::all()).await?;
    assert_eq!((inserted, days.len()), (2, 2));
    assert!(days.iter().all(|day| day.count == 90 && day.updated_at >= start));
    Ok(())
}

#[derive(Debug, Default, Serialize, Deserialize, Document)]
#[document(collection = "drafts")]
struct Draft {
    #[serde(rename = "_id")]
    id: i32,
    #[document(version)]
    version: i64,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[atomdoc::test]
async fn one_of_many_soft_deletes_marks(db: Database) -> Result<()> {
    let drafts = db.repository::<Draft>().await?;
    for id in 0..5 {
        drafts.insert_one(&Draft { id, ..Draft::default() }).await?;
        try_join_all((0..30).map(|_| drafts.delete_one(Draft::by_id(id)).into_future())).await?;
        assert_eq!(drafts.with_deleted().get(Draft::by_id(id)).required().await?.version, 1);
    }
    Ok(())
}

#[atomdoc::test]
async fn modifications_queue_instead_of_colliding(db: Database) -> Result<()> {
    let (stocks, runs) = (&stocks(&db, [stock(0)]).await?, &AtomicUsize::new(0));
    let append = |note: &mut Stock| {
        runs.fetch_add(1, Relaxed);
        note.note.push('x');
    };
    try_join_all((0..40).map(|_| stocks.modify(Stock::by_id(0), append).into_future())).await?;
    assert_eq!(stored(stocks, 0).await?.note.len(), 40);
    assert!(runs.load(Relaxed) <= 3 * 40, "{runs:?} runs");
    Ok(())
}

#[atomdoc::test]
async fn a_queued_modification_decides_on_what_is_stored(db: Database) -> Result<()> {
    let stocks = &stocks(&db, [stock(0)]).await?;
    let modify = |at: i32| {
        let change = move |stock: &mut Stock| match at % 4 {
            0 => Err(Error::new(ErrorKind::InvalidInput, "refused")),
            1 => Ok(()),
            _ => {
                stock.note.push('x');
                Ok(())
            }
        };
        stocks.modify(Stock::by_id(0), change).into_future()
    };
    let caller = async |at| {
        for round in 0..4 {
            // An update passes the queue by, and so outdates what its calls hand on.
            let add = Stock::update().inc(Stock::COUNT, 1);
            let added = stocks.find_one_and_update(Stock::by_id(0), add).await?.unwrap();
            match modify(at + round).await {
                Ok(stock) => assert!(stock.count >= added.count),
                Err(error) => {
                    assert_eq!((error.kind(), (at + round) % 4), (ErrorKind::InvalidInput, 0))
                }
            }
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..16).map(caller)).await?;
    let Stock { note, count, version, .. } = stored(stocks, 0).await?;
    assert_eq!((note.len(), count, version), (32, 64, 96));
    Ok(())
}

#[atomdoc::test]
async fn a_queued_modification_sees_its_callers_earlier_writes(db: Database) -> Result<()> {
    let stocks = &stocks(&db, [stock(0)]).await?;
    let caller = async || {
        for _ in 0..20 {
            let add = Stock::update().inc(Stock::COUNT, 1);
            let added = stocks.find_one_and_update(Stock::by_id(0), add).await?.unwrap();
            let change = |stock: &mut Stock| {
                assert!(stock.count >= added.count);
                stock.note.push('x');
            };
            stocks.modify(Stock::by_id(0), change).await?;
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..4).map(|_| caller())).await?;
    assert_eq!(stored(stocks, 0).await?.note.len(), 80);
    Ok(())
}

#[atomdoc::test]
async fn a_modification_that_is_no_longer_polled_holds_up_no_other(db: Database) -> Result<()> {
    let (stocks, runs) = (&stocks(&db, [stock(0)]).await?, &AtomicUsize::new(0));
    let modify = || {
        let append = |stock: &mut Stock| {
            runs.fetch_add(1, Relaxed);
            stock.note.push('x');
        };
        stocks.modify(Stock::by_id(0), append).into_future()
    };
    // Once a closure has run again, its call has the turn and others wait behind it.
    let mut abandoned = join_all((0..20).map(|_| modify()));
    while runs.load(Relaxed) <= 20 && (&mut abandoned).now_or_never().is_none() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    for _ in 0..3 {
        modify().await?;
    }
    drop(abandoned);
    let Stock { note, version, .. } = stored(stocks, 0).await?;
    assert!(note.len() >= 4 && note.len() as i64 == version);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_transfers_among_few_accounts_each_commit_once(db: Database) -> Result<()> {
    let stocks = stocks(&db, (0..4).map(|id| Stock { count: 100, ..stock(id) })).await?;
    let transfers = in_parallel(24, |task| {
        let (db, stocks) = (db.clone(), stocks.clone());
        let (from, to) = (task as i32 % 4, (task as i32 % 4 + 1 + task as i32 / 4 % 3) % 4);
        async move {
            for _ in 0..3 {
                let stocks = stocks.clone();
                db.transaction(async move || {
                    let take = Stock::update().dec(Stock::COUNT, from + 1);
                    stocks.update_one(Stock::by_id(from), take).await?;
                    // A conflict ends the attempt, whatever the body makes of it.
                    let give = Stock::update().inc(Stock::COUNT, from + 1);
                    _ = stocks.update_one(Stock::by_id(to), give).await;
                    Ok::<_, Error>(())
                })
                .await?;
            }
            Ok::<_, Error>(())
        }
    });
    transfers.await.into_iter().collect::<Result<()>>()?;
    for id in 0..4 {
        let Stock { count, version, .. } = stored(&stocks, id).await?;
        assert_eq!((count, version), (100 - 18 * (id + 1) + 6 * (10 - (id + 1)), 36));
    }
    Ok(())
}

/// However long a task has had the engine to itself.
#[tokio::test(flavor = "multi_thread")]
async fn a_lost_update_shows_in_plain_memory() -> Result<()> {
    let race = async {
        let stocks = stocks(&atomdoc::connect("memory://").await?, [stock(0)]).await?;
        let append = async || {
            let note = stored(&stocks, 0).await?.note + "x";
            stocks.update_one(Stock::by_id(0), Stock::update().set(Stock::NOTE, note)).await
        };
        for round in 1..=5 {
            for _ in 0..300 {
                stored(&stocks, 0).await?;
            }
            tokio::try_join!(append(), append())?;
            assert_eq!(stored(&stocks, 0).await?.note.len(), round);
        }
        Ok(())
    };
    tokio::spawn(race).await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_loop_of_calls_in_memory_lets_other_tasks_run() -> Result<()> {
    let stocks = stocks(&atomdoc::connect("memory://").await?, [stock(0)]).await?;
    let wait = async move {
        for _ in 0..1_000 {
            stored(&stocks, 0).await?;
        }
        let other = tokio::spawn(async {});
        while !other.is_finished() {
            stored(&stocks, 0).await?;
        }
        Ok(())
    };
    tokio::spawn(wait).await.unwrap()
}

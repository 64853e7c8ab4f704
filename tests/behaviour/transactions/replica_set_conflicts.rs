//! The server's conflict rules, one test each.

use std::time::Duration;

use atomdoc::{Raw, Result, action::RawWrite, bson::doc, prelude::*, testing::TestDb};

use super::{Held, assert_transient, unblocked, waiting};
use crate::support::fails;

const CELLS: &str = "cells";

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "cells")]
struct Cell {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    key: i32,
    n: i32,
}

/// Two cells, 1 and 2, whose keys are their ids and whose `n` is 0.
async fn cells(db: &Database) -> Result<Raw> {
    let cells = db.repository::<Cell>().await?;
    cells.insert_many([1, 2].map(|id| Cell { id, key: id, n: 0 })).await?;
    Ok(cells.raw())
}

fn set(cells: &Raw, id: i32, n: i32) -> RawWrite {
    cells.update_one(doc! { "_id": id }, doc! { "$set": { "n": n } })
}

fn insert(cells: &Raw, id: i32, key: i32) -> RawWrite {
    cells.insert_one(doc! { "_id": id, "key": key, "n": 0 })
}

async fn n(cells: &Raw, id: i32) -> Result<i32> {
    Ok(cells.find_one(doc! { "_id": id }).required().await?.get_i32("n").unwrap())
}

/// A transaction that has taken its snapshot.
async fn started(db: &Database) -> Result<Held> {
    let held = Held::begin(db).await?;
    n(&held.raw(CELLS), 2).await?;
    Ok(held)
}

/// A transaction that has set cell 1 to 10.
async fn holding(db: &Database) -> Result<Held> {
    let held = Held::begin(db).await?;
    set(&held.raw(CELLS), 1, 10).await?;
    Ok(held)
}

#[atomdoc::test]
async fn the_first_operation_takes_the_snapshot_of_every_collection(db: Database) -> Result<()> {
    let (cells, others) = (cells(&db).await?, db.raw("others"));
    insert(&others, 1, 1).await?;
    let held = Held::begin(&db).await?;
    set(&cells, 1, 1).await?;
    assert_eq!(n(&held.raw(CELLS), 1).await?, 1);
    set(&cells, 1, 2).await?;
    set(&others, 1, 2).await?;
    assert_eq!((n(&held.raw(CELLS), 1).await?, n(&held.raw("others"), 1).await?), (1, 0));
    held.commit().await
}

#[atomdoc::test]
async fn the_second_writer_fails_whatever_its_age(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let (older, first) = (started(&db).await?, holding(&db).await?);
    assert_transient(set(&older.raw(CELLS), 1, 20).await, 112);
    assert_transient(set(&Held::begin(&db).await?.raw(CELLS), 1, 30).await, 112);
    first.commit().await?;
    assert_eq!(n(&cells, 1).await?, 10);
    Ok(())
}

#[atomdoc::test]
async fn a_document_changed_back_or_deleted_since_the_snapshot_conflicts(
    db: Database,
) -> Result<()> {
    let cells = cells(&db).await?;
    let (first, second) = (started(&db).await?, started(&db).await?);
    set(&cells, 1, 5).await?;
    set(&cells, 1, 0).await?;
    cells.delete_one(doc! { "_id": 2 }).await?;
    assert_transient(set(&first.raw(CELLS), 1, 7).await, 112);
    assert_transient(set(&second.raw(CELLS), 2, 7).await, 112);
    Ok(())
}

#[atomdoc::test]
async fn an_update_that_changes_nothing_takes_no_lock_and_meets_none(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let idle = Held::begin(&db).await?;
    set(&idle.raw(CELLS), 1, 0).await?;
    let writer = holding(&db).await?;
    assert_eq!(set(&idle.raw(CELLS), 1, 0).await?.matched, 1);
    writer.commit().await?;
    idle.commit().await?;
    assert_eq!(n(&cells, 1).await?, 10);
    Ok(())
}

#[atomdoc::test]
async fn a_plain_write_waits_and_then_tests_its_filter_again(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let if_zero = || cells.update_one(doc! { "_id": 1, "n": 0 }, doc! { "$inc": { "n": 1 } });
    let held = holding(&db).await?;
    let write = waiting(if_zero()).await;
    held.abort().await?;
    assert_eq!((write.await?.matched, n(&cells, 1).await?), (1, 1));

    set(&cells, 1, 0).await?;
    let held = holding(&db).await?;
    let write = waiting(if_zero()).await;
    held.commit().await?;
    assert_eq!((write.await?.matched, n(&cells, 1).await?), (0, 10));
    Ok(())
}

#[atomdoc::test]
async fn a_waiting_write_that_times_out_is_in_doubt(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let held = holding(&db).await?;
    fails(set(&cells, 1, 5).timeout(Duration::from_millis(100)).await, ErrorKind::OutcomeUnknown);
    held.commit().await
}

#[atomdoc::test]
async fn plain_reads_and_writes_that_change_nothing_do_not_wait(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let held = holding(&db).await?;
    assert_eq!(unblocked(n(&cells, 1)).await?, 0);
    assert_eq!(unblocked(set(&cells, 1, 0)).await?.modified, 0);
    assert_eq!(unblocked(cells.delete_one(doc! { "_id": 1, "n": 10 })).await?.deleted, 0);
    held.commit().await
}

#[atomdoc::test]
async fn a_unique_key_is_held_like_a_document(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let held = Held::begin(&db).await?;
    insert(&held.raw(CELLS), 3, 7).await?;
    assert_transient(insert(&Held::begin(&db).await?.raw(CELLS), 4, 7).await, 112);
    let write = waiting(insert(&cells, 5, 7)).await;
    held.commit().await?;
    fails(write.await, ErrorKind::DuplicateKey);

    let held = Held::begin(&db).await?;
    insert(&held.raw(CELLS), 6, 8).await?;
    let write = waiting(insert(&cells, 7, 8)).await;
    held.abort().await?;
    assert_eq!(write.await?.inserted, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_key_taken_since_the_snapshot_conflicts_and_one_freed_is_a_duplicate(
    db: Database,
) -> Result<()> {
    let cells = cells(&db).await?;
    let (first, second) = (started(&db).await?, started(&db).await?);
    insert(&cells, 3, 7).await?;
    cells.delete_one(doc! { "key": 1 }).await?;
    assert_transient(insert(&first.raw(CELLS), 4, 7).await, 112);
    assert!(!fails(insert(&second.raw(CELLS), 5, 1).await, ErrorKind::DuplicateKey).is_transient());
    Ok(())
}

#[atomdoc::test]
async fn racing_upserts_conflict_on_a_unique_key_and_duplicate_on_any_other(
    db: Database,
) -> Result<()> {
    let cells = cells(&db).await?;
    let upsert = |held: &Held, filter, set| {
        held.raw(CELLS).update_one(filter, doc! { "$set": set }).upsert()
    };
    let (first, second, third) = (started(&db).await?, started(&db).await?, started(&db).await?);
    upsert(&first, doc! { "n": 9 }, doc! { "key": 7 }).await?;
    upsert(&second, doc! { "n": 9 }, doc! { "key": 8 }).await?;
    assert_transient(upsert(&third, doc! { "key": 7 }, doc! { "n": 1 }).await, 112);
    first.commit().await?;
    second.commit().await?;
    assert_eq!(cells.count(doc! { "n": 9 }).await?, 2);
    Ok(())
}

#[atomdoc::test]
async fn any_error_aborts(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    for mistake in ["duplicate", "update", "query"] {
        let held = holding(&db).await?;
        let inside = held.raw(CELLS);
        let error = match mistake {
            "duplicate" => insert(&inside, 3, 2).await.unwrap_err(),
            "update" => inside
                .update_one(doc! { "_id": 2 }, doc! { "$push": { "n": 1 } })
                .await
                .unwrap_err(),
            _ => inside.find(doc! { "n": { "$in": 1 } }).await.unwrap_err(),
        };
        assert!(!error.is_transient(), "{error}");
        assert_transient(n(&inside, 1).await, 251);
        assert_transient(held.commit().await, 251);
        assert_eq!(n(&cells, 1).await?, 0);
    }
    Ok(())
}

#[atomdoc::test]
async fn write_skew_commits(db: Database) -> Result<()> {
    let cells = cells(&db).await?;
    let both = [(1, Held::begin(&db).await?), (2, Held::begin(&db).await?)];
    for (id, held) in &both {
        assert_eq!(held.raw(CELLS).count(doc! { "n": 0 }).await?, 2);
        set(&held.raw(CELLS), *id, 1).await?;
    }
    for (_, held) in both {
        held.commit().await?;
    }
    assert_eq!(cells.count(doc! { "n": 0 }).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn of_two_creators_of_a_collection_the_second_fails_at_its_commit(
    db: Database,
) -> Result<()> {
    cells(&db).await?;
    let (first, second) = (Held::begin(&db).await?, Held::begin(&db).await?);
    insert(&first.raw("new"), 1, 1).await?;
    let racing = insert(&second.raw("new"), 2, 2).await;
    assert_eq!(db.raw("new").count(doc! {}).await?, 0);
    first.commit().await?;
    let is_sharded = std::env::var("ATOMDOC_TEST_TOPOLOGY").is_ok_and(|it| it == "sharded");
    match racing {
        // A shard gives up earlier, while it waits to create the collection.
        Err(_) if is_sharded => assert_transient(racing, 262),
        racing => {
            racing?;
            assert_transient(second.commit().await, 112);
        }
    }
    assert_eq!(db.raw("new").count(doc! {}).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn an_index_build_waits_and_keeps_new_transactions_out(db: Database) -> Result<()> {
    db.raw(CELLS).insert_many([1, 2].map(|id| doc! { "_id": id, "key": id, "n": 0 })).await?;
    let held = holding(&db).await?;
    let build = waiting(db.repository::<Cell>()).await;
    let kept_out = async {
        loop {
            let late = Held::begin(&db).await?;
            set(&late.raw(CELLS), 2, 1).await?;
            late.abort().await?;
        }
    };
    assert_transient::<()>(unblocked(kept_out).await, 24);
    held.commit().await?;
    build.await.map(drop)
}

pub(super) async fn an_abandoned_transaction_expires(
    db: &Database,
    pass_time: impl FnOnce(),
) -> Result<()> {
    let cells = cells(db).await?;
    let abandoned = holding(db).await?;
    let write = waiting(cells.update_one(doc! { "_id": 1 }, doc! { "$inc": { "n": 1 } })).await;
    pass_time();
    unblocked(write).await?;
    let error = abandoned.commit().await.unwrap_err();
    assert_eq!((error.code(), error.is_transient()), (Some(251), false), "{error}");
    assert_eq!(n(&cells, 1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn an_abandoned_transaction_expires_in_memory() -> Result<()> {
    let db = TestDb::new();
    an_abandoned_transaction_expires(&db, || db.clock().advance(Duration::from_secs(60))).await
}

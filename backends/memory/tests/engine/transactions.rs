use std::pin::pin;

use atomdoc_core::{
    Result,
    backend::{Backend, Operation, WriteReport},
};
use bson::rawdoc;

use crate::support::{Db, code, index, is_waiting, unique};

/// Two documents, and a unique index on `key`.
async fn accounts() -> Db {
    let db = Db::with([1, 2].map(|id| rawdoc! { "_id": id, "key": id, "n": 0 })).await;
    db.create(unique(rawdoc! { "key": 1 })).await.unwrap();
    db
}

async fn add(db: &Db, id: i32, n: i32) -> Result<WriteReport> {
    db.update(rawdoc! { "_id": id }, rawdoc! { "$inc": { "n": n } }).await
}

/// A transaction that has taken its snapshot.
async fn started(db: &Db) -> Db {
    let transaction = db.begin().await;
    transaction.ints("n").await;
    transaction
}

/// A transaction that has added 1 to this document.
async fn holding(db: &Db, id: i32) -> Db {
    let transaction = db.begin().await;
    add(&transaction, id, 1).await.unwrap();
    transaction
}

#[track_caller]
fn assert_transient<T>(result: Result<T>, code: i32) {
    let error = result.err().expect("it should have failed");
    assert_eq!((error.code(), error.is_transient()), (Some(code), true));
}

#[tokio::test]
async fn the_first_operation_takes_the_snapshot_of_every_collection() {
    let db = accounts().await;
    let transaction = db.begin().await;
    add(&db, 1, 1).await.unwrap();
    transaction.on("other").ints("n").await;
    add(&db, 1, 1).await.unwrap();
    assert_eq!(transaction.ints("n").await, [1, 0]);
}

#[tokio::test]
async fn writes_show_at_the_commit_which_can_be_repeated() {
    let db = accounts().await;
    let transaction = holding(&db, 1).await;
    assert!(db.memory.owns(transaction.transaction.as_ref().unwrap()));
    assert!(!db.fork().memory.owns(transaction.transaction.as_ref().unwrap()));
    transaction.insert(rawdoc! { "key": 3, "n": 3 }).await.unwrap();
    db.insert(rawdoc! { "key": 4, "n": 4 }).await.unwrap();
    assert_eq!((db.ints("n").await, transaction.ints("n").await), (vec![0, 0, 4], vec![1, 0, 3]));
    transaction.commit().await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(code(add(&transaction, 1, 1).await), Some(256));
    assert_eq!(db.ints("n").await, [1, 0, 3, 4]);
    assert_eq!(db.find(rawdoc! { "key": 3 }).await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_second_writer_fails_whatever_its_age() {
    let db = accounts().await;
    let older = started(&db).await;
    let newer = holding(&db, 1).await;
    assert_eq!(add(&older, 1, 0).await.unwrap().matched, 1);
    assert_transient(add(&older, 1, 1).await, 112);
    assert_transient(older.commit().await, 251);
    newer.commit().await.unwrap();
}

#[tokio::test]
async fn a_document_written_since_the_snapshot_conflicts() {
    let db = accounts().await;
    let (first, second, third) = (started(&db).await, started(&db).await, started(&db).await);
    add(&db, 1, 1).await.unwrap();
    add(&db, 1, -1).await.unwrap();
    assert_transient(add(&first, 1, 1).await, 112);
    second.delete(rawdoc! { "_id": 2 }).await.unwrap();
    second.commit().await.unwrap();
    // A newer transaction is not held to what only the older one has missed.
    holding(&db, 1).await.commit().await.unwrap();
    assert_transient(add(&third, 2, 1).await, 112);
}

#[tokio::test]
async fn a_plain_write_waits_and_then_looks_again() {
    let db = accounts().await;
    let transaction = holding(&db, 2).await;
    assert_eq!(add(&db, 2, 0).await.unwrap().matched, 1);
    let mut all = pin!(db.update(rawdoc! {}, rawdoc! { "$inc": { "n": 10 } }));
    let mut stale = pin!(db.delete(rawdoc! { "_id": 2, "n": 0 }));
    assert!(is_waiting(all.as_mut()) && is_waiting(stale.as_mut()));
    assert_eq!(db.ints("n").await, [10, 0]);
    transaction.commit().await.unwrap();
    assert_eq!((stale.await.unwrap().deleted, all.await.unwrap().modified), (0, 2));
    assert_eq!(db.ints("n").await, [10, 11]);
}

#[tokio::test]
async fn waiters_proceed_in_the_order_in_which_they_came() {
    let db = accounts().await;
    let transaction = holding(&db, 1).await;
    let waiters = [1, 2, 3, 4].map(|digit| {
        let (db, update) = (db.clone(), rawdoc! { "$push": { "log": digit } });
        tokio::spawn(async move { db.update(rawdoc! { "_id": 1 }, update).await.unwrap() })
    });
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    drop(transaction);
    for waiter in waiters {
        waiter.await.unwrap();
    }
    assert_eq!(db.find(rawdoc! { "log": [1, 2, 3, 4], "n": 0 }).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_unique_key_is_held_like_a_document() {
    for (end, refusal) in [(Operation::Commit, Some(11000)), (Operation::Abort, None)] {
        let db = accounts().await;
        let (holder, rival) = (db.begin().await, db.begin().await);
        holder.insert(rawdoc! { "key": 3 }).await.unwrap();
        assert_transient(rival.insert(rawdoc! { "key": 3 }).await, 112);
        let mut plain = pin!(db.insert(rawdoc! { "key": 3 }));
        assert!(is_waiting(plain.as_mut()));
        holder.run(end).await.unwrap();
        assert_eq!(code(plain.await), refusal);
    }
}

#[tokio::test]
async fn a_key_taken_since_the_snapshot_conflicts_and_one_freed_is_a_duplicate() {
    let db = accounts().await;
    let (first, second) = (started(&db).await, started(&db).await);
    db.insert(rawdoc! { "key": 3 }).await.unwrap();
    db.delete(rawdoc! {}).await.unwrap();
    assert_transient(first.insert(rawdoc! { "key": 3 }).await, 112);
    assert_eq!(code(second.insert(rawdoc! { "key": 1 }).await), Some(11000));
}

#[tokio::test]
async fn any_error_aborts() {
    let db = accounts().await;
    let (writer, reader) = (holding(&db, 1).await, holding(&db, 2).await);
    assert!(!writer.insert(rawdoc! { "key": 1 }).await.unwrap_err().is_transient());
    assert_eq!(code(reader.find(rawdoc! { "$unknown": 1 }).await), Some(2));
    for transaction in [writer, reader] {
        assert_transient(transaction.find(rawdoc! {}).await, 251);
        assert_transient(transaction.commit().await, 251);
    }
    assert_eq!(db.ints("n").await, [0, 0]);
}

#[tokio::test]
async fn write_skew_commits() {
    let db = accounts().await;
    let (first, second) = (started(&db).await, started(&db).await);
    add(&first, 1, 1).await.unwrap();
    add(&second, 2, 1).await.unwrap();
    first.commit().await.unwrap();
    second.commit().await.unwrap();
    assert_eq!(db.ints("n").await, [1, 1]);
}

#[tokio::test]
async fn of_two_creators_of_a_collection_the_second_fails_at_its_commit() {
    let db = Db::new();
    let (first, second) = (db.begin().await, db.begin().await);
    first.create(unique(rawdoc! { "n": 1 })).await.unwrap();
    first.insert(rawdoc! { "_id": 1, "n": 1 }).await.unwrap();
    second.insert(rawdoc! { "_id": 1, "n": 2 }).await.unwrap();
    assert!(db.ints("n").await.is_empty());
    first.commit().await.unwrap();
    assert_transient(second.commit().await, 112);
    assert_eq!(code(db.insert(rawdoc! { "n": 1 }).await), Some(11000));
}

#[tokio::test]
async fn an_index_build_waits_and_keeps_new_transactions_out() {
    let db = accounts().await;
    assert_eq!(code(db.begin().await.create(index(rawdoc! { "n": 1 })).await), Some(263));
    let (reader, elsewhere) = (started(&db).await, started(&db.on("other")).await);
    let mut build = pin!(db.create(index(rawdoc! { "n": 1 })));
    assert!(is_waiting(build.as_mut()));
    assert_transient(db.begin().await.find(rawdoc! {}).await, 24);
    reader.commit().await.unwrap();
    build.await.unwrap();
    assert_transient(add(&elsewhere.on(db.collection), 1, 1).await, 112);
    holding(&db, 1).await.commit().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_transaction_expires_after_a_minute() {
    for is_told in [true, false] {
        let db = accounts().await;
        let abandoned = holding(&db, 1).await;
        let mut plain = pin!(add(&db, 1, 10));
        assert!(is_waiting(plain.as_mut()));
        db.clock.advance(59);
        db.memory.catch_up();
        assert!(is_waiting(plain.as_mut()));
        db.clock.advance(1);
        let start = tokio::time::Instant::now();
        if is_told {
            db.memory.catch_up();
        }
        plain.await.unwrap();
        assert_eq!(start.elapsed().is_zero(), is_told);
        let error = abandoned.commit().await.unwrap_err();
        assert_eq!((error.code(), error.is_transient()), (Some(251), false));
        assert_eq!(db.ints("n").await, [10, 0]);
    }
}

/// Transactions move money and swap unique keys, while plain writes pay in.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn contending_tasks_lose_nothing() {
    async fn transfer(db: &Db, from: i32, to: i32) -> Result<()> {
        let transaction = db.begin().await;
        let keys = transaction.ints("key").await;
        let (left, right) = (keys[from as usize], keys[to as usize]);
        for (id, key, n) in [(from, -1 - from, -1), (to, left, 1), (from, right, 0)] {
            let update = rawdoc! { "$set": { "key": key }, "$inc": { "n": n } };
            transaction.update(rawdoc! { "_id": id }, update).await?;
        }
        transaction.commit().await.map(drop)
    }
    let db = Db::with((0..4).map(|id| rawdoc! { "_id": id, "key": id, "n": 0 })).await;
    db.create(unique(rawdoc! { "key": 1 })).await.unwrap();
    let work = |seed| {
        let (db, mut random) = (db.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..25 {
                let from = random.i32(0..4);
                while let Err(error) = transfer(&db, from, (from + random.i32(1..4)) % 4).await {
                    assert!(error.is_transient(), "{error}");
                }
                add(&db, from, 1).await.unwrap();
            }
        })
    };
    futures_util::future::try_join_all((0..8).map(work)).await.unwrap();
    assert_eq!(db.ints("n").await.iter().sum::<i32>(), 8 * 25);
    for key in 0..4 {
        assert_eq!(db.find(rawdoc! { "key": key }).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_update_by_distance_that_waits_changes_each_document_once() {
    // The nearest is the last to be inserted.
    let db = Db::with([1, 2, 3].map(|id| rawdoc! { "_id": id, "n": 0, "at": [4 - id, 0] })).await;
    db.create(index(rawdoc! { "at": "2d" })).await.unwrap();
    let transaction = holding(&db, 2).await;
    let mut all =
        pin!(db.update(rawdoc! { "at": { "$near": [0, 0] } }, rawdoc! { "$inc": { "n": 10 } }));
    assert!(is_waiting(all.as_mut()));
    transaction.commit().await.unwrap();
    assert_eq!(all.await.unwrap().modified, 3);
    assert_eq!(db.ints("n").await, [10, 11, 10]);
}

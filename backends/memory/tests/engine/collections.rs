use std::time::Duration;

use atomdoc_core::backend::{CollectionKind, Description, Index, Operation, Query, Settings};
use bson::{DateTime, rawdoc};

use crate::support::{Db, code, index, unique, update_many};

async fn describe(db: &Db) -> Option<Description> {
    db.run(Operation::Describe).await.unwrap().into_description().unwrap()
}

#[tokio::test]
async fn an_index_is_described_with_every_default_of_its_collation() {
    let db = Db::new();
    assert_eq!(describe(&db).await, None);
    let collation = Some(rawdoc! { "locale": "da", "strength": 2 });
    db.create(Index { collation, ..index(rawdoc! { "a": 1 }) }).await.unwrap();
    let indexes = describe(&db).await.unwrap().indexes;
    assert_eq!((&*indexes[0].name, indexes[0].unique), ("_id_", false));
    let expected = rawdoc! {
        "locale": "da", "caseLevel": false, "caseFirst": "upper", "strength": 2,
        "numericOrdering": false, "alternate": "non-ignorable", "maxVariable": "punct",
        "normalization": false, "backwards": false, "version": "57.1",
    };
    assert_eq!(indexes[1].collation, Some(expected));

    db.run(Operation::DropIndex("a".into())).await.unwrap();
    assert_eq!(code(db.run(Operation::DropIndex("_id_".into())).await), Some(72));
    assert_eq!(describe(&db).await.unwrap().indexes.len(), 1);
    db.on("").run(Operation::DropDatabase).await.unwrap();
    assert_eq!(describe(&db).await, None);
}

#[tokio::test]
async fn a_validator_names_its_first_failing_clause_and_spares_what_is_stored() {
    let db = Db::with([rawdoc! { "_id": 1, "n": -1 }]).await;
    let validator = Some(rawdoc! { "$and": [{ "n": { "$lt": 9 } }, { "n": { "$gte": 0 } }] });
    let settings = Settings { validator, ..Settings::default() };
    assert_eq!(code(db.run(Operation::CreateCollection(settings.clone())).await), Some(48));
    assert_eq!(code(db.on("other").run(Operation::Configure(settings.clone())).await), Some(26));
    db.run(Operation::Configure(settings.clone())).await.unwrap();
    db.run(Operation::CreateCollection(settings)).await.unwrap();

    assert_eq!(db.insert(rawdoc! { "n": 9 }).await.unwrap_err().failed_clause(), Some(0));
    let add = |n: i32| db.update(rawdoc! {}, rawdoc! { "$inc": { "n": n } });
    assert_eq!(add(-1).await.unwrap_err().failed_clause(), Some(1));
    assert_eq!(add(0).await.unwrap().matched, 1);
    assert_eq!(add(1).await.unwrap().modified, 1);
}

#[tokio::test]
async fn only_dates_expire_and_only_at_a_sweep() {
    let (old, new) = (DateTime::from_millis(0), DateTime::from_millis(100_000));
    for direction in [1, -1] {
        let db = Db::with([
            rawdoc! { "_id": 1, "at": old },
            rawdoc! { "_id": 2, "at": [new, old] },
            rawdoc! { "_id": 3, "at": new },
            rawdoc! { "_id": 4, "at": [[old]] },
            rawdoc! { "_id": 5, "at": 0 },
            rawdoc! { "_id": 6 },
        ])
        .await;
        let expire_after = Some(Duration::from_secs(10));
        db.create(Index { expire_after, ..index(rawdoc! { "at": direction }) }).await.unwrap();
        db.clock.advance(59);
        assert_eq!(db.ints("_id").await, [1, 2, 3, 4, 5, 6]);
        db.clock.advance(1);
        assert_eq!(db.ints("_id").await, [3, 4, 5, 6]);
        db.clock.advance(50);
        db.memory.catch_up();
        assert_eq!(db.ints("_id").await, [4, 5, 6]);
    }
}

#[tokio::test]
async fn the_longest_time_to_live_keeps_every_measurement() {
    let db = Db::new();
    let kind = CollectionKind::TimeSeries {
        time: "at".into(),
        meta: None,
        granularity: "hours".into(),
        expire_after: Some(Duration::from_secs(i64::MAX as u64)),
    };
    db.run(Operation::CreateCollection(Settings { kind, ..Settings::default() })).await.unwrap();
    db.insert(rawdoc! { "_id": 1, "at": DateTime::from_millis(0) }).await.unwrap();
    db.clock.advance(120);
    assert_eq!(db.ints("_id").await, [1]);
}

#[tokio::test]
async fn a_geo_path_may_start_like_the_key_of_a_text_index() {
    let db = Db::with([rawdoc! { "_id": 1, "_ftse": [1, 1] }]).await;
    db.create(index(rawdoc! { "_ftse": "2dsphere" })).await.unwrap();
    let near = rawdoc! { "$geoNear": { "near": [0, 0], "distanceField": "d", "spherical": true } };
    let found = db.run(Operation::Aggregate { pipeline: vec![near], collation: None }).await;
    assert_eq!(found.unwrap().into_documents().unwrap().first.len(), 1);
}

#[tokio::test]
async fn a_count_tests_each_clause_when_an_index_repeats_a_path() {
    let db = Db::with([rawdoc! { "a": 1, "b": 1 }, rawdoc! { "a": 1, "b": 2 }]).await;
    let mut key = rawdoc! { "a": 1 };
    key.append(bson::raw::cstr!("a"), 1);
    db.create(index(key)).await.unwrap();
    let count = db.run(Operation::Count(Query::from(rawdoc! { "a": 1, "b": 2 }).into())).await;
    assert_eq!(count.unwrap().into_count().unwrap(), 1);
}

#[tokio::test]
async fn a_fork_shares_nothing_that_changes() {
    let db = Db::with([rawdoc! { "n": 1 }]).await;
    db.create(unique(rawdoc! { "n": 1 })).await.unwrap();
    let uncommitted = db.begin().await;
    uncommitted.insert(rawdoc! { "n": 2 }).await.unwrap();
    let fork = db.fork();
    fork.insert(rawdoc! { "_id": 2, "n": 2 }).await.unwrap();
    db.delete(rawdoc! {}).await.unwrap();
    assert_eq!(code(fork.insert(rawdoc! { "_id": 3, "n": 1 }).await), Some(11000));
    assert_eq!((db.ints("n").await, fork.ints("n").await), (vec![], vec![1, 2]));
}

#[tokio::test]
async fn an_update_of_many_keeps_what_it_did_before_it_stopped() {
    let db = Db::with([1, 3, 5, 6, 9].map(|n| rawdoc! { "n": n })).await;
    db.create(unique(rawdoc! { "n": 1 })).await.unwrap();
    assert_eq!(code(db.update(rawdoc! {}, rawdoc! { "$inc": { "n": 1 } }).await), Some(11000));
    assert_eq!(db.ints("n").await, [2, 4, 5, 6, 9]);

    let writes = vec![update_many(rawdoc! {}, rawdoc! { "$mul": { "n": -1 } })];
    let operation = Operation::Write { writes, ordered: true };
    let reply = db.memory.execute_interrupted(db.request(&operation), 2).await;
    let report = reply.unwrap().into_written().unwrap();
    assert_eq!((report.modified, report.errors[0].1.code()), (0, Some(11601)));
    assert_eq!(db.ints("n").await, [-2, -4, 5, 6, 9]);
}

#[tokio::test]
async fn a_read_then_a_write_races_on_one_thread() {
    let db = Db::with([rawdoc! { "n": 0 }]).await;
    let add_one = async || {
        let n = db.ints("n").await[0];
        db.update(rawdoc! {}, rawdoc! { "$set": { "n": n + 1 } }).await.unwrap();
    };
    tokio::join!(add_one(), add_one());
    assert_eq!(db.ints("n").await, [1]);
}

use atomdoc_core::backend::{Find, Index, Operation, Query};
use bson::{RawDocumentBuf, rawdoc};

use crate::support::{Db, index, unique};

async fn plan(db: &Db, query: impl Into<Query>) -> Vec<String> {
    let explain = Operation::Explain(query.into().into());
    db.run(explain).await.unwrap().into_plan().unwrap().indexes
}

#[tokio::test]
async fn an_index_serves_what_it_can() {
    let db = Db::with([rawdoc! { "tags": [1, 2], "items": [{ "sku": 1 }] }]).await;
    let caseless = Some(rawdoc! { "locale": "en", "strength": 2 });
    let of_strings = rawdoc! { "nick": { "$type": ["string", "int"] } };
    for index in [
        index(rawdoc! { "status": 1, "at": 1 }),
        index(rawdoc! { "tags": 1 }),
        index(rawdoc! { "items.sku": 1 }),
        Index { sparse: true, ..index(rawdoc! { "rare": 1 }) },
        Index { partial: Some(of_strings), ..unique(rawdoc! { "nick": 1 }) },
        Index { collation: caseless.clone(), ..unique(rawdoc! { "email": 1 }) },
    ] {
        db.create(index).await.unwrap();
    }
    let expectations: [(RawDocumentBuf, &[&str]); 16] = [
        (rawdoc! { "_id": 1, "status": "a" }, &["_id_"]),
        (rawdoc! { "_id": { "$gt": 1 } }, &["_id_"]),
        (rawdoc! { "status": { "$in": ["a", "b"] }, "at": { "$lt": 5 } }, &["status_at"]),
        (rawdoc! { "status": { "$regex": "^wai" } }, &["status_at"]),
        (rawdoc! { "status": { "$regex": "wai" } }, &[]),
        (rawdoc! { "at": 5 }, &[]),
        (rawdoc! { "tags": { "$all": [1, 2] } }, &["tags"]),
        (rawdoc! { "items": { "$elemMatch": { "sku": 1 } } }, &["items.sku"]),
        (rawdoc! { "$or": [{ "tags": 1 }, { "rare": 1 }] }, &["tags", "rare"]),
        (rawdoc! { "$or": [{ "tags": 1 }, { "other": 1 }] }, &[]),
        (rawdoc! { "rare": null }, &[]),
        (rawdoc! { "nick": "a" }, &[]),
        (rawdoc! { "nick": { "$eq": "a", "$type": "string" } }, &["nick"]),
        (rawdoc! { "nick": { "$in": ["a", 1], "$type": ["int", "string"] } }, &["nick"]),
        (rawdoc! { "nick": { "$eq": 1, "$type": "number" } }, &[]),
        (rawdoc! { "email": "a" }, &[]),
    ];
    for (filter, indexes) in expectations {
        assert_eq!(plan(&db, filter.clone()).await, indexes, "{filter:?}");
    }
    let collated = Query { collation: caseless, ..rawdoc! { "email": "a" }.into() };
    assert_eq!(plan(&db, collated).await, ["email"]);
}

/// The filter divides by zero on any document that should not have been read.
#[tokio::test]
async fn a_sort_with_a_limit_reads_only_what_it_returns() {
    let job =
        |at| rawdoc! { "_id": at, "status": "waiting", "at": at / 2, "safe": at % 998 / 2 == 0 };
    let db = Db::with((0..1000).rev().map(job)).await;
    db.create(index(rawdoc! { "status": 1, "at": 1 })).await.unwrap();
    let trap = rawdoc! { "$divide": [1, { "$toInt": "$safe" }] };
    for (direction, expected) in [(1, [1, 0]), (-1, [998, 999])] {
        let filter = rawdoc! { "$expr": trap.clone(), "status": "waiting" };
        let query = Query { filter, sort: Some(rawdoc! { "at": direction }), collation: None };
        let found = db.query(Find { limit: Some(2), ..query.into() }).await.unwrap();
        assert!(found.iter().map(|job| job.get_i32("_id").unwrap()).eq(expected));
    }
}

#[tokio::test]
async fn a_page_after_a_key_reads_only_that_page() {
    let row =
        |id| rawdoc! { "_id": id, "shop": 1, "at": id / 10, "safe": (508..514).contains(&id) };
    let db = Db::with((0..1000).map(row)).await;
    db.create(index(rawdoc! { "shop": 1, "at": 1, "_id": 1 })).await.unwrap();
    let filter = rawdoc! {
        "$expr": { "$divide": [1, { "$toInt": "$safe" }] },
        "shop": 1,
        "$or": [{ "at": { "$gt": 50 } }, { "at": 50, "_id": { "$gt": 507 } }],
    };
    let query = Query { filter, sort: Some(rawdoc! { "at": 1, "_id": 1 }), collation: None };
    let found = db.query(Find { limit: Some(4), ..query.into() }).await.unwrap();
    assert!(found.iter().map(|row| row.get_i32("_id").unwrap()).eq(508..512));
}

#[tokio::test]
async fn a_negated_range_starts_an_ordered_walk_and_keeps_nan() {
    let row = |id: i32| {
        let at = [bson::RawBson::Null, f64::NAN.into()].into_iter().nth(id as usize);
        // Each span of the index is read up to the limit.
        let safe = id < 3 || (501..504).contains(&id);
        rawdoc! { "_id": id, "at": at.unwrap_or(id.into()), "safe": safe }
    };
    let db = Db::with((0..1000).map(row)).await;
    db.create(index(rawdoc! { "at": -1 })).await.unwrap();
    for (at, direction, expected) in [
        (rawdoc! { "$not": { "$lte": 500 }, "$nin": [null, f64::NAN] }, 1, &[501][..]),
        (rawdoc! { "$not": { "$lte": 500 } }, 1, &[0, 1, 501]),
        (rawdoc! { "$not": { "$gte": 3 } }, -1, &[2, 1, 0]),
    ] {
        // Only an `$expr` that is tested before the range can show what was read.
        let trap = rawdoc! { "$expr": { "$divide": [1, { "$toInt": "$safe" }] } };
        let filter = rawdoc! { "$nor": [{ "$nor": [trap], "unset": null }], "at": at };
        let query = Query { filter, sort: Some(rawdoc! { "at": direction }), collation: None };
        let found = db.query(Find { limit: Some(expected.len() as u64), ..query.into() }).await;
        let found = found.unwrap().into_iter().map(|row| row.get_i32("_id").unwrap());
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_wide_range_with_a_limit_keeps_the_order_of_insertion() {
    let db = Db::with((0..2000).map(|at| rawdoc! { "_id": at * 7 % 2000 })).await;
    for least in [0, 1000, 1900, 1990] {
        let find =
            Find { limit: Some(3), ..Query::from(rawdoc! { "_id": { "$gte": least } }).into() };
        let found = db.query(find).await.unwrap();
        let expected = db.ints("_id").await.into_iter().filter(|id| *id >= least).take(3);
        assert!(found.iter().map(|it| it.get_i32("_id").unwrap()).eq(expected));
    }
}

#[tokio::test]
async fn a_large_find_comes_in_batches_from_one_snapshot() {
    for sort in [None, Some(rawdoc! { "n": 1 })] {
        let db = Db::with((0..1000).map(|n| rawdoc! { "n": n })).await;
        let find = Find { skip: 10, limit: Some(900), ..Query { sort, ..Query::default() }.into() };
        let cursor = db.run(Operation::Find(find)).await.unwrap().into_documents().unwrap();
        assert!(cursor.first.len() < 900);
        db.delete(rawdoc! {}).await.unwrap();
        let found = cursor.into_vec().await.unwrap();
        assert!(found.iter().map(|it| it.get_i32("n").unwrap()).eq(10..910));
    }
}

#[tokio::test]
async fn a_large_unique_index_finds_a_key_that_has_moved_in_each_snapshot() {
    let db = Db::with((0..1500).map(|n| rawdoc! { "_id": n, "key": n })).await;
    db.create(unique(rawdoc! { "key": 1 })).await.unwrap();
    let holders = async |db: &Db| {
        let mut ids = Vec::new();
        for key in [7, 8, -1] {
            let found = db.find(rawdoc! { "key": key }).await.unwrap();
            ids.push(found.first().map(|document| document.get_i32("_id").unwrap()));
        }
        ids
    };
    assert_eq!(holders(&db).await, [Some(7), Some(8), None]);
    let fork = db.fork();
    fork.update(rawdoc! { "key": 7 }, rawdoc! { "$set": { "key": -1 } }).await.unwrap();
    fork.delete(rawdoc! { "key": 8 }).await.unwrap();
    fork.insert(rawdoc! { "_id": 2000, "key": 7 }).await.unwrap();
    for _ in 0..2 {
        assert_eq!(holders(&fork).await, [Some(2000), None, Some(7)]);
        assert_eq!(holders(&db).await, [Some(7), Some(8), None]);
    }
}

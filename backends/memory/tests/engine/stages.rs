//! What recorded cases cannot show of stages: their speed, their randomness and their waiting.

use std::{collections::HashSet, pin::pin};

use atomdoc_core::backend::Find;
use bson::{RawDocumentBuf, doc, rawdoc};

use crate::support::{Db, code, is_waiting};

async fn numbered(count: i32) -> Db {
    Db::with((0..count).map(|id| rawdoc! { "_id": id })).await
}

fn distinct(documents: &[RawDocumentBuf]) -> usize {
    documents.iter().map(|document| document.as_bytes()).collect::<HashSet<_>>().len()
}

/// In quadratic time this would take many minutes.
#[tokio::test]
async fn totals_over_long_windows_take_linear_time() {
    let window = doc! { "$setWindowFields": { "sortBy": { "_id": 1 }, "output": {
        "before": { "$sum": 1, "window": { "documents": ["unbounded", -1] } },
        "after": { "$sum": 1, "window": { "range": [1, "unbounded"] } },
        "last": { "$last": "$_id", "window": { "documents": [0, "unbounded"] } },
        "all": { "$max": "$_id" },
    } } };
    let found = numbered(50_000).await.aggregate(&[window]).await.unwrap();
    let expected =
        rawdoc! { "_id": 9, "before": 9, "after": 49_990, "last": 49_999, "all": 49_999 };
    assert_eq!(found[9], expected);
}

#[tokio::test]
async fn a_sample_within_a_join_is_drawn_for_each_document() {
    let sample = doc! { "$sample": { "size": 1 } };
    let join = doc! { "$lookup": { "from": "things", "as": "drawn", "pipeline": [sample] } };
    let found = numbered(200).await.aggregate(&[join, doc! { "$unset": "_id" }]).await.unwrap();
    assert!((100..150).contains(&distinct(&found)));
}

#[tokio::test]
async fn the_environment_decides_random_numbers() {
    let (db, sample) = (numbered(100).await, [doc! { "$sample": { "size": 5 } }]);
    assert_eq!(db.aggregate(&sample).await.unwrap(), db.fork().aggregate(&sample).await.unwrap());
}

#[tokio::test]
async fn random_numbers_do_not_repeat_across_the_batches_of_a_find() {
    let db = numbered(2000).await;
    let projection = Some(rawdoc! { "_id": 0, "drawn": { "$rand": {} } });
    let drawn = db.query(Find { projection, ..Find::default() }).await.unwrap();
    assert_eq!(distinct(&drawn), 2000);
    let half = db.find(rawdoc! { "$expr": { "$lt": [{ "$rand": {} }, 0.5] } }).await.unwrap();
    assert!((900..1100).contains(&half.len()) && distinct(&half) == half.len());
}

#[tokio::test]
async fn a_pipeline_that_writes_waits_for_a_transaction() {
    for stage in [doc! { "$out": "things" }, doc! { "$merge": "things" }] {
        let (db, stages) = (numbered(3).await, [doc! { "$set": { "a": 1 } }, stage]);
        assert_eq!(code(db.begin().await.aggregate(&stages).await), Some(263));
        let open = db.begin().await;
        open.update(rawdoc! { "_id": 1 }, rawdoc! { "$set": { "a": 2 } }).await.unwrap();
        let mut export = pin!(db.aggregate(&stages));
        assert!(is_waiting(export.as_mut()));
        open.commit().await.unwrap();
        export.await.unwrap();
        assert_eq!(db.ints("a").await, [1, 1, 1]);
    }
}

#[tokio::test]
async fn shapes_that_only_touch_are_refused() {
    let line = |a: [i32; 2], b: [i32; 2]| doc! { "type": "LineString", "coordinates": [a.to_vec(), b.to_vec()] };
    let square = |west: i32, south: i32, side: i32| {
        let (east, north) = (west + side, south + side);
        let ring = bson::bson!([
            [west, south],
            [east, south],
            [east, north],
            [west, north],
            [west, south]
        ]);
        doc! { "type": "Polygon", "coordinates": [ring] }
    };
    for (stored, operator, asked) in [
        (line([5, 1], [5, 9]), "$geoIntersects", line([5, 2], [5, 3])),
        (line([5, 1], [5, 9]), "$geoIntersects", line([5, 2], [7, 2])),
        (line([5, 2], [2, 2]), "$geoIntersects", square(5, 1, 4)),
        (square(3, 2, 2), "$geoIntersects", square(5, 1, 4)),
        (line([5, 2], [5, 3]), "$geoWithin", square(5, 1, 4)),
        (square(5, 2, 2), "$geoWithin", square(5, 1, 4)),
    ] {
        let stages = [
            doc! { "$documents": [{ "place": stored }] },
            doc! { "$match": { "place": { operator: { "$geometry": asked } } } },
        ];
        let joined = doc! { "$unionWith": { "pipeline": stages.to_vec() } };
        let error = Db::new().aggregate(&[joined]).await.unwrap_err();
        assert_eq!(error.operator(), Some(&*format!("{operator} of shapes that only touch")));
    }
}

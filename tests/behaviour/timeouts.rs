//! A timeout stops work that takes far longer. Each case would run for minutes without it.

use std::time::Duration;

use atomdoc::{
    Result,
    bson::{Document, doc},
    prelude::*,
};

use crate::support::fails;

const SHORT: Duration = Duration::from_millis(100);

/// Takes a hundred million steps on a document whose `n` is 10,000.
fn long_loop() -> Document {
    let sum = |step: Document| {
        doc! { "$reduce": { "input": { "$range": [0, "$n"] }, "initialValue": 0, "in": step } }
    };
    sum(sum(doc! { "$add": ["$$value", 1] }))
}

#[tokio::test]
async fn memory_stops_a_long_operation() -> Result<()> {
    let db = atomdoc::connect("memory://").await?;
    let slow = doc! { "n": 10_000, "text": "a".repeat(21) + "!", "list": vec![0; 1000] };
    db.raw("things").insert_many(vec![slow; 1000]).await?;
    let things = db.clone().timeout(SHORT).raw("things");

    let unwound = ["a", "b", "c"].into_iter().flat_map(|name| {
        [doc! { "$set": { name: "$list" } }, doc! { "$unwind": format!("${name}") }]
    });
    for result in [
        things.count(doc! { "text": { "$regex": "^(a+)+$" } }).await.map(drop),
        things.find(doc! { "$expr": long_loop() }).await.map(drop),
        things.aggregate([doc! { "$set": { "sum": long_loop() } }]).await.map(drop),
        things.aggregate(unwound.chain([doc! { "$count": "all" }])).await.map(drop),
        things.update_one(doc! {}, vec![doc! { "$set": { "n": long_loop() } }]).await.map(drop),
    ] {
        assert_eq!(fails(result, ErrorKind::Timeout).code(), Some(50));
    }
    assert_eq!(db.raw("things").count(doc! { "n": 10_000 }).await?, 1000);
    Ok(())
}

#[tokio::test]
async fn memory_stops_a_find_that_turns_slow_after_its_first_batch() -> Result<()> {
    let things = atomdoc::connect("memory://").await?.raw("things");
    things.insert_many((0..400).map(|at| doc! { "n": if at < 300 { 1 } else { 10_000 } })).await?;
    fails(things.find(doc! { "$expr": long_loop() }).timeout(SHORT).await, ErrorKind::Timeout);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_in_memory_goes_on_after_its_timeout() -> Result<()> {
    let things = atomdoc::connect("memory://").await?.raw("things");
    things.insert_many((0..1000).map(|n| doc! { "n": n })).await?;
    let mut stream = things.find(doc! { "n": { "$gte": 0 } }).timeout(SHORT).stream().await?;
    tokio::time::sleep(SHORT * 2).await;
    for n in 0..1000 {
        assert_eq!(stream.try_next().await?.and_then(|it| it.get_i32("n").ok()), Some(n));
    }
    assert_eq!(stream.try_next().await?, None);
    Ok(())
}

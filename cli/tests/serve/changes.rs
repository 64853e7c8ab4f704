use atomdoc::{
    bson::{Document, doc},
    mongodb::driver::{
        change_stream::ChangeStream,
        options::FullDocumentType::{Required, UpdateLookup},
    },
};
use futures_util::TryStreamExt;

use crate::support::*;

async fn next(stream: &mut ChangeStream<Document>) -> Result<Document> {
    Ok(tokio::time::timeout(PATIENCE, stream.try_next()).await??.ok_or("the stream has ended")?)
}

#[tokio::test]
async fn an_update_is_described_by_the_paths_that_changed() -> Result {
    let (_server, db) = served().await?;
    let things = db.collection::<Document>("missing");
    let updates = things.watch().pipeline([doc! { "$match": { "operationType": "update" } }]);
    let mut updates = updates.full_document(UpdateLookup).await?.with_type();
    let mut strict = things.watch().full_document(Required).await?.with_type();
    things
        .insert_one(doc! { "_id": 1, "nan": f64::NAN, "o": { "x": 1, "y": 1 }, "l": [1, 2] })
        .await?;
    let cases = [
        (doc! { "$set": { "o.z": 2 }, "$unset": { "o.x": 1 } }, doc! { "o.z": 2 }, vec!["o.x"]),
        (doc! { "$set": { "o": { "z": 2, "y": 1 } } }, doc! { "o": { "z": 2, "y": 1 } }, vec![]),
        (doc! { "$push": { "l": 3 } }, doc! { "l.2": 3 }, vec![]),
        (doc! { "$pop": { "l": 1 }, "$unset": { "nan": 1 } }, doc! { "l": [1, 2] }, vec!["nan"]),
    ];
    for (update, ..) in &cases {
        things.update_one(doc! {}, update.clone()).await?;
    }
    let current = things.find_one(doc! {}).await?.unwrap();
    for (_, updated, removed) in cases {
        let event = next(&mut updates).await?;
        let expected =
            doc! { "updatedFields": updated, "removedFields": removed, "truncatedArrays": [] };
        assert_eq!(event.get_document("updateDescription")?, &expected);
        assert_eq!(event.get_document("fullDocument")?, &current);
    }
    assert_eq!(next(&mut strict).await?.get_str("operationType")?, "insert");
    assert_eq!(refusal(strict.try_next().await).0, 47);
    Ok(())
}

#[tokio::test]
async fn each_scope_sees_its_own_events_and_resumes_across_its_end() -> Result {
    let (_server, db) = served().await?;
    let things = db.collection::<Document>("things");
    let mut of_collection = things.watch().await?.with_type();
    let mut of_database = db.watch().await?.with_type();
    let mut of_all = db.client().watch().await?.with_type();
    db.client().database("other").collection("things").insert_one(doc! {}).await?;
    things.insert_one(doc! {}).await?;
    things.delete_one(doc! {}).await?;
    db.run_command(doc! { "renameCollection": "memory.things", "to": "memory.moved" }).await?;
    db.drop().await?;
    things.insert_one(doc! { "_id": "again" }).await?;

    let mut tokens = Vec::new();
    for (stream, kinds) in [
        (&mut of_collection, "insert delete rename invalidate"),
        (&mut of_database, "insert delete rename drop dropDatabase invalidate"),
        (&mut of_all, "insert insert delete rename drop dropDatabase insert"),
    ] {
        for kind in kinds.split(' ') {
            assert_eq!(next(stream).await?.get_str("operationType")?, kind);
            tokens.push(stream.resume_token().unwrap());
        }
    }
    assert_eq!(of_collection.try_next().await?, None);
    for (after, kind) in [(0, "delete"), (2, "invalidate")] {
        let mut resumed = things.watch().resume_after(tokens[after].clone()).await?.with_type();
        assert_eq!(next(&mut resumed).await?.get_str("operationType")?, kind);
    }
    assert_eq!(refusal(db.watch().resume_after(tokens[9].clone()).await).0, 260);
    let mut started = db.watch().start_after(tokens[9].clone()).await?.with_type();
    assert_eq!(next(&mut started).await?.get_document("documentKey")?, &doc! { "_id": "again" });
    Ok(())
}

#[tokio::test]
async fn an_event_too_large_for_a_reply_is_split_or_refused() -> Result {
    let (_server, db) = served().await?;
    let things = db.collection::<Document>("things");
    things.insert_one(doc! {}).await?;
    let watch = async |stage| things.watch().pipeline([stage]).full_document(UpdateLookup).await;
    let mut split = watch(doc! { "$changeStreamSplitLargeEvent": {} }).await?.with_type();
    let mut whole = watch(doc! { "$match": {} }).await?;
    let mut nameless = watch(doc! { "$project": { "_id": 0 } }).await?;
    things.update_one(doc! {}, doc! { "$set": { "text": "x".repeat(9 << 20) } }).await?;
    for (number, part) in [(1, "updateDescription"), (2, "fullDocument")] {
        let fragment = next(&mut split).await?;
        assert_eq!(fragment.get_document("splitEvent")?, &doc! { "fragment": number, "of": 2 });
        assert!(fragment.contains_key(part));
    }
    assert_eq!(refusal(whole.try_next().await).0, 10334);
    assert_eq!(refusal(nameless.try_next().await).0, 280);
    Ok(())
}

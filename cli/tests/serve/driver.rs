//! What the official driver can do and atomdoc's own backend does not, which the behaviour tests
//! therefore leave out.

use std::time::Duration;

use atomdoc::{
    bson::{Document, doc},
    mongodb::driver::{
        IndexModel,
        error::{ErrorKind, TRANSIENT_TRANSACTION_ERROR},
        options::{Hint, IndexOptions, UpdateOneModel, WriteConcern, WriteModel},
    },
    prelude::Serve,
};
use futures_util::TryStreamExt;

use crate::support::*;

fn index(key: Document, unique: bool) -> IndexModel {
    IndexModel::builder().keys(key).options(IndexOptions::builder().unique(unique).build()).build()
}

#[tokio::test]
async fn cursors_give_every_document_in_replies_that_fit() -> Result {
    let (server, db) = served().await?;
    let things = db.collection::<Document>("things");
    let text = |id| "x".repeat(if id < 4 { 13 << 20 } else { 1 });
    things.insert_many((0..600).map(|id| doc! { "_id": id, "text": text(id) })).await?;
    for size in [7, 1000] {
        let ids =
            things.find(doc! {}).batch_size(size).await?.map_ok(|it| it.get_i32("_id").unwrap());
        assert!(ids.try_collect::<Vec<_>>().await?.into_iter().eq(0..600));
    }
    let mut socket = Socket::to(&server);
    let id = cursor_id(&socket.run(doc! { "find": "things", "batchSize": 0 }));
    socket.run(doc! { "killCursors": "things", "cursors": [id] });
    assert_eq!(socket.run(doc! { "getMore": id, "collection": "things" }).get_i32("code")?, 43);
    assert_eq!(socket.open_cursors(), 0);
    Ok(())
}

#[tokio::test]
async fn replies_have_the_details_that_programs_read() -> Result {
    let (_server, db) = served().await?;
    let users = db.collection::<Document>("users");
    users.create_index(index(doc! { "team": -1, "tags": 1 }, true)).await?;
    let upsert = doc! { "findAndModify": "users", "query": { "_id": 1 }, "update": { "$set": { "tags": ["b"] } }, "upsert": true };
    for outcome in [
        doc! { "n": 1, "updatedExisting": false, "upserted": 1 },
        doc! { "n": 1, "updatedExisting": true },
    ] {
        assert_eq!(
            db.run_command(upsert.clone()).await?.get_document("lastErrorObject")?,
            &outcome
        );
    }
    let twin = db
        .run_command(doc! { "insert": "users", "documents": [{ "tags": ["a", "b", "c"] }] })
        .await?;
    let twin = twin.get_array("writeErrors")?[0].as_document().unwrap();
    assert_eq!(twin.get_document("keyPattern")?, &doc! { "team": -1, "tags": 1 });
    assert_eq!(twin.get_document("keyValue")?, &doc! { "team": null, "tags": "b" });
    assert!(
        twin.get_str("errmsg")?
            .ends_with(r#"memory.users index: team_-1_tags_1 dup key: { team: null, tags: "b" }"#)
    );

    assert_eq!(
        refusal(users.insert_one(doc! {}).write_concern(WriteConcern::nodes(2)).await).0,
        100
    );
    assert_eq!(users.estimated_document_count().await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_bulk_write_spans_databases_and_reports_each_write() -> Result {
    let (_server, db) = served().await?;
    let (here, there) =
        (db.collection::<Document>("c"), db.client().database("other").collection::<Document>("c"));
    let upsert = UpdateOneModel::builder().namespace(there.namespace()).filter(doc! { "_id": 5 });
    let mut models = Vec::from_iter(
        [1, 1, 2].map(|id| WriteModel::from(here.insert_one_model(doc! { "_id": id }).unwrap())),
    );
    models.push(upsert.update(doc! { "$set": { "a": 1 } }).upsert(true).build().into());
    for (ordered, stored) in [(true, (1, 0)), (false, (2, 1))] {
        here.drop().await?;
        let error = db.client().bulk_write(models.clone()).ordered(ordered).verbose_results().await;
        let ErrorKind::BulkWrite(error) = *error.unwrap_err().kind else { panic!("no report") };
        assert_eq!(
            Vec::from_iter(error.write_errors.iter().map(|(at, it)| (*at, it.code))),
            [(1, 11000)]
        );
        assert_eq!(
            (here.estimated_document_count().await?, there.estimated_document_count().await?),
            stored
        );
    }
    assert_eq!(db.client().list_database_names().await?, ["memory", "other"]);
    Ok(())
}

#[tokio::test]
async fn transactions_conflict_wait_and_end_as_on_a_server() -> Result {
    let (_server, db) = served().await?;
    let (things, add) = (db.collection::<Document>("things"), doc! { "$inc": { "n": 1 } });
    things.insert_one(doc! { "n": 0 }).await?;
    let (mut winner, mut loser) =
        (db.client().start_session().await?, db.client().start_session().await?);
    winner.start_transaction().await?;
    loser.start_transaction().await?;
    things.update_one(doc! {}, add.clone()).session(&mut winner).await?;
    let conflict = things.update_one(doc! {}, add.clone()).session(&mut loser).await.unwrap_err();
    assert!(conflict.contains_label(TRANSIENT_TRANSACTION_ERROR));
    assert_eq!(refusal(loser.commit_transaction().await).0, 251);
    let waiting = things.find_one_and_update(doc! {}, add).max_time(Duration::from_millis(10));
    assert_eq!(refusal(waiting.await).0, 50);
    winner.commit_transaction().await?;
    winner.commit_transaction().await?;
    assert_eq!(things.distinct("n", doc! {}).await?, [1.into()]);
    Ok(())
}

#[tokio::test]
async fn what_is_listed_can_be_created_again() -> Result {
    let (_server, db) = served().await?;
    let options = doc! { "capped": true, "size": 4096, "max": 5, "validator": { "a": 1 } };
    let specs = [
        doc! { "v": 2, "key": { "_id": 1 }, "name": "_id_" },
        doc! { "v": 2, "key": { "a": 1 }, "name": "a", "unique": true, "partialFilterExpression": { "b": 1 } },
        doc! { "v": 2, "key": { "t": -1 }, "name": "t", "sparse": true, "expireAfterSeconds": 9, "hidden": true },
    ];
    db.run_command(doc! { "create": "old" }.into_iter().chain(options.clone()).collect()).await?;
    let mut create = doc! { "createIndexes": "old", "indexes": [&specs[1], &specs[2], { "key": { "z": 1 }, "name": "z", "odd": 1 }] };
    assert_eq!(refusal(db.run_command(create.clone()).await).0, 197);
    create.insert("ignoreUnknownIndexOptions", true);
    assert_eq!(db.run_command(create).await?.get_i32("numIndexesAfter")?, 4);
    db.run_command(doc! { "dropIndexes": "old", "index": { "z": 1.0 } }).await?;

    db.create_collection("new").await?;
    let mut rename = doc! { "renameCollection": "memory.old", "to": "memory.new" };
    assert_eq!(refusal(db.run_command(rename.clone()).await).0, 48);
    rename.insert("dropTarget", true);
    db.run_command(rename).await?;
    let list = async |command| db.run_cursor_command(command).await?.try_collect::<Vec<_>>().await;
    assert_eq!(list(doc! { "listIndexes": "new", "cursor": { "batchSize": 1 } }).await?, specs);
    let collections =
        list(doc! { "listCollections": 1, "filter": { "type": "collection" } }).await?;
    assert_eq!((collections.len(), collections[0].get_document("options")?), (1, &options));
    Ok(())
}

#[tokio::test]
async fn indexes_are_made_together_and_explained() -> Result {
    let (_server, db) = served().await?;
    let things = db.collection::<Document>("things");
    things.insert_many([1, 2, 3].map(|a| doc! { "_id": a, "a": a })).await?;
    let both = [index(doc! { "a": 1 }, false), index(doc! { "b": 1 }, true)];
    assert_eq!(refusal(things.create_indexes(both.clone()).await).0, 11000);
    assert_eq!(things.list_index_names().await?, ["_id_"]);
    assert_eq!(refusal(things.delete_many(doc! {}).hint(Hint::Keys(doc! { "a": 1 })).await).0, 2);

    things.create_index(both[0].clone()).await?;
    let delete = doc! { "delete": "things", "deletes": [{ "q": { "a": { "$gt": 1 } }, "limit": 0, "hint": { "a": 1 } }] };
    let plan = db.run_command(doc! { "explain": delete }).await?;
    let stats = plan.get_document("executionStats")?;
    assert_eq!(stats.get_i32("nReturned")?, 2);
    assert_eq!(
        stats.get_document("executionStages")?.get_document("inputStage")?.get_str("indexName")?,
        "a_1"
    );
    let last = things.find_one(doc! {}).hint(Hint::Keys(doc! { "$natural": -1 })).await?;
    assert_eq!(last, Some(doc! { "_id": 3, "a": 3 }));
    let stages = [
        doc! { "$collStats": { "storageStats": {} } },
        doc! { "$project": { "size": "$storageStats.size" } },
    ];
    assert_eq!(things.aggregate(stages).await?.try_next().await?, Some(doc! { "size": 63 }));
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() -> Result {
    let (_server, db) = served().await?;
    db.create_collection("checked").validator(doc! { "a": 1 }).await?;
    for (name, command) in [
        ("let", doc! { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }], "let": { "a": 1 } }),
        ("tailable", doc! { "find": "c", "tailable": true }),
        (
            "atClusterTime",
            doc! { "find": "c", "readConcern": { "level": "snapshot", "atClusterTime": 1 } },
        ),
        ("viewOn", doc! { "create": "c", "viewOn": "checked", "pipeline": [] }),
        ("collation", doc! { "create": "c", "collation": { "locale": "en" } }),
        ("index", doc! { "collMod": "checked", "index": { "name": "_id_", "hidden": true } }),
        (
            "bypassDocumentValidation",
            doc! { "insert": "checked", "documents": [{}], "bypassDocumentValidation": true },
        ),
        ("time series", doc! { "find": "system.buckets.c" }),
        ("$where", doc! { "find": "c", "filter": { "$where": "true" } }),
    ] {
        let (code, message) = refusal(db.run_command(command).await);
        assert!(code == 238 && message.contains(name), "{name}: {message}");
    }
    assert_eq!(db.list_collection_names().await?, ["checked"]);
    assert_eq!(
        atomdoc::from_driver(db).serve().await.unwrap_err().kind(),
        atomdoc::ErrorKind::InvalidInput
    );
    Ok(())
}

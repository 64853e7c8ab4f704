//! Options that only other programs use. Each test holds `serve` to a real server's answers.

use atomdoc::{
    Driver,
    bson::{Document, doc},
    mongodb::driver,
    prelude::*,
};
use futures_util::TryStreamExt;

use crate::support::{Result, refusal};

async fn first_batch(db: &driver::Database, command: Document) -> Result<Vec<Document>> {
    Ok(db.run_cursor_command(command).await?.try_collect().await?)
}

async fn options(db: &driver::Database) -> Result<Document> {
    let list = doc! { "listCollections": 1, "filter": { "name": "c" } };
    Ok(first_batch(db, list).await?[0].get_document("options")?.clone())
}

#[atomdoc::test]
async fn a_validator_refuses_what_its_level_and_action_say(db: Database) -> Result {
    let db = db.driver().unwrap();
    let (things, validator) = (db.collection("c"), doc! { "a": { "$gte": 0 } });
    // Whether it refuses an invalid insert, an update that spoils a document, and an update of a
    // document that was invalid already.
    for (level, action, expected) in [
        ("strict", "error", [true, true, true]),
        ("moderate", "error", [true, true, false]),
        ("off", "error", [false; 3]),
        ("strict", "warn", [false; 3]),
        ("moderate", "warn", [false; 3]),
    ] {
        things.drop().await?;
        things.insert_many([doc! { "_id": 1, "a": 1 }, doc! { "_id": 2, "a": -1 }]).await?;
        let lax = doc! { "collMod": "c", "validationLevel": level, "validationAction": action };
        db.run_command(lax).await?;
        db.run_command(doc! { "collMod": "c", "validator": &validator }).await?;
        let listed =
            doc! { "validator": &validator, "validationLevel": level, "validationAction": action };
        assert_eq!(options(&db).await?, listed);

        let lower = |id| things.update_one(doc! { "_id": id }, doc! { "$inc": { "a": -5 } });
        let writes = [
            things.insert_one(doc! { "a": -1 }).await.map(drop),
            lower(1).await.map(drop),
            lower(2).await.map(drop),
        ];
        let refused = writes.map(|write| write.is_err() && refusal(write).0 == 121);
        assert_eq!(refused, expected, "{level}, {action}");
        let invalid = things.count_documents(doc! { "a": { "$lt": 0 } }).await?;
        assert_eq!(invalid, if expected[0] { 1 } else { 3 });
    }
    Ok(())
}

#[atomdoc::test]
async fn a_lax_validator_is_created_and_then_enforced(db: Database) -> Result {
    let db = db.driver().unwrap();
    let create = |option: &str, value: &str| {
        db.run_command(doc! { "create": "c", "validator": { "a": 1 }, option: value })
    };
    assert_eq!(refusal(create("validationLevel", "loose").await).0, 2);
    assert_eq!(refusal(create("validationAction", "shrug").await).0, 2);
    create("validationAction", "warn").await?;
    assert_eq!(refusal(create("validationAction", "error").await).0, 48);
    assert_eq!(options(&db).await?, doc! { "validator": { "a": 1 }, "validationAction": "warn" });
    db.collection("c").insert_one(doc! {}).await?;
    db.run_command(doc! { "collMod": "c", "validationAction": "error" }).await?;
    assert_eq!(options(&db).await?.get_str("validationLevel")?, "strict");
    assert_eq!(refusal(db.collection("c").insert_one(doc! {}).await).0, 121);
    Ok(())
}

#[atomdoc::test]
async fn a_clustered_index_keeps_its_name(db: Database) -> Result {
    let (raw, db) = (db.raw("c"), db.driver().unwrap());
    let index = doc! { "v": 2, "key": { "_id": 1 }, "name": "theirs", "unique": true };
    db.run_command(doc! { "create": "c", "clusteredIndex": &index }).await?;
    db.run_command(doc! { "collMod": "c" }).await?;
    assert_eq!(options(&db).await?, doc! { "clusteredIndex": index });

    raw.insert_one(doc! { "_id": 1 }).await?;
    assert_eq!(raw.insert_one(doc! { "_id": 1 }).await.unwrap_err().index(), Some("_id_"));
    assert_eq!(first_batch(&db, doc! { "find": "c", "hint": "theirs" }).await?.len(), 1);
    assert_eq!(refusal(db.run_command(doc! { "find": "c", "hint": "_id_" }).await).0, 2);

    let create = |field: &str, name: &str| {
        db.run_command(
            doc! { "createIndexes": "c", "indexes": [{ "key": { field: 1 }, "name": name }] },
        )
    };
    let drop = |name: &str| db.run_command(doc! { "dropIndexes": "c", "index": name });
    create("_id", "_id_").await?;
    assert_eq!(create("a", "a_1").await?.get_i32("numIndexesAfter")?, 1);
    assert_eq!(refusal(create("b", "theirs").await).0, 6100906);
    assert_eq!(refusal(drop("theirs").await).0, 5979800);
    assert_eq!(drop("*").await?.get_i32("nIndexesWas")?, 1);
    assert_eq!(
        first_batch(&db, doc! { "listIndexes": "c" }).await?,
        [doc! { "v": 2, "key": { "_id": 1 }, "name": "theirs", "unique": true, "clustered": true }]
    );
    Ok(())
}

#[atomdoc::test]
async fn documents_tie_on_a_random_value_that_nothing_gave_them(db: Database) -> Result {
    let db = db.driver().unwrap();
    db.collection("c").insert_many([1, 3, 2].map(|id| doc! { "_id": id })).await?;
    let both = |direction: Document| {
        let sort = doc! { "luck": direction, "_id": -1 };
        let stages = [doc! { "$sort": &sort }];
        [
            doc! { "aggregate": "c", "pipeline": &stages[..], "cursor": {} },
            doc! { "find": "c", "sort": sort },
        ]
    };
    for command in both(doc! { "$meta": "randVal" }) {
        assert_eq!(first_batch(&db, command).await?, [3, 2, 1].map(|id| doc! { "_id": id }));
    }
    for (direction, code) in [
        (doc! { "$meta": "recordId" }, 31138),
        (doc! { "$meta": 1 }, 31138),
        (doc! { "$meta": "randVal", "more": 1 }, 9),
        (doc! { "$meta": "textScore" }, 40218),
    ] {
        for command in both(direction) {
            assert_eq!(refusal(db.run_command(command).await).0, code);
        }
    }
    Ok(())
}

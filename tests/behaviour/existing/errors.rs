//! Stored forms that do not read, and what the error says of them.

use atomdoc::{
    Result,
    bson::{self, Bson, Decimal128, Document, doc},
    prelude::*,
};

use super::{UUID, binary, id};
use crate::support::{fails, seeded};

#[derive(Debug, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum Step {
    Sent {
        #[serde(with = "atomdoc::date")]
        at: DateTime,
        tries: i32,
    },
}

#[derive(Debug, Default, Serialize, Deserialize, Document)]
#[document(collection = "things")]
#[serde(default)]
struct Thing {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    sizes: Vec<i64>,
    ratio: f64,
    steps: Vec<Step>,
    owner: Option<ObjectId>,
    #[document(unique)]
    twin: Option<ObjectId>,
    #[serde(with = "atomdoc::date")]
    at: Option<DateTime>,
    seen: Option<chrono::DateTime<chrono::Utc>>,
    serde_key: uuid::Uuid,
    bson_key: Option<bson::Uuid>,
    #[serde(with = "atomdoc::uuid")]
    key: uuid::Uuid,
}

#[derive(Debug, Projection)]
#[projection(of = Thing)]
struct Time {
    #[expect(dead_code, reason = "it is only read")]
    at: Option<DateTime>,
}

async fn check(db: &Database, cases: Vec<(Document, &str, [&str; 3])>) -> Result<()> {
    let things = db.repository::<Thing>().await?;
    for ((mut stored, path, words), id) in cases.into_iter().zip(4711..) {
        stored.insert("_id", id);
        things.raw().insert_one(stored).await?;
        let error = fails(things.get(Thing::by_id(id)).await, ErrorKind::Decode);
        assert_eq!(error.path(), Some(path), "{error}");
        for word in words.into_iter().chain([&*format!("`_id` {id}")]) {
            assert!(error.to_string().contains(word), "no {word} in: {error}");
        }
    }
    Ok(())
}

#[atomdoc::test]
async fn a_form_that_filters_would_miss_names_repair(db: Database) -> Result<()> {
    let (text, bytes, time) = (UUID.to_string(), UUID.as_bytes(), "2020-01-01T01:00:00+01:00");
    let sent = doc! { "kind": "Sent", "at": time, "tries": 1 };
    let cases = vec![
        (doc! { "at": time }, "at", ["a string", "`Option<DateTime>`", "repair"]),
        (doc! { "seen": time }, "seen", ["a string", "`Option<DateTime<Utc>>`", "repair"]),
        (doc! { "steps": [sent] }, "steps[0].at", ["a string", "`DateTime`", "repair"]),
        (
            doc! { "owner": id(0xab).to_hex().to_uppercase() },
            "owner",
            ["a string", "ObjectId", "repair"],
        ),
        (doc! { "owner": binary(0, &id(1).bytes()) }, "owner", ["binary", "ObjectId", "repair"]),
        (doc! { "twin": id(1).to_hex() }, "twin", ["a string", "ObjectId", "repair"]),
        (doc! { "name": binary(0, b"a") }, "name", ["binary", "`String`", "repair"]),
        (doc! { "ratio": (1_i64 << 53) + 1 }, "ratio", ["an Int64", "`f64`", "repair"]),
        (doc! { "serde_key": &text }, "serde_key", ["a string", "`Uuid`", "repair"]),
        (
            doc! { "serde_key": binary(4, bytes) },
            "serde_key",
            ["subtype 4", "atomdoc::uuid", "repair"],
        ),
        (doc! { "bson_key": &text }, "bson_key", ["a string", "Uuid", "repair"]),
        (doc! { "key": binary(0, bytes) }, "key", ["subtype 0", "`Uuid`", "repair"]),
        (doc! { "key": binary(3, bytes) }, "key", ["subtype 3", "legacy_uuids", "repair"]),
        (
            doc! { "bson_key": binary(3, bytes) },
            "bson_key",
            ["subtype 3", "legacy_uuids", "repair"],
        ),
    ];
    check(&db, cases).await?;
    let projected = db.repository::<Thing>().await?.get(Thing::by_id(4711)).select::<Time>().await;
    assert!(fails(projected, ErrorKind::Decode).to_string().contains("repair"));
    Ok(())
}

#[atomdoc::test]
async fn a_value_of_another_type_names_both_types_and_the_cure(db: Database) -> Result<()> {
    let price = Bson::Decimal128("19.90".parse::<Decimal128>().unwrap());
    let step = |fields: Document| doc! { "steps": [fields] };
    let cases = vec![
        (doc! { "name": id(1) }, "name", ["an ObjectId", "`String`", "atomdoc::object_id"]),
        (doc! { "ratio": price }, "ratio", ["a Decimal128", "`f64`", "atomdoc::decimal"]),
        (
            doc! { "name": binary(4, UUID.as_bytes()) },
            "name",
            ["a UUID", "`String`", "atomdoc::uuid"],
        ),
        (doc! { "seen": db.now() }, "seen", ["a date", "DateTime<Utc>", "atomdoc::date"]),
        (doc! { "sizes": [1, 2.5] }, "sizes[1]", ["a double", "`Vec<i64>`", "`f64`"]),
        (doc! { "name": null }, "name", ["null", "`String`", "`Option`"]),
        (
            step(doc! { "kind": "Sent", "at": db.now() }),
            "steps[0].tries",
            ["nothing", "`i32`", "serde(default)"],
        ),
        (step(doc! { "kind": "Lost" }), "steps[0]", ["`Lost`", "`Vec<Step>`", "serde(other)"]),
    ];
    check(&db, cases).await?;
    let things = seeded::<Thing>(&db, [doc! { "_id": 1, "sizes": ["hunter2"] }]).await?;
    let error = fails(things.get(Thing::by_id(1)).await, ErrorKind::Decode).to_string();
    assert!(error.contains("a string") && !error.contains("hunter2"), "{error}");
    Ok(())
}

#[atomdoc::test]
async fn a_projection_names_the_document_too(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "things", index(text(title)))]
    struct Listed {
        #[serde(rename = "_id")]
        id: i32,
        title: String,
        #[document(index)]
        rank: i32,
        size: i32,
    }
    #[derive(Debug, Projection)]
    #[projection(of = Listed)]
    struct Size {
        #[expect(dead_code, reason = "it is only read")]
        size: i32,
    }
    #[derive(Debug, Projection)]
    #[projection(of = Listed)]
    struct Rank {
        #[expect(dead_code, reason = "it is only read")]
        rank: i32,
    }
    let stored = doc! { "_id": 4711, "title": "lamp", "rank": 0.5, "size": "L" };
    let things = seeded::<Listed>(&db, [stored]).await?;
    let (ranked, rename) = (|| Listed::RANK.gt(0), Listed::update().set(Listed::TITLE, "lamp"));
    let sizes = || things.find(ranked()).select::<Size>();
    for result in [
        sizes().await.map(drop),
        sizes().stream().await?.try_next().await.map(drop),
        sizes().page(1, None).await.map(drop),
        things.get(Listed::by_id(4711)).select::<Size>().await.map(drop),
        things.search("lamp").select::<Size>().await.map(drop),
        things.find_one_and_update(ranked(), rename).select::<Size>().await.map(drop),
        things.find(ranked()).select::<Rank>().await.map(drop),
        things.find_one(ranked()).select::<Rank>().await.map(drop),
    ] {
        let error = fails(result, ErrorKind::Decode).to_string();
        assert!(error.contains("`_id` 4711"), "{error}");
    }
    Ok(())
}

//! Indexes, validators and counters that another program set up.

use atomdoc::{
    Result,
    backend::{CollectionKind, Index, Operation, Settings},
    bson::{RawDocumentBuf, doc, rawdoc},
    prelude::*,
};

use crate::support::{fails, in_parallel, run};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "members")]
struct Member {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(unique(name = "by_phone"))]
    phone: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "members")]
struct StoresNull {
    #[document(unique)]
    phone: Option<String>,
}

fn unique(key: RawDocumentBuf) -> Index {
    Index { name: "theirs".into(), key, unique: true, ..Index::default() }
}

#[atomdoc::test]
async fn a_sparse_index_serves_where_none_is_left_out(db: Database) -> Result<()> {
    let sparse = Index { sparse: true, ..unique(rawdoc! { "phone": 1.0 }) };
    run(&db, "members", Operation::CreateIndex(sparse)).await?;
    assert!(db.schema_plan::<Member>().await?.changes().is_empty());
    let members = db.repository::<Member>().await?;
    let member = |id, phone: Option<&str>| Member { id, phone: phone.map(Into::into) };
    members.insert_many([member(1, None), member(2, None), member(3, Some("1"))]).await?;
    assert_eq!(members.get(Member::by_phone("1")).explain().await?.indexes, ["theirs"]);
    let error = fails(members.insert_one(&member(4, Some("1"))).await, ErrorKind::DuplicateKey);
    assert_eq!(error.index(), Some("by_phone"));

    let error = fails(db.repository::<StoresNull>().await, ErrorKind::Schema).to_string();
    assert!(error.contains("apply_and_drop"), "{error}");
    assert!(db.schema_plan::<StoresNull>().await?.apply_and_drop().await?.changes().is_empty());
    let nulls = [None, None].map(|phone| StoresNull { phone });
    db.repository::<StoresNull>().await?.insert_many(nulls).await.map(drop)
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tags")]
struct Tag {
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    name: String,
}

#[atomdoc::test]
async fn a_plan_sees_every_option_of_an_index(db: Database) -> Result<()> {
    let plain = rawdoc! { "locale": "en", "strength": 2 };
    let with = |collation, options| Index {
        collation: Some(collation),
        options,
        ..unique(rawdoc! { "name": 1 })
    };
    for (index, serves) in [
        (with(plain.clone(), rawdoc! {}), true),
        (with(plain, rawdoc! { "hidden": true }), false),
        (
            with(rawdoc! { "locale": "en", "strength": 2, "alternate": "shifted" }, rawdoc! {}),
            false,
        ),
        (with(rawdoc! { "locale": "en", "strength": 2, "caseLevel": true }, rawdoc! {}), false),
    ] {
        run(&db, "tags", Operation::CreateIndex(index)).await?;
        let plan = db.schema_plan::<Tag>().await?;
        assert_eq!(plan.changes().is_empty(), serves, "{plan}");
        assert!(plan.apply_and_drop().await?.changes().is_empty());
        db.raw("tags").drop_collection().await?;
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "files")]
struct File {
    #[serde(rename = "_id")]
    id: i32,
    #[document(inc)]
    size: i64,
}

#[atomdoc::test]
async fn a_plan_leaves_a_clustered_key_alone(db: Database) -> Result<()> {
    let settings = Settings { kind: CollectionKind::Clustered, ..Settings::default() };
    run(&db, "files", Operation::CreateCollection(settings)).await?;
    assert!(db.schema_plan::<File>().await?.changes().is_empty());
    let twins =
        db.repository::<File>().await?.insert_many([0, 0].map(|id| File { id, size: 0 })).await;
    assert_eq!(fails(twins, ErrorKind::DuplicateKey).fields(), ["_id"]);
    Ok(())
}

#[cfg(feature = "mongodb")]
#[test]
#[ignore = "needs a server"]
fn a_plan_leaves_a_clustered_key_of_any_name_alone() {
    atomdoc::testing::on_server(async |db| -> Result<()> {
        use atomdoc::Driver;
        let key = doc! { "key": { "_id": 1 }, "unique": true, "name": "theirs" };
        let create = doc! { "create": "files", "clusteredIndex": key };
        db.driver().unwrap().run_command(create).await.unwrap();
        assert_eq!(db.schema_plan::<File>().await?.changes(), []);
        Ok(())
    });
}

#[atomdoc::test]
async fn a_validator_of_anothers_names_the_fields(db: Database) -> Result<()> {
    let properties = rawdoc! {
        "_id": {},
        "size": { "minimum": 0 },
        "owner": { "required": ["name"], "properties": { "age": { "bsonType": "int" } } },
        "parts": { "items": { "properties": { "kind": { "enum": ["a"] } } } },
    };
    let schema =
        rawdoc! { "required": ["size"], "additionalProperties": false, "properties": properties };
    let validator =
        Some(rawdoc! { "$jsonSchema": schema, "$or": [{ "_id": { "$lt": 9 } }, { "size": 9 }] });
    run(&db, "files", Operation::CreateCollection(Settings { validator, ..Settings::default() }))
        .await?;
    let files = db.repository::<File>().await?;
    files.insert_one(&File { id: 1, size: 0 }).await?;

    let grow = |amount| files.update_one(File::by_id(1), File::update().inc(File::SIZE, amount));
    let error = fails(grow(-1).await, ErrorKind::Invariant).to_string();
    assert!(error.contains("refused the write at `size`"), "{error}");
    let error = fails(grow(1).once("a").await, ErrorKind::Invariant).to_string();
    assert!(error.contains("`_atomdoc_once`; `once` keeps"), "{error}");
    let bad = doc! { "_id": 10, "extra": 1, "owner": { "age": "old" }, "parts": [{ "kind": "a" }, { "kind": "b" }] };
    let error = fails(files.raw().insert_one(bad).await, ErrorKind::Invariant);
    assert_eq!(error.fields(), ["_id", "extra", "owner.age", "owner.name", "parts.kind", "size"]);
    Ok(())
}

#[atomdoc::test]
async fn a_counter_that_is_kept_in_another_field_does_not_start_again(db: Database) -> Result<()> {
    let theirs = [doc! { "_id": "empty" }, doc! { "_id": "users", "seq": 5000.0 }];
    db.raw("counters").insert_many(theirs.clone()).await?;
    let counter = db.counter("users");
    let draws = in_parallel(8, |_| counter.next().into_future()).await;
    for result in draws.into_iter().chain([counter.current().await, counter.advance_to(7).await]) {
        let error = fails(result, ErrorKind::Schema).to_string();
        assert!(error.contains(r#"counters_in("counters", "seq")"#), "{error}");
    }
    assert_eq!(db.raw("counters").find(doc! {}).sort(doc! { "_id": 1 }).await?, theirs);
    assert_eq!(db.clone().counters_in("counters", "seq").counter("users").next().await?, 5001);
    assert_eq!(db.counter("empty").next().await?, 1);
    Ok(())
}

use std::collections::BTreeMap;

use atomdoc::{
    Result, SchemaChange,
    backend::{Index, Operation},
    bson::{RawDocumentBuf, rawdoc},
    prelude::*,
    testing::TestDb,
};

use crate::support::{fails, run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "items", index(hashed(owner)), index(wildcard(facts)))]
#[document(index(kind, -size), index(size), index(note, sparse = true), index(-kind, hidden = true))]
struct Item {
    #[serde(rename = "_id")]
    id: i32,
    owner: i32,
    kind: i32,
    size: i32,
    note: Option<String>,
    facts: BTreeMap<String, i32>,
}

async fn items(db: &Database) -> Result<Repository<Item>> {
    let item = |id| Item {
        id,
        owner: id % 50,
        kind: id % 2,
        size: id % 20,
        note: None,
        facts: [(format!("f{}", id % 4), id)].into(),
    };
    let items = db.repository::<Item>().await?;
    items.insert_many((0..200).map(item)).await?;
    Ok(items)
}

#[atomdoc::test]
async fn each_kind_serves_its_queries(db: Database) -> Result<()> {
    let items = items(&db).await?;
    assert!(db.schema_plan::<Item>().await?.changes().is_empty());
    for (filter, indexes, found) in [
        (Item::OWNER.eq(7), &["owner_hashed"][..], 4),
        (Item::OWNER.gt(47), &[], 8),
        (Item::FACTS.key("f1").lt(20), &["facts.$**_1"], 5),
        (Item::KIND.eq(1), &["kind_1_size_-1"], 100),
    ] {
        let plan = items.find(filter).explain().await?;
        assert_eq!(
            (&plan.indexes, plan.returned),
            (&Vec::from_iter(indexes.iter().map(|it| it.to_string())), found)
        );
        assert_eq!(plan.documents_examined, if indexes.is_empty() { 200 } else { found });
        assert_eq!(plan.keys_examined, if indexes.is_empty() { 0 } else { found });
    }
    Ok(())
}

#[atomdoc::test]
async fn a_hint_and_a_batch_size_change_no_answer(db: Database) -> Result<()> {
    let items = items(&db).await?;
    let find = || {
        items.find(Item::KIND.eq(1) & Item::SIZE.lt(6)).sort(Item::SIZE.asc().then(Item::ID.asc()))
    };
    let expected = find().await?;
    assert_eq!(find().hint(Item::SIZE.asc()).explain().await?.indexes, ["size_1"]);
    assert_eq!(find().hint(Item::SIZE.asc()).batch_size(4).await?, expected);
    assert_eq!(find().hint(Item::SIZE.asc()).page(7, None).await?.items, expected[..7]);
    fails(find().hint(Item::NOTE.asc()).await, ErrorKind::InvalidInput);
    fails(find().hint(Item::KIND.desc()).await, ErrorKind::InvalidInput);
    fails(find().hint(Item::SIZE.desc()).await, ErrorKind::InvalidInput);
    Ok(())
}

#[tokio::test]
async fn the_log_shows_an_index_that_narrows_too_little() -> Result<()> {
    let db = TestDb::new();
    let items = items(&db).await?;
    db.take_log();
    items.find(Item::KIND.eq(1)).await?;
    assert!(db.take_log().scans().is_empty());
    items.find(Item::KIND.eq(1) & Item::OWNER.gt(48)).await?;
    assert_eq!(db.take_log().scans().len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn a_unique_index_that_was_hidden_by_hand_still_opens(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "users")]
    struct User {
        #[document(unique)]
        name: String,
    }
    let (key, options) = (rawdoc! { "name": 1 }, rawdoc! { "hidden": true });
    let index = Index { name: "name_1".into(), key, unique: true, options, ..Index::default() };
    run(&db, "users", Operation::CreateIndex(index)).await?;
    let (users, ada) = (db.repository::<User>().await?, User { name: "Ada".into() });
    fails(users.insert_many([&ada, &ada]).await, ErrorKind::DuplicateKey);
    assert_eq!(db.schema_plan::<User>().await?.changes().len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn a_plan_drops_only_what_could_be_declared(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "posts")]
    struct Plain {
        title: String,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "posts", index(text(title)))]
    struct Searched {
        title: String,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "posts", index(text(title = 2)))]
    struct Weighted {
        title: String,
    }
    let index =
        |(name, key): (&str, RawDocumentBuf)| Index { name: name.into(), key, ..Index::default() };
    let keys = [
        ("words", rawdoc! { "title": "text" }),
        ("flat", rawdoc! { "at": "2d" }),
        ("all", rawdoc! { "$**": 1 }),
        ("round", rawdoc! { "at": "2dsphere" }),
    ];
    for foreign in keys.map(index) {
        run(&db, "posts", Operation::CreateIndex(foreign)).await?;
    }
    let plan = db.schema_plan::<Plain>().await?;
    assert!(
        matches!(plan.changes(), [SchemaChange::DropIndex(it)] if it.name == "round"),
        "{plan}"
    );
    plan.apply_and_drop().await?;

    let posts = db.repository::<Searched>().await?;
    posts.insert_one(&Searched { title: "Ovens".into() }).await?;
    assert_eq!(posts.search("oven").count().await?, 1);
    fails(db.repository::<Weighted>().await, ErrorKind::Schema);
    db.schema_plan::<Weighted>().await?.apply_and_drop().await?;
    assert_eq!(db.repository::<Weighted>().await?.search("oven").await?[0].score, 2.0);
    Ok(())
}

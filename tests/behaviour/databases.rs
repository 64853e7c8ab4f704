//! Several databases of one client, as a backend gives them.

use atomdoc::{
    Database, ErrorKind, Result,
    backend::{Find, Intent, Operation, Query, Reply, Request, Settings, Transaction, Write},
    bson::{RawDocumentBuf, doc, rawdoc},
    testing::{Fault, TestDb},
};
use futures_util::TryStreamExt;

use crate::support::{fails, in_parallel, run};

fn sibling(db: &Database, suffix: &str) -> Result<Database> {
    db.backend().sibling(&format!("{}_{suffix}", db.name())).map(Database::shared)
}

async fn send(
    db: &Database,
    transaction: Option<&Transaction>,
    intent: Intent,
    operation: Operation,
) -> Result<Reply> {
    let (operation, options) = (&operation, &Default::default());
    let request = Request { collection: "things", operation, options, transaction, intent };
    db.backend().execute(request).await
}

async fn put(db: &Database, collection: &str, id: i32) -> Result<()> {
    db.raw(collection).insert_many([doc! { "_id": id }]).await.map(drop)
}

async fn ids(db: &Database, collection: &str) -> Result<Vec<i32>> {
    let all = db.raw(collection).find(doc! {}).sort(doc! { "_id": 1 }).await?;
    Ok(all.iter().map(|document| document.get_i32("_id").unwrap()).collect())
}

async fn aggregate(db: &Database, stage: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
    let operation = Operation::Aggregate { pipeline: vec![stage], collation: None };
    run(db, "things", operation).await?.into_documents()?.into_vec().await
}

#[atomdoc::test]
async fn each_database_is_listed_and_dropped_alone(db: Database) -> Result<()> {
    let other = sibling(&db, "other")?;
    let databases = async || {
        let mut names = run(&db, "", Operation::ListDatabases).await?.into_names()?;
        names.retain(|name| name.starts_with(db.name()));
        Ok::<_, atomdoc::Error>(names)
    };
    put(&db, "things", 1).await?;
    assert_eq!(databases().await?, [db.name()]);
    put(&other, "things", 1).await?;
    put(&other, "more", 2).await?;
    assert_eq!(databases().await?, [db.name(), other.name()]);
    assert_eq!(run(&db, "", Operation::ListCollections).await?.into_names()?, ["things"]);
    let listed = run(&other, "", Operation::ListCollections).await?.into_names()?;
    assert_eq!(listed, ["more", "things"]);

    db.drop_database().await?;
    assert_eq!(databases().await?, [other.name()]);
    assert_eq!(ids(&sibling(&db, "other")?, "things").await?, [1]);
    Ok(())
}

#[atomdoc::test]
async fn two_databases_cannot_differ_only_in_case(db: Database) -> Result<()> {
    put(&sibling(&db, "acme")?, "things", 1).await?;
    assert_eq!(put(&sibling(&db, "Acme")?, "things", 2).await.unwrap_err().code(), Some(13297));
    Ok(())
}

#[atomdoc::test]
async fn a_pipeline_reads_its_own_database_and_writes_to_any(db: Database) -> Result<()> {
    let other = sibling(&db, "other")?;
    put(&db, "more", 1).await?;
    put(&other, "things", 2).await?;
    put(&other, "more", 3).await?;
    let joined = rawdoc! { "$lookup": { "from": "more", "pipeline": [], "as": "more" } };
    assert_eq!(aggregate(&other, joined).await?, [rawdoc! { "_id": 2, "more": [{ "_id": 3 }] }]);

    let out = |name: &str| rawdoc! { "$out": { "db": name, "coll": "more" } };
    let merge = |name: &str| rawdoc! { "$merge": { "into": { "db": name, "coll": "more" } } };
    aggregate(&other, merge(db.name())).await?;
    assert_eq!((ids(&db, "more").await?, ids(&other, "more").await?), (vec![1, 2], vec![3]));
    aggregate(&other, rawdoc! { "$out": "more" }).await?;
    assert_eq!((ids(&db, "more").await?, ids(&other, "more").await?), (vec![1, 2], vec![2]));
    aggregate(&other, out(db.name())).await?;
    assert_eq!(ids(&db, "more").await?, [2]);

    for (stage, code) in [(out("a.b"), 73), (merge("a b"), 73), (out("local"), 31321)] {
        assert_eq!(aggregate(&other, stage).await.unwrap_err().code(), Some(code));
    }
    Ok(())
}

#[atomdoc::test]
async fn calls_that_wait_together_reach_their_own_databases(db: Database) -> Result<()> {
    let outcomes = in_parallel(300, |number| {
        let (db, id, owner) = (db.clone(), number as i32 / 3, number as i32 % 3);
        async move {
            let db = sibling(&db, &owner.to_string())?;
            let document = rawdoc! { "_id": id, "owner": owner };
            send(&db, None, Intent::Other, Write::Insert(document.clone()).into()).await?;
            let find = Find { limit: Some(1), ..Query::from(rawdoc! { "_id": id }).into() };
            let found = send(&db, None, Intent::Keyed, Operation::Find(find)).await?;
            assert_eq!(found.into_documents()?.into_vec().await?, [document]);
            Ok(())
        }
    });
    outcomes.await.into_iter().collect()
}

#[atomdoc::test]
async fn siblings_close_together(db: Database) -> Result<()> {
    let other = sibling(&db, "other")?;
    sibling(&other, "third")?.close().await;
    fails(put(&db, "things", 1).await, ErrorKind::Connection);
    fails(put(&other, "things", 1).await, ErrorKind::Connection);
    Ok(())
}

#[atomdoc::test]
async fn on_a_replica_set_a_transaction_spans_siblings(db: Database) -> Result<()> {
    let other = sibling(&db, "other")?;
    put(&db, "things", 0).await?;
    put(&other, "things", 0).await?;
    for (end, kept) in [(Operation::Abort, vec![0]), (Operation::Commit, vec![0, 1])] {
        let transaction = run(&db, "", Operation::Begin).await?.into_transaction()?;
        for db in [&db, &other] {
            assert!(db.backend().owns(&transaction));
            let insert = Write::Insert(rawdoc! { "_id": 1 }).into();
            send(db, Some(&transaction), Intent::Other, insert).await?;
            assert_eq!(ids(db, "things").await?, [0]);
        }
        send(&other, Some(&transaction), Intent::Other, end).await?;
        assert_eq!([ids(&db, "things").await?, ids(&other, "things").await?], [&*kept, &*kept]);
    }
    Ok(())
}

#[atomdoc::test]
async fn on_a_replica_set_a_change_stream_follows_one_database(db: Database) -> Result<()> {
    let other = sibling(&db, "other")?;
    for db in [&db, &other] {
        let settings = Settings { change_images: true, ..Settings::default() };
        run(db, "things", Operation::CreateCollection(settings)).await?;
    }
    let watch = Operation::Watch { filter: rawdoc! {}, resume_after: None };
    let mut batches = run(&other, "things", watch).await?.into_documents()?.rest.unwrap();
    put(&db, "things", 1).await?;
    db.drop_database().await?;
    put(&other, "things", 2).await?;
    let event = loop {
        let batch = batches.try_next().await?.unwrap();
        if let Some(event) = batch.into_iter().find(|it| it.get_str("operationType").is_ok()) {
            break event;
        }
    };
    assert_eq!(event.get_document("documentKey").unwrap(), &*rawdoc! { "_id": 2 });
    assert_eq!(event.get_document("ns").unwrap().get_str("db").unwrap(), other.name());
    Ok(())
}

#[tokio::test]
async fn the_siblings_of_a_test_database_share_its_controls_and_are_forked() -> Result<()> {
    let db = TestDb::new();
    let other = sibling(&db, "other")?;
    put(&other, "things", 1).await?;
    assert_eq!(db.log().on("things").len(), 1);
    db.clock().advance(std::time::Duration::from_secs(5));
    assert_eq!(other.now(), db.now());

    let fork = sibling(&db.fork(), "other")?;
    db.inject(Fault::unreachable());
    fails(put(&other, "things", 2).await, ErrorKind::Connection);
    put(&fork, "things", 3).await?;
    db.heal();
    assert_eq!((ids(&other, "things").await?, ids(&fork, "things").await?), (vec![1], vec![1, 3]));
    Ok(())
}

//! Clients and servers that are set up in other ways than the default.

use atomdoc::{
    Change, Result,
    bson::doc,
    mongodb::{
        MongoDb,
        driver::options::{ClientOptions, ServerApi, ServerApiVersion},
    },
    prelude::*,
};
use atomdoc_servers::{Cluster, Topology};

use super::{Note, fail, note, view, views};
use crate::{support::fails, transactions::unblocked};

#[tokio::test]
#[ignore = "needs a server"]
async fn the_urls_options_are_honoured_or_refused_by_name() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let open = async |option: &str| {
        atomdoc::connect(&(cluster.url("shop") + option)).await?.repository::<Note>().await
    };
    let notes = open("&retryReads=false").await?;
    notes.insert_one(&note(0)).await?;
    fail(&cluster, doc! { "times": 1 }, &["find"], doc! { "closeConnection": true });
    fails(views(&notes, 0).await, ErrorKind::Connection);

    for level in ["local", "available", "majority", "snapshot", "linearizable"] {
        let notes = open(&format!("&readConcernLevel={level}")).await?;
        let mut changes = notes.watch(Filter::all()).await?;
        notes.update_one(Note::by_id(0), view()).await?;
        assert!(matches!(changes.try_next().await?.unwrap().change, Change::Updated { .. }));
        let inside = notes.database().transaction(async || views(&notes, 0).await).await;
        match level {
            "available" | "linearizable" => {
                assert!(fails(inside, ErrorKind::InvalidInput).to_string().contains(level))
            }
            _ => _ = inside?,
        }
    }
    let notes = open("&readConcernLevel=linearizable").await?;
    let error =
        fails(notes.raw().aggregate([doc! { "$out": "copies" }]).await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`Linearizable`"), "{error}");
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "labels", invariant(named = Self::NAME.ne("")))]
struct Label {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    name: String,
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_strict_client_of_the_stable_api_works() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let mut options = ClientOptions::parse(cluster.url("shop")).await.unwrap();
    options.server_api =
        Some(ServerApi::builder().version(ServerApiVersion::V1).strict(true).build());
    let db = Database::new(MongoDb::with_options(options).await?);
    db.raw("labels").insert_one(doc! { "_id": 0, "name": "a" }).await?;

    // A unique index that is still being built enforces nothing.
    cluster.fail_point("hangAfterStartingIndexBuild", "alwaysOn", doc! {});
    let meanwhile = async {
        let listed = || {
            cluster
                .admin(doc! { "currentOp": 1, "desc": { "$regex": "IndexBuild" }, "active": true })
        };
        while listed().get_array("inprog").unwrap().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        let outcome = db.repository::<Label>().verify_only().await;
        cluster.fail_point("hangAfterStartingIndexBuild", "off", doc! {});
        fails(outcome, ErrorKind::Schema);
    };
    tokio::join!(db.schema_plan::<Label>().await?.apply(), unblocked(meanwhile)).0?;

    let labels = db.repository::<Label>().verify_only().await?;
    db.transaction(async || labels.insert_one(&Label { id: 1, name: "b".into() }).await).await?;
    assert_eq!(labels.distinct(Label::NAME, Filter::all()).await?, ["a", "b"]);

    // The Stable API cannot switch change images on, but can use them.
    atomdoc::connect(&cluster.url("shop")).await?.repository::<Note>().await?;
    let notes = db.repository::<Note>().await?;
    let mut changes = notes.watch(Filter::all()).await?;
    notes.insert_one(&note(1)).await?;
    assert_eq!(changes.try_next().await?.unwrap().change, Change::Inserted(note(1)));
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_client_that_came_before_the_replica_set_has_transactions() -> Result<()> {
    let cluster = Cluster::uninitiated();
    let early = atomdoc::connect(&(cluster.url("shop") + "&serverSelectionTimeoutMS=300")).await;
    assert!(fails(early, ErrorKind::Connection).to_string().contains("rs.initiate()"));
    let url = format!(
        "mongodb://{}/shop?directConnection=true&heartbeatFrequencyMS=500",
        cluster.hosts()
    );
    let db = atomdoc::connect(&url).await?;
    cluster.initiate();
    let notes = db.repository::<Note>().await?;
    db.transaction(async || notes.insert_one(&note(1)).await).await.map(drop)
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_failure_to_connect_names_its_cause() {
    let cluster = Cluster::start(Topology::ReplicaSet);
    cluster.admin(doc! { "createUser": "ada", "pwd": "s3cret", "roles": ["root"] });
    for (user, options, cause) in [
        ("", "replicaSet=mistyped", "replica set `mistyped`, but the server is in `test`"),
        ("", "tls=true", "may not use TLS"),
        ("ada:s3cret@", "w=1", "`authSource` to `admin`"),
    ] {
        let wait = if user.is_empty() { 300 } else { 10_000 };
        let url = format!(
            "mongodb://{user}{}/shop?serverSelectionTimeoutMS={wait}&{options}",
            cluster.hosts()
        );
        let error = atomdoc::connect(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}

/// MongoDB 8.0 answers so until its feature compatibility version is raised.
#[tokio::test]
#[ignore = "needs a server"]
async fn a_bulk_works_on_a_server_that_does_not_allow_bulk_write_yet() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let notes = atomdoc::connect(&cluster.url("shop")).await?.repository::<Note>().await?;
    fail(&cluster, "alwaysOn", &["bulkWrite"], doc! { "errorCode": 115 });
    let bulk = notes.bulk().insert_one(&note(0)).update_one(Note::by_id(0), view());
    bulk.update_one(Note::by_id(0), view()).await?;
    assert_eq!(views(&notes, 0).await?, 2);
    Ok(())
}

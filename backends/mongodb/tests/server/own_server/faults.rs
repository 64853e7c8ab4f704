use std::time::Duration;

use atomdoc_core::{
    ErrorKind::{self, Connection, OutcomeUnknown, Timeout},
    Options, Result,
    backend::{Operation, Settings, Write},
};
use atomdoc_mongodb::MongoDb;
use atomdoc_servers::{Cluster, Topology};
use bson::{Document, doc, rawdoc};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::support::{
    COLLECTION, Things, delay, drop_once_sent, eventually, fail, increment, modify, operators,
};

const WRITES: [&str; 5] = ["insert", "update", "findAndModify", "bulkWrite", "commitTransaction"];

/// Ways to add 1 to the document with the id 0.
#[derive(Debug, Clone, Copy)]
enum Way {
    UpdateOne,
    FindAndModify,
    Bulk,
    UpdateMany,
    Commit,
}

async fn add_one(things: &Things, way: Way) -> Result<()> {
    let (filter, change) = (rawdoc! { "_id": 0 }, operators(rawdoc! { "$inc": { "n": 1 } }));
    match way {
        Way::UpdateOne => things.write(increment(0)).await.map(drop),
        Way::FindAndModify => things.run(modify(filter, change)).await.map(drop),
        Way::Bulk => things.bulk(vec![increment(0), increment(-1)], true).await.map(drop),
        Way::UpdateMany => {
            let write = Write::Update { query: filter.into(), change, upsert: false, many: true };
            things.write(write).await.map(drop)
        }
        Way::Commit => things.run(Operation::Commit).await.map(drop),
    }
}

struct Row {
    fault: Document,
    times: i32,
    /// The error, and whether it is applied, for a write that is resent and for one that is not.
    resent: (Option<ErrorKind>, bool),
    sent_once: (Option<ErrorKind>, bool),
}

fn table() -> Vec<Row> {
    let closed = doc! { "closeConnection": true };
    let concern =
        |code: i32| doc! { "writeConcernError": { "code": code, "errmsg": "no majority" } };
    let retryable = |mut fault: Document| {
        fault.insert("errorLabels", vec!["RetryableWriteError"]);
        fault
    };
    let stepped_down = retryable(doc! { "errorCode": 189 });
    let (fine, lost, applied) =
        ((None, true), (Some(OutcomeUnknown), false), (Some(OutcomeUnknown), true));
    vec![
        Row { fault: closed.clone(), times: 1, resent: fine, sent_once: lost },
        Row { fault: closed, times: 2, resent: lost, sent_once: lost },
        Row { fault: retryable(concern(91)), times: 1, resent: fine, sent_once: applied },
        Row { fault: retryable(concern(91)), times: 2, resent: applied, sent_once: applied },
        Row { fault: concern(64), times: 1, resent: applied, sent_once: applied },
        Row { fault: stepped_down.clone(), times: 1, resent: fine, sent_once: lost },
        Row { fault: stepped_down, times: 2, resent: lost, sent_once: lost },
        Row { fault: doc! { "errorCode": 50 }, times: 1, resent: lost, sent_once: lost },
    ]
}

async fn check_table(cluster: &Cluster, things: &Things, way: Way, is_resent: bool) {
    for Row { fault, times, resent, sent_once } in table() {
        let before = things.n(0).await;
        let mut caller = things.clone();
        if let Way::Commit = way {
            caller = things.begin().await;
            caller.write(increment(0)).await.unwrap();
        }
        fail(cluster, times, &WRITES, fault.clone());
        let error = add_one(&caller, way).await.err();
        cluster.fail_point("failCommand", "off", doc! {});
        let (kind, is_applied) = if is_resent { resent } else { sent_once };
        let outcome = (error.map(|error| error.kind()), things.n(0).await - before);
        assert_eq!(outcome, (kind, i32::from(is_applied)), "{way:?}, {times} times {fault}");
        if let Way::Commit = way {
            add_one(&caller, way).await.unwrap();
            assert_eq!(things.n(0).await, before + 1, "a new commit after {times} times {fault}");
        }
    }
}

/// A client that finds its server again soon after each fault.
async fn set_up(topology: Topology) -> (Cluster, Things) {
    let cluster = Cluster::start(topology);
    let url = format!("mongodb://{}/shop?heartbeatFrequencyMS=500", cluster.hosts());
    let things = Things::of(MongoDb::connect(&url).await.unwrap());
    things.insert(rawdoc! { "_id": 0, "n": 0 }).await.unwrap();
    (cluster, things)
}

macro_rules! table_tests {
    ($($name:ident: $topology:ident, $way:ident, $is_resent:expr;)*) => {$(
        #[tokio::test]
        #[ignore = "needs a server"]
        async fn $name() {
            let (cluster, things) = set_up(Topology::$topology).await;
            let is_resent = $is_resent && (!matches!(Way::$way, Way::Bulk) || things.has_bulk_write().await);
            check_table(&cluster, &things, Way::$way, is_resent).await;
        }
    )*};
}

table_tests! {
    update_one_is_resent_or_in_doubt: ReplicaSet, UpdateOne, true;
    find_and_modify_is_resent_or_in_doubt: ReplicaSet, FindAndModify, true;
    a_bulk_write_is_resent_or_in_doubt: ReplicaSet, Bulk, true;
    a_commit_is_resent_or_in_doubt: ReplicaSet, Commit, true;
    update_many_is_in_doubt: ReplicaSet, UpdateMany, false;
    a_write_to_a_standalone_is_in_doubt: Standalone, UpdateOne, false;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_write_whose_reply_is_lost_is_applied_once() {
    let (cluster, things) = set_up(Topology::ReplicaSet).await;
    let lose_reply =
        || cluster.fail_point("onPrimaryTransactionalWrite", doc! { "times": 1 }, doc! {});
    for way in [Way::UpdateOne, Way::FindAndModify] {
        lose_reply();
        add_one(&things, way).await.unwrap();
    }
    lose_reply();
    assert_eq!(things.insert(rawdoc! { "no id": true }).await.unwrap().inserted, 1);
    assert_eq!((things.n(0).await, things.count().await), (2, 2));

    // The second attempt's plain refusal says nothing of the first.
    lose_reply();
    cluster.fail_point(
        "failCommand",
        doc! { "skip": 1 },
        doc! { "failCommands": ["update"], "errorCode": 13 },
    );
    assert_eq!(add_one(&things, Way::UpdateOne).await.unwrap_err().kind(), OutcomeUnknown);
    assert_eq!(things.n(0).await, 3);
    assert_eq!(
        add_one(&things, Way::UpdateOne).await.unwrap_err().kind(),
        ErrorKind::Authentication
    );

    fail(
        &cluster,
        1,
        &WRITES,
        doc! { "writeConcernError": { "code": 64, "errmsg": "no majority" } },
    );
    assert_eq!(things.insert(rawdoc! {}).await.unwrap_err().kind(), OutcomeUnknown);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_read_is_repeated_once_and_is_never_in_doubt() {
    let (cluster, things) = set_up(Topology::ReplicaSet).await;
    fail(&cluster, 1, &["find"], doc! { "closeConnection": true });
    assert_eq!(things.n(0).await, 0);
    fail(&cluster, 2, &["find"], doc! { "closeConnection": true });
    assert_eq!(things.find(rawdoc! {}).await.unwrap_err().kind(), Connection);

    let hasty =
        things.with(Options { timeout: Some(Duration::from_millis(50)), ..Options::default() });
    cluster.fail_point("maxTimeAlwaysTimeOut", "alwaysOn", doc! {});
    assert_eq!(hasty.find(rawdoc! {}).await.unwrap_err().kind(), Timeout);
    assert_eq!(add_one(&hasty, Way::FindAndModify).await.unwrap_err().kind(), OutcomeUnknown);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_later_batch_that_fails_keeps_the_earlier_ones_in_the_report() {
    let (cluster, things) = set_up(Topology::Standalone).await;
    cluster.fail_point(
        "failCommand",
        doc! { "skip": 1 },
        doc! { "failCommands": ["insert"], "errorCode": 13 },
    );
    let report = things.bulk(vec![Write::Insert(rawdoc! {}); 5_002], false).await.unwrap();
    let refused: Vec<_> = report.errors.iter().map(|(position, _)| *position).collect();
    assert_eq!((report.inserted, refused), (5_000, vec![5_000, 5_001]));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn dropped_calls_and_cursors_leak_nothing() {
    let (cluster, things) = Things::own(Topology::ReplicaSet).await;
    things.fill((0..200).map(|id| rawdoc! { "_id": id, "n": 0 })).await;
    let mut sessions = Vec::new();
    let status = || cluster.admin(doc! { "serverStatus": 1 });
    let connections =
        || status().get_document("connections").unwrap().get_i32("totalCreated").unwrap();
    let (before, mut looks) = (connections(), 1);
    for round in 1..=10 {
        fail(&cluster, 1, &["update"], delay(200));
        looks += 2;
        drop_once_sent(&things, "update", things.write(increment(0))).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
        eventually(async || things.n(0).await == round).await;
        sessions
            .extend(things.sent("find").iter().map(|find| find.get("lsid").unwrap().to_string()));
    }
    sessions.sort();
    sessions.dedup();
    // `looks` are the connections of `cluster` itself. A leak would add one a round.
    assert!(connections() - before - looks - 1 <= 4 && sessions.len() <= 4, "{sessions:?}");

    fail(&cluster, 1, &["find"], delay(200));
    drop_once_sent(&things, "find", things.find(rawdoc! {})).await;
    drop(things.run(Operation::Find(Default::default())).await.unwrap());
    let mut killed = 0;
    eventually(async || {
        killed += things.sent("killCursors").len();
        killed == 2
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn an_index_is_not_described_until_it_is_built() {
    let (cluster, things) = Things::own(Topology::ReplicaSet).await;
    things.insert(rawdoc! {}).await.unwrap();
    cluster.fail_point("hangAfterStartingIndexBuild", "alwaysOn", doc! {});
    let meanwhile = async {
        let collection = things.driver().collection::<Document>(COLLECTION);
        eventually(async || collection.list_index_names().await.unwrap().len() == 2).await;
        let described = things.describe().await.unwrap().indexes.len();
        cluster.fail_point("hangAfterStartingIndexBuild", "off", doc! {});
        described
    };
    let (built, described) = tokio::join!(things.create_unique("a", rawdoc! { "a": 1 }), meanwhile);
    built.unwrap();
    assert_eq!((described, things.describe().await.unwrap().indexes.len()), (1, 2));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn changes_are_followed_across_a_lost_connection_until_the_drop() {
    let (cluster, things) = Things::own(Topology::ReplicaSet).await;
    let settings = Settings { change_images: true, ..Settings::default() };
    things.run(Operation::Configure(settings.clone())).await.unwrap();
    assert_eq!(things.describe().await.unwrap().settings, settings);
    things.insert(rawdoc! { "_id": 0, "n": 0 }).await.unwrap();
    let watch = async |resume_after| {
        let filter = rawdoc! { "operationType": "update" };
        let reply = things.run(Operation::Watch { filter, resume_after }).await.unwrap();
        let cursor = reply.into_documents().unwrap();
        let batches = stream::iter([Ok(cursor.first)]).chain(cursor.rest.unwrap());
        let is_event = |event: &bson::RawDocumentBuf| event.get_str("operationType").is_ok();
        batches
            .try_filter(move |batch| std::future::ready(batch.iter().all(is_event)))
            .map_ok(|batch| stream::iter(batch.into_iter().map(Ok::<_, atomdoc_core::Error>)))
            .try_flatten()
    };
    let mut changes = watch(None).await;
    things.insert(rawdoc! { "_id": 1 }).await.unwrap();
    things.bulk(vec![increment(0); 2], true).await.unwrap();
    fail(&cluster, 1, &["getMore"], doc! { "closeConnection": true });
    let first = changes.try_next().await.unwrap().unwrap();
    let n = |image| first.get_document(image).unwrap().get_i32("n").unwrap();
    assert_eq!((n("fullDocumentBeforeChange"), n("fullDocument")), (0, 1));

    let mut resumed = watch(Some(first.get_document("_id").unwrap().to_owned())).await;
    assert_eq!(
        resumed.try_next().await.unwrap().unwrap(),
        changes.try_next().await.unwrap().unwrap()
    );
    things.run(Operation::DropCollection).await.unwrap();
    assert_eq!(changes.try_next().await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn default_settings_ride_out_an_election_and_lose_nothing() {
    let mut cluster = Cluster::start(Topology::ThreeNodes);
    let things = Things::of(MongoDb::connect(&cluster.url("shop")).await.unwrap());
    for id in 0..20 {
        if id == 10 {
            cluster.kill_primary();
        }
        things.insert(rawdoc! { "_id": id }).await.unwrap();
    }
    assert_eq!(things.count().await, 20);
}

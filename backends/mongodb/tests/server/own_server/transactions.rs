use atomdoc_core::{
    ErrorKind,
    backend::{Backend, Find, Operation, Write},
};
use atomdoc_mongodb::MongoDb;
use atomdoc_servers::{Cluster, Topology};
use bson::{doc, rawdoc};
use futures_util::{FutureExt, TryStreamExt};

use crate::support::{
    Things, drop_once_sent, eventually, fail, increment, operators, until_no_transaction, update,
};

async fn set_up() -> (Cluster, Things) {
    let (cluster, things) = Things::own(Topology::ReplicaSet).await;
    things.fill((0..200).map(|id| rawdoc! { "_id": id, "n": 0 })).await;
    (cluster, things)
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_transaction_reads_a_snapshot_and_spans_the_databases_of_its_client() {
    let (cluster, things) = set_up().await;
    let inside = things.begin().await;
    inside.insert(rawdoc! {}).await.unwrap();
    things.write(increment(0)).await.unwrap();
    assert_eq!((inside.count().await, inside.n(0).await, things.count().await), (201, 0, 200));
    assert_eq!(inside.find(rawdoc! {}).await.unwrap().len(), 201);

    let sibling = Things::of(MongoDb::new(things.driver().client().database("sibling")));
    let stranger = Things::at(&cluster.uri()).await;
    let transaction = inside.transaction.as_ref().unwrap();
    assert!(sibling.backend.owns(transaction) && !stranger.backend.owns(transaction));
    let mut joined = sibling.clone();
    joined.transaction = Some(transaction.clone());
    joined.insert(rawdoc! {}).await.unwrap();
    assert_eq!(sibling.count().await, 0);
    inside.run(Operation::Commit).await.unwrap();
    assert_eq!((things.count().await, sibling.count().await), (201, 1));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn nothing_runs_in_a_transaction_that_has_ended() {
    let (_cluster, things) = set_up().await;
    for end in [Some(Operation::Commit), Some(Operation::Abort), None] {
        let inside = things.begin().await;
        let cursor = inside.run(Operation::Find(Find::default())).await.unwrap();
        if let Some(end) = end {
            inside.run(end).await.unwrap();
            assert_eq!(
                inside.write(increment(0)).await.unwrap_err().kind(),
                ErrorKind::Transaction
            );
        }
        drop(inside);
        let error = cursor.into_documents().unwrap().into_vec().await.unwrap_err();
        assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Transaction, false));
    }
    assert_eq!(things.n(0).await, 0);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn conflicts_and_faults_inside_are_transient_and_refusals_are_not() {
    let (cluster, things) = set_up().await;
    let holder = things.begin().await;
    holder.write(increment(0)).await.unwrap();
    let conflict = things.begin().await.write(increment(0)).await.unwrap_err();
    assert_eq!((conflict.kind(), conflict.is_transient()), (ErrorKind::WriteConflict, true));
    let duplicate = holder.insert(rawdoc! { "_id": 1 }).await.unwrap_err();
    assert_eq!((duplicate.index(), duplicate.is_transient()), (Some("_id_"), false));

    let refused_first = vec![Write::Insert(rawdoc! { "_id": 1 }), increment(2)];
    let report = things.begin().await.bulk(refused_first, false).await.unwrap();
    assert_eq!(report.errors[0].1.index(), Some("_id_"));

    for fault in
        [doc! { "closeConnection": true }, doc! { "errorCode": 189 }, doc! { "errorCode": 50 }]
    {
        fail(&cluster, 1, &["update"], fault);
        let error = things.begin().await.write(increment(1)).await.unwrap_err();
        assert!(error.is_transient() && error.kind() != ErrorKind::OutcomeUnknown, "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_dropped_transaction_lets_go_at_any_moment() {
    let (cluster, things) = set_up().await;
    let idle = things.begin().await;
    idle.write(increment(0)).await.unwrap();
    drop(idle);
    until_no_transaction(&cluster).await;

    // Its first command takes a lock and then runs for far longer than the test waits.
    let busy = things.begin().await;
    let endless = update(
        rawdoc! { "$where": "sleep(1000) || false" },
        operators(rawdoc! { "$set": { "n": 1 } }),
    );
    let started = async {
        let running = doc! { "currentOp": 1, "command.q.$where": { "$exists": true } };
        eventually(async || {
            !cluster.admin(running.clone()).get_array("inprog").unwrap().is_empty()
        })
        .await;
    };
    drop_once_sent(&things, "update", busy.bulk(vec![increment(0), endless], true)).await;
    started.await;
    drop(busy);
    until_no_transaction(&cluster).await;

    let in_doubt = things.begin().await;
    in_doubt.write(increment(0)).await.unwrap();
    fail(&cluster, 2, &["commitTransaction"], doc! { "closeConnection": true });
    assert_eq!(
        in_doubt.run(Operation::Commit).await.unwrap_err().kind(),
        ErrorKind::OutcomeUnknown
    );
    drop(in_doubt);
    until_no_transaction(&cluster).await;
    assert_eq!(things.n(0).await, 0);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_standalone_says_that_it_needs_a_replica_set() {
    let (_cluster, things) = Things::own(Topology::Standalone).await;
    let error = things.run(Operation::Begin).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transaction);
    assert!(error.to_string().contains("need a replica set"));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_stream_that_is_set_aside_blocks_nothing_and_loses_nothing() {
    let (_cluster, things) = set_up().await;
    let inside = things.begin().await;
    let cursor = inside.run(Operation::Find(Find::default())).await.unwrap();
    let mut rest = cursor.into_documents().unwrap().rest.unwrap();
    assert!(rest.try_next().now_or_never().is_none());
    inside.write(increment(0)).await.unwrap();
    assert_eq!(rest.try_concat().await.unwrap().len(), 99);
}

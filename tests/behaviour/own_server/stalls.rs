//! No call is held up by another that has nothing to do with it.
//!
//! Nothing here is timed. A transaction stays open until the calls have ended, so one that waited
//! for it would hang.

use std::time::Duration;

use atomdoc::{Change, Combining, Driver, Error, Result, bson::doc, prelude::*};
use atomdoc_servers::{Cluster, Proxy, Topology};
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{join_all, try_join_all},
    stream,
};
use tokio::time::sleep;

use super::{Note, driver, fail, note, through_driver, view, views};
use crate::{support::fails, transactions::unblocked};

const MANY: i32 = 1000;

/// Both ways to open a database, with pools of each size that is treated in its own way.
async fn clients(cluster: &Cluster) -> Result<Vec<Database>> {
    let mut clients = vec![through_driver(&cluster.url("driver")).await];
    for (name, option) in [("default", ""), ("two", "&maxPoolSize=2"), ("one", "&maxPoolSize=1")] {
        clients.push(atomdoc::connect(&(cluster.url(name) + option)).await?);
    }
    Ok(clients)
}

/// A call of each kind, on documents from `id` on.
async fn unrelated_calls(notes: &Repository<Note>, id: i32) -> Result<()> {
    notes.insert_one(&note(id)).await?;
    fails(notes.insert_one(&note(id)).await, ErrorKind::DuplicateKey);
    notes.update_one(Note::by_id(id), view()).await?;
    notes.update_many(Note::ID.eq(id), view()).await?;
    notes.bulk().insert_one(&note(id + 1)).update_one(Note::by_id(id), view()).await?;
    assert_eq!(views(notes, id).await?, 3);
    notes.database().counter("n").next().await?;
    notes.database().repository::<Note>().collection(&format!("new_{id}")).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn writes_that_wait_for_a_transaction_hold_up_nothing_else() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    for db in clients(&cluster).await? {
        let notes = db.repository::<Note>().await?;
        notes.insert_many((0..MANY).map(note)).await?;
        let body = async || {
            notes.update_many(Note::ID.lt(MANY), view()).await?;
            // Half are for one document, and half for one each.
            let write = |at| notes.update_one(Note::by_id(at * (at % 2)), view()).into_future();
            let mut writers = Vec::from_iter((0..MANY).map(write).map(tokio::spawn));
            sleep(Duration::from_millis(300)).await;
            let outside = notes.clone();
            tokio::spawn(async move { unrelated_calls(&outside, MANY).await }).await.unwrap()?;
            notes.update_one(Note::by_id(2), view()).await?;
            let ended =
                writers.iter_mut().filter(|it| it.is_finished()).find_map(FutureExt::now_or_never);
            assert!(ended.is_none(), "{ended:?}");
            Ok::<_, Error>(writers)
        };
        for writer in unblocked(db.transaction(body)).await? {
            assert_eq!(unblocked(writer).await.unwrap()?.modified, 1);
        }
        assert_eq!((views(&notes, 0).await?, views(&notes, 999).await?), (501, 2));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn writes_that_cannot_be_tried_neither_wait_for_nothing_nor_hold_up_others() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&(cluster.url("shop") + "&maxPoolSize=2")).await?;
    let sibling = atomdoc::from_driver(db.driver().unwrap().client().database("sibling"));
    let (notes, twins) = (db.repository::<Note>().await?, sibling.repository::<Note>().await?);
    notes.insert_many([0, 1].map(note)).await?;
    let outside = async |notes: Repository<Note>, twins: Repository<Note>| {
        let write = |_| tokio::spawn(notes.update_one(Note::by_id(0), view()).into_future());
        let writers = Vec::from_iter((0..3).map(write));
        sleep(Duration::from_millis(500)).await;
        // The first is refused, and the second is held.
        let batch = tokio::spawn(notes.insert_many([1, 2].map(note)).unordered().into_future());
        sleep(Duration::from_millis(500)).await;
        notes.raw().aggregate([doc! { "$merge": "copies" }]).await?;
        twins.update_one(Note::by_id(0), view()).await?;
        unrelated_calls(&notes, 10).await.map(|()| (writers, batch))
    };
    let body = async || {
        notes.update_one(Note::by_id(0), view()).await?;
        notes.insert_one(&note(2)).await?;
        tokio::spawn(outside(notes.clone(), twins.clone())).await.unwrap()
    };
    let (writers, batch) = unblocked(db.transaction(body)).await?;
    let refused = fails(batch.await.unwrap(), ErrorKind::DuplicateKey);
    assert_eq!(refused.report().unwrap().errors.len(), 2);
    join_all(writers).await;
    assert_eq!(views(&notes, 0).await?, 4);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_bulk_does_not_wait_for_its_own_trial() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let notes = atomdoc::connect(&cluster.url("shop")).await?.repository::<Note>().await?;
    notes.insert_many([0, 1].map(note)).await?;
    // The second write is slow, and its text is not ASCII.
    let slow = Filter::raw(doc! { "_id": 1, "$where": "sleep(2200) || 'é'" });
    unblocked(notes.bulk().update_one(Note::by_id(0), view()).update_one(slow, view())).await?;
    assert_eq!((views(&notes, 0).await?, views(&notes, 1).await?), (1, 1));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_small_pool_of_the_applications_is_named_when_writes_take_it_all() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = through_driver(&(cluster.url("shop") + "&maxPoolSize=2")).await;
    let notes = db.repository::<Note>().await?;
    notes.insert_many([0, 1].map(note)).await?;
    let body = async || {
        notes.update_one(Note::by_id(0), view()).await?;
        (0..3).for_each(|_| {
            drop(tokio::spawn(notes.update_one(Note::by_id(0), view()).into_future()))
        });
        sleep(Duration::from_secs(1)).await;
        Ok::<_, Error>(())
    };
    let commit = fails(unblocked(db.transaction(body)).await, ErrorKind::OutcomeUnknown);
    let read = fails(unblocked(views(&notes, 1)).await, ErrorKind::Overloaded);
    let write =
        fails(unblocked(notes.update_one(Note::by_id(1), view())).await, ErrorKind::Overloaded);
    assert!([commit, read, write].iter().all(|error| error.to_string().contains("maxPoolSize")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn ordinary_calls_keep_to_the_size_of_the_pool() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&(cluster.url("shop") + "&maxPoolSize=3&appName=bounded")).await?;
    let notes = db.combining(Combining::Off).repository::<Note>().await?;
    let connections = || {
        let all = cluster.admin(doc! { "currentOp": 1, "$all": true, "appName": "bounded" });
        all.get_array("inprog").unwrap().len()
    };
    // The monitors of both driver clients have connected by then.
    sleep(Duration::from_secs(1)).await;
    let before = connections();
    fail(
        &cluster,
        "alwaysOn",
        &["insert", "find"],
        doc! { "blockConnection": true, "blockTimeMS": 250 },
    );
    try_join_all((0..12).map(async |id| {
        tokio::try_join!(
            notes.insert_one(&note(id)).into_future(),
            notes.get(Note::by_id(id)).into_future()
        )
    }))
    .await?;
    // One of the three was there before.
    assert!(connections() <= before + 2, "{before}, then {}", connections());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn watchers_and_parked_futures_hold_up_nothing_else() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    for db in clients(&cluster).await? {
        let notes = db.repository::<Note>().await?;
        // More than may wait on the server.
        let watch = |_| notes.watch(Note::ID.eq(-1)).into_future();
        let mut streams = try_join_all((0..150).map(watch)).await?;
        streams.iter_mut().for_each(|changes| assert!(changes.try_next().now_or_never().is_none()));
        let mut parked = Vec::new();
        for id in 0..MANY {
            parked.push(notes.count(Note::ID.eq(id)).into_future().map(|it| it.map(drop)).boxed());
            parked.push(
                notes.delete_one(Note::by_id(-id - 2)).into_future().map(|it| it.map(drop)).boxed(),
            );
        }
        parked.retain_mut(|call| call.now_or_never().is_none());

        unblocked(unrelated_calls(&notes, 0)).await?;
        unblocked(db.transaction(async || notes.insert_one(&note(-1)).await)).await?;
        for event in unblocked(try_join_all(streams.iter_mut().map(|it| it.try_next()))).await? {
            assert_eq!(event.unwrap().change, Change::Inserted(note(-1)));
        }
        let mut counts =
            stream::iter(0..60).map(|_| notes.count(Filter::all()).into_future()).buffered(40);
        while unblocked(counts.try_next()).await?.is_some() {
            unblocked(views(&notes, 0)).await?;
        }
        unblocked(try_join_all(parked)).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_key_that_another_client_holds_delays_only_its_own_combined_call() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let (db, other) = (
        atomdoc::connect(&cluster.url("shop")).await?,
        atomdoc::connect(&cluster.url("shop")).await?,
    );
    let notes = db.repository::<Note>().await?;
    let theirs = other.repository::<Note>().await?;
    notes.insert_many((100..150).map(note)).await?;
    let body = async || {
        theirs.insert_one(&note(10)).await?;
        theirs.update_one(Note::by_id(130), view()).await?;
        let insert = |id| notes.insert_one(&note(id)).into_future().map(|it| it.map(drop)).boxed();
        let update = |id| {
            notes.update_one(Note::by_id(id), view()).into_future().map(|it| it.map(drop)).boxed()
        };
        let mut calls =
            stream::FuturesUnordered::from_iter((0..50).map(insert).chain((100..150).map(update)));
        calls.by_ref().take(98).try_collect::<()>().await?;
        Ok::<_, Error>(calls)
    };
    let held_up = unblocked(other.transaction(body)).await?;
    let mut kinds =
        held_up.map(|outcome| outcome.err().map(|it| it.kind())).collect::<Vec<_>>().await;
    kinds.sort_by_key(Option::is_some);
    assert_eq!((kinds, views(&notes, 130).await?), (vec![None, Some(ErrorKind::DuplicateKey)], 2));
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_request_that_is_lost_stops_no_later_call() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let proxy = Proxy::to(cluster.hosts());
    let db = atomdoc::connect(&proxy.url("shop")).await?;
    let notes = db.repository::<Note>().await?;
    let counter = db.counter("n");

    // Only a shared request has these words.
    proxy.lose_request("startTransaction");
    unblocked(try_join_all((0..20).map(|id| notes.insert_one(&note(id)).into_future()))).await?;
    for _ in 0..3 {
        proxy.lose_request("batchSize");
        unblocked(try_join_all((0..20).map(|id| views(&notes, id)))).await?;
    }
    // The first draw goes alone, and the second is the lane's.
    (0..2).for_each(|_| proxy.lose_request("findAndModify"));
    let lost = (0..2).map(|_| counter.next().timeout(Duration::from_secs(1)).into_future());
    join_all(lost).await.into_iter().for_each(|it| _ = fails(it, ErrorKind::OutcomeUnknown));
    assert!(proxy.has_lost_all());
    let later = (0..5).map(|_| counter.next().timeout(Duration::from_secs(1)).into_future());
    assert_eq!(try_join_all(later).await?.iter().sum::<i64>(), 15);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_read_that_is_lost_gives_its_connection_back() -> Result<()> {
    let cluster = Cluster::start(Topology::Standalone);
    let proxy = Proxy::to(cluster.hosts());
    let things = atomdoc::connect(&(proxy.url("shop") + "&maxPoolSize=1")).await?.raw("things");
    proxy.lose_request("aggregate");
    fails(things.count(doc! {}).timeout(Duration::from_millis(500)).await, ErrorKind::Timeout);
    assert_eq!(unblocked(things.count(doc! {})).await?, 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_caller_whose_runtime_rests_stops_nobody() -> Result<()> {
    let cluster = Cluster::start(Topology::Standalone);
    let client = driver::Client::with_uri_str(cluster.uri()).await.unwrap();
    let without_runtime = std::thread::spawn(move || atomdoc::from_driver(client.database("bare")));
    for db in [
        atomdoc::connect(&cluster.url("own")).await?,
        through_driver(&cluster.url("app")).await,
        without_runtime.join().unwrap(),
    ] {
        let counter = db.counter("n");
        let theirs = counter.clone();
        let side = tokio::task::spawn_blocking(move || {
            let side = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            side.block_on(try_join_all([theirs.next().into_future(), theirs.next().into_future()]))
                .unwrap();
            side
        });
        let side = side.await.unwrap();
        for number in 3..6 {
            assert_eq!(unblocked(counter.next()).await?, number);
        }
        side.shutdown_background();
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_bulk_that_finds_no_server_is_not_a_transaction_to_run_again() -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "labels")]
    struct Label {
        text: String,
    }
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&(cluster.url("shop") + "&serverSelectionTimeoutMS=1000")).await?;
    let labels = db.repository::<Label>().await?;
    let bulk = || {
        let rename = || Label::update().set(Label::TEXT, "é");
        labels
            .bulk()
            .update_one(Label::TEXT.eq("a"), rename())
            .update_one(Label::TEXT.eq("b"), rename())
    };
    bulk().await?;
    drop(cluster);
    _ = labels.count(Filter::all()).await;
    assert!(!fails(bulk().await, ErrorKind::Connection).is_transient());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn writes_that_queue_do_not_each_wait_for_a_server_that_is_gone() -> Result<()> {
    let cluster = Cluster::start(Topology::Standalone);
    let url =
        format!("mongodb://{}/shop?serverSelectionTimeoutMS=1000&maxPoolSize=2", cluster.hosts());
    let things = atomdoc::connect(&url).await?.raw("things");
    drop(cluster);
    _ = things.count(doc! {}).await;
    let writes = (0..100).map(|id| things.delete_one(doc! { "_id": id }).into_future());
    unblocked(join_all(writes))
        .await
        .into_iter()
        .for_each(|it| _ = fails(it, ErrorKind::Connection));
    Ok(())
}

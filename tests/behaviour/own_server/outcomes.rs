//! An error's kind tells the truth about the write.

use std::{sync::Arc, time::Duration};

use atomdoc::{ReadConcern, Result, WriteConcern, bson::doc, prelude::*};
use atomdoc_servers::{Cluster, Proxy, Topology};
use futures_util::future::join_all;

use super::{Note, fail, heal, note, through_driver, view, views};
use crate::{support::fails, transactions::unblocked};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_write_whose_resend_is_refused_is_never_said_to_be_unwritten() -> Result<()> {
    let cluster = Arc::new(Cluster::start(Topology::ReplicaSet));
    let proxy = Proxy::to(cluster.hosts());
    let lose_then_refuse = |word, command, code| {
        let cluster = cluster.clone();
        proxy.lose_reply(word, move || {
            fail(&cluster, doc! { "times": 1 }, &[command], doc! { "errorCode": code })
        });
    };
    for db in [atomdoc::connect(&proxy.url("own")).await?, through_driver(&proxy.url("app")).await]
    {
        let notes = db.repository::<Note>().await?;
        for (id, code) in [(0, 13), (100, 14031), (200, 112)] {
            notes.insert_many((id..id + 41).map(note)).await?;
            lose_then_refuse("updates", "update", code);
            fails(notes.update_one(Note::by_id(id), view()).await, ErrorKind::OutcomeUnknown);
            lose_then_refuse("findAndModify", "findAndModify", code);
            fails(
                notes.find_one_and_update(Note::by_id(id), view()).await,
                ErrorKind::OutcomeUnknown,
            );
            lose_then_refuse("commitTransaction", "commitTransaction", code);
            db.transaction(async || notes.update_one(Note::by_id(id), view()).await).await?;
            assert_eq!(views(&notes, id).await?, 3);

            if has_bulk_write(&cluster) {
                lose_then_refuse("commitTransaction", "commitTransaction", code);
            }
            // On a busy machine every call of a round may go alone, and then nothing commits.
            let mut counts = Vec::from_iter((id + 1..id + 41).map(|id| (id, 0)));
            for _ in 0..20 {
                let update =
                    |(id, _): &(i32, _)| notes.update_one(Note::by_id(*id), view()).into_future();
                let outcomes = join_all(counts.iter().map(update)).await;
                for ((id, count), outcome) in counts.iter_mut().zip(outcomes) {
                    let added = views(&notes, *id).await? - *count;
                    match outcome {
                        Ok(_) => assert_eq!(added, 1),
                        Err(error) => {
                            assert!(error.kind() == ErrorKind::OutcomeUnknown && added <= 1)
                        }
                    }
                    *count += added;
                }
                if proxy.has_lost_all() {
                    break;
                }
            }
            assert!(proxy.has_lost_all());
            heal(&cluster);
        }
        // A refusal that comes from the write itself is never in doubt.
        let wrong = notes.raw().find_one_and_update(doc! {}, doc! { "$push": { "views": 1 } });
        fails(wrong.await, ErrorKind::Server);
    }
    Ok(())
}

fn has_bulk_write(cluster: &Cluster) -> bool {
    cluster.admin(doc! { "hello": 1 }).get_i32("maxWireVersion").unwrap() >= 25
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_commit_does_not_claim_a_write_concern_that_was_not_met() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&cluster.url("shop")).await?;
    db.repository::<Note>().await?.insert_one(&note(0)).await?;
    let tagged = atomdoc::connect(&(cluster.url("shop") + "&w=mistyped")).await?;
    for db in [db.write_concern(WriteConcern::Nodes(5)), tagged] {
        let notes = db.repository::<Note>().await?;
        // The second time, it is the driver's own resend that gets through.
        for lost in [0, 1] {
            fail(
                &cluster,
                doc! { "times": lost },
                &["commitTransaction"],
                doc! { "closeConnection": true },
            );
            let outcome = db.transaction(async || notes.update_one(Note::by_id(0), view()).await);
            fails(unblocked(outcome).await, ErrorKind::OutcomeUnknown);
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_transaction_sees_a_write_that_one_member_acknowledged() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&(cluster.url("shop") + "&w=1")).await?;
    let (notes, others) = (db.repository::<Note>().await?, db.raw("others"));
    others.insert_one(doc! {}).await?;
    for (id, db) in (0..).zip([db.clone(), db.read_concern(ReadConcern::Snapshot)]) {
        // A snapshot is of a moment before the oldest write that is still under way.
        cluster.fail_point(
            "hangAfterCollectionInserts",
            "alwaysOn",
            doc! { "collectionNS": "shop.others" },
        );
        let slow = tokio::spawn(others.insert_one(doc! {}).into_future());
        tokio::time::sleep(Duration::from_millis(300)).await;
        notes.insert_one(&note(id)).await?;
        let finish_it = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            cluster.fail_point("hangAfterCollectionInserts", "off", doc! {});
        };
        assert_eq!(tokio::join!(db.transaction(async || views(&notes, id).await), finish_it).0?, 0);
        slow.await.unwrap()?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "posts", invariant(
    known = Filter::any_of(('a'..='l').map(|letter| Self::BODY.starts_with(letter.to_string())))
))]
struct Post {
    #[serde(rename = "_id")]
    id: i32,
    body: String,
}

/// Each refusal quotes the document twelve times.
#[tokio::test]
#[ignore = "needs a server"]
async fn refusals_that_outgrow_a_reply_hide_no_stored_insert() -> Result<()> {
    for topology in [Topology::ReplicaSet, Topology::Standalone] {
        let cluster = Cluster::start(topology);
        let posts = atomdoc::connect(&cluster.url("shop")).await?.repository::<Post>().await?;
        let post =
            |id| Post { id, body: if id % 10 == 5 { "a".into() } else { "x".repeat(30_000) } };
        let all = join_all((0..200).map(|id| posts.insert_one(&post(id)).into_future())).await;
        for (id, outcome) in all.into_iter().enumerate() {
            assert_eq!(
                outcome.err().map(|it| it.kind()),
                (id % 10 != 5).then_some(ErrorKind::Invariant)
            );
        }
        let error =
            fails(posts.insert_many((200..400).map(post)).unordered().await, ErrorKind::Invariant);
        assert_eq!(error.report().map(|it| (it.inserted, it.errors.len())), Some((20, 180)));
        assert_eq!(posts.count(Filter::all()).await?, 40);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_pipeline_that_writes_is_reported_as_a_write() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let db = atomdoc::connect(&cluster.url("shop")).await?;
    let (things, copies) = (db.raw("things"), db.raw("copies"));
    things.insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }]).await?;
    for stage in [doc! { "$out": "copies" }, doc! { "$merge": "copies" }] {
        fail(&cluster, doc! { "times": 1 }, &["aggregate"], doc! { "closeConnection": true });
        fails(things.aggregate([stage.clone()]).await, ErrorKind::OutcomeUnknown);
        assert_eq!(copies.count(doc! {}).await?, 0);
        fail(
            &cluster,
            doc! { "times": 1 },
            &["aggregate"],
            doc! { "blockConnection": true, "blockTimeMS": 500 },
        );
        fails(
            things
                .aggregate([doc! { "$match": { "_id": 0 } }, stage])
                .timeout(Duration::from_millis(100))
                .await,
            ErrorKind::OutcomeUnknown,
        );
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    copies.insert_one(doc! { "_id": 2 }).await?;
    let only_new = doc! { "$merge": { "into": "copies", "whenMatched": "fail" } };
    assert!(fails(things.aggregate([only_new]).await, ErrorKind::DuplicateKey).is_partial());
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_server_that_is_too_busy_says_to_try_later() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let notes = atomdoc::connect(&cluster.url("shop")).await?.repository::<Note>().await?;
    let labels = ["SystemOverloadedError", "RetryableError", "NoWritesPerformed"];
    for labels in [&labels[..], &labels[..2], &[]] {
        fail(
            &cluster,
            "alwaysOn",
            &["find", "insert"],
            doc! { "errorCode": 462, "errorLabels": labels },
        );
        fails(notes.insert_one(&note(1)).await, ErrorKind::Overloaded);
        fails(views(&notes, 1).await, ErrorKind::Overloaded);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_stream_whose_resume_is_repeated_loses_and_repeats_nothing() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let url = cluster.url("shop") + "&heartbeatFrequencyMS=500";
    for (first, db) in [(0, atomdoc::connect(&url).await?), (10, through_driver(&url).await)] {
        let notes = db.repository::<Note>().await?;
        let fresh = notes.watch(Filter::all()).await?;
        let resumed =
            notes.watch(Filter::all()).resume_after(fresh.resume_token().cloned()).await?;
        let mut streams = [fresh, resumed];
        for id in first..first + 2 {
            notes.insert_one(&note(id)).await?;
            for changes in &mut streams {
                let commands = ["getMore", "aggregate"];
                fail(&cluster, doc! { "times": 2 }, &commands, doc! { "closeConnection": true });
                let event = unblocked(changes.try_next()).await?.unwrap();
                assert_eq!(event.change, atomdoc::Change::Inserted(note(id)));
            }
        }
    }
    Ok(())
}

//! Increments that share a request, on a server that fails or holds their document.

use std::time::Duration;

use atomdoc::{Driver, Error, Result, bson::doc, prelude::*};
use atomdoc_servers::{Cluster, Proxy, Topology};
use futures_util::future::{join_all, try_join_all};

use super::{Note, fail, heal, note, view};

#[derive(Debug, Default, Serialize, Deserialize, Document)]
#[document(collection = "tallies", invariant(covered = Self::COUNT.gte(0)))]
struct Tally {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[serde(default)]
    #[document(inc)]
    count: i32,
    #[document(version)]
    version: i32,
    #[document(updated_at)]
    updated_at: Option<DateTime>,
}

/// How many updates the server has been sent.
fn updates(cluster: &Cluster) -> i64 {
    let status = cluster.admin(doc! { "serverStatus": 1 });
    status.get_document("opcounters").unwrap().get_i64("update").unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn increments_share_a_request_and_none_is_lost_or_repeated() -> Result<()> {
    let cluster = Cluster::start(Topology::ReplicaSet);
    let proxy = Proxy::to(cluster.hosts());
    let db = atomdoc::connect(&proxy.url("shop")).await?;
    let (tallies, id) = (db.repository::<Tally>().await?, ObjectId::new());
    tallies.insert_one(&Tally { id, ..Tally::default() }).await?;
    let add = |id, by| tallies.update_one(Tally::by_id(id), Tally::update().inc(Tally::COUNT, by));
    let many = |by| (0..50).map(move |_| add(id, by).into_future());
    let count = async || Ok::<_, Error>(tallies.get(Tally::by_id(id)).required().await?.count);

    let take = || tallies.update_one(Tally::by_id(id), Tally::update().dec(Tally::COUNT, 1));
    let before = updates(&cluster);
    try_join_all(many(2)).await?;
    try_join_all(many(-1)).await?;
    try_join_all((0..50).map(|_| take().into_future())).await?;
    assert!(updates(&cluster) - before < 30);
    assert_eq!(count().await?, 0);

    // The driver resends a write whose reply is lost, and the server applies it once.
    for _ in 0..2 {
        proxy.lose_reply("$inc", || ());
    }
    try_join_all(many(1)).await?;
    assert!(proxy.has_lost_all());
    assert_eq!(count().await?, 50);

    let doubt = doc! { "writeConcernError": { "code": 64, "errmsg": "late" } };
    fail(&cluster, "alwaysOn", &["update"], doubt);
    let outcomes = join_all(many(1)).await;
    heal(&cluster);
    assert!(
        outcomes
            .iter()
            .all(|it| it.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutcomeUnknown))
    );
    assert_eq!(count().await?, 100);

    // While a transaction holds the document, its increments wait and other documents' do not.
    let (other, driver) = (ObjectId::new(), tallies.driver().unwrap());
    tallies.insert_one(&Tally { id: other, ..Tally::default() }).await?;
    let mut session = driver.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    let hold = driver.update_one(doc! { "_id": id }, doc! { "$inc": { "count": 1000 } });
    hold.session(&mut session).await.unwrap();
    let release = async {
        let prompt = |_| add(other, 1).timeout(Duration::from_secs(20)).into_future();
        try_join_all((0..50).map(prompt)).await?;
        session.commit_transaction().await.unwrap();
        Ok(())
    };
    tokio::try_join!(try_join_all(many(1)), release)?;
    assert_eq!(count().await?, 1150);

    // A change stream of a watched model sees each step.
    let notes = db.repository::<Note>().await?;
    notes.insert_one(&note(0)).await?;
    let mut changes = notes.watch(Filter::all()).await?;
    try_join_all((0..30).map(|_| notes.update_one(Note::by_id(0), view()).into_future())).await?;
    for views in 1..=30 {
        let change = changes.try_next().await?.map(|event| event.change);
        assert!(
            matches!(change, Some(atomdoc::Change::Updated { after, .. }) if after.views == views)
        );
    }
    Ok(())
}

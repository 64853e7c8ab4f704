use atomdoc_core::backend::{Operation, Query, Settings};
use atomdoc_servers::Topology;
use bson::rawdoc;

use crate::support::Things;

#[tokio::test]
#[ignore = "needs a server"]
async fn a_shard_key_shards_the_collection() {
    let (_cluster, things) = Things::own(Topology::Sharded).await;
    assert_eq!(things.describe().await.unwrap().settings, Settings::default());
    let settings = Settings { shard_key: Some(rawdoc! { "_id": "hashed" }), ..Settings::default() };
    things.run(Operation::Configure(settings.clone())).await.unwrap();
    assert_eq!(things.describe().await.unwrap().settings, settings);

    things.run(Operation::DropCollection).await.unwrap();
    for _ in 0..2 {
        things.run(Operation::CreateCollection(settings.clone())).await.unwrap();
    }
    assert_eq!(things.describe().await.unwrap().settings, settings);

    let inside = things.begin().await;
    inside.fill((0..20).map(|id| rawdoc! { "_id": id })).await;
    inside.run(Operation::Commit).await.unwrap();
    assert_eq!(things.count().await, 20);
    let range = Query::from(rawdoc! { "_id": { "$gt": 5 } });
    let plan = things.run(Operation::Explain(range.into())).await.unwrap();
    assert_eq!(plan.into_plan().unwrap().indexes, ["_id_"]);
}

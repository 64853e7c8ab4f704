use atomdoc_core::{
    ErrorKind,
    backend::{Operation, Settings, Write},
};
use atomdoc_mongodb::MongoDb;
use atomdoc_servers::Cluster;
use bson::rawdoc;

use crate::support::{Things, all_text, increment};

#[tokio::test]
#[ignore = "needs a server"]
async fn read_write_is_enough_and_a_wrong_password_is_not_shown() {
    let cluster = Cluster::with_user("ada", "s3cret", "shop");
    let connect = async |password: &str, database: &str| {
        let url =
            format!("mongodb://ada:{password}@{}/{database}?authSource=admin", cluster.hosts());
        MongoDb::connect(&url).await.map(Things::of)
    };
    let things = connect("s3cret", "shop").await.unwrap();
    let settings =
        Settings { validator: Some(rawdoc! { "n": { "$gte": 0 } }), ..Settings::default() };
    things.run(Operation::CreateCollection(settings.clone())).await.unwrap();
    things.create_unique("n", rawdoc! { "n": 1 }).await.unwrap();
    things
        .bulk(vec![Write::Insert(rawdoc! { "_id": 1, "n": 0 }), increment(1)], true)
        .await
        .unwrap();
    assert_eq!(things.n(1).await, 1);
    let stored = things.describe().await.unwrap();
    assert_eq!((stored.indexes.len(), stored.settings), (2, settings));

    let wrong = connect("s3cret2", "shop").await.err().unwrap();
    let elsewhere = connect("s3cret", "bank").await.unwrap().insert(rawdoc! {}).await.unwrap_err();
    for error in [wrong, elsewhere] {
        assert_eq!(error.kind(), ErrorKind::Authentication);
        assert!(!all_text(&error).contains("s3cret"));
    }
}

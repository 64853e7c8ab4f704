use std::time::Duration;

use atomdoc_core::backend::{Description, Index, Operation, Query, Settings};
use bson::{doc, rawdoc};

use crate::support::{COLLECTION, Things};

#[tokio::test]
#[ignore = "needs a server"]
async fn a_collection_is_described_as_it_was_set_up() {
    Things::shared(async |things| {
        assert_eq!(things.describe().await, None);
        let settings = Settings { validator: Some(rawdoc! { "n": 1 }), ..Settings::default() };
        let index = Index {
            name: "*at".to_owned(),
            key: rawdoc! { "at": 1 },
            unique: true,
            partial: Some(rawdoc! { "n": 1 }),
            expire_after: Some(Duration::from_secs(60)),
            ..Index::default()
        };
        things.run(Operation::CreateCollection(settings.clone())).await.unwrap();
        things.run(Operation::CreateCollection(settings.clone())).await.unwrap();
        things.run(Operation::CreateIndex(index.clone())).await.unwrap();
        things.run(Operation::DropIndex("*".to_owned())).await.unwrap_err();
        things.run(Operation::DropIndex("missing".to_owned())).await.unwrap();
        let stored = things.describe().await.unwrap();
        assert_eq!((&stored.settings, &stored.indexes[1..]), (&settings, &[index][..]));
        let other = things.run(Operation::CreateCollection(Settings::default())).await;
        assert_eq!(other.unwrap_err().code(), Some(48));

        for (option, lax) in [("validationLevel", "moderate"), ("validationAction", "warn")] {
            things.driver().run_command(doc! { "collMod": COLLECTION, option: lax }).await.unwrap();
            assert_eq!(things.describe().await.unwrap().settings.validator, None);
            things.run(Operation::Configure(settings.clone())).await.unwrap();
            assert_eq!(things.describe().await.unwrap().settings, settings);
        }
        things.run(Operation::Configure(Settings::default())).await.unwrap();
        assert_eq!(things.describe().await.unwrap().settings, Settings::default());
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_view_has_no_indexes_and_a_default_collation_shows() {
    Things::shared(async |things| {
        let view = doc! { "create": COLLECTION, "viewOn": "others", "pipeline": [] };
        things.driver().run_command(view).await.unwrap();
        assert_eq!(things.describe().await, Some(Description::default()));
        things.run(Operation::DropCollection).await.unwrap();

        let collated = doc! { "create": COLLECTION, "collation": { "locale": "fr" } };
        things.driver().run_command(collated).await.unwrap();
        things.create_unique("a", rawdoc! { "a": 1 }).await.unwrap();
        let indexes = things.describe().await.unwrap().indexes;
        let locales = indexes
            .iter()
            .map(|index| index.collation.as_ref().unwrap().get_str("locale").unwrap());
        assert_eq!(locales.collect::<Vec<_>>(), ["fr", "fr"]);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_plan_names_the_indexes_that_serve_it() {
    Things::shared(async |things| {
        things.create_unique("by a", rawdoc! { "a": 1 }).await.unwrap();
        for (filter, indexes) in [
            (rawdoc! { "_id": 1 }, &["_id_"][..]),
            (rawdoc! { "a": 1 }, &["by a"]),
            (
                rawdoc! { "$or": [{ "_id": { "$gt": 1 } }, { "a": { "$gt": 1 } }] },
                &["_id_", "by a"],
            ),
            (rawdoc! { "b": { "stage": "IXSCAN", "indexName": "by a" } }, &[]),
        ] {
            let plan = things.run(Operation::Explain(Query::from(filter).into())).await.unwrap();
            let mut used = plan.into_plan().unwrap().indexes;
            used.sort();
            assert_eq!(used, indexes);
        }
    })
    .await;
}

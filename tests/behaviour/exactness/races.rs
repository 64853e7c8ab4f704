//! Writes that read first, beside other calls and other programs' data.

use atomdoc::{Result, bson::doc, prelude::*};
use futures_util::future::{try_join, try_join_all};

use crate::support::{seeded, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Offer {
    sku: String,
    #[document(inc)]
    sold: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "products")]
struct Product {
    #[serde(rename = "_id")]
    id: i32,
    offers: Vec<Offer>,
}

fn product(sold: i64) -> Product {
    Product { id: 1, offers: vec![Offer { sku: "tea".into(), sold }] }
}

#[atomdoc::test]
async fn replica_set_an_overwrite_keeps_an_increment_of_its_own_transaction(
    db: Database,
) -> Result<()> {
    let products = db.repository::<Product>().await?;
    products.insert_one(&product(5)).await?;
    let sell = || {
        let sale = Product::update().inc(Product::OFFERS.each().dot(Offer::SOLD), 1);
        products.update_one(Product::by_id(1), sale).into_future()
    };
    db.transaction(async || {
        try_join(products.upsert_document(&product(0)).into_future(), sell()).await?;
        try_join(products.bulk().upsert_document(&product(0)).into_future(), sell()).await
    })
    .await?;
    assert_eq!(products.get(Product::by_id(1)).await?, Some(product(7)));
    Ok(())
}

#[atomdoc::test]
async fn an_overwrite_that_races_a_delete_brings_nothing_back(db: Database) -> Result<()> {
    let products = db.repository::<Product>().await?;
    for round in 0..40 {
        products.insert_one(&product(5)).await?;
        let delete = || products.delete_one(Product::by_id(1)).into_future();
        let overwrite = async {
            match round % 2 {
                0 => products.upsert_document(&product(0)).await.map(drop),
                _ => products.bulk().upsert_document(&product(0)).await.map(drop),
            }
        };
        try_join(overwrite, delete()).await?;
        let left = products.get(Product::by_id(1)).await?;
        assert!(left.as_ref().is_none_or(|it| *it == product(0)), "{left:?}");
        delete().await?;
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "invoices")]
struct Invoice {
    #[document(unique)]
    order: String,
    #[document(auto_increment(gapless))]
    number: i64,
    #[document(inc)]
    cents: i64,
}

#[atomdoc::test]
async fn replica_set_two_upserts_of_a_new_key_draw_one_gapless_number(db: Database) -> Result<()> {
    let invoices = db.repository::<Invoice>().await?;
    let add = |order| {
        invoices
            .upsert(Invoice::by_order(order), Invoice::update().inc(Invoice::CENTS, 1))
            .into_future()
    };
    db.transaction(async || try_join_all([add("a"), add("a")]).await).await?;
    db.transaction(async || add("b").await).await?;
    let all = invoices.find(Filter::all()).sort(Invoice::ORDER.asc()).await?;
    assert_eq!(Vec::from_iter(all.iter().map(|it| (it.number, it.cents))), [(1, 2), (2, 1)]);
    Ok(())
}

#[atomdoc::test]
async fn a_struct_that_serde_leaves_out_keeps_its_unknown_fields(db: Database) -> Result<()> {
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, Embedded)]
    struct Look {
        dark: bool,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "users")]
    struct User {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default, skip_serializing_if = "is_usual")]
        look: Look,
        name: String,
        #[document(version)]
        version: i64,
    }
    fn is_usual(look: &Look) -> bool {
        !look.dark
    }
    let look = doc! { "dark": false, "beta": true };
    let users =
        seeded::<User>(&db, [doc! { "_id": 1, "look": &look, "name": "", "version": 1_i64 }])
            .await?;
    let mut user = User { name: "Ada".into(), ..users.get(User::by_id(1)).required().await? };
    users.save(&mut user).await?;
    users.upsert_document(&user).await?;
    assert_eq!(stored(&users).await?[0].get_document("look").ok(), Some(&look));
    Ok(())
}

#[atomdoc::test]
async fn a_repair_gives_no_variant_the_default_of_another(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "jobs")]
    #[serde(tag = "state")]
    enum Job {
        Queued {
            #[serde(default)]
            tries: i32,
        },
        Done {
            #[serde(skip_serializing_if = "Option::is_none")]
            tries: Option<i32>,
        },
    }
    let jobs = seeded::<Job>(&db, [doc! { "_id": 1, "state": "Queued" }]).await?;
    let set = |update| jobs.raw().update_one(doc! {}, update).into_future();
    for delay in 0..4 {
        set(doc! { "$set": { "state": "Queued" }, "$unset": { "tries": 1 } }).await?;
        let finish = async {
            for _ in 0..delay {
                jobs.count(Filter::all()).await?;
            }
            set(doc! { "$set": { "state": "Done" }, "$unset": { "tries": 1 } }).await
        };
        try_join(db.repair::<Job>().into_future(), finish).await?;
        assert_eq!(jobs.find(Filter::all()).await?, [Job::Done { tries: None }]);
    }
    Ok(())
}

#[atomdoc::test]
async fn a_pipeline_that_writes_to_its_source_does_not_read_its_own_rows(
    db: Database,
) -> Result<()> {
    let products = db.repository::<Product>().await?;
    products.insert_many((0..1200).map(|id| Product { id, offers: Vec::new() })).await?;
    let moved = doc! { "$set": { "_id": { "$add": ["$_id", 1200] } } };
    let copies = products.aggregate(Product::ID.lt(5000)).raw_stage::<Product>(moved);
    assert_eq!(copies.write_to(&products).await?, 1200);
    assert_eq!(products.count(Filter::all()).await?, 2400);
    Ok(())
}

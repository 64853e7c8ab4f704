//! Types with a shard key. They behave the same on every deployment; behind a `mongos` their
//! documents really are on two shards.

use atomdoc::{Result, backend::Operation, prelude::*};

use crate::support::{fails, in_parallel, run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "readings", shard_key(hashed(shop)))]
struct Reading {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(tenant)]
    shop: i32,
    #[document(unique, set_on_insert)]
    meter: String,
    #[document(auto_increment, per_tenant)]
    number: i64,
    #[document(inc)]
    units: i64,
    note: Option<String>,
    #[document(version)]
    version: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "accounts", shard_key(hashed(id)))]
struct Account {
    #[serde(rename = "_id")]
    id: i32,
    #[document(set, inc)]
    balance: i64,
}

fn add(units: i64) -> Update<Reading> {
    Reading::update().inc(Reading::UNITS, units).dynamic()
}

/// Behind a `mongos`, checks that both shards have some of the collection's documents.
async fn assert_spread(db: &Database, collection: &str) {
    // Not `db.driver()`, which gives a handle in memory too.
    #[cfg(feature = "mongodb")]
    if let Some(driver) = db.backend().native().downcast_ref::<atomdoc::mongodb::driver::Database>()
    {
        use atomdoc::bson::doc;

        let is_sharded =
            std::env::var("ATOMDOC_TEST_TOPOLOGY").is_ok_and(|topology| topology == "sharded");
        let stats = driver.run_command(doc! { "collStats": collection }).await.unwrap();
        let shards = stats.get_document("shards").into_iter().flat_map(|shards| shards.values());
        let filled =
            shards.filter(|shard| shard.as_document().unwrap().get_i32("count").unwrap() > 0);
        assert!(!is_sharded || filled.count() == 2, "{stats}");
    }
    assert!(db.raw(collection).count(Default::default()).await.unwrap() > 1);
}

#[atomdoc::test]
async fn unique_keys_and_upserts_hold_within_the_shard_key(db: Database) -> Result<()> {
    let readings = db.repository::<Reading>().await?;
    let racers = in_parallel(64, |task| {
        readings.for_tenant(task as i32 % 16).upsert(Reading::by_meter("gas"), add(1)).into_future()
    });
    racers.await.into_iter().try_for_each(|done| done.map(drop))?;
    assert_spread(&db, "readings").await;
    let everyone = readings.all_tenants();
    assert_eq!(
        (
            everyone.count(Filter::all()).await?,
            everyone.distinct(Reading::UNITS, Filter::all()).await?
        ),
        (16, vec![4])
    );

    let shop = readings.for_tenant(3);
    let again = NewReading { meter: "gas".into(), units: 0, note: None };
    fails(shop.create(again).await, ErrorKind::DuplicateKey);
    shop.bulk()
        .upsert(Reading::by_meter("water"), add(2))
        .update_one(Reading::by_meter("gas"), add(1))
        .once("a")
        .await?;
    let mut gas = everyone.find_one(Reading::UNITS.eq(5)).required().await?;
    gas.note = Some("checked".into());
    everyone.save(&mut gas).await?;
    assert_eq!(shop.get(Reading::by_id(gas.id)).await?, Some(gas.clone()));
    fails(shop.upsert_document(&gas).await, ErrorKind::InvalidInput);
    fails(shop.upsert(Reading::by_id(gas.id).dynamic(), add(1)).await, ErrorKind::InvalidInput);

    assert_eq!(everyone.update_many(Filter::all(), add(1)).await?.modified, 17);
    let least = everyone.find_one_and_delete(Filter::all()).sort(Reading::UNITS.asc()).await?;
    assert_eq!(least.map(|reading| reading.meter).as_deref(), Some("water"));
    Ok(())
}

#[atomdoc::test]
async fn one_document_is_written_without_its_shard_key(db: Database) -> Result<()> {
    let readings = db.repository::<Reading>().await?;
    for shop in 0..16 {
        readings.for_tenant(shop).upsert(Reading::by_meter("gas"), add(shop.into())).await?;
    }
    assert_spread(&db, "readings").await;
    let all = readings.all_tenants();
    assert_eq!(all.update_one(Reading::UNITS.eq(3), add(100)).await?.modified, 1);
    assert_eq!(all.update_one(Reading::UNITS.eq(3), add(100)).await?.matched, 0);
    let id = all.find_one(Reading::UNITS.eq(4)).required().await?.id;
    assert_eq!(all.find_one_and_update(Reading::by_id(id), add(100)).await?.unwrap().units, 104);
    let refused = all.update_one(Reading::UNITS.eq(5), add(1)).only_if(Reading::VERSION.eq(9));
    fails(refused.await, ErrorKind::PreconditionFailed);
    all.bulk().delete_one(Reading::UNITS.eq(103)).delete_one(Reading::UNITS.eq(104)).await?;

    let take = |_| all.find_one_and_delete(Filter::all()).sort(Reading::UNITS.asc()).into_future();
    let taken = in_parallel(5, take).await.into_iter().map(|it| it.unwrap().unwrap().units);
    assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(taken)), [0, 1, 2, 5, 6]);
    assert_eq!(all.count(Filter::all()).await?, 9);
    Ok(())
}

#[atomdoc::test]
async fn a_replica_set_transaction_spans_shards(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    accounts.insert_many((0..16).map(|id| Account { id, balance: 10 })).await?;
    assert_spread(&db, "accounts").await;
    let collect = async |amount| {
        db.transaction(async || {
            for id in 1..16 {
                accounts
                    .update_one(Account::by_id(0), Account::update().inc(Account::BALANCE, amount))
                    .await?;
                accounts
                    .update_one(Account::by_id(id), Account::update().dec(Account::BALANCE, amount))
                    .await?;
            }
            Ok::<_, atomdoc::Error>(())
        })
        .await
    };
    collect(4).await?;
    accounts.replace_one(Account::by_id(15), &Account { id: 15, balance: 1 }).upsert().await?;
    fails(collect(2).await, ErrorKind::PreconditionFailed);
    assert_eq!(accounts.distinct(Account::BALANCE, Filter::all()).await?, [1, 6, 70]);
    Ok(())
}

#[atomdoc::test]
async fn a_plan_shards_a_collection_that_has_documents(db: Database) -> Result<()> {
    let stored = (0..20).map(|id| atomdoc::bson::doc! { "_id": id, "balance": 1_i64 });
    db.raw("accounts").insert_many(stored).await?;
    assert_eq!(db.schema_plan::<Account>().await?.apply().await?.changes(), []);
    let described = run(&db, "accounts", Operation::Describe).await?.into_description()?.unwrap();
    assert_eq!(described.settings.shard_key.is_none(), described.has_no_shards);
    assert_eq!(db.repository::<Account>().await?.count(Filter::all()).await?, 20);
    Ok(())
}

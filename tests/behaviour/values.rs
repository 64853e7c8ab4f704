//! What is stored, and that operands take the same route.

use std::{collections::BTreeMap, net::Ipv4Addr, time::SystemTime};

use atomdoc::{
    Result,
    backend::{Find, Intent, Operation, Request},
    bson::{self, RawDocumentBuf, doc},
    prelude::*,
};
use chrono::Utc;

use crate::support::{fails, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Plan {
    Free,
    Trial(u8),
    Team { seats: u32 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "channel")]
enum Contact {
    Mail { mailbox: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(rename_all = "camelCase")]
struct Audit {
    created_by: String,
    #[serde(with = "atomdoc::date")]
    checked_at: chrono::DateTime<Utc>,
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "customers")]
#[serde(rename_all = "camelCase")]
struct Customer {
    #[serde(rename = "_id")]
    id: uuid::Uuid,
    public_id: bson::Uuid,
    full_name: String,
    #[serde(with = "as_text")]
    big_number: u128,
    small_number: u32,
    ratio: f32,
    #[serde(default)]
    is_active: bool,
    plans: Vec<Plan>,
    plan: Plan,
    address: Ipv4Addr,
    born_at: chrono::DateTime<Utc>,
    #[serde(with = "atomdoc::date")]
    seen_at: Option<chrono::DateTime<Utc>>,
    limits: BTreeMap<String, u64>,
    #[serde(flatten)]
    audit: Audit,
    #[serde(flatten)]
    contact: Contact,
}

fn customer(seed: u8) -> Customer {
    let at = chrono::DateTime::from_timestamp_millis(1_700_000_000_123 + i64::from(seed)).unwrap();
    Customer {
        id: uuid::Uuid::from_bytes([seed; 16]),
        public_id: bson::Uuid::from_bytes([seed; 16]),
        full_name: format!("Customer {seed}"),
        big_number: u128::MAX - u128::from(seed),
        small_number: seed.into(),
        ratio: 0.1 * f32::from(seed),
        is_active: seed == 1,
        plans: vec![Plan::Free, Plan::Trial(seed)],
        plan: Plan::Team { seats: seed.into() },
        address: Ipv4Addr::new(127, 0, 0, seed),
        born_at: at,
        seen_at: Some(at),
        limits: [("$numberLong".to_owned(), 5), ("files".to_owned(), seed.into())].into(),
        audit: Audit { created_by: format!("admin {seed}"), checked_at: at },
        contact: Contact::Mail { mailbox: format!("{seed}@example.com") },
    }
}

async fn bytes_in(db: &Database, collection: &str) -> Result<Vec<RawDocumentBuf>> {
    let (operation, options) = (&Operation::Find(Find::default()), &atomdoc::Options::default());
    let request =
        Request { collection, operation, options, transaction: None, intent: Intent::Other };
    db.backend().execute(request).await?.into_documents()?.into_vec().await
}

#[atomdoc::test]
async fn every_way_of_storing_gives_the_drivers_bytes(db: Database) -> Result<()> {
    let (customers, one) = (db.repository::<Customer>().await?, customer(1));
    let expected = [bson::serialize_to_raw_document_buf(&one).unwrap()];
    #[cfg(feature = "mongodb")]
    if let Some(driver) = atomdoc::Driver::driver(&db) {
        driver.collection::<Customer>("plain").insert_one(&one).await.unwrap();
        assert_eq!(bytes_in(&db, "plain").await?, expected);
    }
    customers.insert_one(&one).await?;
    assert_eq!(bytes_in(&db, "customers").await?, expected);
    customers.bulk().delete_many(Filter::all()).insert_one(&one).await?;
    assert_eq!(bytes_in(&db, "customers").await?, expected);
    customers.replace_one(Customer::by_id(one.id), &customer(2)).await?;
    customers
        .bulk()
        .replace_one(Customer::by_id(one.id), &one)
        .delete_one(Customer::SMALL_NUMBER.eq(9))
        .await?;
    assert_eq!(bytes_in(&db, "customers").await?, expected);
    assert_eq!(customers.find(Filter::all()).await?, [one]);
    Ok(())
}

#[atomdoc::test]
async fn a_filter_on_each_field_finds_it(db: Database) -> Result<()> {
    let (customers, one) = (db.repository::<Customer>().await?, customer(1));
    customers.insert_many([customer(0), customer(1)]).await?;
    for filter in [
        Customer::by_id(one.id).into(),
        Customer::PUBLIC_ID.eq(one.public_id),
        Customer::FULL_NAME.eq(&one.full_name),
        Customer::BIG_NUMBER.eq(one.big_number),
        Customer::SMALL_NUMBER.gt(0),
        Customer::RATIO.eq(0.1),
        Customer::IS_ACTIVE.eq(true),
        Customer::PLANS.contains(Plan::Trial(1)) & Customer::PLANS.contains(Plan::Free),
        Customer::PLAN.is_in([Plan::Free, one.plan.clone()]),
        Customer::ADDRESS.eq(one.address),
        Customer::BORN_AT.eq(one.born_at),
        Customer::SEEN_AT.gte(one.born_at),
        Customer::LIMITS.key("files").eq(1),
        Customer::LIMITS.eq(&one.limits),
        Customer::AUDIT.dot(Audit::CREATED_BY).ends_with("1"),
        Customer::AUDIT.dot(Audit::CHECKED_AT).gte(one.born_at),
        Customer::AUDIT.eq(&one.audit),
        Customer::CONTACT.eq(&one.contact),
    ] {
        assert_eq!(customers.find(filter.clone()).await?, std::slice::from_ref(&one), "{filter}");
    }
    Ok(())
}

#[atomdoc::test]
async fn an_upsert_of_each_field_stores_the_same_values(db: Database) -> Result<()> {
    let (customers, one) = (db.repository::<Customer>().await?, customer(1));
    let update = Customer::update()
        .set(Customer::PUBLIC_ID, one.public_id)
        .set(Customer::FULL_NAME, &one.full_name)
        .set(Customer::BIG_NUMBER, one.big_number)
        .max(Customer::SMALL_NUMBER, 1)
        .set(Customer::RATIO, 0.1)
        .set(Customer::IS_ACTIVE, true)
        .push_each(Customer::PLANS, &one.plans)
        .set(Customer::PLAN, &one.plan)
        .set(Customer::ADDRESS, one.address)
        .set(Customer::BORN_AT, one.born_at)
        .set(Customer::SEEN_AT, one.seen_at)
        .set(Customer::LIMITS, &one.limits)
        .set_on_insert(Customer::AUDIT, &one.audit)
        .set_on_insert(Customer::CONTACT, &one.contact);
    assert_eq!(customers.upsert(Customer::by_id(one.id), update).await?.inserted_id, Some(one.id));
    let copies = db.repository::<Customer>().collection("copies").await?;
    copies.insert_one(&one).await?;
    assert_eq!(stored(&customers).await?, stored(&copies).await?);

    // Under `with`, a missing `Option` would not decode.
    let unset = customers
        .find_one_and_update(Customer::by_id(one.id), Customer::update().unset(Customer::SEEN_AT))
        .await?;
    assert_eq!(unset.unwrap().seen_at, None);
    fails(
        customers.count(Customer::LIMITS.key("files").eq(u64::MAX)).await,
        ErrorKind::InvalidInput,
    );
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "moments")]
struct Moments {
    #[serde(rename = "_id", with = "atomdoc::date")]
    system: SystemTime,
    #[serde(with = "atomdoc::date")]
    chrono: chrono::DateTime<Utc>,
    #[serde(with = "atomdoc::date")]
    time: time::OffsetDateTime,
    #[serde(with = "atomdoc::date")]
    jiff: Option<jiff::Timestamp>,
}

#[atomdoc::test]
async fn dates_are_dates_in_bson_and_rfc_3339_in_json(db: Database) -> Result<()> {
    let text = "1969-12-31T23:59:58.5Z";
    let json = serde_json::json!({ "_id": text, "chrono": text, "time": text, "jiff": text });
    let moments: Moments = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(serde_json::to_value(&moments).unwrap(), json);
    let repository = db.repository::<Moments>().await?;
    assert_eq!(repository.insert_one(&moments).await?, moments.system);
    let date = DateTime::from_millis(-1_500);
    assert_eq!(
        stored(&repository).await?,
        [doc! { "_id": date, "chrono": date, "time": date, "jiff": date }]
    );
    let in_range = Moments::TIME.lte(moments.time) & Moments::JIFF.lt(jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(repository.find(in_range).await?, [moments]);
    repository.raw().update_many(doc! {}, doc! { "$set": { "jiff": DateTime::MAX } }).await?;
    assert_eq!(fails(repository.find(Filter::all()).await, ErrorKind::Decode).path(), Some("jiff"));
    Ok(())
}

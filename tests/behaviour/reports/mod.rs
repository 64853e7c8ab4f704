//! Reports, each compared with the same sums in plain Rust.

mod buckets;
mod facets;
mod gaps;
mod groups;
mod windows;

use atomdoc::{Result, bson::doc, prelude::*};
use chrono::{TimeDelta, Utc};

use crate::support::fails;

type Time = chrono::DateTime<Utc>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "sales")]
#[serde(deny_unknown_fields)]
struct Sale {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    shop: String,
    #[serde(default = "home")]
    region: String,
    #[serde(default = "twenty")]
    amount: i64,
    rating: Option<u8>,
    #[serde(with = "atomdoc::date")]
    at: Time,
}

fn home() -> String {
    "home".into()
}

fn twenty() -> i64 {
    20
}

const REGIONS: [&str; 3] = ["$amount", "away", "home"];

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

/// The sales of one shop, beside those of another. Every second one is stored without the fields
/// that hold their defaults.
async fn sales(db: &Database) -> Result<(Repository<Sale>, Vec<Sale>)> {
    let sale = |id: i32| Sale {
        id,
        shop: if id < 30 { "north" } else { "NORTH" }.into(),
        region: REGIONS[id as usize % 3].into(),
        amount: i64::from(id * id % 7) * 10,
        rating: (id % 3 != 1 && id % 4 != 0).then_some(id as u8 % 5),
        at: time("2026-12-20T22:30:00Z") + TimeDelta::hours((id * id * 3).into()),
    };
    let shops = db.repository::<Sale>().await?;
    let all = shops.all_tenants();
    all.insert_many((0..36).map(sale)).await?;
    for mut filter in [doc! { "region": "home" }, doc! { "amount": 20 }, doc! { "rating": null }] {
        let unset = doc! { "$unset": { filter.keys().next().unwrap(): "" } };
        filter.insert("_id", doc! { "$mod": [2, 0] });
        all.raw().update_many(filter, unset).await?;
    }
    Ok((shops.for_tenant("north"), (0..30).map(sale).collect()))
}

fn of_region(all: &[Sale], region: &str) -> Vec<Sale> {
    all.iter().filter(|sale| sale.region == region).cloned().collect()
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Count {
    count: u32,
}

#[track_caller]
fn is_refused<T>(result: Result<T>, words: &str) {
    let error = fails(result, ErrorKind::InvalidInput);
    assert!(error.to_string().contains(words), "{error}");
}

#[atomdoc::test]
async fn a_sample_has_different_rows_of_its_tenant(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let sample = |count| sales.aggregate(Filter::all()).sample(count).sort(Sale::ID.asc());
    let some = sample(10).await?;
    assert_eq!(some.len(), 10);
    assert!(some.is_sorted_by(|a, b| a.id < b.id) && some.iter().all(|sale| all.contains(sale)));
    assert_eq!(sample(u64::MAX).await?, all);
    assert_eq!(sales.aggregate(Sale::ID.lt(0)).sample(3).await?, []);
    is_refused(sample(0).await, "`sample` needs a count of at least 1");
    Ok(())
}

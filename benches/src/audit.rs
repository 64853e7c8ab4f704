//! An audit of a million documents, beside streaming them.

use atomdoc::prelude::*;

use crate::{
    Result,
    models::{filled, on_both},
    race::{Bench, Work, work},
};

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    quantity: i32,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders")]
struct Order {
    #[serde(rename = "_id")]
    id: i64,
    buyer: ObjectId,
    note: Option<String>,
    total: f64,
    placed: DateTime,
    lines: Vec<Line>,
}

pub fn run(bench: &Bench) -> Result<()> {
    on_both(bench, &[("1,000,000", 1_000_000)], calls)
}

async fn calls(db: &Database, count: i64) -> Result<Vec<(&'static str, Work)>> {
    let order = |id: i64| Order {
        id,
        buyer: ObjectId::new(),
        note: (id % 3 == 0).then(|| "Leave it at the door".into()),
        total: id as f64 / 8.0,
        placed: DateTime::from_millis(id),
        lines: (1..3).map(|quantity| Line { sku: format!("sku {id}"), quantity }).collect(),
    };
    let orders = filled(db, count, order).await?;
    Ok(vec![
        (
            "stream",
            work!(|_| {
                let mut stream = orders.find(Filter::all()).stream().await?;
                while stream.try_next().await?.is_some() {}
            }),
        ),
        ("audit", work!(|_| orders.database().audit::<Order>().await?)),
    ])
}

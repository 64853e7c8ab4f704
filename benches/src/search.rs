//! Text, places and reports.

use atomdoc::{
    geo::{Bounds, Circle, Point},
    prelude::*,
};

use crate::{
    Result,
    backends::{filled, on_each},
    race::{Bench, Work, scatter, work},
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "shops", index(text(name)), index(geo(at)))]
struct Shop {
    #[serde(rename = "_id")]
    id: i64,
    name: String,
    at: Point,
    sales: i64,
}

#[derive(Deserialize, Embedded)]
struct Running {
    #[expect(dead_code, reason = "it is only fetched")]
    total: i64,
}

pub fn run(bench: &Bench) -> Result<()> {
    on_each(bench, &[("1,000", 1_000), ("1,000,000", 1_000_000)], calls)
}

/// Somewhere in a region the size of Europe, and then this many degrees to the north-east.
fn place(number: i64, offset: f64) -> Point {
    let mut random = fastrand::Rng::with_seed(number as u64);
    Point::lng_lat(random.f64() * 40.0 + offset, 35.0 + random.f64() * 25.0 + offset)
        .expect("it is in range")
}

async fn calls(db: &Database, count: i64) -> Result<Vec<(&'static str, Work)>> {
    // Five shops have the first word, and a thousand the second.
    let shop = |id| Shop {
        id,
        name: format!("rare{} common{}", id / 5, id / 1000),
        at: place(id, 0.0),
        sales: id % 97,
    };
    let shops = filled(db, count, shop).await?;
    let any = move |number| scatter(number, count);
    let here = move |number, offset| place(-1 - any(number), offset);
    Ok(vec![
        ("search for a rare word", work!(|n| shops.search(format!("rare{}", any(n) / 5)).await?)),
        (
            "search, the best 10 of 1,000",
            work!(|n| shops.search(format!("common{}", any(n) / 1000)).limit(10).await?),
        ),
        ("near, the first 10", work!(|n| shops.near(Shop::AT, here(n, 0.0)).limit(10).await?)),
        (
            "within 10 km",
            work!(|n| shops.find(Shop::AT.within(Circle::new(here(n, 0.0), 1e4)?)).await?),
        ),
        (
            "within a map",
            work!(|n| shops
                .find(Shop::AT.within(Bounds::new(here(n, 0.0), here(n, 0.2))?))
                .await?),
        ),
        (
            "running sum of 1,000",
            work!(|_| {
                let window =
                    Window::sorted_by(Shop::ID.asc()).running_sum(Running::TOTAL, Shop::SALES);
                shops.aggregate(Shop::ID.lt(1_000)).window(window).await?
            }),
        ),
        (
            "insert and delete",
            work!(|n| {
                shops.insert_one(&shop(count + any(n))).await?;
                shops.delete_one(Shop::by_id(count + any(n))).await?
            }),
        ),
    ])
}

//! Each feature on each backend, with tiny and with 100 KB documents.

use atomdoc::prelude::*;

use crate::{
    Result,
    backends::on_each,
    race::{Bench, Work, leak, scatter, work},
};

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    #[document(set, inc)]
    quantity: i32,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders", index(status, placed_at, id))]
struct Order {
    #[serde(rename = "_id")]
    id: i64,
    lines: Vec<Line>,
    status: String,
    placed_at: DateTime,
    #[document(index)]
    tags: Vec<String>,
    #[document(set, inc)]
    total: i64,
    #[document(version)]
    version: i64,
}

#[derive(Projection)]
#[projection(of = Order)]
struct Summary {
    #[expect(dead_code, reason = "it is only fetched")]
    total: i64,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Sales {
    status: String,
    total: i64,
}

/// How many documents there are, and how many lines each has.
#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    documents: i64,
    lines: usize,
}

const SHAPES: [Shape; 3] = [
    Shape { name: "1,000 tiny", documents: 1_000, lines: 1 },
    Shape { name: "1,000 of 100 KB", documents: 1_000, lines: 2_300 },
    Shape { name: "1,000,000 tiny", documents: 1_000_000, lines: 1 },
];

impl Shape {
    fn order(self, id: i64) -> Order {
        let line = |at| Line { sku: format!("sku-{at:05}"), quantity: 1 };
        Order {
            id,
            lines: (0..self.lines).map(line).collect(),
            status: ["new", "paid", "sent", "done"][id as usize % 4].to_owned(),
            placed_at: DateTime::from_millis(id),
            tags: vec![format!("tag-{}", id / 10)],
            total: scatter(id, 10_000),
            version: 1,
        }
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    on_each(bench, &SHAPES.map(|shape| (shape.name, shape)), async |db, shape| {
        let orders = leak(db.repository::<Order>().await?);
        load(orders, shape).await?;
        Ok(calls(orders, shape))
    })
}

async fn load(orders: &Repository<Order>, shape: Shape) -> Result<()> {
    let batch = (20_000 / shape.lines).max(100);
    for first in (0..shape.documents).step_by(batch) {
        let ids = first..shape.documents.min(first + batch as i64);
        orders.insert_many(ids.map(|id| shape.order(id))).await?;
    }
    Ok(())
}

/// Each leaves the collection as large as it was.
fn calls(orders: &'static Repository<Order>, shape: Shape) -> Vec<(&'static str, Work)> {
    let any = move |number| scatter(number, shape.documents);
    let some = move |number, count| {
        let first = scatter(number, shape.documents - count);
        first..first + count
    };
    let among = |ids: std::ops::Range<i64>| Order::ID.gte(ids.start) & Order::ID.lt(ids.end);
    let paid = || Order::STATUS.eq("paid");
    let charge = || Order::update().inc(Order::TOTAL, 1);
    let last_line = move || Line::SKU.eq(format!("sku-{:05}", shape.lines - 1));
    vec![
        ("get", work!(|n| orders.get(Order::by_id(any(n))).required().await?)),
        (
            "get_many of 50",
            work!(|n| orders.get_many((0..50).map(|at| Order::by_id(any(n * 50 + at)))).await?),
        ),
        ("projection of 50", work!(|n| orders.find(among(some(n, 50))).select::<Summary>().await?)),
        (
            "range of 20",
            work!(|n| {
                let later = paid() & Order::PLACED_AT.gte(DateTime::from_millis(any(n)));
                orders.find(later).sort(Order::PLACED_AT.asc()).limit(20).await?
            }),
        ),
        (
            "indexed array element",
            work!(|n| orders.find(Order::TAGS.contains(format!("tag-{}", any(n) / 10))).await?),
        ),
        ("indexed count of a quarter", work!(|_| orders.count(paid()).await?)),
        (
            "scan inside arrays",
            work!(|_| orders.count(Order::LINES.elem_match(Line::QUANTITY.lt(0))).await?),
        ),
        ("scan for text", work!(|_| orders.count(Order::STATUS.ends_with("ne")).await?)),
        (
            "unindexed sort, limit 10",
            work!(|_| orders.find(Filter::all()).sort(Order::TOTAL.desc()).limit(10).await?),
        ),
        (
            "skip half",
            work!(|_| {
                let sorted = orders.find_one(Filter::all()).sort(Order::ID.asc());
                sorted.skip(shape.documents as u64 / 2).await?
            }),
        ),
        ("distinct", work!(|_| orders.distinct(Order::STATUS, Filter::all()).await?)),
        (
            "stream all",
            work!(|_| {
                let mut stream = orders.find(Filter::all()).stream().await?;
                while stream.try_next().await?.is_some() {}
            }),
        ),
        (
            "3 pages of 20",
            work!(|_| {
                let mut cursor = None;
                for _ in 0..3 {
                    let newest = orders.find(paid()).sort(Order::PLACED_AT.desc());
                    cursor = newest.page(20, cursor).await?.next;
                }
            }),
        ),
        (
            "group all",
            work!(|_| {
                let sales = Group::new().by(Sales::STATUS, Order::STATUS);
                orders.aggregate(Filter::all()).group(sales.sum(Sales::TOTAL, Order::TOTAL)).await?
            }),
        ),
        (
            "unwind and group 100",
            work!(|n| {
                let lines = orders.aggregate(among(some(n, 100))).unwind(Order::LINES);
                let sales = Group::new().by(Sales::STATUS, left(Order::STATUS));
                lines.group(sales.sum(Sales::TOTAL, right(Line::QUANTITY))).await?
            }),
        ),
        ("update", work!(|n| orders.update_one(Order::by_id(any(n)), charge()).await?)),
        (
            "push and pull",
            work!(|n| {
                let line = Line { sku: "extra".to_owned(), quantity: 1 };
                let push = Order::update().push(Order::LINES, line);
                orders.update_one(Order::by_id(any(n)), push).await?;
                let pull = Order::update().pull_where(Order::LINES, Line::SKU.eq("extra"));
                orders.update_one(Order::by_id(any(n)), pull).await?
            }),
        ),
        (
            "update the matched element",
            work!(|n| {
                let raise = Order::update().inc(Order::LINES.matched().dot(Line::QUANTITY), 1);
                let order = Order::by_id(any(n)) & Order::LINES.elem_match(last_line());
                orders.update_one(order, raise).await?.require_match()?
            }),
        ),
        (
            "update every element",
            work!(|n| {
                let raise = Order::update().inc(Order::LINES.each().dot(Line::QUANTITY), 1);
                orders.update_one(Order::by_id(any(n)), raise).await?
            }),
        ),
        ("modify", work!(|n| orders.modify(Order::by_id(any(n)), |order| order.total += 1).await?)),
        ("update_many of 100", work!(|n| orders.update_many(among(some(n, 100)), charge()).await?)),
        (
            "bulk of 100 updates",
            work!(|n| {
                let keys = some(n, 100).map(Order::by_id);
                keys.fold(orders.bulk(), |bulk, key| bulk.update_one(key, charge())).await?
            }),
        ),
        (
            "insert and delete 20",
            work!(|n| {
                let ids = n * 20..n * 20 + 20;
                orders.insert_many(ids.clone().map(|id| shape.order(id))).await?;
                orders.delete_many(among(ids)).await?
            }),
        ),
        (
            "transaction of 2 updates",
            work!(|n| {
                let transaction = orders.database().transaction(async move || {
                    for id in some(n, 2) {
                        orders.update_one(Order::by_id(id), charge()).await?;
                    }
                    Ok::<_, atomdoc::Error>(())
                });
                transaction.await?
            }),
        ),
    ]
}

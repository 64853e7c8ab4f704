//! Typed pipelines.

use atomdoc::{Result, bson::doc, prelude::*};
use chrono::Utc;

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    price: i64,
    quantity: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "customers")]
#[serde(deny_unknown_fields)]
struct Customer {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    shop: String,
    name: String,
    coupon: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
#[serde(deny_unknown_fields)]
struct Order {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    shop: String,
    customer: Ref<Customer>,
    #[serde(with = "atomdoc::date")]
    placed_at: chrono::DateTime<Utc>,
    #[document(index)]
    total: i32,
    rating: Option<u8>,
    coupon: Option<String>,
    #[serde(default)]
    lines: Vec<Line>,
}

fn at(time: &str) -> chrono::DateTime<Utc> {
    format!("2027-{time}:00:00Z").parse().unwrap()
}

fn order(id: i32, customer: i32, time: &str, total: i32, lines: &[(&str, i64, u32)]) -> Order {
    let line = |&(sku, price, quantity): &(&str, _, _)| Line { sku: sku.into(), price, quantity };
    Order {
        id,
        shop: "north".into(),
        customer: Ref::new(customer),
        placed_at: at(time),
        total,
        rating: None,
        coupon: None,
        lines: lines.iter().map(line).collect(),
    }
}

struct Shops {
    all_orders: Tenants<Order>,
    all_customers: Tenants<Customer>,
    orders: Repository<Order>,
    customers: Repository<Customer>,
}

/// The shop `north`, beside `NORTH`, which a collation would take for it. Order 4 refers to a
/// customer of the other shop, and order 5 of the other shop to one of this.
async fn shops(db: &Database) -> Result<Shops> {
    let all_orders = db.repository::<Order>().await?;
    let all_customers = db.repository::<Customer>().await?;
    let orders = [
        Order { rating: Some(4), ..order(1, 1, "01-30T10", 30, &[("tea", 5, 2), ("pot", 20, 1)]) },
        Order { coupon: Some("x".into()), ..order(2, 2, "01-31T08", 15, &[("tea", 5, 3)]) },
        Order { rating: Some(5), ..order(3, 1, "01-31T23", i32::MAX, &[("cup", 1, 1)]) },
        order(4, 4, "02-01T12", 2, &[]),
        Order { shop: "NORTH".into(), ..order(5, 1, "01-30T10", 1000, &[("tea", 5, 200)]) },
    ];
    all_orders.all_tenants().insert_many(orders).await?;
    let people = [(1, "north", "Ada"), (2, "north", "Bo"), (3, "north", "Cy"), (4, "NORTH", "Eve")];
    let customer = |(id, shop, name): (i32, &str, &str)| Customer {
        id,
        shop: shop.into(),
        name: name.into(),
        coupon: (id == 3).then(|| "x".into()),
    };
    all_customers.all_tenants().insert_many(people.map(customer)).await?;
    let (orders, customers) = (all_orders.for_tenant("north"), all_customers.for_tenant("north"));
    Ok(Shops { all_orders, all_customers, orders, customers })
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Total {
    #[serde(rename = "_id")]
    name: String,
    amount: i64,
}

fn pairs(rows: &[Total]) -> Vec<(&str, i64)> {
    rows.iter().map(|row| (&*row.name, row.amount)).collect()
}

const MAX: i64 = i32::MAX as i64;

#[atomdoc::test]
async fn revenue_per_day_and_month(db: Database) -> Result<()> {
    let Shops { orders, .. } = shops(&db).await?;
    let per = |period: Expr<Order, String>| {
        orders
            .aggregate(Filter::all())
            .group(Group::new().by(Total::NAME, period).sum(Total::AMOUNT, Order::TOTAL))
            .sort(Total::NAME.asc())
    };
    assert_eq!(
        pairs(&per(Order::PLACED_AT.day()).await?),
        [("2027-01-30", 30), ("2027-01-31", MAX + 15), ("2027-02-01", 2)]
    );
    assert_eq!(
        pairs(&per(Order::PLACED_AT.month()).await?),
        [("2027-01", MAX + 45), ("2027-02", 2)]
    );
    assert_eq!(
        pairs(&per(Order::PLACED_AT.month_in("Europe/Paris")).await?),
        [("2027-01", 45), ("2027-02", MAX + 2)]
    );
    assert!(per(Order::PLACED_AT.day_in("$shop")).await.is_err());
    Ok(())
}

#[atomdoc::test]
async fn top_products_from_order_lines(db: Database) -> Result<()> {
    let Shops { orders, .. } = shops(&db).await?;
    let lines = orders.aggregate(Filter::all()).unwind(Order::LINES);
    let revenue = right(Line::PRICE) * right(Line::QUANTITY);
    let top = lines
        .clone()
        .group(Group::new().by(Total::NAME, right(Line::SKU)).sum(Total::AMOUNT, revenue))
        .sort(Total::AMOUNT.desc());
    assert_eq!(pairs(&top.clone().limit(2).await?), [("tea", 25), ("pot", 20)]);
    assert_eq!(pairs(&top.clone().filter(Total::AMOUNT.lt(25)).skip(1).await?), [("cup", 1)]);
    assert_eq!(top.clone().limit(0).await?, []);
    assert_eq!(top.skip(u64::MAX).limit(u64::MAX).await?, []);

    let late = left(Order::PLACED_AT).expr().gt(at("01-31T00"));
    let row = lines.filter(right(Line::SKU).eq("tea") & late).one().await?.unwrap();
    assert_eq!((row.left.id, row.right.quantity), (2, 3));
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Summary {
    orders: u32,
    stars: u32,
    mean_total: f64,
    mean_rating: Option<f64>,
    least: i32,
    best: Option<u8>,
    #[serde(with = "atomdoc::date")]
    since: chrono::DateTime<Utc>,
    latest_rating: Option<u8>,
    ratings: Vec<Option<u8>>,
    #[serde(default)]
    note: String,
}

#[atomdoc::test]
async fn accumulators_give_their_rust_types(db: Database) -> Result<()> {
    let Shops { orders, .. } = shops(&db).await?;
    orders.raw().update_one(doc! { "_id": 4 }, doc! { "$unset": { "rating": "" } }).await?;
    let summarize = |ids: &[i32]| {
        let group = Group::new()
            .count(Summary::ORDERS)
            .sum(Summary::STARS, Order::RATING)
            .avg(Summary::MEAN_TOTAL, Order::TOTAL)
            .avg(Summary::MEAN_RATING, Order::RATING)
            .min(Summary::LEAST, Order::TOTAL)
            .max(Summary::BEST, Order::RATING)
            .first(Summary::SINCE, Order::PLACED_AT)
            .last(Summary::LATEST_RATING, Order::RATING)
            .push(Summary::RATINGS, Order::RATING);
        orders.aggregate(Order::ID.is_in(ids)).sort(Order::PLACED_AT.asc()).group(group).one()
    };
    let unrated = Summary {
        orders: 2,
        stars: 0,
        mean_total: 8.5,
        mean_rating: None,
        least: 2,
        best: None,
        since: at("01-31T08"),
        latest_rating: None,
        ratings: vec![None, None],
        note: String::new(),
    };
    assert_eq!(summarize(&[2, 4]).await?, Some(unrated));
    let rated = summarize(&[1, 2, 3]).await?.unwrap();
    assert_eq!((rated.stars, rated.mean_rating, rated.best), (9, Some(4.5), Some(5)));
    assert_eq!((rated.latest_rating, rated.ratings), (Some(5), vec![Some(4), None, Some(5)]));
    assert_eq!(summarize(&[]).await?, None);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Bucket {
    month: String,
    coupon: Option<String>,
    orders: Vec<Order>,
}

#[atomdoc::test]
async fn groups_by_several_and_takes_missing_for_none(db: Database) -> Result<()> {
    let Shops { orders, .. } = shops(&db).await?;
    orders.raw().update_one(doc! { "_id": 1 }, doc! { "$unset": { "coupon": "" } }).await?;
    orders.update_one(Order::by_id(1), Order::update().set(Order::TOTAL, 1)).once("a").await?;
    let group = Group::new()
        .by(Bucket::MONTH, Order::PLACED_AT.month())
        .by(Bucket::COUPON, Order::COUPON)
        .push(Bucket::ORDERS, element::<Order>());
    let mut rows = orders
        .aggregate(Filter::all())
        .sort(Order::ID.asc())
        .group(group)
        .sort(Bucket::MONTH.asc())
        .sort(Bucket::COUPON.desc())
        .stream()
        .await?;
    let mut ids = Vec::new();
    while let Some(row) = rows.try_next().await? {
        ids.push(Vec::from_iter(row.orders.iter().map(|order| order.id)));
    }
    assert_eq!(ids, [vec![2], vec![1, 3], vec![4]]);
    Ok(())
}

#[atomdoc::test]
async fn joins_stay_inside_the_tenant(db: Database) -> Result<()> {
    let Shops { orders, customers, all_orders, all_customers } = shops(&db).await?;
    let rename = Customer::update().set(Customer::NAME, "Ada");
    customers.update_one(Customer::by_id(1), rename).once("a").await?;
    let caseless = || Collation::new("en").ignore_case();
    for filter in [Filter::all(), Filter::all().collate(caseless())] {
        let source = orders.aggregate(filter);
        let found = source.clone().lookup(&customers, Order::CUSTOMER);
        let found = found.sort(left(Order::ID).asc()).await?;
        assert_eq!(Vec::from_iter(found.iter().map(|row| row.right.len())), [1, 1, 1, 0]);

        let spent = Group::new()
            .by(Total::NAME, right(Customer::NAME))
            .sum(Total::AMOUNT, left(Order::TOTAL));
        let rows = source.join(&customers, Order::CUSTOMER).group(spent).sort(Total::NAME.asc());
        assert_eq!(pairs(&rows.await?), [("Ada", MAX + 30), ("Bo", 15)]);
    }
    for other in [all_customers.for_tenant("NORTH"), all_customers.all_tenants()] {
        let join = orders.aggregate(Filter::all()).join(&other, Order::CUSTOMER);
        fails(join.await, ErrorKind::InvalidInput);
    }
    let everyone = all_orders.all_tenants().aggregate(Filter::all());
    assert_eq!(everyone.join(&all_customers.all_tenants(), Order::CUSTOMER).await?.len(), 5);

    let elsewhere = atomdoc::connect("memory://").await?.repository::<Customer>().await?;
    let join =
        orders.aggregate(Filter::all()).join(&elsewhere.for_tenant("north"), Order::CUSTOMER);
    fails(join.await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn looks_up_by_a_pair_of_fields(db: Database) -> Result<()> {
    let Shops { orders, customers, .. } = shops(&db).await?;
    let counted = || {
        Project::new()
            .set(Total::NAME, left(Customer::NAME))
            .set(Total::AMOUNT, right(element::<Vec<Order>>()).length().cast::<i64>())
    };
    let source = customers.aggregate(Filter::all()).sort(Customer::NAME.asc());
    let placed = source.clone().lookup(&orders, (Customer::ID, Order::CUSTOMER));
    assert_eq!(pairs(&placed.project(counted()).await?), [("Ada", 2), ("Bo", 1), ("Cy", 0)]);
    let same_coupon = source.lookup(&orders, (Customer::COUPON, Order::COUPON));
    assert_eq!(pairs(&same_coupon.project(counted()).await?), [("Ada", 0), ("Bo", 0), ("Cy", 1)]);
    Ok(())
}

#[atomdoc::test]
async fn stages_nest(db: Database) -> Result<()> {
    let Shops { orders, customers, .. } = shops(&db).await?;
    let units = Group::new()
        .by(Total::NAME, right(Customer::NAME))
        .sum(Total::AMOUNT, left(right(Line::QUANTITY)));
    let rows = orders
        .aggregate(Filter::all())
        .unwind(Order::LINES)
        .join(&customers, left(Order::CUSTOMER))
        .group(units)
        .sort(Total::NAME.asc());
    assert_eq!(pairs(&rows.await?), [("Ada", 4), ("Bo", 3)]);
    Ok(())
}

#[atomdoc::test]
async fn a_raw_stage_mixes_in_but_cannot_leave_the_tenant(db: Database) -> Result<()> {
    let Shops { orders, .. } = shops(&db).await?;
    let source = orders.aggregate(Filter::all());
    let per_shop = doc! { "$group": { "_id": "$shop", "amount": { "$sum": 1 } } };
    let rows = source.clone().raw_stage::<Total>(per_shop).filter(Total::AMOUNT.gt(0)).await?;
    assert_eq!(pairs(&rows), [("north", 4)]);
    fails(
        source.raw_stage::<Order>(doc! { "$unionWith": "orders" }).await,
        ErrorKind::InvalidInput,
    );
    Ok(())
}

#[atomdoc::test]
async fn a_computed_update_stays_inside_the_tenant(db: Database) -> Result<()> {
    let Shops { orders, all_orders, .. } = shops(&db).await?;
    let halve = Order::update().compute(Order::TOTAL, Order::TOTAL / 2);
    assert_eq!(orders.update_many(Order::TOTAL.lte(1000), halve).await?.modified, 3);
    let totals = all_orders.all_tenants().distinct(Order::TOTAL, Filter::all()).await?;
    assert_eq!(totals, [1, 7, 15, 1000, i32::MAX]);
    Ok(())
}

#[atomdoc::test]
async fn prints_and_explains(db: Database) -> Result<()> {
    let Shops { all_orders, .. } = shops(&db).await?;
    let rows = all_orders.all_tenants().aggregate(Order::TOTAL.gt(5)).sort(Order::TOTAL.desc());
    assert_eq!(
        rows.clone().limit(2).to_string(),
        r#"[{ "$match": { "total": { "$gt": 5 } } }, { "$sort": { "total": -1 } }, { "$limit": 2 }, { "$unset": "_atomdoc_once" }]"#
    );
    assert_eq!(rows.explain().await?.indexes, ["total_1"]);
    Ok(())
}

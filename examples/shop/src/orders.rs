use atomdoc::prelude::*;
use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use chrono::Utc;

use crate::{
    App,
    accounts::{LoggedIn, Shop},
    error::{ApiError, Result},
    jobs::Job,
    products::Product,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders", invariant(has_lines = !Self::LINES.size(0)))]
pub struct Order {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    #[document(tenant)]
    shop: Ref<Shop>,
    #[document(auto_increment, per_tenant)]
    number: i64,
    #[document(unique, set_on_insert)]
    idempotency_key: String,
    #[document(set_on_insert)]
    lines: Vec<Line>,
    /// In cents.
    #[document(set_on_insert)]
    total: i64,
    pub status: Status,
    #[serde(with = "atomdoc::date")]
    #[document(created_at)]
    placed_at: chrono::DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Placed,
    Shipped,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    product: Ref<Product>,
    quantity: u16,
    price: u32,
}

#[derive(Deserialize)]
pub struct Wanted {
    product: Ref<Product>,
    quantity: std::num::NonZeroU16,
}

pub async fn check_out(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    headers: HeaderMap,
    Json(cart): Json<Vec<Wanted>>,
) -> Result<(StatusCode, Json<Order>)> {
    const MOST_LINES: usize = 100;
    let refuse = |status, why: &str| ApiError(status, why.to_owned());
    let key = headers.get("Idempotency-Key").and_then(|key| key.to_str().ok());
    let key =
        key.ok_or_else(|| refuse(StatusCode::BAD_REQUEST, "send an Idempotency-Key header"))?;
    if cart.len() > MOST_LINES {
        return Err(refuse(StatusCode::BAD_REQUEST, "the cart has too many lines"));
    }
    let (products, orders) = (app.products.for_tenant(&shop), app.orders.for_tenant(&shop));

    // Of two requests with one key, the loser meets a conflict, runs again and finds the order.
    let place = async || {
        if let Some(order) = orders.get(Order::by_idempotency_key(key)).await? {
            let bought = order.lines.iter().map(|line| (line.product, line.quantity));
            return match bought
                .eq(cart.iter().map(|wanted| (wanted.product, wanted.quantity.get())))
            {
                true => Ok((StatusCode::OK, Json(order))),
                false => Err(refuse(StatusCode::CONFLICT, "this key was used for another cart")),
            };
        }
        let mut lines = Vec::new();
        for wanted in &cart {
            let quantity = wanted.quantity.get();
            let take = Product::update().dec(Product::STOCK, i64::from(quantity));
            let product = products.find_one_and_update(wanted.product, take).required().await?;
            lines.push(Line { product: wanted.product, quantity, price: product.price });
        }
        let total = lines.iter().map(|line| i64::from(line.price) * i64::from(line.quantity)).sum();
        let new =
            NewOrder { idempotency_key: key.to_owned(), lines, total, status: Status::Placed };
        let order = orders.create(new).await?;
        app.jobs.insert_one(&Job { order: Ref::to(&order), due_at: app.db.now() }).await?;
        Ok((StatusCode::CREATED, Json(order)))
    };
    app.db.transaction(place).await
}

pub async fn show(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    Path(number): Path<i64>,
) -> Result<Json<Order>> {
    Ok(Json(app.orders.for_tenant(shop).get(Order::by_number(number)).required().await?))
}

#[derive(Serialize, Deserialize, Embedded)]
pub struct Day {
    day: String,
    orders: i64,
    revenue: i64,
}

pub async fn revenue(State(app): State<App>, LoggedIn(shop): LoggedIn) -> Result<Json<Vec<Day>>> {
    let by_day = Group::new()
        .by(Day::DAY, Order::PLACED_AT.day())
        .count(Day::ORDERS)
        .sum(Day::REVENUE, Order::TOTAL);
    Ok(Json(
        app.orders
            .for_tenant(shop)
            .aggregate(Filter::all())
            .group(by_day)
            .sort(Day::DAY.asc())
            .await?,
    ))
}

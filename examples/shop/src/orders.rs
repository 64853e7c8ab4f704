use atomdoc::{Change, prelude::*};
use axum::{
    Json,
    extract::Path,
    http::{HeaderMap, StatusCode},
};
use uuid::Uuid;

use crate::{
    accounts::{LoggedIn, Shop},
    error::{ApiError, Result},
    products::Product,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders", on_change = restock_if_cancelled, index(status, placed_at))]
#[document(invariant(has_lines = !Self::LINES.size(0)))]
pub struct Order {
    #[serde(rename = "_id", with = "atomdoc::uuid")]
    #[document(generate = Uuid::new_v4)]
    id: Uuid,
    #[document(tenant)]
    shop: Ref<Shop>,
    #[document(auto_increment(gapless, per_tenant))]
    number: i64,
    #[document(unique, set_on_insert)]
    idempotency_key: String,
    #[document(set_on_insert)]
    lines: Vec<Line>,
    /// In cents.
    #[document(set_on_insert)]
    total: i64,
    status: Status,
    #[serde(with = "atomdoc::date")]
    #[document(created_at)]
    placed_at: chrono::DateTime<chrono::Utc>,
}

#[derive(PartialEq, Serialize, Deserialize, Embedded)]
#[serde(rename_all = "snake_case")]
enum Status {
    Placed,
    Shipped,
    Cancelled,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    #[serde(flatten)]
    item: Item,
    price: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Item {
    product: Ref<Product>,
    quantity: std::num::NonZeroU16,
}

pub async fn check_out(
    shop: LoggedIn,
    headers: HeaderMap,
    Json(cart): Json<Vec<Item>>,
) -> Result<(StatusCode, Json<Order>)> {
    let key = headers.get("Idempotency-Key").and_then(|key| key.to_str().ok());
    let key =
        key.ok_or(ApiError::new(StatusCode::BAD_REQUEST, "send an Idempotency-Key header"))?;
    if cart.len() > 100 {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "a cart has at most 100 lines"));
    }
    // Of two requests with one key, the loser meets a conflict, runs again and finds the order.
    let place = async || {
        if let Some(order) = shop.orders.get(Order::by_idempotency_key(key)).await? {
            return match order.lines.iter().map(|line| &line.item).eq(&cart) {
                true => Ok((StatusCode::OK, Json(order))),
                false => Err(ApiError::new(StatusCode::CONFLICT, "another cart has this key")),
            };
        }
        let (mut lines, mut total) = (Vec::new(), 0);
        for &item in &cart {
            let quantity = i64::from(item.quantity.get());
            let take = Product::update().dec(Product::STOCK, quantity);
            let product = shop.products.find_one_and_update(item.product, take).required().await?;
            total += i64::from(product.price) * quantity;
            lines.push(Line { item, price: product.price });
        }
        let new = NewOrder { idempotency_key: key.into(), lines, total, status: Status::Placed };
        Ok((StatusCode::CREATED, Json(shop.orders.create(new).await?)))
    };
    shop.db.transaction(place).await
}

pub async fn show(shop: LoggedIn, Path(number): Path<i64>) -> Result<Json<Order>> {
    Ok(Json(shop.orders.get(Order::by_number(number)).required().await?))
}

pub async fn cancel(shop: LoggedIn, Path(number): Path<i64>) -> Result<Json<Order>> {
    let cancel = Order::update().set(Order::STATUS, Status::Cancelled);
    let cancel = shop.orders.find_one_and_update(Order::by_number(number), cancel);
    Ok(Json(cancel.only_if(Order::STATUS.is(Status::PLACED)).required().await?))
}

/// Runs in one transaction with each write to an order.
async fn restock_if_cancelled(db: &Database, change: &Change<Order>) -> atomdoc::Result<()> {
    let Change::Updated { before, after } = change else { return Ok(()) };
    if before.status == Status::Placed && after.status == Status::Cancelled {
        let products = db.repository::<Product>().await?.for_tenant(&after.shop).with_deleted();
        for Line { item, .. } in &after.lines {
            let put_back = Product::update().inc(Product::STOCK, i64::from(item.quantity.get()));
            products.update_one(item.product, put_back).await?;
        }
    }
    Ok(())
}

/// Ships one order that is a minute old, and says whether there was one. Workers may race.
pub async fn ship_one(orders: &Tenants<Order>, now: DateTime) -> atomdoc::Result<bool> {
    let cutoff = chrono::DateTime::from(now.saturating_add_millis(-60_000).to_system_time());
    let due = Order::STATUS.is(Status::PLACED) & Order::PLACED_AT.lte(cutoff);
    let ship = Order::update().set(Order::STATUS, Status::Shipped);
    Ok(orders.all_tenants().update_one(due, ship).await?.matched == 1)
}

#[derive(Serialize, Deserialize, Embedded)]
pub struct Day {
    day: String,
    orders: i64,
    revenue: i64,
}

pub async fn revenue(shop: LoggedIn) -> Result<Json<Vec<Day>>> {
    let by_day = Group::new().by(Day::DAY, Order::PLACED_AT.day());
    let by_day = by_day.count(Day::ORDERS).sum(Day::REVENUE, Order::TOTAL);
    let sold = shop.orders.aggregate(!Order::STATUS.is(Status::CANCELLED));
    Ok(Json(sold.group(by_day).sort(Day::DAY.asc()).await?))
}

use atomdoc::{Page, PageCursor, prelude::*};
use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};

use crate::{
    App,
    accounts::{LoggedIn, Shop},
    error::Result,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "products", index(shop, price, id), new(derive(Deserialize)))]
#[document(invariant(has_name = Self::NAME.ne(""), in_stock = Self::STOCK.gte(0)))]
pub struct Product {
    #[serde(rename = "_id")]
    #[document(auto_increment)]
    pub id: i64,
    #[document(tenant)]
    pub shop: Ref<Shop>,
    #[document(unique, set_on_insert)]
    pub sku: String,
    pub name: String,
    /// In cents.
    pub price: u32,
    #[serde(default)]
    #[document(inc)]
    pub stock: i64,
    #[document(version)]
    pub version: i64,
}

pub async fn create(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    Json(new): Json<NewProduct>,
) -> Result<(StatusCode, Json<Product>)> {
    Ok((StatusCode::CREATED, Json(app.products.for_tenant(shop).create(new).await?)))
}

pub async fn show(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    Path(id): Path<i64>,
) -> Result<Json<Product>> {
    Ok(Json(app.products.for_tenant(shop).get(Product::by_id(id)).required().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    name: Option<String>,
    price: Option<u32>,
    /// Added to the stock, so that a sale at the same moment is not undone.
    restock: Option<i32>,
    /// The version that the client saw, if the change should depend on it.
    version: Option<i64>,
}

pub async fn patch(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    Path(id): Path<i64>,
    Json(patch): Json<Patch>,
) -> Result<Json<Product>> {
    let mut update = Product::update()
        .set_some(Product::NAME, patch.name)
        .set_some(Product::PRICE, patch.price)
        .dynamic();
    if let Some(amount) = patch.restock {
        update = update.inc(Product::STOCK, i64::from(amount));
    }
    let as_seen = patch.version.map_or_else(Filter::all, |version| Product::VERSION.eq(version));
    let products = app.products.for_tenant(shop);
    Ok(Json(
        products
            .find_one_and_update(Product::by_id(id), update)
            .only_if(as_seen)
            .required()
            .await?,
    ))
}

#[derive(Deserialize)]
pub struct Listing {
    search: Option<String>,
    max_price: Option<u32>,
    size: Option<u32>,
    cursor: Option<PageCursor>,
}

pub async fn list(
    State(app): State<App>,
    LoggedIn(shop): LoggedIn,
    Query(listing): Query<Listing>,
) -> Result<Json<Page<Product>>> {
    let named = listing.search.map(|text| Product::NAME.contains_ignore_case(text));
    let affordable = listing.max_price.map(|price| Product::PRICE.lte(price));
    let wanted =
        app.products.for_tenant(shop).find(Filter::all_of(named.into_iter().chain(affordable)));
    let size = listing.size.unwrap_or(20).min(100);
    Ok(Json(wanted.sort(Product::PRICE.asc()).page(size, listing.cursor).await?))
}

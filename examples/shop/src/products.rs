use atomdoc::{CountedPage, PageCursor, Sort, prelude::*};
use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};

use crate::{
    accounts::{LoggedIn, Shop},
    error::Result,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "products", new(derive(Deserialize)))]
#[document(index(shop, price, id), index(shop, -name, -id), index(text(name)))]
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
    /// A deleted product stays stored, because orders refer to it.
    #[document(deleted_at)]
    pub deleted_at: Option<DateTime>,
}

type Answer = Result<Json<Product>>;

pub async fn create(
    shop: LoggedIn,
    Json(new): Json<NewProduct>,
) -> Result<(StatusCode, Json<Product>)> {
    Ok((StatusCode::CREATED, Json(shop.products.create(new).await?)))
}

pub async fn show(shop: LoggedIn, Path(id): Path<i64>) -> Answer {
    Ok(Json(shop.products.get(Product::by_id(id)).required().await?))
}

pub async fn delete(shop: LoggedIn, Path(id): Path<i64>) -> Answer {
    Ok(Json(shop.products.find_one_and_delete(Product::by_id(id)).required().await?))
}

#[derive(Patch)]
#[patch(of = Product)]
struct ProductPatch {
    name: Option<String>,
    price: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    #[serde(flatten)]
    fields: ProductPatch,
    /// Added to the stock, so that a sale at the same moment is not undone.
    restock: Option<i32>,
    /// The version that the client saw, if the change should depend on it.
    version: Option<i64>,
}

pub async fn patch(shop: LoggedIn, Path(id): Path<i64>, Json(edit): Json<Edit>) -> Answer {
    let mut update = Product::update().patch(&edit.fields).dynamic();
    if let Some(amount) = edit.restock {
        update = update.inc(Product::STOCK, i64::from(amount));
    }
    let as_seen = edit.version.map_or_else(Filter::all, |version| Product::VERSION.eq(version));
    let update = shop.products.find_one_and_update(Product::by_id(id), update).only_if(as_seen);
    Ok(Json(update.required().await?))
}

#[derive(Deserialize)]
pub struct Listing {
    search: Option<String>,
    max_price: Option<u32>,
    sort: Option<String>,
    size: Option<u32>,
    cursor: Option<PageCursor>,
}

pub async fn list(
    shop: LoggedIn,
    Query(ask): Query<Listing>,
) -> Result<Json<CountedPage<Product>>> {
    let affordable = ask.max_price.map_or_else(Filter::all, |price| Product::PRICE.lte(price));
    let size = ask.size.unwrap_or(20).min(100);
    if let Some(words) = ask.search.filter(|words| !words.trim().is_empty()) {
        let found = shop.products.search(words).filter(affordable).page(size, ask.cursor);
        return Ok(Json(found.with_total().await?.map(|scored| scored.document)));
    }
    let allowed = [Product::PRICE.asc(), Product::NAME.asc()];
    let sort = Sort::parse(ask.sort.as_deref().unwrap_or("price"), allowed)?;
    Ok(Json(shop.products.find(affordable).sort(sort).page(size, ask.cursor).with_total().await?))
}

//! Shops, their users, and sessions.

use std::sync::LazyLock;

use atomdoc::prelude::*;
use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use password_auth::{generate_hash, verify_password};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;
use uuid::Uuid;

use crate::{
    App,
    error::{ApiError, Result},
    orders::Order,
    products::Product,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "shops", invariant(has_name = Self::NAME.regex("^[a-z0-9-]{1,40}\\z")))]
pub struct Shop {
    #[serde(rename = "_id")]
    name: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
pub struct User {
    #[document(tenant)]
    shop: Ref<Shop>,
    #[document(set_on_insert, unique(collation = Collation::new("en").ignore_case()))]
    email: String,
    password_hash: String,
    #[document(inc)]
    logins: i64,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "sessions")]
pub struct Session {
    /// A hash of the token, so that reading the database gives nobody a session.
    #[serde(rename = "_id")]
    token_hash: String,
    shop: Ref<Shop>,
    #[document(ttl = "0s")]
    expires_at: DateTime,
}

#[derive(Deserialize)]
pub struct Credentials {
    shop: Ref<Shop>,
    email: String,
    password: String,
}

pub async fn sign_up(State(app): State<App>, Json(form): Json<Credentials>) -> Result<StatusCode> {
    let hash = block_in_place(|| generate_hash(&form.password));
    let open_shop = async || {
        app.shops.insert_one(&Shop { name: form.shop.id().clone() }).await?;
        let owner = NewUser { email: form.email.clone(), password_hash: hash.clone(), logins: 0 };
        app.users.for_tenant(&form.shop).create(owner).await?;
        Ok(StatusCode::CREATED)
    };
    app.db.transaction(open_shop).await
}

pub async fn log_in(State(app): State<App>, Json(form): Json<Credentials>) -> Result<Json<Value>> {
    const SESSION_MILLIS: i64 = 24 * 60 * 60 * 1000;
    // Checked when there is no such user, so that the time taken does not tell.
    static DECOY: LazyLock<String> = LazyLock::new(|| generate_hash(Uuid::new_v4().to_string()));

    let users = app.users.for_tenant(&form.shop);
    let user = users.get(User::by_email(&form.email)).await?;
    let hash = || user.as_ref().map_or_else(|| &*DECOY, |user| &user.password_hash);
    let is_right = block_in_place(|| verify_password(&form.password, hash()).is_ok());
    let user = user.filter(|_| is_right).ok_or_else(unauthorized)?;

    let count = User::update().inc(User::LOGINS, 1);
    let user = users.find_one_and_update(User::by_email(user.email), count).required().await?;
    let token = Uuid::new_v4().to_string();
    let expires_at = app.db.now().saturating_add_millis(SESSION_MILLIS);
    let session = Session { token_hash: hash_of(&token), shop: form.shop, expires_at };
    app.sessions.insert_one(&session).await?;
    Ok(Json(json!({ "token": token, "logins": user.logins })))
}

/// The data of the one shop that the request's `Authorization: Bearer` token belongs to.
pub struct LoggedIn {
    pub db: Database,
    pub products: Repository<Product>,
    pub orders: Repository<Order>,
}

impl FromRequestParts<App> for LoggedIn {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token =
            header.and_then(|header| header.strip_prefix("Bearer ")).ok_or_else(unauthorized)?;
        // The TTL index removes a session only some time after it has expired.
        let live = Session::by_id(hash_of(token)) & Session::EXPIRES_AT.gt(app.db.now());
        let shop = app.sessions.find_one(live).await?.ok_or_else(unauthorized)?.shop;
        let (products, orders) = (app.products.for_tenant(&shop), app.orders.for_tenant(&shop));
        Ok(Self { db: app.db.clone(), products, orders })
    }
}

fn hash_of(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

fn unauthorized() -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "wrong credentials")
}

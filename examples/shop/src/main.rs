//! A small multi-tenant shop.
//!
//! `cargo run -p shop` runs it in memory, and `cargo run -p shop -- mongodb://localhost/shop` on a
//! replica set. It listens on 127.0.0.1, on port 3000 or on `PORT`.

mod accounts;
mod error;
mod orders;
mod products;
#[cfg(test)]
mod tests;

use std::{net::Ipv4Addr, process::ExitCode, time::Duration};

use atomdoc::prelude::*;
use axum::{
    Router,
    routing::{get, post},
};
use tokio::net::TcpListener;

/// Every collection, opened once. Handlers get a clone.
#[derive(Clone)]
struct App {
    db: Database,
    shops: Repository<accounts::Shop>,
    users: Tenants<accounts::User>,
    sessions: Repository<accounts::Session>,
    products: Tenants<products::Product>,
    orders: Tenants<orders::Order>,
}

impl App {
    async fn open(db: Database) -> atomdoc::Result<Self> {
        Ok(Self {
            shops: db.repository::<accounts::Shop>().await?,
            users: db.repository::<accounts::User>().await?,
            sessions: db.repository::<accounts::Session>().await?,
            products: db.repository::<products::Product>().await?,
            orders: db.repository::<orders::Order>().await?,
            db,
        })
    }

    fn routes(self) -> Router {
        Router::new()
            .route("/shops", post(accounts::sign_up))
            .route("/login", post(accounts::log_in))
            .route("/products", get(products::list).post(products::create))
            .route(
                "/products/{id}",
                get(products::show).patch(products::patch).delete(products::delete),
            )
            .route("/checkout", post(orders::check_out))
            .route("/orders/{number}", get(orders::show))
            .route("/orders/{number}/cancel", post(orders::cancel))
            .route("/revenue", get(orders::revenue))
            .with_state(self)
    }
}

async fn ship_orders(app: App) {
    loop {
        match orders::ship_one(&app.orders, app.db.now()).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => eprintln!("error in shipping: {error}"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = serve().await else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "memory://".to_owned());
    let port = std::env::var("PORT")
        .map_or(Ok(3000), |port| port.parse())
        .map_err(|_| "PORT is not a port number")?;
    let app = App::open(atomdoc::connect(&url).await?).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::spawn(ship_orders(app.clone()));
    Ok(axum::serve(listener, app.routes()).await?)
}

//! The service over real HTTP, on both backends. Its transactions need a replica set.

mod replica_set {
    use atomdoc::{Database, Filter, bson::DateTime, testing::TestDb};
    use futures_util::future::join_all;
    use reqwest::{Client, Method};
    use serde_json::{Value, json};

    use crate::{App, orders::ship_one};

    #[derive(Clone)]
    struct Browser {
        client: Client,
        address: std::net::SocketAddr,
        token: String,
    }

    async fn serve(db: Database) -> (App, Browser) {
        let app = App::open(db).await.unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, client) =
            (listener.local_addr().unwrap(), Client::builder().no_proxy().build().unwrap());
        tokio::spawn(axum::serve(listener, app.clone().routes()).into_future());
        (app, Browser { client, address, token: String::new() })
    }

    impl Browser {
        async fn send(&self, method: Method, path: &str, key: &str, body: Value) -> (u16, Value) {
            let request = self.client.request(method, format!("http://{}{path}", self.address));
            let request =
                request.bearer_auth(&self.token).header("Idempotency-Key", key).json(&body);
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap_or_default())
        }

        async fn get(&self, path: &str) -> (u16, Value) {
            self.send(Method::GET, path, "", Value::Null).await
        }

        async fn post(&self, path: &str, body: Value) -> (u16, Value) {
            self.send(Method::POST, path, "", body).await
        }

        async fn delete(&self, path: &str) -> u16 {
            self.send(Method::DELETE, path, "", Value::Null).await.0
        }

        async fn buy(&self, key: &str, cart: &[(i64, i64)]) -> (u16, Value) {
            let cart = cart
                .iter()
                .map(|(product, quantity)| json!({ "product": product, "quantity": quantity }));
            self.send(Method::POST, "/checkout", key, cart.collect()).await
        }

        /// Signs a shop up, logs in, and adds products of these prices and stocks.
        async fn open_shop(&self, shop: &str, products: &[(u32, i64)]) -> Self {
            assert_eq!(self.post("/shops", credentials(shop, "ada@x", "secret")).await.0, 201);
            let (_, welcome) = self.post("/login", credentials(shop, "ada@x", "secret")).await;
            let owner =
                Self { token: welcome["token"].as_str().unwrap().to_owned(), ..self.clone() };
            for (at, (price, stock)) in products.iter().enumerate() {
                let product = json!({ "sku": at.to_string(), "name": format!("Tea ({at})"), "price": price, "stock": stock });
                assert_eq!(owner.post("/products", product).await.0, 201);
            }
            owner
        }

        async fn stock(&self, product: i64) -> Value {
            self.get(&format!("/products/{product}")).await.1["stock"].clone()
        }
    }

    async fn ship_after(app: &App, millis: i64) -> bool {
        ship_one(&app.orders, app.db.now().saturating_add_millis(millis)).await.unwrap()
    }

    fn credentials(shop: &str, email: &str, password: &str) -> Value {
        json!({ "shop": shop, "email": email, "password": password })
    }

    #[atomdoc::test]
    async fn signing_up_and_logging_in(db: Database) {
        let (_, visitor) = serve(db).await;
        visitor.open_shop("acme", &[]).await;
        assert_eq!(visitor.post("/shops", credentials("acme", "eve@x", "mine")).await.0, 409);
        assert_eq!(visitor.post("/shops", credentials("No good", "eve@x", "mine")).await.0, 422);
        for (shop, email, password) in
            [("acme", "ada@x", "wrong"), ("acme", "eve@x", "mine"), ("other", "ada@x", "secret")]
        {
            assert_eq!(visitor.post("/login", credentials(shop, email, password)).await.0, 401);
        }
        assert_eq!(
            visitor.post("/login", credentials("acme", "ADA@x", "secret")).await.1["logins"],
            2
        );
        assert_eq!(visitor.get("/products").await.0, 401);
    }

    #[atomdoc::test]
    async fn shops_do_not_see_each_other(db: Database) {
        let (_, visitor) = serve(db).await;
        let (acme, zenith) = (
            visitor.open_shop("acme", &[(100, 5)]).await,
            visitor.open_shop("zenith", &[(200, 5)]).await,
        );
        assert_eq!(
            (acme.get("/products/1").await.0, zenith.get("/products/1").await.0),
            (200, 404)
        );
        assert_eq!(
            zenith.send(Method::PATCH, "/products/1", "", json!({ "price": 1 })).await.0,
            404
        );
        assert_eq!(zenith.delete("/products/1").await, 404);
        assert_eq!(zenith.get("/products?search=tea").await.1["total"], 1);
        assert_eq!(zenith.buy("a", &[(1, 1)]).await.0, 404);
        assert_eq!(acme.buy("a", &[(1, 1)]).await.1["number"], 1);
        assert_eq!(
            (zenith.get("/orders/1").await.0, zenith.get("/revenue").await.1),
            (404, json!([]))
        );
        assert_eq!(zenith.buy("a", &[(2, 1)]).await.1["number"], 1);
    }

    #[atomdoc::test]
    async fn a_patch_changes_only_what_it_names(db: Database) {
        let owner = serve(db).await.1.open_shop("acme", &[(100, 5)]).await;
        let patch = async |body| owner.send(Method::PATCH, "/products/1", "", body).await;
        let product = json!({ "_id": 1, "shop": "acme", "sku": "0", "name": "Tea (0)", "price": 90, "stock": 7, "version": 2, "deleted_at": null });
        assert_eq!(
            patch(json!({ "price": 90, "restock": 2, "version": 1 })).await,
            (200, product.clone())
        );
        assert_eq!(patch(json!({ "name": "Stale", "version": 1 })).await.0, 409);
        assert_eq!(patch(json!({ "name": "" })).await.0, 422);
        assert_eq!(patch(json!({ "restock": -8 })).await.0, 422);
        assert_eq!(patch(json!({ "stock": 99 })).await.0, 422);
        assert_eq!(patch(json!({ "price": null })).await.0, 422);
        assert_eq!(patch(json!({})).await, (200, product));
        assert_eq!(
            owner.post("/products", json!({ "sku": "0", "name": "Again", "price": 1 })).await.0,
            409
        );
    }

    #[atomdoc::test]
    async fn the_listing_is_paged_and_searched(db: Database) {
        let owner = serve(db)
            .await
            .1
            .open_shop("acme", &[(30, 0), (10, 0), (20, 0), (10, 0), (99, 0)])
            .await;
        let ids = |page: &Value| {
            Value::from_iter(
                page["items"].as_array().unwrap().iter().map(|item| item["_id"].clone()),
            )
        };
        let follow = async |cursor: &Value| {
            owner
                .get(&format!("/products?max_price=30&size=3&cursor={}", cursor.as_str().unwrap()))
                .await
                .1
        };
        let first = owner.get("/products?max_price=30&size=3").await.1;
        let second = follow(&first["next"]).await;
        assert_eq!(
            (ids(&first), ids(&second), &second["next"]),
            (json!([2, 4, 3]), json!([1]), &Value::Null)
        );
        assert_eq!(ids(&follow(&second["previous"]).await), ids(&first));
        assert_eq!(second["total"], 4);
        assert_eq!(ids(&owner.get("/products?search=(4").await.1), json!([5]));
        assert_eq!(
            ids(&owner.get("/products?search=TEAS%202&max_price=20").await.1),
            json!([3, 2, 4])
        );
        assert_eq!(ids(&owner.get("/products?sort=-name&size=2").await.1), json!([5, 4]));
        assert_eq!(owner.get("/products?sort=stock").await.0, 400);
        assert_eq!(
            (owner.get("/products?cursor=forged").await.0, owner.get("/products?size=0").await.0),
            (400, 400)
        );
    }

    #[atomdoc::test]
    async fn a_checkout_is_whole_and_happens_once(db: Database) {
        let (app, visitor) = serve(db).await;
        let owner = visitor.open_shop("acme", &[(100, 5), (250, 1)]).await;
        assert_eq!(owner.buy("a", &[(1, 2), (2, 2)]).await.0, 409);
        assert_eq!(owner.buy("a", &[]).await.0, 422);
        assert_eq!(owner.stock(1).await, 5);

        let mut twins = join_all((0..8).map(|_| owner.buy("a", &[(1, 2), (2, 1)]))).await;
        twins.sort_by_key(|(status, _)| *status);
        let (status, order) = twins.pop().unwrap();
        assert_eq!(
            (status, &order["number"], &order["total"], twins),
            (201, &json!(1), &json!(450), vec![(200, order.clone()); 7])
        );
        assert_eq!((owner.stock(1).await, owner.stock(2).await), (json!(3), json!(0)));
        assert_eq!(owner.buy("a", &[(1, 1)]).await.0, 409);

        let status =
            async || owner.get(&format!("/orders/{}", order["number"])).await.1["status"].clone();
        assert_eq!(status().await, "placed");
        assert!(!ship_after(&app, -60_000).await);
        assert!(ship_after(&app, 60_000).await && !ship_after(&app, 60_000).await);
        assert_eq!(status().await, "shipped");
        assert_eq!(owner.post("/orders/1/cancel", Value::Null).await.0, 409);
    }

    #[atomdoc::test]
    async fn cancelling_puts_the_stock_back_once(db: Database) {
        let (app, visitor) = serve(db).await;
        let owner = visitor.open_shop("acme", &[(100, 5), (250, 1)]).await;
        owner.buy("a", &[(1, 2), (2, 1)]).await;
        assert_eq!(owner.delete("/products/2").await, 200);
        assert_eq!(owner.get("/products/2").await.0, 404);

        let twins = join_all((0..4).map(|_| owner.post("/orders/1/cancel", Value::Null))).await;
        let mut statuses = Vec::from_iter(twins.iter().map(|(status, _)| *status));
        statuses.sort();
        assert_eq!((statuses, owner.stock(1).await), (vec![200, 409, 409, 409], json!(5)));
        let deleted = app.products.all_tenants().only_deleted().find(Filter::all()).await.unwrap();
        assert_eq!((deleted[0].id, deleted[0].stock), (2, 1));
        assert!(!ship_after(&app, 60_000).await);
        assert_eq!(owner.get("/revenue").await.1, json!([]));
    }

    #[atomdoc::test]
    async fn racing_buyers_never_oversell(db: Database) {
        let owner = serve(db).await.1.open_shop("acme", &[(100, 5)]).await;
        let keys: Vec<String> = (0..12).map(|key| key.to_string()).collect();
        let sales = join_all(keys.iter().map(|key| owner.buy(key, &[(1, 1)]))).await;
        assert_eq!(
            (sales.iter().filter(|(status, _)| *status == 201).count(), owner.stock(1).await),
            (5, json!(0))
        );
        let days = owner.get("/revenue").await.1;
        assert_eq!(
            days.as_array()
                .unwrap()
                .iter()
                .map(|day| day["revenue"].as_i64().unwrap())
                .sum::<i64>(),
            500
        );
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn revenue_is_by_day_and_sessions_expire() {
        let test = TestDb::new();
        test.clock().set(DateTime::parse_rfc3339_str("2027-03-01T23:00:00Z").unwrap());
        let owner = serve(test.database()).await.1.open_shop("acme", &[(100, 9)]).await;
        owner.buy("a", &[(1, 1)]).await;
        test.clock().advance(std::time::Duration::from_secs(2 * 3_600));
        owner.buy("b", &[(1, 2)]).await;
        owner.buy("c", &[(1, 3)]).await;
        let expected = json!([
            { "day": "2027-03-01", "orders": 1, "revenue": 100 },
            { "day": "2027-03-02", "orders": 2, "revenue": 500 },
        ]);
        assert_eq!(owner.get("/revenue").await, (200, expected));
        test.clock().advance(std::time::Duration::from_secs(23 * 3_600));
        assert_eq!(owner.get("/revenue").await.0, 401);
    }
}

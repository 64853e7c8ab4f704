//! The scenarios of `conformance/cases/tutorial.jsonl`, typed, under their names there.
//!
//! The typed API does not allow these: the three upserts on a range or a regex, the two that repeat
//! the key in the update, `replacement-ignores-filter-fields` (a document without its key),
//! `default-returns-before` and `counter-absent` (other defaults), and `pipeline-handles-null`
//! (arithmetic on null).

use atomdoc::{Result, Updated, Upserted, bson::doc, prelude::*};

use crate::support::{fails, seeded, stored};

const FIRST: DateTime = DateTime::from_millis(1_769_938_200_000);
const SECOND: DateTime = DateTime::from_millis(1_770_024_600_000);
const THIRD: DateTime = DateTime::from_millis(1_770_111_000_000);
const EMAIL: &str = "jasur@example.com";

fn counts(updated: Updated) -> (u64, u64) {
    (updated.matched, updated.modified)
}

/// Whether it inserted, and whether it modified.
fn effects<Id>(upserted: Upserted<Id>) -> (bool, bool) {
    (upserted.inserted(), upserted.modified)
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "visitors")]
#[serde(rename_all = "camelCase")]
struct Visitor {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    email: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_login: Option<DateTime>,
    #[document(set_on_insert)]
    #[serde(skip_serializing_if = "Option::is_none")]
    created: Option<DateTime>,
    #[document(set_on_insert)]
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
}

#[atomdoc::test]
async fn upsert_inserts_and_filter_field_is_inserted(db: Database) -> Result<()> {
    let visitors = db.repository::<Visitor>().await?;
    let done = visitors
        .upsert(Visitor::by_email(EMAIL), Visitor::update().set(Visitor::LAST_LOGIN, FIRST))
        .await?;
    assert_eq!(
        stored(&visitors).await?,
        [doc! { "_id": done.inserted_id, "email": EMAIL, "lastLogin": FIRST }]
    );
    Ok(())
}

#[atomdoc::test]
async fn upsert_updates(db: Database) -> Result<()> {
    let mut jasur = doc! { "_id": ObjectId::new(), "name": "Jasur", "email": EMAIL, "age": 24 };
    let visitors = seeded::<Visitor>(&db, [jasur.clone()]).await?;
    let done = visitors
        .upsert(Visitor::by_email(EMAIL), Visitor::update().set(Visitor::LAST_LOGIN, FIRST))
        .await?;
    assert_eq!(effects(done), (false, true));
    jasur.insert("lastLogin", FIRST);
    assert_eq!(stored(&visitors).await?, [jasur]);
    Ok(())
}

#[atomdoc::test]
async fn set_on_insert_and_session_upsert(db: Database) -> Result<()> {
    let visitors = db.repository::<Visitor>().await?;
    let login = |at| {
        let update =
            Visitor::update().set(Visitor::LAST_LOGIN, at).set_on_insert(Visitor::CREATED, at);
        visitors.find_one_and_upsert(
            Visitor::by_email(EMAIL),
            update.set_on_insert(Visitor::ROLE, "user"),
        )
    };
    let first = login(FIRST).await?;
    assert_eq!(
        (first.created, first.last_login, first.role.as_deref()),
        (Some(FIRST), Some(FIRST), Some("user"))
    );
    assert_eq!(login(SECOND).await?, Visitor { last_login: Some(SECOND), ..first });
    Ok(())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "players")]
struct Player {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    email: String,
    #[document(inc)]
    age: i32,
    #[document(inc)]
    score: i32,
    active: bool,
}

#[derive(Debug, PartialEq, Projection)]
#[projection(of = Player)]
struct Contact {
    id: i32,
    name: String,
    email: String,
}

async fn jasur(db: &Database) -> Result<(Repository<Player>, Player)> {
    let jasur = Player {
        id: 1,
        name: "Jasur".into(),
        email: EMAIL.into(),
        age: 24,
        score: 90,
        active: false,
    };
    let players = db.repository::<Player>().await?;
    players.insert_one(&jasur).await?;
    Ok((players, jasur))
}

#[atomdoc::test]
async fn like_in_two_requests_and_in_one_and_after_returns_new_score(db: Database) -> Result<()> {
    let (players, jasur) = jasur(&db).await?;
    let raise = |by| Player::update().inc(Player::SCORE, by);
    assert_eq!(counts(players.update_one(Player::by_id(1), raise(1)).await?), (1, 1));
    assert_eq!(players.get(Player::by_id(1)).await?, Some(Player { score: 91, ..jasur.clone() }));
    assert_eq!(
        players.find_one_and_update(Player::by_id(1), raise(10)).await?,
        Some(Player { score: 101, ..jasur })
    );
    Ok(())
}

#[atomdoc::test]
async fn return_before_then_after(db: Database) -> Result<()> {
    let (players, jasur) = jasur(&db).await?;
    let birthday = || {
        players.find_one_and_update(Player::NAME.eq("Jasur"), Player::update().inc(Player::AGE, 1))
    };
    assert_eq!(birthday().before().await?, Some(jasur.clone()));
    assert_eq!(birthday().await?, Some(Player { age: 26, ..jasur }));
    Ok(())
}

#[atomdoc::test]
async fn no_match_returns_null_and_projection_keeps_id(db: Database) -> Result<()> {
    let (players, jasur) = jasur(&db).await?;
    let activate = |id| {
        players.find_one_and_update(Player::by_id(id), Player::update().set(Player::ACTIVE, true))
    };
    assert_eq!(activate(2).await?, None);
    assert_eq!(players.find(Filter::all()).await?, [jasur.clone()].to_vec());
    let contact = Contact { id: 1, name: "Jasur".into(), email: EMAIL.into() };
    assert_eq!(activate(1).select::<Contact>().await?, Some(contact));
    assert_eq!(players.find(Filter::all()).await?, [Player { active: true, ..jasur }]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "tasks")]
struct Task {
    #[serde(rename = "_id")]
    id: i32,
    status: String,
    created: DateTime,
}

#[atomdoc::test]
async fn task_queue(db: Database) -> Result<()> {
    let task = |id, status, created| doc! { "_id": id, "status": status, "created": created };
    let tasks = seeded::<Task>(
        &db,
        [task(1, "waiting", THIRD), task(2, "done", FIRST), task(3, "waiting", SECOND)],
    )
    .await?;
    for expected in [Some(3), Some(1), None] {
        let taken =
            tasks.find_one_and_delete(Task::STATUS.eq("waiting")).sort(Task::CREATED.asc()).await?;
        assert_eq!(taken.map(|task| task.id), expected);
    }
    assert_eq!(stored(&tasks).await?, [task(2, "done", FIRST)]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "codes")]
#[serde(rename_all = "camelCase")]
struct Code {
    #[serde(rename = "_id")]
    id: i32,
    code: String,
    user_id: i32,
    expires: DateTime,
}

#[derive(Projection)]
#[projection(of = Code)]
struct Owner {
    user_id: i32,
}

#[atomdoc::test]
async fn one_time_code(db: Database) -> Result<()> {
    let expired = doc! { "_id": 2, "code": "1177", "userId": 8, "expires": FIRST };
    let codes = seeded::<Code>(
        &db,
        [doc! { "_id": 1, "code": "4821", "userId": 7, "expires": THIRD }, expired.clone()],
    )
    .await?;
    for (code, expected) in [("0000", None), ("1177", None), ("4821", Some(7)), ("4821", None)] {
        let redeemed = codes
            .find_one_and_delete(Code::CODE.eq(code) & Code::EXPIRES.gt(SECOND))
            .select::<Owner>()
            .await?;
        assert_eq!(redeemed.map(|owner| owner.user_id), expected);
    }
    assert_eq!(stored(&codes).await?, [expired]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "settings")]
struct Setting {
    #[serde(rename = "_id")]
    id: i32,
    key: String,
    value: String,
}

#[atomdoc::test]
async fn replace_settings_and_replacement_drops_fields_and_set_keeps_fields(
    db: Database,
) -> Result<()> {
    let old = |id| doc! { "_id": id, "key": "settings", "value": "old", "note": "more" };
    let settings = seeded::<Setting>(&db, [old(1), old(2), old(3)]).await?;
    let new = Setting { id: 0, key: "settings".into(), value: "new".into() };
    let before = settings
        .find_one_and_replace(Setting::KEY.eq("settings"), &new)
        .sort(Setting::ID.asc())
        .before()
        .await?;
    assert_eq!(before.map(|setting| setting.value).as_deref(), Some("old"));
    assert_eq!(
        effects(settings.replace_one(Setting::by_id(2), &new).upsert().await?),
        (false, true)
    );
    let set = Setting::update().set(Setting::VALUE, "new").set_on_insert(Setting::KEY, "settings");
    assert_eq!(effects(settings.upsert(Setting::by_id(3), set).await?), (false, true));
    let replaced = |id| doc! { "_id": id, "key": "settings", "value": "new" };
    let kept = doc! { "_id": 3, "key": "settings", "value": "new", "note": "more" };
    assert_eq!(stored(&settings).await?, [replaced(1), replaced(2), kept]);
    Ok(())
}

#[atomdoc::test]
async fn lost_update(db: Database) -> Result<()> {
    let settings =
        seeded::<Setting>(&db, [doc! { "_id": 1, "key": "stock", "value": "10" }]).await?;
    let eight = Setting { id: 1, key: "stock".into(), value: "8".into() };
    for _ in 0..2 {
        assert_eq!(settings.replace_one(Setting::by_id(1), &eight).await?.matched, 1);
    }
    assert_eq!(stored(&settings).await?, [doc! { "_id": 1, "key": "stock", "value": "8" }]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "requests", unique(order_id, channel))]
#[serde(rename_all = "camelCase")]
struct Request {
    #[serde(rename = "_id")]
    id: ObjectId,
    order_id: String,
    channel: String,
    status: String,
    updated_at: DateTime,
}

#[atomdoc::test]
async fn order_with_two_equality_fields_and_matched_but_not_modified(db: Database) -> Result<()> {
    let requests = db.repository::<Request>().await?;
    let pending = Request::update().set(Request::STATUS, "pending").set(Request::UPDATED_AT, FIRST);
    let key = Request::by_order_id_and_channel("A1001", "app");
    let id = requests.upsert(key.clone(), pending.clone()).await?.inserted_id;
    assert_eq!(effects(requests.upsert(key, pending).await?), (false, false));
    let expected = doc! { "_id": id, "orderId": "A1001", "channel": "app", "status": "pending", "updatedAt": FIRST };
    assert_eq!(stored(&requests).await?, [expected]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "logins")]
#[serde(rename_all = "camelCase")]
struct Login {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    user_id: String,
    #[document(set_on_insert)]
    created_at: DateTime,
    last_login_at: DateTime,
    #[document(set, inc)]
    login_count: i32,
}

#[atomdoc::test]
async fn login_count_and_its_reset_by_set(db: Database) -> Result<()> {
    let logins = db.repository::<Login>().await?;
    for (at, counted) in [(FIRST, 1), (SECOND, 2)] {
        let base =
            Login::update().set(Login::LAST_LOGIN_AT, at).set_on_insert(Login::CREATED_AT, at);
        let counting = logins
            .find_one_and_upsert(Login::by_user_id("a"), base.clone().inc(Login::LOGIN_COUNT, 1))
            .await?;
        let setting = logins
            .find_one_and_upsert(Login::by_user_id("b"), base.set(Login::LOGIN_COUNT, 1))
            .await?;
        assert_eq!(
            (counting.created_at, counting.last_login_at, counting.login_count),
            (FIRST, at, counted)
        );
        assert_eq!(
            (setting.created_at, setting.last_login_at, setting.login_count),
            (FIRST, at, 1)
        );
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "metrics", unique(date, metric))]
struct Metric {
    #[serde(rename = "_id")]
    id: ObjectId,
    date: String,
    metric: String,
    #[document(inc)]
    total: i32,
}

#[atomdoc::test]
async fn bulk_metrics_and_retry_after_duplicate_key(db: Database) -> Result<()> {
    let metrics = db.repository::<Metric>().await?;
    let key = |metric| Metric::by_date_and_metric("2026-02-01", metric);
    let add = |amount| Metric::update().inc(Metric::TOTAL, amount);
    let totals = async || metrics.distinct(Metric::TOTAL, Filter::all()).await;
    for expected in [(2, 0, 0), (0, 2, 2)] {
        let done = metrics.bulk().upsert(key("pv"), add(120)).upsert(key("uv"), add(58)).await?;
        assert_eq!((done.upserted.len(), done.matched, done.modified), expected);
    }
    assert_eq!(totals().await?, [116, 240]);
    let again =
        Metric { id: ObjectId::new(), date: "2026-02-01".into(), metric: "pv".into(), total: 120 };
    assert_eq!(
        fails(metrics.insert_one(&again).await, ErrorKind::DuplicateKey).code(),
        Some(11000)
    );
    assert_eq!(effects(metrics.upsert(key("pv"), add(120)).await?), (false, true));
    assert_eq!(totals().await?, [116, 360]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "products")]
struct Product {
    #[serde(rename = "_id")]
    #[document(auto_increment = "productid")]
    id: i32,
    product_name: String,
}

#[atomdoc::test]
async fn counter_as_double_and_products(db: Database) -> Result<()> {
    db.raw("counters").insert_one(doc! { "_id": "productid", "sequence_value": 0.0 }).await?;
    let products = db.repository::<Product>().await?;
    for name in ["Apple iPhone", "Samsung S3"] {
        products.create(NewProduct { product_name: name.into() }).await?;
    }
    let expected = [
        doc! { "_id": 1, "product_name": "Apple iPhone" },
        doc! { "_id": 2, "product_name": "Samsung S3" },
    ];
    assert_eq!(stored(&products).await?, expected);
    assert_eq!(
        db.raw("counters").find(doc! {}).await?,
        [doc! { "_id": "productid", "sequence_value": 2.0 }]
    );
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "stock")]
struct Stock {
    #[serde(rename = "_id")]
    id: i32,
    #[document(inc)]
    available: i32,
    #[document(inc)]
    reserved: i32,
    #[document(version)]
    version: i32,
}

fn stock(
    id: i32,
    available: impl Into<atomdoc::bson::Bson>,
    reserved: i32,
    version: i32,
) -> atomdoc::bson::Document {
    doc! { "_id": id, "available": available.into(), "reserved": reserved, "version": version }
}

fn reserve(amount: i32) -> Update<Stock> {
    Stock::update().dec(Stock::AVAILABLE, amount).inc(Stock::RESERVED, amount).dynamic()
}

#[atomdoc::test]
async fn reserve_stock_and_decrement(db: Database) -> Result<()> {
    let shelf = seeded::<Stock>(&db, [stock(1, 10, 0, 1)]).await?;
    assert_eq!(counts(shelf.update_one(Stock::by_id(1), reserve(6)).await?), (1, 1));
    fails(shelf.update_one(Stock::by_id(1), reserve(6)).await, ErrorKind::PreconditionFailed);
    assert_eq!(counts(shelf.update_one(Stock::by_id(1), reserve(4)).await?), (1, 1));
    assert_eq!(stored(&shelf).await?, [stock(1, 0, 10, 3)]);
    Ok(())
}

#[atomdoc::test]
async fn optimistic_version(db: Database) -> Result<()> {
    let shelf = seeded::<Stock>(&db, [stock(1, 10, 0, 3)]).await?;
    for expected in [(1, 1), (0, 0)] {
        let as_read = Stock::by_id(1) & Stock::VERSION.eq(3);
        assert_eq!(
            counts(shelf.update_one(as_read, Stock::update().inc(Stock::AVAILABLE, 1)).await?),
            expected
        );
    }
    assert_eq!(stored(&shelf).await?, [stock(1, 11, 0, 4)]);
    Ok(())
}

#[atomdoc::test]
async fn failure_leaves_nothing_and_many_leaves_partial_progress(db: Database) -> Result<()> {
    let shelf =
        seeded::<Stock>(&db, [stock(1, 10, 0, 1), stock(2, "ten", 0, 1), stock(3, 10, 0, 1)])
            .await?;
    let take = || Stock::update().inc(Stock::RESERVED, 2).inc(Stock::AVAILABLE, -2);
    let one = fails(shelf.update_one(Stock::by_id(2), take()).await, ErrorKind::Server);
    let many = fails(shelf.update_many(Filter::all(), take()).await, ErrorKind::Server);
    assert_eq!(
        (one.code(), one.is_partial(), many.code(), many.is_partial()),
        (Some(14), false, Some(14), true)
    );
    assert_eq!(
        stored(&shelf).await?,
        [stock(1, 8, 2, 2), stock(2, "ten", 0, 1), stock(3, 10, 0, 1)]
    );
    Ok(())
}

#[derive(Serialize, Deserialize, Embedded)]
struct Item {
    product: String,
    #[document(inc)]
    quantity: i32,
}

#[derive(Default, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
#[serde(default)]
struct Order {
    #[serde(rename = "_id")]
    id: i32,
    business: String,
    status: String,
    needs_review: bool,
    items: Vec<Item>,
    #[document(inc)]
    total: i32,
}

#[atomdoc::test]
async fn confirm_once(db: Database) -> Result<()> {
    let orders =
        seeded::<Order>(&db, [doc! { "_id": 1, "business": "b1", "status": "pending" }]).await?;
    for (id, business, matched) in [(2, "b1", 0), (1, "b2", 0), (1, "b1", 1), (1, "b1", 0)] {
        let pending = Order::by_id(id) & Order::BUSINESS.eq(business) & Order::STATUS.eq("pending");
        let confirmed =
            orders.update_one(pending, Order::update().set(Order::STATUS, "confirmed")).await?;
        assert_eq!(counts(confirmed), (matched, matched));
    }
    assert_eq!(
        stored(&orders).await?,
        [doc! { "_id": 1, "business": "b1", "status": "confirmed" }]
    );
    Ok(())
}

#[atomdoc::test]
async fn positional_precondition(db: Database) -> Result<()> {
    let order = |second| doc! { "_id": 1, "items": [{ "product": "p1", "quantity": 99 }, { "product": "p2", "quantity": second }] };
    let orders = seeded::<Order>(&db, [order(97)]).await?;
    for (product, matched) in [("p1", 0), ("p2", 1), ("p2", 0)] {
        let has_room = Order::ITEMS.elem_match(Item::PRODUCT.eq(product) & Item::QUANTITY.lte(98));
        let raise = Order::update().inc(Order::ITEMS.matched().dot(Item::QUANTITY), 2);
        assert_eq!(
            counts(orders.update_one(Order::by_id(1) & has_room, raise).await?),
            (matched, matched)
        );
    }
    assert_eq!(stored(&orders).await?, [order(99)]);
    Ok(())
}

#[atomdoc::test]
async fn flag_many(db: Database) -> Result<()> {
    let order = |id, business, status, flagged| doc! { "_id": id, "business": business, "status": status, "needs_review": flagged };
    let all = |first| {
        [
            order(1, "b1", "on", first),
            order(2, "b1", "off", false),
            order(3, "b2", "on", false),
            order(4, "b1", "on", true),
        ]
    };
    let orders = seeded::<Order>(&db, all(false)).await?;
    let active = Order::BUSINESS.eq("b1") & Order::STATUS.eq("on");
    assert_eq!(
        counts(orders.update_many(active, Order::update().set(Order::NEEDS_REVIEW, true)).await?),
        (2, 1)
    );
    assert_eq!(stored(&orders).await?, all(true));
    Ok(())
}

#[atomdoc::test]
async fn items_and_totals_together(db: Database) -> Result<()> {
    let orders =
        seeded::<Order>(&db, [doc! { "_id": 1, "status": "draft", "items": [], "total": 0 }])
            .await?;
    let add = Order::update()
        .push(Order::ITEMS, Item { product: "p1".into(), quantity: 1 })
        .inc(Order::TOTAL, 121);
    assert_eq!(
        counts(orders.update_one(Order::by_id(1), add).only_if(Order::STATUS.eq("draft")).await?),
        (1, 1)
    );
    let expected = doc! { "_id": 1, "status": "draft", "items": [{ "product": "p1", "quantity": 1 }], "total": 121 };
    assert_eq!(stored(&orders).await?, [expected]);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "memberships", unique(business, user))]
struct Membership {
    #[serde(rename = "_id")]
    id: i32,
    business: String,
    user: String,
}

#[atomdoc::test]
async fn unique_membership(db: Database) -> Result<()> {
    let memberships = db.repository::<Membership>().await?;
    let join = |id, business: &str| {
        memberships.insert_one(&Membership { id, business: business.into(), user: "u1".into() })
    };
    join(0, "b1").await?;
    assert_eq!(
        fails(join(1, "b1").await, ErrorKind::DuplicateKey).index(),
        Some("business_1_user_1")
    );
    join(2, "b2").await?;
    assert_eq!(memberships.distinct(Membership::ID, Filter::all()).await?, [0, 2]);
    Ok(())
}

//! A tour of atomdoc: `cargo run --example tour [-- mongodb://host/database]`.
//!
//! It runs in memory unless it is given a URL. It works in collections whose names start with
//! `atomdoc_tour_`, and removes them.

use std::process::ExitCode;

use atomdoc::{Result, prelude::*};

const COUNTERS: &str = "atomdoc_tour_counters";
const COLLECTIONS: [&str; 11] = [
    COUNTERS,
    User::COLLECTION,
    Product::COLLECTION,
    Metric::COLLECTION,
    Post::COLLECTION,
    Job::COLLECTION,
    Code::COLLECTION,
    Settings::COLLECTION,
    Stock::COLLECTION,
    Order::COLLECTION,
    Membership::COLLECTION,
];

#[tokio::main]
async fn main() -> ExitCode {
    let url = std::env::args().nth(1).unwrap_or_else(|| "memory://".to_owned());
    let Err(error) = run(&url).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn run(url: &str) -> Result<()> {
    let db = atomdoc::connect(url).await?.counters_in(COUNTERS, "sequence_value");
    remove_collections(&db).await?;
    let toured = tour(&db).await;
    let removed = remove_collections(&db).await;
    toured.and(removed)
}

async fn remove_collections(db: &Database) -> Result<()> {
    for collection in COLLECTIONS {
        db.raw(collection).drop_collection().await?;
    }
    Ok(())
}

async fn tour(db: &Database) -> Result<()> {
    logins(db).await?;
    product_ids(db).await?;
    daily_metrics(db).await?;
    likes(db).await?;
    queue(db).await?;
    one_time_code(db).await?;
    settings(db).await?;
    stock(db).await?;
    orders(db).await?;
    memberships(db).await
}

/// How a write that is meant to be refused ended.
fn refusal<T>(result: Result<T>) -> String {
    result.map_or_else(|error| format!("{:?}: {error}", error.kind()), |_| "accepted".to_owned())
}

#[derive(Debug, Serialize, Deserialize)]
enum Role {
    Member,
    Admin,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_users")]
struct User {
    #[document(unique, set_on_insert)]
    email: String,
    name: String,
    #[document(set_on_insert)]
    role: Role,
    #[document(inc)]
    logins: i64,
    #[document(created_at)]
    created_at: DateTime,
}

async fn logins(db: &Database) -> Result<()> {
    println!("A login is one upsert: set the name, count the visit, give the role only once");
    let users = db.repository::<User>().await?;
    for (name, role) in [("Ada", Role::Member), ("Ada Lovelace", Role::Admin)] {
        let login = User::update()
            .set(User::NAME, name)
            .inc(User::LOGINS, 1)
            .set_on_insert(User::ROLE, role);
        let user = users.find_one_and_upsert(User::by_email("ada@example.com"), login).await?;
        println!("  {}: {:?}, login {}", user.name, user.role, user.logins);
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_products")]
struct Product {
    #[serde(rename = "_id")]
    #[document(auto_increment = "productid")]
    id: i64,
    name: String,
}

async fn product_ids(db: &Database) -> Result<()> {
    println!("\nProduct ids come from a counter");
    let products = db.repository::<Product>().await?;
    for name in ["Kettle", "Teapot"] {
        let product = products.create(NewProduct { name: name.to_owned() }).await?;
        println!("  {} is product {}", product.name, product.id);
    }
    println!("  drawn by hand, the next is {}", db.counter("productid").next().await?);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_metrics", unique(date, metric))]
struct Metric {
    date: String,
    metric: String,
    #[document(inc)]
    total: i64,
}

async fn daily_metrics(db: &Database) -> Result<()> {
    println!("\nDaily metrics are a bulk upsert on a compound key");
    let metrics = db.repository::<Metric>().await?;
    for batch in 1..=2 {
        let mut bulk = metrics.bulk();
        for (metric, amount) in [("views", 120), ("visitors", 58)] {
            let key = Metric::by_date_and_metric("2026-02-01", metric);
            bulk = bulk.upsert(key, Metric::update().inc(Metric::TOTAL, amount));
        }
        let done = bulk.await?;
        println!("  batch {batch}: {} inserted, {} raised", done.upserted.len(), done.modified);
    }
    for row in metrics.find(Filter::all()).sort(Metric::METRIC.asc()).await? {
        println!("  {} {}: {}", row.date, row.metric, row.total);
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_posts")]
struct Post {
    #[serde(rename = "_id")]
    slug: String,
    #[document(inc)]
    likes: u32,
}

async fn likes(db: &Database) -> Result<()> {
    println!("\nA like gives the count after the change, in one request");
    let posts = db.repository::<Post>().await?;
    posts.insert_one(&Post { slug: "hello".to_owned(), likes: 4 }).await?;
    let like = Post::update().inc(Post::LIKES, 1);
    let post = posts.find_one_and_update(Post::by_id("hello"), like).required().await?;
    println!("  4 likes became {}", post.likes);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_jobs")]
struct Job {
    name: String,
    #[document(index)]
    queued_at: DateTime,
}

async fn queue(db: &Database) -> Result<()> {
    println!("\nA queue is popped oldest first");
    let jobs = db.repository::<Job>().await?;
    for (name, at) in [("send invoice", 3), ("resize image", 1), ("warm cache", 2)] {
        jobs.insert_one(&Job { name: name.into(), queued_at: DateTime::from_millis(at) }).await?;
    }
    let pop = || jobs.find_one_and_delete(Filter::all()).sort(Job::QUEUED_AT.asc());
    while let Some(job) = pop().await? {
        println!("  took \"{}\"", job.name);
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_codes")]
struct Code {
    #[serde(rename = "_id")]
    code: String,
    user_id: i64,
    #[document(ttl = "0s")]
    expires_at: DateTime,
}

#[derive(Projection)]
#[projection(of = Code)]
struct CodeOwner {
    user_id: i64,
}

async fn one_time_code(db: &Database) -> Result<()> {
    println!("\nA one-time code is redeemed once, and only its owner is read");
    let codes = db.repository::<Code>().await?;
    let expires_at = db.now().saturating_add_millis(600_000);
    codes.insert_one(&Code { code: "4821".to_owned(), user_id: 7, expires_at }).await?;
    for attempt in 1..=2 {
        let valid = Code::by_id("4821") & Code::EXPIRES_AT.gt(db.now());
        match codes.find_one_and_delete(valid).select::<CodeOwner>().await? {
            Some(owner) => println!("  attempt {attempt}: user {} is let in", owner.user_id),
            None => println!("  attempt {attempt}: no such code"),
        }
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_settings")]
struct Settings {
    #[serde(rename = "_id")]
    site: String,
    theme: String,
    banner: Option<String>,
}

async fn settings(db: &Database) -> Result<()> {
    println!("\nA settings document is replaced whole");
    let settings = db.repository::<Settings>().await?;
    for (theme, banner) in [("light", Some("Sale!".to_owned())), ("dark", None)] {
        let new = Settings { site: "shop".to_owned(), theme: theme.to_owned(), banner };
        let old =
            settings.find_one_and_replace(Settings::by_id("shop"), &new).upsert().before().await?;
        println!("  now {theme}, before {:?}", old.map(|old| (old.theme, old.banner)));
    }
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_stock")]
struct Stock {
    #[serde(rename = "_id")]
    sku: String,
    #[document(inc)]
    available: u32,
    #[document(inc)]
    reserved: u32,
}

async fn stock(db: &Database) -> Result<()> {
    println!("\nStock is reserved only while there is enough");
    let stock = db.repository::<Stock>().await?;
    stock.insert_one(&Stock { sku: "kettle".to_owned(), available: 10, reserved: 0 }).await?;
    for wanted in [6, 6, 4] {
        let reserve = Stock::update().dec(Stock::AVAILABLE, wanted).inc(Stock::RESERVED, wanted);
        let result = stock.update_one(Stock::by_id("kettle"), reserve).await;
        println!("  reserve {wanted}: {}", refusal(result));
    }
    let left = stock.get(Stock::by_id("kettle")).required().await?;
    println!("  {} available, {} reserved", left.available, left.reserved);
    Ok(())
}

#[derive(Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum Status {
    Pending,
    Confirmed { at: DateTime },
}

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    #[document(set_on_insert)]
    sku: String,
    #[document(inc)]
    quantity: i32,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_orders")]
struct Order {
    #[serde(rename = "_id")]
    #[document(auto_increment)]
    id: i64,
    status: Status,
    lines: Vec<Line>,
    note: Option<String>,
    #[document(version)]
    version: i64,
}

async fn orders(db: &Database) -> Result<()> {
    let orders = db.repository::<Order>().await?;
    let line = |sku: &str, quantity| Line { sku: sku.into(), quantity };
    for _ in 0..3 {
        let lines = vec![line("kettle", 1), line("teapot", 97)];
        orders.create(NewOrder { status: Status::Pending, lines, note: None }).await?;
    }
    let pending = || Order::STATUS.is(Status::PENDING);

    println!("\nAn order is confirmed only while it is pending");
    for attempt in 1..=2 {
        let confirm = Order::update().set(Order::STATUS, Status::Confirmed { at: db.now() });
        let result = orders.update_one(Order::by_id(1), confirm).only_if(pending()).await;
        println!("  attempt {attempt}: {}", refusal(result));
    }

    println!("\nOf two people who edit the same version, the second is told");
    let read = || orders.get(Order::by_id(1)).required();
    for (mut copy, note) in [(read().await?, "gift wrap"), (read().await?, "leave at the door")] {
        copy.note = Some(note.into());
        println!("  save \"{note}\": {}", refusal(orders.save(&mut copy).await));
    }

    println!("\nAn order line is raised through `elem_match` and `$`, up to 99");
    for _ in 0..2 {
        let has_room = Order::LINES.elem_match(Line::SKU.eq("teapot") & Line::QUANTITY.lte(97));
        let raise = Order::update().inc(Order::LINES.matched().dot(Line::QUANTITY), 2);
        match orders.find_one_and_update(Order::by_id(2) & has_room, raise).await? {
            Some(order) => println!("  teapots: {}", order.lines[1].quantity),
            None => println!("  no line has room for two more"),
        }
    }

    println!("\n`update_many` changes every match");
    let remind = Order::update().set(Order::NOTE, "reminded");
    println!("  {} {remind}", pending());
    println!("  {} orders changed", orders.update_many(pending(), remind).await?.modified);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "atomdoc_tour_memberships", unique(team, user))]
struct Membership {
    team: String,
    user: String,
}

async fn memberships(db: &Database) -> Result<()> {
    println!("\nA duplicate membership is refused");
    let memberships = db.repository::<Membership>().await?;
    for team in ["red", "red", "blue"] {
        let membership = Membership { team: team.into(), user: "ada".into() };
        println!("  ada joins {team}: {}", refusal(memberships.insert_one(&membership).await));
    }
    Ok(())
}

use std::{collections::BTreeSet, ops::Range};

use atomdoc::{
    Result,
    bson::{Bson, doc},
    prelude::*,
    testing::{TestDb, explore},
};

use crate::support::{fails, in_parallel};

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "products")]
struct Product {
    #[serde(rename = "_id")]
    #[document(auto_increment = "productid")]
    id: i32,
    #[document(unique, set_on_insert)]
    sku: String,
    #[document(inc)]
    views: i64,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "invoices")]
struct Invoice {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(auto_increment)]
    number: u64,
    paid: bool,
}

fn product(sku: &str) -> NewProduct {
    NewProduct { sku: sku.to_owned(), views: 0 }
}

#[atomdoc::test]
async fn starts_at_one_and_never_goes_back(db: Database) -> Result<()> {
    let counter = db.counter("tickets");
    assert_eq!(counter.current().await?, 0);
    assert_eq!(counter.next().await?, 1);
    assert_eq!(counter.reserve(3).await?, 2..5);
    assert!(counter.reserve(0).await?.is_empty());
    assert_eq!(counter.advance_to(2).await?, 4);
    assert_eq!(counter.advance_to(100).await?, 100);
    assert_eq!(counter.next().await?, 101);
    assert_eq!(db.counter("other").advance_to(-5).await?, 0);
    assert_eq!(db.counter("other").next().await?, 1);
    let stored = db.raw("counters").find_one(doc! { "_id": "tickets" }).await?;
    assert_eq!(stored, Some(doc! { "_id": "tickets", "sequence_value": 101_i64 }));
    Ok(())
}

#[atomdoc::test]
async fn continues_a_stored_int_long_or_double(db: Database) -> Result<()> {
    for (name, stored) in
        [("int", Bson::Int32(41)), ("long", Bson::Int64(41)), ("double", Bson::Double(41.0))]
    {
        db.raw("counters").insert_one(doc! { "_id": name, "sequence_value": stored }).await?;
        assert_eq!(db.counter(name).current().await?, 41);
        assert_eq!(db.counter(name).next().await?, 42);
    }
    Ok(())
}

#[atomdoc::test]
async fn refuses_a_number_that_could_repeat(db: Database) -> Result<()> {
    for (name, stored) in [("fraction", 1.5), ("too large to add one", 2_f64.powi(53))] {
        db.raw("counters").insert_one(doc! { "_id": name, "sequence_value": stored }).await?;
        fails(db.counter(name).next().await, ErrorKind::Decode);
    }
    db.counter("last").advance_to(i64::MAX - 1).await?;
    fails(db.counter("last").next().await, ErrorKind::Limit);
    Ok(())
}

#[atomdoc::test]
async fn keeps_another_layout(db: Database) -> Result<()> {
    db.raw("sequences").insert_one(doc! { "_id": "productid", "seq": 7 }).await?;
    let db = db.counters_in("sequences", "seq");
    assert_eq!(db.counter("productid").next().await?, 8);
    assert_eq!(db.repository::<Product>().await?.create(product("a")).await?.id, 9);
    assert_eq!(db.raw("counters").count(doc! {}).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn ten_thousand_draws_by_64_tasks_are_distinct(db: Database) -> Result<()> {
    let drawn = in_parallel(64, |task| {
        let db = db.clone();
        async move {
            let mut numbers = Vec::new();
            for _ in (task..10_000).step_by(64) {
                numbers.push(db.counter("n").next().await.unwrap());
            }
            numbers
        }
    });
    assert_eq!(BTreeSet::from_iter(drawn.await.concat()), (1..=10_000).collect());
    Ok(())
}

#[atomdoc::test]
async fn an_upsert_that_matches_burns_no_number(db: Database) -> Result<()> {
    let products = db.repository::<Product>().await?;
    let view = |sku| {
        products.find_one_and_upsert(Product::by_sku(sku), Product::update().inc(Product::VIEWS, 1))
    };
    assert_eq!(view("a").await?, Product { id: 1, sku: "a".into(), views: 1 });
    assert_eq!(view("a").await?, Product { id: 1, sku: "a".into(), views: 2 });
    assert_eq!(view("b").await?.id, 2);
    let stored = products.raw().find_one(doc! { "sku": "b" }).required().await?;
    assert_eq!(stored.get("_id"), Some(&Bson::Int32(2)));
    Ok(())
}

#[atomdoc::test]
async fn moves_past_stored_and_explicit_numbers(db: Database) -> Result<()> {
    db.raw("invoices").insert_one(doc! { "number": 40_i64, "paid": true }).await?;
    let invoices = db.repository::<Invoice>().await?;
    let next =
        async || invoices.create(NewInvoice { paid: false }).await.map(|invoice| invoice.number);
    assert_eq!(next().await?, 41);
    let numbered = |number| Invoice { id: ObjectId::new(), number, paid: true };
    invoices.insert_one(&numbered(50)).await?;
    assert_eq!(next().await?, 51);
    invoices.insert_many([numbered(70), numbered(60)]).await?;
    assert_eq!(next().await?, 71);
    invoices.upsert(Invoice::by_number(80), Invoice::update().set(Invoice::PAID, true)).await?;
    assert_eq!(next().await?, 81);
    invoices.upsert_document(&numbered(90)).await?;
    assert_eq!(next().await?, 91);
    invoices
        .raw()
        .insert_many([92_i64, 93].map(|number| doc! { "number": number, "paid": true }))
        .await?;
    assert_eq!(next().await?, 94);
    let taken = fails(invoices.insert_one(&numbered(94)).await, ErrorKind::DuplicateKey);
    assert_eq!(taken.index(), Some("number_1"));
    Ok(())
}

#[atomdoc::test]
async fn a_bulk_write_draws_its_numbers_together(db: Database) -> Result<()> {
    let products = db.repository::<Product>().await?;
    let view = Product::update().inc(Product::VIEWS, 1);
    let done = products
        .bulk()
        .create(product("a"))
        .upsert(Product::by_sku("b"), view)
        .create(product("c"))
        .await?;
    assert_eq!((done.inserted, done.upserted), (vec![(0, 1), (2, 2)], vec![(1, 3)]));
    let taken = fails(products.create(product("a")).await, ErrorKind::DuplicateKey);
    assert_eq!(taken.index(), Some("sku_1"));
    db.counter("productid").advance_to(i32::MAX.into()).await?;
    fails(products.create(product("d")).await, ErrorKind::Limit);
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tickets")]
struct Ticket {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(tenant)]
    org: String,
    #[document(auto_increment, per_tenant)]
    number: i64,
    open: bool,
}

async fn import_tickets(db: &Database, org: &str, numbers: Range<i64>) -> Result<()> {
    let tickets = numbers.map(|number| doc! { "org": org, "number": number, "open": false });
    db.raw("tickets").insert_many(tickets).await.map(drop)
}

/// A new tenant and two imported ones each create four tickets at once.
async fn race_first_draws(db: &Database) -> Result<()> {
    let tickets = db.repository::<Ticket>().await?;
    import_tickets(db, "low", 1..6).await?;
    import_tickets(db, "high", 1000..1005).await?;
    for (org, first) in [("new", 1), ("low", 6), ("high", 1005)] {
        let create = |_| tickets.for_tenant(org).create(NewTicket { open: true }).into_future();
        let created = in_parallel(4, create).await.into_iter();
        let numbers = created.map(|ticket| Ok(ticket?.number)).collect::<Result<BTreeSet<_>>>()?;
        assert_eq!(numbers, (first..first + 4).collect(), "{org}");
    }
    Ok(())
}

#[atomdoc::test]
async fn a_tenants_first_draws_leave_no_gap(db: Database) -> Result<()> {
    race_first_draws(&db).await
}

#[test]
fn a_tenants_first_draws_leave_no_gap_in_any_order() {
    explore(async |db| Ok(race_first_draws(&db).await?));
}

#[atomdoc::test]
async fn a_tenants_counter_catches_up_after_reopening(db: Database) -> Result<()> {
    let create = async || {
        let tickets = db.repository::<Ticket>().await?.for_tenant("acme");
        tickets.create(NewTicket { open: true }).await.map(|ticket| ticket.number)
    };
    assert_eq!(create().await?, 1);
    import_tickets(&db, "acme", 10..20).await?;
    assert_eq!(create().await?, 20);
    Ok(())
}

#[tokio::test]
async fn a_tenant_catches_up_once_for_all_its_handles() -> Result<()> {
    let db = TestDb::new();
    let tickets = db.repository::<Ticket>().await?;
    tickets.for_tenant("acme").create(NewTicket { open: true }).await?;
    db.take_log();
    tickets.clone().for_tenant("acme").create(NewTicket { open: true }).await?;
    assert_eq!(db.log().len(), 2, "one draw and one insert");
    Ok(())
}

async fn import_products(db: &Database, ids: Range<i32>) -> Result<()> {
    let products = ids.map(|id| doc! { "_id": id, "sku": id.to_string(), "views": 0_i64 });
    db.raw("products").insert_many(products).await.map(drop)
}

#[atomdoc::test]
async fn a_bulk_write_passes_imported_numbers(db: Database) -> Result<()> {
    let products = db.repository::<Product>().await?;
    // Only the second of the two numbers that are drawn first is taken.
    import_products(&db, 2..50).await?;
    let done = products.bulk().create(product("a")).create(product("b")).await?;
    assert_eq!(done.inserted, [(0, 50), (1, 51)]);
    import_products(&db, 52..60).await?;
    let view = Product::update().inc(Product::VIEWS, 1);
    assert_eq!(products.bulk().upsert(Product::by_sku("c"), view).await?.upserted, [(0, 60)]);

    let tickets = db.repository::<Ticket>().await?.for_tenant("acme");
    tickets.create(NewTicket { open: true }).await?;
    import_tickets(&db, "acme", 2..10).await?;
    import_tickets(&db, "other", 2..20).await?;
    tickets.bulk().create(NewTicket { open: true }).await?;
    assert_eq!(tickets.distinct(Ticket::NUMBER, Ticket::OPEN.eq(true)).await?, [1, 10]);
    Ok(())
}

#[atomdoc::test]
async fn on_a_replica_set_a_transaction_passes_imported_numbers(db: Database) -> Result<()> {
    let products = db.repository::<Product>().await?;
    import_products(&db, 1..50).await?;
    assert_eq!(db.transaction(async || products.create(product("a")).await).await?.id, 50);

    import_products(&db, 51..60).await?;
    let upsert = async || {
        let view = Product::update().inc(Product::VIEWS, 1);
        products.find_one_and_upsert(Product::by_sku("b"), view).await
    };
    assert_eq!(db.transaction(upsert).await?.id, 60);

    let import_and_create = async || {
        import_products(&db, 61..70).await?;
        products.bulk().create(product("c")).await
    };
    assert_eq!(db.transaction(import_and_create).await?.inserted, [(0, 70)]);
    Ok(())
}

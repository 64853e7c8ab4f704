//! Format 1 keeps opening. `stored.json` is what release 0.1.0 left on MongoDB 8.3 for the models
//! beside it.

mod models;

use atomdoc::{
    PageCursor, Result, ResumeToken,
    backend::{Index, Intent, Operation, Request, Settings},
    bson::{Bson, Document, RawDocumentBuf},
    prelude::*,
};
use models::{Order, new_order};

use crate::support::fails;

fn fixture() -> Document {
    let json: serde_json::Value = serde_json::from_str(include_str!("stored.json")).unwrap();
    Bson::try_from(json).unwrap().as_document().unwrap().clone()
}

fn documents<'a>(parent: &'a Document, name: &str) -> impl Iterator<Item = &'a Document> {
    parent.get_array(name).unwrap().iter().filter_map(Bson::as_document)
}

/// Stores the fixture, and opens it without changing anything.
async fn orders(db: &Database) -> Result<Repository<Order>> {
    let raw =
        |parent: &Document, name| RawDocumentBuf::try_from(parent.get_document(name).ok()?).ok();
    for stored in documents(&fixture(), "collections") {
        let collection = stored.get_str("name").unwrap();
        let change_images = stored.get_bool("change_images").unwrap();
        let settings =
            Settings { validator: raw(stored, "validator"), change_images, ..Settings::default() };
        let indexes = documents(stored, "indexes").map(|stored| {
            Operation::CreateIndex(Index {
                name: stored.get_str("name").unwrap().into(),
                key: raw(stored, "key").unwrap(),
                unique: stored.get_bool("unique").unwrap(),
                partial: raw(stored, "partial"),
                ..Index::default()
            })
        });
        for operation in [Operation::CreateCollection(settings)].into_iter().chain(indexes) {
            let (operation, options) = (&operation, &atomdoc::Options::default());
            let request = Request {
                collection,
                operation,
                options,
                transaction: None,
                intent: Intent::Other,
            };
            db.backend().execute(request).await?;
        }
        db.raw(collection).insert_many(documents(stored, "documents").cloned()).await?;
    }
    db.repository::<Order>().verify_only().await
}

#[atomdoc::test]
async fn its_validator_and_indexes_count_as_declared(db: Database) -> Result<()> {
    let orders = orders(&db).await?;
    assert_eq!(db.schema_plan::<Order>().await?.changes(), []);

    let overdrawn = orders.update_one(Order::by_id(2), Order::update().inc(Order::QUOTA, -11));
    assert_eq!(fails(overdrawn.await, ErrorKind::Invariant).rule(), Some("in_credit"));
    let same_total = orders.update_one(Order::by_id(2), Order::update().set(Order::TOTAL, 3));
    assert_eq!(fails(same_total.await, ErrorKind::DuplicateKey).index(), Some("cash"));
    assert_eq!(orders.get(Order::by_email("2@example.com")).explain().await?.indexes, ["email_1"]);
    assert_eq!(
        orders.get(Order::by_phone(Some("2".to_owned()))).explain().await?.indexes,
        ["phone_1"]
    );
    Ok(())
}

#[atomdoc::test]
async fn the_same_declarations_open_a_new_collection(db: Database) -> Result<()> {
    let orders = db.repository::<Order>().await?;
    assert_eq!(orders.create(new_order(1)).await?.number, 1);
    assert_eq!(db.schema_plan::<Order>().await?.changes(), []);
    Ok(())
}

#[atomdoc::test]
async fn its_documents_counters_and_migrations_go_on(db: Database) -> Result<()> {
    let orders = orders(&db).await?;
    assert_eq!(orders.find(Filter::all()).await?.len(), 4);
    assert_eq!(orders.create(new_order(5)).await?.number, 5);
    assert_eq!(db.counter("tickets").next().await?, 42);
    assert!(db.migrations().step("start", async |_| Ok(())).pending().await?.is_empty());

    let raise =
        |id: i32| orders.update_one(Order::by_id(1), Order::update().inc(Order::QUOTA, 1)).once(id);
    for (id, is_repeat) in [(0, true), (256, false), (0, true), (255, true)] {
        assert_eq!(raise(id).await?.already_applied, is_repeat, "{id}");
    }
    assert_eq!(orders.get(Order::by_id(1)).required().await?.quota, 10 + 257);
    Ok(())
}

#[atomdoc::test]
async fn the_positions_that_its_clients_hold_are_taken(db: Database) -> Result<()> {
    let (orders, fixture) = (orders(&db).await?, fixture());
    // It is at the order that lacks its rank of 0, which format 1 put first.
    let cursor: PageCursor = fixture.get_str("page_cursor").unwrap().parse()?;
    let page = orders.find(Filter::all()).sort(Order::RANK.asc()).page(9, cursor).await?;
    assert_eq!(page.map(|order| order.rank).items, [1, 2]);

    let token = fixture.get_str("resume_token").unwrap();
    assert_eq!(token.parse::<ResumeToken>()?.to_string(), token);
    Ok(())
}

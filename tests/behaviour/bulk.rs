use atomdoc::{
    Error, Result,
    prelude::*,
    testing::{Fault, Op, TestDb},
};

use crate::support::{fails, in_parallel};

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "items")]
struct Item {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    code: Option<String>,
    #[document(set, inc)]
    stock: i32,
}

fn item(id: i32) -> Item {
    Item { id, code: None, stock: 1 }
}

fn add(amount: i32) -> Update<Item> {
    Item::update().inc(Item::STOCK, amount).dynamic()
}

fn refusals(error: &Error) -> Vec<(usize, ErrorKind)> {
    error.report().unwrap().errors.iter().map(|(at, error)| (*at, error.kind())).collect()
}

async fn stocks(items: &Repository<Item>) -> Result<Vec<(i32, i32)>> {
    let all = items.find(Filter::all()).sort(Item::ID.asc()).await?;
    Ok(all.into_iter().map(|item| (item.id, item.stock)).collect())
}

#[atomdoc::test]
async fn every_kind_of_write_runs_in_its_place(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    let done = items
        .bulk()
        .insert_one(&item(1))
        .upsert(Item::by_id(2), add(5))
        .update_one(Item::by_id(2), Item::update().dec(Item::STOCK, 2))
        .replace_or_insert(Item::by_id(3), &item(3))
        .update_many(Filter::all(), add(10))
        .replace_one(Item::by_id(1), &Item { stock: 7, ..item(1) })
        .upsert_document(&item(4))
        .insert_one(&item(5))
        .delete_one(Item::by_id(3))
        .only_if(Item::STOCK.eq(11))
        .delete_many(Item::ID.gt(4))
        .await?;
    assert_eq!(
        (done.inserted, done.upserted),
        (vec![(0, 1), (7, 5)], vec![(1, 2), (3, 3), (6, 4)])
    );
    assert_eq!((done.matched, done.modified, done.deleted), (5, 5, 2));
    assert_eq!(stocks(&items).await?, [(1, 7), (2, 13), (4, 1)]);
    assert!(items.bulk().await?.inserted.is_empty());
    Ok(())
}

#[atomdoc::test]
async fn errors_come_by_position(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    let writes = || {
        let take = || Item::update().dec(Item::STOCK, 5);
        let bulk =
            items.bulk().delete_many(Filter::all()).insert_one(&item(1)).insert_one(&item(1));
        bulk.update_one(Item::by_id(1), take())
            .update_one(Item::by_id(9), take())
            .upsert(Item::by_id(2), add(2))
    };
    let ordered = fails(writes().await, ErrorKind::DuplicateKey);
    assert_eq!(refusals(&ordered), [(2, ErrorKind::DuplicateKey)]);
    assert_eq!(stocks(&items).await?, [(1, 1)]);

    let unordered = fails(writes().unordered().await, ErrorKind::DuplicateKey);
    assert_eq!(
        refusals(&unordered),
        [
            (2, ErrorKind::DuplicateKey),
            (3, ErrorKind::PreconditionFailed),
            (4, ErrorKind::NotFound)
        ]
    );
    assert_eq!(unordered.report().unwrap().upserted, [(5, 2.into())]);
    assert!(
        unordered.to_string().ends_with("part of the write may have been applied"),
        "{unordered}"
    );
    assert_eq!(stocks(&items).await?, [(1, 1), (2, 2)]);
    Ok(())
}

#[atomdoc::test]
async fn an_invalid_write_keeps_all_from_being_sent(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    let twice = items
        .bulk()
        .insert_one(&item(1))
        .update_one(Item::by_id(1), add(1).set(Item::STOCK, 0))
        .await;
    assert!(fails(twice, ErrorKind::InvalidInput).to_string().starts_with("write 1: "));
    fails(items.bulk().insert_one(&item(1)).only_if(Filter::all()).await, ErrorKind::InvalidInput);
    assert_eq!(stocks(&items).await?, []);
    Ok(())
}

#[atomdoc::test]
async fn insert_many_stops_or_goes_on(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    assert_eq!(items.insert_many(&[item(2), item(1)]).await?, [2, 1]);
    assert_eq!(items.insert_many(Vec::<Item>::new()).await?, [0; 0]);
    let stopped = fails(items.insert_many([3, 1, 4].map(item)).await, ErrorKind::DuplicateKey);
    let went_on =
        fails(items.insert_many([1, 5, 2].map(item)).unordered().await, ErrorKind::DuplicateKey);
    assert_eq!(
        (refusals(&stopped).len(), refusals(&went_on).len(), went_on.index()),
        (1, 2, Some("_id_"))
    );
    assert_eq!(items.distinct(Item::ID, Filter::all()).await?, [1, 2, 3, 5]);
    Ok(())
}

#[atomdoc::test]
async fn positions_hold_across_runs(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    let done =
        (0..2_500).fold(items.bulk(), |bulk, id| bulk.upsert(Item::by_id(id), add(1))).await?;
    assert_eq!(done.upserted, (0..2_500).map(|id| (id as usize, id)).collect::<Vec<_>>());
    Ok(())
}

/// The server does not itself retry an upsert on a partial index whose filter has its `$type`.
#[atomdoc::test]
async fn racing_upserts_are_retried_in_place(db: Database) -> Result<()> {
    let items = db.repository::<Item>().await?;
    let racers = in_parallel(8, |task| {
        let upsert = |bulk: atomdoc::action::Bulk<Item>, at: i32| {
            bulk.upsert(
                Item::by_code(at.to_string()),
                add(1).set_on_insert(Item::ID, at * 8 + task as i32),
            )
        };
        let bulk = (0..50).fold(items.bulk(), upsert);
        if task % 2 == 0 { bulk.unordered() } else { bulk }.into_future()
    });
    let mut upserted = 0;
    for done in racers.await {
        upserted += done?.upserted.len();
    }
    assert_eq!((upserted, items.distinct(Item::STOCK, Filter::all()).await?), (50, vec![8]));
    Ok(())
}

#[tokio::test]
async fn a_failed_retry_keeps_what_the_run_is_known_to_have_done() -> Result<()> {
    let db = TestDb::new();
    let items = db.repository::<Item>().await?;
    db.inject(Fault::lose_request().only(Op::Update).skip(1));
    let claim = || add(1).set(Item::CODE, "a");
    let bulk = items.bulk().upsert(Item::by_id(1), claim()).upsert(Item::by_id(2), claim());
    let error = fails(bulk.await, ErrorKind::OutcomeUnknown);
    assert_eq!(error.report().unwrap().upserted, [(0, 1.into())]);
    Ok(())
}

#[atomdoc::test]
async fn a_document_that_a_bulk_deletes_and_writes_again_is_new(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Parcel {
        sku: String,
        #[document(inc)]
        shipped: i32,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "shipments")]
    struct Shipment {
        #[serde(rename = "_id")]
        id: i32,
        parcels: Vec<Parcel>,
    }
    let shipment =
        |id, shipped| Shipment { id, parcels: vec![Parcel { sku: "tea".into(), shipped }] };
    let shipments = db.repository::<Shipment>().await?;
    shipments.insert_one(&shipment(2, 7)).await?;
    let bulk = shipments.bulk().upsert_document(&shipment(1, 0)).delete_one(Shipment::by_id(2));
    bulk.upsert_document(&shipment(2, 0)).await?;
    assert_eq!(shipments.get(Shipment::by_id(2)).required().await?, shipment(2, 0));
    Ok(())
}

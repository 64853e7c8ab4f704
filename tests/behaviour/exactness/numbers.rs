//! Numbers stay within their types, and sums are exact or refused.

use atomdoc::{
    Result,
    bson::{Decimal128, doc},
    prelude::*,
    testing::TestDb,
};

use crate::support::{fails, seeded, stored};

fn zero() -> Decimal128 {
    "0".parse().unwrap()
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "sales")]
struct Sale {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(default)]
    #[document(inc)]
    small: i32,
    units: i64,
    #[serde(default = "zero")]
    #[document(inc)]
    price: Decimal128,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Whole {
    total: i64,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Exact {
    total: Decimal128,
    mean: Decimal128,
}

fn one_more() -> Update<Sale> {
    Sale::update().inc(Sale::SMALL, 1).dynamic()
}

#[tokio::test]
async fn a_guarded_number_costs_no_further_request() -> Result<()> {
    let db = TestDb::new();
    let sales = db.repository::<Sale>().await?;
    let upsert = || one_more().set_on_insert(Sale::UNITS, 0);
    db.take_log();
    sales.upsert(Sale::by_id(1), upsert()).await?;
    sales.update_one(Sale::by_id(1), one_more()).await?;
    sales.bulk().update_one(Sale::by_id(1), one_more()).upsert(Sale::by_id(2), upsert()).await?;
    assert_eq!(db.log().len(), 3);
    Ok(())
}

#[atomdoc::test]
async fn a_bulk_says_which_write_would_leave_its_type(db: Database) -> Result<()> {
    let sale = |id: i32| doc! { "_id": id, "small": i32::MAX - id, "units": 0 };
    let sales = seeded::<Sale>(&db, [0, 1].map(sale)).await?;
    let bulk = [1, 0, 7]
        .into_iter()
        .fold(sales.bulk(), |bulk, id| bulk.update_one(Sale::by_id(id), one_more()));
    let error = fails(bulk.unordered().await, ErrorKind::PreconditionFailed);
    assert!(error.to_string().contains("`small`"), "{error}");
    let report = error.report().unwrap();
    assert_eq!(
        (report.modified, Vec::from_iter(report.errors.iter().map(|it| it.0))),
        (1, vec![1])
    );
    assert_eq!(sales.distinct(Sale::SMALL, Filter::all()).await?, [i32::MAX]);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_goes_on_after_a_refused_number(db: Database) -> Result<()> {
    let sales = seeded::<Sale>(&db, [doc! { "_id": 1, "small": i32::MAX, "units": 0 }]).await?;
    db.transaction(async || {
        let upsert = sales.upsert(Sale::by_id(1), one_more().set(Sale::UNITS, 5));
        fails(upsert.await, ErrorKind::PreconditionFailed);
        sales.update_one(Sale::by_id(1), Sale::update().set(Sale::UNITS, 7)).await
    })
    .await?;
    assert_eq!(sales.distinct(Sale::UNITS, Filter::all()).await?, [7]);
    Ok(())
}

#[atomdoc::test]
async fn what_is_no_number_is_refused(db: Database) -> Result<()> {
    let sales = seeded::<Sale>(&db, [doc! { "_id": 1, "units": i64::MIN + 5 }]).await?;
    let before = stored(&sales).await?;
    let nan = Sale::update().inc(Sale::PRICE, "NaN".parse::<Decimal128>().unwrap());
    fails(sales.update_one(Sale::by_id(1), nan).await, ErrorKind::InvalidInput);
    for lower in [Sale::UNITS - 100, Sale::UNITS - 100 + 10_000] {
        let error = fails(
            sales.update_one(Sale::by_id(1), Sale::update().compute(Sale::UNITS, lower)).await,
            ErrorKind::Server,
        );
        assert!(error.to_string().contains("out of range for i64"), "{error}");
    }
    assert_eq!(stored(&sales).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn a_sum_is_exact_or_names_its_field(db: Database) -> Result<()> {
    let sale = |id: i32| doc! { "_id": id, "units": 5_000_000_000_000_000_000 + i64::from(id) };
    let sales = seeded::<Sale>(&db, [1, 2].map(sale)).await?;
    let exact = Group::new().sum(Exact::TOTAL, Sale::UNITS).avg(Exact::MEAN, Sale::UNITS);
    let exact = sales.aggregate(Filter::all()).group(exact).one().await?.unwrap();
    assert_eq!(
        [exact.total, exact.mean].map(|it| it.to_string()),
        ["10000000000000000003", "5000000000000000001.5"]
    );

    let others = [
        doc! { "_id": 3, "units": 3.0 },
        doc! { "_id": 4, "units": "300" },
        doc! { "_id": 5 },
        doc! { "_id": 6, "units": 4 },
    ];
    sales.raw().insert_many(others).await?;
    let sum = |ids: [i32; 2]| {
        sales.aggregate(Sale::ID.is_in(ids)).group(Group::new().sum(Whole::TOTAL, Sale::UNITS))
    };
    assert_eq!(sum([3, 6]).await?[0].total, 7);
    for ids in [[1, 2], [1, 3], [4, 6], [5, 6]] {
        let error = fails(sum(ids).await, ErrorKind::Server);
        assert!(error.to_string().contains("`total`"), "{error}");
    }
    Ok(())
}

#[atomdoc::test]
async fn a_refused_insert_moves_no_counter(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "tickets")]
    struct Ticket {
        #[serde(rename = "_id")]
        id: i32,
        #[document(auto_increment)]
        number: i32,
    }

    let tickets = db.repository::<Ticket>().await?;
    tickets.create(NewTicket { id: 1 }).await?;
    let [huge, taken] = [(1, i32::MAX), (2, 10)].map(|(id, number)| Ticket { id, number });
    fails(tickets.insert_one(&huge).await, ErrorKind::DuplicateKey);
    fails(tickets.insert_many([&taken, &huge]).await, ErrorKind::DuplicateKey);
    tickets.upsert_document(&huge).await?;
    assert_eq!(tickets.create(NewTicket { id: 3 }).await?.number, 11);
    Ok(())
}

#[atomdoc::test]
async fn a_rule_keeps_its_name_when_the_validator_changes(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "boxes", invariant(wide = Self::WIDTH.gt(0), high = Self::HEIGHT.gt(0)))]
    struct Before {
        #[serde(rename = "_id")]
        id: i32,
        width: i32,
        height: i32,
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "boxes", invariant(high = Self::HEIGHT.gt(0)))]
    struct After {
        #[serde(rename = "_id")]
        id: i32,
        height: i32,
    }

    let boxes = db.repository::<Before>().await?;
    db.schema_plan::<After>().await?.apply_and_drop().await?;
    let flat = boxes.insert_one(&Before { id: 1, width: 1, height: 0 }).await;
    assert_eq!(fails(flat, ErrorKind::Invariant).rule(), Some("high"));
    Ok(())
}

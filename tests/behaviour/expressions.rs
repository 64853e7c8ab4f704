//! Expressions in filters and in updates.

use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Decimal128, doc},
    prelude::*,
};

use crate::support::fails;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Cents(i64);
impl atomdoc::Numeric for Cents {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Shipping {
    fee: i64,
    #[serde(default = "seven")]
    days: i32,
}

fn seven() -> i32 {
    7
}

fn standard() -> Shipping {
    Shipping { fee: 3, days: 2 }
}

fn some_five() -> Option<i64> {
    Some(5)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "bills", invariant(not_overpaid = Bill::PAID.expr().lte(Bill::SUBTOTAL + Bill::TAX)))]
struct Bill {
    #[serde(rename = "_id")]
    id: i32,
    subtotal: i64,
    #[serde(default)]
    tax: i64,
    total: i64,
    paid: i64,
    seats: u32,
    tip: Cents,
    label: String,
    discount: Option<i64>,
    #[serde(default = "some_five")]
    bonus: Option<i64>,
    shipping: Option<Shipping>,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    extras: BTreeMap<String, i64>,
    #[document(inc)]
    edits: i64,
    #[document(version)]
    version: i32,
    #[document(updated_at)]
    updated_at: Option<DateTime>,
}

fn bill(id: i32, subtotal: i64, tax: i64) -> Bill {
    Bill { id, subtotal, tax, version: 1, ..Bill::default() }
}

/// Three bills: a plain one, one with every option, and one from before the defaulted fields.
async fn bills(db: &Database) -> Result<Repository<Bill>> {
    let bills = db.repository::<Bill>().await?;
    let full = Bill {
        paid: 55,
        discount: Some(9),
        shipping: Some(Shipping { fee: 4, days: 1 }),
        tags: vec!["$a".into(), "b".into()],
        extras: [("2027".into(), 8)].into(),
        label: "Gift".into(),
        ..bill(2, 50, 5)
    };
    bills.insert_many([bill(1, 100, 20), full]).await?;
    let old = doc! {
        "_id": 3, "subtotal": 7, "total": 0, "paid": 7, "seats": 1, "tip": 0, "label": "old",
        "edits": 0, "version": 1, "shipping": { "fee": 1 },
    };
    bills.raw().insert_one(old).await?;
    Ok(bills)
}

async fn ids(bills: &Repository<Bill>, filter: Filter<Bill>) -> Result<Vec<i32>> {
    bills.distinct(Bill::ID, filter).await
}

/// What an expression gives for each bill, by way of an update.
async fn totals(bills: &Repository<Bill>, total: Expr<Bill, i64>) -> Result<Vec<i64>> {
    bills.update_many(Filter::all(), Bill::update().compute(Bill::TOTAL, total)).await?;
    let all = bills.find(Filter::all()).sort(Bill::ID.asc()).await?;
    Ok(all.iter().map(|bill| bill.total).collect())
}

fn sum_up() -> Update<Bill> {
    Bill::update().compute(Bill::TOTAL, Bill::SUBTOTAL + Bill::TAX).dynamic()
}

#[atomdoc::test]
async fn compares_two_fields(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let unpaid = || Bill::PAID.expr().lt(Bill::SUBTOTAL + Bill::TAX);
    assert_eq!(ids(&bills, unpaid()).await?, [1]);
    assert_eq!(ids(&bills, !unpaid() & Bill::PAID.expr().ne(Bill::SUBTOTAL)).await?, [2]);
    assert_eq!(ids(&bills, unpaid() | Bill::LABEL.eq("old")).await?, [1, 3]);
    assert_eq!(ids(&bills, Bill::DISCOUNT.expr().lt(Bill::SUBTOTAL)).await?, [2]);
    assert_eq!(ids(&bills, Bill::DISCOUNT.expr().eq(None)).await?, [1, 3]);
    assert_eq!(ids(&bills, Bill::TAGS.length().gte(2)).await?, [2]);
    assert_eq!(ids(&bills, (Bill::SEATS - 1).lt(1)).await?, [1, 2, 3]);
    assert_eq!(ids(&bills, Bill::LABEL.expr().eq("$label")).await?, [0; 0]);
    Ok(())
}

#[atomdoc::test]
async fn an_invariant_compares_fields(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let overpay = Bill::update().compute(Bill::PAID, Bill::SUBTOTAL * 2);
    let error = bills.update_one(Bill::by_id(1), overpay).await.unwrap_err();
    assert_eq!(error.rule(), Some("not_overpaid"), "{error}");
    // The stored validator is recognized as the declared one.
    db.repository::<Bill>().verify_only().await.map(drop)
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(
    collection = "shares",
    invariant(third = (Share::WHOLE / 3).eq(Share::PART)),
    invariant(rate = !(Share::PART.cast::<f64>() / 2.0).gt(3.0) | Share::LABEL.eq("big")),
    invariant(dated = Expr::when(Share::LABEL.starts_with("x"), Share::AT.day().concat("x"), "").ne("1970-01-01x")),
)]
struct Share {
    #[serde(rename = "_id")]
    whole: i64,
    part: i64,
    label: String,
    at: DateTime,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "odd", invariant(text = Expr::<Odd, String>::raw(doc! { "$toString": "$_id" }).ne("1")))]
struct Odd {
    #[serde(rename = "_id")]
    id: i32,
}

/// A conversion in a validator would crash MongoDB 8.3.7.
#[atomdoc::test]
async fn an_invariant_calculates_without_conversions(db: Database) -> Result<()> {
    let shares = db.repository::<Share>().await?;
    for (whole, part, label, broken) in [
        (20, 6, "", None),
        (-20, -6, "", None),
        (i64::MAX, i64::MAX / 3, "big", None),
        (19, 7, "big", Some("third")),
        (21, 7, "", Some("rate")),
        (3, 1, "x", Some("dated")),
    ] {
        let share = Share { whole, part, label: label.into(), at: DateTime::from_millis(0) };
        let error = shares.insert_one(&share).await.err();
        assert_eq!(error.as_ref().map(|error| error.rule().unwrap()), broken, "{share:?}");
    }
    let error = fails(db.repository::<Odd>().await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`$toString`"), "{error}");
    Ok(())
}

#[atomdoc::test]
async fn fields_read_as_they_decode(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let shipping = || Bill::SHIPPING;
    for (expression, expected) in [
        (Bill::SUBTOTAL + Bill::TAX, [120, 55, 7]),
        (Bill::DISCOUNT.unwrap_or(Bill::SUBTOTAL), [100, 9, 7]),
        (Bill::BONUS.unwrap_or(-1), [-1, -1, 5]),
        (shipping().dot(Shipping::FEE).unwrap_or(-1), [-1, 4, 1]),
        (shipping().dot(Shipping::DAYS).unwrap_or(-1).cast(), [-1, 1, 7]),
        (Bill::EXTRAS.key("2027").unwrap_or(-1), [-1, 8, -1]),
        (Bill::TAGS.length().cast(), [0, 2, 0]),
        (Expr::raw(doc! { "$strLenCP": "$label" }), [0, 4, 3]),
    ] {
        assert_eq!(totals(&bills, expression.clone()).await?, expected, "{expression}");
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "parcels")]
struct Parcel {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(default = "standard")]
    shipping: Shipping,
    price: Decimal128,
    fee: i64,
}

#[atomdoc::test]
async fn a_missing_parent_reads_as_its_default(db: Database) -> Result<()> {
    let parcels = db.repository::<Parcel>().await?;
    let price = |text: &str| text.parse::<Decimal128>().unwrap();
    parcels.raw().insert_one(doc! { "_id": 1, "price": price("0.10"), "fee": 0 }).await?;
    let update = Parcel::update()
        .compute(Parcel::FEE, Parcel::SHIPPING.dot(Shipping::FEE))
        .compute(Parcel::PRICE, Parcel::PRICE * Parcel::SHIPPING.dot(Shipping::DAYS));
    let parcel = parcels.find_one_and_update(Parcel::by_id(1), update).await?.unwrap();
    assert_eq!((parcel.fee, parcel.price.to_string()), (3, "0.20".into()));
    Ok(())
}

#[atomdoc::test]
async fn a_condition_agrees_with_its_filter(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    for filter in [
        Filter::all(),
        Filter::any_of([] as [Filter<Bill>; 0]),
        Bill::TAX.eq(0),
        Bill::TAX.is_in([0, 5]),
        Bill::TAX.lt(6) & !Bill::SUBTOTAL.gte(50),
        Bill::DISCOUNT.lt(10),
        Bill::DISCOUNT.gt(None),
        Bill::DISCOUNT.is_none() | Bill::LABEL.starts_with("Gi"),
        Bill::LABEL.contains("l"),
        Bill::TAGS.contains("$a"),
        Bill::TAGS.any().starts_with("b"),
        Bill::TAGS.at(1).eq("b"),
        Bill::TAGS.size(0),
        Bill::EXTRAS.key("2027").exists(),
        Bill::SHIPPING.dot(Shipping::FEE).ne(4),
        Bill::PAID.expr().gt(Bill::TAX),
    ] {
        let matching = ids(&bills, filter.clone()).await?;
        let expected = [1, 2, 3].map(|id| i64::from(matching.contains(&id)));
        let flag = Expr::when(filter.clone(), Expr::literal(1), 0);
        assert_eq!(totals(&bills, flag).await?, expected, "{filter}");
    }
    let raw = Expr::when(Filter::raw(doc! { "tax": 5 }), Bill::TAX, 0);
    fails(totals(&bills, raw).await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn whole_numbers_calculate_as_in_rust(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let (big, odd) = (i64::MAX - 1, -7);
    let half = (Bill::SUBTOTAL.cast::<f64>() / 2.0).cast();
    for (expression, expected) in [
        (Bill::SUBTOTAL / odd, [100, 50, 7].map(|n| n / odd)),
        (Bill::SUBTOTAL * -1 % 3, [100, 50, 7].map(|n| -n % 3)),
        (Expr::literal(big) / Bill::SUBTOTAL, [100, 50, 7].map(|n| big / n)),
        (Bill::SUBTOTAL * Bill::SEATS, [0, 0, 7]),
        (half, [50, 25, 3]),
    ] {
        assert_eq!(totals(&bills, expression.clone()).await?, expected, "{expression}");
    }
    let tip = Bill::update().compute(Bill::TIP, Bill::SUBTOTAL.cast::<Cents>() / Cents(8));
    assert_eq!(bills.find_one_and_update(Bill::by_id(1), tip).await?.unwrap().tip, Cents(12));
    Ok(())
}

#[atomdoc::test]
async fn a_result_that_would_not_decode_is_not_written(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let before = bills.get(Bill::by_id(1)).await?;
    let seats = |seats| Bill::update().compute(Bill::SEATS, seats).dynamic();
    for update in [
        seats(Bill::SEATS - 1),
        seats(Bill::SEATS + u32::MAX + 1),
        seats(Expr::when(Bill::TAX.gt(0), Bill::SEATS - 1, 0)),
        Bill::update().compute(Bill::TOTAL, Bill::SUBTOTAL * i64::MAX).dynamic(),
        Bill::update().compute(Bill::TOTAL, Bill::SUBTOTAL / Bill::PAID).dynamic(),
    ] {
        assert!(bills.update_one(Bill::by_id(1), update.clone()).await.is_err(), "{update}");
    }
    let error = bills.update_one(Bill::by_id(1), seats(Bill::SEATS - 1)).await.unwrap_err();
    assert!(error.to_string().contains("out of range for u32"), "{error}");
    assert_eq!(bills.get(Bill::by_id(1)).await?, before);

    let endless = (0..1000).fold(Bill::TAX.expr(), |sum, _| sum + Bill::TAX);
    fails(totals(&bills, endless).await, ErrorKind::Limit);
    Ok(())
}

#[atomdoc::test]
async fn other_operators_mix_with_a_computed_field(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let others = Bill::update()
        .set(Bill::SUBTOTAL, 900)
        .set(Bill::LABEL, "$subtotal")
        .set(Bill::SHIPPING.dot(Shipping::FEE), 6)
        .unset(Bill::DISCOUNT)
        .unset(Bill::EXTRAS.key("2027"))
        .min(Bill::PAID, 10)
        .max(Bill::BONUS, 2)
        .inc(Bill::EDITS, 2)
        .add_each_to_set(Bill::TAGS, ["b", "$c", "$c"]);
    let twin = Bill { id: 4, ..bills.get(Bill::by_id(2)).required().await? };
    bills.insert_one(&twin).await?;
    let expected = bills.find_one_and_update(Bill::by_id(4), others.clone()).await?.unwrap();
    let mixed = others.compute(Bill::TOTAL, Bill::SUBTOTAL + Bill::TAX);
    let after = bills.find_one_and_update(Bill::by_id(2), mixed.clone()).await?.unwrap();
    assert!(after.updated_at >= expected.updated_at);
    assert_eq!(after, Bill { id: 2, total: 55, updated_at: after.updated_at, ..expected });
    assert_eq!(after.version, 2);
    fails(bills.update_one(Bill::by_id(1), mixed).await, ErrorKind::PreconditionFailed);
    Ok(())
}

#[atomdoc::test]
async fn text_stays_text(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let label = Bill::LABEL.concat(" $$ROOT ").concat(Bill::UPDATED_AT.day()).concat(Bill::LABEL);
    let update = Bill::update().compute(Bill::LABEL, label).push(Bill::TAGS, "$label");
    let bill = bills.find_one_and_update(Bill::by_id(3), update).await?.unwrap();
    assert_eq!((&*bill.label, bill.tags), ("old $$ROOT old", vec!["$label".to_owned()]));
    Ok(())
}

#[atomdoc::test]
async fn what_cannot_be_computed_is_refused(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    for (update, complaint) in [
        (sum_up().raw(doc! { "$set": { "tags.0": "x" } }), "raw `$set` of `tags.0`"),
        (sum_up().set(Bill::TOTAL, 1), "`total` twice"),
    ] {
        let error = fails(bills.update_one(Bill::by_id(2), update).await, ErrorKind::InvalidInput);
        assert!(error.to_string().contains(complaint), "{error}");
    }
    let error = fails(bills.upsert(Bill::by_id(9), sum_up()).await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("needs a stored document"), "{error}");
    Ok(())
}

#[atomdoc::test]
async fn holds_with_once_only_if_and_bulk(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let raise = || Bill::update().compute(Bill::TOTAL, Bill::TOTAL + Bill::SUBTOTAL);
    for (id, repeated) in [("$a", false), ("$b", false), ("$a", true)] {
        let updated = bills.update_one(Bill::by_id(1), raise()).once(id).await?;
        assert_eq!(updated.already_applied, repeated);
    }
    let behind = Bill::TOTAL.expr().lt(Bill::SUBTOTAL);
    let refused = bills.update_one(Bill::by_id(1), raise()).only_if(behind.clone()).await;
    fails(refused, ErrorKind::PreconditionFailed);
    bills.bulk().update_one(Bill::by_id(3), raise()).update_many(behind, raise()).await?;
    let all = bills.find(Filter::all()).sort(Bill::ID.asc()).await?;
    let seen: Vec<_> = all.iter().map(|bill| (bill.total, bill.version)).collect();
    assert_eq!(seen, [(200, 3), (50, 2), (7, 2)]);
    Ok(())
}

#[atomdoc::test]
async fn rolls_back_on_a_replica_set(db: Database) -> Result<()> {
    let bills = bills(&db).await?;
    let outcome = db.transaction(async || {
        bills.update_many(Filter::all(), sum_up()).await?;
        assert_eq!(bills.aggregate(Bill::TOTAL.gt(0)).await?.len(), 3);
        bills.get(Bill::by_id(9)).required().await
    });
    fails(outcome.await, ErrorKind::NotFound);
    assert_eq!(bills.count(Bill::TOTAL.gt(0)).await?, 0);
    Ok(())
}

#[test]
fn prints_as_it_is_sent() {
    assert_eq!(
        Bill::PAID.expr().lt(Bill::TOTAL).to_string(),
        r#"{ "$expr": { "$lt": ["$paid", "$total"] } }"#
    );
    assert_eq!(
        Bill::update().compute(Bill::PAID, Bill::TOTAL).set(Bill::LABEL, "x").to_string(),
        r#"[{ "$set": { "paid": "$total", "label": { "$literal": "x" } } }]"#
    );
}

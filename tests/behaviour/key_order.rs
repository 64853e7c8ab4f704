//! `get_many` gives documents in the order of its keys.

use atomdoc::{Key, Result, bson::doc, prelude::*, testing::Explore};
use futures_util::TryStreamExt;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "seats", unique(row, number))]
struct Seat {
    #[serde(rename = "_id")]
    id: i64,
    row: i64,
    number: i64,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    code: String,
    price: i64,
}

#[derive(Debug, PartialEq, Deserialize, Projection)]
#[projection(of = Seat)]
struct Price {
    price: i64,
}

/// The numbers are stored narrower than the struct's, as another program could store them.
async fn seats(db: &Database, count: i32) -> Result<Repository<Seat>> {
    let seat = |id: i32| {
        doc! { "_id": id, "row": id / 10, "number": id % 10, "code": format!("s{id}"), "price": id }
    };
    crate::support::seeded(db, (0..count).map(seat)).await
}

fn by_place(id: i64) -> Key<Seat> {
    Seat::by_row_and_number(id / 10, id % 10).dynamic()
}

fn ids(seats: Vec<Seat>) -> Vec<i64> {
    seats.into_iter().map(|seat| seat.id).collect()
}

#[atomdoc::test]
async fn documents_come_once_each_in_the_order_of_their_keys(db: Database) -> Result<()> {
    let seats = seats(&db, 30).await?;
    let kinds: [fn(i64) -> Key<Seat>; 4] = [
        |id| Seat::by_id(id).dynamic(),
        by_place,
        |id| Seat::by_code(format!("S{id}")).dynamic(),
        |id| if id % 2 == 0 { Seat::by_id(id).dynamic() } else { by_place(id) },
    ];
    for key in kinds {
        let get = || seats.get_many([21, 3, 99, 14, 3, 0, 28].map(key));
        assert_eq!(ids(get().await?), [21, 3, 14, 0, 28]);
        assert_eq!(ids(get().stream().await?.try_collect().await?), [21, 3, 14, 0, 28]);
        assert_eq!(ids(get().skip(1).limit(3).await?), [3, 14, 0]);
        assert_eq!(ids(get().sort(Seat::PRICE.desc()).await?), [28, 21, 14, 3, 0]);
        let prices = [21, 3, 14, 0, 28].map(|price| Price { price });
        assert_eq!(get().select::<Price>().await?, prices);
        assert_eq!(get().select::<Price>().limit(2).await?, prices[..2]);
    }
    Ok(())
}

#[atomdoc::test]
async fn a_key_that_is_stored_as_a_decimal_keeps_its_place(db: Database) -> Result<()> {
    let seats = seats(&db, 3).await?;
    seats
        .raw()
        .update_many(doc! {}, vec![doc! { "$set": { "row": { "$toDecimal": "$row" } } }])
        .await?;
    let prices = seats.get_many([2, 0, 1].map(by_place)).select::<Price>().await?;
    assert_eq!(prices, [2, 0, 1].map(|price| Price { price }));
    Ok(())
}

#[atomdoc::test]
async fn thousands_of_keys_keep_their_order(db: Database) -> Result<()> {
    let (seats, wanted) = (seats(&db, 3000).await?, Vec::from_iter((0..3000).rev().step_by(2)));
    assert_eq!(ids(seats.get_many(wanted.iter().copied().map(by_place)).await?), wanted);
    let codes = wanted.iter().map(|id| Seat::by_code(format!("S{id}")));
    assert_eq!(ids(seats.get_many(codes).await?), wanted);
    Ok(())
}

#[atomdoc::test]
async fn many_alternatives_match_what_each_does(db: Database) -> Result<()> {
    let raw = db.raw("things");
    let stored = [
        doc! { "a": 1, "b": 1 },
        doc! { "a": 2.0, "b": [9, 2] },
        doc! { "a": [3, 4], "b": 4 },
        doc! { "a": 5, "b": 6 },
        doc! { "c": [{ "d": "x" }, { "d": "y" }] },
        doc! { "c": { "d": "z" }, "b": 1 },
        doc! { "e": [1, 2] },
        doc! { "b": 77 },
        doc! { "b": 100 },
    ];
    raw.insert_many(stored).await?;
    let pairs = (0..40).map(|n| doc! { "a": n, "b": n });
    let others = [
        doc! { "c.d": "y" },
        doc! { "e": [1, 2] },
        doc! { "a": null, "b": 77 },
        doc! { "b": { "$gt": 99 } },
    ];
    assert_eq!(raw.count(doc! { "$or": Vec::from_iter(pairs.chain(others)) }).await?, 7);
    Ok(())
}

#[test]
fn exploring_varies_the_order_of_unsorted_reads_only() {
    let is_in_order = async |db: atomdoc::testing::TestDb| {
        let found = ids(seats(&db, 5).await?.find(Filter::all()).await?);
        if found.is_sorted() { Ok(()) } else { Err("out of order".into()) }
    };
    assert!(Explore::new().check(is_in_order).is_err());

    Explore::new().runs(5).run(async |db| {
        let seats = seats(&db, 300).await?;
        let all = ids(seats.find(Filter::all()).await?);
        assert_eq!(ids(seats.find(Filter::all()).skip(10).limit(5).await?), all[10..15]);
        assert_eq!(std::collections::BTreeSet::from_iter(all).len(), 300);
        assert_eq!(ids(seats.get_many([2, 0, 1].map(Seat::by_id)).await?), [2, 0, 1]);
        Ok(())
    });
}

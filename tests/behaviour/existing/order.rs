//! Sorts by values that are stored in other forms.

use atomdoc::{
    Model, Result, Sort,
    bson::{Bson, Document, doc},
    prelude::*,
};
use futures_util::TryStreamExt;

use super::{id, opened_over};
use crate::support::fails;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "rows", index(nick, place))]
struct Row {
    #[serde(rename = "_id")]
    id: ObjectId,
    place: i32,
    #[document(index)]
    owner: ObjectId,
    nick: Option<String>,
    /// These three have no index.
    guest: ObjectId,
    note: Option<String>,
    price: f32,
    #[serde(default)]
    seen: bool,
}

#[derive(Projection)]
#[projection(of = Row)]
struct Place {
    place: i32,
}

/// Every field sorts as `place` does, or ties.
fn row(place: u8, has_drifted: bool) -> Document {
    let (key, none, price) = match has_drifted {
        true => (Bson::from(id(place).to_hex()), Bson::Undefined, 4.7),
        false => (id(place).into(), Bson::Null, 4.7_f32.into()),
    };
    doc! {
        "_id": &key, "place": i32::from(place), "owner": &key, "nick": &none, "guest": &key,
        "note": &none, "price": price,
    }
}

fn mixed() -> impl Iterator<Item = Document> {
    (0..6).map(|place| row(place, place % 2 == 1))
}

/// Each sort, with the places in its order.
fn sorts() -> impl Iterator<Item = (Sort<Row>, Vec<i32>)> {
    let tied = |sort: Sort<Row>| sort.then(Row::PLACE.asc());
    let up = [Row::ID.asc(), Row::OWNER.asc(), Row::GUEST.asc()];
    let up = up.into_iter().chain([Row::NICK.asc(), Row::NOTE.asc(), Row::PRICE.asc()].map(tied));
    let tied = |sort: Sort<Row>| sort.then(Row::PLACE.desc());
    let down = [Row::ID.desc(), Row::OWNER.desc(), Row::GUEST.desc()].into_iter();
    let down = down.chain([Row::NICK.desc(), Row::NOTE.desc(), Row::PRICE.desc()].map(tied));
    let down = down.map(|sort| (sort, Vec::from_iter((0..6).rev())));
    up.map(|sort| (sort, Vec::from_iter(0..6))).chain(down)
}

fn places(rows: Vec<Row>) -> Vec<i32> {
    rows.into_iter().map(|it| it.place).collect()
}

async fn paged(rows: &Repository<Row>, sort: Option<&Sort<Row>>) -> Result<Vec<i32>> {
    let (mut all, mut cursor) = (Vec::new(), None);
    while all.is_empty() || cursor.is_some() {
        let find = sort.into_iter().fold(rows.find(Filter::all()), |it, by| it.sort(by.clone()));
        let page = find.page(2, cursor).await?;
        all.extend(places(page.items));
        cursor = page.next;
    }
    Ok(all)
}

#[atomdoc::test]
async fn every_read_sorts_by_the_decoded_value(db: Database) -> Result<()> {
    opened_over::<Row>(&db, mixed()).await?;
    // A repository remembers the drift that it has met, so each read gets a new one.
    let rows = async || db.repository::<Row>().await;
    for (sort, expected) in sorts() {
        let find = async || rows().await.map(|it| it.find(Filter::all()).sort(sort.clone()));
        assert_eq!(places(find().await?.await?), expected, "{sort}");
        assert_eq!(places(find().await?.limit(2).await?), expected[..2], "{sort}");
        assert_eq!(places(find().await?.skip(4).await?), expected[4..], "{sort}");
        let selected = find().await?.select::<Place>().await?;
        assert_eq!(Vec::from_iter(selected.iter().map(|it| it.place)), expected, "{sort}");
        assert_eq!(places(find().await?.stream().await?.try_collect().await?), expected, "{sort}");
        assert_eq!(paged(&rows().await?, Some(&sort)).await?, expected, "{sort}");

        let all = rows().await?.aggregate(Filter::all());
        assert_eq!(places(all.clone().sort(sort.clone()).await?), expected, "{sort}");
        assert_eq!(places(all.limit(9).sort(sort.clone()).await?), expected, "{sort}");

        let (rest, see) = (Row::PLACE.ne(expected[0]), Row::update().set(Row::SEEN, true));
        let second = rows().await?.find_one_and_update(rest, see).sort(sort.clone()).await?;
        assert_eq!(second.map(|it| it.place), Some(expected[1]), "{sort}");
    }
    assert_eq!(paged(&rows().await?, None).await?, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

#[atomdoc::test]
async fn drift_that_comes_after_opening_is_seen_in_the_rows(db: Database) -> Result<()> {
    let open = async || db.repository::<Row>().await;
    for (sort, expected) in sorts() {
        db.raw(Row::COLLECTION).delete_many(doc! {}).await?;
        let (awaited, streamed, piped) = (open().await?, open().await?, open().await?);
        db.raw(Row::COLLECTION).insert_many(mixed()).await?;
        assert_eq!(places(awaited.find(Filter::all()).sort(sort.clone()).await?), expected);
        let stream = streamed.find(Filter::all()).sort(sort.clone()).stream().await?;
        assert_eq!(places(stream.try_collect().await?), expected, "{sort}");
        assert_eq!(places(piped.aggregate(Filter::all()).sort(sort.clone()).await?), expected);
    }
    Ok(())
}

#[atomdoc::test]
async fn drift_behind_rows_that_were_given_is_an_error(db: Database) -> Result<()> {
    let (streamed, paging) = (db.repository::<Row>().await?, db.repository::<Row>().await?);
    db.raw(Row::COLLECTION).insert_many((0..200).map(|place| row(place, place == 150))).await?;
    let stream = streamed.find(Filter::all()).sort(Row::ID.desc()).batch_size(10).stream().await?;
    let names_the_cure = |result: Result<Vec<i32>>| {
        let error = fails(result, ErrorKind::Decode).to_string();
        assert!(["`_id`", "a string", "repair"].iter().all(|it| error.contains(it)), "{error}");
    };
    match stream.try_collect().await.map(places) {
        // A backend may send all the rows at once, and then there is time to sort them again.
        Ok(all) => assert_eq!(all, Vec::from_iter((0..200).rev())),
        failed => names_the_cure(failed),
    }
    names_the_cure(paged(&paging, Some(&Row::ID.desc())).await);
    assert_eq!(paged(&paging, Some(&Row::ID.desc())).await?, Vec::from_iter((0..200).rev()));
    Ok(())
}

#[atomdoc::test]
async fn ids_that_are_all_text_keep_their_index(db: Database) -> Result<()> {
    let rows = opened_over::<Row>(&db, (0..200).map(|place| row(place, true))).await?;
    let newest = || rows.find(Filter::all()).sort(Row::ID.desc());
    assert_eq!(newest().limit(2).explain().await?.documents_examined, 2);
    let first = newest().page(2, None).await?;
    assert_eq!(places(first.items), [199, 198]);

    // The cursor holds text, and outlives a repair.
    rows.raw().delete_many(doc! {}).await?;
    rows.raw().insert_many((0..200).map(|place| row(place, false))).await?;
    assert_eq!(places(newest().page(2, first.next).await?.items), [197, 196]);
    assert_eq!(newest().limit(2).explain().await?.documents_examined, 2);
    Ok(())
}

#[atomdoc::test]
async fn a_push_sorts_elements_by_what_they_decode_to(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Embedded)]
    struct Bid {
        price: f32,
        place: i32,
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "lots")]
    struct Lot {
        #[serde(rename = "_id")]
        id: i32,
        guests: Vec<ObjectId>,
        bids: Vec<Bid>,
    }

    // As a double, 4.7 is above the `f32` that it reads as.
    let bids = [doc! { "price": 4.7, "place": 0 }];
    let stored = doc! { "_id": 1, "guests": [id(1), id(3).to_hex()], "bids": &bids[..] };
    let lots = opened_over::<Lot>(&db, [stored]).await?;
    let guest = Push::each([id(2)]).sort(element().asc());
    lots.update_one(Lot::by_id(1), Lot::update().push_with(Lot::GUESTS, guest)).await?;
    let bid = Push::each([Bid { price: 4.7, place: 1 }]).sort(Bid::PRICE.asc());
    lots.update_one(Lot::by_id(1), Lot::update().push_with(Lot::BIDS, bid)).await?;

    let lot = lots.get(Lot::by_id(1)).required().await?;
    assert_eq!(lot.guests, [id(1), id(2), id(3)]);
    assert_eq!(Vec::from_iter(lot.bids.iter().map(|bid| bid.place)), [0, 1]);
    Ok(())
}

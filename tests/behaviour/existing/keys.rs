//! Unique keys and partial indexes over values that are stored in other forms.

use atomdoc::{
    Model, Result,
    bson::{Bson, Document, doc},
    prelude::*,
    testing::TestDb,
};
use chrono::Utc;

use super::{id, opened_over};
use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, Serialize, Deserialize, Embedded)]
struct Card {
    number: ObjectId,
}

#[derive(Debug, Clone, Serialize, Deserialize, Document)]
#[document(collection = "seats", unique(row, guest), unique(Self::CARD.dot(Card::NUMBER)))]
struct Seat {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    ticket: ObjectId,
    row: i32,
    guest: ObjectId,
    card: Card,
    #[document(unique)]
    sold: chrono::DateTime<Utc>,
    #[document(unique)]
    angle: f32,
    #[document(unique(partial = Self::ROW.gt(0)))]
    coat: ObjectId,
}

/// No two share a key.
fn seat(number: u8) -> Seat {
    let (key, sold) = (id(number), chrono::DateTime::from_timestamp(number.into(), 0).unwrap());
    let (id, card, angle) = (number.into(), Card { number: key }, f32::from(number) / 10.0);
    Seat { id, ticket: key, row: 1, guest: key, card, sold, angle, coat: key }
}

/// `seat(1)`, as JavaScript would store it.
fn foreign_seat() -> Document {
    let key = &id(1).to_hex();
    doc! {
        "_id": 1, "ticket": key, "row": 1, "guest": key, "card": { "number": key },
        "sold": "1970-01-01T00:00:01.000Z", "angle": 0.1, "coat": key,
    }
}

/// Each is `seat(2)` with one key of `seat(1)`, beside the name of that index.
fn twins() -> [(Seat, &'static str); 6] {
    let Seat { ticket, guest, card, sold, angle, coat, .. } = seat(1);
    [
        (Seat { ticket, ..seat(2) }, "ticket_1"),
        (Seat { guest, ..seat(2) }, "row_1_guest_1"),
        (Seat { card, ..seat(2) }, "card.number_1"),
        (Seat { sold, ..seat(2) }, "sold_1"),
        (Seat { angle, ..seat(2) }, "angle_1"),
        (Seat { coat, ..seat(2) }, "coat_1"),
    ]
}

#[track_caller]
fn collides<T>(result: Result<T>, index: &str) {
    assert_eq!(fails(result, ErrorKind::DuplicateKey).index(), Some(index));
}

#[atomdoc::test]
async fn a_new_document_collides_with_a_drifted_key(db: Database) -> Result<()> {
    let seats = opened_over::<Seat>(&db, [foreign_seat()]).await?;
    for (twin, index) in twins() {
        collides(seats.insert_one(&twin).await, index);
        collides(seats.insert_many([&twin]).await, index);
        collides(seats.upsert_document(&twin).await, index);
        collides(seats.bulk().upsert_document(&twin).await, index);
    }
    assert_eq!(stored(&seats).await?, [foreign_seat()]);
    assert!(seats.get(Seat::by_angle(0.1)).await?.is_some());

    // The other part of the key differs, and the partial index leaves this row out.
    seats.insert_one(&Seat { row: 0, guest: id(1), coat: id(1), ..seat(2) }).await?;
    assert_eq!(stored(&seats).await?[1].get_object_id("coat").ok(), Some(id(1)));
    seats.upsert_document(&seat(3)).await?;
    seats.upsert_document(&seat(1)).await?;
    Ok(())
}

#[atomdoc::test]
async fn a_change_collides_with_a_drifted_key(db: Database) -> Result<()> {
    let seats = opened_over::<Seat>(&db, [foreign_seat()]).await?;
    seats.insert_many([seat(2), Seat { row: 0, coat: id(1), ..seat(3) }]).await?;
    let before = stored(&seats).await?;
    for (twin, index) in twins() {
        collides(seats.replace_one(Seat::by_id(2), &twin).await, index);
    }
    let same_guest = || Seat::update().set(Seat::GUEST, id(1));
    collides(seats.update_one(Seat::by_id(2), same_guest()).await, "row_1_guest_1");
    collides(seats.update_many(Seat::ID.gt(1), same_guest()).await, "row_1_guest_1");
    collides(seats.bulk().update_one(Seat::by_id(2), same_guest()).await, "row_1_guest_1");
    collides(seats.update_one(Seat::by_id(3), Seat::update().set(Seat::ROW, 1)).await, "coat_1");
    assert_eq!(stored(&seats).await?, before);

    seats.update_one(Seat::by_id(3), same_guest()).await?;
    let same_row = Seat::update().set(Seat::ROW, -1);
    collides(seats.update_many(Filter::all(), same_row).await, "row_1_guest_1");
    seats.update_one(Seat::by_id(1), same_guest()).await?;
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "passes", new)]
struct Pass {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    name: String,
    #[document(unique)]
    owner: ObjectId,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[atomdoc::test]
async fn only_a_live_document_holds_its_drifted_key(db: Database) -> Result<()> {
    let passes = seeded::<Pass>(&db, [doc! { "name": "a", "owner": id(1).to_hex() }]).await?;
    let new = || NewPass { name: "b".into(), owner: id(1) };
    collides(passes.create(new()).await, "owner_1");
    let owned = Pass::update().set_on_insert(Pass::OWNER, id(1));
    collides(passes.upsert(Pass::by_name("b"), owned).await, "owner_1");

    let first = passes.get(Pass::by_name("a")).required().await?;
    passes.delete_one(Pass::by_id(first.id)).await?;
    passes.create(new()).await?;
    collides(passes.restore(Pass::by_id(first.id)).await, "owner_1");
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tasks")]
#[document(index(id, rank, name = "open", partial = Self::DONE.is_none()))]
#[document(index(rank, name = "mine", partial = Self::OWNER.eq(id(1))))]
#[document(index(-rank, name = "light", partial = Self::WEIGHT.lte(4.7)))]
struct Task {
    #[serde(rename = "_id")]
    id: i32,
    rank: i32,
    done: Option<bool>,
    owner: ObjectId,
    weight: f32,
}

fn own_task() -> Document {
    doc! { "_id": 1, "rank": 0, "done": null, "owner": id(1), "weight": 4.7_f32 }
}

#[atomdoc::test]
async fn a_filter_on_the_path_of_a_partial_index_finds_drift(db: Database) -> Result<()> {
    let foreign = doc! {
        "_id": 2, "rank": 0, "done": Bson::Undefined, "owner": id(1).to_hex(), "weight": 4.7,
    };
    let tasks = opened_over::<Task>(&db, [own_task(), foreign]).await?;
    for filter in [Task::DONE.is_none(), Task::OWNER.eq(id(1)), Task::WEIGHT.lte(4.7)] {
        assert_eq!(tasks.count(filter.clone()).await?, 2, "{filter}");
        assert_eq!(tasks.count(!filter.clone()).await?, 0, "{filter}");
    }
    Ok(())
}

#[atomdoc::test]
async fn a_partial_index_serves_data_without_drift(db: Database) -> Result<()> {
    let tasks = opened_over::<Task>(&db, [own_task()]).await?;
    for (filter, index) in [(Task::OWNER.eq(id(1)), "mine"), (Task::WEIGHT.lte(4.7), "light")] {
        assert_eq!(tasks.find(filter & Task::RANK.eq(0)).explain().await?.indexes, [index]);
    }
    // No partial index serves a negation, so it finds even the drift that nobody knows of.
    let late = doc! { "_id": 2, "rank": 0, "done": Bson::Undefined, "owner": id(1).to_hex() };
    db.raw(Task::COLLECTION).insert_one(late).await?;
    assert_eq!(tasks.count(Task::DONE.is_some() | Task::OWNER.ne(id(1))).await?, 0);
    Ok(())
}

#[tokio::test]
async fn data_without_drift_takes_one_request_for_each_call() -> Result<()> {
    let db = TestDb::new();
    db.repository::<Seat>().await?.insert_one(&seat(1)).await?;
    let seats = db.repository::<Seat>().await?;
    db.repository::<Task>().await?;
    assert!(db.log().scans().is_empty(), "{}", db.log());
    db.take_log();
    seats.insert_one(&seat(2)).await?;
    seats.upsert_document(&seat(3)).await?;
    seats.update_one(Seat::by_id(2), Seat::update().set(Seat::GUEST, id(9))).await?;
    seats.find(Filter::all()).sort(Seat::TICKET.desc()).skip(1).limit(1).await?;
    assert_eq!(db.log().len(), 4, "{}", db.log());
    Ok(())
}

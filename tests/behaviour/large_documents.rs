//! Documents so large that a request cannot hold their values twice.

use atomdoc::{
    Model, Result,
    backend::MAX_DOCUMENT_BYTES,
    bson::{self, doc},
    prelude::*,
    testing::{Explore, TestDb},
};

use crate::support::fails;

const OVER_HALF: usize = 9 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Line {
    text: String,
    #[document(inc)]
    views: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "books")]
struct Book {
    #[serde(rename = "_id")]
    id: i32,
    #[document(set_on_insert)]
    preface: String,
    lines: Vec<Line>,
    #[document(version)]
    version: i64,
}

/// As a book, but with no version to tell that it has changed.
#[derive(Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "scrolls")]
struct Scroll {
    #[serde(rename = "_id")]
    id: i32,
    lines: Vec<Line>,
}

#[derive(PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    text: String,
}

fn lines(letter: &str, bytes: usize) -> Vec<Line> {
    vec![Line { text: letter.repeat(bytes), views: 0 }]
}

fn book(preface: usize, letter: &str, bytes: usize) -> Book {
    Book { id: 1, preface: "p".repeat(preface), lines: lines(letter, bytes), version: 1 }
}

fn scroll(letter: &str, bytes: usize) -> Scroll {
    Scroll { id: 1, lines: lines(letter, bytes) }
}

/// How many bytes the document may still grow.
fn room_in(document: &impl Serialize) -> usize {
    MAX_DOCUMENT_BYTES - bson::serialize_to_vec(document).unwrap().len()
}

/// Not `assert_eq`, which would print the documents.
async fn holds<D: Model + PartialEq>(repository: &Repository<D>, expected: D) -> Result<bool> {
    Ok(repository.find(Filter::all()).await? == [expected])
}

#[atomdoc::test]
async fn the_largest_document_can_be_saved_and_upserted(db: Database) -> Result<()> {
    let books = db.repository::<Book>().await?;
    for preface in [0, OVER_HALF] {
        let room = room_in(&book(preface, "", 0));
        let full = |letter, version| Book { version, ..book(preface, letter, room) };
        books.upsert_document(&full("a", 1)).await?;
        books.save(&mut full("b", 1)).await?;
        assert!(holds(&books, full("b", 2)).await?);
        books.modify(Book::by_id(1), |book| book.lines = lines("c", room)).await?;
        books.upsert_document(&full("d", 1)).await?;
        books.bulk().upsert_document(&full("e", 1)).delete_one(Book::by_id(2)).await?;
        assert!(holds(&books, full("e", 5)).await?);

        let mut forged = full("f", 5);
        forged.lines[0].views = 1;
        fails(books.save(&mut forged).await, ErrorKind::InvalidInput);
        fails(books.upsert_document(&forged).await, ErrorKind::InvalidInput);
        fails(books.save(&mut full("f", 4)).await, ErrorKind::VersionConflict);
        books.delete_one(Book::by_id(1)).await?;
    }
    Ok(())
}

#[atomdoc::test]
async fn the_largest_document_without_protected_values_can_be_upserted(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?;
    let room = room_in(&Note { id: 1, text: String::new() });
    let full = |letter: &str| Note { id: 1, text: letter.repeat(room) };
    notes.upsert_document(&full("a")).await?;
    notes.bulk().upsert_document(&full("b")).upsert_document(&full("c")).await?;
    assert!(holds(&notes, full("c")).await?);
    Ok(())
}

#[atomdoc::test]
async fn without_a_version_a_large_upsert_takes_a_transaction(db: Database) -> Result<()> {
    let scrolls = db.repository::<Scroll>().await?;
    let full = |letter| scroll(letter, room_in(&scroll("", 0)));
    assert!(scrolls.upsert_document(&full("a")).await?.inserted());
    let is_standalone = db.transaction(async || scrolls.count(Filter::all()).await).await.is_err();
    if is_standalone {
        let refused = fails(scrolls.upsert_document(&full("b")).await, ErrorKind::Limit);
        assert!(refused.to_string().contains("`version`"), "{refused}");
        assert!(holds(&scrolls, full("a")).await?);
        return Ok(());
    }
    assert!(!scrolls.upsert_document(&full("b")).await?.inserted());
    assert_eq!(scrolls.bulk().upsert_document(&full("c")).await?.modified, 1);
    assert!(holds(&scrolls, full("c")).await?);
    db.transaction(async || scrolls.upsert_document(&full("d")).await).await?;
    assert!(holds(&scrolls, full("d")).await?);
    Ok(())
}

/// Counts a view while a document that has none is upserted. The upsert either comes first or is
/// refused, so the view stays.
async fn race_a_view<D: Model<Handle = Repository<D>>>(
    db: &TestDb,
    [old, new]: [D; 2],
    view: Update<D>,
    viewed: Filter<D>,
) -> Result<()> {
    let repository = db.repository::<D>().await?;
    repository.insert_one(&old).await?;
    let (upserted, counted) =
        tokio::join!(repository.upsert_document(&new), repository.update_one(Filter::all(), view));
    counted?;
    if upserted.is_err() {
        fails(upserted, ErrorKind::InvalidInput);
    }
    assert_eq!(repository.count(viewed).await?, 1);
    Ok(())
}

#[test]
fn a_large_upsert_loses_no_concurrent_increment() {
    Explore::new().runs(12).run(async |db| {
        let books = ["a", "b"].map(|letter| book(0, letter, OVER_HALF));
        let view = Book::update().inc(Book::LINES.each().dot(Line::VIEWS), 1).dynamic();
        race_a_view(&db, books, view, Book::LINES.any().dot(Line::VIEWS).eq(1)).await?;
        let scrolls = ["a", "b"].map(|letter| scroll(letter, OVER_HALF));
        let view = Scroll::update().inc(Scroll::LINES.each().dot(Line::VIEWS), 1).dynamic();
        Ok(race_a_view(&db, scrolls, view, Scroll::LINES.any().dot(Line::VIEWS).eq(1)).await?)
    });
}

#[atomdoc::test]
async fn the_parts_of_a_request_must_fit_together(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?;
    let note = |letter: &str| Note { id: 1, text: letter.repeat(OVER_HALF) };
    notes.insert_one(&note("a")).await?;
    let same = || Note::TEXT.eq(note("a").text);
    let set = || Note::update().set(Note::TEXT, note("b").text);
    fails(notes.update_one(same(), set()).await, ErrorKind::Limit);
    fails(notes.update_many(same(), set()).await, ErrorKind::Limit);
    fails(notes.find_one_and_update(same(), set()).await, ErrorKind::Limit);
    fails(notes.replace_one(same(), &note("b")).await, ErrorKind::Limit);
    let stage = doc! { "$match": { "text": note("a").text } };
    fails(notes.raw().aggregate([stage.clone(), stage]).await, ErrorKind::Limit);
    assert!(holds(&notes, note("a")).await?);

    let bulk = notes.bulk().unordered().update_one(same(), set()).delete_one(same());
    let refused = fails(bulk.await, ErrorKind::Limit);
    assert_eq!(refused.report().map(|report| (report.errors.len(), report.deleted)), Some((1, 1)));
    Ok(())
}

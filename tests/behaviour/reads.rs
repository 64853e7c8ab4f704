use std::time::Duration;

use atomdoc::{
    ReadConcern, ReadPreference, Result, WriteConcern,
    bson::{bson, doc},
    prelude::*,
};

use crate::support::{fails, seeded};

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Author {
    name: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "books", unique(shelf, slot), index(shelf, -year), index(Self::AUTHORS.any().dot(Author::NAME)))]
struct Book {
    #[serde(rename = "_id")]
    id: i32,
    shelf: i32,
    slot: i32,
    #[serde(default, rename = "published")]
    year: i32,
    #[serde(default, with = "atomdoc::date")]
    lent_at: Option<std::time::SystemTime>,
    #[serde(default)]
    authors: Vec<Author>,
}

#[derive(Debug, PartialEq, Projection)]
#[projection(of = Book)]
struct Loan {
    year: i32,
    lent_at: Option<std::time::SystemTime>,
}

async fn books(db: &Database, count: i32) -> Result<Repository<Book>> {
    seeded(
        db,
        (0..count).map(
            |id| doc! { "_id": id, "shelf": id % 2, "slot": id / 2, "published": 2000 + id % 3 },
        ),
    )
    .await
}

fn ids(books: Vec<Book>) -> Vec<i32> {
    books.into_iter().map(|book| book.id).collect()
}

#[atomdoc::test]
async fn sort_skip_and_limit(db: Database) -> Result<()> {
    let books = books(&db, 6).await?;
    let sorted = || {
        books
            .find(Filter::all())
            .sort(Book::YEAR.desc().then(Book::SHELF.asc()))
            .sort(Book::YEAR.asc())
    };
    assert_eq!(ids(sorted().await?), [2, 5, 4, 1, 0, 3]);
    assert_eq!(ids(sorted().skip(1).limit(2).await?), [5, 4]);
    assert_eq!(ids(sorted().skip(5).limit(u64::MAX).await?), [3]);
    assert_eq!(sorted().limit(0).await?, []);
    assert_eq!(sorted().skip(u64::MAX).await?, []);
    assert!(sorted().limit(0).stream().await?.try_next().await?.is_none());
    assert_eq!(books.find_one(Filter::all()).sort(Book::ID.desc()).skip(1).required().await?.id, 4);
    Ok(())
}

/// The memory engine counts some of these from an index alone.
#[atomdoc::test]
async fn a_count_is_the_number_of_documents_that_a_find_gives(db: Database) -> Result<()> {
    let books = books(&db, 6).await?;
    let odd_ones = [
        doc! { "_id": 6, "shelf": 1.0, "slot": 9, "published": null },
        doc! { "_id": 7, "shelf": 1_i64, "slot": 10 },
        doc! { "_id": 8, "shelf": [1, 0, 1], "slot": 11, "published": 2001 },
    ];
    let filters = [
        doc! { "shelf": 1 },
        doc! { "shelf": 1, "published": 2001 },
        doc! { "shelf": 1, "published": null },
        doc! { "shelf": 1, "published": { "$exists": false } },
        doc! { "shelf": 1, "_id": { "$gt": 2 } },
        doc! { "shelf": { "$eq": 1, "$type": "int" } },
        doc! { "shelf": [1, 0, 1] },
        doc! { "$and": [{ "shelf": 1 }, { "shelf": 0 }] },
    ];
    for book in odd_ones {
        books.raw().insert_one(book).await?;
        for filter in &filters {
            let found = books.raw().find(filter.clone()).await?.len();
            assert_eq!(books.raw().count(filter.clone()).await?, found as u64, "{filter}");
            let stages = [doc! { "$match": filter }, doc! { "$skip": 1 }, doc! { "$count": "n" }];
            let after_one = (found > 1).then(|| doc! { "n": found as i32 - 1 });
            assert_eq!(books.raw().aggregate(stages).await?.pop(), after_one, "{filter}");
        }
    }
    Ok(())
}

#[atomdoc::test]
async fn keys_counts_and_existence(db: Database) -> Result<()> {
    let books = books(&db, 6).await?;
    assert_eq!(books.get(Book::by_shelf_and_slot(1, 2)).required().await?.id, 5);
    assert_eq!(books.get(Book::by_id(6)).await?, None);
    fails(books.get(Book::by_id(6)).required().await, ErrorKind::NotFound);
    assert_eq!(
        ids(books.get_many([4, 9, 1, 4].map(Book::by_id)).sort(Book::ID.asc()).await?),
        [1, 4]
    );
    assert_eq!(
        ids(books.get_many([Book::by_shelf_and_slot(0, 1), Book::by_shelf_and_slot(1, 9)]).await?),
        [2]
    );
    assert_eq!(books.get_many([0; 0].map(Book::by_id)).await?, []);
    assert_eq!(books.count(Book::SHELF.eq(1)).await?, 3);
    assert!(books.exists(Book::by_id(5)).await? && !books.exists(Book::SHELF.eq(2)).await?);
    assert_eq!(books.get(Book::by_id(1)).explain().await?.indexes, ["_id_"]);
    assert_eq!(
        books.get(Book::by_shelf_and_slot(1, 2)).explain().await?.indexes,
        ["shelf_1_slot_1"]
    );
    Ok(())
}

#[atomdoc::test]
async fn projections_and_distinct_decode_as_the_document_does(db: Database) -> Result<()> {
    let lent = DateTime::from_millis(1_000);
    let documents = [
        doc! { "_id": 1, "shelf": 0, "slot": 0, "authors": [{ "name": "b" }, { "name": "a" }] },
        doc! { "_id": 2, "shelf": 0, "slot": 1, "published": 1999, "lent_at": lent, "authors": [{ "name": "a" }] },
    ];
    let books = seeded::<Book>(&db, documents).await?;
    let (all, lent_at) = (Filter::all, Some(lent.to_system_time()));
    let loans = books.find(all()).sort(Book::ID.asc()).select::<Loan>().await?;
    assert_eq!(loans, [Loan { year: 0, lent_at: None }, Loan { year: 1999, lent_at }]);
    assert_eq!(books.distinct(Book::YEAR, all()).await?, [0, 1999]);
    assert_eq!(books.distinct(Book::LENT_AT, all()).await?, [None, lent_at]);
    assert_eq!(books.distinct(Book::AUTHORS.any().dot(Author::NAME), all()).await?, ["a", "b"]);
    assert_eq!(
        books.distinct(Book::AUTHORS, Book::by_id(2)).await?,
        [[Author { name: "a".into() }]]
    );
    Ok(())
}

/// A server that answers from an index alone gives null for a missing field.
#[atomdoc::test]
async fn an_index_that_covers_a_read_does_not_hide_a_default(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Embedded)]
    struct Part {
        #[serde(default)]
        spares: i32,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "tools", index(shelf, uses, lender))]
    #[serde(default)]
    struct Tool {
        #[serde(rename = "_id")]
        id: i32,
        shelf: i32,
        uses: i32,
        lender: Option<String>,
        parts: Vec<Part>,
    }
    impl Default for Tool {
        fn default() -> Self {
            Self { id: 0, shelf: 0, uses: 3, lender: Some("us".into()), parts: Vec::new() }
        }
    }
    #[derive(Debug, PartialEq, Projection)]
    #[projection(of = Tool)]
    struct Usage {
        uses: i32,
        lender: Option<String>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Lender {
        name: Option<String>,
    }

    let documents = [
        doc! { "_id": 1, "shelf": 1, "parts": [{}, { "spares": 2 }] },
        doc! { "_id": 2, "shelf": 1, "uses": 9, "lender": null },
    ];
    let tools = seeded::<Tool>(&db, documents).await?;
    let (shelf, us) = (|| Tool::SHELF.eq(1), || Some("us".to_owned()));
    let usage = tools.find(shelf()).sort(Tool::USES.asc()).select::<Usage>().await?;
    assert_eq!(usage, [Usage { uses: 3, lender: us() }, Usage { uses: 9, lender: None }]);
    assert_eq!(tools.distinct(Tool::USES, shelf()).await?, [3, 9]);
    assert_eq!(tools.distinct(Tool::LENDER, shelf()).await?, [None, us()]);
    assert_eq!(tools.distinct(Tool::PARTS.any().dot(Part::SPARES), shelf()).await?, [0, 2]);
    let lenders = tools.aggregate(shelf()).group(Group::new().by(Lender::NAME, Tool::LENDER));
    let lenders = lenders.sort(Lender::NAME.asc()).await?;
    assert_eq!(lenders, [Lender { name: None }, Lender { name: us() }]);
    Ok(())
}

#[atomdoc::test]
async fn distinct_reads_a_required_field_of_a_missing_parent_as_its_default(
    db: Database,
) -> Result<()> {
    #[derive(Default, Serialize, Deserialize, Embedded)]
    struct Spot {
        floor: i32,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "desks")]
    struct Desk {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default)]
        spot: Spot,
    }

    let documents = [doc! { "_id": 1 }, doc! { "_id": 2, "spot": { "floor": 4 } }];
    let desks = seeded::<Desk>(&db, documents).await?;
    assert_eq!(desks.distinct(Desk::SPOT.dot(Spot::FLOOR), Filter::all()).await?, [0, 4]);
    Ok(())
}

#[atomdoc::test]
async fn distinct_orders_mixed_numbers_and_names_a_bad_one(db: Database) -> Result<()> {
    let stored = [bson!(7_i64), bson!(-2), bson!(7), bson!(3_i64)].into_iter().zip(0..);
    let documents = stored.map(|(shelf, id)| doc! { "_id": id, "shelf": shelf, "slot": id });
    let books = seeded::<Book>(&db, documents).await?;
    assert_eq!(books.distinct(Book::SHELF, Filter::all()).await?, [-2, 3, 7]);
    books.raw().update_one(doc! { "_id": 0 }, doc! { "$set": { "shelf": "top" } }).await?;
    let error = books.distinct(Book::SHELF, Filter::all()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    assert!(error.to_string().contains("shelf"), "{error}");
    Ok(())
}

#[atomdoc::test]
async fn distinct_values_may_be_more_than_one_reply_holds(db: Database) -> Result<()> {
    let name = |id: i32| format!("{id:02}").repeat(500_000);
    let book = |id| doc! { "_id": id, "shelf": 0, "slot": id, "authors": [{ "name": name(id) }] };
    let books = seeded::<Book>(&db, (0..18).rev().map(book)).await?;
    let names = books.distinct(Book::AUTHORS.any().dot(Author::NAME), Filter::all()).await?;
    assert!(names.into_iter().eq((0..18).map(name)));
    Ok(())
}

#[atomdoc::test]
async fn a_stream_goes_through_many_batches_and_past_a_bad_document(db: Database) -> Result<()> {
    let books = books(&db, 3_000).await?;
    books
        .raw()
        .update_one(doc! { "_id": 1_500 }, doc! { "$set": { "published": "long ago" } })
        .await?;
    let mut stream = books.find(Filter::all()).sort(Book::ID.asc()).stream().await?;
    for id in 0..3_000 {
        match stream.try_next().await {
            Ok(book) => assert_eq!(book.map(|book| book.id), Some(id)),
            Err(error) => assert_eq!((id, error.path()), (1_500, Some("published"))),
        }
    }
    assert!(stream.try_next().await?.is_none());
    Ok(())
}

#[atomdoc::test]
async fn options_hold_for_a_handle_and_for_a_call(db: Database) -> Result<()> {
    let db = db
        .write_concern(WriteConcern::Journaled)
        .read_concern(ReadConcern::Local)
        .timeout(Duration::MAX);
    let books = books(&db, 2).await?;
    assert_eq!(
        books.count(Filter::all()).read_preference(ReadPreference::PrimaryPreferred).await?,
        2
    );
    fails(books.delete_one(Book::by_id(0)).timeout(Duration::ZERO).await, ErrorKind::Timeout);
    fails(
        books.delete_one(Book::by_id(0)).write_concern(WriteConcern::Nodes(0)).await,
        ErrorKind::InvalidInput,
    );
    assert_eq!(
        books.delete_many(Filter::all()).write_concern(WriteConcern::Majority).await?.deleted,
        2
    );
    Ok(())
}

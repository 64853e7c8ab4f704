//! A typed stream gives each document once, also if its reader moves them within an index.

use atomdoc::{Result, Stream, bson::doc, prelude::*};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "offers")]
#[serde(deny_unknown_fields)]
struct Offer {
    #[serde(rename = "_id")]
    id: i32,
    number: i32,
    #[document(index, inc)]
    price: i32,
    sizes: Vec<i32>,
    /// Makes a server fetch only some of the documents ahead.
    text: String,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "offers")]
struct Unindexed {
    #[serde(rename = "_id")]
    id: i32,
    price: i32,
}

#[derive(Deserialize, Projection)]
#[projection(of = Offer)]
struct Number {
    number: i32,
}

#[derive(Serialize, Deserialize, Embedded)]
#[serde(deny_unknown_fields)]
struct Row {
    number: i32,
}

const COUNT: i32 = 150;

async fn offers(db: &Database, count: i32, text: usize) -> Result<Repository<Offer>> {
    let offer = |id| Offer { id, number: id, price: id, sizes: vec![1, 1], text: "x".repeat(text) };
    let offers = db.repository::<Offer>().await?;
    offers.insert_many((0..count).map(offer)).await?;
    Ok(offers)
}

/// Reads a stream, and raises the price of each offer in it. Gives the offers' ids, sorted.
async fn repricing<T>(
    offers: &Repository<Offer>,
    mut stream: Stream<T>,
    id: impl Fn(T) -> i32,
) -> Result<Vec<i32>> {
    let mut ids = Vec::new();
    while let Some(row) = stream.try_next().await? {
        let id = id(row);
        ids.push(id);
        offers.update_one(Offer::by_id(id), Offer::update().inc(Offer::PRICE, 30)).await?;
    }
    offers.raw().update_many(doc! {}, vec![doc! { "$set": { "price": "$number" } }]).await?;
    ids.sort_unstable();
    Ok(ids)
}

fn first(count: i32) -> Vec<i32> {
    (0..count).collect()
}

#[atomdoc::test]
async fn a_find_gives_each_document_once(db: Database) -> Result<()> {
    let offers = offers(&db, COUNT, 0).await?;
    let cheap = || offers.find(Offer::PRICE.lt(5000));
    let by_price = || offers.find(Filter::all()).sort(Offer::PRICE.asc());
    for (find, expected) in [
        (cheap(), first(COUNT)),
        (by_price(), first(COUNT)),
        (by_price().limit(140), first(140)),
        (by_price().skip(5).limit(135), first(140).split_off(5)),
        (by_price().limit(20), first(20)),
    ] {
        assert_eq!(repricing(&offers, find.stream().await?, |it| it.id).await?, expected);
    }
    let numbers = cheap().select::<Number>().stream().await?;
    assert_eq!(repricing(&offers, numbers, |it| it.number).await?, first(COUNT));
    Ok(())
}

#[atomdoc::test]
async fn a_pipeline_gives_each_row_once(db: Database) -> Result<()> {
    let offers = offers(&db, COUNT, 60_000).await?;
    let cheap = || offers.aggregate(Offer::PRICE.lt(5000)).sort(Offer::PRICE.asc());
    assert_eq!(repricing(&offers, cheap().stream().await?, |it| it.id).await?, first(COUNT));

    let row = || Project::new().set(Row::NUMBER, Offer::NUMBER);
    let rows = cheap().limit(140).project(row()).stream().await?;
    assert_eq!(repricing(&offers, rows, |it| it.number).await?, first(140));

    let joined = cheap().join(&offers, (Offer::NUMBER, Offer::ID)).stream().await?;
    assert_eq!(repricing(&offers, joined, |it| it.left.id).await?, first(COUNT));

    let limited = cheap().limit(140).join(&offers, (Offer::NUMBER, Offer::ID)).stream().await?;
    assert_eq!(repricing(&offers, limited, |it| it.left.id).await?, first(140));

    let sizes = cheap().unwind(Offer::SIZES).stream().await?;
    let twice = Vec::from_iter((0..COUNT).flat_map(|id| [id, id]));
    assert_eq!(repricing(&offers, sizes, |it| it.left.id).await?, twice);
    Ok(())
}

#[atomdoc::test]
async fn an_index_that_was_built_after_opening_repeats_nothing(db: Database) -> Result<()> {
    const MANY: i32 = 12_000;

    let unindexed = db.repository::<Unindexed>().await?;
    let offers = offers(&db, MANY, 1500).await?;
    let mut stream = unindexed.find(Unindexed::PRICE.gte(0)).stream().await?;
    let mut count = 0;
    while let Some(offer) = stream.try_next().await? {
        count += 1;
        if offer.id == 0 {
            offers.update_one(Offer::by_id(0), Offer::update().inc(Offer::PRICE, MANY)).await?;
        }
        assert!(count <= MANY);
    }
    assert_eq!(count, MANY);
    Ok(())
}

#[atomdoc::test]
async fn a_streamed_pipeline_keeps_the_order_of_its_last_sort(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "sales")]
    struct Sale {
        #[serde(rename = "_id")]
        id: i32,
        #[document(index)]
        shop: i32,
        cents: i32,
        tags: Vec<i32>,
    }
    let sales = db.repository::<Sale>().await?;
    sales.insert_many((0..9).map(|id| Sale { id, shop: 1, cents: id, tags: vec![id] })).await?;
    let rest = sales.aggregate(Sale::SHOP.gte(1)).sort(Sale::SHOP.asc()).skip(1);
    let mut rows = rest.sort(Sale::CENTS.desc()).limit(3).unwind(Sale::TAGS).stream().await?;
    for tag in [8, 7, 6] {
        assert_eq!(rows.try_next().await?.map(|row| row.right), Some(tag));
    }
    Ok(())
}

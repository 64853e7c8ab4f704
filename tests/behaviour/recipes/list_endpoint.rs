use atomdoc::{CountedPage, PageCursor, Result, Sort, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "books", index(text(title)), index(title, id), index(-price, -id))]
struct Book {
    #[serde(rename = "_id")]
    id: i64,
    title: String,
    price: u32,
}

/// The query string of `GET /books`, as in `?max_price=20&sort=-price&size=10`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    search: String,
    max_price: Option<u32>,
    sort: String,
    size: Option<u32>,
    cursor: Option<PageCursor>,
}

async fn list(books: &Repository<Book>, query: Query) -> Result<CountedPage<Book>> {
    let filter = query.max_price.map_or_else(Filter::all, |most| Book::PRICE.lte(most));
    let sort = Sort::parse(&query.sort, [Book::TITLE.asc(), Book::PRICE.asc()])?;
    let size = query.size.unwrap_or(20).min(100);
    if query.search.trim().is_empty() {
        return books.find(filter).sort(sort).page(size, query.cursor).with_total().await;
    }
    let found = books.search(&query.search).filter(filter).page(size, query.cursor);
    Ok(found.with_total().await?.map(|scored| scored.document))
}

async fn run(db: Database) -> Result<()> {
    let books = db.repository::<Book>().await?;
    let stock = [(1, "Baking bread", 12), (2, "Wood ovens", 30), (3, "Bread and butter", 8)];
    books
        .insert_many(stock.map(|(id, title, price)| Book { id, title: title.into(), price }))
        .await?;

    let dearest =
        |cursor| Query { sort: "-price".into(), size: Some(2), cursor, ..Query::default() };
    let first = list(&books, dearest(None)).await?;
    let second = list(&books, dearest(first.next)).await?;
    assert_eq!((first.total, first.items[0].price, second.items[0].price), (3, 30, 8));

    let found = list(&books, Query { search: "oven".into(), ..Query::default() }).await?;
    assert_eq!((found.total, &*found.items[0].title), (1, "Wood ovens"));
    Ok(())
}

mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::support::fails;

    the_program_runs!();

    /// The even ids are about bread, and prices tie.
    fn book(id: i64) -> Book {
        let title = if id % 2 == 0 { "Bread" } else { "Ovens" };
        Book { id, title: title.into(), price: (id % 3).unsigned_abs() as u32 }
    }

    async fn get(books: &Repository<Book>, query: &Value) -> Result<CountedPage<Book>> {
        list(books, from_value(query.clone()).unwrap()).await
    }

    #[atomdoc::test]
    async fn pages_give_each_book_once_while_earlier_ones_are_deleted(db: Database) -> Result<()> {
        let books = db.repository::<Book>().await?;
        for (mut query, expected) in [
            (json!({ "search": " " }), vec![1, 2, 3, 4, 5, 6, 7, 8, 9]),
            (json!({ "sort": "-price", "max_price": 1 }), vec![7, 4, 1, 9, 6, 3]),
            (json!({ "search": "\"breads -x", "max_price": 2 }), vec![2, 4, 6, 8]),
            (json!({ "search": "oven", "max_price": 1 }), vec![1, 3, 7, 9]),
        ] {
            books.delete_many(Filter::all()).await?;
            books.insert_many((1..=9).map(book)).await?;
            query["size"] = json!(2);
            let mut seen = Vec::new();
            while seen.is_empty() || !query["cursor"].is_null() {
                let page = get(&books, &query).await?;
                assert_eq!(page.total as usize, expected.len() - seen.len());
                seen.extend(page.items.iter().map(|book| book.id));
                books.delete_many(Book::ID.is_in(seen.clone())).await?;
                query["cursor"] = json!(page.next);
            }
            assert_eq!(seen, expected);
        }
        Ok(())
    }

    #[atomdoc::test]
    async fn a_bad_query_is_invalid_input_and_the_size_is_capped(db: Database) -> Result<()> {
        let books = db.repository::<Book>().await?;
        books.insert_many((1..=101).map(book)).await?;
        let page = get(&books, &json!({ "size": 5000 })).await?;
        assert_eq!((page.items.len(), page.total), (100, 101));
        for query in [
            json!({ "sort": "cost" }),
            json!({ "size": 0 }),
            json!({ "sort": "price", "cursor": page.next }),
            json!({ "search": "bread", "cursor": page.next }),
        ] {
            fails(get(&books, &query).await, ErrorKind::InvalidInput);
        }
        Ok(())
    }
}

//! An older version of a struct writes documents that a newer one has stored.

use std::collections::HashSet;

use atomdoc::{
    Result,
    bson::{Document, doc},
    prelude::*,
    testing::TestDb,
};

use crate::support::{fails, in_parallel, seeded, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    name: String,
    quantity: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Seen(HashSet<i32>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "carts")]
struct Cart {
    #[serde(rename = "_id")]
    id: i32,
    gift: Option<Line>,
    #[serde(default)]
    lines: Vec<Line>,
    #[serde(skip_deserializing)]
    hash: String,
    #[serde(default = "ObjectId::new")]
    #[document(set_on_insert)]
    token: ObjectId,
    #[document(set_on_insert)]
    seen: Option<Seen>,
    #[document(version)]
    version: i64,
}

fn line(sku: &str) -> Line {
    Line { sku: sku.into(), name: sku.to_uppercase(), quantity: 1 }
}

/// As the newer version stores it.
fn newer(sku: &str) -> Document {
    doc! { "sku": sku, "name": sku.to_uppercase(), "quantity": 1, "colour": sku }
}

#[atomdoc::test]
async fn what_is_unknown_stays_with_its_element(db: Database) -> Result<()> {
    type Case = (fn(&mut Vec<Line>), &'static str);
    let cases: [Case; _] = [
        (|lines| lines.reverse(), "cba"),
        (|lines| lines[1].sku = "z".into(), "abc"),
        (|lines| drop(lines.remove(0)), "bc"),
        (|lines| lines.insert(0, line("z")), "-abc"),
        (
            |lines| {
                lines.remove(0);
                lines.push(line("z"))
            },
            "bc-",
        ),
        (
            |lines| {
                lines.iter_mut().for_each(|line| line.quantity = 5);
                lines.swap(0, 2)
            },
            "cba",
        ),
        (
            |lines| {
                lines[2].quantity = 5;
                lines.push(line("z"))
            },
            "abc-",
        ),
    ];
    let cart =
        |id: i32| doc! { "_id": id, "version": 1, "lines": [newer("a"), newer("b"), newer("c")] };
    let carts = seeded::<Cart>(&db, (0..cases.len() as i32).map(cart)).await?;
    for ((change, _), id) in cases.iter().zip(0..) {
        carts.modify(Cart::by_id(id), |cart| change(&mut cart.lines)).await?;
    }
    for (cart, (_, expected)) in stored(&carts).await?.iter().zip(cases) {
        let lines = cart.get_array("lines").unwrap().iter().filter_map(|line| line.as_document());
        assert_eq!(
            String::from_iter(lines.map(|line| line.get_str("colour").unwrap_or("-"))),
            expected
        );
    }
    Ok(())
}

#[atomdoc::test]
async fn a_set_keeps_each_variant_that_reads_as_the_same_member(db: Database) -> Result<()> {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    enum Flag {
        Paid,
        #[serde(other)]
        Unknown,
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "orders")]
    struct Order {
        #[serde(rename = "_id")]
        id: i32,
        flags: HashSet<Flag>,
        #[document(version)]
        version: i64,
    }

    let order = doc! { "_id": 1, "version": 1, "flags": ["Refunded", "Disputed"] };
    let orders = seeded::<Order>(&db, [order]).await?;
    orders.modify(Order::by_id(1), |order| order.flags.extend([Flag::Paid])).await?;
    let stored = stored(&orders).await?;
    let flags = stored[0].get_array("flags").unwrap().iter().filter_map(|flag| flag.as_str());
    assert_eq!(HashSet::from_iter(flags), HashSet::from(["Refunded", "Disputed", "Paid"]));
    Ok(())
}

#[atomdoc::test]
async fn what_the_struct_cannot_have_read_is_not_a_change(db: Database) -> Result<()> {
    let old = doc! { "_id": 1, "version": 1, "hash": "h", "seen": Vec::from_iter(0..50) };
    let carts = seeded::<Cart>(&db, [old]).await?;
    let mut cart = carts.get(Cart::by_id(1)).required().await?;
    for lines in [Vec::new(), vec![line("a")]] {
        cart.lines = lines;
        carts.save(&mut cart).await?;
        carts.upsert_document(&cart).await?;
        cart.version += 1;
    }
    assert_eq!(carts.get(Cart::by_id(1)).await?.as_ref(), Some(&cart));
    assert_eq!(stored(&carts).await?[0].get_str("hash").ok(), Some("h"));
    fails(
        carts.save(&mut Cart { token: ObjectId::new(), ..cart.clone() }).await,
        ErrorKind::InvalidInput,
    );
    fails(
        carts.save(&mut Cart { seen: Some(Seen([1].into())), ..cart }).await,
        ErrorKind::InvalidInput,
    );
    Ok(())
}

fn cart(id: i32, lines: Vec<Line>) -> Cart {
    let token = ObjectId::from_bytes([0; 12]);
    Cart { id, gift: Some(line("g")), lines, hash: String::new(), token, seen: None, version: 1 }
}

#[tokio::test]
async fn only_a_list_of_structs_is_read_first_and_a_bulk_reads_once() -> Result<()> {
    let db = TestDb::new();
    let carts = db.repository::<Cart>().await?;
    carts.insert_one(&Cart { gift: None, ..cart(1, Vec::new()) }).await?;
    db.take_log();
    carts.save(&mut cart(1, Vec::new())).await?;
    carts.upsert_document(&cart(2, Vec::new())).await?;
    assert_eq!(db.take_log().len(), 2);
    assert_eq!(carts.count(Cart::GIFT.eq(line("g"))).await?, 2);

    db.take_log();
    (0..100)
        .fold(carts.bulk(), |bulk, id| bulk.upsert_document(&cart(id, vec![line("a")])))
        .await?;
    assert_eq!(db.take_log().len(), 2);
    Ok(())
}

#[atomdoc::test]
async fn racing_bulks_of_one_document_lose_no_write(db: Database) -> Result<()> {
    let carts =
        seeded::<Cart>(&db, [doc! { "_id": 0, "version": 1, "lines": [newer("a")] }]).await?;
    let imports = in_parallel(8, |task| {
        let import = |id| cart(id, vec![Line { quantity: task as i32, ..line("a") }]);
        [0, 1, 0]
            .into_iter()
            .fold(carts.bulk(), |bulk, id| bulk.upsert_document(&import(id)))
            .into_future()
    });
    imports.await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(carts.distinct(Cart::VERSION, Filter::all()).await?, [8, 17]);
    assert_eq!(carts.raw().count(doc! { "lines.colour": "a" }).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_repeated_import_changes_no_count_however_deep(db: Database) -> Result<()> {
    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
    struct Stats {
        name: String,
        #[document(inc)]
        views: i64,
    }

    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "posts")]
    struct Post {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default)]
        stats: Stats,
        parts: Vec<Stats>,
    }

    let (posts, mut post) =
        (db.repository::<Post>().await?, Post { parts: vec![Stats::default()], ..Post::default() });
    posts.upsert_document(&post).await?;
    let view = Post::update()
        .inc(Post::STATS.dot(Stats::VIEWS), 1)
        .inc(Post::PARTS.each().dot(Stats::VIEWS), 1);
    posts.update_one(Post::by_id(0), view).await?;
    post.stats.name = "new".into();
    posts.upsert_document(&post).await?;
    (post.stats.views, post.parts[0].views) = (1, 1);
    assert_eq!(posts.find(Filter::all()).await?, [post]);
    Ok(())
}

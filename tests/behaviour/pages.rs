use atomdoc::{
    Page, PageCursor, Result, Sort,
    action::Find,
    bson::{Bson, Decimal128, Document, RawDocumentBuf, Timestamp, doc},
    prelude::*,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use fastrand::Rng;

use crate::support::fails;

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Place {
    city: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "rows", index(rank, id), index(-score, name, id))]
#[document(index(-anything, -id), index(name, id))]
struct Row {
    #[serde(rename = "_id")]
    id: i32,
    rank: Option<i32>,
    score: Option<f64>,
    #[serde(default)]
    name: String,
    place: Option<Place>,
    #[serde(default)]
    #[document(ordered)]
    anything: Bson,
}

#[derive(Debug, Projection)]
#[projection(of = Row)]
struct Id {
    id: i32,
}

#[derive(Debug, Projection)]
#[projection(of = Row)]
struct Name {
    name: String,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "words")]
struct Word {
    #[serde(rename = "_id")]
    id: String,
    #[document(tenant)]
    owner: i32,
}

fn random_row(id: i32, rng: &mut Rng) -> Document {
    let decimal = |text: &str| Bson::Decimal128(text.parse::<Decimal128>().unwrap());
    let scores = [f64::NAN, f64::NEG_INFINITY, -0.0, 0.0, 1.5, f64::INFINITY];
    let anything = [
        1.into(),
        1.0.into(),
        2_i64.into(),
        f64::NAN.into(),
        decimal("NaN"),
        decimal("1.00"),
        "".into(),
        "$gt".into(),
        doc! {}.into(),
        doc! { "$ne": 1 }.into(),
        atomdoc::bson::Uuid::from_bytes([7; 16]).into(),
        ObjectId::from_bytes([1; 12]).into(),
        false.into(),
        true.into(),
        DateTime::from_millis(-5).into(),
        Timestamp { time: 1, increment: 1 }.into(),
    ];
    let places = [doc! {}, doc! { "city": null }, doc! { "city": "Oslo" }, doc! { "city": "oslo" }];
    let values: [(&str, Bson); 5] = [
        ("rank", rng.i32(0..3).into()),
        ("score", rng.choice(scores).into()),
        ("name", rng.choice(["", "a", "A", "á", "b", "b10", "b9"]).into()),
        ("place", rng.choice(places).into()),
        ("anything", rng.choice(anything).into()),
    ];
    let mut row = doc! { "_id": id };
    for (name, value) in values {
        match rng.u8(0..7) {
            0 => None,
            1 if name != "name" => row.insert(name, Bson::Null),
            _ => row.insert(name, value),
        };
    }
    row
}

async fn random_rows(db: &Database, count: i32, rng: &mut Rng) -> Result<Repository<Row>> {
    let rows = db.repository::<Row>().await?;
    let mut documents: Vec<_> = (0..count).map(|id| random_row(id, rng)).collect();
    rng.shuffle(&mut documents);
    rows.raw().insert_many(documents).await?;
    Ok(rows)
}

/// A sort, and the tie-break that pages add to it.
fn random_sort(rng: &mut Rng) -> (Sort<Row>, Sort<Row>) {
    let city = Row::PLACE.dot(Place::CITY);
    let mut fields = vec![
        [Row::RANK.asc(), Row::RANK.desc()],
        [Row::SCORE.asc(), Row::SCORE.desc()],
        [Row::NAME.asc(), Row::NAME.desc()],
        [city.asc(), city.desc()],
        [Row::ANYTHING.asc(), Row::ANYTHING.desc()],
        [Row::ID.asc(), Row::ID.desc()],
    ];
    rng.shuffle(&mut fields);
    let directions: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.usize(0..2)).collect();
    let sort = directions.iter().zip(fields).map(|(at, both)| both[*at].clone());
    let tie_break = [Row::ID.asc(), Row::ID.desc()][directions[directions.len() - 1]].clone();
    (sort.reduce(Sort::then).unwrap(), tie_break)
}

/// Every page, in the order of the sort, reached from one end with each cursor sent as text.
async fn walk<D: Model, T: 'static>(
    find: impl Fn() -> Find<D, T>,
    size: u32,
    backward: bool,
) -> Result<Vec<Page<T>>> {
    let mut pages =
        vec![if backward { find().last_page(size) } else { find().page(size, None) }.await?];
    while let Some(last) = pages.last()
        && let Some(cursor) = if backward { &last.previous } else { &last.next }
    {
        assert!(pages.len() < 100, "the pages never end");
        pages.push(find().page(size, cursor.to_string().parse::<PageCursor>()?).await?);
    }
    if backward {
        pages.reverse();
    }
    for (at, page) in pages.iter().enumerate() {
        assert_eq!((page.previous.is_some(), page.next.is_some()), (at > 0, at + 1 < pages.len()));
    }
    Ok(pages)
}

fn ids<'a>(rows: impl IntoIterator<Item = &'a Id>) -> Vec<i32> {
    rows.into_iter().map(|row| row.id).collect()
}

#[atomdoc::test]
async fn no_row_is_skipped_or_repeated(db: Database) -> Result<()> {
    let mut rng = Rng::with_seed(5);
    let rows = random_rows(&db, 48, &mut rng).await?;
    for _ in 0..40 {
        let (sort, tie_break) = random_sort(&mut rng);
        let filters = [Filter::all(), Row::RANK.ne(1), Row::SCORE.gte(0.0) | Row::NAME.eq("")];
        let mut filter = rng.choice(filters).unwrap();
        if rng.u8(0..3) == 0 {
            filter = filter.collate(Collation::new("en").ignore_case_and_accents().numeric());
        }
        let find = || rows.find(filter.clone()).sort(sort.clone()).select::<Id>();
        let (expected, size) = (ids(&find().sort(tie_break).await?), rng.u32(1..8));
        for backward in [false, true] {
            let pages = walk(find, size, backward).await?;
            let case = format!("{filter} {sort}, size {size}, backward {backward}");
            assert_eq!(ids(pages.iter().flat_map(|page| &page.items)), expected, "{case}");
            assert_eq!(pages.len(), expected.len().div_ceil(size as usize), "{case}");
            let at = rng.usize(1..pages.len());
            let (turn, neighbour) = match backward {
                true => (&pages[at - 1].next, &pages[at]),
                false => (&pages[at].previous, &pages[at - 1]),
            };
            let turned = find().page(size, turn.clone()).await?;
            assert_eq!(ids(&turned.items), ids(&neighbour.items), "{case}");
        }
    }
    Ok(())
}

async fn numbered_rows(db: &Database, count: i32) -> Result<Repository<Row>> {
    let rows = db.repository::<Row>().await?;
    let row = |id: i32| doc! { "_id": id, "rank": id / 2, "name": id.to_string() };
    rows.raw().insert_many((0..count).map(row)).await?;
    Ok(rows)
}

#[atomdoc::test]
async fn pages_stay_in_place_while_rows_come_and_go(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 6).await?;
    let find = || rows.find(Filter::all()).select::<Id>();
    let first = find().page(2, None).await?;
    rows.delete_many(Row::ID.lte(1)).await?;
    let second = find().page(2, first.next.clone()).await?;
    assert_eq!((ids(&second.items), second.previous), (vec![2, 3], None));

    rows.raw().insert_one(doc! { "_id": -1 }).await?;
    rows.delete_many(Row::ID.gte(4)).await?;
    let empty = find().page(2, second.next).await?;
    assert_eq!((empty.items.len(), empty.next), (0, None));
    let last = find().page(2, empty.previous).await?;
    assert_eq!(ids(&last.items), [2, 3]);
    assert_eq!(ids(&find().page(u32::MAX, last.previous).await?.items), [-1]);

    let nothing = rows.find(Row::ID.gt(9)).page(2, None).await?;
    assert_eq!((nothing.items.len(), nothing.next, nothing.previous), (0, None, None));
    Ok(())
}

#[atomdoc::test]
async fn a_projection_needs_none_of_the_sorts_fields(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 5).await?;
    let find = || rows.find(Filter::all()).sort(Row::RANK.desc()).select::<Name>();
    let pages = walk(find, 2, false).await?.into_iter().map(|page| page.map(|row| row.name).items);
    assert_eq!(pages.collect::<Vec<_>>(), [vec!["4", "3"], vec!["2", "1"], vec!["0"]]);
    Ok(())
}

#[atomdoc::test]
async fn ids_that_collate_alike_stay_on_one_page(db: Database) -> Result<()> {
    let words = db.repository::<Word>().await?.for_tenant(1);
    let all = ["a", "B", "b", "cc", "cC", "Cc", "d", "D"];
    words.insert_many(all.map(|id| Word { id: id.to_owned(), owner: 1 })).await?;
    let find = || words.find(Filter::all().collate(Collation::new("en").ignore_case()));
    for (size, backward) in [(1, false), (2, false), (4, false), (1, true), (3, true)] {
        let pages = walk(find, size, backward).await?;
        let seen = pages.iter().flat_map(|page| &page.items).map(|word| word.id.to_lowercase());
        assert_eq!(seen.collect::<Vec<_>>(), all.map(str::to_lowercase));
    }
    Ok(())
}

#[atomdoc::test]
async fn a_cursor_is_url_safe_text_and_any_damage_is_noticed(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 3).await?;
    let page = rows.find(Filter::all()).sort(Row::NAME.asc()).page(1, None).await?;
    let page = page.map(|row| row.id);
    let text = page.next.as_ref().unwrap().to_string();
    assert!(text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)));
    let json = serde_json::json!({ "items": [0], "next": text, "previous": null });
    assert_eq!(serde_json::to_value(&page).unwrap(), json);
    assert_eq!(serde_json::from_value::<Page<i32>>(json).unwrap(), page);

    let mut damaged = vec!["A".repeat(1 << 20), format!("{text}A"), "é".to_owned()];
    for at in 0..text.len() {
        let other = if &text[at..=at] == "A" { "B" } else { "A" };
        damaged.extend([text[..at].to_owned(), [&text[..at], other, &text[at + 1..]].concat()]);
    }
    for text in damaged {
        let error = fails(text.parse::<PageCursor>(), ErrorKind::InvalidInput);
        assert_eq!(error.to_string(), "the page cursor is malformed");
        assert!(serde_json::from_value::<PageCursor>(text.into()).is_err());
    }
    Ok(())
}

#[atomdoc::test]
async fn a_cursor_serves_only_its_own_sort(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 3).await?;
    let elsewhere = db.repository::<Row>().collection("others").await?;
    let cursor = rows.find(Filter::all()).sort(Row::NAME.asc()).page(1, None).await?.next;
    for other in [
        rows.find(Filter::all()),
        rows.find(Filter::all()).sort(Row::NAME.desc()),
        rows.find(Filter::all()).sort(Row::RANK.asc()),
        rows.find(Filter::all().collate(Collation::new("en"))).sort(Row::NAME.asc()),
        elsewhere.find(Filter::all()).sort(Row::NAME.asc()),
    ] {
        let error = fails(other.page(1, cursor.clone()).await, ErrorKind::InvalidInput);
        assert!(error.to_string().contains("another collection, sort or collation"));
    }
    Ok(())
}

/// A cursor with other contents and a checksum that fits them.
fn rewritten(cursor: &PageCursor, contents: Document) -> Result<PageCursor> {
    let mut bytes = URL_SAFE_NO_PAD.decode(cursor.to_string()).unwrap()[..4].to_vec();
    bytes.extend(RawDocumentBuf::try_from(&contents).unwrap().as_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    URL_SAFE_NO_PAD.encode(bytes).parse()
}

#[atomdoc::test]
async fn a_forged_cursor_is_only_a_position_within_the_tenant(db: Database) -> Result<()> {
    let words = db.repository::<Word>().await?;
    let all = [("a", 1), ("b", 2), ("c", 1), ("d", 2)];
    words.all_tenants().insert_many(all.map(|(id, owner)| Word { id: id.into(), owner })).await?;
    let real = words.for_tenant(2).find(Filter::all()).page(1, None).await?.next.unwrap();
    let read = async |contents| {
        let page = words.for_tenant(1).find(Filter::all()).page(9, rewritten(&real, contents)?);
        Ok(page.await?.map(|word| word.id).items)
    };
    assert_eq!(read(doc! { "b": false, "p": ["b"] }).await?, ["c"]);
    assert_eq!(read(doc! { "b": false, "p": [null] }).await?, ["a", "c"]);
    for operator in [doc! { "$ne": null }, doc! { "$regex": "." }, doc! { "$where": "true" }] {
        // As a value, a document comes after every string.
        assert!(read(doc! { "b": false, "p": [&operator] }).await?.is_empty());
        assert_eq!(read(doc! { "b": true, "p": [operator] }).await?, ["a", "c"]);
    }
    let pattern =
        atomdoc::bson::Regex { pattern: ".".try_into().unwrap(), options: "".try_into().unwrap() };
    let deep = (0..40).fold(doc! {}, |inner, _| doc! { "a": inner });
    for contents in [
        doc! { "b": false, "p": [pattern] },
        doc! { "b": false, "p": [["a"]] },
        doc! { "b": false, "p": [Bson::MinKey] },
        doc! { "b": false, "p": [Bson::JavaScriptCode("1".into())] },
        doc! { "b": false, "p": [deep] },
        doc! { "b": false, "p": ["a".repeat(40_000)] },
        doc! { "b": false, "p": ["a", "b"] },
        doc! { "b": false, "p": [] },
        doc! { "b": false, "p": "a" },
        doc! { "p": ["a"] },
    ] {
        fails(read(contents).await, ErrorKind::InvalidInput);
    }
    Ok(())
}

#[atomdoc::test]
async fn what_cannot_be_paged_is_refused(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 2).await?;
    let all = || rows.find(Filter::all());
    for page in [all().page(0, None), all().skip(1).page(1, None), all().limit(1).last_page(1)] {
        fails(page.await, ErrorKind::InvalidInput);
    }
    rows.raw()
        .insert_one(doc! { "_id": 9, "anything": [1, 2], "name": "z".repeat(40_000) })
        .await?;
    let error = fails(all().sort(Row::ANYTHING.asc()).page(5, None).await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`anything`"));
    fails(all().sort(Row::NAME.desc()).page(1, None).await, ErrorKind::Limit);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_pages_see_their_transaction(db: Database) -> Result<()> {
    let rows = numbered_rows(&db, 5).await?;
    let pages = db.transaction(async || {
        rows.delete_one(Row::by_id(2)).await?;
        walk(|| rows.find(Filter::all()).sort(Row::RANK.asc()).select::<Id>(), 2, false).await
    });
    assert_eq!(ids(pages.await?.iter().flat_map(|page| &page.items)), [0, 1, 3, 4]);
    Ok(())
}

#[cfg(feature = "mongodb")]
#[test]
#[ignore = "needs a server"]
fn own_server_reads_only_a_pages_index_entries() {
    use atomdoc_servers::{Cluster, Topology};
    let cluster = Cluster::start(Topology::Standalone);
    let examined = || {
        let status = cluster.admin(doc! { "serverStatus": 1 });
        let counts =
            status["metrics"].as_document().unwrap()["queryExecutor"].as_document().unwrap();
        counts.get_i64("scanned").unwrap().max(counts.get_i64("scannedObjects").unwrap())
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let rows = runtime.block_on(async {
        let db = atomdoc::connect(&cluster.url("pages")).await.unwrap();
        random_rows(&db, 5000, &mut Rng::with_seed(1)).await.unwrap()
    });
    let with_defaults =
        [Row::NAME.asc(), Row::NAME.desc(), Row::SCORE.desc().then(Row::NAME.asc())];
    for sort in [Row::ID.desc(), Row::RANK.asc(), Row::RANK.desc()].into_iter().chain(with_defaults)
    {
        let page = |size, cursor| {
            let page =
                rows.find(Filter::all()).sort(sort.clone()).select::<Id>().page(size, cursor);
            runtime.block_on(page.into_future()).unwrap()
        };
        let middle = page(2500, None).next;
        let before = examined();
        assert_eq!(page(10, page(10, middle).previous).items.len(), 10);
        let read = examined() - before;
        assert!(read < 100, "{sort} read {read} entries for two pages of 10");
    }
}

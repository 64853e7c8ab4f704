//! Seeded random tests. `ATOMDOC_SEEDS` sets how many seeds each runs.

use std::ops::Range;

use atomdoc_core::backend::{Change, Find, Operation, Query, Write, check_bson};
use bson::{Document, RawDocumentBuf, doc, rawdoc};

use crate::{
    generate::{Generator, raw},
    support::{Db, code, operators},
};

pub fn seeds() -> Range<u64> {
    0..std::env::var("ATOMDOC_SEEDS").map_or(60, |count| count.parse().unwrap())
}

pub async fn random_documents(random: &mut Generator, count: i32, arrays: bool) -> Db {
    let mut document = |id| {
        let mut document = doc! { "_id": id };
        document.extend(random.fields(2, arrays));
        raw(&document)
    };
    Db::with((0..count).map(&mut document).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn an_index_changes_nothing_but_the_order_of_ties() {
    let mut indexed_queries = 0;
    for seed in seeds() {
        let (mut random, arrays) = (Generator::new(seed), seed % 2 == 0);
        let plain = random_documents(&mut random, 70, arrays).await;
        let indexed = plain.fork();
        let indexes: Vec<_> = (0..4).map(|name| random.index(name.to_string())).collect();
        for index in &indexes {
            // One that the documents do not suit is refused, and leaves nothing behind.
            indexed.create(index.clone()).await.ok();
        }
        for _ in 0..60 {
            let index = random.0.choice(&indexes).unwrap();
            let mut filter = if random.one_in(6) {
                doc! {}
            } else {
                random.filter(1)
            };
            if let Some(partial) = index.partial.as_ref().filter(|_| random.0.bool()) {
                filter = doc! { "$and": [filter, Document::try_from(&**partial).unwrap()] };
            }
            let sort = random.0.bool().then(|| raw(&random.directions()));
            let query = Query { filter: raw(&filter), sort, collation: random.collation() };
            let limit = random.0.bool().then(|| random.0.u64(1..5));
            let find = Find { skip: random.0.u64(..2), limit, ..query.clone().into() };

            // Whether a sort meets parallel arrays depends on which documents it reads.
            let Ok(expected) = plain.query(find.clone()).await else { continue };
            let context = format!("seed {seed}: {filter} {find:?} with {indexes:?}");
            let found = indexed.query(find.clone()).await.unwrap();
            if found != expected {
                assert_differs_in_ties(&plain, &indexed, &find, &found, &context).await;
            }
            let plan = indexed.run(Operation::Explain(find)).await.unwrap().into_plan().unwrap();
            indexed_queries += plan.indexes.len();

            let (field, _) = index.key.iter().next().unwrap().unwrap();
            let distinct = [
                doc! { "$match": &filter },
                doc! { "$group": { "_id": format!("${field}") } },
                doc! { "$sort": { "_id": 1 } },
            ];
            let expected = plain.aggregate(&distinct).await.ok();
            assert_eq!(indexed.aggregate(&distinct).await.ok(), expected, "{context}");
            let distinct = Operation::Distinct { path: field.to_string(), query: query.clone() };
            let values = async |db: &Db| {
                format!("{:?}", db.run(distinct.clone()).await.unwrap().into_values())
            };
            assert_eq!(values(&indexed).await, values(&plain).await, "{context}");

            let change = operators(raw(&random.update(arrays)));
            let query = Query { sort: query.sort.map(ending_in_id), ..query };
            let write = match random.one_in(8) {
                true => Write::Delete { query: Query { sort: None, ..query }, many: false },
                false => Write::Update { query, change, upsert: false, many: false },
            };
            if indexed.write(write.clone()).await.is_ok() {
                plain.write(write).await.unwrap();
            }
        }
        let (left, right) = (indexed.find(rawdoc! {}).await, plain.find(rawdoc! {}).await);
        assert_eq!(left.unwrap(), right.unwrap(), "seed {seed}");
    }
    assert!(indexed_queries as u64 > seeds().end * 10, "too few queries used an index");
}

fn ending_in_id(mut sort: RawDocumentBuf) -> RawDocumentBuf {
    if sort.get("_id").unwrap().is_none() {
        sort.append(bson::raw::cstr!("_id"), 1);
    }
    sort
}

/// Checks that `found` is the right part of a sorted list of the right documents.
async fn assert_differs_in_ties(
    plain: &Db,
    indexed: &Db,
    find: &Find,
    found: &[RawDocumentBuf],
    context: &str,
) {
    let all = indexed.query(find.query.clone().into()).await.unwrap();
    let limit = find.limit.map_or(usize::MAX, |limit| limit as usize);
    assert!(all.iter().skip(find.skip as usize).take(limit).eq(found), "{context}");

    // Without an index ties keep the order of insertion, so a sorted list stays as it is.
    let copy = Db::with(all.clone()).await;
    assert_eq!(copy.query(find.query.clone().into()).await.unwrap(), all, "{context}");

    let sort = Some(ending_in_id(find.query.sort.clone().expect(context)));
    let untied = Find::from(Query { sort, ..find.query.clone() });
    let expected = plain.query(untied.clone()).await.unwrap();
    assert_eq!(copy.query(untied).await.unwrap(), expected, "{context}");
}

/// Sorts compare encoded keys, and `$push` compares the values themselves.
#[tokio::test]
async fn keys_order_as_their_values_do() {
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let wrap = |id| doc! { "_id": id, "v": { "v": random.value(2, true) } };
        let documents: Vec<_> = (0..80).map(wrap).collect();
        let (sort, collation) =
            (doc! { "v": if seed % 2 == 0 { 1 } else { -1 } }, random.collation());
        let db = Db::with(documents.iter().map(raw)).await;
        let query = Query { filter: rawdoc! {}, sort: Some(raw(&sort)), collation };
        let sorted = db.query(query.clone().into()).await.unwrap();

        let push = raw(&doc! { "$push": { "all": { "$each": documents, "$sort": sort } } });
        let query = Query { sort: None, ..query };
        let write = Write::Update { query, change: operators(push), upsert: true, many: false };
        db.on("list").write(write).await.unwrap();
        let list = db.on("list").find(rawdoc! {}).await.unwrap().remove(0);
        let pushed = list.get_array("all").unwrap().into_iter();
        let pushed: Vec<_> =
            pushed.map(|it| it.unwrap().as_document().unwrap().to_owned()).collect();
        assert_eq!(sorted, pushed, "seed {seed}");
    }
}

/// Puts the document in every place of a request. Whatever is answered must be sound BSON.
async fn use_everywhere(db: &Db, document: &RawDocumentBuf) {
    let (some, all) = (Some(document.clone()), || Query::from(rawdoc! { "a": { "$ne": 7 } }));
    let finds = [
        Query::from(document.clone()).into(),
        Query { sort: some.clone(), ..all() }.into(),
        Query { collation: some.clone(), ..all() }.into(),
        Find { projection: some, ..all().into() },
    ];
    let array_filters = vec![rawdoc! { "i": { "$gte": 0 } }];
    let updates = [
        (all(), operators(document.clone())),
        (all(), Change::Operators { update: document.clone(), array_filters }),
        (all(), Change::Replacement(document.clone())),
        (document.clone().into(), operators(rawdoc! { "$set": { "a.$": 1 } })),
    ];
    for (query, change) in updates {
        db.write(Write::Update { query, change, upsert: true, many: false }).await.ok();
    }
    db.insert(document.clone()).await.ok();
    for find in finds.into_iter().chain([all().into()]) {
        for found in db.query(find).await.unwrap_or_default() {
            Document::try_from(&*found).unwrap();
        }
    }
}

#[tokio::test]
async fn arbitrary_documents_never_panic() {
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let db = random_documents(&mut random, 4, true).await;
        db.create(random.index("any".into())).await.ok();
        for _ in 0..20 {
            use_everywhere(&db.fork(), &raw(&random.nonsense(3))).await;
            use_everywhere(&db.fork(), &raw(&random.careless_update())).await;
        }
    }
}

#[tokio::test]
async fn damaged_bytes_are_refused_exactly_when_bson_cannot_read_them() {
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let db = random_documents(&mut random, 2, true).await;
        for _ in 0..60 {
            let mut bytes = raw(&random.fields(2, true)).into_bytes();
            let at = random.0.usize(4..bytes.len() - 1);
            bytes[at] = if random.0.bool() { random.0.u8(..20) } else { random.0.u8(..) };
            let damaged = RawDocumentBuf::from_bytes(bytes).unwrap();
            let is_sound = Document::try_from(&*damaged).is_ok();
            assert_eq!(check_bson(&damaged, 200).is_ok(), is_sound, "{:?}", damaged.as_bytes());
            assert_eq!(code(db.fork().insert(damaged.clone()).await) != Some(22), is_sound);
            use_everywhere(&db.fork(), &damaged).await;
        }
    }
}

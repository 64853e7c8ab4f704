use atomdoc_core::{
    ErrorKind,
    backend::{Find, MAX_DOCUMENT_BYTES, Operation, Query, Write},
};
use bson::{RawBson, RawDocumentBuf, rawdoc};

use crate::{
    generate::raw,
    support::{Db, code, index, operators, unique},
};

/// The innermost document inside `times` of these fields, each a type and a name.
fn nested(fields: &[(u8, &str)], times: usize, innermost: RawDocumentBuf) -> RawDocumentBuf {
    let layers = || fields.iter().cycle().take(fields.len() * times);
    let overhead = |(_, name): &(u8, &str)| name.len() + 7;
    let mut length = innermost.as_bytes().len() + layers().map(overhead).sum::<usize>();
    let mut bytes = Vec::new();
    for layer in layers() {
        bytes.extend((length as u32).to_le_bytes().into_iter().chain([layer.0]));
        bytes.extend(layer.1.bytes().chain([0]));
        length -= overhead(layer);
    }
    bytes.extend(innermost.as_bytes());
    bytes.extend(layers().map(|_| 0));
    RawDocumentBuf::from_bytes(bytes).unwrap()
}

fn of_depth(levels: usize) -> RawDocumentBuf {
    nested(&[(3, "a")], levels - 1, rawdoc! { "a": 1 })
}

fn one(name: &str, value: impl Into<RawBson>) -> RawDocumentBuf {
    let mut document = RawDocumentBuf::new();
    document.append(<&bson::raw::CStr>::try_from(name).unwrap(), value.into());
    document
}

#[test]
fn the_deepest_documents_and_filters_fit_a_small_stack() {
    let body = async {
        let (db, path) = (Db::with([of_depth(180)]).await, vec!["a"; 180].join("."));
        db.create(unique(rawdoc! { "a": 1 })).await.unwrap();
        db.create(index(one(&path, 1))).await.unwrap();
        let report = db.update(of_depth(180), rawdoc! { "$inc": one(&path, 1) }).await.unwrap();
        assert_eq!(report.modified, 1);
        let query = Query { filter: one(&path, 2), sort: Some(one("a", 1)), collation: None };
        let find = Find { projection: Some(of_depth(180)), ..query.clone().into() };
        assert_eq!(db.query(find).await.unwrap().len(), 1);
        db.run(Operation::Distinct { path: "a".into(), query }).await.unwrap();

        for filter in [
            nested(&[(4, "$and"), (3, "0")], 99, rawdoc! { "b": null }),
            nested(&[(4, "$nor"), (3, "0")], 98, rawdoc! { "b": null }),
            one("b", nested(&[(3, "$not")], 196, rawdoc! { "$eq": null })),
            one("b", one("$not", nested(&[(3, "$elemMatch")], 196, rawdoc! { "$eq": 1 }))),
            one("$jsonSchema", nested(&[(3, "not")], 196, rawdoc! {})),
        ] {
            assert_eq!(db.find(filter).await.unwrap().len(), 1);
        }
    };
    let run = || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(body);
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[tokio::test]
async fn deeper_ones_are_refused() {
    let db = Db::with([rawdoc! { "_id": 1 }]).await;
    assert_eq!(code(db.insert(of_depth(181)).await), Some(15));
    assert_eq!(code(db.update(rawdoc! {}, one("$set", of_depth(181))).await), Some(15));
    for parts in [181, 100_000] {
        let long = one(&vec!["a"; parts].join("."), 1);
        assert_eq!(code(db.update(rawdoc! {}, one("$set", long)).await), Some(15));
    }
    for times in [100, 100_000] {
        let filter = nested(&[(4, "$and"), (3, "0")], times, rawdoc! { "a": 1 });
        assert_eq!(code(db.find(filter.clone()).await), Some(15));
        assert_eq!(code(db.delete(filter).await), Some(15));
    }
}

#[tokio::test]
async fn a_document_has_at_most_16_mib() {
    let of_size = |bytes: usize| rawdoc! { "_id": 1, "a": "x".repeat(bytes - 22) };
    let db = Db::with([of_size(MAX_DOCUMENT_BYTES)]).await;
    assert_eq!(code(db.on("other").insert(of_size(MAX_DOCUMENT_BYTES + 1)).await), Some(10334));
    assert_eq!(code(db.update(rawdoc! {}, rawdoc! { "$set": { "b": null } }).await), Some(10334));
}

#[tokio::test]
async fn an_array_is_padded_only_so_far() {
    let db = Db::with([rawdoc! { "a": [] }]).await;
    let set = |path| db.update(rawdoc! {}, one("$set", one(path, 1)));
    assert_eq!(code(set("a.1500001").await), Some(34));
    assert_eq!(code(set("a.18446744073709551615").await), Some(34));
    assert_eq!(code(set("a.100000000000000000000").await), Some(28));
    assert_eq!(set("a.1500000").await.unwrap().modified, 1);
}

/// Such an update aborts a MongoDB 8.3.7 server, so no test may pass with it.
#[tokio::test]
async fn one_position_cannot_be_spelled_in_two_ways() {
    let db = Db::with([rawdoc! { "a": [0, 1] }]).await;
    let twice = rawdoc! { "$set": { "a.1": 5, "a.01": 6 } };
    assert_eq!(code(db.update(rawdoc! {}, twice).await), Some(40));
}

#[tokio::test]
async fn padding_many_arrays_stops_at_the_size_of_a_document() {
    let (mut arrays, mut far) = (bson::Document::new(), bson::Document::new());
    for name in 0..10_000 {
        arrays.insert(format!("a{name}"), bson::Array::new());
        far.insert(format!("a{name}.1000000"), 1);
    }
    let db = Db::with([raw(&arrays)]).await;
    assert_eq!(code(db.update(rawdoc! {}, one("$set", raw(&far))).await), Some(10334));
}

#[tokio::test]
async fn a_regex_is_bounded_in_length_and_in_backtracking() {
    let db = Db::with([rawdoc! { "a": "a".repeat(60) + "!" }]).await;
    let find = |pattern: String| db.find(rawdoc! { "a": { "$regex": pattern } });
    assert_eq!(find("b".repeat(32_764)).await.unwrap().len(), 0);
    assert_eq!(code(find("b".repeat(32_765)).await), Some(51091));
    assert_eq!(code(find("a\0".into()).await), Some(2));
    assert_eq!(find("^(a+)+$".into()).await.unwrap_err().kind(), ErrorKind::Limit);
}

#[tokio::test]
async fn what_is_not_implemented_is_named_even_with_no_documents() {
    let db = Db::new();
    for (name, filter) in [
        ("$where", rawdoc! { "$where": "true" }),
        ("$text inside $or", rawdoc! { "$or": [{ "$text": { "$search": "a" } }, { "a": 1 }] }),
        ("$sampleRate", rawdoc! { "$sampleRate": 0.5 }),
    ] {
        assert_eq!(db.find(filter.clone()).await.unwrap_err().operator(), Some(name));
        assert_eq!(db.delete(filter).await.unwrap_err().operator(), Some(name));
    }
    let mut flat = index(rawdoc! { "a": "2d" });
    flat.options = rawdoc! { "bits": 20 };
    assert_eq!(db.create(flat).await.unwrap_err().operator(), Some("bits"));
}

/// In each array, `0` names both the first element and a field of it.
#[tokio::test]
async fn a_path_of_numbers_that_forks_at_every_level_ends() {
    let forking = nested(&[(4, "0"), (3, "0")], 60, rawdoc! { "0": 1 });
    let (db, path) = (Db::with([one("a", forking)]).await, format!("a{}", ".0".repeat(121)));
    assert_eq!(db.find(one(&path, 1)).await.unwrap().len(), 1);
    assert_eq!(db.find(one(&path, 2)).await.unwrap().len(), 0);
    let alternatives = bson::RawArrayBuf::from_iter((2..100).map(|it| {
        let mut both = one(&path, it);
        both.append(bson::raw::cstr!("b"), it);
        both
    }));
    assert_eq!(db.find(one("$or", alternatives)).await.unwrap().len(), 0);
}

#[tokio::test]
async fn an_upsert_cannot_take_a_deeper_document_from_its_filter() {
    let (query, change) =
        (one(&vec!["a"; 199].join("."), 1).into(), operators(rawdoc! { "$unset": { "x": 1 } }));
    let upsert = Write::Update { query, change, upsert: true, many: false };
    assert_eq!(code(Db::new().write(upsert).await), Some(15));
}

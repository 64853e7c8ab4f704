use std::{fs, time::Duration};

use atomdoc_core::backend::{
    CollectionKind, Description, Extras, Index, Operation, Settings, Write,
};
use bson::{DateTime, RawDocumentBuf, rawdoc};

use super::Place;
use crate::support::{Db, code, index, unique, update_many};

const COLLECTIONS: [&str; 4] = ["things", "capped", "clustered", "series"];

/// A sibling with every kind of collection, setting and index.
async fn furnish(db: &Db) {
    let db = Db { memory: db.memory.database("other"), ..db.clone() };
    let day = Some(Duration::from_secs(86_400));
    let series = CollectionKind::TimeSeries {
        time: "at".into(),
        meta: Some("a".into()),
        granularity: "hours".into(),
        expire_after: day,
    };
    let capped = CollectionKind::Capped { bytes: 4096, documents: Some(2) };
    let kinds = [CollectionKind::Plain, capped, CollectionKind::Clustered, series];
    for (name, kind) in COLLECTIONS.into_iter().zip(kinds) {
        let settings = Settings { kind, ..Settings::default() };
        db.on(name).run(Operation::CreateCollection(settings)).await.unwrap();
        for id in [3, 1, 2] {
            let at = DateTime::from_millis(1 << 42);
            db.on(name).insert(rawdoc! { "_id": id, "a": id, "at": at }).await.unwrap();
        }
    }
    let (validator, shard_key) = (Some(rawdoc! { "a": { "$gt": 1 } }), Some(rawdoc! { "a": 1 }));
    let settings = Settings { validator, shard_key, change_images: true, ..Settings::default() };
    db.run(Operation::Configure(settings)).await.unwrap();
    for index in [
        unique(rawdoc! { "a": -1 }),
        Index { sparse: true, options: rawdoc! { "hidden": true }, ..index(rawdoc! { "b": 1 }) },
        Index { partial: Some(rawdoc! { "a": { "$gt": 1 } }), ..index(rawdoc! { "c": 1 }) },
        Index { collation: Some(rawdoc! { "locale": "sv" }), ..index(rawdoc! { "d": 1 }) },
        Index { expire_after: day, ..index(rawdoc! { "at": 1 }) },
        index(rawdoc! { "a": 1, "e": "text", "f": "text", "g": 1 }),
        index(rawdoc! { "h": "2dsphere" }),
        index(rawdoc! { "i": "2d" }),
        index(rawdoc! { "j": "hashed" }),
        index(rawdoc! { "k.$**": 1 }),
    ] {
        db.create(index).await.unwrap();
    }
}

async fn contents(db: &Db) -> Vec<(Option<Description>, Vec<RawDocumentBuf>)> {
    let mut contents = Vec::new();
    for db in COLLECTIONS.map(|name| db.on(name)) {
        let description = db.run(Operation::Describe).await.unwrap().into_description().unwrap();
        contents.push((description, db.find(rawdoc! {}).await.unwrap()));
    }
    contents
}

async fn assert_furnished(place: &Place) {
    let (expected, db) = (Db::new(), place.open().await);
    furnish(&expected).await;
    let [expected, db] = [expected, db].map(|db| Db { memory: db.memory.database("other"), ..db });
    assert_eq!(contents(&db).await, contents(&expected).await);
    assert_eq!(code(db.insert(rawdoc! { "a": 2 }).await), Some(11000));
    assert_eq!(code(db.insert(rawdoc! { "a": 0 }).await), Some(121));
    db.on("capped").insert(rawdoc! { "_id": 0 }).await.unwrap();
    assert_eq!(db.on("capped").ints("_id").await, [2, 0]);
}

#[tokio::test]
async fn every_setting_and_index_is_kept() {
    let place = Place::new();
    furnish(&place.open().await).await;
    assert_furnished(&place).await;
}

#[tokio::test]
async fn the_options_that_serve_sets_are_kept() {
    let [level, action, index_name] = ["moderate", "warn", "theirs"].map(|it| Some(it.into()));
    let (place, extras) = (Place::new(), Box::new(Extras { level, action, index_name }));
    let validator = Some(rawdoc! { "a": 1 });
    let settings = Settings {
        validator: validator.clone(),
        kind: CollectionKind::Clustered,
        ..Settings::default()
    };
    place
        .open()
        .await
        .run(Operation::CreateCollection(Settings { extras: extras.clone(), ..settings }))
        .await
        .unwrap();

    let db = place.open().await;
    let stored = db.run(Operation::Describe).await.unwrap().into_description().unwrap().unwrap();
    assert_eq!((&*stored.indexes[0].name, stored.lax_validator), ("theirs", validator));
    assert_eq!(stored.extras, extras);
    db.insert(rawdoc! { "a": 0 }).await.unwrap();
}

/// `format_1.db` is what [`furnish`] left in the first release that had files.
#[tokio::test]
async fn a_file_of_the_first_format_keeps_opening() {
    let place = Place::new();
    fs::write(&place.path, include_bytes!("format_1.db")).unwrap();
    assert_furnished(&place).await;
}

#[tokio::test]
async fn random_changes_reopen_as_they_are_in_memory() {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(1));
    for _ in 0..12 {
        let db = place.open().await;
        let operations = (0..12).map(|_| {
            let (first, count) = (random.i32(0..3000), 1 << random.u32(..11));
            let some = rawdoc! { "_id": { "$gte": first, "$lt": first + count } };
            let writes = (first..first + count).map(|id| Write::Insert(rawdoc! { "_id": id }));
            let out = rawdoc! { "$out": "capped" };
            match random.u8(..20) {
                0 => Operation::DropCollection,
                1 => Operation::CreateIndex(index(rawdoc! { "n": 1 })),
                2 => Operation::DropIndex("n".into()),
                3 => Operation::Aggregate { pipeline: vec![out], collation: None },
                4..7 => Write::Delete { query: some.into(), many: true }.into(),
                7..12 => update_many(some, rawdoc! { "$inc": { "n": 1 } }).into(),
                _ => Operation::Write { writes: writes.collect(), ordered: false },
            }
        });
        // Together, so that one batch has several of them.
        futures_util::future::try_join_all(operations.map(|it| db.run(it))).await.unwrap();
        let expected = contents(&db).await;
        drop(db);
        assert!(contents(&place.open().await).await == expected);
    }
}

#[tokio::test]
async fn updates_and_drops_reuse_the_space_of_what_they_replace() {
    let place = Place::new();
    let db = place.open().await;
    let mut sizes = Vec::new();
    for round in 0..30 {
        db.run(Operation::DropDatabase).await.unwrap();
        db.insert(rawdoc! { "_id": round, "text": "x".repeat(20_000) }).await.unwrap();
        for _ in 0..10 {
            db.update(rawdoc! {}, rawdoc! { "$inc": { "n": 1 } }).await.unwrap();
        }
        sizes.push(place.bytes().len());
    }
    assert!(sizes.iter().all(|size| *size < 1 << 20), "{sizes:?}");
}

#[tokio::test]
async fn what_expired_while_the_file_was_closed_is_gone() {
    let place = Place::new();
    let db = place.open().await;
    let expiring = Index { expire_after: Some(Duration::ZERO), ..index(rawdoc! { "at": 1 }) };
    db.create(expiring).await.unwrap();
    db.insert(rawdoc! { "_id": 1, "at": DateTime::from_millis(0) }).await.unwrap();
    db.insert(rawdoc! { "_id": 2, "at": DateTime::MAX }).await.unwrap();
    drop(db);
    assert_eq!(place.open().await.ints("_id").await, [2]);
}

#[tokio::test]
async fn a_resume_token_of_an_earlier_run_is_refused() {
    let (place, mut token) = (Place::new(), None);
    let settings = Settings { change_images: true, ..Settings::default() };
    place.open().await.run(Operation::CreateCollection(settings)).await.unwrap();
    for expected in [None, Some(280)] {
        let watch = Operation::Watch { filter: rawdoc! {}, resume_after: token.take() };
        let reply = place.open().await.run(watch).await.and_then(|it| it.into_documents());
        token = reply.as_ref().ok().map(|it| it.first[0].get_document("_id").unwrap().to_owned());
        assert_eq!(code(reply), expected);
    }
}

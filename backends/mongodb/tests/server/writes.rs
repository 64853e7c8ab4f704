use atomdoc_core::{
    ErrorKind, Options, WriteConcern,
    backend::{Change, Find, MAX_DOCUMENT_BYTES, Operation, Settings, Write},
};
use atomdoc_mongodb::{MongoDb, driver};
use bson::{RawBson, RawDocumentBuf, doc, rawdoc};
use futures_util::TryStreamExt;

use crate::support::{Things, increment, modify, operators, update};

fn nested(id: i32, depth: usize) -> RawDocumentBuf {
    let inner = (2..depth).fold(rawdoc! {}, |inner, _| rawdoc! { "a": inner });
    rawdoc! { "_id": id, "a": inner }
}

/// Without the log of commands, whose decoding would overflow the stack on deep documents.
async fn unrecorded(things: &Things) -> Things {
    let client = driver::Client::with_uri_str(std::env::var("ATOMDOC_TEST_URI").unwrap()).await;
    Things::of(MongoDb::new(client.unwrap().database(things.driver().name())))
}

#[tokio::test]
#[ignore = "needs a server"]
async fn documents_are_stored_byte_for_byte_by_every_route() {
    Things::shared(async |things| {
        let things = unrecorded(things).await;
        let like_json =
            |id| rawdoc! { "_id": id, "a": { "$numberLong": "5" }, "b": { "$oid": "x" } };
        let repeating = |id| rawdoc! { "_id": id, "a": { "b": 1, "b": 2 } };
        let shapes: [&dyn Fn(i32) -> RawDocumentBuf; 3] =
            [&like_json, &repeating, &|id| nested(id, 180)];
        for shape in shapes {
            let replace = |id| update(rawdoc! { "_id": id }, Change::Replacement(shape(id)));
            things.fill((2..5).map(|id| rawdoc! { "_id": id })).await;
            things.insert(shape(0)).await.unwrap();
            let report =
                things.bulk(vec![Write::Insert(shape(1)), replace(2)], true).await.unwrap();
            assert_eq!((report.inserted, report.modified), (1, 1), "{report:?}");
            things.write(replace(3)).await.unwrap();
            let reply =
                things.run(modify(rawdoc! { "_id": 4 }, Change::Replacement(shape(4)))).await;
            assert!(reply.unwrap().into_document().unwrap() == Some(shape(4)));
            for id in 0..5 {
                assert!(things.find(rawdoc! { "_id": id }).await.unwrap() == [shape(id)], "{id}");
            }
            things.run(Operation::DropCollection).await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_repeated_key_in_a_filter_or_an_update_reaches_the_server() {
    Things::shared(async |things| {
        things.insert(rawdoc! { "_id": 1, "n": 2 }).await.unwrap();
        let both = rawdoc! { "n": 1, "n": 2 };
        assert_eq!(things.find(both.clone()).await.unwrap(), []);
        let delete = Write::Delete { query: both.into(), many: false };
        assert_eq!(things.write(delete.clone()).await.unwrap().deleted, 0);
        assert_eq!(things.bulk(vec![delete.clone(), delete], true).await.unwrap().deleted, 0);
        let twice = operators(rawdoc! { "$set": { "n": 3, "n": 4 } });
        assert_eq!(things.run(modify(rawdoc! {}, twice)).await.unwrap_err().code(), Some(40));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_write_past_a_limit_fails_alone_with_the_servers_code() {
    Things::shared(async |things| {
        let things = unrecorded(things).await;
        let sized = |id: i32, size: usize| rawdoc! { "_id": id, "a": "x".repeat(size - 22) };
        assert_eq!(sized(0, 100).as_bytes().len(), 100);
        let writes = vec![
            Write::Insert(sized(0, MAX_DOCUMENT_BYTES)),
            Write::Insert(sized(1, MAX_DOCUMENT_BYTES + 1)),
            Write::Insert(nested(2, 181)),
            Write::Insert(RawDocumentBuf::from_bytes(vec![8, 0, 0, 0, 0x42, b'a', 0, 0]).unwrap()),
            Write::Delete { query: nested(0, 5_000).into(), many: false },
            update(rawdoc! {}, operators(rawdoc! {})),
            update(rawdoc! {}, operators(rawdoc! { "a": 1 })),
            update(rawdoc! {}, Change::Replacement(rawdoc! { "$set": { "a": 1 } })),
            Write::Insert(sized(8, MAX_DOCUMENT_BYTES)),
        ];
        let report = things.bulk(writes, false).await.unwrap();
        let codes: Vec<_> =
            report.errors.iter().map(|(at, error)| (*at, error.code().unwrap())).collect();
        assert_eq!(codes, [(1, 10334), (2, 15), (3, 22), (4, 15), (5, 9), (6, 9), (7, 52)]);
        assert_eq!(things.count().await, 2);
        assert_eq!(things.find(nested(0, 5_000)).await.unwrap_err().kind(), ErrorKind::Limit);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn positions_and_counts_hold_across_batches() {
    Things::shared(async |things| {
        let things = unrecorded(things).await;
        let mut writes: Vec<_> =
            (0..10_002).map(|id| Write::Insert(rawdoc! { "_id": id % 10_001 })).collect();
        let change = operators(rawdoc! { "$set": { "n": 1 } });
        writes.push(Write::Update {
            query: rawdoc! { "_id": -1 }.into(),
            change,
            upsert: true,
            many: false,
        });
        writes.push(increment(5));
        let report = things.bulk(writes.clone(), false).await.unwrap();
        assert_eq!((report.inserted, report.matched, report.modified), (10_001, 1, 1));
        assert_eq!(report.upserted, [(10_002, RawBson::Int32(-1))]);
        assert_eq!(report.errors.iter().map(|(at, _)| *at).collect::<Vec<_>>(), [10_001]);

        let again = things.bulk(writes, false).await.unwrap();
        assert_eq!(again.errors.len(), 10_002);
        assert!(again.errors.iter().all(|(_, error)| error.index() == Some("_id_")));

        let cursor =
            things.run(Operation::Find(Find::default())).await.unwrap().into_documents().unwrap();
        let rest: Vec<_> = cursor.rest.unwrap().try_concat().await.unwrap();
        assert_eq!((cursor.first.len(), rest.len()), (101, 9_901));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn every_shape_of_duplicate_key_names_the_index_and_no_value() {
    Things::shared(async |things| {
        let value = "x index: wrong dup key: { s3cret";
        things.fill((0..2).map(|id| rawdoc! { "_id": id, "a": value })).await;
        let mut errors =
            vec![things.create_unique("the index", rawdoc! { "a": 1 }).await.unwrap_err()];
        things.write(update(rawdoc! { "_id": 1 }, Change::Replacement(rawdoc! {}))).await.unwrap();
        things.create_unique("the index", rawdoc! { "a": 1 }).await.unwrap();

        let clash = operators(rawdoc! { "$set": { "a": value } });
        let clashing = update(rawdoc! { "_id": 1 }, clash.clone());
        errors.push(things.insert(rawdoc! { "a": value }).await.unwrap_err());
        errors.push(things.write(clashing.clone()).await.unwrap_err());
        errors.push(things.run(modify(rawdoc! { "_id": 1 }, clash)).await.unwrap_err());
        errors.push(
            things.bulk(vec![increment(0), clashing], true).await.unwrap().errors.remove(0).1,
        );
        for error in errors {
            assert_eq!((error.kind(), error.index()), (ErrorKind::DuplicateKey, Some("the index")));
            assert!(!format!("{error} {error:?}").contains("s3cret"));
            assert!(std::error::Error::source(&error).unwrap().is::<driver::error::Error>());
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_failed_validation_names_its_first_clause() {
    Things::shared(async |things| {
        let validator = rawdoc! { "$and": [{ "n": { "$gte": 0 } }, { "n": { "$lt": 5 } }, { "n": { "$lt": 3 } }] };
        let settings = Settings { validator: Some(validator), ..Settings::default() };
        things.run(Operation::CreateCollection(settings)).await.unwrap();
        things.insert(rawdoc! { "_id": 0, "n": 0 }).await.unwrap();
        let raise = operators(rawdoc! { "$set": { "n": 9 } });
        let raising = update(rawdoc! {}, raise.clone());
        for error in [
            things.insert(rawdoc! { "n": 9 }).await.unwrap_err(),
            things.write(raising.clone()).await.unwrap_err(),
            things.run(modify(rawdoc! {}, raise)).await.unwrap_err(),
            things.bulk(vec![increment(0), raising], true).await.unwrap().errors.remove(0).1,
        ] {
            assert_eq!((error.kind(), error.failed_clause()), (ErrorKind::Invariant, Some(1)));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn writes_wait_for_a_majority_unless_told_otherwise() {
    Things::shared(async |things| {
        let nodes = |nodes| {
            things.with(Options {
                write_concern: Some(WriteConcern::Nodes(nodes)),
                ..Options::default()
            })
        };
        things.insert(rawdoc! {}).await.unwrap();
        nodes(1).insert(rawdoc! {}).await.unwrap();
        assert_eq!(nodes(0).insert(rawdoc! {}).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        let concern = driver::options::WriteConcern::nodes(1);
        let options = driver::options::DatabaseOptions::builder().write_concern(concern).build();
        let database =
            things.driver().client().database_with_options(things.driver().name(), options);
        Things::of(MongoDb::new(database)).insert(rawdoc! {}).await.unwrap();

        let sent = things.sent("insert");
        let concerns: Vec<_> =
            sent.iter().map(|insert| insert.get_document("writeConcern").unwrap()).collect();
        assert_eq!(concerns, [&doc! { "w": "majority" }, &doc! { "w": 1 }, &doc! { "w": 1 }]);
    })
    .await;
}

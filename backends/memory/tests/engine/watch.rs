use std::pin::pin;

use atomdoc_core::{
    Result,
    backend::{Change, Operation, Settings, Write},
};
use bson::{RawDocumentBuf, rawdoc};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::support::{Db, code, is_waiting};

type Events = BoxStream<'static, Result<RawDocumentBuf>>;

async fn watchable() -> Db {
    let (db, settings) = (Db::new(), Settings { change_images: true, ..Settings::default() });
    db.run(Operation::CreateCollection(settings)).await.unwrap();
    db
}

async fn watch(
    db: &Db,
    filter: RawDocumentBuf,
    resume_after: Option<RawDocumentBuf>,
) -> Result<Events> {
    let cursor = db.run(Operation::Watch { filter, resume_after }).await?.into_documents()?;
    let batches = stream::iter([Ok(cursor.first)]).chain(cursor.rest.unwrap());
    let is_event = |event: &RawDocumentBuf| event.get_str("operationType").is_ok();
    let events = move |batch: Vec<_>| stream::iter(batch.into_iter().filter(is_event)).map(Ok);
    Ok(batches.map_ok(events).try_flatten().boxed())
}

/// The operation, and `n` before and after it.
fn summary(event: &RawDocumentBuf) -> (&str, Option<i32>, Option<i32>) {
    let n = |image| Some(event.get_document(image).ok()?.get_i32("n").unwrap());
    (event.get_str("operationType").unwrap(), n("fullDocumentBeforeChange"), n("fullDocument"))
}

async fn next_token(events: &mut Events) -> Option<RawDocumentBuf> {
    Some(events.next().await?.unwrap().get_document("_id").unwrap().to_owned())
}

#[tokio::test]
async fn committed_changes_come_in_order_until_the_drop() {
    let db = watchable().await;
    db.insert(rawdoc! { "_id": 0, "n": 0 }).await.unwrap();
    let mut events = watch(&db, rawdoc! { "documentKey._id": { "$lt": 2 } }, None).await.unwrap();
    db.begin().await.delete(rawdoc! {}).await.unwrap();
    let transaction = db.begin().await;
    transaction.insert(rawdoc! { "_id": 1, "n": 1 }).await.unwrap();
    transaction.update(rawdoc! { "_id": 1 }, rawdoc! { "$inc": { "n": 1 } }).await.unwrap();
    db.insert(rawdoc! { "_id": 2, "n": 0 }).await.unwrap();
    assert!(is_waiting(pin!(events.next())));

    transaction.commit().await.unwrap();
    let (query, change) = (rawdoc! { "_id": 1 }.into(), Change::Replacement(rawdoc! { "n": 3 }));
    db.write(Write::Update { query, change, upsert: false, many: false }).await.unwrap();
    db.delete(rawdoc! { "_id": 1 }).await.unwrap();
    db.run(Operation::DropCollection).await.unwrap();
    let events: Vec<_> = events.try_collect().await.unwrap();
    let expected = [
        ("insert", None, Some(1)),
        ("update", Some(1), Some(2)),
        ("replace", Some(2), Some(3)),
        ("delete", Some(3), None),
    ];
    assert_eq!(events.iter().map(summary).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_token_resumes_only_its_own_history_while_that_is_kept() {
    let db = watchable().await;
    let mut events = watch(&db, rawdoc! {}, None).await.unwrap();
    db.insert(rawdoc! { "n": 1, "padding": "x".repeat(15 << 20) }).await.unwrap();
    let token = next_token(&mut events).await;
    drop(events);
    let add = || db.update(rawdoc! {}, rawdoc! { "$inc": { "n": 1 } });
    add().await.unwrap();
    let mut resumed = watch(&db, rawdoc! {}, token.clone()).await.unwrap();
    assert_eq!(summary(&resumed.next().await.unwrap().unwrap()), ("update", Some(1), Some(2)));

    assert_eq!(code(watch(&watchable().await, rawdoc! {}, token.clone()).await), Some(280));
    assert_eq!(code(watch(&db, rawdoc! {}, Some(rawdoc! {})).await), Some(40647));
    assert_eq!(code(watch(&db, rawdoc! {}, Some(rawdoc! { "_data": "zz" })).await), Some(9));
    assert_eq!(code(watch(&db, rawdoc! {}, Some(rawdoc! { "_data": "00" })).await), Some(50811));
    for _ in 0..5 {
        add().await.unwrap();
    }
    assert_eq!(code(watch(&db, rawdoc! {}, token).await), Some(286));
    assert_eq!(code(resumed.try_next().await), Some(286));
}

#[tokio::test]
async fn what_a_watch_could_not_deliver_is_refused() {
    assert_eq!(code(watch(&Db::new(), rawdoc! {}, None).await), Some(47));
    let filter = rawdoc! { "updateDescription.updatedFields.n": 1 };
    let refusal = watch(&watchable().await, filter, None).await.err().unwrap();
    assert_eq!(refusal.operator(), Some("updateDescription"));
}

//! Code that still uses the driver, on a `TestDb`.

use std::time::Duration;

use atomdoc::{
    Driver,
    bson::{Document, doc},
    mongodb::driver::error::{TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT},
    prelude::Serve,
    testing::{Fault, Op, TestDb, explore},
};

use crate::support::*;

#[tokio::test]
async fn the_driver_meets_the_faults_the_clock_and_the_log() -> Result {
    let db = TestDb::new();
    let things = db.driver().unwrap().collection::<Document>("things");
    for (fault, stored) in
        [(Fault::unreachable(), 0), (Fault::lose_request(), 0), (Fault::lose_reply(), 1)]
    {
        db.inject(fault);
        assert_eq!(refusal(things.insert_one(doc! {}).await).0, 384);
        assert_eq!(db.raw("things").count(doc! {}).await?, stored);
    }
    db.inject(Fault::unreachable());
    assert_eq!(refusal(things.find_one(doc! {}).await).0, 384);

    db.clock().advance(Duration::from_secs(90));
    db.take_log();
    things.update_one(doc! {}, doc! { "$currentDate": { "at": true } }).await?;
    assert_eq!(things.distinct("at", doc! {}).await?, [db.now().into()]);
    assert_eq!([Op::Update, Op::Read].map(|op| db.log().only(op).len()), [1, 1]);
    Ok(())
}

#[tokio::test]
async fn faults_in_a_transaction_have_the_labels_that_retries_need() -> Result {
    let db = TestDb::new();
    let things = db.driver().unwrap().collection::<Document>("things");
    // Of another call of `driver`, which must give the same client.
    let mut session = db.database().driver().unwrap().client().start_session().await?;
    session.start_transaction().await?;
    db.inject(Fault::lose_reply());
    let lost = things.insert_one(doc! {}).session(&mut session).await.unwrap_err();
    assert!(lost.contains_label(TRANSIENT_TRANSACTION_ERROR));
    session.abort_transaction().await?;

    session.start_transaction().await?;
    things.insert_one(doc! {}).session(&mut session).await?;
    db.inject(Fault::lose_reply().only(Op::Commit));
    let doubt = session.commit_transaction().await.unwrap_err();
    assert!(doubt.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT));
    session.commit_transaction().await?;
    assert_eq!(things.count_documents(doc! {}).await?, 1);
    Ok(())
}

#[test]
fn there_is_no_driver_where_it_could_not_work() {
    assert!(TestDb::new().driver().is_none(), "outside a runtime");
    explore(async |db| {
        assert!(db.driver().is_none() && db.serve().await.is_err());
        Ok(())
    });
}

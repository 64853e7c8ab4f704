//! The clock, forks and the log.

use std::time::Duration;

use atomdoc::{
    Result,
    bson::doc,
    prelude::*,
    testing::{Fault, Op, TestDb},
};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "sessions")]
struct Session {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    token: String,
    user: String,
    #[document(created_at, ttl = "1h")]
    created_at: DateTime,
    #[document(updated_at)]
    updated_at: DateTime,
}

async fn log_in(db: &Database, token: &str) -> Result<Session> {
    let update = Session::update().set(Session::USER, "ada");
    db.repository::<Session>().await?.find_one_and_upsert(Session::by_token(token), update).await
}

#[tokio::test]
async fn timestamps_current_dates_ids_and_ttl_follow_the_clock() -> Result<()> {
    let (db, start) = (TestDb::new(), DateTime::from_millis(2_000_000_000_000));
    let (clock, raw) = (db.clock(), db.raw("sessions"));
    clock.set(start);
    let new = log_in(&db, "a").await?;
    assert_eq!([new.created_at, new.updated_at, new.id.timestamp()], [start; 3]);

    clock.advance(Duration::from_secs(3599));
    let later = start.saturating_add_duration(Duration::from_secs(3599));
    let renewed = log_in(&db, "a").await?;
    assert_eq!((clock.now(), renewed.created_at, renewed.updated_at), (later, start, later));
    let seen = raw.find_one_and_update(doc! {}, doc! { "$currentDate": { "seen": true } }).await?;
    assert_eq!(seen.unwrap().get_datetime("seen").ok(), Some(&later));

    clock.advance(Duration::from_secs(2));
    assert_eq!(raw.count(doc! {}).await?, 0);
    clock.advance(Duration::MAX);
    assert_eq!(clock.now(), DateTime::MAX);
    clock.set(start);
    assert_eq!(clock.now(), start);
    Ok(())
}

#[tokio::test]
async fn a_fork_has_the_data_and_the_time_and_shares_nothing() -> Result<()> {
    let original = TestDb::new();
    original.clock().advance(Duration::from_secs(9));
    log_in(&original, "a").await?;
    original.inject(Fault::unreachable().only(Op::Write));
    let fork = original.fork();
    assert_eq!((fork.clock().now(), fork.log().len()), (original.clock().now(), 0));
    fork.repository::<Session>().verify_only().await?;
    log_in(&fork, "b").await?;
    let count = async |db: &TestDb| db.raw("sessions").count(doc! {}).await;
    assert_eq!((count(&original).await?, count(&fork).await?), (1, 2));
    fork.clock().advance(Duration::from_secs(7200));
    assert_eq!((count(&original).await?, count(&fork).await?), (1, 0));
    Ok(())
}

#[tokio::test]
async fn the_log_tells_scans_from_lookups_and_one_query_from_many() -> Result<()> {
    let db = TestDb::new();
    log_in(&db, "a").await?;
    let sessions = db.repository::<Session>().await?;
    assert!(db.take_log().scans().is_empty());

    sessions.get_many(["a", "b", "c"].map(Session::by_token)).await?;
    db.raw("missing").find(doc! {}).await?;
    let log = db.take_log();
    assert_eq!((log.len(), log.on("sessions").only(Op::Read).len(), log.scans().len()), (2, 1, 0));
    assert_eq!((log[0].collection(), log[0].operation().name()), ("sessions", "find"));
    assert_eq!(log[0].indexes(), ["token_1"]);

    for filter in [doc! { "token": "b" }, doc! { "user": "bob" }] {
        let raw = sessions.raw();
        raw.count(filter.clone()).await?;
        raw.distinct("user", filter.clone()).await?;
        raw.aggregate([doc! { "$match": &filter }, doc! { "$count": "n" }]).await?;
        raw.update_many(filter.clone(), doc! { "$set": { "user": "x" } }).await?;
        raw.find_one_and_delete(filter.clone()).await?;
        db.transaction(async || raw.delete_one(filter.clone()).await).await?;
        let scans = db.take_log().scans();
        assert_eq!(scans.len(), if filter.contains_key("user") { 6 } else { 0 }, "{scans}");
    }
    Ok(())
}

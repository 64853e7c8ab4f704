use std::time::Duration;

use atomdoc::{
    Result,
    bson::doc,
    prelude::*,
    testing::{Fault, Op, TestDb},
};

use crate::{
    support::fails,
    transactions::{Account, add, balances, open_accounts, transfer},
};

#[tokio::test]
async fn a_failed_write_says_whether_it_may_have_been_applied_and_is_not_sent_again() -> Result<()>
{
    for (fault, kind, balance) in [
        (Fault::unreachable(), ErrorKind::Connection, 100),
        (Fault::lose_request(), ErrorKind::OutcomeUnknown, 100),
        (Fault::lose_reply(), ErrorKind::OutcomeUnknown, 105),
    ] {
        let db = TestDb::new();
        let accounts = open_accounts(&db).await?;
        db.inject(fault.times(2));
        fails(add(&accounts, 0, 5).await, kind);
        fails(balances(&accounts).await, ErrorKind::Connection);
        assert_eq!((balances(&accounts).await?[0], db.log().only(Op::Update).len()), (balance, 1));
    }
    Ok(())
}

#[tokio::test]
async fn a_script_picks_the_collection_the_operation_and_the_turn() -> Result<()> {
    let db = TestDb::new();
    db.inject(Fault::unreachable().on("a").only(Op::Insert).skip(1).times(2));
    let mut passed = Vec::new();
    for _ in 0..4 {
        db.raw("b").insert_one(doc! {}).await?;
        db.raw("a").delete_many(doc! {}).await?;
        passed.push(db.raw("a").insert_one(doc! {}).await.is_ok());
    }
    assert_eq!(passed, [true, false, false, true]);
    Ok(())
}

#[tokio::test]
async fn chance_follows_the_seed_until_it_is_healed() -> Result<()> {
    let pattern = async |seed| {
        let (db, mut passed) = (TestDb::with_seed(seed), Vec::new());
        db.inject(Fault::unreachable().chance(0.25));
        for round in 0..220 {
            if round == 200 {
                db.heal();
            }
            passed.push(db.raw("a").count(doc! {}).await.is_ok());
        }
        passed
    };
    let first = pattern(1).await;
    assert!((30..70).contains(&first.iter().filter(|passed| !**passed).count()));
    assert_eq!(first[200..], [true; 20]);
    assert_eq!(first, pattern(1).await);
    assert_ne!(first, pattern(2).await);
    Ok(())
}

#[tokio::test]
async fn an_interruption_keeps_what_was_done_and_stops_the_batch() -> Result<()> {
    let db = TestDb::new();
    let accounts = open_accounts(&db).await?;
    let one = || Account::update().inc(Account::BALANCE, 1);
    db.inject(Fault::interrupt_after(2));
    add(&accounts, 0, 10).await?;
    let bulk = accounts.bulk().unordered().update_many(Filter::all(), one());
    let error = fails(bulk.delete_one(Account::by_id(3)).await, ErrorKind::OutcomeUnknown);
    assert!(error.is_partial());
    assert_eq!(balances(&accounts).await?, [111, 101, 100, 100]);

    db.inject(Fault::interrupt_after(2));
    db.transaction(async || accounts.update_many(Filter::all(), one()).await).await?;
    db.inject(Fault::interrupt_after(4));
    accounts.update_many(Filter::all(), one()).await?;
    assert_eq!(balances(&accounts).await?, [113, 103, 102, 102]);
    Ok(())
}

#[tokio::test]
async fn a_fault_inside_a_transaction_reruns_it() -> Result<()> {
    for fault in [Fault::unreachable, Fault::lose_request, Fault::lose_reply, Fault::conflict] {
        let db = TestDb::new();
        let accounts = open_accounts(&db).await?;
        db.inject(fault().skip(1));
        transfer(&accounts, 0, 1, 10).await?;
        assert_eq!(db.log().only(Op::Update).len(), 4);
        assert_eq!(balances(&accounts).await?, [90, 110, 100, 100]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delayed_write_lands_after_its_timeout() -> Result<()> {
    let db = TestDb::new();
    let things = db.database().timeout(Duration::from_secs(1)).raw("things");
    db.inject(Fault::delay(Duration::from_secs(5)).times(2));
    fails(things.count(doc! {}).await, ErrorKind::Timeout);
    fails(things.insert_one(doc! {}).await, ErrorKind::OutcomeUnknown);
    assert_eq!(things.count(doc! {}).await?, 0);
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(things.count(doc! {}).await?, 1);
    Ok(())
}

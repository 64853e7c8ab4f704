//! Money moves between four accounts, and none is ever made or lost.

use std::time::Duration;

use atomdoc::{
    Error, Result,
    prelude::*,
    testing::{Explore, Fault, Op, TestDb, explore},
};
use tokio::time::{Instant, timeout};

use crate::support::in_parallel;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
pub struct Account {
    #[serde(rename = "_id")]
    pub id: i32,
    #[document(inc)]
    pub balance: i64,
}

pub type Accounts = Repository<Account>;

/// The accounts 0 to 3, with 100 each.
pub async fn open_accounts(db: &Database) -> Result<Accounts> {
    let accounts = db.repository::<Account>().await?;
    accounts.insert_many([0, 1, 2, 3].map(|id| Account { id, balance: 100 })).await?;
    Ok(accounts)
}

pub async fn balances(accounts: &Accounts) -> Result<Vec<i64>> {
    let all = accounts.find(Filter::all()).sort(Account::ID.asc()).await?;
    Ok(all.iter().map(|account| account.balance).collect())
}

pub async fn add(accounts: &Accounts, id: i32, amount: i64) -> Result<()> {
    let update = Account::update().inc(Account::BALANCE, amount);
    accounts.update_one(Account::by_id(id), update).await?.require_match().map(drop)
}

pub async fn transfer(accounts: &Accounts, from: i32, to: i32, amount: i64) -> Result<()> {
    let body = async || {
        let withdrawal = Account::update().dec(Account::BALANCE, amount);
        accounts.update_one(Account::by_id(from), withdrawal).await?;
        add(accounts, to, amount).await
    };
    accounts.database().transaction(body).await
}

/// Reads the accounts one by one, so that only the snapshot can keep the total right.
async fn audit(accounts: &Accounts) -> Result<Vec<i64>> {
    let body = async || {
        let mut balances = Vec::new();
        for id in 0..4 {
            balances.push(accounts.get(Account::by_id(id)).required().await?.balance);
        }
        Ok::<_, Error>(balances)
    };
    let balances = accounts.database().transaction(body).await?;
    assert_eq!(balances.iter().sum::<i64>(), 400, "{balances:?}");
    Ok(balances)
}

/// Runs 32 tasks. Each transfer that succeeded must have been applied exactly once, and no other.
pub async fn trade(accounts: &Accounts, transfers_each: usize) -> Result<()> {
    let mut expected = audit(accounts).await?;
    let tasks = in_parallel(32, |task| {
        let (accounts, mut random) = (accounts.clone(), fastrand::Rng::with_seed(task as u64));
        async move {
            let mut done = Vec::new();
            for _ in 0..transfers_each {
                let (from, amount) = (random.i32(0..4), random.i64(1..60));
                let to = (from + random.i32(1..4)) % 4;
                match transfer(&accounts, from, to, amount).await {
                    Ok(()) => done.push((from as usize, to as usize, amount)),
                    Err(error) if error.kind() == ErrorKind::PreconditionFailed => {}
                    Err(error) => return Err(error),
                }
                audit(&accounts).await?;
            }
            Ok(done)
        }
    });
    let done = tasks.await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    assert!(!done.is_empty());
    for (from, to, amount) in done {
        expected[from] -= amount;
        expected[to] += amount;
    }
    assert_eq!(audit(accounts).await?, expected);
    assert!(expected.iter().all(|balance| *balance >= 0));
    Ok(())
}

#[atomdoc::test]
async fn replica_set_keeps_the_total_under_32_tasks(db: Database) -> Result<()> {
    trade(&open_accounts(&db).await?, 4).await
}

#[test]
fn the_total_holds_under_every_fault() {
    Explore::new().runs(10).run(async |db: TestDb| {
        let accounts = open_accounts(&db).await?;
        for fault in [Fault::unreachable, Fault::lose_request, Fault::lose_reply, Fault::conflict] {
            db.inject(fault().chance(0.02));
            db.inject(fault().only(Op::Commit).chance(0.15));
        }
        db.inject(Fault::delay(Duration::from_millis(300)).chance(0.02));
        trade(&accounts, 2).await?;
        assert!(db.log().only(Op::Commit).to_string().contains("FAULT: reply lost"));
        Ok(())
    });
}

#[test]
fn a_transfer_dropped_at_any_moment_is_all_or_nothing_and_holds_no_lock() {
    explore(async |db| {
        let accounts = open_accounts(&db).await?;
        let patience = Duration::from_millis(db.backend().environment().random() % 30);
        _ = timeout(patience, transfer(&accounts, 0, 1, 10)).await;
        let start = Instant::now();
        transfer(&accounts, 1, 0, 1).await?;
        assert!(start.elapsed() < Duration::from_secs(5));
        assert!(matches!(balances(&accounts).await?[..2], [101, 99] | [91, 109]));
        Ok(())
    });
}

#[test]
fn a_transfer_that_times_out_says_whether_it_may_have_been_applied() {
    explore(async |db| {
        let accounts = open_accounts(&db).await?;
        let patience = Duration::from_millis(db.backend().environment().random() % 30);
        let hasty = db.database().timeout(patience);
        let outcome = hasty.transaction(async || transfer(&accounts, 0, 1, 10).await).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        match (outcome.map_err(|error| error.kind()), &balances(&accounts).await?[..2]) {
            (Ok(()) | Err(ErrorKind::OutcomeUnknown), [90, 110]) => Ok(()),
            (Err(ErrorKind::Timeout | ErrorKind::OutcomeUnknown), [100, 100]) => Ok(()),
            other => panic!("{other:?}"),
        }
    });
}

#[tokio::test(start_paused = true)]
async fn an_unknown_commit_is_sent_again_and_the_body_is_not() -> Result<()> {
    let db = TestDb::new();
    let accounts = open_accounts(&db).await?;
    for fault in
        [Fault::lose_request(), Fault::lose_reply(), Fault::unreachable(), Fault::conflict()]
    {
        db.inject(fault.only(Op::Commit));
    }
    transfer(&accounts, 0, 1, 10).await?;
    assert_eq!((db.log().only(Op::Update).len(), db.log().only(Op::Commit).len()), (2, 4));
    assert_eq!(balances(&accounts).await?, [90, 110, 100, 100]);

    db.inject(Fault::lose_reply().only(Op::Commit).chance(1.0));
    crate::support::fails(transfer(&accounts, 0, 1, 10).await, ErrorKind::OutcomeUnknown);
    assert_eq!(balances(&accounts).await?, [80, 120, 100, 100]);
    Ok(())
}

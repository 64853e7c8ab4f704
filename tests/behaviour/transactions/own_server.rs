//! What needs a server's settings or fail points.
#![cfg(feature = "mongodb")]

use std::time::Duration;

use atomdoc::{
    Result,
    bson::{self, doc},
    prelude::*,
    testing::{Fault, Fixture, Op, TestDb},
};
use atomdoc_servers::{Cluster, Topology};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Account, Accounts, Held, add, balances, bank::trade, once::deposit, open_accounts,
    replica_set_conflicts, replica_set_rules::wait_for_itself, transfer, unblocked,
};
use crate::support::{fails, in_parallel};

/// A client that finds its server again soon after each fault.
async fn start(topology: Topology, options: &str) -> Result<(Cluster, Database)> {
    let cluster = Cluster::start(topology);
    let url = format!("mongodb://{}/bank?heartbeatFrequencyMS=500{options}", cluster.hosts());
    Ok((cluster, atomdoc::connect(&url).await?))
}

fn fail(cluster: &Cluster, mode: bson::Document, commands: &[&str], mut fault: bson::Document) {
    fault.insert("failCommands", commands);
    cluster.fail_point("failCommand", mode, fault);
}

/// Turns a fail point off, and says how often it has ever struck.
fn heal(cluster: &Cluster, name: &str) -> i64 {
    let reply = cluster.admin(doc! { "configureFailPoint": name, "mode": "off" });
    reply.get_i64("count").or_else(|_| reply.get_i32("count").map(i64::from)).unwrap()
}

const LOSE_REPLY: &str = "onPrimaryTransactionalWrite";

#[tokio::test]
#[ignore = "needs a server"]
async fn an_abandoned_transaction_expires() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    cluster.admin(doc! { "setParameter": 1, "transactionLifetimeLimitSeconds": 3 });
    replica_set_conflicts::an_abandoned_transaction_expires(&db, || {}).await
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_body_that_outlives_its_transaction_does_not_run_again() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    cluster.admin(doc! { "setParameter": 1, "transactionLifetimeLimitSeconds": 2 });
    let error = wait_for_itself(&db, &open_accounts(&db).await?, || {}).await;
    assert_eq!(error.kind(), ErrorKind::Transaction);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn closing_frees_the_documents_of_a_process_that_exits() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    let (accounts, url) = (open_accounts(&db).await?, cluster.url("bank"));
    // A runtime that ends is a process that exits.
    let process = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let db = atomdoc::connect(&url).await?;
            let (accounts, has_written) = (db.repository::<Account>().await?, Notify::new());
            let endless = async |id| {
                let body = async || {
                    add(&accounts, id, 5).await?;
                    has_written.notify_one();
                    std::future::pending::<Result<()>>().await
                };
                db.transaction(body).await
            };
            let (mut dropped, mut kept) = (Box::pin(endless(0)), Box::pin(endless(1)));
            for transaction in [&mut dropped, &mut kept] {
                tokio::select! {
                    ended = transaction => panic!("{ended:?}"),
                    () = has_written.notified() => {}
                }
            }
            drop(dropped);
            db.close().await;
            Ok::<_, atomdoc::Error>(())
        })
    };
    std::thread::spawn(process).join().unwrap()?;
    unblocked(transfer(&accounts, 0, 1, 1)).await?;
    assert_eq!(balances(&accounts).await?, [99, 101, 100, 100]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_standalone_refuses_a_transaction_and_still_loads_all_or_nothing() -> Result<()> {
    let (_cluster, db) = start(Topology::Standalone, "").await?;
    let accounts = open_accounts(&db).await?;
    let error = fails(transfer(&accounts, 0, 1, 10).await, ErrorKind::Transaction);
    assert!(error.to_string().contains("transactions need a replica set"), "{error}");

    let clashing = Fixture::parse("{\"balance\": 1}\n{\"_id\": 7}\n{\"_id\": 3}")?;
    let error = fails(clashing.load(&db, "accounts").await, ErrorKind::DuplicateKey);
    assert!(error.to_string().starts_with("line 3: "), "{error}");
    Fixture::parse(r#"{"_id": 7, "balance": 1}"#)?.load(&db, "accounts").await?;
    assert_eq!(balances(&accounts).await?, [100, 100, 100, 100, 1]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn the_total_holds_under_fail_points() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    let accounts = open_accounts(&db).await?;
    let (commit, inside) = (["commitTransaction"], ["update", "abortTransaction"]);
    let mut struck = 0;
    for (commands, fault) in [
        (&inside[..], doc! { "closeConnection": true }),
        (&commit, doc! { "closeConnection": true }),
        (&commit, doc! { "writeConcernError": { "code": 64, "errmsg": "no majority" } }),
        (&inside, doc! { "errorCode": 112 }),
    ] {
        // In bursts: one closed connection makes the driver clear its pool, which fails every
        // transaction, so a steady rate would be a server that is down.
        let bursts = async {
            for _ in 0..4 {
                fail(&cluster, doc! { "times": 4 }, commands, fault.clone());
                sleep(Duration::from_millis(300)).await;
            }
        };
        tokio::join!(bursts, trade(&accounts, 2)).1?;
        let before = std::mem::replace(&mut struck, heal(&cluster, "failCommand"));
        assert!(struck > before);
    }
    cluster.fail_point(LOSE_REPLY, doc! { "times": 10 }, doc! {});
    trade(&accounts, 1).await?;
    assert!(heal(&cluster, LOSE_REPLY) > 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn once_applies_each_id_once_under_fail_points() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    let accounts = db.repository::<Account>().await?;
    cluster.fail_point(LOSE_REPLY, doc! { "times": 8 }, doc! {});
    let no_majority = doc! { "writeConcernError": { "code": 64, "errmsg": "no majority" } };
    fail(&cluster, doc! { "activationProbability": 0.3 }, &["update"], no_majority);
    let deposits = in_parallel(32, |task| {
        let accounts = accounts.clone();
        async move { deposit(&accounts, task as i32 % 4, task / 8).await }
    });
    deposits.await.into_iter().collect::<Result<()>>()?;
    assert!(heal(&cluster, LOSE_REPLY) > 0 && heal(&cluster, "failCommand") > 0);
    assert_eq!(balances(&accounts).await?, [4; 4]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn timeouts_and_drops_leak_no_connection_session_or_lock() -> Result<()> {
    // With two connections, a few leaks would stop everything.
    let (cluster, db) = start(Topology::ReplicaSet, "&maxPoolSize=2").await?;
    let accounts = open_accounts(&db).await?;
    let slowly = doc! { "blockConnection": true, "blockTimeMS": 10 };
    fail(&cluster, doc! { "skip": 0 }, &["update", "commitTransaction"], slowly);
    let status = |section: &str| {
        cluster.admin(doc! { "serverStatus": 1 }).get_document(section).unwrap().clone()
    };
    let rounds = 40;
    for patience in (0..rounds).map(Duration::from_millis) {
        _ = timeout(patience, transfer(&accounts, 0, 1, 1)).await;
        let hasty =
            db.clone().timeout(patience).repository::<Account>().timeout(Duration::MAX).await?;
        _ = transfer(&hasty, 2, 3, 1).await;
        unblocked(transfer(&accounts, 1, 0, 1)).await?;
    }
    let all_ended = async {
        while status("transactions").get_i64("currentOpen").unwrap() > 0 {
            sleep(Duration::from_millis(20)).await;
        }
    };
    unblocked(all_ended).await;
    let sessions = status("logicalSessionRecordCache").get_i32("activeSessionsCount").unwrap();
    let connections = status("connections").get_i32("current").unwrap();
    assert!(sessions < 20 && connections < 20, "{sessions} sessions, {connections} connections");
    assert_eq!(balances(&accounts).await?.iter().sum::<i64>(), 400);
    Ok(())
}

#[derive(Debug, Clone, Copy)]
enum Call {
    Read,
    Update,
    UpdateMany,
    InTransaction,
    Commit,
}

/// The error's kind, code and transience, and how much was applied.
type Seen = (ErrorKind, Option<i32>, bool, i64);

async fn observe(
    accounts: &Accounts,
    call: Call,
    strike: impl FnOnce(),
    heal: impl FnOnce(),
) -> Result<Seen> {
    let before = balances(accounts).await?[0];
    let held = Held::begin(accounts.database()).await?;
    let bump = |id| {
        held.raw("accounts").update_many(doc! { "_id": id }, doc! { "$inc": { "balance": 1 } })
    };
    if let Call::InTransaction | Call::Commit = call {
        bump(0).await?;
    }
    strike();
    let outcome = match call {
        Call::Read => balances(accounts).await.map(drop),
        Call::Update => add(accounts, 0, 1).await,
        Call::UpdateMany => {
            let update = Account::update().inc(Account::BALANCE, 1);
            accounts.update_many(Filter::all(), update).await.map(drop)
        }
        Call::InTransaction => bump(1).await.map(drop),
        Call::Commit => held.commit().await,
    };
    heal();
    held.abort().await?;
    let error = outcome.unwrap_err();
    Ok((error.kind(), error.code(), error.is_transient(), balances(accounts).await?[0] - before))
}

#[tokio::test]
#[ignore = "needs a server"]
async fn the_kits_faults_give_the_errors_of_a_server() -> Result<()> {
    let (cluster, db) = start(Topology::ReplicaSet, "").await?;
    let kit = TestDb::new();
    let (on_server, in_kit) = (open_accounts(&db).await?, open_accounts(&kit).await?);
    let closed = || doc! { "closeConnection": true };
    let calls = [Call::Read, Call::Update, Call::UpdateMany, Call::InTransaction, Call::Commit];
    let mut rows = Vec::from(calls.map(|call| (call, Fault::lose_request(), closed(), false)));
    rows.extend([
        (Call::Update, Fault::lose_reply(), closed(), true),
        (Call::InTransaction, Fault::conflict(), doc! { "errorCode": 112 }, false),
        (Call::Commit, Fault::conflict(), doc! { "errorCode": 112 }, false),
        (Call::UpdateMany, Fault::interrupt_after(0), doc! { "errorCode": 11601 }, false),
        (Call::InTransaction, Fault::interrupt_after(0), doc! { "errorCode": 11601 }, false),
    ]);
    for (call, fault, fail_point, is_applied) in rows {
        let strike = || {
            if is_applied {
                cluster.fail_point(LOSE_REPLY, doc! { "times": 1 }, doc! {});
            }
            let command = match call {
                Call::Read => "find",
                Call::Commit => "commitTransaction",
                _ => "update",
            };
            fail(&cluster, doc! { "skip": i32::from(is_applied) }, &[command], fail_point);
        };
        let real = observe(&on_server, call, strike, || _ = heal(&cluster, "failCommand")).await?;
        let simulated = observe(&in_kit, call, || kit.inject(fault.clone()), || {}).await?;
        assert_eq!(simulated, real, "{call:?} under {fault:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a server"]
async fn the_kits_unreachable_server_gives_the_errors_of_a_stopped_one() -> Result<()> {
    async fn errors(db: &Database, stop: impl FnOnce()) -> Result<[(ErrorKind, bool); 4]> {
        let accounts = open_accounts(db).await?;
        let (first, second) = (Held::begin(db).await?, Held::begin(db).await?);
        second.raw("accounts").delete_one(doc! { "_id": 0 }).await?;
        stop();
        let outcomes = [
            balances(&accounts).await.map(drop),
            add(&accounts, 1, 1).await,
            first.raw("accounts").delete_one(doc! { "_id": 1 }).await.map(drop),
            second.commit().await,
        ];
        Ok(outcomes.map(Result::unwrap_err).map(|error| (error.kind(), error.is_transient())))
    }
    let (cluster, db) = start(Topology::ReplicaSet, "&serverSelectionTimeoutMS=2000").await?;
    let kit = TestDb::new();
    let simulated = errors(&kit, || {
        [Op::Read, Op::Write, Op::Commit]
            .into_iter()
            .for_each(|op| kit.inject(Fault::unreachable().only(op).chance(1.0)))
    });
    assert_eq!(simulated.await?, errors(&db, || drop(cluster)).await?);
    Ok(())
}

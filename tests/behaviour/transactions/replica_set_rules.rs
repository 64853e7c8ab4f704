//! What joins a transaction, and how one ends.

use std::{
    panic::AssertUnwindSafe,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use atomdoc::{Error, ReadConcern, ReadPreference, Result, bson::doc, prelude::*};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::Notify;

use super::{Account, Accounts, Held, add, balances, open_accounts, transfer, unblocked};
use crate::support::fails;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "receipts")]
struct Receipt {
    #[serde(rename = "_id")]
    #[document(auto_increment)]
    id: i64,
    #[document(unique)]
    reference: String,
}

/// An application's error, which keeps nothing of the library's.
#[derive(Debug, PartialEq)]
enum Refusal {
    Declined,
    Database,
}

impl From<Error> for Refusal {
    fn from(_: Error) -> Self {
        Self::Database
    }
}

/// Checks that account 0 is free and that nothing was committed.
async fn assert_rolled_back(accounts: &Accounts) -> Result<()> {
    unblocked(add(accounts, 0, 1)).await?;
    assert_eq!(balances(accounts).await?, [101, 100, 100, 100]);
    Ok(())
}

#[atomdoc::test]
async fn two_repositories_commit_or_roll_back_together(db: Database) -> Result<()> {
    let (accounts, receipts) = (open_accounts(&db).await?, db.repository::<Receipt>().await?);
    let pay = async |is_approved: bool| {
        db.transaction(async || {
            add(&accounts, 0, -30).await?;
            let receipt = receipts.create(NewReceipt { reference: "a".into() }).await?;
            assert_eq!(
                (balances(&accounts).await?[0], receipts.count(Filter::all()).await?),
                (70, 1)
            );
            if is_approved { Ok(receipt.id) } else { Err(Refusal::Declined) }
        })
        .await
    };
    assert_eq!(pay(false).await, Err(Refusal::Declined));
    assert_eq!((balances(&accounts).await?[0], receipts.count(Filter::all()).await?), (100, 0));
    // The first number was drawn outside the transaction, and is not given back.
    assert_eq!(pay(true).await, Ok(2));
    assert_eq!((balances(&accounts).await?[0], receipts.count(Filter::all()).await?), (70, 1));
    Ok(())
}

#[atomdoc::test]
async fn a_nested_transaction_joins(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let declined = db.transaction(async || {
        transfer(&accounts, 0, 1, 10).await?;
        assert_eq!(balances(&accounts).await?, [90, 110, 100, 100]);
        Err::<(), _>(Refusal::Declined)
    });
    assert_eq!(declined.await, Err(Refusal::Declined));
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn half_of_a_nested_transaction_never_commits(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let swallowing = db.transaction(async || {
        fails(transfer(&accounts, 0, 99, 10).await, ErrorKind::NotFound);
        Ok(())
    });
    fails(swallowing.await, ErrorKind::Transaction);
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn spawned_tasks_counters_and_index_creation_are_outside(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let declined = db.transaction(async || {
        add(&accounts, 0, 5).await?;
        let outside = accounts.clone();
        let spawned = tokio::spawn(async move {
            add(&outside, 1, 7).await?;
            balances(&outside).await
        });
        assert_eq!(spawned.await.unwrap()?, [100, 107, 100, 100]);
        db.counter("tickets").next().await?;
        db.repository::<Receipt>().await?;
        Err::<(), _>(Refusal::Declined)
    });
    assert_eq!(declined.await, Err(Refusal::Declined));
    assert_eq!(balances(&accounts).await?, [100, 107, 100, 100]);
    assert_eq!(db.counter("tickets").current().await?, 1);
    db.repository::<Receipt>().verify_only().await.map(drop)
}

#[atomdoc::test]
async fn a_repository_opened_inside_can_be_written_inside(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    db.transaction(async || {
        add(&accounts, 0, 5).await?;
        db.repository::<Receipt>().await?.create(NewReceipt { reference: "a".into() }).await
    })
    .await?;
    assert_eq!((balances(&accounts).await?[0], db.raw("receipts").count(doc! {}).await?), (105, 1));
    Ok(())
}

#[atomdoc::test]
async fn joined_calls_take_turns(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    db.transaction(async || {
        futures_util::future::try_join_all((0..20).map(|at| add(&accounts, at % 4, 1))).await
    })
    .await?;
    assert_eq!(balances(&accounts).await?, [105; 4]);
    Ok(())
}

#[atomdoc::test]
async fn a_call_that_is_no_longer_polled_holds_up_no_other(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let get = |id| accounts.get(Account::by_id(id)).required().into_future();
    let body = async || {
        let mut reads = stream::iter(0..4).map(get).buffered(3);
        while let Some(account) = reads.try_next().await? {
            add(&accounts, account.id, 1).await?;
        }
        let mut writes = stream::iter(0..4).map(|id| add(&accounts, id, 1)).buffer_unordered(3);
        while writes.try_next().await?.is_some() {
            accounts.count(Filter::all()).await?;
        }
        let mut parked = Vec::from_iter((0..1000).map(|at| Box::pin(get(at % 4))));
        parked.iter_mut().for_each(|read| _ = read.now_or_never());
        add(&accounts, 0, 1).await
    };
    unblocked(db.transaction(body)).await?;
    assert_eq!(balances(&accounts).await?, [103, 102, 102, 102]);
    Ok(())
}

#[atomdoc::test]
async fn the_error_of_a_parked_call_ends_it_without_a_rerun(db: Database) -> Result<()> {
    let (accounts, runs) = (open_accounts(&db).await?, AtomicU32::new(0));
    let outcome = db.transaction(async || {
        runs.fetch_add(1, SeqCst);
        let mut parked = accounts.insert_one(&Account { id: 1, balance: 0 }).into_future();
        assert!((&mut parked).now_or_never().is_none());
        add(&accounts, 0, 5).await
    });
    fails(unblocked(outcome).await, ErrorKind::DuplicateKey);
    assert_eq!(runs.into_inner(), 1);
    assert_rolled_back(&accounts).await
}

/// Waits inside a transaction for a write outside it, which waits for the transaction. `meanwhile`
/// is called once they do.
pub(super) async fn wait_for_itself(
    db: &Database,
    accounts: &Accounts,
    meanwhile: impl Fn(),
) -> Error {
    let outcome = db.transaction(async || {
        add(accounts, 0, 50).await?;
        let outside = accounts.clone();
        let write = tokio::spawn(async move { add(&outside, 0, 1).await });
        meanwhile();
        write.await.unwrap()
    });
    let error = unblocked(outcome).await.unwrap_err();
    assert!(error.to_string().contains("awaited a spawned task"), "{error}");
    let applied = async {
        while balances(accounts).await.unwrap()[0] == 100 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    unblocked(applied).await;
    assert_eq!(balances(accounts).await.unwrap()[0], 101);
    error
}

#[atomdoc::test]
async fn a_body_that_waits_for_itself_ends_at_the_timeout(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let hasty = db.timeout(Duration::from_secs(2));
    assert_eq!(wait_for_itself(&hasty, &accounts, || {}).await.kind(), ErrorKind::Timeout);
    Ok(())
}

#[tokio::test]
async fn a_body_that_outlives_its_transaction_in_memory_does_not_run_again() -> Result<()> {
    let db = atomdoc::testing::TestDb::new();
    let accounts = open_accounts(&db).await?;
    let error = wait_for_itself(&db, &accounts, || db.clock().advance(Duration::from_secs(60)));
    assert_eq!(error.await.kind(), ErrorKind::Transaction);
    Ok(())
}

#[atomdoc::test]
async fn closing_ends_open_transactions_and_later_calls(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let outcome = db.transaction(async || {
        add(&accounts, 0, 5).await?;
        db.close().await;
        Ok(())
    });
    fails(unblocked(outcome).await, ErrorKind::Connection);
    assert!(fails(balances(&accounts).await, ErrorKind::Connection).to_string().contains("closed"));
    db.close().await;
    Ok(())
}

#[atomdoc::test]
async fn a_read_concern_that_a_call_cannot_use_is_named(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let read = || accounts.get(Account::by_id(0)).read_concern(ReadConcern::Linearizable);
    let strict = db.clone().read_concern(ReadConcern::Linearizable);
    for outcome in [
        strict.transaction(async || accounts.get(Account::by_id(0)).await).await,
        read().read_preference(ReadPreference::Nearest).await,
    ] {
        assert!(fails(outcome, ErrorKind::InvalidInput).to_string().contains("`Linearizable`"));
    }
    assert!(read().await?.is_some());
    Ok(())
}

#[atomdoc::test]
async fn a_stream_serves_inside_and_fails_once_it_escapes(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let mut escaped = db
        .transaction(async || {
            let mut all = accounts.find(Filter::all()).stream().await?;
            while let Some(account) = all.try_next().await? {
                add(&accounts, account.id, 1).await?;
            }
            accounts.find(Filter::all()).stream().await
        })
        .await?;
    assert_eq!(balances(&accounts).await?, [101; 4]);
    fails(escaped.try_next().await, ErrorKind::Transaction);
    Ok(())
}

#[atomdoc::test]
async fn a_swallowed_server_error_ends_it_without_a_rerun(db: Database) -> Result<()> {
    let (accounts, runs) = (open_accounts(&db).await?, AtomicU32::new(0));
    let swallowing = db.transaction(async || {
        runs.fetch_add(1, SeqCst);
        add(&accounts, 0, 5).await?;
        _ = accounts.insert_one(&Account { id: 1, balance: 0 }).await;
        fails(add(&accounts, 2, 5).await, ErrorKind::DuplicateKey);
        Ok(())
    });
    assert_eq!(fails(swallowing.await, ErrorKind::DuplicateKey).index(), Some("_id_"));
    assert_eq!(runs.into_inner(), 1);
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn a_failed_precondition_can_be_handled(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    db.transaction(async || {
        let overdraw = Account::update().dec(Account::BALANCE, 500);
        fails(
            accounts.update_one(Account::by_id(0), overdraw).await,
            ErrorKind::PreconditionFailed,
        );
        add(&accounts, 1, 5).await
    })
    .await?;
    assert_eq!(balances(&accounts).await?, [100, 105, 100, 100]);
    Ok(())
}

#[atomdoc::test]
async fn half_of_a_bulk_write_never_commits(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let take = |amount: i64| Account::update().dec(Account::BALANCE, amount);
    let swallowing = db.transaction(async || {
        let both = accounts.bulk().update_one(Account::by_id(0), take(5));
        assert!(!both.update_one(Account::by_id(1), take(500)).await.unwrap_err().is_partial());
        Ok(())
    });
    fails(swallowing.await, ErrorKind::PreconditionFailed);
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn a_conflict_reruns_the_body_whatever_it_made_of_the_error(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    for swallows in [false, true] {
        let runs = AtomicU32::new(0);
        let outcome = db.transaction(async || {
            balances(&accounts).await?;
            if runs.fetch_add(1, SeqCst) == 0 {
                let outside = accounts.clone();
                tokio::spawn(async move { add(&outside, 0, 1).await }).await.unwrap()?;
            }
            add(&accounts, 0, 10).await.or(if swallows { Ok(()) } else { Err(Refusal::Declined) })
        });
        assert_eq!(outcome.await, Ok(()));
        assert_eq!(runs.into_inner(), 2);
    }
    assert_eq!(balances(&accounts).await?[0], 122);
    Ok(())
}

#[atomdoc::test]
async fn reruns_end_at_the_timeout(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let held = Held::begin(&db).await?;
    held.raw("accounts").delete_one(doc! { "_id": 0 }).await?;
    let hasty = db.clone().timeout(Duration::from_millis(300));
    let outcome = unblocked(hasty.transaction(async || add(&accounts, 0, 5).await)).await;
    // The time may run out during a pause, or before one.
    assert!(matches!(outcome.unwrap_err().kind(), ErrorKind::WriteConflict | ErrorKind::Timeout));
    held.abort().await?;
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn an_error_frees_the_documents_before_it_returns(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    fails(transfer(&accounts, 0, 99, 10).await, ErrorKind::NotFound);
    let next = Held::begin(&db).await?;
    next.raw("accounts").delete_one(doc! { "_id": 0 }).await?;
    next.abort().await?;
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn a_panic_rolls_back(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let panicking = db.transaction::<(), Error>(async || {
        add(&accounts, 0, 5).await?;
        panic!("in the body");
    });
    assert!(AssertUnwindSafe(panicking).catch_unwind().await.is_err());
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn a_dropped_future_rolls_back_though_a_stream_escaped(db: Database) -> Result<()> {
    let (accounts, has_written) = (open_accounts(&db).await?, Notify::new());
    let escaped = std::sync::Mutex::new(None);
    let endless = db.transaction::<(), Error>(async || {
        add(&accounts, 0, 5).await?;
        let stream = accounts.find(Filter::all()).stream().await?;
        *escaped.lock().unwrap() = Some(stream);
        has_written.notify_one();
        std::future::pending().await
    });
    tokio::select! {
        ended = endless => panic!("{ended:?}"),
        () = has_written.notified() => {}
    }
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn a_write_that_the_body_drops_is_never_committed(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let outcome = db.transaction(async || {
        // On a busy machine the reply can be there before the first poll ends.
        while let Some(finished) = add(&accounts, 0, 5).now_or_never() {
            finished?;
        }
        Ok(())
    });
    fails(outcome.await, ErrorKind::Transaction);
    assert_rolled_back(&accounts).await
}

#[atomdoc::test]
async fn another_client_does_not_join(db: Database) -> Result<()> {
    let other = open_accounts(&atomdoc::connect("memory://").await?).await?;
    let accounts = open_accounts(&db).await?;
    let declined = db.transaction(async || {
        add(&other, 0, 1).await?;
        let inner = other.database().transaction(async || {
            add(&accounts, 0, 5).await?;
            add(&other, 1, 2).await
        });
        inner.await?;
        Err::<(), _>(Refusal::Declined)
    });
    assert_eq!(declined.await, Err(Refusal::Declined));
    assert_eq!(balances(&other).await?, [101, 102, 100, 100]);
    assert_rolled_back(&accounts).await
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs a server"]
async fn two_databases_of_one_client_join() -> Result<()> {
    use atomdoc::Driver;
    let db = atomdoc::testing::server_database().await?;
    let name = format!("{}_b", db.name());
    let sibling = atomdoc::from_driver(db.driver().unwrap().client().database(&name));
    let (here, there) = (open_accounts(&db).await?, open_accounts(&sibling).await?);
    let mut seen = Vec::new();
    for outcome in [Err(()), Ok(())] {
        let body = async || {
            add(&here, 0, -5).await?;
            add(&there, 0, 5).await?;
            outcome.map_err(|()| Refusal::Declined)
        };
        let committed = db.transaction(body).await.is_ok();
        seen.push((committed, balances(&here).await?[0], balances(&there).await?[0]));
    }
    tokio::try_join!(db.drop_database(), sibling.drop_database())?;
    assert_eq!(seen, [(false, 100, 100), (true, 95, 105)]);
    Ok(())
}

#[atomdoc::test]
async fn it_runs_in_a_send_handler_with_borrowed_captures(db: Database) -> Result<()> {
    async fn handler(
        db: &Database,
        accounts: &Accounts,
        payees: &[i32],
        memo: &str,
    ) -> Result<usize> {
        db.transaction(async || {
            for payee in payees {
                transfer(accounts, 0, *payee, 10).await?;
            }
            Ok(memo.len())
        })
        .await
    }
    let accounts = open_accounts(&db).await?;
    let (theirs, memo) = (accounts.clone(), String::from("rent"));
    let spawned = tokio::spawn(async move { handler(&db, &theirs, &[1, 2], &memo).await });
    assert_eq!(spawned.await.unwrap()?, 4);
    assert_eq!(balances(&accounts).await?, [80, 110, 110, 100]);
    Ok(())
}

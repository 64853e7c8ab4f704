//! Deployments that a test starts for itself.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use atomdoc::{Result, prelude::*};
use atomdoc_servers::{Cluster, Topology};

use crate::support::{fails, in_parallel};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "ledgers", invariant(not_negative = Self::AMOUNT.gte(0)))]
struct Ledger {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    name: String,
    #[document(inc)]
    amount: i64,
}

fn add(amount: i64) -> Update<Ledger> {
    Ledger::update().inc(Ledger::AMOUNT, amount).dynamic()
}

#[tokio::test]
#[ignore = "needs a server"]
async fn own_server_takes_a_user_who_may_only_read_and_write() -> Result<()> {
    let cluster = Cluster::with_user("ada", "p@ss/hunter2", "shop");
    let url = |password, name| {
        format!("mongodb://ada:{password}@{}/{name}?authSource=admin", cluster.hosts())
    };
    let db = atomdoc::connect(&url("p%40ss%2Fhunter2", "shop")).await?;
    let ledgers = db.repository::<Ledger>().await?;
    assert_eq!(
        ledgers
            .find_one_and_upsert(Ledger::by_name("a"), add(db.counter("n").next().await?))
            .await?
            .amount,
        1
    );
    fails(ledgers.update_one(Ledger::by_name("a"), add(-2)).await, ErrorKind::Invariant);

    let elsewhere = atomdoc::connect(&url("p%40ss%2Fhunter2", "other")).await?;
    fails(elsewhere.repository::<Ledger>().await, ErrorKind::Authentication);
    let wrong = fails(atomdoc::connect(&url("hunter3", "shop")).await, ErrorKind::Authentication);
    assert!(!format!("{wrong} {wrong:?}").contains("hunter"), "{wrong}");
    Ok(())
}

/// What one task was told about its writes.
#[derive(Default)]
struct Told {
    acknowledged: BTreeSet<i64>,
    doubtful: BTreeSet<i64>,
    refused: usize,
    longest_wait: Duration,
}

const KINDS: [&str; 5] = ["upserts", "once upserts", "counter draws", "inserts", "transfers"];
const ACCOUNTS: usize = 4;

/// Makes the `turn`-th write of a task. A counter draw gives its number, and the others `turn`.
async fn write(ledgers: &Repository<Ledger>, task: usize, turn: i64) -> Result<i64> {
    let (db, own) = (ledgers.database(), || Ledger::by_name(format!("task {task}")));
    let mark = || {
        ledgers.insert_one(&Ledger {
            id: ObjectId::new(),
            name: format!("mark {task} {turn}"),
            amount: turn,
        })
    };
    let account =
        |offset| Ledger::by_name(format!("account {}", (task + turn as usize + offset) % ACCOUNTS));
    match KINDS[task % KINDS.len()] {
        "upserts" => _ = ledgers.upsert(own(), add(1)).await?,
        "once upserts" => {
            // Sent until it is acknowledged, and then once more, as a nervous client would.
            while ledgers.upsert(own(), add(1)).once(turn).await.is_err() {}
            let repeat = ledgers.upsert(own(), add(1)).once(turn).await;
            assert!(repeat.map_or(true, |repeat| repeat.already_applied));
        }
        "counter draws" => return db.counter("n").next().await,
        "inserts" => _ = mark().await?,
        _ => {
            db.transaction(async || {
                ledgers.update_one(account(0), Ledger::update().dec(Ledger::AMOUNT, 1)).await?;
                ledgers.update_one(account(1), add(1)).await?;
                mark().await.map(drop)
            })
            .await?;
        }
    }
    Ok(turn)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn own_server_failover_loses_no_acknowledged_write() -> Result<()> {
    const OPENING_BALANCE: i64 = 1_000_000;
    const WRITES_BEFORE_AND_AFTER: u64 = 3_000;
    let mut cluster = Cluster::start(Topology::ThreeNodes);
    let ledgers = atomdoc::connect(&cluster.url("failover")).await?.repository::<Ledger>().await?;
    for account in 0..ACCOUNTS {
        ledgers.upsert(Ledger::by_name(format!("account {account}")), add(OPENING_BALANCE)).await?;
    }

    let (stop, finished) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)));
    let load = in_parallel(8 * KINDS.len(), |task| {
        let (ledgers, stop, finished) = (ledgers.clone(), stop.clone(), finished.clone());
        async move {
            let mut told = Told::default();
            for turn in (0..).take_while(|_| !stop.load(Relaxed)) {
                let started = Instant::now();
                match write(&ledgers, task, turn).await {
                    Ok(value) => {
                        assert!(told.acknowledged.insert(value), "{value} was issued twice")
                    }
                    Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                        told.doubtful.extend([turn])
                    }
                    Err(_) => told.refused += 1,
                }
                told.longest_wait = told.longest_wait.max(started.elapsed());
                finished.fetch_add(1, Relaxed);
            }
            told
        }
    });
    let disturb = async {
        let until_finished = async |count| {
            let deadline = Instant::now() + Duration::from_secs(180);
            while finished.load(Relaxed) < count {
                assert!(Instant::now() < deadline, "the load has stalled");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        until_finished(WRITES_BEFORE_AND_AFTER).await;
        tokio::task::block_in_place(|| cluster.kill_primary());
        until_finished(finished.load(Relaxed) + WRITES_BEFORE_AND_AFTER).await;
        stop.store(true, Relaxed);
    };
    let (told, ()) = tokio::join!(load, disturb);

    let mut numbers = BTreeSet::new();
    for (task, told) in told.iter().enumerate() {
        let (sure, doubtful) = (&told.acknowledged, &told.doubtful);
        match KINDS[task % KINDS.len()] {
            "counter draws" => assert!(
                sure.iter().all(|number| numbers.insert(*number)),
                "a number was issued twice"
            ),
            "inserts" | "transfers" => {
                let marks = ledgers
                    .distinct(Ledger::AMOUNT, Ledger::NAME.starts_with(format!("mark {task} ")))
                    .await?;
                let marks = BTreeSet::from_iter(marks);
                assert!(sure.is_subset(&marks), "task {task} lost an acknowledged write");
                assert!(
                    (&marks - sure).is_subset(doubtful),
                    "task {task} had a refused write applied"
                );
            }
            _ => {
                let applied =
                    ledgers.get(Ledger::by_name(format!("task {task}"))).required().await?.amount
                        as usize;
                assert!(
                    (sure.len()..=sure.len() + doubtful.len()).contains(&applied),
                    "task {task}: {applied}"
                );
            }
        }
    }
    assert!(ledgers.database().counter("n").current().await? >= *numbers.last().unwrap());
    let accounts = ledgers.find(Ledger::NAME.starts_with("account")).await?;
    assert_eq!(
        accounts.iter().map(|account| account.amount).sum::<i64>(),
        OPENING_BALANCE * ACCOUNTS as i64
    );
    for (at, kind) in KINDS.iter().enumerate() {
        let total = |count: fn(&Told) -> usize| {
            told.iter().skip(at).step_by(KINDS.len()).map(count).sum::<usize>()
        };
        let (sure, doubtful) =
            (total(|told| told.acknowledged.len()), total(|told| told.doubtful.len()));
        println!(
            "{kind}: {sure} acknowledged, {doubtful} outcome unknown, {} refused",
            total(|told| told.refused)
        );
    }
    println!("longest wait: {:.1?}", told.iter().map(|told| told.longest_wait).max().unwrap());
    Ok(())
}

//! Everything at once, for a long time, on three members whose primary keeps stepping down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicI32, AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use atomdoc::{Change, Error, Result, bson::doc, prelude::*};
use atomdoc_servers::{Cluster, Topology};
use futures_util::{FutureExt, future::try_join_all};
use tokio::time::{sleep, timeout};

use super::{Note, note, view, views};

const TIMEOUT: Duration = Duration::from_secs(10);

/// How late a busy machine may wake a call whose time is up.
const SLACK: Duration = Duration::from_secs(1);

const WRITERS: i32 = 200;
const WATCHERS: i32 = 100;

/// The documents that transactions and writers fight over.
const HOT: i32 = 4;

/// Inserted documents have ids from here on. The watchers share them out by their remainder.
const FIRST_NEW: i32 = 1000;

/// What callers were told, and how long that took.
#[derive(Default)]
struct Record {
    /// For each document, the increments that were acknowledged and those that are in doubt.
    increments: BTreeMap<i32, (i64, i64)>,
    /// For each insert, whether it was applied, if that is known.
    inserts: BTreeMap<i32, Option<bool>>,
    draws: Vec<i64>,
    outcomes: BTreeMap<String, u64>,
    longest: Duration,
}

struct Soak {
    notes: Repository<Note>,
    record: Mutex<Record>,
    next_id: AtomicI32,
    is_over: AtomicBool,
    reopened: AtomicI64,
}

/// Whether a write was applied, if its outcome says.
fn is_applied<T>(outcome: &Result<T>) -> Option<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => None,
        outcome => Some(outcome.is_ok()),
    }
}

impl Soak {
    async fn timed<T>(&self, name: &str, call: impl IntoFuture<Output = Result<T>>) -> Result<T> {
        let start = Instant::now();
        let outcome = call.await;
        let kind = outcome.as_ref().map_or_else(|it| format!("{:?}", it.kind()), |_| "Ok".into());
        let mut record = self.record.lock().unwrap();
        record.longest = record.longest.max(start.elapsed());
        *record.outcomes.entry(format!("{name} {kind}")).or_default() += 1;
        outcome
    }

    fn note_increment(&self, id: i32, is_applied: Option<bool>) {
        let mut record = self.record.lock().unwrap();
        let (acknowledged, in_doubt) = record.increments.entry(id).or_default();
        *acknowledged += i64::from(is_applied == Some(true));
        *in_doubt += i64::from(is_applied.is_none());
    }

    async fn write(&self, writer: i32, random: &mut fastrand::Rng) {
        let (notes, own) = (&self.notes, HOT + writer);
        match random.u8(..10) {
            0..4 => {
                let id = if random.bool() { random.i32(0..HOT) } else { own };
                let outcome = self.timed("update", notes.update_one(Note::by_id(id), view())).await;
                self.note_increment(id, is_applied(&outcome));
            }
            4..6 => {
                let id = self.next_id.fetch_add(1, Relaxed);
                let outcome = self.timed("insert", notes.insert_one(&note(id))).await;
                self.record.lock().unwrap().inserts.insert(id, is_applied(&outcome));
            }
            6 => {
                let drawn = self.timed("draw", notes.database().counter("n").next()).await;
                self.record.lock().unwrap().draws.extend(drawn);
            }
            7 => _ = self.timed("get", views(notes, own)).await,
            8 => {
                let dropped =
                    timeout(Duration::from_millis(1), notes.update_one(Note::by_id(own), view()));
                self.note_increment(own, dropped.await.ok().and_then(|it| is_applied(&it)));
            }
            _ => {
                let mut parked = notes.update_one(Note::by_id(own), view()).into_future();
                let early = (&mut parked).now_or_never();
                sleep(Duration::from_secs(1)).await;
                let outcome = if let Some(early) = early { early } else { parked.await };
                self.note_increment(own, is_applied(&outcome));
            }
        }
    }

    /// Increments a hot document and one that only this task's transactions write.
    async fn transact(&self, task: i32, random: &mut fastrand::Rng) {
        let ids = [random.i32(0..HOT), HOT + WRITERS + task];
        let hold = Duration::from_millis(if random.u8(..50) == 0 { 1500 } else { 2 });
        let body = async || {
            for id in ids {
                self.notes.update_one(Note::by_id(id), view()).await?;
            }
            sleep(hold).await;
            Ok::<_, Error>(())
        };
        let transaction = self.timed("transaction", self.notes.database().transaction(body));
        let patience = if random.u8(..10) == 0 { Duration::from_millis(3) } else { Duration::MAX };
        let applied = timeout(patience, transaction).await.ok().and_then(|it| is_applied(&it));
        ids.into_iter().for_each(|id| self.note_increment(id, applied));
    }

    /// Follows one share of the inserts, as the manual says to, up to the document `-1`.
    async fn watch(&self, share: i32, opened: tokio::sync::mpsc::Sender<()>) -> Vec<i32> {
        let of_share =
            Filter::raw(doc! { "_id": { "$mod": [WATCHERS, share], "$gte": FIRST_NEW } });
        let watch = || self.notes.watch(of_share.clone() | Note::ID.eq(-1));
        let (mut changes, mut seen) = (watch().await.unwrap(), Vec::new());
        drop(opened);
        loop {
            match changes.try_next().await.map(|event| event.unwrap().change) {
                Ok(Change::Inserted(Note { id: -1, .. })) => return seen,
                Ok(Change::Inserted(Note { id, .. })) => seen.push(id),
                Ok(other) => panic!("{other:?}"),
                Err(_) => loop {
                    self.reopened.fetch_add(1, Relaxed);
                    if let Ok(again) = watch().resume_after(changes.resume_token().cloned()).await {
                        break changes = again;
                    }
                },
            }
        }
    }
}

/// Steps the primary down every 20 seconds, and loses some replies in between.
fn disturb(cluster: &Cluster, length: Duration) -> u32 {
    let (start, mut step_downs) = (Instant::now(), 0);
    while start.elapsed() < length {
        for _ in 0..4 {
            std::thread::sleep(Duration::from_secs(4));
            cluster.fail_point("onPrimaryTransactionalWrite", doc! { "times": 3 }, doc! {});
        }
        std::thread::sleep(Duration::from_secs(4));
        cluster.fail_point("onPrimaryTransactionalWrite", "off", doc! {});
        cluster
            .admin(doc! { "replSetStepDown": 15, "secondaryCatchUpPeriodSecs": 10, "force": true });
        step_downs += 1;
    }
    step_downs
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn every_outcome_and_event_is_right() -> Result<()> {
    let seconds = std::env::var("SOAK_SECONDS").map_or(600, |it| it.parse().unwrap());
    let cluster = Arc::new(Cluster::start(Topology::ThreeNodes));
    let db = atomdoc::connect(&cluster.url("soak")).await?.timeout(TIMEOUT);
    let notes = db.repository::<Note>().await?;
    notes.insert_many((0..FIRST_NEW).map(note)).await?;
    let (record, is_over, reopened) = Default::default();
    let soak = Arc::new(Soak { notes, record, next_id: FIRST_NEW.into(), is_over, reopened });

    let (opening, mut opened) = tokio::sync::mpsc::channel(1);
    let watchers = Vec::from_iter((0..WATCHERS).map(|share| {
        let (soak, opening) = (soak.clone(), opening.clone());
        tokio::spawn(async move { soak.watch(share, opening).await })
    }));
    drop(opening);
    opened.recv().await;
    let workers = Vec::from_iter((0..WRITERS + 8).map(|task| {
        let (soak, mut random) = (soak.clone(), fastrand::Rng::with_seed(task as u64));
        tokio::spawn(async move {
            while !soak.is_over.load(Relaxed) {
                match task {
                    ..WRITERS => soak.write(task, &mut random).await,
                    _ => soak.transact(task - WRITERS, &mut random).await,
                }
                sleep(Duration::from_millis(random.u64(..if task < WRITERS { 1000 } else { 50 })))
                    .await;
            }
        })
    }));
    let disturbed = cluster.clone();
    let disturbing = move || disturb(&disturbed, Duration::from_secs(seconds));
    let step_downs = tokio::task::spawn_blocking(disturbing).await.unwrap();
    soak.is_over.store(true, Relaxed);
    try_join_all(workers).await.unwrap();
    // Writes that were given up on may still land.
    sleep(Duration::from_secs(20)).await;
    soak.notes.insert_one(&note(-1)).await?;
    let seen = timeout(Duration::from_secs(300), try_join_all(watchers)).await.unwrap().unwrap();

    let stored = soak.notes.find(Note::ID.gte(0)).await?;
    let stored = BTreeMap::from_iter(stored.into_iter().map(|note| (note.id, note.views)));
    let mut record = soak.record.lock().unwrap();
    let mut events = seen.concat();
    println!("{step_downs} step-downs; longest call {:?}; {:#?}", record.longest, record.outcomes);
    println!("{} events; {} streams reopened", events.len(), soak.reopened.load(Relaxed));
    assert!(record.longest < TIMEOUT + SLACK);
    for (id, (acknowledged, in_doubt)) in &record.increments {
        assert!((*acknowledged..=acknowledged + in_doubt).contains(&stored[id]), "document {id}");
    }
    for (id, is_applied) in &record.inserts {
        assert!(is_applied.is_none_or(|it| it == stored.contains_key(id)), "insert {id}");
    }
    let draws = std::mem::take(&mut record.draws);
    assert_eq!(BTreeSet::from_iter(&draws).len(), draws.len(), "a number was drawn twice");
    events.sort_unstable();
    assert!(events.iter().eq(stored.range(FIRST_NEW..).map(|(id, _)| id)), "events differ");
    Ok(())
}

//! Enums, generics, patches, decimals and UUIDs, each beside the nearest call without them.

use atomdoc::prelude::*;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{
    Result,
    backends::{filled, on_each},
    race::{Bench, Work, scatter, work},
};

#[derive(Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum State {
    Waiting { due: i64 },
    Running { due: i64, worker: String },
}

#[derive(Serialize, Deserialize, Embedded)]
enum External {
    Waiting { due: i64 },
    Running { due: i64 },
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "plain", index(due))]
struct Plain {
    #[serde(rename = "_id")]
    id: i64,
    due: i64,
    note: String,
    #[document(inc)]
    cents: i64,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "jobs", index(Self::STATE.dot(State::DUE)))]
struct Job<P> {
    #[serde(rename = "_id")]
    id: i64,
    state: State,
    note: String,
    payload: P,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
struct Account {
    #[serde(rename = "_id", with = "atomdoc::uuid")]
    id: Uuid,
    note: String,
    #[serde(with = "atomdoc::decimal")]
    #[document(inc)]
    balance: Decimal,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "events")]
#[serde(tag = "kind")]
enum Event {
    Click {
        #[serde(rename = "_id")]
        id: i64,
        note: String,
        #[document(inc)]
        count: i64,
    },
    View {
        #[serde(rename = "_id")]
        id: i64,
    },
}

#[derive(Patch)]
#[patch(of = Plain)]
struct Edit {
    note: Option<String>,
}

#[derive(Deserialize, Embedded)]
struct Total {
    #[serde(with = "atomdoc::decimal")]
    #[expect(dead_code, reason = "it is only fetched")]
    sum: Decimal,
}

type Queued = Job<External>;

pub fn run(bench: &Bench) -> Result<()> {
    on_each(bench, &[("1,000", 1_000), ("100,000", 100_000)], calls)
}

fn uuid(number: i64) -> Uuid {
    Uuid::from_u128(number as u128)
}

async fn calls(db: &Database, count: i64) -> Result<Vec<(&'static str, Work)>> {
    let plain =
        filled(db, count, |id| Plain { id, due: id, note: "note".into(), cents: 0 }).await?;
    let job = |id| Job {
        id,
        state: State::Waiting { due: id },
        note: "note".into(),
        payload: External::Running { due: id },
    };
    let jobs = filled(db, count, job).await?;
    let accounts = filled(db, count, |id| Account {
        id: uuid(id),
        note: "note".into(),
        balance: Decimal::ONE,
    })
    .await?;
    let events = filled(db, count, |id| Event::Click { id, note: "note".into(), count: 0 }).await?;
    let (any, due) = (move |number| scatter(number, count), Queued::STATE.dot(State::DUE));
    let click = || Event::update().inc(Event::COUNT, 1).set_on_insert(Event::NOTE, "new");
    Ok(vec![
        ("get: plain", work!(|n| plain.get(Plain::by_id(any(n))).required().await?)),
        ("get: generic, with two enums", work!(|n| jobs.get(Job::by_id(any(n))).required().await?)),
        ("get: an enum", work!(|n| events.get(Event::by_id(any(n))).required().await?)),
        (
            "get: a UUID and a decimal",
            work!(|n| accounts.get(Account::by_id(uuid(any(n)))).required().await?),
        ),
        (
            "first 10: plain",
            work!(|n| plain.find(Plain::DUE.gte(any(n))).sort(Plain::DUE.asc()).limit(10).await?),
        ),
        (
            "first 10: by a variant's field",
            work!(|n| jobs.find(due.gte(any(n))).sort(due.asc()).limit(10).await?),
        ),
        (
            "set: plain",
            work!(|n| plain
                .update_one(Plain::by_id(any(n)), Plain::update().set(Plain::NOTE, n.to_string()))
                .await?),
        ),
        (
            "set: by a patch",
            work!(|n| {
                let update = Plain::update().patch(&Edit { note: Some(n.to_string()) });
                plain.update_one(Plain::by_id(any(n)), update).await?
            }),
        ),
        (
            "set: a step of a state machine",
            work!(|n| {
                let next = Queued::update().set(Queued::STATE, State::Waiting { due: n });
                jobs.update_one(Job::by_id(any(n)), next)
                    .only_if(Queued::STATE.is(State::WAITING))
                    .await?
            }),
        ),
        (
            "set: a variant's field",
            work!(|n| jobs.update_one(Job::by_id(any(n)), Queued::update().set(due, n)).await?),
        ),
        (
            "set: the same, tagged externally",
            work!(|n| {
                let update = Queued::update().set(Queued::PAYLOAD.dot(External::DUE), n);
                jobs.update_one(Job::by_id(any(n)), update).await?
            }),
        ),
        (
            "inc: plain",
            work!(|n| plain
                .update_one(Plain::by_id(any(n)), Plain::update().inc(Plain::CENTS, 1))
                .await?),
        ),
        (
            "inc: a decimal",
            work!(|n| {
                let update = Account::update().inc(Account::BALANCE, Decimal::new(5, 2));
                accounts.update_one(Account::by_id(uuid(any(n))), update).await?
            }),
        ),
        ("upsert: a variant", work!(|n| events.upsert(Event::by_id(any(n)), click()).await?)),
        (
            "sum of 1,000 decimals",
            work!(|_| {
                let group = Group::new().sum(Total::SUM, Account::BALANCE);
                accounts.aggregate(Account::ID.lt(uuid(1_000))).group(group).await?
            }),
        ),
    ])
}

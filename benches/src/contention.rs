//! Many tasks that change the same few documents, beside the plain driver.

use std::time::Duration;

use atomdoc::{
    bson::{Document as Untyped, doc},
    mongodb::driver::{self, Collection},
    prelude::*,
};

use crate::{
    Result,
    race::{Bench, Work, leak, race, row, scatter, versus, work},
    server::Server,
};

const ACCOUNTS: i64 = 900;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
struct Account {
    #[serde(rename = "_id")]
    id: i64,
    note: String,
    #[document(inc)]
    balance: i64,
    #[document(version)]
    version: i64,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "hits")]
struct Hits {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    day: String,
    #[document(inc)]
    count: i32,
    #[document(updated_at)]
    updated_at: DateTime,
}

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?;
    let (ours, default_pool, large_pool) = bench.runtime.block_on(async {
        let driver = async |pool_size| {
            let database = server.database(pool_size).await?;
            fill(&atomdoc::from_driver(database.clone())).await?;
            Result::Ok(through_driver(leak(database)))
        };
        let ours = through_atomdoc(leak(server.atomdoc().await?)).await?;
        Result::Ok((ours, driver(None).await?, driver(Some(64)).await?))
    })?;
    row("time for each call", &[&"atomdoc", &"driver", &"speed"]);
    for (at, (name, tasks, work)) in ours.into_iter().enumerate().filter(|it| bench.wants(it.1.0)) {
        let works = [work, default_pool[at], large_pool[at]];
        let round = |at: usize, _| bench.sustain(works[at], tasks, Duration::from_millis(400));
        let [ours, default, large] = race(7, round)?;
        let theirs = if large.median() < default.median() { large } else { default };
        versus(&format!("{name}, {tasks} tasks"), &ours, &theirs);
    }
    Ok(())
}

async fn fill(db: &Database) -> Result<(Repository<Account>, Repository<Hits>)> {
    let accounts = db.repository::<Account>().await?;
    let account = |id| Account { id, note: String::new(), balance: 1 << 40, version: 1 };
    accounts.insert_many((0..ACCOUNTS).map(account)).await?;
    Ok((accounts, db.repository::<Hits>().await?))
}

fn day(number: i64) -> String {
    format!("2027-01-0{}", 1 + scatter(number, 4))
}

/// Two different accounts of eight.
fn parties(number: i64) -> (i64, i64) {
    let from = scatter(number, 8);
    (from, (from + 1 + scatter(!number, 7)) % 8)
}

async fn through_atomdoc(db: &'static Database) -> Result<Vec<(&'static str, usize, Work)>> {
    let (accounts, hits) = leak(fill(db).await?);
    let deposit = || Account::update().inc(Account::BALANCE, 1);
    let inc = |among| {
        work!(|n| accounts.update_one(Account::by_id(scatter(n, among)), deposit()).await?)
    };
    let count =
        work!(|n| hits.upsert(Hits::by_day(day(n)), Hits::update().inc(Hits::COUNT, 1)).await?);
    let modify = work!(|n| {
        accounts.modify(Account::by_id(scatter(n, 2)), |it| it.note = n.to_string()).await?
    });
    let transfer = work!(|n| {
        let (from, to) = parties(n);
        db.transaction(async move || {
            let withdrawal = Account::update().dec(Account::BALANCE, 1);
            accounts.update_one(Account::by_id(from), withdrawal).await?;
            accounts.update_one(Account::by_id(to), deposit()).await
        })
        .await?
    });
    let set = work!(|n| {
        let note = Account::update().set(Account::NOTE, n.to_string());
        accounts.update_one(Account::by_id(scatter(n, ACCOUNTS)), note).await?
    });
    Ok(vec![
        ("inc 4 documents", 64, inc(4)),
        ("upsert 4 documents", 64, count),
        ("modify 2 documents", 32, modify),
        ("transfer among 8", 32, transfer),
        ("inc 900 documents", 64, inc(ACCOUNTS)),
        ("set 900 documents", 64, set),
    ])
}

fn through_driver(db: &'static driver::Database) -> Vec<Work> {
    let accounts: &Collection<Account> = leak(db.collection(Account::COLLECTION));
    let hits: &Collection<Untyped> = leak(db.collection(Hits::COLLECTION));
    let add = |amount: i64| doc! { "$inc": { "balance": amount, "version": 1_i64 } };
    let note = |n: i64| doc! { "$set": { "note": n.to_string() }, "$inc": { "version": 1_i64 } };
    let inc =
        |among| work!(|n| accounts.update_one(doc! { "_id": scatter(n, among) }, add(1)).await?);
    let count = work!(|n| {
        let hit = doc! { "$inc": { "count": 1 }, "$set": { "updated_at": DateTime::now() } };
        hits.update_one(doc! { "day": day(n) }, hit).upsert(true).await?
    });
    let modify = work!(|n| loop {
        let read = accounts.find_one(doc! { "_id": scatter(n, 2) }).await?.ok_or("no account")?;
        let unchanged = doc! { "_id": read.id, "version": read.version };
        if accounts.update_one(unchanged, note(n)).await?.matched_count == 1 {
            break read;
        }
    });
    let transfer = work!(|n| {
        let ((from, to), mut session) = (parties(n), db.client().start_session().await?);
        let transaction = session.start_transaction().and_run((), move |session, ()| {
            Box::pin(async move {
                let covered = doc! { "_id": from, "balance": { "$gte": 1 } };
                accounts.update_one(covered, add(-1)).session(&mut *session).await?;
                accounts.update_one(doc! { "_id": to }, add(1)).session(session).await
            })
        });
        transaction.await?
    });
    let set = work!(|n| accounts.update_one(doc! { "_id": scatter(n, ACCOUNTS) }, note(n)).await?);
    vec![inc(4), count, modify, transfer, inc(ACCOUNTS), set]
}

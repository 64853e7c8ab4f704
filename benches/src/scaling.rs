//! Indexed calls in memory, at 100,000 and at 1,000,000 documents.

use std::time::Duration;

use atomdoc::prelude::*;

use crate::{
    Result,
    race::{Bench, Work, leak, race, row, scatter, work},
    user::email,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "jobs", index(queue, queued_at))]
struct Job {
    #[serde(rename = "_id")]
    id: i64,
    #[document(unique)]
    recipient: String,
    queue: String,
    queued_at: i64,
    #[document(inc)]
    attempts: i64,
}

fn job(id: i64, queue: &str) -> Job {
    Job { id, recipient: email(id), queue: queue.to_owned(), queued_at: id, attempts: 0 }
}

pub fn run(bench: &Bench) -> Result<()> {
    row("", &[&"100,000", &"1,000,000", &"growth"]);
    let small = bench.runtime.block_on(calls(100_000))?;
    let large = bench.runtime.block_on(calls(1_000_000))?;
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        if bench.wants(name) {
            let round = |at, _| bench.sustain([small, large][at], 1, Duration::from_millis(50));
            let [small, large] = race(11, round)?;
            row(name, &[&small, &large, &format!("{:.2}x", small.speed_over(&large))]);
        }
    }
    Ok(())
}

/// The last call replaces the jobs that the others look for.
async fn calls(size: i64) -> Result<Vec<(&'static str, Work)>> {
    let db = leak(atomdoc::connect("memory://").await?);
    let jobs = leak(db.repository::<Job>().await?);
    jobs.insert_many((0..size).map(|id| job(id, "mail"))).await?;
    let any = move |number| scatter(number, size);
    let retry = || Job::update().inc(Job::ATTEMPTS, 1);
    Ok(vec![
        ("get by id", work!(|n| jobs.get(Job::by_id(any(n))).required().await?)),
        (
            "get by unique key",
            work!(|n| jobs.get(Job::by_recipient(email(any(n)))).required().await?),
        ),
        (
            "range of 10",
            work!(|n| {
                let later = Job::QUEUE.eq("mail") & Job::QUEUED_AT.gte(any(n));
                jobs.find(later).sort(Job::QUEUED_AT.asc()).limit(10).await?
            }),
        ),
        (
            "update by id",
            work!(|n| jobs.update_one(Job::by_id(any(n)), retry()).await?.require_match()?),
        ),
        (
            "update in a transaction",
            work!(|n| {
                db.transaction(async move || jobs.update_one(Job::by_id(any(n)), retry()).await)
                    .await?
            }),
        ),
        (
            "insert and delete",
            work!(|n| {
                jobs.insert_one(&job(n, "print")).await?;
                jobs.delete_one(Job::by_id(n)).await?.require_match()?
            }),
        ),
        (
            "pop the oldest and push",
            work!(|n| {
                let pop = jobs.find_one_and_delete(Job::QUEUE.eq("mail"));
                pop.sort(Job::QUEUED_AT.asc()).await?.ok_or("the queue is empty")?;
                jobs.insert_one(&job(n, "mail")).await?
            }),
        ),
    ])
}

use atomdoc::{Result, prelude::*};

const LEASE_MILLIS: i64 = 60_000;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "jobs")]
struct Job {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    task: String,
    #[document(index)]
    due_at: DateTime,
    #[document(inc)]
    attempts: i64,
}

/// Adds a task, unless it is in the queue already.
async fn add(jobs: &Repository<Job>, task: &str, due_at: DateTime) -> Result<()> {
    let new = Job::update().set_on_insert(Job::DUE_AT, due_at);
    jobs.upsert(Job::by_task(task), new).await.map(drop)
}

/// Takes the job that has waited longest, and hides it from other workers for a minute.
async fn take(jobs: &Repository<Job>, now: DateTime) -> Result<Option<Job>> {
    let until = now.saturating_add_millis(LEASE_MILLIS);
    let lease = Job::update().set(Job::DUE_AT, until).inc(Job::ATTEMPTS, 1);
    jobs.find_one_and_update(Job::DUE_AT.lte(now), lease).sort(Job::DUE_AT.asc()).await
}

/// Removes a job, unless another worker has taken it since.
async fn finish(jobs: &Repository<Job>, job: &Job) -> Result<()> {
    jobs.delete_one(Job::by_id(job.id) & Job::ATTEMPTS.eq(job.attempts)).await.map(drop)
}

async fn run(db: Database) -> Result<()> {
    let jobs = db.repository::<Job>().await?;
    add(&jobs, "resize photo 7", db.now()).await?;
    while let Some(job) = take(&jobs, db.now()).await? {
        println!("working on: {}", job.task);
        finish(&jobs, &job).await?;
    }
    assert_eq!(jobs.count(Filter::all()).await?, 0);
    Ok(())
}

mod tests {
    use std::collections::BTreeSet;

    use futures_util::future::try_join_all;

    use super::*;
    use crate::recipes::network::retry;

    the_program_runs!();

    #[atomdoc::test]
    async fn a_late_worker_cannot_finish_a_job_that_was_taken_over(db: Database) -> Result<()> {
        let (jobs, start) = (db.repository::<Job>().await?, db.now());
        let after = |millis| start.saturating_add_millis(millis);
        add(&jobs, "a", start).await?;
        let late = take(&jobs, start).await?.unwrap();
        add(&jobs, "a", start).await?;
        assert!(take(&jobs, after(LEASE_MILLIS - 1)).await?.is_none());
        let second = take(&jobs, after(LEASE_MILLIS)).await?.unwrap();
        finish(&jobs, &late).await?;
        assert_eq!(jobs.count(Filter::all()).await?, 1);
        finish(&jobs, &second).await?;
        assert_eq!(jobs.count(Filter::all()).await?, 0);

        // Nor a new job for the same task, which is at its first attempt too.
        add(&jobs, "a", start).await?;
        add(&jobs, "older", after(-1)).await?;
        assert_eq!(take(&jobs, start).await?.unwrap().task, "older");
        assert_eq!(take(&jobs, start).await?.unwrap().attempts, late.attempts);
        finish(&jobs, &late).await?;
        assert_eq!(jobs.count(Filter::all()).await?, 2);
        Ok(())
    }

    on_a_bad_network!(each_job_is_done_once);
    async fn each_job_is_done_once(db: Database) -> Result<()> {
        let (jobs, mut now) = (db.repository::<Job>().await?, db.now());
        let tasks = ["a", "b", "c", "d", "e", "f"];
        let twice = tasks.iter().chain(&tasks);
        try_join_all(twice.map(|task| retry(async || add(&jobs, task, now).await))).await?;

        let mut done = BTreeSet::new();
        while jobs.exists(Filter::all()).await? {
            let worker = async |_| -> Result<Vec<String>> {
                let mut done = Vec::new();
                while let Some(job) = retry(async || take(&jobs, now).await).await? {
                    retry(async || finish(&jobs, &job).await).await?;
                    done.push(job.task);
                }
                Ok(done)
            };
            for task in try_join_all((0..3).map(worker)).await?.concat() {
                assert!(done.insert(task), "two workers had one job");
            }
            // A job whose reply was lost comes back when its lease ends.
            now = now.saturating_add_millis(LEASE_MILLIS);
        }
        assert_eq!(Vec::from_iter(done), tasks);
        Ok(())
    }
}

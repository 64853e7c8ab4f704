//! The worker that ships orders. Any number of them can run at once.

use std::time::Duration;

use atomdoc::prelude::*;

use crate::{
    App,
    orders::{Order, Status},
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "jobs")]
pub struct Job {
    #[serde(rename = "_id")]
    pub order: Ref<Order>,
    #[document(index)]
    pub due_at: DateTime,
}

pub async fn work(app: App) {
    loop {
        match run_one(&app).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => eprintln!("error in a job: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Runs the job that has waited longest, and says whether there was one.
pub async fn run_one(app: &App) -> atomdoc::Result<bool> {
    const LEASE_MILLIS: i64 = 60_000;
    // The job is put off, not removed, so it comes back if this worker dies.
    let now = app.db.now();
    let lease = Job::update().set(Job::DUE_AT, now.saturating_add_millis(LEASE_MILLIS));
    let due = app.jobs.find_one_and_update(Job::DUE_AT.lte(now), lease).sort(Job::DUE_AT.asc());
    let Some(job) = due.await? else { return Ok(false) };
    app.orders
        .all_tenants()
        .update_one(job.order, Order::update().set(Order::STATUS, Status::Shipped))
        .await?;
    app.jobs.delete_one(Job::by_id(job.order)).await?;
    Ok(true)
}

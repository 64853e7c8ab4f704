//! Replaying cases on the server in `ATOMDOC_TEST_URI`.

use std::{path::Path, sync::Arc};

use atomdoc::{
    backend::Operation,
    mongodb::{MongoDb, driver},
};
use bson::{doc, oid::ObjectId};
use futures_util::future::try_join_all;

use crate::{
    Tally,
    case::{self, Case},
    guarded, record,
    replay::Stage,
};

/// Each works in a database of its own.
const WORKERS: usize = 8;

pub type Failure = Box<dyn std::error::Error>;

async fn new_stage(client: &driver::Client) -> atomdoc::Result<Stage> {
    let database = client.database(&format!("conformance_{}", ObjectId::new()));
    Stage::new(Arc::new(MongoDb::new(database))).await
}

pub async fn record(file: &Path) -> Result<(), Failure> {
    let uri = std::env::var("ATOMDOC_TEST_URI").map_err(|_| "ATOMDOC_TEST_URI is not set")?;
    let stage = new_stage(&driver::Client::with_uri_str(uri).await?).await?;
    let recorded = record::file(&stage, file).await;
    stage.execute("", &Operation::DropDatabase).await?;
    recorded
}

pub async fn run(uri: &str, cases: &[Case], tally: &Tally) -> Result<(), Failure> {
    let client = driver::Client::with_uri_str(uri).await?;
    let build = client.database("admin").run_command(doc! { "buildInfo": 1 }).await?;
    let version = case::version(build.get_str("version")?).ok_or("the server has no version")?;
    let work = async |worker| {
        let stage = new_stage(&client).await?;
        for case in cases.iter().skip(worker).step_by(WORKERS) {
            if case.since.is_some_and(|since| since > version) {
                tally.skipped.update(|count| count + 1);
                continue;
            }
            tally.count(case, guarded(stage.check(case)).await);
            stage.clear(case).await?;
        }
        stage.execute("", &Operation::DropDatabase).await
    };
    try_join_all((0..WORKERS.min(cases.len())).map(work)).await?;
    Ok(())
}

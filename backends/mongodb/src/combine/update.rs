//! Keyed updates share one unordered `bulkWrite`, the only command that counts for each apart.

use atomdoc_core::{
    Result,
    backend::{Operation, Reply, Write},
};
use mongodb::options::WriteModel;

use super::{Answer, Combiners, Kind, Lanes, MAX_CALL_BYTES};
use crate::{
    call::Call,
    write::{check, retryable},
};

pub struct Update;

impl Kind for Update {
    type Shape = ();
    type Part = WriteModel;

    // The server runs a batch on one thread, so a few updates are quicker side by side.
    const ALONE: usize = 8;
    const SHARED: usize = 2;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.updates
    }

    fn shape(_: &Operation) -> Option<()> {
        Some(())
    }

    fn part(call: Call<'_>, operation: &Operation) -> Option<WriteModel> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [write @ Write::Update { many: false, .. }] = &writes[..] else { return None };
        check(write).ok().filter(|size| *size <= MAX_CALL_BYTES)?;
        retryable::model(call, write)
    }

    async fn send(call: Call<'_>, (): &(), models: Vec<WriteModel>) -> Result<Vec<Answer>> {
        if !call.deployment().await?.has_bulk_write() {
            return Ok(models.iter().map(|_| None).collect());
        }
        let reports = retryable::bulk_write(call, models, false).await?;
        let answers = reports.into_iter().map(|mut report| match report.errors.pop() {
            Some((_, error)) => super::refusal(error),
            None => Some(Ok(Reply::Written(report))),
        });
        Ok(answers.collect())
    }
}

//! Sends writes of different callers in one trial, which applies all of them or none.

use atomdoc_core::{
    Result,
    backend::{Reply, Write, WriteReport},
};

use super::{Answer, MAX_CALL_BYTES};
use crate::{
    call::Call,
    trial::{self, Trial},
    write::{self, mixed::Reports},
};

/// A refusal costs a whole trial. After this many, more are likely, and the rest go alone.
const MAX_REFUSALS: usize = 3;

/// `None` for a write that is invalid or too large to share a request.
pub fn part(write: &Write) -> Option<Write> {
    (write::check(write).ok()? <= MAX_CALL_BYTES).then(|| write.clone())
}

/// A write that is refused goes alone, since the refusal may be due to another of the trial.
pub async fn send(call: Call<'_>, mut writes: Vec<Write>) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = writes.iter().map(|_| None).collect();
    let mut positions: Vec<_> = (0..writes.len()).collect();
    for _ in 0..=MAX_REFUSALS {
        if writes.len() < 2 {
            break;
        }
        let trial = trial::begin(call).await?;
        match trial.finish(attempt(trial.call(), &writes)).await? {
            Trial::Committed(Reports(reports)) => {
                for (position, report) in positions.into_iter().zip(reports) {
                    answers[position] = Some(Ok(Reply::Written(report)));
                }
                break;
            }
            Trial::Refused(Some(at)) => _ = (writes.remove(at), positions.remove(at)),
            Trial::Refused(None) | Trial::Held | Trial::TooSlow => break,
        }
    }
    Ok(answers)
}

/// The writes are all inserts or all updates.
async fn attempt(call: Call<'_>, writes: &[Write]) -> Result<Reports> {
    match writes[0] {
        Write::Insert(_) => {
            Ok(each_insert(write::raw::write(call, writes, true).await?, writes.len()))
        }
        _ => write::mixed::raw(call, writes, true).await,
    }
}

/// Splits the report of this many inserts.
pub fn each_insert(all: WriteReport, count: usize) -> Reports {
    let mut reports = vec![WriteReport { inserted: 1, ..WriteReport::default() }; count];
    for (position, error) in all.errors {
        reports[position] = write::retryable::refused(error);
    }
    Reports(reports)
}

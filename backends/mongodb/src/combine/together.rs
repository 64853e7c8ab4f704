//! Sends writes of different callers in one trial, which applies all of them or none.

use atomdoc_core::{
    Result,
    backend::{Reply, Write, WriteReport},
};

use super::Answer;
use crate::{
    call::Call,
    trial::{self, Outcome, Trial},
};

/// A refusal costs a whole trial. After this many, more are likely, and the rest go alone.
const MAX_REFUSALS: usize = 3;

/// A report for each write, up to the first that was refused.
pub struct Reports(pub Vec<WriteReport>);

impl Outcome for Reports {
    fn first_refusal(&self) -> Option<usize> {
        self.0.iter().position(|report| !report.errors.is_empty())
    }
}

pub trait Command {
    fn send(call: Call<'_>, writes: &[Write]) -> impl Future<Output = Result<Reports>> + Send;
}

/// A write that is refused goes alone, since the refusal may be due to another of the trial.
pub async fn send<C: Command>(call: Call<'_>, mut writes: Vec<Write>) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = writes.iter().map(|_| None).collect();
    let mut positions: Vec<_> = (0..writes.len()).collect();
    for _ in 0..=MAX_REFUSALS {
        if writes.len() < 2 {
            break;
        }
        let trial = trial::begin(call).await?;
        match trial.finish(C::send(trial.call(), &writes)).await? {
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

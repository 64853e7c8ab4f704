//! A *trial* is a plain write run as a small transaction of its own.
//!
//! A plain write waits when another transaction holds its document, and nothing can then take it
//! back. A trial fails at once instead, and until its commit it has changed nothing.

use std::time::Duration;

use atomdoc_core::{
    Error, ErrorKind, Options, Result,
    backend::{Operation, Reply},
};

use crate::{
    call::Call,
    errors::{found_no_server, no_server_outside_transaction},
    transaction::{self, Handle},
};

/// How long a trial may keep its connection before the commit.
pub const LIMIT: Duration = Duration::from_secs(2);

/// How a trial ended. Unless it committed, nothing was written.
pub enum Trial<T> {
    Committed(T),
    /// A transaction holds what it needs, or the server changed under it.
    Held,
    /// The server refused it, or this one of its writes.
    Refused(Option<usize>),
    TooSlow,
}

/// A reply that may list refused writes.
pub trait Outcome {
    fn first_refusal(&self) -> Option<usize>;
}

impl Outcome for Reply {
    fn first_refusal(&self) -> Option<usize> {
        let Self::Written(report) = self else { return None };
        report.errors.first().map(|(position, _)| *position)
    }
}

pub fn suits(operation: &Operation) -> bool {
    matches!(operation, Operation::Write { .. } | Operation::FindAndModify(_))
}

/// A trial that has begun, on the ordinary connections.
pub struct Begun<'a> {
    call: Call<'a>,
    handle: Handle,
    options: Options,
}

pub async fn begin(call: Call<'_>) -> Result<Begun<'_>> {
    let options = Options { timeout: Some(LIMIT), ..*call.options };
    Ok(Begun { call, handle: transaction::begin_trial(call).await?, options })
}

impl Begun<'_> {
    /// The call to write with.
    pub fn call(&self) -> Call<'_> {
        Call { session: Some(&self.handle.0), options: &self.options, ..self.call }
    }

    /// Commits if `write` succeeds in time and as a whole.
    pub async fn finish<T: Outcome>(
        &self,
        write: impl Future<Output = Result<T>>,
    ) -> Result<Trial<T>> {
        let ended = match tokio::time::timeout(LIMIT, write).await {
            Ok(Ok(outcome)) if outcome.first_refusal().is_none() => {
                return match self.commit().await {
                    Ok(()) => Ok(Trial::Committed(outcome)),
                    Err(error) if error.is_transient() => Ok(Trial::Held),
                    Err(error) => Err(error),
                };
            }
            Ok(Ok(outcome)) => Trial::Refused(outcome.first_refusal()),
            Ok(Err(error)) => failed(error)?,
            // Dropping the handle kills the session, without a wait for the network.
            Err(_) => return Ok(Trial::TooSlow),
        };
        transaction::abort(self.call()).await?;
        Ok(ended)
    }

    /// Asks once more after a doubt, which only success or a transient error then settles.
    async fn commit(&self) -> Result<()> {
        match transaction::commit(self.call()).await {
            Err(doubt) if doubt.kind() == ErrorKind::OutcomeUnknown && !found_no_server(&doubt) => {
                let again = transaction::commit(self.call()).await;
                again.map_err(|error| if error.is_transient() { error } else { doubt })
            }
            outcome => outcome,
        }
    }
}

fn failed<T>(error: Error) -> Result<Trial<T>> {
    Ok(match error.kind() {
        _ if let Some(error) = no_server_outside_transaction(&error) => return Err(error),
        ErrorKind::Timeout => Trial::TooSlow,
        _ if error.is_transient() => Trial::Held,
        _ => Trial::Refused(None),
    })
}

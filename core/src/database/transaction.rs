//! Transactions: running a body until it commits.

use std::sync::Arc;

use tokio::time::timeout_at;

use super::{Backoff, Call, Database, attempt::Attempt, turns::Claims};
use crate::{
    backend::{Intent, Operation, Transaction},
    error::{Error, ErrorKind, Result},
};

impl Database {
    /// Runs `body` in a transaction, so that all its writes are applied or none. Awaiting gives
    /// what `body` returns.
    ///
    /// ```
    /// # atomdoc_sample::example!(db, accounts => {
    /// // Ada has 100, and Bo has 20.
    /// let transfer = async |amount: i64| {
    ///     db.transaction(async || {
    ///         let deposit = Account::update().inc(Account::BALANCE, amount);
    ///         accounts.update_one(Account::by_id("bo"), deposit).await?;
    ///         let withdrawal = Account::update().dec(Account::BALANCE, amount);
    ///         accounts.update_one(Account::by_id("ada"), withdrawal).await
    ///     })
    ///     .await
    /// };
    /// transfer(30).await?;
    /// assert_eq!(transfer(500).await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
    /// assert_eq!(accounts.get(Account::by_id("bo")).required().await?.balance, 50);
    /// # });
    /// ```
    ///
    /// There is no session to pass around. Every call that the body awaits on this client joins the
    /// transaction, and so does a nested `transaction`. Spawned tasks, index creation and counters
    /// that are not [`gapless`](crate::Counter::gapless) stay outside it.
    ///
    /// After a conflict or a failover the body runs again, for up to two minutes or the handle's
    /// timeout. So it should have no effects outside the database.
    ///
    /// # Errors
    /// After `OutcomeUnknown`, the commit may or may not have happened. Every other error rolls
    /// back, and so does a panic or dropping the future.
    /// - The body's own `Err` is returned as it is.
    /// - An error from the server, such as `DuplicateKey`, fails the transaction even if the body
    ///   ignores it.
    /// - `Timeout` if the body outlasts the handle's timeout, and `Transaction` if it outlasts the
    ///   server's limit of a minute. It does not run again.
    /// - `WriteConflict` or `Connection` if the time for retries runs out.
    /// - `Transaction` on a standalone server, which has no transactions.
    pub async fn transaction<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce() -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        let call = self.call("", self.options);
        if let Some(joined) = call.joined {
            return joined.join("a nested transaction failed", body()).await;
        }
        let (mut backoff, claims) = (call.backoff(), Arc::<Claims>::default());
        loop {
            let turns = claims.take(&call).await?;
            let transaction = call.run(&Operation::Begin).await?.into_transaction()?;
            let attempt =
                Attempt::new(transaction.clone(), claims.clone(), false).run(body.clone()());
            let ended = match call.deadline {
                Some(end) => timeout_at(end, attempt).await.map_err(|_| Error::body_timed_out())?,
                None => attempt.await,
            };
            let transient = match ended {
                (Ok(value), None) => match commit(&call, &transaction, &mut backoff).await {
                    Ok(()) => return Ok(value),
                    Err(error) if error.is_transient() => error,
                    Err(error) => return Err(error.into()),
                },
                (_, Some(failure)) if failure.is_transient() => {
                    abort(&call, &transaction).await;
                    failure
                }
                (Ok(_), Some(failure)) => {
                    abort(&call, &transaction).await;
                    return Err(failure.into());
                }
                (Err(error), _) => {
                    abort(&call, &transaction).await;
                    return Err(error);
                }
            };
            drop((transaction, turns));
            if transient.kind() != ErrorKind::WriteConflict || !claims.collided() {
                backoff.retry(transient).await?;
            }
        }
    }
}

/// Unlocks the documents before the caller goes on. A failure is ignored, so that the caller gets
/// its own error: dropping the transaction tries again, and the server expires it in the end.
async fn abort(call: &Call<'_>, transaction: &Transaction) {
    let _ = call.request(&Operation::Abort, Intent::Other, Some(transaction)).await;
}

async fn commit(
    call: &Call<'_>,
    transaction: &Transaction,
    backoff: &mut Backoff<'_>,
) -> Result<()> {
    let mut doubt: Option<Error> = None;
    loop {
        match call.request(&Operation::Commit, Intent::Other, Some(transaction)).await {
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown && !error.is_lasting() => {
                doubt = Some(error.clone());
                backoff.retry(error).await?;
            }
            // After an unknown outcome, only a transient error proves that nothing was committed.
            // After any other, the outcome is still unknown.
            Err(error) => return Err(doubt.filter(|_| !error.is_transient()).unwrap_or(error)),
        }
    }
}

//! Transactions and retryable writes. A session numbers both, and remembers only its latest.

use std::{collections::HashMap, sync::Arc, time::Duration};

use atomdoc_core::{
    Error, Options, Result,
    backend::{Backend, Intent, Operation, Request, Transaction},
};
use bson::{RawDocument, RawDocumentBuf};
use tokio::sync::Mutex;

use crate::{arguments::Arguments, call::Call, commands::Command, peer::LastUse};

/// How long an idle session is remembered.
pub const TIMEOUT_MINUTES: i32 = 30;

/// By the bytes of their ids. A session stays locked while its command runs, so a retry waits for
/// the first attempt.
#[derive(Default)]
pub struct Sessions(parking_lot::Mutex<HashMap<Vec<u8>, Arc<Mutex<Session>>>>);

struct Session {
    number: i64,
    work: Work,
    last_use: LastUse,
}

enum Work {
    None,
    /// A retryable write, with the answer that a retry gets.
    Written(Result<RawDocumentBuf>),
    Open(Transaction),
    Committed,
    /// A commit whose reply was lost may have come before the abort. The transaction is kept so
    /// that a repeated commit can ask the engine.
    Aborted(Transaction),
}

/// A command's place in its session.
pub struct Turn {
    number: i64,
    is_in_transaction: bool,
    starts: bool,
}

impl Turn {
    pub fn parse(arguments: &mut Arguments<'_>) -> Result<Option<Self>> {
        let is_in_transaction = arguments.get("autocommit")? == Some(false);
        let starts: bool = arguments.or_default("startTransaction")?;
        match arguments.get("txnNumber")? {
            Some(number @ 0..) if is_in_transaction || !starts => {
                Ok(Some(Self { number, is_in_transaction, starts }))
            }
            None if !is_in_transaction && !starts => Ok(None),
            _ => Err(Error::server(72, "a transaction needs `txnNumber` and `autocommit: false`")),
        }
    }
}

impl Sessions {
    pub async fn run(
        &self,
        call: Call<'_>,
        turn: Turn,
        command: Command<'_>,
    ) -> Result<RawDocumentBuf> {
        let id = call.session.ok_or_else(|| Error::server(72, "`txnNumber` needs a session"))?;
        // These lock sessions themselves, and would wait for this one for ever.
        if let "endSessions" | "killSessions" = command.name {
            return Err(Error::server(263, format!("`{}` takes no `txnNumber`", command.name)));
        }
        let new = || Session { number: -1, work: Work::None, last_use: LastUse::now(call.peer) };
        let session = {
            let mut all = self.0.lock();
            all.entry(id.as_bytes().into()).or_insert_with(|| Mutex::new(new()).into()).clone()
        };
        let mut session = session.lock().await;
        session.last_use = LastUse::now(call.peer);
        if turn.number < session.number {
            return Err(Error::server(225, "the session has gone on to a later transaction"));
        } else if turn.number > session.number {
            session.abort(call.database).await;
            (session.number, session.work) = (turn.number, Work::None);
        }
        match (&session.work, turn.is_in_transaction, turn.starts) {
            (Work::Written(outcome), false, _) => outcome.clone(),
            (Work::None, false, _) => {
                let outcome = command.run(call).await;
                session.work = Work::Written(outcome.clone());
                outcome
            }
            (Work::None, true, true) => {
                let begun = call.on(call.database, "").run(&Operation::Begin).await?;
                session.work = Work::Open(begun.into_transaction()?);
                session.carry_on(call, command).await
            }
            (_, true, false) => session.carry_on(call, command).await,
            _ => Err(Error::server(117, "the session has used this `txnNumber` already")),
        }
    }

    /// Rolls back the session's transaction. A commit that is under way comes first.
    pub async fn interrupt(&self, id: &RawDocument, backend: &dyn Backend) {
        let session = self.0.lock().get(id.as_bytes()).cloned();
        if let Some(session) = session {
            session.lock().await.abort(backend).await;
        }
    }

    pub fn forget(&self, id: &RawDocument) {
        self.0.lock().remove(id.as_bytes());
    }

    /// Forgets idle sessions, and rolls back for clients that seem gone. Their sessions stay, in
    /// case a retry does come.
    pub async fn tidy(&self, backend: &dyn Backend) {
        let mut abandoned = Vec::new();
        self.0.lock().retain(|_, session| {
            let Ok(idle) = session.clone().try_lock_owned() else { return true };
            let is_recent = idle.last_use.age() < Duration::from_mins(TIMEOUT_MINUTES as u64);
            if matches!(idle.work, Work::Open(_)) && idle.last_use.is_abandoned() {
                abandoned.push(idle);
            }
            is_recent
        });
        for mut session in abandoned {
            session.abort(backend).await;
        }
    }
}

impl Session {
    /// Runs a command in the transaction. Any failure but that of a commit ends it.
    async fn carry_on(&mut self, call: Call<'_>, command: Command<'_>) -> Result<RawDocumentBuf> {
        match (&self.work, command.name) {
            (Work::Open(transaction) | Work::Aborted(transaction), "commitTransaction") => {
                Call { transaction: Some(transaction), ..call }.run(&Operation::Commit).await?;
                self.work = Work::Committed;
            }
            (Work::Committed, "commitTransaction") => {}
            (Work::Open(_), "abortTransaction") => self.abort(call.database).await,
            (Work::Open(transaction), _) => {
                let outcome = command.run(Call { transaction: Some(transaction), ..call }).await;
                if outcome.is_err() {
                    self.abort(call.database).await;
                }
                return outcome;
            }
            (Work::Committed, _) => {
                return Err(Error::server(256, "the transaction has been committed"));
            }
            _ => return Err(Error::server(251, "the transaction has been aborted or never began")),
        }
        Ok(RawDocumentBuf::new())
    }

    async fn abort(&mut self, backend: &dyn Backend) {
        let Work::Open(open) = &self.work else { return };
        let (operation, options) = (&Operation::Abort, &Options::default());
        let (transaction, intent) = (Some(open), Intent::Other);
        // It fails only once the database is closed, which has rolled back already.
        _ = backend
            .execute(Request { collection: "", operation, options, transaction, intent })
            .await;
        self.work = Work::Aborted(open.clone());
    }
}

use std::sync::Arc;

use bson::{RawDocumentBuf, rawdoc};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::{Database, Joinable, attempt::Unsent, trace};
use crate::{
    backend::{
        CollectionKind, Environment, Find, Intent, Operation, Options, Query, ReadConcern,
        ReadPreference, Reply, Request, Settings, Transaction, WriteConcern,
    },
    error::{Error, ErrorKind, Result},
    model::Schema,
    query::Guard,
};

/// One call by the user, which may take several requests. They share its timeout and transaction.
#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub(super) database: &'a Database,
    pub(super) collection: &'a str,
    pub(super) schema: Option<&'a Arc<Schema>>,
    options: Options,
    pub(super) deadline: Option<Instant>,
    pub(crate) joined: Option<Arc<Joinable>>,
}

impl Database {
    /// Starts the clock on a call, and joins the transaction that the current future is in.
    pub(crate) fn call<'a>(&'a self, collection: &'a str, options: Options) -> Call<'a> {
        let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let joined = Joinable::current(&*self.backend);
        Call { database: self, collection, schema: None, options, deadline, joined }
    }

    pub(crate) fn environment(&self) -> &dyn Environment {
        self.backend.environment()
    }
}

impl<'a> Call<'a> {
    pub(crate) fn with_schema(self, schema: &'a Arc<Schema>) -> Self {
        Self { schema: Some(schema), ..self }
    }

    pub(crate) fn outside(self) -> Self {
        Self { joined: None, ..self }
    }

    /// The same call, on a collection of the library's own.
    pub(crate) fn on<'b>(&'b self, collection: &'b str) -> Call<'b> {
        Call { collection, schema: None, ..self.for_writing() }
    }

    /// The same call, for a read that a write depends on, which must not be stale.
    pub(crate) fn for_writing(&self) -> Self {
        let mut call = self.clone();
        call.options.read_preference = Some(ReadPreference::Primary);
        call.options.read_concern = Some(ReadConcern::Local);
        call
    }

    /// A handle with this call's options and what is left of its time, to start a transaction.
    pub(crate) fn handle(&self) -> Database {
        let timeout = self.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        Database { options: Options { timeout, ..self.options }, ..self.database.clone() }
    }

    pub(crate) async fn run(&self, operation: &Operation) -> Result<Reply> {
        self.send(operation, Intent::Other).await
    }

    /// Drops or alters a collection or the database, which must then be opened anew.
    pub(crate) async fn alter(self, operation: &Operation) -> Result<()> {
        let call = self.outside();
        let altered = call.run(operation).await;
        call.database.forget_opened(call.collection);
        altered.map(drop)
    }

    pub(crate) async fn send(&self, operation: &Operation, intent: Intent) -> Result<Reply> {
        let Some(joined) = &self.joined else { return self.request(operation, intent, None).await };
        let step = self.step(operation.clone(), intent, joined.open()?);
        Box::pin(self.in_time(false, joined.take_turn(operation.is_write(), step))).await
    }

    /// A request in a transaction, as a future that borrows nothing from its caller.
    fn step(&self, operation: Operation, intent: Intent, transaction: Transaction) -> Unsent {
        let (database, collection) = (self.database.clone(), self.collection.to_owned());
        let (schema, options, deadline) = (self.schema.cloned(), self.options, self.deadline);
        let step = async move {
            let (database, collection, schema) = (&database, &*collection, schema.as_ref());
            let call = Call { database, collection, schema, options, deadline, joined: None };
            match call.request(&operation, intent, Some(&transaction)).await? {
                // Reading to the end now leaves no request that could run beside a later one.
                Reply::Documents(cursor) => {
                    Ok(Reply::Documents(call.in_time(false, cursor.into_vec()).await?.into()))
                }
                reply => Ok(reply),
            }
        };
        Box::pin(step.in_current_span())
    }

    /// Sends an operation that gives documents, and reads them all.
    pub(crate) async fn documents(
        &self,
        operation: &Operation,
        intent: Intent,
    ) -> Result<Vec<RawDocumentBuf>> {
        let cursor = self.send(operation, intent).await?.into_documents()?;
        if cursor.rest.is_none() {
            Ok(cursor.first)
        } else {
            self.in_time(false, cursor.into_vec()).await
        }
    }

    pub(crate) async fn first(&self, find: Find, intent: Intent) -> Result<Option<RawDocumentBuf>> {
        let operation = Operation::Find(Find { limit: Some(1), ..find });
        Ok(self.documents(&operation, intent).await?.pop())
    }

    pub(crate) async fn exists(&self, query: Query) -> Result<bool> {
        let find = Find { projection: Some(rawdoc! { "_id": 1 }), ..query.into() };
        Ok(self.first(find, Intent::Other).await?.is_some())
    }

    pub(super) async fn request(
        &self,
        operation: &Operation,
        intent: Intent,
        transaction: Option<&Transaction>,
    ) -> Result<Reply> {
        self.check_options(operation, transaction.is_some())?;
        let is_capped =
            self.schema.is_some_and(|it| matches!(it.kind, CollectionKind::Capped { .. }));
        let intent = if is_capped && operation.is_write() { Intent::CappedWrite } else { intent };
        let request = Request {
            collection: self.collection,
            operation,
            options: &self.options,
            transaction,
            intent,
        };
        // Inside a transaction a write is not in doubt: it is rolled back.
        let in_doubt =
            operation.is_write() && (transaction.is_none() || *operation == Operation::Commit);
        let span = trace::span(self, operation);
        let reply = self.in_time(in_doubt, self.database.backend.execute(request));
        let reply = match reply.instrument(span.clone()).await {
            Ok(Reply::Written(report)) if report.errors.is_empty() => Ok(Reply::Written(report)),
            refused @ (Ok(Reply::Written(_)) | Err(_)) => Box::pin(self.explain(refused)).await,
            reply => reply,
        };
        trace::finish(&span, &reply);
        // `$merge` keeps what it wrote before it failed.
        let merges = in_doubt && matches!(operation, Operation::Aggregate { .. });
        reply.map_err(|error| {
            let has_run = merges && error.code().is_some();
            error.partial(has_run)
        })
    }

    /// Refuses on every backend the options that a server could not honour.
    fn check_options(&self, operation: &Operation, in_transaction: bool) -> Result<()> {
        let Options { write_concern, read_concern, read_preference, .. } = self.options;
        if write_concern == Some(WriteConcern::Nodes(0)) {
            return Err(Error::invalid("a write concern of zero nodes would hide every error"));
        }
        if read_concern != Some(ReadConcern::Linearizable) || in_transaction {
            return Ok(());
        }
        let refuse = |why| Err(Error::invalid(format!("the read concern `Linearizable` {why}")));
        match operation {
            Operation::Begin => refuse("cannot be used in a transaction; use `Snapshot`"),
            Operation::Find(_)
            | Operation::Count(_)
            | Operation::Distinct { .. }
            | Operation::Aggregate { .. }
                if read_preference.is_some_and(|member| member != ReadPreference::Primary) =>
            {
                refuse("needs the read preference `Primary`")
            }
            _ => Ok(()),
        }
    }

    /// Adds the declared names of indexes, fields and invariants to the errors of a write.
    async fn explain(&self, mut reply: Result<Reply>) -> Result<Reply> {
        let errors = match &mut reply {
            Ok(Reply::Written(report)) => {
                report.errors.iter_mut().map(|(_, error)| error).collect()
            }
            other => Vec::from_iter(other.as_mut().err()),
        };
        let Some(schema) = self.schema else { return reply };
        let names_clause = errors.iter().any(|error| !error.failed_clauses().is_empty());
        let validator = match names_clause && !schema.invariants.is_empty() {
            true => self.settings().await.unwrap_or_default(),
            false => Settings::default(),
        };
        for error in errors {
            let named = schema.name_key(Guard::explain(error.clone()), self.collection);
            *error = schema.name_rules(named, &validator);
        }
        reply
    }

    /// Reads the validator as it is now. The server reports a failed clause by its position, and
    /// another process may have changed the clauses since this one opened the collection.
    async fn settings(&self) -> Option<Settings> {
        let (collection, options) = (self.collection, &self.for_writing().options);
        let request = Request {
            collection,
            operation: &Operation::Describe,
            options,
            transaction: None,
            intent: Intent::Other,
        };
        let reply = self.in_time(false, self.database.backend.execute(request)).await;
        Some(reply.and_then(Reply::into_description).ok()??.settings)
    }

    pub(super) async fn in_time<T>(
        &self,
        in_doubt: bool,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(deadline) = self.deadline else { return work.await };
        let late = |kind| Error::new(kind, "the call timed out");
        if Instant::now() >= deadline {
            return Err(late(ErrorKind::Timeout));
        }
        let kind = if in_doubt { ErrorKind::OutcomeUnknown } else { ErrorKind::Timeout };
        Box::pin(timeout_at(deadline, work)).await.unwrap_or_else(|_| Err(late(kind)))
    }
}

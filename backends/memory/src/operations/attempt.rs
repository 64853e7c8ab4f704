use std::sync::Arc;

use atomdoc_core::{
    Error, Result,
    backend::{Environment, Index, Intent, Operation, Reply, Request, Settings},
};
use bson::DateTime;

use super::{
    IN_STATEMENT, check_all, check_request, context,
    write::{Batch, find_and_modify},
};
use crate::{
    storage::{Definition, Namespace, Rules},
    transactions::{Halt, Reservation, Writer},
};

/// An operation that changes something, with what it keeps while it waits for a transaction.
pub struct Attempt<'a> {
    operation: &'a Operation,
    intent: Intent,
    environment: &'a dyn Environment,
    batch: Batch<'a>,
    waiting: Reservation,
}

impl<'a> Attempt<'a> {
    /// A write to many documents is interrupted once it has changed `allowance` of them.
    pub fn new(
        Request { operation, intent, .. }: Request<'a>,
        allowance: u64,
        environment: &'a dyn Environment,
    ) -> Self {
        Self {
            operation,
            intent,
            environment,
            batch: Batch::new(allowance, environment),
            waiting: None,
        }
    }

    /// After [`Halt::Blocked`], run it again.
    pub fn run(&mut self, writer: &mut Writer<'_>) -> Result<Reply, Halt> {
        let (waiting, now) = (&mut self.waiting, writer.now);
        match self.operation {
            Operation::Write { writes, ordered } => {
                return self.batch.advance(writes, *ordered, writer).map(Reply::Written);
            }
            Operation::FindAndModify(request) => {
                return find_and_modify(request, self.intent, writer, self.environment);
            }
            Operation::CreateCollection(settings) => {
                writer.create_collection(rules(settings, now)?)?
            }
            Operation::Configure(settings) => writer.configure(rules(settings, now)?, waiting)?,
            Operation::CreateIndex(index) => {
                writer.create_index(definition(index, now)?, waiting)?
            }
            Operation::DropIndex(index) => writer.drop_index(index, waiting)?,
            Operation::RenameCollection { database, name, replace } => {
                check_request(name, self.operation, false)?;
                writer.rename(&Namespace::new(database, name), *replace, waiting)?
            }
            Operation::DropCollection => writer.drop_collection(waiting)?,
            Operation::DropDatabase => writer.drop_database(waiting)?,
            _ => return Err(Error::server(72, "there is no transaction to commit").into()),
        }
        Ok(Reply::Done)
    }
}

pub fn rules(settings: &Settings, now: DateTime) -> Result<Arc<Rules>> {
    check_all(settings.validator.iter().chain(&settings.shard_key), 1)?;
    Rules::parse(settings, now).map(Arc::new)
}

pub fn definition(index: &Index, now: DateTime) -> Result<Arc<Definition>> {
    check_all(index.partial.iter().chain([&index.key, &index.options]), IN_STATEMENT)?;
    Definition::parse(index, &context(index.collation.as_ref(), now)?).map(Arc::new)
}

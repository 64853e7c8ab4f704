//! Runs a write to at most one document, with its preconditions and retries.

use bson::{RawBson, RawDocumentBuf};

use super::{Table, single::Returning};
use crate::{
    backend::{Change, Find, FindAndModify, Intent, Operation, Query, Write},
    database::Call,
    error::{Error, ErrorKind, Result, WriteReport},
    model::{ONCE_FIELD, projection},
    query::{Edits, KeyKind, Node, SET_ON_INSERT, Selection},
    value::raw,
};

/// A lost race and a real collision give the same error; only trying again tells them apart.
pub(crate) const UPSERT_ATTEMPTS: u32 = 4;

/// How often the document may appear or change between a write and the look that explains its miss.
const MAX_ROUNDS: u32 = 100;

/// A write that is checked and rendered.
pub(crate) struct Prepared {
    pub(crate) target: Selection,
    /// What must hold beside the target, if anything.
    pub(crate) condition: Option<Node>,
    /// Whether a miss is an error.
    pub(crate) has_precondition: bool,
    pub(crate) once: Option<RawBson>,
    /// `None` deletes.
    pub(crate) change: Option<Change>,
    pub(crate) upsert: bool,
    /// The edits, if inserting needs a number from the counter.
    pub(crate) unnumbered: Option<Edits>,
    /// Whether the key's collation would leak into other comparisons.
    pub(crate) pins: bool,
    /// Whether the shard key has to be read first.
    pub(crate) routes: bool,
    pub(crate) returning: Option<Returning>,
}

#[derive(Default)]
pub(crate) struct Done {
    pub(crate) report: WriteReport,
    pub(crate) document: Option<RawDocumentBuf>,
    pub(crate) already_applied: bool,
}

impl Done {
    fn has_matched(&self) -> bool {
        self.report.matched + self.report.deleted > 0 || self.document.is_some()
    }
}

enum Miss {
    Absent,
    AlreadyApplied,
    ChangedMeanwhile,
}

impl Prepared {
    /// Whether one request does it all, so that it can be part of a batch.
    pub(crate) fn is_plain(&self) -> bool {
        !self.has_precondition
            && self.once.is_none()
            && self.unnumbered.is_none()
            && !self.pins
            && !self.routes
    }

    pub(crate) fn into_write(self, table: &Table) -> Result<Write> {
        let query = table.guarded_query(&self.target, self.condition.as_ref())?;
        Ok(write(query, self.change, self.upsert))
    }

    fn operation(
        &self,
        table: &Table,
        mut query: Query,
        change: Option<Change>,
        upsert: bool,
    ) -> Result<Operation> {
        let Some(returning) = &self.returning else {
            return Ok(write(query, change, upsert).into());
        };
        query.sort = table.sort(&returning.order, &query)?;
        let (return_after, projection) =
            (!returning.before && change.is_some(), returning.projection.clone());
        Ok(Operation::FindAndModify(FindAndModify {
            query,
            change,
            upsert,
            return_after,
            projection,
        }))
    }

    pub(crate) async fn run(mut self: Box<Self>, table: &Table, call: &Call<'_>) -> Result<Done> {
        if !self.is_plain() {
            return Box::pin(self.run_in_steps(table, call)).await;
        }
        let is_update =
            self.change.is_some() && self.returning.is_none() && self.condition.is_none();
        let intent = if is_update { Table::intent(&self.target) } else { Intent::Other };
        let change = self.change.take();
        let query = table.guarded_query(&self.target, self.condition.as_ref())?;
        let operation = self.operation(table, query, change, self.upsert)?;
        send_until_settled(call, &operation, intent, if self.upsert { UPSERT_ATTEMPTS } else { 1 })
            .await
    }

    /// Tries the stored document first. After a miss it finds out why, and inserts if it may.
    async fn run_in_steps(&self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let (mut collisions, mut number) = (0, None);
        for _ in 0..MAX_ROUNDS {
            let target =
                if self.pins { self.pin(table, call).await? } else { Some(self.target.clone()) };
            if let Some(target) = &target {
                let done = self.change_stored(table, call, target).await?;
                if done.has_matched() {
                    return Ok(done);
                }
                match self.explain_miss(table, call, target).await? {
                    Miss::Absent if !self.pins => {}
                    Miss::AlreadyApplied => {
                        return Ok(Done { already_applied: true, ..Done::default() });
                    }
                    Miss::Absent | Miss::ChangedMeanwhile => continue,
                }
            }
            if !self.upsert {
                return if self.has_precondition {
                    Err(Error::not_found())
                } else {
                    Ok(Done::default())
                };
            }
            if self.unnumbered.is_some() && number.is_none() {
                number = Some(table.draw(call, 1).await?);
            }
            match self.insert(table, call, number).await {
                Err(error) if may_be_lost_race(call, &error) => {
                    collisions += 1;
                    if let Some(drawn) = number
                        && table.drew_taken_number(call, drawn).await?
                    {
                        number = None;
                    } else if collisions >= UPSERT_ATTEMPTS {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
        Err(Error::new(ErrorKind::WriteConflict, "the document kept changing under this write"))
    }

    /// Finds the document of a collated key, and names it by its exact stored values.
    async fn pin(&self, table: &Table, call: &Call<'_>) -> Result<Option<Selection>> {
        let mut paths: Vec<_> =
            self.target.node.equalities().map(|(path, _)| path.clone()).collect();
        paths.push("_id".into());
        let find = Find { projection: projection(&paths), ..table.query(&self.target)?.into() };
        let Some(stored) = call.for_writing().first(find, Intent::Other).await? else {
            return Ok(None);
        };
        let exact = raw::entries(&stored)
            .map(|entry| entry.map(|(name, value)| Node::equal(name.to_owned(), value)));
        let mut pinned = Selection::new(Node::All(exact.collect::<Result<_>>()?));
        pinned.key = Some(KeyKind::Unique);
        Ok(Some(pinned))
    }

    async fn change_stored(
        &self,
        table: &Table,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<Done> {
        let unapplied = self.once.as_ref().map(|id| recorded(id).negated());
        let condition = self.condition.clone().into_iter().chain(unapplied).reduce(Node::and);
        let mut query = table.guarded_query(target, condition.as_ref())?;
        let change = async |query| {
            send(call, &self.operation(table, query, self.change.clone(), false)?, Intent::Other)
                .await
        };
        if !self.routes {
            return change(query).await;
        }
        if let Some(returning) = &self.returning {
            query.sort = table.sort(&returning.order, &query)?;
        }
        // A miss means that another write has taken that document out of the filter.
        while let Some(routed) = table.route(call, query.clone()).await? {
            let done = change(routed).await?;
            if done.has_matched() {
                return Ok(done);
            }
        }
        Ok(Done::default())
    }

    async fn explain_miss(
        &self,
        table: &Table,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<Miss> {
        let conditional = self.has_precondition || self.once.is_some();
        if !conditional || !table.exists(call, target, &Node::Everything).await? {
            return Ok(Miss::Absent);
        }
        let holds = match &self.condition {
            Some(condition) => table.exists(call, target, condition).await?,
            None => true,
        };
        // Asked last, so that a twin which lands meanwhile is not taken for a failed condition.
        if let Some(id) = &self.once
            && table.exists(call, target, &recorded(id)).await?
        {
            return Ok(Miss::AlreadyApplied);
        }
        if holds {
            return Ok(Miss::ChangedMeanwhile);
        }
        Err(Error::new(
            ErrorKind::PreconditionFailed,
            "the document exists, but a condition of the write does not hold",
        ))
    }

    async fn insert(&self, table: &Table, call: &Call<'_>, number: Option<i64>) -> Result<Done> {
        let change = match self.unnumbered.clone().zip(number) {
            Some((mut edits, number)) => {
                let (name, number) = table.stored_number(number)?;
                edits.push(SET_ON_INSERT, name, number);
                Some(edits.render()?)
            }
            None => self.change.clone(),
        };
        // A document that appears meanwhile must meet the conditions, so this may only insert.
        let conditional = self.has_precondition || self.once.is_some() || self.pins;
        let never =
            if conditional { Node::test("_id", "$exists", false) } else { Node::Everything };
        let operation =
            self.operation(table, table.query_with(&self.target, &never)?, change, true)?;
        send(call, &operation, Intent::Other).await
    }
}

/// Plain equality would also take a list of several ids for one id that is such a list.
fn recorded(id: &RawBson) -> Node {
    Node::element(ONCE_FIELD.into(), Node::equal("", id.clone()))
}

fn write(query: Query, change: Option<Change>, upsert: bool) -> Write {
    match change {
        Some(change) => Write::Update { query, change, upsert, many: false },
        None => Write::Delete { query, many: false },
    }
}

/// In a transaction the error has already ended it, and a lost race is a write conflict anyway.
pub(crate) fn may_be_lost_race(call: &Call<'_>, error: &Error) -> bool {
    error.kind() == ErrorKind::DuplicateKey && call.scope.is_none()
}

/// Sends an upsert again while it may have lost a race.
pub(crate) async fn send_until_settled(
    call: &Call<'_>,
    operation: &Operation,
    intent: Intent,
    mut attempts: u32,
) -> Result<Done> {
    loop {
        attempts -= 1;
        match send(call, operation, intent).await {
            Err(error) if attempts > 0 && may_be_lost_race(call, &error) => {}
            result => return result,
        }
    }
}

/// Sends one write or find-and-modify, and turns a refusal into an error.
pub(crate) async fn send(call: &Call<'_>, operation: &Operation, intent: Intent) -> Result<Done> {
    let reply = call.send(operation, intent).await?;
    if matches!(operation, Operation::FindAndModify(_)) {
        return Ok(Done { document: reply.into_document()?, ..Done::default() });
    }
    let mut report = reply.into_written()?;
    match report.errors.pop() {
        Some((_, error)) => Err(error),
        None => Ok(Done { report, ..Done::default() }),
    }
}

/// Sends a write to many documents, which an error may stop half-way.
pub(crate) async fn send_many(call: &Call<'_>, write: Write) -> Result<Done> {
    send(call, &write.into(), Intent::Other)
        .await
        .map_err(|error| error.partial(call.scope.is_none()))
}

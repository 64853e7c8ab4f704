//! Sends a planned write, with its preconditions and retries.

use bson::{RawBson, RawDocumentBuf};
use futures_util::future::BoxFuture;

use super::{
    Hooked, Reach, Returning, Statement, Table, numbering::GivenNumber, statement::Planned,
    twins::Assignment,
};
use crate::{
    backend::{Change, FindAndModify, Intent, Operation, Options, Query, Write},
    database::{Call, Joinable},
    error::{Error, ErrorKind, Result, WriteReport},
    query::{Edits, Guard, GuardKind, KeyKind, Node, Selection},
    shape::NEW_FIELD,
};

/// A lost race and a real collision give the same error; only trying again tells them apart.
pub(crate) const UPSERT_ATTEMPTS: u32 = 4;

/// The error of an `only_if`.
pub(crate) const UNMET: &str = "the document exists, but a condition of the write does not hold";

/// A change to stored documents, and what must hold for it.
#[derive(Clone)]
pub(crate) struct Guarded {
    pub(crate) target: Selection,
    pub(crate) reach: Reach,
    pub(crate) only_if: Option<Node>,
    pub(crate) guards: Vec<Guard>,
    /// Whether a miss is an error.
    pub(crate) needs_stored: bool,
    pub(crate) once: Option<RawBson>,
    /// `None` deletes.
    pub(crate) change: Option<Change>,
    pub(crate) returning: Option<Returning>,
    pub(crate) given: Option<GivenNumber>,
    /// The edits and the guards that are part of them, if inserting needs a number from the
    /// counter.
    pub(crate) unnumbered: Option<Box<(Edits, Vec<Guard>)>>,
    /// Whether the change is a pipeline that has to be told if the document is new.
    pub(crate) marks_new: bool,
    /// Whether its document has to be found first: the key's collation would leak into other
    /// comparisons, or deleted documents may share the key.
    pub(crate) pins: bool,
    /// Whether the shard key has to be read first.
    pub(crate) routes: bool,
    /// Whether its document has to be found first, because the sort may need computed keys.
    pub(crate) ranks: bool,
    /// What it stores, if it has to look for a twin of a unique key first.
    pub(crate) assignments: Vec<Assignment>,
    pub(crate) is_raw: bool,
    /// Whether it is a soft delete, which is sent as an update and reported as a delete.
    pub(crate) marks: bool,
    /// Whether it only adds to numbers, and nothing watches the single steps, so that a backend may
    /// add it up with others.
    pub(crate) merges: bool,
}

#[derive(Default)]
pub(crate) struct Done {
    pub(crate) report: WriteReport,
    pub(crate) document: Option<RawDocumentBuf>,
    pub(crate) already_applied: bool,
}

impl Done {
    pub(crate) fn has_matched(&self) -> bool {
        self.report.matched + self.report.deleted > 0 || self.document.is_some()
    }
}

impl Table {
    /// An `async fn` would be compiled again, with all that it awaits, in each module of an
    /// application that writes.
    pub(crate) fn run<'a>(
        &'a self,
        call: &'a Call<'_>,
        plan: Planned,
    ) -> BoxFuture<'a, Result<Done>> {
        Box::pin(self.run_plan(call, plan))
    }

    async fn run_plan(&self, call: &Call<'_>, mut plan: Planned) -> Result<Done> {
        if let Hooked::Yes(hook) = self.hooked {
            return self.with_hook(hook, call, move |table| table.run_owned(plan)).await;
        }
        if let Some((joined, table)) = self.apart(call, || self.has_steps(&plan)) {
            return Box::pin(joined.alone(table.run_owned(plan))).await;
        }
        call.claim(|| match &plan {
            Planned::Change(change) => self.target(call, &change.target),
            _ => None,
        })?;
        if let Planned::Insert(document) | Planned::Create(document) = &mut plan
            && self.rules_with_twins().next().is_some()
        {
            Box::pin(self.take_stored_keys(call, vec![document])).await?;
        }
        match plan {
            Planned::Insert(document) => {
                let given = self.number_in(&document);
                let done = self.send(call, &Write::Insert(document).into(), Intent::Other).await?;
                if given.is_some() {
                    Box::pin(self.advance_counters(call, given)).await;
                }
                Ok(done)
            }
            Planned::Create(document) => {
                let insert = self.insert_numbered(call, &document);
                let document = Box::pin(self.leaving_no_gap(call, insert)).await?;
                Ok(Done { document: Some(document), ..Done::default() })
            }
            Planned::ReadFirst(write) => self.read_and_overwrite(call, *write).await,
            Planned::Change(mut change) => {
                let mut done = change.run(self, call).await?;
                if change.marks {
                    done.report = done.report.of_marking();
                }
                if change.given.is_some()
                    && (change.returning.is_some() || !done.report.upserted.is_empty())
                {
                    Box::pin(self.advance_counters(call, change.given)).await;
                }
                Ok(done)
            }
        }
    }

    /// Whether it writes what it has decided from an earlier request, with no condition on that.
    pub(super) fn has_steps(&self, plan: &Planned) -> bool {
        match plan {
            Planned::ReadFirst(_) => true,
            Planned::Change(change) => self.schema.is_gapless && change.unnumbered.is_some(),
            _ => false,
        }
    }

    /// The transaction and a table to run [alone](Joinable::alone) in it, if a write has steps. A
    /// transaction does not conflict with itself, so its other calls could come between them.
    pub(super) fn apart<'a>(
        &self,
        call: &'a Call<'_>,
        has_steps: impl FnOnce() -> bool,
    ) -> Option<(&'a Joinable, Self)> {
        let joined = call.joined.as_deref().filter(|it| !it.is_alone && has_steps())?;
        Some((joined, Self { database: call.for_writing().handle(), ..self.clone() }))
    }

    fn run_owned(self, plan: Planned) -> BoxFuture<'static, Result<Done>> {
        Box::pin(async move { self.run(&self.call(self.options()), plan).await })
    }

    pub(crate) async fn write(&self, options: Options, write: Box<Statement>) -> Result<Done> {
        let call = self.call(options);
        let plan = self.plan(*write)?;
        self.run(&call, plan).await
    }
}

impl Guarded {
    pub(crate) fn new(
        target: Selection,
        reach: Reach,
        only_if: Option<Node>,
        once: Option<RawBson>,
        returning: Option<Returning>,
    ) -> Self {
        Self {
            needs_stored: only_if.is_some(),
            target,
            reach,
            only_if,
            once,
            returning,
            guards: Vec::new(),
            change: None,
            given: None,
            unnumbered: None,
            marks_new: false,
            pins: false,
            routes: false,
            ranks: false,
            assignments: Vec::new(),
            is_raw: false,
            marks: false,
            merges: false,
        }
    }

    /// Whether it needs no read beforehand.
    pub(crate) fn is_direct(&self) -> bool {
        self.once.is_none()
            && self.unnumbered.is_none()
            && !self.pins
            && !self.routes
            && !self.ranks
            && self.assignments.is_empty()
    }

    /// Whether it is an upsert that would pass by a deleted document whose `_id` is stored in another
    /// form, instead of colliding with it.
    pub(super) fn may_miss_deleted(&self, table: &Table) -> bool {
        self.reach == Reach::OneOrNew
            && table.mark().is_some()
            && self.target.key == Some(KeyKind::Id)
            && !self.target.node.is_lowered()
            && (!self.target.is_plain_key() || table.schema.drifted.has("_id"))
    }

    /// Whether one request does it all, so that it can be part of a batch.
    pub(crate) fn is_plain(&self) -> bool {
        let may_pass_over =
            |guard: &Guard| self.reach == Reach::Many && guard.kind == GuardKind::Asked;
        self.is_direct()
            && (!self.needs_stored || self.reach == Reach::Many)
            && self.guards.iter().all(may_pass_over)
    }

    /// Whether an upsert that misses the stored document collides with it. One that is stored in
    /// another form than the key's would be duplicated instead.
    pub(crate) fn collides(&self, call: &Call<'_>) -> bool {
        self.reach == Reach::OneOrNew
            && self.is_direct()
            && self.target.node.is_lowered()
            && !self.guards.iter().any(|guard| guard.failing.needs_expression())
            && call.joined.is_none()
    }

    pub(super) fn condition(&self) -> Node {
        Node::all(
            self.only_if
                .clone()
                .into_iter()
                .chain(self.guards.iter().cloned().map(Guard::condition)),
        )
    }

    pub(super) fn upsert_query(
        &self,
        table: &Table,
        target: &Selection,
        condition: Node,
    ) -> Result<Query> {
        let condition = if self.marks_new {
            condition.and(Node::equal(NEW_FIELD, RawBson::Null))
        } else {
            condition
        };
        table.query_with(target, &condition)
    }

    /// The whole of it as one write.
    pub(crate) fn take_write(&mut self, table: &Table) -> Result<Write> {
        Ok(write(
            self.upsert_query(table, &self.target, self.condition())?,
            self.change.take(),
            self.reach,
        ))
    }

    pub(super) fn operation(
        &self,
        table: &Table,
        mut query: Query,
        change: Option<Change>,
        reach: Reach,
    ) -> Result<Operation> {
        let Some(returning) = &self.returning else {
            return Ok(write(query, change, reach).into());
        };
        query.sort = if self.is_raw {
            returning.raw_sort.clone()
        } else {
            table.sort(&returning.order, &query)?
        };
        let (return_after, projection) =
            (!returning.before && change.is_some(), returning.projection.clone());
        let upsert = reach == Reach::OneOrNew;
        Ok(Operation::FindAndModify(FindAndModify {
            query,
            change,
            upsert,
            return_after,
            projection,
        }))
    }

    /// `is_keyed` says whether the filter is no more than the target.
    pub(super) fn intent(&self, table: &Table, target: &Selection, is_keyed: bool) -> Intent {
        match (self.merges || is_keyed).then(|| table.intent(target)) {
            Some(Intent::Keyed) if self.merges => Intent::Increment,
            intent => intent.unwrap_or_default(),
        }
    }

    async fn run(&mut self, table: &Table, call: &Call<'_>) -> Result<Done> {
        if !self.assignments.is_empty() {
            Box::pin(table.check_has_no_twin(call, self)).await?;
            self.assignments.clear();
        }
        if self.reach == Reach::Many {
            return Box::pin(self.run_on_many(table, call)).await;
        }
        if self.may_miss_deleted(table) {
            Box::pin(table.check_not_deleted(call, &self.target, ErrorKind::DuplicateKey)).await?;
        }
        let is_plain = self.is_plain();
        if is_plain || self.collides(call) && !self.needs_stored {
            let is_keyed =
                is_plain && self.change.is_some() && self.returning.is_none() && !self.marks_new;
            // An upsert has no miss to learn from, so it asks for all the spellings of its key at once.
            let own = self.target.in_own_form();
            let target = own.as_ref().filter(|_| self.reach == Reach::One).unwrap_or(&self.target);
            let intent = self.intent(table, own.as_ref().unwrap_or(target), is_keyed);
            let query = self.upsert_query(table, target, self.condition())?;
            let change = if is_plain { self.change.take() } else { self.change.clone() };
            let mut operation = self.operation(table, query, change, self.reach)?;
            let races = is_plain && self.reach == Reach::OneOrNew && !self.is_raw;
            match send_until_settled(
                table,
                call,
                &operation,
                intent,
                if races { UPSERT_ATTEMPTS } else { 1 },
            )
            .await
            {
                Err(error) if !is_plain && may_be_lost_race(call, &error) => {}
                Ok(done) if own.is_some() && self.reach == Reach::One && !done.has_matched() => {
                    refilter(
                        &mut operation,
                        self.upsert_query(table, &self.target, self.condition())?,
                    );
                    return Box::pin(table.send(call, &operation, Intent::Other)).await;
                }
                result => return result,
            }
        }
        Box::pin(self.run_in_steps(table, call)).await
    }
}

pub(super) fn write(query: Query, change: Option<Change>, reach: Reach) -> Write {
    let (upsert, many) = (reach == Reach::OneOrNew, reach == Reach::Many);
    match change {
        Some(change) => Write::Update { query, change, upsert, many },
        None => Write::Delete { query, many },
    }
}

/// Gives one write or find-and-modify the filter of this query.
fn refilter(operation: &mut Operation, Query { filter, .. }: Query) {
    match operation {
        Operation::FindAndModify(write) => write.query.filter = filter,
        Operation::Write { writes, .. } => {
            if let [Write::Update { query, .. } | Write::Delete { query, .. }] = &mut writes[..] {
                query.filter = filter;
            }
        }
        _ => {}
    }
}

/// In a transaction the error has already ended it, and a lost race is a write conflict anyway.
pub(crate) fn may_be_lost_race(call: &Call<'_>, error: &Error) -> bool {
    error.kind() == ErrorKind::DuplicateKey && call.joined.is_none()
}

/// Sends an upsert again while it may have lost a race.
pub(crate) async fn send_until_settled(
    table: &Table,
    call: &Call<'_>,
    operation: &Operation,
    intent: Intent,
    mut attempts: u32,
) -> Result<Done> {
    loop {
        attempts -= 1;
        match table.send(call, operation, intent).await {
            Err(error) if attempts > 0 && may_be_lost_race(call, &error) => {}
            result => return result,
        }
    }
}

/// Sends a write that no hook sees, and turns a refusal into an error.
pub(super) async fn send(call: &Call<'_>, operation: &Operation, intent: Intent) -> Result<Done> {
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

//! Sends a planned write, with its preconditions and retries.

use std::slice;

use bson::{RawBson, RawDocumentBuf};

use super::{
    Reach, Returning, Statement, Table,
    numbering::GivenNumber,
    once::{Recalled, unapplied},
    statement::Planned,
};
use crate::{
    backend::{Change, Find, FindAndModify, Intent, Operation, Options, Query, Write},
    database::Call,
    error::{Error, ErrorKind, Result, WriteReport},
    model::projection,
    query::{Dotted, Edits, Exact, Guard, GuardKind, KeyKind, NEW_FIELD, Node, Selection},
    value::raw,
};

/// A lost race and a real collision give the same error; only trying again tells them apart.
pub(crate) const UPSERT_ATTEMPTS: u32 = 4;

/// How often the document may appear or change between a write and the look that explains its miss.
const MAX_ROUNDS: u32 = 100;

/// The error of an `only_if`.
pub(crate) const UNMET: &str = "the document exists, but a condition of the write does not hold";

/// A change to stored documents, and what must hold for it.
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
    /// The edits and the guards that are part of them, if inserting needs a number from the counter.
    pub(crate) unnumbered: Option<Box<(Edits, Vec<Guard>)>>,
    /// Whether the change is a pipeline that has to be told if the document is new.
    pub(crate) marks_new: bool,
    /// Whether the key's collation would leak into other comparisons.
    pub(crate) pins: bool,
    /// Whether the shard key has to be read first.
    pub(crate) routes: bool,
    pub(crate) is_raw: bool,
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
    /// It may go through now, with this anchor for `once`.
    TryAgain(Option<RawBson>),
}

impl Table {
    pub(crate) async fn run(&self, call: &Call<'_>, plan: Planned) -> Result<Done> {
        match plan {
            Planned::Insert(document) => {
                let given = self.number_in(&document);
                let done = send(call, &Write::Insert(document).into(), Intent::Other).await?;
                if given.is_some() {
                    Box::pin(self.advance_counters(call, given)).await;
                }
                Ok(done)
            }
            Planned::Create(document) => {
                let document = Box::pin(self.insert_numbered(call, &document)).await?;
                Ok(Done { document: Some(document), ..Done::default() })
            }
            Planned::ReadFirst(write) => self.read_and_overwrite(call, *write).await,
            Planned::Change(mut change) => {
                let done = change.run(self, call).await?;
                if change.given.is_some()
                    && (change.returning.is_some() || !done.report.upserted.is_empty())
                {
                    Box::pin(self.advance_counters(call, change.given)).await;
                }
                Ok(done)
            }
        }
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
            is_raw: false,
        }
    }

    /// Whether it needs no read beforehand.
    pub(crate) fn is_direct(&self) -> bool {
        let sorts_by_default =
            self.returning.as_ref().is_some_and(|it| !it.order.defaulted.is_empty());
        self.once.is_none()
            && self.unnumbered.is_none()
            && !self.pins
            && !self.routes
            && !sorts_by_default
    }

    /// Whether one request does it all, so that it can be part of a batch.
    pub(crate) fn is_plain(&self) -> bool {
        let may_pass_over =
            |guard: &Guard| self.reach == Reach::Many && guard.kind == GuardKind::Asked;
        self.is_direct()
            && (!self.needs_stored || self.reach == Reach::Many)
            && self.guards.iter().all(may_pass_over)
    }

    /// Whether an upsert that misses the stored document collides with it. One that is stored in another
    /// form than the key's would be duplicated instead.
    pub(crate) fn collides(&self, call: &Call<'_>) -> bool {
        self.reach == Reach::OneOrNew
            && self.is_direct()
            && self.target.node.is_lowered()
            && call.joined.is_none()
    }

    fn condition(&self) -> Node {
        Node::all(
            self.only_if
                .clone()
                .into_iter()
                .chain(self.guards.iter().cloned().map(Guard::condition)),
        )
    }

    fn upsert_query(&self, table: &Table, condition: Node) -> Result<Query> {
        let condition = if self.marks_new {
            condition.and(Node::equal(NEW_FIELD, RawBson::Null))
        } else {
            condition
        };
        table.query_with(&self.target, &condition)
    }

    /// The whole of it as one write.
    pub(crate) fn take_write(&mut self, table: &Table) -> Result<Write> {
        Ok(write(self.upsert_query(table, self.condition())?, self.change.take(), self.reach))
    }

    fn operation(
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

    async fn run(&mut self, table: &Table, call: &Call<'_>) -> Result<Done> {
        if self.reach == Reach::Many {
            return Box::pin(self.run_on_many(table, call)).await;
        }
        let is_plain = self.is_plain();
        if is_plain || self.collides(call) && !self.needs_stored {
            let is_keyed =
                is_plain && self.change.is_some() && self.returning.is_none() && !self.marks_new;
            let intent = if is_keyed { Table::intent(&self.target) } else { Intent::Other };
            let change = if is_plain { self.change.take() } else { self.change.clone() };
            let operation = self.operation(
                table,
                self.upsert_query(table, self.condition())?,
                change,
                self.reach,
            )?;
            let races = is_plain && self.reach == Reach::OneOrNew && !self.is_raw;
            match send_until_settled(
                call,
                &operation,
                intent,
                if races { UPSERT_ATTEMPTS } else { 1 },
            )
            .await
            {
                Err(error) if !is_plain && may_be_lost_race(call, &error) => {}
                result => return result,
            }
        }
        Box::pin(self.run_in_steps(table, call)).await
    }

    /// Passes over the documents that fail the caller's own guards, and refuses if one fails ours.
    async fn run_on_many(&mut self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let (asked, ours): (Vec<_>, Vec<_>) =
            self.guards.iter().cloned().partition(|it| it.kind == GuardKind::Asked);
        let asked = Node::all(asked.into_iter().map(Guard::condition));
        if let Some(guard) = failing(table, call, &self.target, &asked, &ours).await? {
            return Err(guard.error());
        }
        let sent = send(call, &self.take_write(table)?.into(), Intent::Other).await;
        sent.map_err(|error| error.partial(call.joined.is_none()))
    }

    /// Tries the stored document first. After a miss it finds out why, and inserts if it may.
    async fn run_in_steps(&self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let (mut collisions, mut number, mut anchor) = (0, None, None);
        for _ in 0..MAX_ROUNDS {
            let target =
                if self.pins { self.pin(table, call).await? } else { Some(self.target.clone()) };
            if let Some(target) = &target {
                let done = self.change_stored(table, call, target, anchor.as_ref()).await?;
                if done.has_matched() {
                    return Ok(done);
                }
                match self.explain_miss(table, call, target).await? {
                    Miss::Absent if self.pins => continue,
                    Miss::Absent => {}
                    Miss::AlreadyApplied => {
                        return Ok(Done { already_applied: true, ..Done::default() });
                    }
                    Miss::TryAgain(newer) => {
                        anchor = newer;
                        continue;
                    }
                }
            }
            if self.reach != Reach::OneOrNew {
                return if self.needs_stored {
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
            self.target.node.equalities().map(|(path, _)| Dotted::from(path.to_owned())).collect();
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
        anchor: Option<&RawBson>,
    ) -> Result<Done> {
        let condition =
            self.once.iter().map(|id| unapplied(id, anchor)).fold(self.condition(), Node::and);
        let query = table.query_with(target, &condition)?;
        let change = async |query| {
            send(
                call,
                &self.operation(table, query, self.change.clone(), Reach::One)?,
                Intent::Other,
            )
            .await
        };
        let order = self.returning.as_ref().map(|it| it.order.clone()).unwrap_or_default();
        let order = table.settle(&call.for_writing(), order, &query).await?;
        if !self.routes && order.defaulted.is_empty() {
            return change(query).await;
        }
        // A miss means that another write has taken that document out of the filter.
        while let Some(first) = table.narrow_to_first(call, query.clone(), &order).await? {
            let done = change(first).await?;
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
        let is_conditional = self.only_if.is_some() || !self.guards.is_empty();
        if self.once.is_none()
            && !(is_conditional && table.exists(call, target, &Node::Everything).await?)
        {
            return Ok(Miss::Absent);
        }
        let holds = !is_conditional || table.exists(call, target, &self.condition()).await?;
        // Asked last, so that a twin which lands meanwhile is not taken for a failed condition.
        let recalled = match &self.once {
            Some(id) => table.recall(call, target, id).await?,
            None => Recalled::NotApplied { anchor: None },
        };
        match recalled {
            Recalled::NoDocument => Ok(Miss::Absent),
            Recalled::Applied => Ok(Miss::AlreadyApplied),
            Recalled::NotApplied { anchor } if holds => Ok(Miss::TryAgain(anchor)),
            // The document may have come only after the conditions were looked at.
            Recalled::NotApplied { anchor }
                if self.once.is_some() && table.exists(call, target, &self.condition()).await? =>
            {
                Ok(Miss::TryAgain(anchor))
            }
            Recalled::NotApplied { .. } => {
                let guard = match (&self.only_if, &self.guards[..]) {
                    (None, [only]) => Some(only),
                    _ => failing(table, call, target, &Node::Everything, &self.guards).await?,
                };
                Err(guard
                    .map_or_else(|| Error::new(ErrorKind::PreconditionFailed, UNMET), Guard::error))
            }
        }
    }

    async fn insert(&self, table: &Table, call: &Call<'_>, number: Option<i64>) -> Result<Done> {
        let change = match self.unnumbered.as_deref().cloned().zip(number) {
            Some(((mut edits, refusals), number)) => {
                edits.initial.push(table.stored_number(number)?);
                Some(edits.render(Exact::UNCOLLATED, &refusals)?)
            }
            None => self.change.clone(),
        };
        // A document that appears meanwhile must meet the conditions, so this may only insert.
        let is_conditional =
            self.only_if.is_some() || !self.guards.is_empty() || self.once.is_some() || self.pins;
        let never =
            if is_conditional { Node::test("_id", "$exists", false) } else { Node::Everything };
        let operation =
            self.operation(table, self.upsert_query(table, never)?, change, Reach::OneOrNew)?;
        send(call, &operation, Intent::Other).await
    }
}

/// A guard that a document of the target fails, among those that meet the condition.
async fn failing<'a>(
    table: &Table,
    call: &Call<'_>,
    target: &Selection,
    condition: &Node,
    guards: &'a [Guard],
) -> Result<Option<&'a Guard>> {
    let any_fails = async |guards: &[Guard]| {
        let failing = Node::any(guards.iter().map(|guard| guard.failing.clone()));
        table.exists(call, target, &condition.clone().and(failing)).await
    };
    let mut suspects = guards;
    if suspects.is_empty() || !any_fails(suspects).await? {
        return Ok(None);
    }
    while let [first, others @ ..] = suspects
        && !others.is_empty()
        && !any_fails(slice::from_ref(first)).await?
    {
        suspects = others;
    }
    Ok(suspects.first())
}

fn write(query: Query, change: Option<Change>, reach: Reach) -> Write {
    let (upsert, many) = (reach == Reach::OneOrNew, reach == Reach::Many);
    match change {
        Some(change) => Write::Update { query, change, upsert, many },
        None => Write::Delete { query, many },
    }
}

/// In a transaction the error has already ended it, and a lost race is a write conflict anyway.
pub(crate) fn may_be_lost_race(call: &Call<'_>, error: &Error) -> bool {
    error.kind() == ErrorKind::DuplicateKey && call.joined.is_none()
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

//! Many writes at once. Runs of plain writes share a request; the others go alone, in their place,
//! because a batch does not tell which of its writes missed.

use std::collections::VecDeque;

use bson::RawBson;
use futures_util::future::BoxFuture;

use super::{
    Hooked, Statement, Table, id_of,
    numbering::GivenNumber,
    running::{Done, UPSERT_ATTEMPTS, may_be_lost_race, send_until_settled},
    statement::Planned,
    whole::WOULD_INSERT,
};
use crate::{
    backend::{Intent, Operation, Write},
    database::Call,
    error::{Error, ErrorKind, Result, WriteReport},
};

/// If an upsert loses a race, an ordered run sends its later writes again. This limits how many are
/// sent twice.
const MAX_UPSERTS_IN_RUN: usize = 1_000;

/// A planned write, in the form that it is sent in.
#[derive(Clone)]
enum Job {
    Shared(Shared),
    Alone(Planned),
}

/// A write that can share a request.
#[derive(Clone)]
struct Shared {
    write: Write,
    given: Option<GivenNumber>,
    /// Whether it is a soft delete. Those share a request only with each other, so that the reply's
    /// count can be reported as deleted.
    marks: bool,
    /// What to do instead if its document has changed or gone since it was read.
    if_changed: Option<Box<Statement>>,
}

impl Shared {
    fn new(write: Write, given: Option<GivenNumber>) -> Self {
        Self { write, given, marks: false, if_changed: None }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Finished {
    pub(crate) report: WriteReport,
    pub(crate) inserted: Vec<(usize, RawBson)>,
    pub(crate) already_applied: Vec<usize>,
}

/// A batch that is being sent.
struct Batch<'a> {
    table: &'a Table,
    call: &'a Call<'a>,
    ordered: bool,
    total: usize,
    unsent: VecDeque<Job>,
    finished: Finished,
    /// The positions up to which it has looked ahead, for numbers to draw and for documents to read.
    numbered_to: usize,
    read_to: usize,
}

fn in_write(at: usize) -> impl Fn(Error) -> Error {
    move |error| error.context(&format!("write {at}"))
}

impl Table {
    fn job(&self, plan: Planned) -> Result<Job> {
        Ok(match plan {
            Planned::Insert(document) => {
                let given = self.number_in(&document);
                Job::Shared(Shared::new(Write::Insert(document), given))
            }
            Planned::Change(mut change)
                if change.is_plain()
                    && self.shares_requests()
                    && !change.may_miss_deleted(self) =>
            {
                let shared = Shared::new(change.take_write(self)?, change.given);
                Job::Shared(Shared { marks: change.marks, ..shared })
            }
            plan => Job::Alone(plan),
        })
    }

    /// A hook needs each changed document, which only a request of its own gives.
    fn shares_requests(&self) -> bool {
        matches!(self.hooked, Hooked::No)
    }

    /// Plans every write before it sends any.
    pub(crate) async fn run_batch(
        &self,
        call: &Call<'_>,
        writes: impl ExactSizeIterator<Item = Statement>,
        ordered: bool,
    ) -> Result<Finished> {
        let (mut unsent, mut finished) =
            (VecDeque::with_capacity(writes.len()), Finished::default());
        for (at, write) in writes.enumerate() {
            let plan = self.plan(Statement { is_batched: true, ..write }).map_err(in_write(at))?;
            if let Planned::Insert(document) | Planned::Create(document) = &plan {
                finished.inserted.push((at, id_of(document).map_err(in_write(at))?));
            }
            unsent.push_back(self.job(plan).map_err(in_write(at))?);
        }
        let has_steps =
            || unsent.iter().any(|job| matches!(job, Job::Alone(plan) if self.has_steps(plan)));
        match self.hooked {
            // The first refusal ends the transaction, so there is no going on after it.
            Hooked::Yes(hook) => {
                self.with_hook(hook, call, move |table| table.send_owned(unsent, finished)).await
            }
            _ if let Some((joined, table)) = self.apart(call, has_steps) => {
                joined.alone(table.send_owned(unsent, finished)).await
            }
            _ => self.send_jobs(call, unsent, finished, ordered).await,
        }
    }

    fn send_owned(
        self,
        unsent: VecDeque<Job>,
        finished: Finished,
    ) -> BoxFuture<'static, Result<Finished>> {
        Box::pin(
            async move { self.send_jobs(&self.call(self.options()), unsent, finished, true).await },
        )
    }

    async fn send_jobs(
        &self,
        call: &Call<'_>,
        mut unsent: VecDeque<Job>,
        finished: Finished,
        ordered: bool,
    ) -> Result<Finished> {
        let total = unsent.len();
        let inserted = unsent.iter_mut().filter_map(|job| match job {
            Job::Shared(Shared { write: Write::Insert(document), .. })
            | Job::Alone(Planned::Create(document)) => Some(document),
            _ => None,
        });
        self.take_stored_keys(call, inserted.collect()).await?;
        let mut batch = Batch {
            table: self,
            call,
            ordered,
            total,
            unsent,
            finished,
            numbered_to: 0,
            read_to: 0,
        };
        let (sent, finished) = (self.leaving_no_gap(call, batch.send()).await, batch.finished);
        let first = finished.report.errors.first().map(|(at, error)| in_write(*at)(error.clone()));
        let Some(error) = sent.err().or(first) else { return Ok(finished) };
        // A failed precondition is no error to the server, which would commit the writes before it.
        call.joined.iter().for_each(|joined| joined.fail(&error));
        Err(error.partial(call.joined.is_none()).with_report(finished.report))
    }
}

impl Batch<'_> {
    /// The position of the next write.
    fn position(&self) -> usize {
        self.total - self.unsent.len()
    }

    async fn send(&mut self) -> Result<()> {
        while !self.unsent.is_empty() && (!self.ordered || self.finished.report.errors.is_empty()) {
            self.number_ahead().await?;
            self.read_ahead().await?;
            let at = self.position();
            if let Some(Job::Alone(plan)) =
                self.unsent.pop_front_if(|job| matches!(job, Job::Alone(_)))
            {
                let done = self.table.run(self.call, plan).await;
                self.finished
                    .already_applied
                    .extend(done.as_ref().is_ok_and(|it| it.already_applied).then_some(at));
                record(&mut self.finished.report, at, done)?;
                continue;
            }
            let mut report = WriteReport::default();
            let sent = self.send_run(&mut report).await;
            self.finished.report.absorb(report, at);
            sent?;
        }
        Ok(())
    }

    /// Draws numbers for the next creates in one request. It stops at a write that brings its own
    /// number, because the counter moves past that number only once it is stored.
    async fn number_ahead(&mut self) -> Result<()> {
        let brings_none = |job: &Job| match job {
            Job::Shared(shared) => shared.given.is_none(),
            Job::Alone(Planned::Change(change)) => change.given.is_none(),
            Job::Alone(plan) => matches!(plan, Planned::Create(_)),
        };
        let is_create = |job: &Job| matches!(job, Job::Alone(Planned::Create(_)));
        if !self.table.draws_numbers() || self.position() < self.numbered_to {
            return Ok(());
        }
        let ahead = self.unsent.iter().take_while(|it| brings_none(it)).count();
        self.numbered_to = self.position() + ahead;
        let count = self.unsent.range(..ahead).filter(|job| is_create(job)).count();
        if count == 0 {
            return Ok(());
        }
        let (start, mut next) =
            (self.position(), self.table.draw_free(self.call, count as i64).await?);
        for (at, job) in (start..).zip(self.unsent.range_mut(..ahead)) {
            let Job::Alone(Planned::Create(document)) = job else { continue };
            let document = self.table.with_number(document, next)?;
            if let Ok(entry) = self.finished.inserted.binary_search_by_key(&at, |(at, _)| *at) {
                self.finished.inserted[entry].1 = id_of(&document)?;
            }
            *job = Job::Shared(Shared::new(Write::Insert(document), None));
            next += 1;
        }
        Ok(())
    }

    /// Reads, in one request, the documents that the next run of overwrites depends on.
    async fn read_ahead(&mut self) -> Result<()> {
        // In a transaction a write cannot be redone, so nothing may come between it and its read.
        // Elsewhere it stops at a delete, which could leave every later write to be redone alone.
        let in_reach = |job: &&Job| match job {
            Job::Shared(Shared { write: Write::Delete { .. }, .. }) => false,
            Job::Shared(shared) => self.call.joined.is_none() && !shared.marks,
            Job::Alone(plan) => matches!(plan, Planned::ReadFirst(write) if write.can_share_read()),
        };
        let is_next = matches!(self.unsent.front(), Some(job @ Job::Alone(_)) if in_reach(&job));
        if !is_next || !self.table.shares_requests() || self.position() < self.read_to {
            return Ok(());
        }
        let jobs = self.unsent.iter().take(MAX_UPSERTS_IN_RUN).take_while(in_reach).enumerate();
        let (places, writes): (Vec<_>, Vec<_>) = jobs
            .filter_map(|(at, job)| {
                if let Job::Alone(Planned::ReadFirst(write)) = job {
                    Some((at, &**write))
                } else {
                    None
                }
            })
            .unzip();
        let read = self.table.read_for(self.call, writes).await?;
        let last = read.len().checked_sub(1).unwrap_or(places.len() - 1);
        self.read_to = self.position() + places[last] + 1;
        for (at, mut write) in places.into_iter().zip(read) {
            let if_changed = Some(Box::new(Statement { stored: None, ..write.clone() }));
            write.refuse_insert();
            // One that is refused, or cannot share a request, goes alone and says why in its place.
            let Ok(Planned::Change(mut change)) = self.table.plan(write) else { continue };
            if change.is_direct() && change.guards.is_empty() && change.target.node.is_lowered() {
                let shared = Shared::new(change.take_write(self.table)?, change.given);
                self.unsent[at] = Job::Shared(Shared { if_changed, ..shared });
            }
        }
        Ok(())
    }

    /// Sends a run, and then each upsert that may have lost a race. If that had stopped an ordered
    /// run, what came after it is unsent again.
    async fn send_run(&mut self, report: &mut WriteReport) -> Result<()> {
        let (mut writes, mut notes, mut upserts) = (Vec::new(), Vec::new(), 0);
        let marks = matches!(self.unsent.front(), Some(Job::Shared(first)) if first.marks);
        while upserts < MAX_UPSERTS_IN_RUN
            && let Some(Job::Shared(shared)) =
                self.unsent.pop_front_if(|job| matches!(job, Job::Shared(it) if it.marks == marks))
        {
            upserts += usize::from(is_upsert(&shared.write));
            writes.push(shared.write);
            notes.push((shared.given, shared.if_changed));
        }
        let (call, ordered) = (self.call, self.ordered);
        self.table.note_inserts(&writes)?;
        let mut operation = Operation::Write { writes, ordered };
        let written = call.run(&operation).await?.into_written()?;
        *report = if marks { written.of_marking() } else { written };
        let Operation::Write { writes, .. } = &mut operation else { return Ok(()) };
        let mut sent = Ok(());
        for (at, error) in std::mem::take(&mut report.errors) {
            let is_gone = notes[at].1.is_some() && error.code() == Some(WOULD_INSERT);
            let may_retry = sent.is_ok()
                && (is_gone || may_be_lost_race(call, &error))
                && is_upsert(&writes[at]);
            let done = match notes[at].1.take() {
                _ if !may_retry => {
                    report.errors.push((at, error));
                    continue;
                }
                Some(write) => self.table.read_and_overwrite(call, *write).await,
                None => {
                    send_until_settled(
                        self.table,
                        call,
                        &writes[at].clone().into(),
                        Intent::Other,
                        UPSERT_ATTEMPTS - 1,
                    )
                    .await
                }
            };
            if ordered && done.is_ok() {
                for (write, (given, if_changed)) in
                    writes.drain(at + 1..).zip(notes.drain(at + 1..)).rev()
                {
                    self.unsent.push_front(Job::Shared(Shared { write, given, marks, if_changed }));
                }
            }
            sent = record(report, at, done);
        }
        report.upserted.sort_by_key(|(at, _)| *at);

        let is_stored = |at: usize| match writes[at] {
            _ if ordered && report.errors.first().is_some_and(|(first, _)| *first <= at) => false,
            Write::Insert(_) => report.errors.binary_search_by_key(&at, |(at, _)| *at).is_err(),
            _ => report.upserted.binary_search_by_key(&at, |(at, _)| *at).is_ok(),
        };
        let given = notes
            .into_iter()
            .enumerate()
            .filter_map(|(at, (given, _))| given.filter(|_| is_stored(at)));
        self.table.advance_counters(call, Vec::from_iter(given)).await;
        sent
    }
}

/// Adds the result of a write that went alone. An error that is not about that write ends the
/// batch.
fn record(report: &mut WriteReport, at: usize, done: Result<Done>) -> Result<()> {
    use ErrorKind::{Authentication, Connection, OutcomeUnknown, Timeout, Transaction};
    match done {
        Ok(done) => report.absorb(done.report, at),
        Err(error)
            if matches!(
                error.kind(),
                OutcomeUnknown | Connection | Timeout | Authentication | Transaction
            ) =>
        {
            return Err(error);
        }
        Err(error) => report.errors.push((at, error)),
    }
    Ok(())
}

fn is_upsert(write: &Write) -> bool {
    matches!(write, Write::Update { upsert: true, .. })
}

//! Many writes at once. Runs of plain writes share a request; the others go alone, in their place,
//! because a batch does not tell which of its writes missed.

use std::collections::VecDeque;

use bson::{RawBson, RawDocumentBuf};

use super::{
    Table, id_of,
    import::{Careful, Import, Planned},
    numbering::GivenNumbers,
    prepared::{Done, Prepared, UPSERT_ATTEMPTS, may_be_lost_race, send_until_settled},
    single::{Single, guarded},
};
use crate::{
    backend::{Intent, Operation, Write},
    database::Call,
    error::{Error, ErrorKind, Result, WriteReport},
    query::{Edits, Selection},
};

/// After a lost race an ordered run sends its rest again, so its length bounds the waste.
const MAX_UPSERTS_IN_RUN: usize = 1_000;

/// A write as the user described it.
pub(crate) enum Job {
    Insert(Result<RawDocumentBuf>),
    /// An insert whose `auto_increment` field is yet to be drawn.
    Numbered(Result<RawDocumentBuf>),
    Single(Box<Single>),
    /// An update of every match or, with no edits, a delete.
    Many(Box<(Selection, Option<Edits>)>),
    Import(Box<Import>),
}

enum Step {
    Plain(Write),
    Numbered(RawDocumentBuf),
    Alone(Box<Prepared>),
    Careful(Box<Careful>),
}

#[derive(Default)]
pub(crate) struct Finished {
    pub(crate) report: WriteReport,
    pub(crate) inserted: Vec<(usize, RawBson)>,
    pub(crate) already_applied: Vec<usize>,
}

fn in_write(at: usize) -> impl Fn(Error) -> Error {
    move |error| error.context(&format!("write {at}"))
}

impl Table {
    pub(crate) fn write_many(&self, target: &Selection, edits: Option<Edits>) -> Result<Write> {
        target.check_not_empty()?;
        let Some(mut edits) = edits else {
            return Ok(Write::Delete { query: self.query(target)?, many: true });
        };
        if target.is_collated_key() && edits.compares_text {
            return Err(Error::invalid(
                "the collation of this key would change what the update does; use `update_one`",
            ));
        }
        self.stamp(&mut edits, false)?;
        let query =
            self.guarded_query(target, guarded(target, None, Some(&mut edits))?.as_ref())?;
        Ok(Write::Update { query, change: edits.render()?, upsert: false, many: true })
    }

    fn step(&self, job: Job, given: &mut GivenNumbers) -> Result<Step> {
        Ok(match job {
            Job::Insert(document) => {
                let document = self.admit(document?)?;
                self.note_number_in(&document, given)?;
                Step::Plain(Write::Insert(document))
            }
            Job::Numbered(document) => Step::Numbered(document?),
            Job::Many(many) => Step::Plain(self.write_many(&many.0, many.1)?),
            Job::Single(single) => match single.prepare(self, given)? {
                prepared if prepared.is_plain() => Step::Plain(prepared.into_write(self)?),
                prepared => Step::Alone(prepared),
            },
            Job::Import(import) => match import.plan(self, given)? {
                Planned::Blind(single) => self.step(Job::Single(single), given)?,
                Planned::Careful(careful) => Step::Careful(careful),
            },
        })
    }

    /// Checks every job before it sends any.
    pub(crate) async fn run_batch(
        &self,
        call: &Call<'_>,
        jobs: Vec<Job>,
        ordered: bool,
    ) -> Result<Finished> {
        let mut given = GivenNumbers::default();
        let mut steps = VecDeque::with_capacity(jobs.len());
        for (at, job) in jobs.into_iter().enumerate() {
            steps.push_back(self.step(job, &mut given).map_err(in_write(at))?);
        }
        self.pass(call, given).await?;
        self.number(call, &mut steps).await?;
        let mut finished = Finished::default();
        for (at, step) in steps.iter().enumerate() {
            if let Step::Plain(Write::Insert(document)) = step {
                finished.inserted.push((at, id_of(document).map_err(in_write(at))?));
            }
        }
        let sent = self.send_steps(call, steps, ordered, &mut finished).await;
        let first = finished.report.errors.first().map(|(at, error)| in_write(*at)(error.clone()));
        let Some(error) = sent.err().or(first) else { return Ok(finished) };
        // A failed precondition is no error to the server, which would commit the writes before it.
        call.scope.iter().for_each(|scope| scope.fail(&error));
        Err(error.partial(call.scope.is_none()).with_report(finished.report))
    }

    async fn number(&self, call: &Call<'_>, steps: &mut VecDeque<Step>) -> Result<()> {
        let count = steps.iter().filter(|step| matches!(step, Step::Numbered(_))).count();
        if count == 0 {
            return Ok(());
        }
        let mut next = self.draw_free(call, count as i64).await?;
        for step in steps {
            if let Step::Numbered(document) = step {
                *step = Step::Plain(Write::Insert(self.with_number(document, next)?));
                next += 1;
            }
        }
        Ok(())
    }

    async fn send_steps(
        &self,
        call: &Call<'_>,
        mut steps: VecDeque<Step>,
        ordered: bool,
        finished: &mut Finished,
    ) -> Result<()> {
        let total = steps.len();
        while !steps.is_empty() && (!ordered || finished.report.errors.is_empty()) {
            let at = total - steps.len();
            let run = take_run(&mut steps);
            if !run.is_empty() {
                let mut report = WriteReport::default();
                let sent = send_run(call, run, ordered, &mut steps, &mut report).await;
                finished.report.absorb(report, at);
                sent?;
                continue;
            }
            let done = match steps.pop_front() {
                Some(Step::Alone(prepared)) => prepared.run(self, call).await,
                Some(Step::Careful(careful)) => careful.run(self, call).await,
                _ => Ok(Done::default()),
            };
            finished
                .already_applied
                .extend(done.as_ref().is_ok_and(|done| done.already_applied).then_some(at));
            record(&mut finished.report, at, done)?;
        }
        Ok(())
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

fn take_run(steps: &mut VecDeque<Step>) -> Vec<Write> {
    let (mut run, mut upserts) = (Vec::new(), 0);
    while upserts < MAX_UPSERTS_IN_RUN
        && let Some(Step::Plain(write)) = steps.pop_front_if(|step| matches!(step, Step::Plain(_)))
    {
        upserts += usize::from(is_upsert(&write));
        run.push(write);
    }
    run
}

/// Sends a run, and then each upsert that may have lost a race. If that had stopped an ordered
/// run, what came after it goes back to `steps`.
async fn send_run(
    call: &Call<'_>,
    writes: Vec<Write>,
    ordered: bool,
    steps: &mut VecDeque<Step>,
    report: &mut WriteReport,
) -> Result<()> {
    let mut operation = Operation::Write { writes, ordered };
    *report = call.run(&operation).await?.into_written()?;
    let Operation::Write { writes, .. } = &mut operation else { return Ok(()) };
    let mut sent = Ok(());
    for (at, error) in std::mem::take(&mut report.errors) {
        let may_retry = sent.is_ok() && may_be_lost_race(call, &error);
        let done = match writes.get(at).filter(|write| may_retry && is_upsert(write)) {
            Some(upsert) => {
                send_until_settled(call, &upsert.clone().into(), Intent::Other, UPSERT_ATTEMPTS - 1)
                    .await
            }
            None => {
                report.errors.push((at, error));
                continue;
            }
        };
        if ordered && done.is_ok() {
            writes.drain(at + 1..).rev().for_each(|write| steps.push_front(Step::Plain(write)));
        }
        sent = record(report, at, done);
    }
    report.upserted.sort_by_key(|(at, _)| *at);
    sent
}

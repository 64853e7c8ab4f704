//! Writes, which run under the database's lock and can stop to wait for a transaction.

use atomdoc_core::{
    Error, Result,
    backend::{
        Change, Environment, FindAndModify, Intent, MAX_STORED_DEPTH, Query, Reply, Write,
        WriteReport, check_bson, check_write_size,
    },
};

use super::{IN_STATEMENT, Parsed, check_all, context, project};
use crate::{
    expression::Context,
    query::Projection,
    storage::{Record, RecordId},
    transactions::{Halt, Writer},
    update::{Update, check_size, with_id_first},
    values::{Doc, Stored, Value},
};

/// How far a batch of writes has come.
pub struct Batch<'a> {
    /// How many documents a write to many may change before it is interrupted.
    allowance: u64,
    environment: &'a dyn Environment,
    report: WriteReport,
    position: usize,
    progress: Progress,
}

/// What the current write has done.
#[derive(Default)]
struct Progress {
    last: RecordId,
    matched: u64,
    changed: u64,
}

impl<'a> Batch<'a> {
    pub fn new(allowance: u64, environment: &'a dyn Environment) -> Self {
        let (report, progress) = Default::default();
        Self { allowance, environment, report, position: 0, progress }
    }

    /// Carries on from where it was blocked.
    pub fn advance(
        &mut self,
        writes: &[Write],
        ordered: bool,
        writer: &mut Writer<'_>,
    ) -> Result<WriteReport, Halt> {
        while let Some(write) = writes.get(self.position) {
            match self.run(write, writer) {
                Ok(()) => {}
                Err(Halt::Failed(error)) if !error.is_transient() => {
                    self.report.errors.push((self.position, error));
                    if ordered || writer.is_in_transaction() {
                        break;
                    }
                }
                Err(halt) => return Err(halt),
            }
            self.position += 1;
            self.progress = Progress::default();
        }
        Ok(std::mem::take(&mut self.report))
    }

    fn run(&mut self, write: &Write, writer: &mut Writer<'_>) -> Result<(), Halt> {
        match write {
            Write::Insert(document) => {
                check_size(document.as_bytes().len())?;
                check_bson(document, MAX_STORED_DEPTH)?;
                insert(&with_id_first(document.into(), true, self.environment)?, writer)?;
                self.report.inserted += 1;
            }
            Write::Update { query, change, upsert, many } => {
                check_write_size(query, Some(change))?;
                if *many && (query.sort.is_some() || matches!(change, Change::Replacement(_))) {
                    let message = "an update of many documents takes no sort and no replacement";
                    return Err(Error::server(9, message).into());
                }
                let context = context(query.collation.as_ref(), writer.now)?;
                let update = parse_update(change, &context)?;
                let query = parse_query(query, *upsert, context)?;
                self.each_match(&query, *many, writer, |record, writer| {
                    Ok(modify(record, &update, &query, writer)?.is_some())
                })?;
                if *upsert && self.progress.matched == 0 {
                    let stored = insert_upserted(&update, &query, writer, self.environment)?;
                    let id = stored.doc().get("_id").unwrap_or(Value::NULL);
                    self.report.upserted.push((self.position, id.to_raw_bson()));
                }
                self.report.matched += self.progress.matched;
                self.report.modified += self.progress.changed;
            }
            Write::Delete { query: Query { sort: Some(_), .. }, .. } => {
                return Err(Error::server(40415, "a delete takes no sort").into());
            }
            Write::Delete { query, many } => {
                check_write_size(query, None)?;
                let query = Parsed::new(query, IN_STATEMENT, writer.now)?;
                self.each_match(&query, *many, writer, |it, writer| {
                    writer.delete(it).map(|()| true)
                })?;
                self.report.deleted += self.progress.changed;
            }
        }
        Ok(())
    }

    /// `change` says whether it changed the record.
    fn each_match(
        &mut self,
        query: &Parsed,
        many: bool,
        writer: &mut Writer<'_>,
        change: impl Fn(Record, &mut Writer<'_>) -> Result<bool, Halt>,
    ) -> Result<(), Halt> {
        let Some(collection) = writer.collection() else { return Ok(()) };
        let (progress, mut records) = (&mut self.progress, smallvec::SmallVec::<[_; 1]>::new());
        let searched =
            query.selection(if many { usize::MAX } else { 1 }).each(collection, |id, it| {
                records.extend((id > progress.last).then(|| Record { id, document: it.clone() }));
            });
        // After a wait it goes on from the last id, but `$near` gives the matches by distance.
        records.sort_by_key(|record| record.id);
        for record in records {
            if many && progress.changed == self.allowance {
                return Err(Error::server(11601, "the operation was interrupted").into());
            }
            let id = record.id;
            progress.changed += u64::from(change(record, writer)?);
            progress.matched += 1;
            progress.last = id;
        }
        // A filter that fails on one document has still changed those before it.
        Ok(searched?)
    }
}

pub fn find_and_modify(
    request: &FindAndModify,
    intent: Intent,
    writer: &mut Writer<'_>,
    environment: &dyn Environment,
) -> Result<Reply, Halt> {
    check_write_size(&request.query, request.change.as_ref())?;
    let context = context(request.query.collation.as_ref(), writer.now)?;
    let update = request.change.as_ref().map(|it| parse_update(it, &context)).transpose()?;
    let query = parse_query(&request.query, request.upsert, context)?;
    let projection = query.projection(request.projection.as_ref())?;
    if update.is_none() && (request.upsert || request.return_after) {
        return Err(
            Error::server(9, "a delete cannot upsert, nor return the document after").into()
        );
    }
    if request.return_after && projection.as_ref().is_some_and(Projection::is_positional) {
        return Err(Error::server(2, "`.$` cannot project the document after a change").into());
    }
    let found = writer.collection().map_or(Ok(None), |it| query.selection(1).first(it))?;
    let before = found.as_ref().map(|record| record.document.clone());
    let after = match (found, &update) {
        (Some(record), Some(update)) => modify(record, update, &query, writer)?,
        (Some(record), None) => writer.delete(record).map(|()| None)?,
        (None, Some(update)) if request.upsert => {
            Some(insert_upserted(update, &query, writer, environment)?)
        }
        (None, _) => None,
    };
    let created = after.as_ref().filter(|_| before.is_none() && intent == Intent::Detailed);
    let id = created.and_then(|it| it.doc().get("_id")).map(Value::to_raw_bson);
    let returned = after.filter(|_| request.return_after).or(before);
    let returned = returned.map(|it| project(it.doc(), projection.as_ref())).transpose()?;
    Ok(match id {
        Some(id) => Reply::Upserted(id, returned),
        None => Reply::Document(returned),
    })
}

fn parse_update<'a>(change: &'a Change, context: &Context) -> Result<Update<'a>> {
    match change {
        Change::Operators { update, array_filters } => {
            check_all(array_filters.iter().chain([update]), IN_STATEMENT)
        }
        Change::Pipeline(stages) => check_all(stages, IN_STATEMENT),
        Change::Replacement(document) => check_all([document], IN_STATEMENT),
    }?;
    Update::parse(change, context)
}

fn parse_query(query: &Query, upsert: bool, context: Context) -> Result<Parsed> {
    let query = Parsed::in_context(query, IN_STATEMENT, context)?;
    match upsert && query.filter.has_expression() {
        true => Err(Error::server(224, "`$expr` is not allowed in the filter of an upsert")),
        false => Ok(query),
    }
}

fn insert_upserted(
    update: &Update<'_>,
    query: &Parsed,
    writer: &mut Writer<'_>,
    environment: &dyn Environment,
) -> Result<Stored, Halt> {
    let created = update.create(&query.filter)?;
    insert(&with_id_first((&created).into(), false, environment)?, writer)
}

fn insert(bytes: &[u8], writer: &mut Writer<'_>) -> Result<Stored, Halt> {
    check_size(bytes.len())?;
    let stored = Stored::from(Doc::trusted(bytes));
    writer.insert(stored.clone())?;
    Ok(stored)
}

/// Gives the new document, if the update changed it.
fn modify(
    record: Record,
    update: &Update<'_>,
    query: &Parsed,
    writer: &mut Writer<'_>,
) -> Result<Option<Stored>, Halt> {
    let Some(new) = update.apply(record.document.doc(), &query.filter)? else { return Ok(None) };
    let stored = Stored::from(Doc::from(&new));
    writer.update(record, stored.clone(), update.is_replacement())?;
    Ok(Some(stored))
}

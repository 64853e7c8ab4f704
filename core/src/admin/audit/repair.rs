//! Rewrites what has drifted. Each write holds only if the fields that it changes are still as they were
//! read, so it loses no other write.

use std::collections::HashMap;

use bson::{RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use futures_util::TryStreamExt;

use super::{Audit, AuditReport, Problem, STEP, Scan, judge::Verdict, scan_options};
use crate::{
    backend::{Change, Intent, Operation, Query, Write, check_write_size},
    database::Database,
    error::{Error, ErrorKind, Result, WriteReport},
    model::Model,
    query::{Node, Term},
    table::id_of,
    value::raw,
};

impl Database {
    /// Rewrites what an [`audit`](Self::audit) finds drifted, as atomdoc would store it. Awaiting gives an
    /// [`AuditReport`].
    ///
    /// It keeps unknown fields, and leaves undecodable documents alone. The values stay what they were, so
    /// no version rises and no hook runs. It can run beside the application, and again after it was
    /// interrupted.
    ///
    /// ```
    /// # atomdoc_sample::example!(db, users => {
    /// use atomdoc::bson::doc;
    ///
    /// // JavaScript stores a whole number as a double.
    /// users.raw().update_one(doc! { "_id": 1 }, doc! { "$set": { "age": 36.0 } }).await?;
    /// assert_eq!(db.repair::<User>().await?.repaired, 1);
    /// assert_eq!(db.audit::<User>().await?.drifted, 0);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors). What was repaired until then stays repaired.
    /// A document that the database refuses to change is no error, and is listed in the report.
    pub fn repair<D: Model>(&self) -> Repair<D> {
        Repair { audit: self.audit(), changes_ids: false }
    }
}

/// A call of [`Database::repair`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Repair<D> {
    audit: Audit<D>,
    changes_ids: bool,
}

scan_options!(Repair [.audit]);

impl<D> Repair<D> {
    /// Also rewrites an `_id` that has drifted. That deletes the document and inserts it, in a
    /// transaction. Other programs must then look for it by its new `_id`.
    pub fn change_ids(self) -> Self {
        Self { changes_ids: true, ..self }
    }
}

action!([D: Model] Repair<D> [audit.scan.options] => AuditReport, |repair| {
    let Repair { audit: Audit { mut scan, mut progress, .. }, changes_ids } = repair;
    scan.options = scan.call().for_writing().handle().options;
    // Text sorts before the types that it is converted to, so going down a moved document is not met again.
    let mut batches = scan.open(changes_ids.then(|| rawdoc! { "_id": -1 })).await?.into_batches();
    let tags = scan.judge.tags();
    let mut repairer = Repairer { scan: &scan, tags, changes_ids, report: AuditReport::default() };
    while let Some(batch) = batches.try_next().await? {
        for step in batch.chunks(STEP) {
            repairer.repair(step).await?;
            progress(&repairer.report);
        }
    }
    Ok(repairer.report)
});

struct Repairer<'a> {
    scan: &'a Scan,
    tags: Vec<&'static str>,
    changes_ids: bool,
    report: AuditReport,
}

/// What has become of a drifted document.
type Outcome = std::result::Result<(), (String, String)>;

impl Repairer<'_> {
    async fn repair(&mut self, documents: &[RawDocumentBuf]) -> Result<()> {
        let (mut together, mut writes, mut alone) = (Vec::new(), Vec::new(), Vec::new());
        for (stored, (verdict, findings)) in
            documents.iter().zip(self.scan.judge.judge_all(documents))
        {
            self.report.count(stored, &verdict, findings);
            let Verdict::Drifted(mended) = verdict else { continue };
            match rewrite(stored, &mended, Some(&self.tags))? {
                Some(write) if keeps_id(stored, &mended) && fits(&write) => {
                    together.push(stored);
                    writes.push(write);
                }
                _ => alone.push(stored),
            }
        }
        if !writes.is_empty() {
            let batch = Operation::Write { writes, ordered: false };
            let written = self.scan.call().outside().run(&batch).await?.into_written()?;
            // A batch does not tell which of its writes missed.
            match written.matched == together.len() as u64 {
                true => self.report.repaired += written.matched,
                false => alone.extend(together),
            }
        }
        for stored in alone {
            match self.repair_one(stored).await? {
                Ok(()) => self.report.repaired += 1,
                Err((field, why)) => {
                    self.report.add(stored, vec![(field, Problem::NotRepaired, why)])
                }
            }
        }
        Ok(())
    }

    /// Reads the document again until a write finds it unchanged.
    async fn repair_one(&self, document: &RawDocument) -> Result<Outcome> {
        let call = self.scan.call().outside();
        let mut backoff = call.backoff();
        loop {
            let Some((stored, mended)) = self.read_again(document, false).await? else {
                return Ok(Ok(()));
            };
            let (moves, write) =
                (!keeps_id(&stored, &mended), rewrite(&stored, &mended, Some(&self.tags))?);
            let is_too_large = write.as_ref().is_some_and(|it| !fits(it));
            let written = match write {
                _ if moves && self.changes_ids || is_too_large => {
                    call.handle().transaction(|| self.rewrite_held(document)).await.map(|()| true)
                }
                Some(write) => {
                    refusal(call.run(&write.into()).await?.into_written()?).map(|it| it.matched > 0)
                }
                None => Ok(true),
            };
            match written {
                Ok(true) if moves && !self.changes_ids => {
                    return Ok(Err((
                        "_id".into(),
                        "an `_id` changes only with `.change_ids()`".into(),
                    )));
                }
                Ok(true) => return Ok(Ok(())),
                Ok(false) => {
                    backoff
                        .retry(Error::new(ErrorKind::WriteConflict, "a document kept changing"))
                        .await?
                }
                Err(error)
                    if is_about_document(&error)
                        || is_too_large && error.kind() == ErrorKind::Transaction =>
                {
                    return Ok(Err((String::new(), error.to_string())));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The document as it is now and as it should be, unless it is gone or needs no repair.
    async fn read_again(
        &self,
        document: &RawDocument,
        is_held: bool,
    ) -> Result<Option<(RawDocumentBuf, RawDocumentBuf)>> {
        let call = if is_held { self.scan.call() } else { self.scan.call().outside() };
        let find = Operation::Find(by_id(document, Node::Everything)?.into());
        // Two shards can each have a document with one `_id`.
        let mut found = call.documents(&find, Intent::Other).await?.into_iter();
        Ok(found.find_map(|stored| match self.scan.judge.judge(&stored).0 {
            Verdict::Drifted(mended) => Some((stored, mended)),
            _ => None,
        }))
    }

    /// In a transaction, which keeps the document from changing meanwhile.
    async fn rewrite_held(&self, document: &RawDocument) -> Result<()> {
        let Some((stored, mended)) = self.read_again(document, true).await? else { return Ok(()) };
        let writes = match self.changes_ids && !keeps_id(&stored, &mended) {
            true => vec![
                Write::Delete { query: by_id(&stored, Node::Everything)?, many: false },
                Write::Insert(mended),
            ],
            false => Vec::from_iter(rewrite(&stored, &mended, None)?),
        };
        let written = self.scan.call().run(&Operation::Write { writes, ordered: true }).await?;
        refusal(written.into_written()?).map(drop)
    }
}

/// A large field is in a write twice, as it was and as it will be.
fn fits(write: &Write) -> bool {
    !matches!(write, Write::Update { query, change, .. } if check_write_size(query, Some(change)).is_err())
}

fn refusal(mut written: WriteReport) -> Result<WriteReport> {
    written.errors.pop().map_or(Ok(written), |(_, error)| Err(error))
}

fn is_about_document(error: &Error) -> bool {
    use ErrorKind::{DuplicateKey, Invariant, Limit, Server, Unsupported};
    matches!(error.kind(), DuplicateKey | Invariant | Limit | Server | Unsupported)
}

fn keeps_id(stored: &RawDocument, mended: &RawDocument) -> bool {
    raw::field_of(stored.into(), "_id") == raw::field_of(mended.into(), "_id")
}

fn by_id(document: &RawDocument, condition: Node) -> Result<Query> {
    Node::equal("_id", id_of(document)?).and(condition).render().map(Query::from)
}

/// The update that makes all but the `_id` as it should be, if anything else differs. If it is given
/// `tags`, it misses where they or the fields that it writes have changed.
fn rewrite(
    stored: &RawDocument,
    mended: &RawDocument,
    tags: Option<&[&str]>,
) -> Result<Option<Write>> {
    let names = raw::fields_of(mended.into()).chain(raw::fields_of(stored.into())).map(|it| it.0);
    let (mut unchanged, mut document) = (Vec::new(), Term::word("$$ROOT"));
    let (mut new, mut differs) = (RawDocumentBuf::new(), false);
    let versions = [stored, mended].map(|it| HashMap::<_, _>::from_iter(raw::fields_of(it.into())));
    for name in indexmap::IndexSet::<_, std::hash::RandomState>::from_iter(names) {
        let [before, after] = versions.each_ref().map(|fields| fields.get(name).copied());
        if before == after && !tags.is_some_and(|it| it.contains(&name)) || name == "_id" {
            continue;
        }
        // The key of a flattened map can be any text, which no path could name.
        let field = || ("field", Term::literal(Ok(name.into())));
        let current = Term::object([field(), ("input", Term::word("$$ROOT"))]).apply("$getField");
        unchanged.push(match before {
            None => current.has_type("missing"),
            Some(RawBsonRef::Undefined) => current.has_type("undefined"),
            Some(value) => Term::call("$eq", [current, Term::literal(Ok(value.into()))]),
        });
        differs |= before != after;
        match after {
            Some(value) => raw::put(&mut new, name, value)?,
            None => document = Term::object([field(), ("input", document)]).apply("$unsetField"),
        }
    }
    if !differs {
        return Ok(None);
    }
    let condition = if tags.is_some() {
        Node::Expression(Term::call("$and", unchanged))
    } else {
        Node::Everything
    };
    let merged = rawdoc! { "$mergeObjects": [document.bson?, { "$literal": new }] };
    let change = Change::Pipeline(vec![rawdoc! { "$replaceWith": merged }]);
    Ok(Some(Write::Update { query: by_id(stored, condition)?, change, upsert: false, many: false }))
}

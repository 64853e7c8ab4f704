//! The builders that [`Raw`](super::Raw) returns.

use std::sync::Arc;

use bson::{Document, RawDocumentBuf};

use crate::{
    backend::{Change, Intent, Operation, Options, Write},
    error::{Error, Result, WriteReport},
    repository::stream::Stream,
    table::{Action, Reach, Returning, Statement, Table},
    value::raw::{from_document, to_document},
};

const NO_UPSERT: &str = "only an update or a replacement takes this option";

/// Applies a step that can fail. The first failure is reported when the write is planned.
fn amend(write: &mut Statement, step: impl FnOnce(&mut Statement) -> Result<()>) {
    if !matches!(write.action, Action::Invalid(_))
        && let Err(error) = step(write)
    {
        write.action = Action::Invalid(error);
    }
}

fn add_array_filters(
    write: &mut Statement,
    filters: impl IntoIterator<Item = Document>,
) -> Result<()> {
    let Action::Raw(Change::Operators { array_filters, .. }) = &mut write.action else {
        return Err(Error::invalid("`array_filters` needs an update with operators"));
    };
    filters
        .into_iter()
        .try_for_each(|filter| from_document(&filter).map(|filter| array_filters.push(filter)))
}

/// A write through [`Raw`](super::Raw). Awaiting gives its counts.
#[must_use = "a call does nothing until it is awaited"]
pub struct RawWrite {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) writes: Vec<Statement>,
    /// This is not the statement's `reach`, because a raw upsert can also update many documents.
    pub(super) upsert: bool,
}

impl RawWrite {
    /// Inserts a document if nothing matches. Unless a unique index covers the filter, upserts that
    /// race can each insert one.
    ///
    /// On an insert or a delete, the call fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// let visit = doc! { "$inc": { "visits": 1 } };
    /// let report = db.raw("pages").update_one(doc! { "_id": "home" }, visit).upsert().await?;
    /// assert_eq!(report.upserted.len(), 1);
    /// # });
    /// ```
    pub fn upsert(self) -> Self {
        Self { upsert: true, ..self }
    }

    /// Says which elements each `$[name]` in the update stands for.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// let rename = users.raw().update_many(doc! {}, doc! { "$set": { "tags.$[old]": "owner" } });
    /// assert_eq!(rename.array_filters([doc! { "old": "admin" }]).await?.modified, 1);
    /// # });
    /// ```
    pub fn array_filters(mut self, filters: impl IntoIterator<Item = Document>) -> Self {
        if let Some(write) = self.writes.first_mut() {
            amend(write, |write| add_array_filters(write, filters));
        }
        self
    }
}

action!([] RawWrite => WriteReport, |action| {
    let (table, call) = (&action.table, action.table.call(action.options));
    let marks = table.mark().is_some() && matches!(action.writes.first(), Some(Statement { action: Action::Delete, .. }));
    let writes = action.writes.into_iter().map(|write| table.plan(write)?.into_write(table));
    let mut writes = writes.collect::<Result<Vec<_>>>()?;
    let several = match writes.as_mut_slice() {
        [Write::Update { many, .. }] if marks && !action.upsert => *many,
        [Write::Update { upsert, many, .. }] if !marks => {
            *upsert = action.upsert;
            *many
        }
        _ if action.upsert => return Err(Error::invalid(NO_UPSERT)),
        [] => return Ok(WriteReport::default()),
        [Write::Delete { many, .. }] => *many,
        writes => writes.len() > 1,
    };
    let partial = |error: Error| error.partial(several && call.joined.is_none());
    let operation = Operation::Write { writes, ordered: true };
    let report = call.run(&operation).await.map_err(partial)?.into_written()?;
    match report.errors.first() {
        Some((_, error)) => Err(partial(error.clone()).with_report(report)),
        None if marks => Ok(report.of_marking()),
        None => Ok(report),
    }
});

/// A `find_one_and_…` call through [`Raw`](super::Raw). Awaiting gives the document, or `None`.
#[must_use = "a call does nothing until it is awaited"]
pub struct RawFindOneAnd {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) write: Box<Statement>,
}

impl RawFindOneAnd {
    fn returning(mut self, step: impl FnOnce(&mut Returning) -> Result<()>) -> Self {
        amend(&mut self.write, |write| step(write.returning.get_or_insert_default()));
        self
    }

    /// Inserts a document if nothing matches, as [`RawWrite::upsert`] does.
    pub fn upsert(mut self) -> Self {
        amend(&mut self.write, |write| {
            write.reach = Reach::OneOrNew;
            match write.action {
                Action::Delete => Err(Error::invalid(NO_UPSERT)),
                _ => Ok(()),
            }
        });
        self
    }

    /// Gives the document as it was before the change.
    pub fn before(mut self) -> Self {
        self.write.returning.get_or_insert_default().before = true;
        self
    }

    /// Takes the first match in this order.
    pub fn sort(self, sort: Document) -> Self {
        self.returning(|returning| from_document(&sort).map(|it| returning.raw_sort = Some(it)))
    }

    /// Gives only what the projection asks for.
    pub fn project(self, projection: Document) -> Self {
        self.returning(|returning| {
            from_document(&projection).map(|it| returning.projection = Some(it))
        })
    }

    /// Says which elements each `$[name]` in the update stands for, as [`RawWrite::array_filters`]
    /// does.
    pub fn array_filters(mut self, filters: impl IntoIterator<Item = Document>) -> Self {
        amend(&mut self.write, |write| add_array_filters(write, filters));
        self
    }
}

action!([] RawFindOneAnd => Option<Document>, |action| {
    let done = action.table.write(action.options, action.write).await?;
    done.document.as_deref().map(to_document).transpose()
});

/// A call of [`Raw::aggregate`](super::Raw::aggregate). Awaiting gives a `Vec` of the results.
#[must_use = "a call does nothing until it is awaited"]
pub struct RawAggregate {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) pipeline: Result<Vec<RawDocumentBuf>>,
}

impl RawAggregate {
    /// Gives the results one at a time.
    pub async fn stream(self) -> Result<Stream<Document>> {
        let call = self.table.call(self.options);
        let aggregate = Operation::Aggregate { pipeline: self.pipeline?, collation: None };
        Ok(Stream::new(call.run(&aggregate).await?.into_documents()?, to_document, call.joined))
    }
}

action!([] RawAggregate => Vec<Document>, |action| {
    let aggregate = Operation::Aggregate { pipeline: action.pipeline?, collation: None };
    let results = action.table.call(action.options).documents(&aggregate, Intent::Other).await?;
    results.iter().map(|result| to_document(result)).collect()
});

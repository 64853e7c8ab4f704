//! The builders that [`Raw`](super::Raw) returns.

use std::sync::Arc;

use bson::{Document, RawDocumentBuf};

use crate::{
    backend::{Change, FindAndModify, Intent, Operation, Options, Write},
    error::{Error, Result, WriteReport},
    repository::stream::Stream,
    table::{Table, send},
    value::raw::{from_document, to_document},
};

fn add_array_filters(
    change: Option<&mut Change>,
    filters: impl IntoIterator<Item = Document>,
) -> Result<()> {
    let Some(Change::Operators { array_filters, .. }) = change else {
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
    pub(super) writes: Result<Vec<Write>>,
}

impl RawWrite {
    fn amend(self, amend: impl FnOnce(&mut Change, &mut bool) -> Result<()>) -> Self {
        let writes = self.writes.and_then(|mut writes| match writes.as_mut_slice() {
            [Write::Update { change, upsert, .. }] => amend(change, upsert).map(|()| writes),
            _ => Err(Error::invalid("only an update or a replacement takes this option")),
        });
        Self { writes, ..self }
    }

    /// Inserts if nothing matches. Without a unique index on the filter, racing upserts duplicate.
    pub fn upsert(self) -> Self {
        self.amend(|_, upsert| {
            *upsert = true;
            Ok(())
        })
    }

    /// Gives the filters behind each `$[name]` of the update.
    pub fn array_filters(self, filters: impl IntoIterator<Item = Document>) -> Self {
        self.amend(|change, _| add_array_filters(Some(change), filters))
    }
}

action!([] RawWrite => WriteReport, |action| {
    let (call, writes) = (action.table.call(action.options), action.writes?);
    let several = match writes.as_slice() {
        [] => return Ok(WriteReport::default()),
        [Write::Update { many, .. } | Write::Delete { many, .. }] => *many,
        writes => writes.len() > 1,
    };
    let partial = |error: Error| error.partial(several && call.scope.is_none());
    let operation = Operation::Write { writes, ordered: true };
    let report = call.run(&operation).await.map_err(partial)?.into_written()?;
    match report.errors.first() {
        Some((_, error)) => Err(partial(error.clone()).with_report(report)),
        None => Ok(report),
    }
});

/// A `find_one_and_…` call through [`Raw`](super::Raw). Awaiting gives the document, or `None`.
#[must_use = "a call does nothing until it is awaited"]
pub struct RawFindOneAnd {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) write: Result<FindAndModify>,
}

impl RawFindOneAnd {
    fn amend(self, amend: impl FnOnce(&mut FindAndModify) -> Result<()>) -> Self {
        Self { write: self.write.and_then(|mut write| amend(&mut write).map(|()| write)), ..self }
    }

    /// Inserts if nothing matches. Without a unique index on the filter, racing upserts duplicate.
    pub fn upsert(self) -> Self {
        Self { write: self.write.map(|write| FindAndModify { upsert: true, ..write }), ..self }
    }

    /// Gives the document as it was before the change.
    pub fn before(self) -> Self {
        Self {
            write: self.write.map(|write| FindAndModify { return_after: false, ..write }),
            ..self
        }
    }

    /// Takes the first match in this order.
    pub fn sort(self, sort: Document) -> Self {
        self.amend(|write| from_document(&sort).map(|sort| write.query.sort = Some(sort)))
    }

    /// Gives only what the projection asks for.
    pub fn project(self, projection: Document) -> Self {
        self.amend(|write| {
            from_document(&projection).map(|projection| write.projection = Some(projection))
        })
    }

    /// Gives the filters behind each `$[name]` of the update.
    pub fn array_filters(self, filters: impl IntoIterator<Item = Document>) -> Self {
        self.amend(|write| add_array_filters(write.change.as_mut(), filters))
    }
}

action!([] RawFindOneAnd => Option<Document>, |action| {
    let operation = Operation::FindAndModify(action.write?);
    let done = send(&action.table.call(action.options), &operation, Intent::Other).await?;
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
        Ok(Stream::new(call.run(&aggregate).await?.into_documents()?, to_document, call.scope))
    }
}

action!([] RawAggregate => Vec<Document>, |action| {
    let aggregate = Operation::Aggregate { pipeline: action.pipeline?, collation: None };
    let results = action.table.call(action.options).documents(&aggregate, Intent::Other).await?;
    results.iter().map(|result| to_document(result)).collect()
});

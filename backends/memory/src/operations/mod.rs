//! Each operation of the backend trait: from its request, through the layers below, to its reply.

mod attempt;
mod events;
mod export;
pub mod history;
pub mod read;
pub mod stages;
pub mod watch;
mod write;

pub use attempt::Attempt;
#[cfg(feature = "file")]
pub use attempt::{definition, rules};
pub use export::Export;

use atomdoc_core::{
    Error, Result,
    backend::{MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, Operation, Query, check_bson},
};
use bson::{DateTime, RawDocumentBuf};

use crate::{
    expression::{Context, Measured},
    query::{Filter, Projection, Sort},
    storage::Selection,
    update::check_size,
    values::{Collation, Doc},
};

/// The level of the parts of a write or a pipeline, which are in a document in an array.
const IN_STATEMENT: usize = 3;

/// Refuses a bad name, and what a transaction cannot do.
pub fn check_request(name: &str, operation: &Operation, in_transaction: bool) -> Result<()> {
    use Operation::*;
    let needs_collection = !matches!(
        operation,
        History { .. } | ListCollections | ListDatabases | DropDatabase | Begin | Commit | Abort
    );
    let is_invalid =
        name.is_empty() || name.starts_with('.') || name.bytes().any(|it| matches!(it, b'$' | 0));
    let needs_no_transaction = matches!(
        operation,
        Explain(_)
            | Watch { .. }
            | History { .. }
            | Describe
            | ListCollections
            | ListDatabases
            | Configure(_)
            | DropIndex(_)
            | RenameCollection { .. }
            | DropCollection
            | DropDatabase
    ) || matches!(operation, Aggregate { .. }) && operation.is_write();
    if needs_collection && is_invalid {
        Err(Error::server(73, format!("`{}` cannot name a collection", name.escape_debug())))
    } else if in_transaction && needs_no_transaction {
        Err(Error::server(263, "the operation cannot run in a transaction"))
    } else {
        Ok(())
    }
}

/// A document from the caller, which the server would find `level` levels down in a command.
/// Everything that enters the engine passes here, because nothing below checks bytes or depth.
fn checked(document: &RawDocumentBuf, level: usize) -> Result<Doc<'_>> {
    check_command_size(document.as_bytes().len())?;
    check_bson(document, MAX_COMMAND_DEPTH - level)?;
    Ok(document.into())
}

fn check_all<'a>(
    documents: impl IntoIterator<Item = &'a RawDocumentBuf>,
    level: usize,
) -> Result<()> {
    let sizes = documents.into_iter().map(|document| Ok(checked(document, level)?.bytes().len()));
    check_command_size(sizes.sum::<Result<_>>()?)
}

fn check_command_size(bytes: usize) -> Result<()> {
    match bytes > MAX_COMMAND_BYTES {
        true => Err(Error::server(10334, "a command cannot be larger than 16 MiB")),
        false => Ok(()),
    }
}

fn context(collation: Option<&RawDocumentBuf>, now: DateTime) -> Result<Context> {
    check_all(collation, 1)?;
    Ok(Context::new(Collation::parse(collation)?, now))
}

/// A parsed [`Query`].
struct Parsed {
    context: Context,
    filter: Filter,
    sort: Option<Sort>,
}

impl Parsed {
    fn new(query: &Query, level: usize, now: DateTime) -> Result<Self> {
        Self::in_context(query, level, context(query.collation.as_ref(), now)?)
    }

    fn in_context(query: &Query, level: usize, context: Context) -> Result<Self> {
        Self::with_filter(checked(&query.filter, level)?, query, context)
    }

    /// `filter` is the query's own, which the caller has checked.
    fn with_filter(filter: Doc<'_>, query: &Query, mut context: Context) -> Result<Self> {
        let filter = Filter::parse_query(filter, &context)?;
        context.measured = filter.lead().cloned().map_or(Measured::No, Measured::By);
        let sort = query.sort.as_ref().filter(|sort| !sort.is_empty());
        let sort = sort.map(|sort| Sort::parse_query(checked(sort, 1)?, &context)).transpose()?;
        Ok(Self { context, filter, sort })
    }

    fn projection(&self, spec: Option<&RawDocumentBuf>) -> Result<Option<Projection>> {
        let spec = spec.filter(|spec| !spec.is_empty());
        spec.map(|spec| Projection::parse(checked(spec, 1)?, &self.filter, &self.context))
            .transpose()
    }

    fn selection(&self, limit: usize) -> Selection<'_> {
        Selection { filter: &self.filter, sort: self.sort.as_ref(), limit }
    }
}

fn project(document: Doc<'_>, projection: Option<&Projection>) -> Result<RawDocumentBuf> {
    let Some(projection) = projection else { return Ok(document.to_buf()) };
    let projected = projection.apply(document)?;
    check_size(projected.as_bytes().len())?;
    Ok(projected)
}

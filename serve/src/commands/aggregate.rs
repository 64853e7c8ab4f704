//! `aggregate`, and the first stages that read something other than a collection's documents.

use atomdoc_core::{Error, Result, backend::Operation};
use bson::{RawBsonRef, RawDocumentBuf, rawdoc};

use super::{explain, hints, listings, write};
use crate::{
    arguments::{Arguments, fields, number, read},
    call::Call,
    changes::Changes,
    cursors::{Source, Terms},
};

/// What the cursor of an aggregation on a whole database is said to belong to.
const NO_COLLECTION: &str = "$cmd.aggregate";

pub async fn aggregate(
    call: Call<'_>,
    subject: RawBsonRef<'_>,
    mut arguments: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    if arguments.or_default("explain")? {
        return explain::plan(call, "aggregate", arguments, "queryPlanner").await;
    }
    let is_on_database = number(subject) == Some(1.0);
    if call.collection.is_empty() && !is_on_database {
        return Err(Error::server(73, "`aggregate` takes the name of a collection, or 1"));
    }
    let mut pipeline: Vec<RawDocumentBuf> = arguments.require_list("pipeline")?;
    let (collation, terms) = (arguments.get("collation")?, Terms::parse(&mut arguments)?);
    hints::check(call, &mut arguments).await?;
    let last = pipeline.last().and_then(|stage| fields(stage).next());
    if !matches!(last, Some(("$out" | "$merge", _))) {
        arguments.ignore(&[write::BYPASS]);
    }
    arguments.finish()?;

    let owner = if is_on_database { call.on(call.database, NO_COLLECTION) } else { call };
    let first = match pipeline.first().and_then(|stage| fields(stage).next()) {
        Some(("$changeStream", options)) => {
            let options = read("$changeStream", options)?;
            let changes = Changes::open(call, options, &pipeline[1..], collation.as_ref()).await?;
            return call.service.cursors.open(owner, Source::Changes(changes.into()), terms).await;
        }
        Some(("$collStats", options)) => {
            let stats = listings::stats_stage(call, read("$collStats", options)?).await?;
            Some(rawdoc! { "$documents": { "$literal": [stats] } })
        }
        _ if is_on_database => {
            let empty = || Error::server(73, "an aggregation on a database needs a first stage");
            Some(pipeline.first().ok_or_else(empty)?.clone())
        }
        _ => None,
    };
    // The engine runs a pipeline on a collection, but one inside `$unionWith` may do without.
    let mut call = call;
    if let Some(first) = first {
        let nothing = rawdoc! { "$match": { "$alwaysFalse": 1 } };
        pipeline.splice(..1, [nothing, rawdoc! { "$unionWith": { "pipeline": [first] } }]);
        call.collection = "aggregate";
    }
    let results =
        call.run(&Operation::Aggregate { pipeline, collation }).await?.into_documents()?;
    call.service.cursors.open(owner, results, terms).await
}

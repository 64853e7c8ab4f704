//! `find`, `count`, `distinct`, and the commands that go on with a cursor.

use atomdoc_core::{
    Error, Result,
    backend::{Find, Operation, Query},
};
use bson::{RawArrayBuf, RawBsonRef, RawDocumentBuf, rawdoc};

use super::hints;
use crate::{
    arguments::{Arguments, read},
    call::{self, Call},
    cursors::{Terms, note_snapshot},
};

/// The filter of this name, with the collation beside it.
pub fn query(arguments: &mut Arguments<'_>, name: &str) -> Result<Query> {
    Ok(Query {
        filter: arguments.or_default(name)?,
        sort: None,
        collation: arguments.get("collation")?,
    })
}

/// As [`query`], where it may have a `sort` too.
pub fn sorted_query(arguments: &mut Arguments<'_>, name: &str) -> Result<Query> {
    let sort = arguments.get::<RawDocumentBuf>("sort")?.filter(|sort| !sort.is_empty());
    Ok(Query { sort, ..query(arguments, name)? })
}

pub async fn parse_find(call: Call<'_>, arguments: &mut Arguments<'_>) -> Result<Find> {
    let mut find = Find {
        projection: arguments.get("projection")?,
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.count("limit")?.filter(|limit| *limit > 0),
        ..sorted_query(arguments, "filter")?.into()
    };
    hints::apply(call, arguments, &mut find).await?;
    Ok(find)
}

pub async fn find(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let find = parse_find(call, &mut arguments).await?;
    let terms = Terms {
        batch_size: arguments.count("batchSize")?,
        is_single_batch: arguments.or_default("singleBatch")?,
        never_expires: arguments.or_default("noCursorTimeout")?,
    };
    arguments.ignore(&["allowPartialResults", "oplogReplay"]);
    arguments.finish()?;
    let found = call.run(&Operation::Find(find)).await?.into_documents()?;
    call.service.cursors.open(call, found, terms).await
}

pub async fn count(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    if call.transaction.is_some() {
        return Err(Error::server(263, "`count` cannot run in a transaction"));
    }
    let find = Find {
        skip: arguments.count("skip")?.unwrap_or(0),
        limit: arguments.get("limit")?.map(i64::unsigned_abs).filter(|limit| *limit > 0),
        ..query(&mut arguments, "query")?.into()
    };
    hints::check(call, &mut arguments).await?;
    arguments.ignore(&["fields"]);
    arguments.finish()?;
    Ok(rawdoc! { "n": call::count(call.run(&Operation::Count(find)).await?.into_count()?) })
}

pub async fn distinct(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (path, query) = (arguments.require("key")?, query(&mut arguments, "query")?);
    hints::check(call, &mut arguments).await?;
    arguments.finish()?;
    let values = call.run(&Operation::Distinct { path, query }).await?.into_values()?;
    let mut reply = rawdoc! { "values": RawArrayBuf::from_iter(values) };
    note_snapshot(call, &mut reply);
    Ok(reply)
}

pub async fn get_more(
    call: Call<'_>,
    id: RawBsonRef<'_>,
    mut arguments: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    let call = call.on(call.database, arguments.require("collection")?);
    let size = arguments.count("batchSize")?;
    arguments.finish()?;
    call.service.cursors.more(call, read("getMore", id)?, size).await
}

pub fn kill_cursors(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let ids = arguments.require_list::<i64>("cursors")?;
    arguments.finish()?;
    let (killed, missing): (Vec<_>, _) =
        ids.into_iter().partition(|id| call.service.cursors.kill(*id));
    Ok(rawdoc! {
        "cursorsKilled": RawArrayBuf::from_iter(killed),
        "cursorsNotFound": RawArrayBuf::from_iter(missing),
        "cursorsAlive": [],
        "cursorsUnknown": [],
    })
}

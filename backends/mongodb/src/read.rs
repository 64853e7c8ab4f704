//! Finds, counts, aggregations and plans.

use atomdoc_core::{
    Result,
    backend::{Cursor, Find, Plan, Query},
};
use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};
use mongodb::options::SelectionCriteria;

use crate::{
    call::Call,
    command::{append_some, array, command, documents, field, long, number},
    cursor,
    errors::{Effect, is_retryable_read, malformed_reply},
};

pub async fn find(call: Call<'_>, find: &Find) -> Result<Cursor> {
    let mut command = find_command(call, find);
    if find.limit != Some(1) {
        return query(call, command).await;
    }
    // One document always fits the reply, which spares the driver's work on a cursor.
    command.append(cstr!("singleBatch"), true);
    let reply = ask(call, call.with_read_concern(command)?).await?;
    let batch = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
    Ok(Vec::from_iter(documents(batch.map_err(malformed_reply)?).map(ToOwned::to_owned)).into())
}

/// Runs a command that reads documents, with the call's read concern and read preference.
pub async fn query(call: Call<'_>, command: RawDocumentBuf) -> Result<Cursor> {
    open(call, call.with_read_concern(command)?, call.reader()).await
}

/// Runs a command that gives a cursor and changes nothing.
pub async fn open(
    call: Call<'_>,
    command: RawDocumentBuf,
    member: Option<SelectionCriteria>,
) -> Result<Cursor> {
    let send = |command| cursor::open(call, command, member.clone());
    retrying(call, command, send).await?.into_cursor(call)
}

/// The driver repeats its own reads once after a network error or an election, but not raw ones.
pub async fn retrying<T, Sent: Future<Output = Result<mongodb::error::Result<T>>>>(
    call: Call<'_>,
    command: RawDocumentBuf,
    send: impl Fn(RawDocumentBuf) -> Sent,
) -> Result<T> {
    let command = call.seal(command)?;
    let may_retry = call.session.is_none() && call.client().retries_reads();
    let reply = match send(command.clone()).await? {
        Err(error) if may_retry && is_retryable_read(&error) => send(command).await?,
        reply => reply,
    };
    reply.map_err(|error| call.failed(error, Effect::Read))
}

async fn ask(call: Call<'_>, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
    retrying(call, command, |command| call.send(call.database().name(), command, call.reader()))
        .await
}

fn find_command(call: Call<'_>, find: &Find) -> RawDocumentBuf {
    let mut command = command! { "find": call.collection, "filter": &find.query.filter };
    append_some(&mut command, cstr!("sort"), &find.query.sort);
    append_some(&mut command, cstr!("collation"), &find.query.collation);
    append_some(&mut command, cstr!("projection"), &find.projection);
    if find.skip > 0 {
        command.append(cstr!("skip"), long(find.skip));
    }
    if let Some(limit) = find.limit {
        command.append(cstr!("limit"), long(limit));
    }
    if let Some(name) = &find.hint {
        command.append(cstr!("hint"), name.as_str());
    }
    if let Some(size) = find.batch_size {
        command.append(cstr!("batchSize"), i64::from(size));
    }
    command
}

/// Counts by aggregation: the `count` command is refused in a transaction, and is only an
/// estimate without a filter.
pub async fn count(call: Call<'_>, find: &Find) -> Result<u64> {
    let mut pipeline = vec![command! { "$match": &find.query.filter }];
    pipeline.extend((find.skip > 0).then(|| rawdoc! { "$skip": long(find.skip) }));
    pipeline.extend(find.limit.map(|limit| rawdoc! { "$limit": long(limit) }));
    pipeline.push(rawdoc! { "$group": { "_id": 1, "n": { "$sum": 1 } } });
    let groups = aggregate(call, &pipeline, &find.query.collation).await?.into_vec().await?;
    Ok(groups.first().and_then(|group| number(group, "n")).unwrap_or(0))
}

pub async fn distinct(call: Call<'_>, path: &str, query: &Query) -> Result<Vec<RawBson>> {
    let mut command = command! { "distinct": call.collection, "key": path, "query": &query.filter };
    append_some(&mut command, cstr!("collation"), &query.collation);
    let reply = ask(call, call.with_read_concern(command)?).await?;
    let values = reply.get_array("values").map_err(malformed_reply)?;
    values.into_iter().map(|value| value.map(RawBson::from).map_err(malformed_reply)).collect()
}

pub async fn aggregate(
    call: Call<'_>,
    pipeline: &[RawDocumentBuf],
    collation: &Option<RawDocumentBuf>,
) -> Result<Cursor> {
    query(call, aggregate_command(call, pipeline, collation)).await
}

pub fn aggregate_command(
    call: Call<'_>,
    pipeline: &[RawDocumentBuf],
    collation: &Option<RawDocumentBuf>,
) -> RawDocumentBuf {
    let mut command =
        rawdoc! { "aggregate": call.collection, "pipeline": array(pipeline), "cursor": {} };
    append_some(&mut command, cstr!("collation"), collation);
    command
}

pub async fn explain(call: Call<'_>, find: &Find) -> Result<Plan> {
    let command = rawdoc! { "explain": find_command(call, find), "verbosity": "executionStats" };
    let (mut indexes, mut counts) = (Vec::new(), None);
    let reply = ask(call, command).await?;
    let mut stages = vec![&*reply];
    while let Some(stage) = stages.pop() {
        counts = counts.or(stage.get_document("executionStats").ok());
        if let Some(index) = index_of(stage).filter(|index| !indexes.contains(index)) {
            indexes.push(index);
        }
        for name in PLAN_BRANCHES {
            match field(stage, name) {
                Some(RawBsonRef::Document(input)) => stages.push(input),
                Some(RawBsonRef::Array(inputs)) => {
                    stages.extend(documents(inputs).collect::<Vec<_>>().into_iter().rev());
                }
                _ => {}
            }
        }
    }
    let count = |name| counts.and_then(|counts| number(counts, name)).unwrap_or(0);
    let mut plan = Plan::new(indexes.into_iter().map(str::to_owned).collect());
    (plan.keys_examined, plan.documents_examined) =
        (count("totalKeysExamined"), count("totalDocsExamined"));
    plan.returned = count("nReturned");
    Ok(plan)
}

/// The fields that lead through the chosen plan. Others hold rejected plans, or users' values.
const PLAN_BRANCHES: [&str; 8] = [
    "stages",
    "$cursor",
    "queryPlanner",
    "winningPlan",
    "shards",
    "queryPlan",
    "inputStage",
    "inputStages",
];

fn index_of(stage: &RawDocument) -> Option<&str> {
    match stage.get_str("stage").ok()? {
        "IDHACK" | "CLUSTERED_IXSCAN" | "EXPRESS_CLUSTERED_IXSCAN" => Some("_id_"),
        _ => stage.get_str("indexName").ok(),
    }
}

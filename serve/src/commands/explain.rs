//! `explain`. The engine says how it finds a command's documents, and nothing is written.

use atomdoc_core::{
    Error, Result,
    backend::{Find, Index, Operation, Plan, Query},
};
use bson::{RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::{
    Command, hints,
    read::{parse_find, sorted_query},
};
use crate::{
    arguments::{Arguments, read},
    call::{Call, count},
};

pub async fn explain(
    call: Call<'_>,
    command: RawBsonRef<'_>,
    mut own: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    let verbosity = own.get("verbosity")?.unwrap_or("allPlansExecution");
    own.finish()?;
    let Command { name, subject, arguments } =
        Command::parse(read("explain", command)?, Vec::new())?;
    plan(call.on(call.database, subject.as_str().unwrap_or_default()), name, arguments, verbosity)
        .await
}

pub async fn plan(
    call: Call<'_>,
    command: &str,
    mut arguments: Arguments<'_>,
    verbosity: &str,
) -> Result<RawDocumentBuf> {
    if !["queryPlanner", "executionStats", "allPlansExecution"].contains(&verbosity) {
        return Err(Error::server(2, "`verbosity` has no such level"));
    }
    let mut later_stages = Vec::new();
    let find = match command {
        "find" => parse_find(call, &mut arguments).await?,
        "count" | "distinct" => search(call, arguments, "query", false).await?,
        "findAndModify" | "findandmodify" => search(call, arguments, "query", true).await?,
        "update" | "delete" => {
            let [write] = arguments.require_list(&format!("{command}s"))?[..] else {
                return Err(Error::server(16, "`explain` takes exactly one write"));
            };
            let mut write = Arguments::of(write)?;
            let is_many = write.or_default("multi")? || write.get("limit")? == Some(0_i64);
            search(call, write, "q", !is_many).await?
        }
        "aggregate" => {
            later_stages = arguments.require_list("pipeline")?;
            let mut leading = |name| {
                let stage: &&RawDocument = later_stages.first()?;
                let operand = stage.get_document(name).ok()?.to_owned();
                later_stages.remove(0);
                Some(operand)
            };
            let (filter, sort) = (leading("$match").unwrap_or_default(), leading("$sort"));
            let mut find = Query { filter, sort, collation: arguments.get("collation")? }.into();
            hints::apply(call, &mut arguments, &mut find).await?;
            find
        }
        _ => return Err(Error::server(59, format!("`{command}` cannot be explained"))),
    };

    let filter = find.query.filter.clone();
    let plan = call.run(&Operation::Explain(find)).await?.into_plan()?;
    let stages = stages(&plan, call.describe().await?.map(|it| it.indexes).as_deref());
    let mut reply = rawdoc! {
        "queryPlanner": {
            "namespace": call.namespace(),
            "parsedQuery": filter,
            "winningPlan": stages.clone(),
            "rejectedPlans": [],
        },
    };
    if verbosity != "queryPlanner" {
        let stats = rawdoc! {
            "executionSuccess": true,
            "nReturned": count(plan.returned),
            "totalKeysExamined": count(plan.keys_examined),
            "totalDocsExamined": count(plan.documents_examined),
            "executionStages": stages,
        };
        reply.append(cstr!("executionStats"), stats);
    }
    if !later_stages.is_empty() {
        let first = rawdoc! { "$cursor": reply };
        reply =
            rawdoc! { "stages": RawArrayBuf::from_iter([&*first].into_iter().chain(later_stages)) };
    }
    reply.append(cstr!("explainVersion"), "1");
    Ok(reply)
}

/// The find that stands for the search of another command.
async fn search(
    call: Call<'_>,
    mut arguments: Arguments<'_>,
    filter: &str,
    is_single: bool,
) -> Result<Find> {
    let mut find =
        Find { limit: is_single.then_some(1), ..sorted_query(&mut arguments, filter)?.into() };
    hints::apply(call, &mut arguments, &mut find).await?;
    Ok(find)
}

/// `indexes` is `None` if the collection does not exist.
fn stages(plan: &Plan, indexes: Option<&[Index]>) -> RawDocumentBuf {
    let Some(indexes) = indexes else { return rawdoc! { "stage": "EOF" } };
    let used = plan.indexes.iter().filter_map(|name| indexes.iter().find(|it| it.name == *name));
    let scans = Vec::from_iter(used.map(|Index { name, key, .. }| {
        rawdoc! { "stage": "IXSCAN", "keyPattern": key.clone(), "indexName": name.as_str() }
    }));
    let input = match &scans[..] {
        [] => return rawdoc! { "stage": "COLLSCAN" },
        [scan] => scan.clone(),
        _ => rawdoc! { "stage": "OR", "inputStages": RawArrayBuf::from_iter(scans) },
    };
    rawdoc! { "stage": "FETCH", "inputStage": input }
}

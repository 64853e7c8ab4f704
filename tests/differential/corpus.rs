//! Operations as the steps of a conformance case, so that a failure can be read and kept.

use atomdoc::backend::{Change, Find, Index, Operation, Query, Write};
use bson::{Bson, Document, RawDocumentBuf, doc};
use serde_json::json;

use crate::{case, compare::show, step::value};

type Steps = [(Operation, Document)];

/// The case for a reader.
pub fn story(indexes: &[Index], steps: &Steps) -> String {
    let indexes = indexes.iter().map(|each| format!("index {}", show(&index(each).into())));
    let steps = steps.iter().map(|(operation, _)| {
        format!("{} {}", name(operation), show(&arguments(operation).into()))
    });
    indexes.chain(steps).map(|line| format!("  {line}\n")).collect()
}

/// The case for a reader, and then as a line of a `.jsonl` file.
pub fn report(indexes: &[Index], steps: &Steps, after: Vec<Bson>) -> String {
    let encoded = steps.iter().map(|(operation, expect)| {
        case::encode_step(name(operation), arguments(operation), expect.clone())
    });
    let line = json!({
        "name": "differential/",
        "naturalOrder": true,
        "indexes": case::encode(indexes.iter().map(index).collect::<Vec<_>>()),
        "docs": [],
        "steps": encoded.collect::<Vec<_>>(),
        "after": case::encode(after),
    });
    format!("{}{line}\n", story(indexes, steps))
}

pub fn name(operation: &Operation) -> &'static str {
    match operation {
        Operation::Count(_) => "countDocuments",
        Operation::CreateIndex(_) => "createIndex",
        Operation::Write { writes, .. } if writes.len() == 1 => write_name(&writes[0]),
        Operation::Write { .. } => "bulkWrite",
        Operation::FindAndModify(request) => match request.change {
            None => "findOneAndDelete",
            Some(Change::Replacement(_)) => "findOneAndReplace",
            Some(_) => "findOneAndUpdate",
        },
        other => other.name(),
    }
}

fn write_name(write: &Write) -> &'static str {
    match write {
        Write::Insert(_) => "insertOne",
        Write::Update { change: Change::Replacement(_), .. } => "replaceOne",
        Write::Update { many: false, .. } => "updateOne",
        Write::Update { many: true, .. } => "updateMany",
        Write::Delete { many: false, .. } => "deleteOne",
        Write::Delete { many: true, .. } => "deleteMany",
    }
}

fn arguments(operation: &Operation) -> Document {
    match operation {
        Operation::Find(request) | Operation::Count(request) => find(request),
        Operation::Distinct { path, query: wanted } => {
            join([doc! { "fieldName": path }, query(wanted)])
        }
        Operation::Aggregate { pipeline, collation } => {
            join([doc! { "pipeline": list(pipeline), "collation": part(collation) }])
        }
        Operation::Write { writes, .. } if writes.len() == 1 => write(&writes[0]),
        Operation::Write { writes, ordered } => {
            let requests = writes.iter().map(|each| doc! { write_name(each): write(each) });
            doc! { "requests": requests.collect::<Vec<_>>(), "ordered": ordered }
        }
        Operation::FindAndModify(request) => join([
            query(&request.query),
            request.change.as_ref().map(change).unwrap_or_default(),
            doc! {
                "upsert": request.upsert,
                "returnDocument": request.return_after.then_some("after"),
                "projection": part(&request.projection),
            },
        ]),
        Operation::CreateIndex(created) => index(created),
        other => panic!("a case cannot hold {other:?}"),
    }
}

fn find(find: &Find) -> Document {
    let count = |count: u64| (count > 0).then_some(count as i64);
    let rest = doc! {
        "projection": part(&find.projection),
        "skip": count(find.skip),
        "limit": find.limit.and_then(count),
    };
    join([query(&find.query), rest])
}

fn query(Query { filter, sort, collation }: &Query) -> Document {
    doc! { "filter": value(filter.clone()), "sort": part(sort), "collation": part(collation) }
}

fn write(write: &Write) -> Document {
    match write {
        Write::Insert(document) => doc! { "document": value(document.clone()) },
        Write::Update { query: wanted, change: made, upsert, .. } => {
            join([query(wanted), change(made), doc! { "upsert": upsert }])
        }
        Write::Delete { query: wanted, .. } => join([query(wanted)]),
    }
}

fn change(change: &Change) -> Document {
    match change {
        Change::Operators { update, array_filters } => doc! {
            "update": value(update.clone()),
            "arrayFilters": (!array_filters.is_empty()).then(|| list(array_filters)),
        },
        Change::Pipeline(stages) => doc! { "update": list(stages) },
        Change::Replacement(document) => doc! { "replacement": value(document.clone()) },
    }
}

fn index(index: &Index) -> Document {
    join([doc! {
        "key": value(index.key.clone()),
        "name": &index.name,
        "unique": index.unique,
        "sparse": index.sparse,
        "partialFilterExpression": part(&index.partial),
        "collation": part(&index.collation),
        "options": (!index.options.is_empty()).then(|| value(index.options.clone())),
    }])
}

fn part(document: &Option<RawDocumentBuf>) -> Option<Bson> {
    document.clone().map(value)
}

fn list(documents: &[RawDocumentBuf]) -> Vec<Bson> {
    documents.iter().cloned().map(value).collect()
}

/// The arguments of all the parts, without those that are null or false.
pub fn join(parts: impl IntoIterator<Item = Document>) -> Document {
    let is_given = |value: &Bson| !matches!(value, Bson::Null | Bson::Boolean(false));
    parts.into_iter().flatten().filter(|(_, value)| is_given(value)).collect()
}

//! One step of a case: from its name and arguments to an operation, and from the reply to an answer.

use atomdoc::{
    Error, Result,
    backend::{Change, Find, FindAndModify, Index, Operation, Query, Reply, Write, WriteReport},
};
use bson::{Bson, Document, RawDocumentBuf, doc};

pub fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().expect("a case holds valid BSON")
}

fn part(args: &Document, name: &str) -> Option<RawDocumentBuf> {
    args.get_document(name).ok().map(raw)
}

fn parts<'a>(args: &'a Document, name: &str) -> impl Iterator<Item = &'a Document> + use<'a> {
    let items = args.get_array(name).ok().into_iter().flatten();
    items.map(|item| item.as_document().expect("a list of documents"))
}

fn flag(args: &Document, name: &str) -> bool {
    args.get_bool(name).unwrap_or(false)
}

pub fn operation(op: &str, args: &Document) -> Operation {
    let batch =
        |writes| Operation::Write { writes, ordered: args.get_bool("ordered").unwrap_or(true) };
    match op {
        "find" => Operation::Find(find(args)),
        "countDocuments" => Operation::Count(find(args)),
        "distinct" => Operation::Distinct {
            path: args.get_str("fieldName").expect("a field name").to_owned(),
            query: query(args),
        },
        "aggregate" => Operation::Aggregate {
            pipeline: parts(args, "pipeline").map(raw).collect(),
            collation: part(args, "collation"),
        },
        "findOneAndUpdate" | "findOneAndReplace" | "findOneAndDelete" => {
            Operation::FindAndModify(FindAndModify {
                query: query(args),
                change: change(args),
                upsert: flag(args, "upsert"),
                return_after: args
                    .get_str("returnDocument")
                    .is_ok_and(|when| when.eq_ignore_ascii_case("after")),
                projection: part(args, "projection"),
            })
        }
        "createIndex" => Operation::CreateIndex(index(args)),
        "insertMany" => batch(parts(args, "documents").map(raw).map(Write::Insert).collect()),
        "bulkWrite" => {
            let requests = parts(args, "requests").flatten();
            batch(
                requests
                    .map(|(op, args)| write(op, args.as_document().expect("arguments")))
                    .collect(),
            )
        }
        _ => batch(vec![write(op, args)]),
    }
}

/// Whether the operation asks for its documents in some order.
pub fn is_ordered(operation: &Operation) -> bool {
    const SHUFFLING: [&str; 4] = ["$group", "$sortByCount", "$unionWith", "$sort"];
    match operation {
        Operation::Find(find) => find.query.sort.is_some(),
        Operation::Aggregate { pipeline, .. } => {
            let mut names = pipeline.iter().filter_map(|stage| Some(stage.iter().next()?.ok()?.0));
            names
                .rfind(|name| SHUFFLING.contains(&name.as_str()))
                .is_some_and(|name| name == "$sort")
        }
        _ => false,
    }
}

fn query(args: &Document) -> Query {
    Query {
        filter: part(args, "filter").unwrap_or_default(),
        sort: part(args, "sort"),
        collation: part(args, "collation"),
    }
}

fn find(args: &Document) -> Find {
    let count = |name| {
        let count = args.get_i64(name).or_else(|_| args.get_i32(name).map(i64::from));
        count.ok().map(|count| count.try_into().expect("a count"))
    };
    Find {
        query: query(args),
        projection: part(args, "projection"),
        skip: count("skip").unwrap_or(0),
        limit: count("limit").filter(|limit| *limit > 0),
        ..Find::default()
    }
}

fn change(args: &Document) -> Option<Change> {
    match args.get("update") {
        Some(Bson::Document(update)) => Some(Change::Operators {
            update: raw(update),
            array_filters: parts(args, "arrayFilters").map(raw).collect(),
        }),
        Some(_) => Some(Change::Pipeline(parts(args, "update").map(raw).collect())),
        None => part(args, "replacement").map(Change::Replacement),
    }
}

fn write(op: &str, args: &Document) -> Write {
    let many = op.ends_with("Many");
    match op {
        "insertOne" => Write::Insert(part(args, "document").expect("a document")),
        "deleteOne" | "deleteMany" => Write::Delete { query: query(args), many },
        "updateOne" | "updateMany" | "replaceOne" => Write::Update {
            query: query(args),
            change: change(args).expect("an update or a replacement"),
            upsert: flag(args, "upsert"),
            many,
        },
        _ => panic!("unknown operation `{op}`"),
    }
}

pub fn index(args: &Document) -> Index {
    let key = args.get_document("key").expect("an index key");
    let name_part = |(path, direction): (_, &Bson)| match direction {
        Bson::String(kind) => format!("{path}_{kind}"),
        Bson::Double(direction) => format!("{path}_{direction:?}"),
        direction => format!("{path}_{direction}"),
    };
    let default_name = || key.iter().map(name_part).collect::<Vec<_>>().join("_");
    Index {
        name: args.get_str("name").map_or_else(|_| default_name(), str::to_owned),
        key: raw(key),
        unique: flag(args, "unique"),
        sparse: flag(args, "sparse"),
        partial: part(args, "partialFilterExpression"),
        collation: part(args, "collation"),
        expire_after: None,
        options: part(args, "options").unwrap_or_default(),
    }
}

/// A document or a value that a backend returned. A repeated key would get lost in silence.
pub fn value(raw: impl Into<bson::RawBson>) -> Bson {
    let raw = raw.into();
    let value = Bson::try_from(raw.clone()).expect("the backend returns valid BSON");
    let again = bson::RawBson::try_from(value.clone()).expect("a decoded value encodes");
    let size = |value| bson::rawdoc! { "": value }.as_bytes().len();
    assert_eq!(size(raw), size(again), "the backend returned a repeated key in {value}");
    value
}

fn code(error: &Error) -> Bson {
    error.code().map_or_else(|| format!("{error:?}").into(), |code| i64::from(code).into())
}

/// The answer to an operation that failed as a whole.
pub fn failure(error: &Error) -> Document {
    doc! { "error": code(error) }
}

/// The reply in the form of a step's `expect`.
pub async fn answer(op: &str, reply: Reply) -> Result<Document> {
    Ok(match reply {
        Reply::Documents(cursor) => {
            doc! { "docs": cursor.into_vec().await?.into_iter().map(value).collect::<Vec<_>>() }
        }
        Reply::Document(document) => doc! { "doc": document.map(value) },
        Reply::Count(count) => doc! { "count": count as i64 },
        Reply::Values(values) => {
            doc! { "values": values.into_iter().map(value).collect::<Vec<_>>() }
        }
        Reply::Written(report) => written(op, report)?,
        Reply::Done => doc! { "ok": true },
        other => panic!("`{op}` was answered with {other:?}"),
    })
}

fn written(op: &str, report: WriteReport) -> Result<Document> {
    let WriteReport { inserted, matched, modified, deleted, mut upserted, mut errors } = report;
    let [inserted, matched, modified, deleted] =
        [inserted, matched, modified, deleted].map(|count| count as i64);
    let listed: Vec<_> = errors
        .iter()
        .map(|(at, error)| doc! { "index": *at as i64, "code": code(error) })
        .collect();
    Ok(match (op, errors.pop()) {
        ("insertMany", _) => doc! { "inserted": inserted, "errors": listed },
        ("bulkWrite", _) => {
            let ids: Document =
                upserted.into_iter().map(|(at, id)| (at.to_string(), value(id))).collect();
            doc! {
                "inserted": inserted,
                "matched": matched,
                "modified": modified,
                "deleted": deleted,
                "upsertedIds": ids,
                "errors": listed,
            }
        }
        (_, Some((_, error))) => return Err(error),
        ("insertOne", _) => doc! { "inserted": inserted },
        ("deleteOne" | "deleteMany", _) => doc! { "deleted": deleted },
        _ => {
            let mut answer = doc! { "matched": matched, "modified": modified };
            answer.extend(upserted.pop().map(|(_, id)| ("upsertedId".to_owned(), value(id))));
            answer
        }
    })
}

//! Gets by one unique key share one `find`.
//!
//! A document goes to each caller whose key it plainly holds. The server's equality is wider than
//! that (arrays, decimals, a collection's default collation), so a miss is believed only when a
//! query for the missing keys alone finds nothing.

use std::collections::HashMap;

use atomdoc_core::{
    Result,
    backend::{Find, Operation, Query, Reply},
};
use bson::{
    RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, oid::ObjectId, raw::cstr, rawdoc,
};

use super::{Answer, Combiners, Kind, Lanes, MAX_CALL_BYTES};
use crate::{call::Call, command::field, read};

pub struct Get;

pub struct Wanted {
    filter: RawDocumentBuf,
    key: Vec<Value>,
}

/// A value such that equal ones are equal to MongoDB too.
#[derive(PartialEq, Eq, Hash)]
enum Value {
    Whole(i64),
    Text(String),
    Id(ObjectId),
    Date(i64),
    Flag(bool),
    Binary(u8, Vec<u8>),
    /// Null, or missing.
    Nothing,
}

impl Value {
    fn of(value: RawBsonRef<'_>) -> Option<Self> {
        Some(match value {
            RawBsonRef::Int32(number) => Self::Whole(number.into()),
            RawBsonRef::Int64(number) => Self::Whole(number),
            RawBsonRef::Double(number) if number.fract() == 0.0 && number.abs() < 9e18 => {
                Self::Whole(number as i64)
            }
            RawBsonRef::String(text) => Self::Text(text.to_owned()),
            RawBsonRef::ObjectId(id) => Self::Id(id),
            RawBsonRef::DateTime(date) => Self::Date(date.timestamp_millis()),
            RawBsonRef::Boolean(flag) => Self::Flag(flag),
            RawBsonRef::Binary(binary) => Self::Binary(binary.subtype.into(), binary.bytes.into()),
            RawBsonRef::Null => Self::Nothing,
            _ => return None,
        })
    }
}

/// The filter of a plain get. A projection could hide the key, and a collation widens equality.
fn filter(operation: &Operation) -> Option<&RawDocumentBuf> {
    match operation {
        Operation::Find(Find {
            query: Query { filter, sort: None, collation: None },
            projection: None,
            skip: 0,
            hint: None,
            ..
        }) => Some(filter).filter(|filter| filter.as_bytes().len() <= MAX_CALL_BYTES),
        _ => None,
    }
}

/// A condition's value, and the `$type` beside it.
fn operands(condition: RawBsonRef<'_>) -> Option<(RawBsonRef<'_>, Option<RawBsonRef<'_>>)> {
    let RawBsonRef::Document(operators) = condition else { return Some((condition, None)) };
    let types = field(operators, "$type");
    let is_plain = operators.iter().count() == 1 + usize::from(types.is_some());
    Some((field(operators, "$eq").filter(|_| is_plain)?, types))
}

impl Kind for Get {
    /// The filter's bytes without its values: `{path: {$type?}, ..}`.
    type Shape = Vec<u8>;
    type Part = Wanted;

    const ALONE: usize = 2;
    const SHARED: usize = 2;
    const WRITES: bool = false;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.gets
    }

    fn parse(operation: &Operation) -> Option<(Vec<u8>, impl FnOnce() -> Option<Wanted>)> {
        let (filter, mut shape) = (filter(operation)?, RawDocumentBuf::new());
        for condition in filter {
            let (path, condition) =
                condition.ok().filter(|(path, _)| !path.as_str().starts_with('$'))?;
            shape.append(path, operands(condition)?.1.unwrap_or(RawBsonRef::Null));
        }
        let wanted = || {
            let key = filter.iter().map(|condition| Value::of(operands(condition.ok()?.1)?.0));
            Some(Wanted { key: key.collect::<Option<_>>()?, filter: filter.clone() })
        };
        (!shape.is_empty()).then(|| (shape.into_bytes(), wanted))
    }

    async fn send(call: Call<'_>, _: &Vec<u8>, wanted: Vec<Wanted>) -> Result<Vec<Answer>> {
        let all: Vec<_> = wanted.iter().collect();
        let documents = find(call, &all).await?;
        let by_key: HashMap<_, _> = documents
            .iter()
            .filter_map(|document| Some((stored_key(&wanted[0].filter, document)?, document)))
            .collect();
        let missing: Vec<_> = wanted.iter().filter(|one| !by_key.contains_key(&one.key)).collect();
        let are_absent =
            missing.is_empty() || documents.is_empty() || find(call, &missing).await?.is_empty();
        let answers = wanted.iter().map(|one| {
            let found = match by_key.get(&one.key) {
                Some(document) => vec![(*document).clone()],
                None if are_absent => Vec::new(),
                None => return None,
            };
            Some(Ok(Reply::Documents(found.into())))
        });
        Ok(answers.collect())
    }
}

async fn find(call: Call<'_>, wanted: &[&Wanted]) -> Result<Vec<RawDocumentBuf>> {
    let command = rawdoc! {
        "find": call.collection,
        "filter": any_of(wanted),
        // One more, so that the server sees the end and keeps no cursor.
        "batchSize": wanted.len() as i64 + 1,
    };
    read::query(call, command).await?.into_vec().await
}

/// A filter for the documents that any of these gets, which have one shape, would find.
///
/// The server plans each branch of an `$or` apart, so keys that differ only in their last value,
/// as those of one tenant do, share a branch.
fn any_of(wanted: &[&Wanted]) -> RawDocumentBuf {
    let mut branches: HashMap<_, Vec<_>> = HashMap::new();
    for one in wanted {
        branches.entry(&one.key[..one.key.len() - 1]).or_default().push(&*one.filter);
    }
    let mut branches = Vec::from_iter(branches.values().map(|filters| any_last_value(filters)));
    match branches.len() {
        1 => branches.remove(0),
        _ => rawdoc! { "$or": RawArrayBuf::from_iter(branches) },
    }
}

/// The first filter, with an `$in` of every filter's last value in place of its own.
fn any_last_value(filters: &[&RawDocument]) -> RawDocumentBuf {
    let mut conditions = Vec::from_iter(filters[0].iter().flatten());
    let Some((path, last)) = conditions.pop().filter(|_| filters.len() > 1) else {
        return filters[0].to_owned();
    };
    let values = filters.iter().filter_map(|filter| operands(filter.iter().flatten().last()?.1));
    let mut any = rawdoc! { "$in": RawArrayBuf::from_iter(values.map(|(value, _)| value)) };
    if let Some((_, Some(types))) = operands(last) {
        any.append(cstr!("$type"), types);
    }
    conditions.into_iter().chain([(path, RawBsonRef::Document(&any))]).collect()
}

/// The document's values at the filter's paths.
fn stored_key(filter: &RawDocument, document: &RawDocument) -> Option<Vec<Value>> {
    let at = |path: &str| {
        let root = RawBsonRef::Document(document);
        let stored =
            path.split('.').try_fold(root, |value, name| field(value.as_document()?, name));
        stored.or((!path.contains('.')).then_some(RawBsonRef::Null))
    };
    filter.iter().map(|condition| Value::of(at(condition.ok()?.0.as_str())?)).collect()
}

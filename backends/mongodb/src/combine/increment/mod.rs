//! Increments of one document share one `$inc` by their sum.
//!
//! They share only if they add to the same fields with the same signs, under the same bounds on the
//! result. Then every step is within the bounds if the last is. The shared update never inserts. If it
//! misses or is refused, each call goes alone and gets its own answer.

mod limit;

use atomdoc_core::{
    Result,
    backend::{Change, Intent, Operation, Query, Reply, Write, WriteReport},
};
use bson::{
    RawBsonRef, RawDocument, RawDocumentBuf,
    raw::{CStr, cstr},
    rawdoc,
    spec::ElementType,
};

use self::limit::Limit;
use super::{Answer, Combiners, Kind, Lanes, MAX_BATCH, MAX_CALL_BYTES};
use crate::{
    call::Call,
    command::{documents, field},
    errors::malformed_reply,
};

/// So that a batch's sum has the type of its parts.
const MAX_INT: i64 = i32::MAX as i64 / MAX_BATCH as i64;
const MAX_LONG: i64 = 1 << 44;

pub struct Increment;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Counters {
    /// The filter without the bounds.
    key: Vec<u8>,
    fields: Vec<Counter>,
    /// The names of the dates that are set.
    dates: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Counter {
    path: String,
    is_long: bool,
    rises: bool,
    /// What the field may be at most afterwards, or at least if it falls.
    bound: Option<i64>,
}

pub struct Step {
    amounts: Vec<i64>,
    dates: Option<RawDocumentBuf>,
}

fn whole(value: RawBsonRef<'_>) -> Option<i64> {
    value.as_i64().or(value.as_i32().map(i64::from))
}

/// Takes the bounds out of a filter, and copies the rest to `key`. Gives `None` if the rest may read
/// a number that changes.
fn split(
    filter: &RawDocument,
    (fields, amounts): (&mut [Counter], &[i64]),
    key: &mut RawDocumentBuf,
) -> Option<()> {
    for entry in filter {
        let (name, test) = entry.ok()?;
        let reads = |field: &Counter| match name.as_str() {
            logical if logical.starts_with('$') => names(test, &field.path),
            path => path == field.path,
        };
        if name.as_str() == "$and" {
            documents(test.as_array()?).try_for_each(|it| split(it, (fields, amounts), key))?;
        } else if fields.iter().any(reads) {
            let limit =
                |(at, field): (usize, &Counter)| Some((at, Limit::of((name, test), &field.path)?));
            let (at, limit) = fields.iter().enumerate().find_map(limit)?;
            fields[at].bound = match (limit, fields[at].rises, fields[at].bound) {
                (Limit::AtMost(limit), true, None) | (Limit::AtLeast(limit), false, None) => {
                    Some(limit.checked_add(amounts[at])?)
                }
                _ => return None,
            };
        } else if field(key, name.as_str()).is_none() {
            key.append(name, test);
        } else {
            return None;
        }
    }
    Some(())
}

/// Whether the operand of a logical operator or an expression may read the path.
fn names(operand: RawBsonRef<'_>, path: &str) -> bool {
    let bytes = match operand {
        RawBsonRef::Array(array) => array.as_bytes(),
        RawBsonRef::Document(document) => document.as_bytes(),
        _ => return true,
    };
    let last = path.rsplit('.').next().unwrap_or(path).as_bytes();
    bytes.windows(last.len() + 1).any(|it| it.strip_suffix(&[0]) == Some(last))
}

impl Kind for Increment {
    type Shape = Counters;
    type Part = Step;

    // Two requests for one document would only conflict on the server.
    const ALONE: usize = 1;
    const SHARED: usize = 1;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.increments
    }

    fn parse(operation: &Operation) -> Option<(Counters, impl FnOnce() -> Option<Step>)> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [
            Write::Update {
                query: Query { filter, sort: None, collation: None },
                change: Change::Operators { update, .. },
                many: false,
                ..
            },
        ] = &writes[..]
        else {
            return None;
        };
        let (mut fields, mut amounts) = (Vec::new(), Vec::new());
        for entry in update.get_document("$inc").ok()? {
            let (path, amount) = entry.ok()?;
            let (is_long, amount) = (amount.element_type() == ElementType::Int64, whole(amount)?);
            let largest = if is_long { MAX_LONG } else { MAX_INT };
            amounts.push(Some(amount).filter(|it| *it != 0 && (-largest..=largest).contains(it))?);
            fields.push(Counter {
                path: path.as_str().into(),
                is_long,
                rises: amount > 0,
                bound: None,
            });
        }
        let mut key = RawDocumentBuf::new();
        split(filter, (&mut fields, &amounts), &mut key)?;
        let dates = update.get_document("$set").ok();
        let names = dates.into_iter().flatten().flatten().map(|(name, _)| name.as_str().to_owned());
        let counters = Counters { key: key.into_bytes(), fields, dates: names.collect() };
        let is_small = filter.as_bytes().len() + update.as_bytes().len() <= MAX_CALL_BYTES;
        let step = move || Some(Step { amounts, dates: dates.map(ToOwned::to_owned) });
        is_small.then_some((counters, step))
    }

    async fn send(call: Call<'_>, counters: &Counters, steps: Vec<Step>) -> Result<Vec<Answer>> {
        let mut filter =
            RawDocumentBuf::from_bytes(counters.key.clone()).map_err(malformed_reply)?;
        let mut sums = RawDocumentBuf::new();
        for (at, field) in counters.fields.iter().enumerate() {
            let path = <&CStr>::try_from(&*field.path).map_err(malformed_reply)?;
            let sum: i64 = steps.iter().map(|step| step.amounts[at]).sum();
            sums.append(
                path,
                if field.is_long { sum.into() } else { RawBsonRef::Int32(sum as i32) },
            );
            if let Some(bound) = field.bound {
                let operator = if field.rises { cstr!("$lte") } else { cstr!("$gte") };
                let mut test = RawDocumentBuf::new();
                test.append(operator, bound.saturating_sub(sum));
                filter.append(path, test);
            }
        }
        let mut update = rawdoc! { "$inc": sums };
        if let Some(dates) = steps.last().and_then(|step| step.dates.as_ref()) {
            update.append(cstr!("$set"), dates);
        }
        let change = Change::Operators { update, array_filters: Vec::new() };
        let write = Write::Update { query: filter.into(), change, upsert: false, many: false };
        let report =
            Box::pin(super::execute(call, &write.into(), Intent::Keyed)).await?.into_written()?;
        let answer = || match &report.errors[..] {
            [] if report.matched == 0 => None,
            [] => {
                Some(Ok(Reply::Written(WriteReport { matched: 1, modified: 1, ..report.clone() })))
            }
            [(_, error), ..] => super::share_failure(error),
        };
        Ok(steps.iter().map(|_| answer()).collect())
    }
}

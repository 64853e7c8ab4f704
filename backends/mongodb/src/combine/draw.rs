//! Draws from one counter share one `$inc` by their sum.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Change, FindAndModify, Operation, Query, Reply},
};
use bson::{
    RawBsonRef, RawDocument, RawDocumentBuf,
    raw::{CStr, CString},
    rawdoc,
};

use super::{Answer, Combiners, Kind, Lanes, only_field};
use crate::{call::Call, command::field, errors::malformed_reply, gate, task::Caller};

/// From here on a double no longer holds every whole number.
const MAX_EXACT_DOUBLE: f64 = (1u64 << 53) as f64;

/// So that a batch's sum cannot overflow.
const MAX_AMOUNT: i64 = 1 << 32;

pub struct Draw;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Counter {
    filter: Vec<u8>,
    field: String,
}

/// The filter, the field and the amount.
fn parse(operation: &Operation) -> Option<(&RawDocument, &CStr, i64)> {
    let Operation::FindAndModify(FindAndModify {
        query: Query { filter, sort: None, collation: None },
        change: Some(Change::Operators { update, .. }),
        upsert: true,
        return_after: true,
        ..
    }) = operation
    else {
        return None;
    };
    let (operator, fields) = only_field(update)?;
    let (field, amount) = only_field(fields.as_document()?)?;
    let amount = amount.as_i64().filter(|amount| (1..=MAX_AMOUNT).contains(amount))?;
    (operator.as_str() == "$inc" && !field.as_str().contains('.'))
        .then_some((filter, field, amount))
}

impl Kind for Draw {
    type Shape = Counter;
    type Part = i64;

    // Two requests for one document would only conflict on the server.
    const ALONE: usize = 1;
    const SHARED: usize = 1;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.draws
    }

    fn parse(operation: &Operation) -> Option<(Counter, impl FnOnce() -> Option<i64>)> {
        let (filter, field, amount) = parse(operation)?;
        let counter =
            Counter { filter: filter.as_bytes().to_vec(), field: field.as_str().to_owned() };
        Some((counter, move || Some(amount)))
    }

    async fn send(call: Call<'_>, counter: &Counter, amounts: Vec<i64>) -> Result<Vec<Answer>> {
        let name = CString::try_from(counter.field.clone()).map_err(malformed_reply)?;
        let filter = RawDocumentBuf::from_bytes(counter.filter.clone()).map_err(malformed_reply)?;
        let mut later: i64 = amounts.iter().sum();
        let update = rawdoc! { "$inc": { name.clone(): later } };
        let draw = FindAndModify {
            query: filter.into(),
            change: Some(Change::Operators { update, array_filters: Vec::new() }),
            upsert: true,
            return_after: true,
            projection: None,
        };
        let drawn = gate::write(call, &Operation::FindAndModify(draw), &Caller::default()).await?;
        let document = drawn.into_document()?.unwrap_or_default();
        let last = field(&document, &counter.field);
        let answers = amounts.into_iter().map(|amount| {
            later -= amount;
            let value = match last {
                Some(RawBsonRef::Int64(last)) => RawBsonRef::Int64(last - later),
                Some(RawBsonRef::Double(last)) if last.abs() < MAX_EXACT_DOUBLE => {
                    RawBsonRef::Double(last - later as f64)
                }
                _ => {
                    let message =
                        format!("the counter's `{}` is not a whole number", counter.field);
                    return Some(Err(Error::new(ErrorKind::Decode, message)));
                }
            };
            Some(Ok(Reply::Document(Some(rawdoc! { name.clone(): value }))))
        });
        Ok(answers.collect())
    }
}

//! Lists with updates or deletes, as one `bulkWrite` command, which needs MongoDB 8.0.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Write, WriteReport},
};
use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, Utf8Lossy, raw::cstr, rawdoc};

use super::{
    check::with_id,
    raw::append_change,
    retryable::{self, refused},
};
use crate::{
    attempts::Sent,
    call::Call,
    command::{append_some, command, documents, field, number},
    errors::malformed_reply,
    trial::{self, Outcome, Trial},
};

/// A report for each write of a list.
pub struct Reports(pub Vec<WriteReport>);

impl Outcome for Reports {
    fn first_refusal(&self) -> Option<usize> {
        self.0.iter().position(|report| !report.errors.is_empty())
    }
}

pub async fn write(call: Call<'_>, batch: &[Write], ordered: bool) -> Result<WriteReport> {
    let Reports(reports) = send(call, batch, ordered).await?;
    let mut total = WriteReport::default();
    reports.into_iter().enumerate().for_each(|(position, report)| total.absorb(report, position));
    Ok(total)
}

async fn send(call: Call<'_>, batch: &[Write], ordered: bool) -> Result<Reports> {
    let is_many = |write: &Write| {
        matches!(write, Write::Update { many: true, .. } | Write::Delete { many: true, .. })
    };
    // Neither the driver nor a trial makes a write to many documents safe to send again.
    if batch.iter().any(is_many) || !call.deployment().await?.has_transactions() {
        return raw(call, batch, ordered).await;
    }
    // A refusal that quotes other text may be cut inside a character, and the driver then reads
    // nothing of the reply.
    if batch.iter().all(is_ascii)
        && let Some(models) = retryable::models(call, batch)
    {
        return retryable::bulk_write(call, models, ordered).await.map(Reports);
    }
    let trial = trial::begin(call).await?;
    let ended = trial.finish(raw(trial.call(), batch, true)).await?;
    // A trial that was too slow holds its documents until it is dropped.
    drop(trial);
    match ended {
        Trial::Committed(reports) => Ok(reports),
        Trial::Held | Trial::Refused(_) | Trial::TooSlow => raw(call, batch, ordered).await,
    }
}

fn is_ascii(write: &Write) -> bool {
    match write {
        Write::Insert(document) => is_ascii_value(RawBsonRef::Document(document)),
        Write::Update { query, change, .. } => {
            query.parts_with(Some(change)).all(|it| is_ascii_value(it.into()))
        }
        Write::Delete { query, .. } => query.parts_with(None).all(|it| is_ascii_value(it.into())),
    }
}

fn is_ascii_value(value: RawBsonRef<'_>) -> bool {
    match value {
        RawBsonRef::String(text) => text.is_ascii(),
        RawBsonRef::Array(items) => items.into_iter().flatten().all(is_ascii_value),
        RawBsonRef::Document(fields) => fields
            .iter()
            .flatten()
            .all(|(name, value)| name.as_str().is_ascii() && is_ascii_value(value)),
        _ => true,
    }
}

/// Sends the command as raw BSON, once.
pub async fn raw(call: Call<'_>, batch: &[Write], ordered: bool) -> Result<Reports> {
    let mut statements = RawArrayBuf::new();
    batch.iter().for_each(|write| push_statement(&mut statements, write));
    let command = rawdoc! {
        "bulkWrite": 1,
        "ops": statements,
        "nsInfo": [{ "ns": call.namespace() }],
        "ordered": ordered,
        "cursor": { "batchSize": batch.len() as i64 + 1 },
    };
    let reply = call.write_to("admin", command).await?;
    let cursor = reply.get_document("cursor").map_err(malformed_reply)?;
    if number(cursor, "id") != Some(0) {
        return Err(Error::new(
            ErrorKind::OutcomeUnknown,
            "the results of a batch did not fit one reply",
        ));
    }
    let mut reports = vec![WriteReport::default(); batch.len()];
    for result in documents(cursor.get_array("firstBatch").map_err(malformed_reply)?) {
        let position = number(result, "idx").unwrap_or(0) as usize;
        if let Some((slot, write)) = reports.get_mut(position).zip(batch.get(position)) {
            *slot = report(call, write, result)?;
        }
    }
    Ok(Reports(reports))
}

fn push_statement(statements: &mut RawArrayBuf, write: &Write) {
    statements.push(match write {
        Write::Insert(document) => command! { "insert": 0, "document": &*with_id(document) },
        Write::Update { query, change, upsert, many } => {
            let mut update = command! { "update": 0, "filter": &query.filter, "upsert": *upsert, "multi": *many };
            append_change(&mut update, cstr!("updateMods"), change);
            append_some(&mut update, cstr!("sort"), &query.sort);
            append_some(&mut update, cstr!("collation"), &query.collation);
            update
        }
        Write::Delete { query, many } => {
            let mut delete = command! { "delete": 0, "filter": &query.filter, "multi": *many };
            append_some(&mut delete, cstr!("collation"), &query.collation);
            delete
        }
    });
}

fn report(call: Call<'_>, write: &Write, result: &RawDocument) -> Result<WriteReport> {
    let count = |name| number(result, name).unwrap_or(0);
    if count("ok") == 0 {
        let Utf8Lossy(refusal) =
            bson::deserialize_from_slice(result.as_bytes()).map_err(malformed_reply)?;
        return call.refused(refusal, Sent::Once).map(refused);
    }
    let mut report = WriteReport::default();
    match (write, result.get_document("upserted")) {
        (Write::Insert(_), _) => report.inserted = count("n"),
        (Write::Delete { .. }, _) => report.deleted = count("n"),
        (_, Ok(upserted)) => {
            report.upserted.push((0, field(upserted, "_id").map_or(RawBson::Null, RawBson::from)))
        }
        (_, Err(_)) => (report.matched, report.modified) = (count("n"), count("nModified")),
    }
    Ok(report)
}

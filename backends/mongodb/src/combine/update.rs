//! Keyed updates share one `bulkWrite`, the only command that counts for each apart.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Operation, Write, WriteReport},
};
use bson::{RawArrayBuf, RawBson, RawDocument, raw::cstr, rawdoc};

use super::{
    Answer, Combiners, Kind, Lanes, MAX_CALL_BYTES,
    together::{self, Command, Reports},
};
use crate::{
    call::Call,
    command::{append_some, command, documents, field, number},
    errors::malformed_reply,
    write::{check, raw::append_change, retryable::refused},
};

pub struct Update;

impl Kind for Update {
    type Shape = ();
    type Part = Write;

    // The server runs a batch on one thread, so a few updates are quicker side by side.
    const ALONE: usize = 8;
    const SHARED: usize = 2;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.updates
    }

    fn shape(_: &Operation) -> Option<()> {
        Some(())
    }

    fn part(_: Call<'_>, operation: &Operation) -> Option<Write> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [write @ Write::Update { many: false, .. }] = &writes[..] else { return None };
        (check(write).ok()? <= MAX_CALL_BYTES).then(|| write.clone())
    }

    async fn send(call: Call<'_>, (): &(), writes: Vec<Write>) -> Result<Vec<Answer>> {
        let deployment = call.deployment().await?;
        if !deployment.has_bulk_write() || !deployment.has_transactions() {
            return Ok(writes.iter().map(|_| None).collect());
        }
        together::send::<Self>(call, writes).await
    }
}

impl Command for Update {
    async fn send(call: Call<'_>, writes: &[Write]) -> Result<Reports> {
        let mut updates = RawArrayBuf::new();
        for write in writes {
            let Write::Update { query, change, upsert, .. } = write else { continue };
            let mut update = command! { "update": 0, "filter": &query.filter, "upsert": *upsert };
            append_change(&mut update, cstr!("updateMods"), change);
            append_some(&mut update, cstr!("sort"), &query.sort);
            append_some(&mut update, cstr!("collation"), &query.collation);
            updates.push(update);
        }
        let command = rawdoc! {
            "bulkWrite": 1,
            "ops": updates,
            "nsInfo": [{ "ns": call.namespace() }],
            "cursor": { "batchSize": writes.len() as i64 + 1 },
        };
        let reply = call.write_to("admin", command).await?;
        let results =
            reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
        let mut reports: Vec<_> =
            documents(results.map_err(malformed_reply)?).map(report).collect();
        reports.resize_with(writes.len(), not_applied);
        Ok(Reports(reports))
    }
}

fn report(result: &RawDocument) -> WriteReport {
    let count = |name| number(result, name).unwrap_or(0);
    match result.get_document("upserted") {
        _ if count("ok") == 0 => not_applied(),
        Ok(upserted) => {
            let id = field(upserted, "_id").map_or(RawBson::Null, RawBson::from);
            WriteReport { upserted: vec![(0, id)], ..WriteReport::default() }
        }
        Err(_) => WriteReport {
            matched: count("n"),
            modified: count("nModified"),
            ..WriteReport::default()
        },
    }
}

/// No caller gets this error: the update goes alone, and gets its own.
fn not_applied() -> WriteReport {
    refused(Error::new(ErrorKind::Server, "the update was not applied"))
}

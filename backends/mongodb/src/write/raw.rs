//! Writes as raw commands, which are sent once.

use atomdoc_core::{
    Result,
    backend::{Change, FindAndModify, Write, WriteReport},
};
use bson::{
    RawArrayBuf, RawBson, RawDocumentBuf, Utf8Lossy,
    raw::{CStr, cstr},
    rawdoc,
};
use mongodb::error::IndexedWriteError;

use super::check::with_id;
use crate::{
    attempts::Sent,
    call::Call,
    command::{append_some, array, command, documents, field, number},
    errors::malformed_reply,
};

/// Sends a batch of only inserts, only updates or only deletes.
pub async fn write(call: Call<'_>, batch: &[Write], ordered: bool) -> Result<WriteReport> {
    let (name, list) = match batch[0] {
        Write::Insert(_) => (cstr!("insert"), cstr!("documents")),
        Write::Update { .. } => (cstr!("update"), cstr!("updates")),
        Write::Delete { .. } => (cstr!("delete"), cstr!("deletes")),
    };
    let mut statements = RawArrayBuf::new();
    batch.iter().for_each(|write| push_statement(&mut statements, write));
    let reply = call.write(rawdoc! { name: call.collection, list: statements, "ordered": ordered });
    let reply = reply.await?;

    let listed = |name| reply.get_array(name).into_iter().flat_map(documents);
    let mut report = WriteReport::default();
    for upsert in listed("upserted") {
        let id = field(upsert, "_id").map_or(RawBson::Null, RawBson::from);
        report.upserted.push((number(upsert, "index").unwrap_or(0) as usize, id));
    }
    for refusal in listed("writeErrors") {
        // A duplicate key's message can hold a collation key, which is not UTF-8.
        let Utf8Lossy::<IndexedWriteError>(refusal) =
            bson::deserialize_from_slice(refusal.as_bytes()).map_err(malformed_reply)?;
        report.errors.push((refusal.index, call.refused(refusal.into(), Sent::Once)?));
    }
    // A router lists them in the order in which its shards answered.
    report.upserted.sort_by_key(|(position, _)| *position);
    report.errors.sort_by_key(|(position, _)| *position);
    let count = number(&reply, "n").unwrap_or(0);
    match batch[0] {
        Write::Insert(_) => report.inserted = count,
        Write::Update { .. } => {
            report.matched = count.saturating_sub(report.upserted.len() as u64);
            report.modified = number(&reply, "nModified").unwrap_or(0);
        }
        Write::Delete { .. } => report.deleted = count,
    }
    Ok(report)
}

fn push_statement(statements: &mut RawArrayBuf, write: &Write) {
    match write {
        Write::Insert(document) => statements.push(&*with_id(document)),
        Write::Update { query, change, upsert, many } => {
            let mut update = command! { "q": &query.filter, "upsert": *upsert, "multi": *many };
            append_change(&mut update, cstr!("u"), change);
            append_some(&mut update, cstr!("sort"), &query.sort);
            append_some(&mut update, cstr!("collation"), &query.collation);
            statements.push(update);
        }
        Write::Delete { query, many } => {
            let mut delete = command! { "q": &query.filter, "limit": i32::from(!many) };
            append_some(&mut delete, cstr!("collation"), &query.collation);
            statements.push(delete);
        }
    }
}

pub(super) fn append_change(command: &mut RawDocumentBuf, name: &CStr, change: &Change) {
    match change {
        Change::Operators { update, array_filters } => {
            command.append(name, update);
            if !array_filters.is_empty() {
                command.append(cstr!("arrayFilters"), array(array_filters));
            }
        }
        Change::Pipeline(stages) => command.append(name, array(stages)),
        Change::Replacement(document) => command.append(name, document),
    }
}

pub async fn find_and_modify(
    call: Call<'_>,
    modify: &FindAndModify,
) -> Result<Option<RawDocumentBuf>> {
    let query = &modify.query;
    let mut command = command! {
        "findAndModify": call.collection,
        "query": &query.filter,
        "upsert": modify.upsert,
    };
    match &modify.change {
        Some(change) => {
            append_change(&mut command, cstr!("update"), change);
            command.append(cstr!("new"), modify.return_after);
        }
        None => command.append(cstr!("remove"), true),
    }
    append_some(&mut command, cstr!("sort"), &query.sort);
    append_some(&mut command, cstr!("collation"), &query.collation);
    append_some(&mut command, cstr!("fields"), &modify.projection);
    Ok(call.write(command).await?.get_document("value").ok().map(ToOwned::to_owned))
}

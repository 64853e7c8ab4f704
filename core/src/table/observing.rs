//! Sends a write so that each document is known as it was before and after. The transaction that it is
//! in keeps them from changing between the requests.

use std::collections::HashMap;

use bson::{RawBson, RawDocument, RawDocumentBuf, rawdoc};

use super::{
    Done, Hooked, Reach, Table, id_of,
    running::{self, send},
    scope::exact_texts,
};
use crate::{
    backend::{Change, Find, FindAndModify, Intent, Operation, Query, Write},
    database::{Call, Images},
    error::{Error, ErrorKind, Result, WriteReport},
    query::Node,
    value::raw,
};

/// The most that one call may change. A server could hold more, but it ends a transaction after a
/// minute.
const MAX_DOCUMENTS: usize = 10_000;
const MAX_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(super) struct Observed {
    pub(super) changes: Vec<Images>,
    bytes: usize,
}

pub(super) fn too_large() -> Error {
    let message = format!(
        "a write and its hooks are one transaction, which holds at most {MAX_DOCUMENTS} documents, \
         {} MiB and a minute's work; split the call, or use `raw()`, which skips hooks",
        MAX_BYTES >> 20
    );
    Error::new(ErrorKind::Limit, message)
}

impl Table {
    /// Sends one write or find-and-modify, and turns a refusal into an error.
    pub(super) async fn send(
        &self,
        call: &Call<'_>,
        operation: &Operation,
        intent: Intent,
    ) -> Result<Done> {
        if !matches!(self.hooked, Hooked::Observing(_)) {
            return send(call, operation, intent).await;
        }
        match operation {
            Operation::FindAndModify(write) => {
                Box::pin(self.observe_one(call, write.clone())).await
            }
            Operation::Write { writes, .. } if let [write] = &writes[..] => {
                Box::pin(self.observe(call, write.clone())).await
            }
            _ => Err(Error::invalid("only one write at a time can be observed")),
        }
    }

    async fn observe(&self, call: &Call<'_>, write: Write) -> Result<Done> {
        let (query, change, upsert, many) = match write {
            Write::Insert(_) => {
                self.note_inserts([&write])?;
                return send(call, &write.into(), Intent::Other).await;
            }
            Write::Update { query, change, upsert, many } => (query, Some(change), upsert, many),
            Write::Delete { query, many } => (query, None, false, many),
        };
        if many {
            return self.observe_many(call, query, change).await;
        }
        let write = FindAndModify { query, change, upsert, return_after: true, projection: None };
        Ok(Done { document: None, ..self.observe_one(call, write).await? })
    }

    /// Sends a write to one document, and notes that document before and after. It ignores the
    /// projection, because a hook needs the whole document.
    async fn observe_one(&self, call: &Call<'_>, mut write: FindAndModify) -> Result<Done> {
        let before = call.first(write.query.clone().into(), Intent::Other).await?;
        match &before {
            Some(before) => write.query = narrowed(write.query, self.exact_identity(before)?)?,
            None if !write.upsert => return Ok(Done::default()),
            None => {}
        }
        let (gives_after, keeps) =
            (write.return_after && write.change.is_some(), write.change.is_some());
        let write = FindAndModify { return_after: keeps, projection: None, ..write };
        let Some(given) =
            send(call, &Operation::FindAndModify(write), Intent::Other).await?.document
        else {
            return Ok(Done::default());
        };
        let change = Images { before, after: keeps.then_some(given) };
        let document = if gives_after { change.after.clone() } else { change.before.clone() };
        let mut report = WriteReport::default();
        match (&change.before, &change.after) {
            (None, Some(new)) => report.upserted.push((0, id_of(new)?)),
            (_, None) => report.deleted = 1,
            (before, after) => (report.matched, report.modified) = (1, u64::from(before != after)),
        }
        self.note([change])?;
        Ok(Done { report, document, already_applied: false })
    }

    async fn observe_many(
        &self,
        call: &Call<'_>,
        query: Query,
        change: Option<Change>,
    ) -> Result<Done> {
        // The sizes come first, so that too much is refused before it is fetched.
        let sizes = rawdoc! { "size": { "$bsonSize": "$$ROOT" } };
        let find = Find {
            projection: Some(sizes),
            limit: Some(MAX_DOCUMENTS as u64 + 1),
            ..query.clone().into()
        };
        let matches = call.documents(&Operation::Find(find), Intent::Other).await?;
        let bytes = matches.iter().map(|it| it.get_i32("size").unwrap_or_default() as usize).sum();
        self.check_has_room(matches.len(), bytes)?;
        if matches.is_empty() {
            return Ok(Done::default());
        }
        // Named by their ids, the documents are the same for each request, whatever the filter is.
        let ids =
            matches.iter().filter_map(|it| raw::field_of(it.into(), "_id")).map(RawBson::from);
        let ids = Node::one_of("_id".into(), ids.collect());
        let read = Operation::Find(Query::from(ids.render()?).into());
        let before = call.documents(&read, Intent::Other).await?;
        let write = running::write(narrowed(query, ids)?, change, Reach::Many);
        let done = send(call, &write.into(), Intent::Other).await?;
        let after = call.documents(&read, Intent::Other).await?;
        let mut after =
            HashMap::<_, _>::from_iter(after.into_iter().map(|it| (self.identity_of(&it), it)));
        let changes = before
            .into_iter()
            .map(|it| Images { after: after.remove(&self.identity_of(&it)), before: Some(it) });
        // The write is made, so if it turns out too large nothing may commit.
        self.note(changes).inspect_err(|error| call.joined.iter().for_each(|it| it.fail(error)))?;
        Ok(done)
    }

    /// Matches this document alone, also under a collation.
    fn exact_identity(&self, document: &RawDocument) -> Result<Node> {
        let mut parts = Vec::new();
        for name in self.identity_fields() {
            let Some(value) = raw::get(document, &name)? else { continue };
            parts.extend([exact_texts(&name, value), Node::equal(name, value)]);
        }
        Ok(Node::all(parts))
    }

    /// An insert that is refused ends the transaction, so it can be noted before it is sent.
    pub(super) fn note_inserts<'a>(
        &self,
        writes: impl IntoIterator<Item = &'a Write>,
    ) -> Result<()> {
        self.note(writes.into_iter().filter_map(|write| match write {
            Write::Insert(new) => Some(Images { before: None, after: Some(new.clone()) }),
            _ => None,
        }))
    }

    fn note(&self, changes: impl IntoIterator<Item = Images>) -> Result<()> {
        let Hooked::Observing(observed) = &self.hooked else { return Ok(()) };
        let changes = Vec::from_iter(changes.into_iter().take(MAX_DOCUMENTS + 1));
        let size =
            |image: &Option<RawDocumentBuf>| image.as_ref().map_or(0, |it| it.as_bytes().len());
        let bytes = changes.iter().map(|it| size(&it.before).max(size(&it.after))).sum();
        self.check_has_room(changes.len(), bytes)?;
        let mut observed = observed.lock();
        observed.bytes += bytes;
        observed.changes.extend(changes);
        Ok(())
    }

    fn check_has_room(&self, documents: usize, bytes: usize) -> Result<()> {
        let Hooked::Observing(observed) = &self.hooked else { return Ok(()) };
        let observed = observed.lock();
        let fits = observed.changes.len() + documents <= MAX_DOCUMENTS
            && observed.bytes + bytes <= MAX_BYTES;
        if fits { Ok(()) } else { Err(too_large()) }
    }
}

fn narrowed(query: Query, condition: Node) -> Result<Query> {
    Ok(Query { filter: rawdoc! { "$and": [query.filter, condition.render()?] }, ..query })
}

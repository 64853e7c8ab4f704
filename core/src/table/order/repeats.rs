//! Removes from a stream the documents that it has already given.
//!
//! A cursor that follows an index meets a document again if a write moves it further on.

use std::{collections::HashSet, sync::Arc};

use bson::RawDocumentBuf;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{can_repeat, can_repeat_with};
use crate::{
    backend::{Cursor, Operation, Options, Query},
    database::Call,
    error::Result,
    table::Table,
    value::fingerprint_fields,
};

/// The documents in a server's first batch. A stream of no more is read at once.
const FIRST_BATCH: u64 = 101;

/// How many ids a stream remembers before it looks whether it has to.
const REMEMBERED_ANYWAY: usize = 10_000;

/// What a stream knows about the documents that it has given.
pub(crate) struct Repeats {
    table: Arc<Table>,
    options: Options,
    query: Query,
    /// The fields that tell one row from another.
    pub(crate) identity: Vec<String>,
    /// `None` once it is known that no document can come again.
    seen: Option<HashSet<Box<[u8]>>>,
    /// Whether it is known if an index can move documents.
    is_settled: bool,
    /// How many more rows are wanted.
    wanted: u64,
}

impl Repeats {
    /// `None` if the query cannot meet a document twice. A transaction reads all at once.
    pub(crate) fn of(
        table: &Arc<Table>,
        call: &Call<'_>,
        options: Options,
        query: &Query,
    ) -> Option<Self> {
        (call.joined.is_none() && can_repeat(query)).then(|| Self {
            table: table.clone(),
            options,
            query: query.clone(),
            identity: table.identity_fields(),
            seen: Some(HashSet::new()),
            is_settled: can_repeat_with(query, &table.schema.stored_indexes),
            wanted: u64::MAX,
        })
    }

    /// Whether an index that was stored at opening can move documents ahead of the stream.
    pub(crate) fn are_likely(&self) -> bool {
        self.is_settled
    }

    /// Notes the stream's limit. If this gives `true`, the request must go without it, because the
    /// server would count the repeats too.
    pub(crate) fn takes_limit(&mut self, limit: u64) -> bool {
        self.wanted = limit;
        self.are_likely() && limit > FIRST_BATCH
    }

    pub(crate) async fn remove(repeats: Option<Self>, cursor: Cursor) -> Result<Cursor> {
        let Some(mut repeats) = repeats else { return Ok(cursor) };
        if repeats.wanted <= FIRST_BATCH {
            return cursor.into_vec().await.map(Cursor::from);
        }
        let Cursor { mut first, rest } = cursor;
        let Some(rest) = rest else {
            first.truncate(repeats.wanted.try_into().unwrap_or(usize::MAX));
            return Ok(first.into());
        };
        let first = repeats.new_rows(first);
        let rest = stream::try_unfold((repeats, rest), async |(mut repeats, mut rest)| {
            if repeats.wanted == 0 {
                return Ok(None);
            }
            repeats.forget_if_needless().await;
            let batch = rest.try_next().await?;
            Ok(batch.map(|batch| (repeats.new_rows(batch), (repeats, rest))))
        });
        Ok(Cursor { first, rest: Some(rest.boxed()) })
    }

    fn new_rows(&mut self, mut batch: Vec<RawDocumentBuf>) -> Vec<RawDocumentBuf> {
        if let Some(seen) = &mut self.seen {
            let mut id = Vec::new();
            batch.retain(|row| {
                id.clear();
                fingerprint_fields(row, &self.identity, &mut id);
                seen.insert(id.as_slice().into())
            });
        }
        batch.truncate(self.wanted.try_into().unwrap_or(usize::MAX));
        self.wanted -= batch.len() as u64;
        batch
    }

    /// No index that was stored at opening serves the query, but one may have been built since.
    /// If that cannot be found out, the stream goes on remembering.
    async fn forget_if_needless(&mut self) {
        if self.is_settled || self.seen.as_ref().is_none_or(|it| it.len() < REMEMBERED_ANYWAY) {
            return;
        }
        self.is_settled = true;
        let reply = self.table.call(self.options).outside().run(&Operation::Describe).await;
        if let Ok(Some(stored)) = reply.and_then(|reply| reply.into_description())
            && !can_repeat_with(&self.query, &stored.indexes)
        {
            self.seen = None;
        }
    }
}

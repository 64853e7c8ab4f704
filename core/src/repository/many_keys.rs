//! Reads by keys that one query cannot serve: too many for a request, or shared by deleted documents.

use std::{collections::HashMap, iter};

use bson::{RawBson, RawDocumentBuf};
use futures_util::TryStreamExt;

use super::{Find, fetch::include};
use crate::{
    backend::{self, Query},
    database::Call,
    error::Result,
    model::projection,
    query::{Dotted, Node, Selection},
    table::{KeyOrder, Seen, id_of},
};

/// How much of a request's 16 MiB its keys may take. Some requests have each key twice.
const MAX_BYTES: usize = 6 << 20;

/// Cuts keys into runs that each fit a request. `values` gives those of one key.
pub(super) fn runs<'a, K, I: Iterator<Item = &'a RawBson>>(
    keys: &'a [K],
    values: impl Fn(&'a K) -> I,
) -> Vec<&'a [K]> {
    // An id is also sent as text, and a struct in each order of its fields.
    let bytes = |value: &RawBson| match value {
        RawBson::String(text) => 64 + text.len(),
        RawBson::Binary(binary) => 64 + binary.bytes.len(),
        RawBson::Document(fields) => 120 * fields.as_bytes().len(),
        _ => 64,
    };
    let (mut runs, mut start, mut used) = (Vec::new(), 0, 0);
    for (at, key) in keys.iter().enumerate() {
        let size = values(key).map(bytes).sum::<usize>();
        if used + size > MAX_BYTES && at > start {
            runs.push(&keys[start..at]);
            (start, used) = (at, 0);
        }
        used += size;
    }
    runs.extend(Some(&keys[start..]).filter(|rest| !rest.is_empty()));
    runs
}

impl<D, T> Find<D, T> {
    /// Reads each run of keys, and does here what the server would have done with them together.
    pub(super) async fn fetch_runs(
        &self,
        call: &Call<'_>,
        runs: &[(Selection, KeyOrder)],
    ) -> Result<Vec<RawDocumentBuf>> {
        let [skip, limit] = [self.skip, self.limit.unwrap_or(u64::MAX)]
            .map(|it| it.try_into().unwrap_or(usize::MAX));
        Ok(self.all_of_runs(call, runs).await?.into_iter().skip(skip).take(limit).collect())
    }

    /// The same without `skip` and `limit`.
    pub(super) async fn all_of_runs(
        &self,
        call: &Call<'_>,
        runs: &[(Selection, KeyOrder)],
    ) -> Result<Vec<RawDocumentBuf>> {
        let (table, mut projection) = (&self.repository.table, self.reader.projection.clone());
        let names = table.identity_fields();
        include(&mut projection, names.iter().map(String::as_str))?;
        let mut found = HashMap::new();
        for (keys, order) in runs {
            let find =
                backend::Find { projection: projection.clone(), ..table.query(keys)?.into() };
            for document in self.fetch_in_order(call, order, find).await? {
                let place = found.len();
                found.entry(table.identity_of(&document)).or_insert((place, document));
            }
        }
        if !self.order.keys.is_empty() {
            return self.sorted(call, found, &names).await;
        }
        let mut placed = Vec::from_iter(found.into_values());
        placed.sort_unstable_by_key(|(place, _)| *place);
        Ok(placed.into_iter().map(|(_, document)| document).collect())
    }

    /// Only the server can sort as it does, so it is asked for the order of the ids.
    async fn sorted(
        &self,
        call: &Call<'_>,
        mut found: HashMap<Vec<u8>, (usize, RawDocumentBuf)>,
        names: &[String],
    ) -> Result<Vec<RawDocumentBuf>> {
        let table = &self.repository.table;
        let ids =
            found.values().map(|(_, document)| id_of(document)).collect::<Result<Vec<_>>>()?;
        let fit_a_request = runs(&ids, iter::once).len() < 2;
        let among = if fit_a_request { Node::one_of("_id".into(), ids) } else { Node::Everything };
        let all: Query = table.query(&self.selection.with_node(among))?;
        let paths = Vec::from_iter(names.iter().cloned().map(Dotted::from));
        let order = table.settle(call, self.order.clone(), &all, Seen::Nothing).await?;
        let find = backend::Find { projection: projection(&paths), ..all.into() };
        let cursor = call.run(&table.sorted_read(find, &order)?).await?.into_documents()?;
        let mut batches = cursor.into_batches();
        let mut sorted = Vec::with_capacity(found.len());
        while let Some(ids) = batches.try_next().await? {
            sorted
                .extend(ids.iter().filter_map(|id| Some(found.remove(&table.identity_of(id))?.1)));
        }
        Ok(sorted)
    }
}

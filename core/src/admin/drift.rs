//! Finds out, when a collection is opened, which of its indexed paths hold drifted values.
//!
//! An index compares values as they are stored. So where some have drifted, a write has to look for
//! its key in the other forms, a sort has to compute its keys, and a filter has to do without a
//! partial index. All that is slower, and is done only for the paths that are found here.

use std::time::Duration;

use bson::{RawBson, RawDocumentBuf, rawdoc};
use futures_util::future::try_join_all;

use super::SchemaPlan;
use crate::{
    backend::{CollectionKind, Find, Index, Intent, Options, Query},
    error::{ErrorKind, Result},
    model::Schema,
    query::{Node, other_forms, paths_compared},
    shape::FieldInfo,
    value::raw,
};

/// How long a search may take if it has to read an index or the collection through.
const SCAN_TIME: Duration = Duration::from_secs(1);

/// A query that matches the documents in which one path has drifted.
struct Search {
    path: String,
    query: Query,
    /// Whether an index answers it at once, however large the collection is.
    is_quick: bool,
}

impl Search {
    /// Puts those of one path together, the cheapest first.
    fn rank(&self) -> (&str, bool, usize, &[u8]) {
        let filter = self.query.filter.as_bytes();
        (&self.path, !self.is_quick, filter.len(), filter)
    }
}

/// Fills the schema's `drifted` and `watched`.
pub(super) async fn find_drift(plan: &mut SchemaPlan, options: Options) -> Result<()> {
    let searches = searches(&plan.schema)?;
    try_join_all(searches.iter().map(|search| run(plan, options, search))).await?;
    let watched = |search: Search| Some((field_at(&plan.schema, &search.path)?, search.path));
    plan.schema.watched = searches.into_iter().filter_map(watched).collect();
    Ok(())
}

async fn run(plan: &SchemaPlan, options: Options, search: &Search) -> Result<()> {
    let Search { path, query, is_quick } = search;
    let timeout = options.timeout.into_iter().chain((!is_quick).then_some(SCAN_TIME)).min();
    let call = plan.database.call(&plan.collection, Options { timeout, ..options });
    let find = Find { projection: Some(rawdoc! { "_id": 1 }), ..query.clone().into() };
    match call.for_writing().outside().first(find, Intent::DriftSearch).await {
        Ok(Some(_)) => plan.schema.drifted.note(path),
        Ok(None) => {}
        Err(error) if error.kind() == ErrorKind::Timeout && !is_quick => tracing::warn!(
            target: "atomdoc",
            collection = &*plan.collection,
            path,
            "the search for drifted values ran out of time and found none; `db.audit` reads them all"
        ),
        Err(error) => return Err(error),
    }
    Ok(())
}

fn searches(schema: &Schema) -> Result<Vec<Search>> {
    let by_id = Index { key: rawdoc! { "_id": 1 }, ..Index::default() };
    let indexes = schema.stored_indexes.iter().chain(schema.unique_indexes.iter().map(|it| &it.1));
    let mut all = Vec::new();
    for index in indexes.chain([&by_id]) {
        all.extend(in_key(schema, index)?);
        for path in index.partial.iter().flat_map(|filter| paths_compared(filter, false)) {
            let tests = field_at(schema, path).map(|field| other_forms(field, path, true));
            // The index leaves these documents out, so it cannot help to find them.
            if let Some(tests) = tests.filter(|tests| !tests.is_empty()) {
                let query = Node::any(tests).render()?.into();
                all.push(Search { path: path.to_owned(), query, is_quick: false });
            }
        }
    }
    all.sort_by(|a, b| a.rank().cmp(&b.rank()));
    // The first search for a path makes a later one needless if that only adds conditions to it.
    all.dedup_by(|later, first| {
        let conditions = raw::field_of((&later.query.filter).into(), "$and");
        let mut conditions = conditions.into_iter().flat_map(raw::items_of);
        later.query.filter == first.query.filter
            || conditions.any(|it| it.as_document() == Some(&first.query.filter))
    });
    Ok(all)
}

/// A search for each path of the index's key that can drift, which that index serves.
fn in_key(schema: &Schema, index: &Index) -> Result<Vec<Search>> {
    let key = raw::fields_of((&index.key).into());
    let paths =
        Vec::from_iter(key.map_while(|(path, kind)| raw::whole_number(kind).and(Some(path))));
    let mut searches = Vec::new();
    for (at, path) in paths.iter().enumerate() {
        let Some(field) = field_at(schema, path) else { continue };
        let mut tests = other_forms(field, path, index.unique);
        let may_lack = index.unique && *path != "_id" && field.non_null_default().is_some();
        tests.extend(may_lack.then(|| Node::test(path.to_string(), "$exists", false)));
        // No sort goes by a list, and no write looks for the twin of an element.
        if tests.is_empty() || field.shape.may_be_array() {
            continue;
        }
        // These match everything, and let the server seek through the index.
        let before =
            paths[..at].iter().map(|it| Node::test(it.to_string(), "$gte", RawBson::MinKey));
        let mut parts = before.map(|it| it.render()).collect::<Result<Vec<RawDocumentBuf>>>()?;
        parts.extend(index.partial.clone());
        let is_quick = parts.is_empty()
            && (*path == "_id" || schema.stored_indexes.contains(index))
            && other_forms(field, path, false).len() == tests.len()
            && !matches!(schema.kind, CollectionKind::TimeSeries { .. });
        let mut filter = Node::any(tests).render()?;
        if !parts.is_empty() {
            filter = rawdoc! { "$and": raw::array(parts.into_iter().chain([filter])) };
        }
        let query = Query { filter, sort: None, collation: index.collation.clone() };
        searches.push(Search { path: path.to_string(), query, is_quick });
    }
    Ok(searches)
}

fn field_at(schema: &Schema, path: &str) -> Option<&'static FieldInfo> {
    schema.shape.as_ref()?.field_at(path)
}

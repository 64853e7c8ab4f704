use std::{collections::BTreeMap, sync::Arc};

use atomdoc_core::Result;

use super::{Collection, Selection, one_of_each};
use crate::{
    pipeline::Source,
    query::{Filter, Sort},
    values::{Collation, Stored},
};

/// Every collection of a database at one moment.
#[derive(Clone, Default)]
pub struct Catalog(Arc<BTreeMap<Arc<str>, Arc<Collection>>>);

impl Catalog {
    pub fn get(&self, name: &str) -> Option<&Arc<Collection>> {
        self.0.get(name)
    }

    /// Copies whatever a snapshot still shares.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Collection> {
        Arc::make_mut(&mut self.0).get_mut(name).map(Arc::make_mut)
    }

    pub fn insert(&mut self, name: &str, collection: Collection) {
        Arc::make_mut(&mut self.0).insert(name.into(), Arc::new(collection));
    }

    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.0).remove(name);
    }

    pub fn names(&self) -> Vec<Arc<str>> {
        self.0.keys().cloned().collect()
    }
}

impl Source for Catalog {
    fn find(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: Option<&Sort>,
        limit: Option<usize>,
    ) -> Result<Vec<Stored>> {
        let Some(collection) = self.get(collection) else { return Ok(Vec::new()) };
        let all = Filter::all(sort.map_or(&Collation::SIMPLE, |sort| &sort.pattern().collation));
        let limit = limit.unwrap_or(usize::MAX);
        Selection { filter: filter.unwrap_or(&all), sort, limit }.documents(collection)
    }

    fn one_of_each(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: &Sort,
    ) -> Result<Vec<Stored>> {
        let Some(collection) = self.get(collection) else { return Ok(Vec::new()) };
        let all = Filter::all(&sort.pattern().collation);
        let mut found = Vec::new();
        one_of_each(collection, filter.unwrap_or(&all), sort, |it| found.push(it.clone()))?;
        Ok(found)
    }

    fn has_index(&self, collection: &str, path: &str, collation: &Collation) -> bool {
        let indexes = self.get(collection).map_or(&[][..], |collection| &collection.indexes);
        indexes.iter().any(|index| {
            let (spec, pattern) = (&index.definition.spec, &index.definition.pattern);
            index.definition.kind.follows_pattern()
                && !index.definition.is_hidden
                && *pattern.fields[0].path == *path.as_bytes()
                && pattern.collation == *collation
                && spec.partial.is_none()
                && !spec.sparse
        })
    }
}

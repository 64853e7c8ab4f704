use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use atomdoc_core::Result;

use super::{Collection, Selection, one_of_each};
use crate::{
    pipeline::Source,
    query::{Filter, Sort},
    values::{Collation, Stored},
};

/// The full name of a collection.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace<'a> {
    pub database: Cow<'a, str>,
    pub collection: Cow<'a, str>,
}

impl<'a> Namespace<'a> {
    pub fn new(database: impl Into<Cow<'a, str>>, collection: impl Into<Cow<'a, str>>) -> Self {
        Self { database: database.into(), collection: collection.into() }
    }

    pub fn owned(&self) -> Namespace<'static> {
        Namespace::new(String::from(&*self.database), String::from(&*self.collection))
    }
}

impl fmt::Display for Namespace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.collection)
    }
}

/// Every database at one moment. A database exists while it has a collection.
#[derive(Clone, Default)]
pub struct Catalog(Arc<BTreeMap<Arc<str>, Database>>);

/// The collections of one database at one moment.
#[derive(Clone, Default)]
pub struct Database(Arc<BTreeMap<Arc<str>, Arc<Collection>>>);

impl Catalog {
    /// Whether neither has changed since one was cloned from the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn get(&self, name: &Namespace<'_>) -> Option<&Arc<Collection>> {
        self.0.get(&*name.database)?.get(&name.collection)
    }

    /// Copies whatever a snapshot still shares.
    pub fn get_mut(&mut self, name: &Namespace<'_>) -> Option<&mut Collection> {
        let database = Arc::make_mut(&mut self.0).get_mut(&*name.database)?;
        Arc::make_mut(&mut database.0).get_mut(&*name.collection).map(Arc::make_mut)
    }

    pub fn insert(&mut self, name: &Namespace<'_>, collection: Collection) {
        let database = Arc::make_mut(&mut self.0).entry((*name.database).into()).or_default();
        Arc::make_mut(&mut database.0).insert((*name.collection).into(), Arc::new(collection));
    }

    pub fn remove(&mut self, name: &Namespace<'_>) {
        let databases = Arc::make_mut(&mut self.0);
        let Some(database) = databases.get_mut(&*name.database) else { return };
        Arc::make_mut(&mut database.0).remove(&*name.collection);
        if database.0.is_empty() {
            databases.remove(&*name.database);
        }
    }

    pub fn database(&self, name: &str) -> Database {
        self.0.get(name).cloned().unwrap_or_default()
    }

    /// The database that has this name in another case, and so keeps it from being created.
    pub fn namesake(&self, name: &str) -> Option<&str> {
        if self.0.contains_key(name) {
            return None;
        }
        self.0.keys().map(|other| &**other).find(|other| other.eq_ignore_ascii_case(name))
    }

    pub fn database_names(&self) -> Vec<String> {
        self.0.keys().map(ToString::to_string).collect()
    }

    pub fn collections(&self) -> impl Iterator<Item = (Namespace<'_>, &Arc<Collection>)> {
        self.0.iter().flat_map(|(database, collections)| {
            collections.0.iter().map(|(name, it)| (Namespace::new(&**database, &**name), it))
        })
    }
}

impl Database {
    fn get(&self, name: &str) -> Option<&Arc<Collection>> {
        self.0.get(name)
    }

    pub fn collection_names(&self) -> Vec<String> {
        self.0.keys().map(ToString::to_string).collect()
    }
}

impl Source for Database {
    fn find(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: Option<&Sort>,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let Some(collection) = self.get(collection) else { return Ok(Vec::new()) };
        let all = Filter::all(sort.map_or(&Collation::SIMPLE, |sort| &sort.pattern().collation));
        Selection { filter: filter.unwrap_or(&all), sort, limit }.documents(collection)
    }

    fn count(&self, collection: &str, filter: Option<&Filter>, limit: usize) -> Result<usize> {
        let Some(collection) = self.get(collection) else { return Ok(0) };
        let all = Filter::all(&Collation::SIMPLE);
        Selection { filter: filter.unwrap_or(&all), sort: None, limit }.count(collection)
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

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{CollectionKind, Description},
};
use bson::DateTime;
use smallvec::SmallVec;

use super::{
    Definition, RecordId, Rules,
    index::{Index, IndexEdit},
    kind::Kind,
    tree::Tree,
};
use crate::values::{Key, Stored, Value};

const MAX_INDEXES: usize = 64;

/// Documents, and the indexes that are kept in step with them.
#[derive(Clone)]
pub struct Collection {
    /// Differs between two collections of one name, and changes with the indexes and settings.
    pub epoch: u64,
    pub rules: Arc<Rules>,
    /// The size of all its documents.
    bytes: u64,
    pub(super) records: Tree<RecordId, Stored>,
    /// The first is on `_id`.
    pub(super) indexes: Vec<Index>,
}

/// A document as it was found.
#[derive(Clone)]
pub struct Record {
    pub id: RecordId,
    pub document: Stored,
}

/// An insert, an update or a delete. Once it is prepared, applying it cannot fail.
#[derive(Clone)]
pub struct Edit {
    pub id: RecordId,
    pub old: Option<Stored>,
    pub new: Option<Stored>,
    pub is_replacement: bool,
    /// Each with the position of its index.
    steps: SmallVec<[(usize, IndexEdit); 2]>,
}

impl Edit {
    pub fn new(id: RecordId, old: Option<Stored>, new: Option<Stored>) -> Self {
        Self { id, old, new, is_replacement: false, steps: SmallVec::new() }
    }
}

impl Collection {
    pub fn new(epoch: u64) -> Self {
        static ID: LazyLock<Arc<Definition>> = LazyLock::new(|| Arc::new(Definition::for_id()));
        let indexes = vec![Index::new(ID.clone())];
        Self { epoch, rules: Arc::default(), bytes: 0, records: Tree::new(), indexes }
    }

    /// Gives it the rules that it is created with, which may name its index on `_id`.
    pub fn set_up(&mut self, rules: Arc<Rules>) {
        if let Some(name) = &rules.settings.extras.index_name {
            self.indexes[0].definition = Definition::for_cluster(name).into();
        }
        self.rules = rules;
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// The same settings and indexes, with no documents.
    pub fn emptied(&self) -> Self {
        let indexes = self.indexes.iter().map(|it| Index::new(it.definition.clone())).collect();
        Self { rules: self.rules.clone(), indexes, ..Self::new(self.epoch) }
    }

    /// Works out what the edit does to each index, or refuses it.
    pub fn prepare(&self, name: &str, edit: &mut Edit, now: DateTime) -> Result<()> {
        self.rules.validate(name, edit, now)?;
        let (old, new) = (edit.old.as_ref().map(Stored::doc), edit.new.as_ref().map(Stored::doc));
        let keeps_id = old.is_some() && new.is_some();
        for (at, index) in self.indexes.iter().enumerate().skip(keeps_id.into()) {
            index.plan_edit(name, edit.id, (old, new), |step| edit.steps.push((at, step)))?;
        }
        Ok(())
    }

    pub fn apply(&mut self, Edit { id, old, new, steps, .. }: Edit) {
        let size = |version: &Option<Stored>| {
            version.as_ref().map_or(0, |it| it.doc().bytes().len() as u64)
        };
        self.bytes = self.bytes + size(&new) - size(&old);
        for (at, step) in steps {
            self.indexes[at].apply(id, step);
        }
        match new {
            Some(document) => self.records.insert(id, document),
            None => self.records.remove(&id),
        }
    }

    /// The records that differ from an earlier snapshot's. One that is gone has no document.
    #[cfg(feature = "file")]
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (RecordId, Option<&'a Stored>)> {
        let (old, new) = earlier.records.unshared(&self.records);
        let gone = old.filter(|(id, _)| self.records.get(id).is_none()).map(|(id, _)| (*id, None));
        let written = new.filter(|(id, document)| {
            earlier.records.get(id).is_none_or(|old| old.doc().bytes() != document.doc().bytes())
        });
        gone.chain(written.map(|(id, document)| (*id, Some(document))))
    }

    /// The unique keys that an edit takes, each with the position of its index.
    pub fn keys_taken<'a>(&'a self, edit: &'a Edit) -> impl Iterator<Item = (usize, &'a Key)> {
        edit.steps.iter().filter_map(|(at, step)| match step {
            IndexEdit::Add(key) if self.indexes[*at].definition.is_unique => Some((*at, key)),
            _ => None,
        })
    }

    /// Whether the index exists already. It is an error if it clashes with one that does.
    pub fn has_index(&self, definition: &Definition) -> Result<bool> {
        let existing = || self.indexes.iter().map(|index| &*index.definition);
        match existing().find(|other| other.spec.name == definition.spec.name) {
            _ if definition.is_for_id() => Ok(true),
            Some(namesake) if namesake.is_for_id() => {
                Err(Error::server(6100906, "the clustered index has that name"))
            }
            Some(namesake) => definition.repeats(namesake),
            None => existing().try_fold(false, |_, other| definition.repeats(other)),
        }
    }

    pub fn add_index(&mut self, name: &str, definition: Arc<Definition>) -> Result<()> {
        let is_series = matches!(self.rules.settings.kind, CollectionKind::TimeSeries { .. });
        if is_series && (definition.is_unique || matches!(definition.kind, Kind::Text(..))) {
            return Err(Error::server(72, "a time series has no unique index and no text index"));
        } else if self.indexes.len() == MAX_INDEXES {
            return Err(Error::server(67, "a collection has at most 64 indexes"));
        }
        let (mut index, mut steps) = (Index::new(definition), Vec::new());
        for (id, document) in self.records.iter_from(&0) {
            let versions = (None, Some(document.doc()));
            if let Err(error) = index.plan_edit(name, *id, versions, |step| steps.push(step)) {
                // The server makes the keys of every document before it looks for duplicates.
                let mut rest = self.records.iter_from(id);
                let unindexable = rest.find_map(|(_, it)| index.definition.keys(it.doc()).err());
                return Err(unindexable.unwrap_or(error));
            }
            steps.drain(..).for_each(|step| index.apply(*id, step));
        }
        self.indexes.push(index);
        Ok(())
    }

    /// Drops the index of this name, if there is one.
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        match self.indexes.iter().position(|index| index.definition.spec.name == name) {
            Some(0) => return Err(Error::server(72, "the index on `_id` cannot be dropped")),
            Some(at) => drop(self.indexes.remove(at)),
            None if name == "*" => {
                return Err(Error::new(ErrorKind::InvalidInput, "`*` is not the name of an index"));
            }
            None => {}
        }
        Ok(())
    }

    /// Refuses a hint that names no index, and one whose index would change the answer.
    pub fn check_hint(&self, name: &str) -> Result<()> {
        let mut definitions = self.indexes.iter().map(|it| &it.definition);
        match definitions.find(|it| it.spec.name == name && !it.is_hidden) {
            None => Err(Error::server(2, "the hint names no index")),
            Some(it) if it.spec.sparse || it.partial.is_some() || !it.kind.follows_pattern() => {
                Err(Error::unsupported("a hint of an index that leaves documents out"))
            }
            Some(_) => Ok(()),
        }
    }

    pub fn describe(&self) -> Description {
        let indexes = self.indexes.iter().map(|index| index.definition.spec.clone()).collect();
        let mut description = Description::new(indexes, self.rules.settings.clone());
        description.extras = std::mem::take(&mut description.settings.extras);
        if self.rules.refuses_nothing() || self.rules.is_moderate() {
            description.lax_validator = description.settings.validator.take();
        }
        description
    }

    /// The oldest record, while a capped collection is past a limit. The newest always stays.
    pub fn surplus(&self) -> Option<Record> {
        let CollectionKind::Capped { bytes, documents } = self.rules.settings.kind else {
            return None;
        };
        let is_over = self.bytes > bytes || documents.is_some_and(|most| self.len() as u64 > most);
        let (id, document) =
            self.records.iter_from(&0).next().filter(|_| is_over && self.len() > 1)?;
        Some(Record { id: *id, document: document.clone() })
    }

    /// The records that have outlived a TTL index, oldest first.
    pub fn expired(&self, now: DateTime) -> Vec<Record> {
        let cutoff = |ttl: Duration| {
            now.timestamp_millis().saturating_sub(ttl.as_millis().try_into().unwrap_or(i64::MAX))
        };
        let mut ids = Vec::new();
        for index in self.indexes.iter().filter(|it| matches!(it.definition.kind, Kind::Ordinary)) {
            let Some(ttl) = index.definition.spec.expire_after else { continue };
            let descending = index.definition.pattern.fields[0].descending;
            let span = super::bounds::dates_until(DateTime::from_millis(cutoff(ttl)), descending);
            ids.extend(index.within(&span));
        }
        if let CollectionKind::TimeSeries { time, expire_after: Some(ttl), .. } =
            &self.rules.settings.kind
        {
            let cutoff = cutoff(*ttl);
            let is_old = |it: &Stored| it.doc().get(time).and_then(Value::as_date) <= Some(cutoff);
            ids.extend(self.records.iter_from(&0).filter(|(_, it)| is_old(it)).map(|(id, _)| *id));
        }
        ids.sort_unstable();
        ids.dedup();
        let record = |id| Some(Record { id, document: self.records.get_numbered(id)?.clone() });
        ids.into_iter().filter_map(record).collect()
    }
}

use std::sync::Arc;

use atomdoc_core::{Error, Result};
use bson::rawdoc;

use super::{Definition, RecordId, bounds::Span, tree::Tree};
use crate::values::{Doc, Key};

/// A batch keeps the error of each write, so an error does not hold larger values.
const MAX_CLASH_BYTES: usize = 2048;

/// The entries of one index.
#[derive(Clone)]
pub struct Index {
    pub definition: Arc<Definition>,
    /// Unless the index is unique, each key ends with its record's id.
    entries: Tree<Key, RecordId>,
    /// A bit for each field that has ever met an array.
    pub arrays: u32,
}

/// One step of keeping an index up with a record.
#[derive(Clone)]
pub enum IndexEdit {
    Add(Key),
    Remove(Key),
    NoteArrays(u32),
}

impl Index {
    pub fn new(definition: Arc<Definition>) -> Self {
        Self { definition, entries: Tree::new(), arrays: 0 }
    }

    /// Gives the steps from one version of a record to the next, or refuses the new one.
    #[inline]
    pub fn plan_edit(
        &self,
        collection: &str,
        id: RecordId,
        (old, new): (Option<Doc<'_>>, Option<Doc<'_>>),
        mut step: impl FnMut(IndexEdit),
    ) -> Result<()> {
        if old.zip(new).is_some_and(|(old, new)| self.definition.sees_no_change(old, new)) {
            return Ok(());
        }
        let keys = |version: Option<Doc<'_>>| {
            version.map_or_else(|| Ok(Default::default()), |it| self.definition.keys(it))
        };
        let (old, new, document) = (keys(old)?, keys(new)?, new.unwrap_or(Doc::EMPTY));
        if new.arrays & !self.arrays != 0 {
            step(IndexEdit::NoteArrays(new.arrays));
        }
        for key in old.keys.iter().filter(|key| new.keys.binary_search(key).is_err()) {
            step(IndexEdit::Remove(self.entry(key.clone(), id)));
        }
        for key in new.keys.into_iter().filter(|key| old.keys.binary_search(key).is_err()) {
            let key = self.entry(key, id);
            if self.definition.is_unique && self.entries.contains(&key) {
                return Err(self.duplicate(collection, id, document));
            }
            step(IndexEdit::Add(key));
        }
        Ok(())
    }

    /// The error for a document that has the key of another record.
    #[cold]
    fn duplicate(&self, collection: &str, id: RecordId, document: Doc<'_>) -> Error {
        let Definition { spec, pattern, .. } = &*self.definition;
        let keys = self.definition.keys(document).unwrap_or_default().keys;
        let taken = keys.iter().find(|key| self.get(key).is_some_and(|holder| holder != id));
        let values = taken.map(|key| pattern.values(document, key));
        let values = values.filter(|it| it.as_bytes().len() <= MAX_CLASH_BYTES).unwrap_or_default();
        Error::duplicate_key(collection, self.definition.reported_name())
            .with_clash(rawdoc! { "keyPattern": spec.key.clone(), "keyValue": values })
    }

    pub fn apply(&mut self, id: RecordId, edit: IndexEdit) {
        match edit {
            IndexEdit::Add(key) => self.entries.insert(key, id),
            IndexEdit::Remove(key) => self.entries.remove(&key),
            IndexEdit::NoteArrays(arrays) => self.arrays |= arrays,
        }
    }

    /// The record that has this key in a unique index.
    #[inline]
    pub fn get(&self, key: &Key) -> Option<RecordId> {
        self.entries.get(key).copied()
    }

    /// The records of the entries in the span, in the order of their keys.
    pub fn within(&self, span: &Span) -> impl Iterator<Item = RecordId> + use<'_> {
        let (entries, high) = (self.entries.iter_from(&span.low), span.high.clone());
        entries.take_while(move |(key, _)| *key < high).map(|(_, id)| *id)
    }

    /// As [`Index::within`], from the last entry to the first.
    pub fn backward_within(&self, span: &Span) -> impl Iterator<Item = RecordId> + use<'_> {
        let (last, low) = (self.entries.last_before(&span.high), span.low.clone());
        let entries = std::iter::successors(last, |(key, _)| self.entries.last_before(key));
        entries.take_while(move |(key, _)| *key >= low).map(|(_, id)| *id)
    }

    fn entry(&self, mut key: Key, id: RecordId) -> Key {
        if !self.definition.is_unique {
            key.push_bytes(&id.to_be_bytes());
        }
        key
    }
}

//! Finding the documents of another collection by a value: through an index, or else a hash table.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
};

use atomdoc_core::Result;

use super::{Row, run::Run};
use crate::{
    query::Filter,
    values::{Collation, Doc, Key, Stored, Value, path},
};

/// The tables of one run, by collection and path.
#[derive(Default)]
pub(super) struct Joins(RefCell<HashMap<(String, String), Table>>);

struct Table {
    documents: Vec<Stored>,
    /// The documents that may match each value. The filter is still tested on each.
    positions: HashMap<Key, Vec<usize>>,
}

impl Table {
    fn new(documents: Vec<Stored>, path: &str, collation: &Collation) -> Result<Self> {
        let is_null = Filter::one_of(path, [Value::NULL], collation);
        let mut positions: HashMap<_, Vec<_>> = HashMap::new();
        for (position, document) in documents.iter().enumerate() {
            let mut note = |value: Value<'_>| {
                positions.entry(Key::of(value, collation)).or_default().push(position)
            };
            if is_null.matches(document.doc())? {
                note(Value::NULL);
            }
            path::each_reachable(Value::document(document.doc()), Some(path.as_bytes()), &mut note);
        }
        Ok(Self { documents, positions })
    }
}

/// Visits the values that a document joins by. A number in the path is a position in an array.
pub(super) fn each_local<'a>(document: Doc<'a>, path: &[u8], visit: &mut impl FnMut(Value<'a>)) {
    let (name, mut rest) = path::split(path);
    let Some(mut value) = document.get(name) else { return };
    while let (Some(elements), Some((part, tail))) = (value.as_array(), rest.map(path::split)) {
        match path::position(part).map(|position| elements.values().nth(position)) {
            Some(Some(element)) => (value, rest) = (element, tail),
            Some(None) => return,
            None => break,
        }
    }
    let mut go_on = |value: Value<'a>| match (rest, value.as_doc()) {
        (None, _) => visit(value),
        (Some(rest), Some(nested)) => each_local(nested, rest, visit),
        (Some(_), None) => {}
    };
    match value.as_array() {
        Some(elements) => elements.values().for_each(go_on),
        None => go_on(value),
    }
}

impl Run<'_> {
    /// The documents of a collection whose path equals one of the values.
    pub fn join(
        &self,
        (collection, path): (&str, &str),
        values: &[Value<'_>],
        collation: &Collation,
    ) -> Result<Vec<Row>> {
        let filter = Filter::one_of(path, values.iter().copied(), collation);
        let mut tables = self.joins.0.borrow_mut();
        let table = match tables.entry((collection.to_owned(), path.to_owned())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if self.source.has_index(collection, path, collation) => {
                let found = self.source.find(collection, Some(&filter), None, usize::MAX)?;
                return Ok(found.into_iter().map(Row::Stored).collect());
            }
            Entry::Vacant(entry) => {
                let documents = self.source.find(collection, None, None, usize::MAX)?;
                entry.insert(Table::new(documents, path, collation)?)
            }
        };
        let listed = |value: &Value<'_>| table.positions.get(&Key::of(*value, collation));
        let mut positions: Vec<_> = values.iter().filter_map(listed).flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let mut found = Vec::new();
        for document in positions.into_iter().map(|position| &table.documents[position]) {
            if filter.matches(document.doc())? {
                found.push(Row::Stored(document.clone()));
            }
        }
        Ok(found)
    }
}

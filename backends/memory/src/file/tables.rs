//! The format of a file: redb tables of BSON. Indexes are built again when it is loaded.

use std::{fmt, sync::Arc};

use bson::RawDocument;
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};

use super::description;
use crate::{
    storage::{Catalog, Collection, Edit, Namespace, RecordId},
    values::Doc,
};

/// Raise it with any change that an older release would misread, and keep reading the older files.
const FORMAT: u64 = 1;

/// Has `format`, and the number of the last `commit`.
const HEADER: TableDefinition<'_, &str, u64> = TableDefinition::new("atomdoc");

/// The settings and indexes of each collection, by the name of its [`Records`].
const COLLECTIONS: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("collections");

type Records<'a> = TableDefinition<'a, RecordId, &'static [u8]>;

/// Between the database's name and the collection's, which cannot have it.
const SEPARATOR: char = '$';

#[derive(Default)]
pub struct Contents {
    pub catalog: Catalog,
    /// No record and no epoch is above it.
    pub sequence: u64,
    pub commit: u64,
}

pub enum Failure {
    Foreign,
    Format(u64),
    Storage(redb::Error),
}

impl Failure {
    pub fn damage(reason: impl fmt::Display) -> Self {
        redb::Error::Corrupted(reason.to_string()).into()
    }
}

impl<E: Into<redb::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Storage(error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => f.write_str("it is not an atomdoc database"),
            Self::Format(format) => {
                write!(f, "it has format {format}, which needs a newer atomdoc than this one")
            }
            Self::Storage(redb::Error::Io(error)) => error.fmt(f),
            Self::Storage(redb::Error::Corrupted(reason)) => reason.fmt(f),
            Self::Storage(error) => error.fmt(f),
        }
    }
}

/// Also checks that the file is ours.
pub fn last_commit(file: &ReadTransaction) -> Result<u64, Failure> {
    let header = file.open_table(HEADER).map_err(|error| match error {
        redb::TableError::Storage(error) => error.into(),
        _ => Failure::Foreign,
    })?;
    let number = |name| header.get(name)?.map(|it| it.value()).ok_or(Failure::Foreign);
    match number("format")? {
        FORMAT => number("commit"),
        other => Err(Failure::Format(other)),
    }
}

pub fn load(file: &ReadTransaction) -> Result<Contents, Failure> {
    let mut contents = Contents { commit: last_commit(file)?, ..Contents::default() };
    for entry in file.open_table(COLLECTIONS)?.iter()? {
        let (table, described) = entry?;
        let (database, name) = table.value().rsplit_once(SEPARATOR).ok_or(Failure::Foreign)?;
        contents.sequence += 1;
        let mut collection = Collection::new(contents.sequence);
        for entry in file.open_table(Records::new(table.value()))?.iter()? {
            let (id, bytes) = entry?;
            let document = RawDocument::from_bytes(bytes.value()).map_err(Failure::damage)?;
            let mut edit = Edit::new(id.value(), None, Some(Doc::from(document).into()));
            collection.prepare(name, &mut edit, bson::DateTime::MIN).map_err(Failure::damage)?;
            collection.apply(edit);
            contents.sequence = contents.sequence.max(id.value());
        }
        // Only now, because a validator does not apply to the documents from before it.
        description::restore(described.value(), name, &mut collection).map_err(Failure::damage)?;
        contents.catalog.insert(&Namespace::new(database, name), collection);
    }
    Ok(contents)
}

/// Writes the differences from `old`. Without it, everything in the file is replaced.
pub fn save(
    file: &WriteTransaction,
    old: Option<&Catalog>,
    new: &Catalog,
    commit: u64,
) -> Result<(), Failure> {
    if old.is_none() {
        for table in file.list_tables()? {
            file.delete_table(table)?;
        }
        file.open_table(HEADER)?.insert("format", FORMAT)?;
    }
    file.open_table(HEADER)?.insert("commit", commit)?;
    let mut collections = file.open_table(COLLECTIONS)?;
    let (old, empty) = (old.cloned().unwrap_or_default(), Collection::new(0));
    let table = |name: &Namespace<'_>| format!("{}{SEPARATOR}{}", name.database, name.collection);
    for (name, _) in old.collections().filter(|(name, _)| new.get(name).is_none()) {
        collections.remove(&*table(&name))?;
        file.delete_table(Records::new(&table(&name)))?;
    }
    for (name, after) in new.collections() {
        let before = old.get(&name);
        if before.is_some_and(|before| Arc::ptr_eq(before, after)) {
            continue;
        }
        let table = table(&name);
        if before.is_none_or(|before| before.epoch != after.epoch) {
            let described = description::encode(after).map_err(Failure::damage)?;
            collections.insert(&*table, described.as_bytes())?;
        }
        let mut records = file.open_table(Records::new(&table))?;
        for (id, document) in after.changes_since(before.map_or(&empty, |it| it)) {
            match document {
                Some(document) => records.insert(id, document.doc().bytes())?,
                None => records.remove(id)?,
            };
        }
    }
    Ok(())
}

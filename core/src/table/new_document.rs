//! Completes an upsert, so that the document it may create is one that `insert_one` could store.

use bson::{RawBson, RawBsonRef, RawDocument};

use super::Table;
use crate::{
    error::{Error, Result},
    query::{Edits, Node, SET_ON_INSERT},
    shape::{FieldInfo, FieldRole, Initial},
    value::raw,
};

/// How much of a field an update writes.
enum Coverage {
    Untouched,
    Provided,
    /// Written by operators that give a new document no value there.
    Touched,
    /// Some path beneath it gets a value.
    Beneath,
}

impl Table {
    /// Adds a `$setOnInsert` for each field that neither the key nor the edits give a value, but
    /// for an `auto_increment` field. Says whether that field still needs a number.
    pub(crate) fn complete(&self, key: &Node, edits: &mut Edits) -> Result<bool> {
        if !edits.guards.is_empty() || edits.computes() {
            return Err(Error::invalid(
                "an upsert cannot make a write that needs a stored document: `dec`, `compute`, a \
                 write through an `Option`, an array element or a map's entry, or one that builds \
                 on a default",
            ));
        }
        let stamps = self.initial_stamps(self.stamped_time(edits).unwrap_or_else(|| self.now()))?;
        let mut needs_number = false;
        for field in &self.schema.fields {
            let in_key = key.equalities().any(|(path, _)| path == field.name);
            if in_key && edits.touches(field.name) {
                let message = format!(
                    "`{}` is the key of this upsert, so the update cannot write it",
                    field.name
                );
                return Err(Error::invalid(message));
            }
            if in_key || field.role == FieldRole::Tenant {
                continue;
            }
            match (coverage(edits, field.name), raw::get(&stamps, field.name)?) {
                (Coverage::Untouched, Some(_)) if field.role == FieldRole::AutoIncrement => {
                    needs_number = true
                }
                (Coverage::Untouched, Some(stamp)) => edits.push(SET_ON_INSERT, field.name, stamp),
                (coverage, _) => fill(field, coverage, edits)?,
            }
        }
        Ok(needs_number)
    }

    /// The time that `updated_at` was given, so that `created_at` can agree with it.
    fn stamped_time(&self, edits: &Edits) -> Option<bson::DateTime> {
        let updated_at = self.schema.kept(FieldRole::UpdatedAt)?;
        edits.list.iter().rfind(|edit| edit.path == updated_at.name)?.operand.as_datetime()
    }
}

fn fill(field: &FieldInfo, coverage: Coverage, edits: &mut Edits) -> Result<()> {
    let incomplete = || {
        let name = field.name;
        Err(Error::invalid(format!(
            "this upsert could create a document without the required field `{name}`"
        )))
    };
    match coverage {
        Coverage::Provided => Ok(()),
        Coverage::Touched if field.may_be_missing => Ok(()),
        Coverage::Touched => incomplete(),
        Coverage::Untouched | Coverage::Beneath => match field.initial()? {
            Initial::Required => incomplete(),
            Initial::Value(RawBson::Document(entries)) if field.flattened => {
                spread("", &entries, edits)
            }
            Initial::Value(value) => insert(field.name.to_owned(), value.as_raw_bson_ref(), edits),
            Initial::Omitted => Ok(()),
        },
    }
}

/// Puts in the parts of a default value that the edits leave alone.
fn insert(path: String, default: RawBsonRef<'_>, edits: &mut Edits) -> Result<()> {
    match (coverage(edits, &path), default) {
        (Coverage::Untouched, _) => edits.push(SET_ON_INSERT, path, default),
        (Coverage::Beneath, RawBsonRef::Document(entries)) => {
            spread(&format!("{path}."), entries, edits)?
        }
        _ => {}
    }
    Ok(())
}

fn spread(prefix: &str, entries: &RawDocument, edits: &mut Edits) -> Result<()> {
    raw::entries(entries).try_for_each(|entry| {
        let (name, value) = entry?;
        raw::check_name(name)?;
        insert(format!("{prefix}{name}"), value, edits)
    })
}

fn coverage(edits: &Edits, path: &str) -> Coverage {
    if edits.provided.iter().any(|provided| provided == path) {
        return Coverage::Provided;
    }
    let mut coverage = Coverage::Untouched;
    for edit in edits.list.iter().filter(|edit| raw::is_within(&edit.path, path)) {
        match (edit.provides(), edit.path == path) {
            (true, true) => return Coverage::Provided,
            (true, false) => return Coverage::Beneath,
            (false, _) => coverage = Coverage::Touched,
        }
    }
    coverage
}

//! Adds the declared names of indexes, fields and invariants to the error of a refused write.

use super::{Schema, clauses};
use crate::{
    backend::Settings,
    error::Error,
    shape::{FieldRole, ONCE_FIELD},
    value::raw,
};

impl Schema {
    /// What to tell the caller whose write has met the `_id` of a deleted document.
    pub(crate) const IF_DELETED: &str =
        "if the document with this `_id` is deleted, `restore` it or `purge` it";

    /// Gives a duplicate key its index's declared name, and its fields.
    pub(crate) fn name_key(&self, error: Error, collection: &str) -> Error {
        let Some(stored) = error.index() else { return error };
        if stored == "_id_" {
            let error = error.with_fields(vec!["_id".to_owned()]);
            return match self.kept(FieldRole::DeletedAt) {
                Some(_) => error.advising(Self::IF_DELETED),
                None => error,
            };
        }
        let Some((_, index)) = self.unique_indexes.iter().find(|(name, _)| name == stored) else {
            return error;
        };
        let tenant = self.kept(FieldRole::Tenant).map(|field| field.name);
        let paths = raw::fields_of((&index.key).into()).map(|(path, _)| path);
        let fields = paths.filter(|path| Some(*path) != tenant).map(str::to_owned).collect();
        error.in_index(collection, &index.name).with_fields(fields)
    }

    /// Names the invariants in a refusal by this validator.
    pub(crate) fn name_rules(&self, error: Error, validator: &Settings) -> Error {
        if error.fields().iter().any(|field| field == ONCE_FIELD) {
            return error.advising(
                "`once` keeps its ids in that field, so the validator must allow it, as an array",
            );
        }
        let stored = clauses(validator);
        let failed = Vec::from_iter(error.failed_clauses().iter().filter_map(|at| stored.get(*at)));
        let broken = self.invariants.iter().filter(|it| failed.iter().any(|c| it.is_stored_as(c)));
        let names = Vec::from_iter(broken.map(|invariant| invariant.name));
        if names.is_empty() { error } else { error.breaking(names) }
    }
}

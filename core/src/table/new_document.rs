//! Completes an upsert, so that the document it may create is one that `insert_one` could store.

use std::collections::HashSet;

use super::{Action, Reach, Statement, Table};
use crate::{
    error::{Error, Result},
    query::KeyKind,
    shape::{Encoded, FieldRole},
    value::raw,
};

impl Table {
    /// Gives an initial value to each field that neither the key nor the edits give one, but for an
    /// `auto_increment` field, whose number is drawn only if the upsert has to insert.
    pub(super) fn complete_new_document(&self, write: &mut Statement) -> Result<()> {
        if write.reach != Reach::OneOrNew {
            return Ok(());
        }
        if !matches!(write.target.key, Some(KeyKind::Id | KeyKind::Unique)) {
            return Err(Error::invalid(
                "an upsert needs a key that an index keeps unique across the collection",
            ));
        }
        let Action::Update(edits) = &mut write.action else { return Ok(()) };
        edits.needs_upsert = true;
        let stamps = self.initial_stamps(*write.time.get_or_insert_with(|| self.now()))?;
        let written = Vec::from_iter(edits.list.iter().map(|edit| (edit.path(), edit.provides())));
        let provided: HashSet<_> = written.iter().filter(|it| it.1).map(|it| &*it.0).collect();
        for field in self.schema.fields() {
            let name = field.name;
            let is_provided =
                provided.contains(name) && !field.is_flattened || edits.provided.contains(&name);
            let initial = match write.target.node.equalities().find(|(path, _)| *path == name) {
                Some(_) if !edits.is_whole && edits.touches(name) => {
                    return Err(Error::invalid(format!(
                        "`{name}` is the key of this upsert, so the update cannot write it"
                    )));
                }
                _ if is_provided || field.role == FieldRole::Tenant => continue,
                // MongoDB copies only a plain equality from the filter.
                Some(_) if write.target.node.is_lowered() => continue,
                Some((_, value)) => {
                    let mut written = field.encoded(value.as_raw_bson_ref())?;
                    written.is_omitted &=
                        field.fingerprint(None) == field.fingerprint(Some(value.as_raw_bson_ref()));
                    Some(Encoded { value: value.clone(), ..written })
                }
                None if field.role == FieldRole::AutoIncrement => continue,
                None => match raw::get(&stamps, name)? {
                    Some(stamp) => Some(Encoded { value: stamp.into(), is_omitted: false }),
                    None => field.initial().filter(|_| {
                        field.may_be_missing() || !written.contains(&(name.into(), false))
                    }),
                },
            };
            let Some(initial) = initial else {
                return Err(Error::invalid(format!(
                    "this upsert could create a document without the required field `{name}`"
                )));
            };
            if !initial.is_omitted {
                edits.initial.push((if field.is_flattened { "" } else { name }, initial.value));
            }
        }
        Ok(())
    }
}

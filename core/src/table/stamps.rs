//! The values that the library gives to the fields that it keeps.

use bson::{RawBson, RawBsonRef, RawDocumentBuf, spec::ElementType};

use super::{Action, Statement, Table, id_of};
use crate::{
    error::Result,
    query::{Operator, Route},
    shape::FieldRole,
    value::raw,
};

impl Table {
    /// Gives a whole document the `_id` and the timestamps that it lacks.
    pub(super) fn fill_id_and_timestamps(&self, write: &mut Statement) -> Result<()> {
        let names_itself =
            matches!(write.action, Action::Overwrite(_)) && write.target.key.is_none();
        let (Action::Insert(document)
        | Action::Create(document)
        | Action::Overwrite(document)
        | Action::Replace(document)) = &mut write.action
        else {
            return Ok(());
        };
        if names_itself && self.schema.field("_id").is_none() {
            write.target = self.key_of(document)?;
        }
        // A document without an `_id` takes the key's.
        if let Some((_, id)) = write.target.node.equalities().find(|(name, _)| *name == "_id")
            && id_of(document).is_err()
        {
            *document = raw::with_field(document, "_id", Some(id.as_raw_bson_ref()))?;
        }
        for field in self.schema.all_kept() {
            let lacks = || {
                raw::field_of((&*document).into(), field.name)
                    .is_none_or(|it| it == RawBsonRef::Null)
            };
            let stamp: RawBson = match field.role {
                FieldRole::CreatedAt | FieldRole::UpdatedAt if lacks() => {
                    (*write.time.get_or_insert_with(|| self.now())).into()
                }
                _ => continue,
            };
            *document = raw::with_field(document, field.name, Some(stamp.as_raw_bson_ref()))?;
        }
        let starts_with_id = matches!(document.as_bytes().get(4..9), Some([kind, name @ ..]) if name == b"_id\0" && *kind != ElementType::Null as u8);
        if !starts_with_id
            && id_of(document).is_err()
            && let Some(id) = self.new_id()?
        {
            *document = raw::with_field(document, "_id", Some(id.as_raw_bson_ref()))?;
        }
        Ok(())
    }

    /// An `_id` for a new document, if the library can make one. A type of any name may be stored as
    /// an `ObjectId`.
    pub(super) fn new_id(&self) -> Result<Option<RawBson>> {
        let Some(field) = self.schema.field("_id") else {
            return Ok(Some(self.database.new_id().into()));
        };
        match field.generate {
            Some(generate) => generate().map(Some),
            None => Ok(field
                .coerce(self.database.new_id())
                .ok()
                .filter(|id| id.as_object_id().is_some())),
        }
    }

    /// Makes a change to a stored document raise its version and refresh its `updated_at`.
    pub(super) fn stamp(&self, write: &mut Statement) -> Result<()> {
        for field in self.schema.all_kept() {
            let mut now = || RawBson::from(*write.time.get_or_insert_with(|| self.now()));
            match (field.role, &mut write.action) {
                (_, Action::Update(edits)) if !edits.is_whole && !edits.changes_stored() => {}
                (FieldRole::Version, Action::Update(edits)) => {
                    edits.add(Route::to(field), Operator::Add(field.coerce(1)?))
                }
                (FieldRole::UpdatedAt, Action::Update(edits)) => {
                    edits.add(Route::to(field), Operator::Set(Some(now())))
                }
                (FieldRole::UpdatedAt, Action::Replace(document)) => {
                    *document =
                        raw::with_field(document, field.name, Some(now().as_raw_bson_ref()))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// What the library puts in the fields that it keeps, in a new document. The number of an
    /// `auto_increment` field is a placeholder.
    pub(crate) fn initial_stamps(&self, now: bson::DateTime) -> Result<RawDocumentBuf> {
        let mut stamps = RawDocumentBuf::new();
        for field in self.schema.all_kept() {
            let value = match field.role {
                FieldRole::GeneratedId => self.database.new_id().into(),
                FieldRole::CreatedAt | FieldRole::UpdatedAt => now.into(),
                FieldRole::DeletedAt => continue,
                FieldRole::Tenant => {
                    self.own_tenant()?.map_or(RawBson::Null, |(_, tenant)| tenant.clone())
                }
                _ => field.coerce(1)?,
            };
            raw::put(&mut stamps, field.name, value.as_raw_bson_ref())?;
        }
        Ok(stamps)
    }
}

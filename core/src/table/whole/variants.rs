//! A document, or a flattened enum, that is given another variant.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use super::merge::Protected;
use crate::{
    error::Result,
    shape::{FieldInfo, FieldRole, ONCE_FIELD, Shape, StructInfo},
    table::Table,
    value::raw,
};

impl Table {
    /// The stored document, with each field as the program wants it.
    pub(super) fn merged(
        &self,
        protected: Protected,
        stored: &RawDocument,
        new: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        let (info, old) = (self.schema.struct_of(new)?, self.schema.struct_of(stored).ok());
        let Some(shape) = self.schema.shape.as_ref().filter(|_| self.changes_variant(stored, new))
        else {
            return protected.merge_struct(info, stored.into(), new.into());
        };
        // The fields that both variants have keep their roles. An unknown variant has at least those
        // that every known one has.
        let old = old.filter(|_| !shape.reads_as_other(stored.into()));
        let stays = |field: &FieldInfo| {
            let has_it =
                |other: &StructInfo| other.field(field.name).is_some_and(|it| it.is_like(field));
            let mut known = shape.structs().filter(|it| it.fields.len() > 1);
            field.role != FieldRole::Tag && old.map_or_else(|| known.all(has_it), has_it)
        };
        let switched = switched(shape, stored.into(), new.into(), stays)?;
        protected.merge_struct(info, (&switched).into(), new.into())
    }

    pub(super) fn changes_variant(&self, stored: &RawDocument, new: &RawDocument) -> bool {
        let [stored, new] =
            [stored, new].map(|it| self.schema.struct_of(it).ok().map(std::ptr::from_ref));
        stored != new
    }
}

/// The stored value with the new variant's fields in place of the old one's, but for those that
/// stay. What neither variant knows is kept.
pub(super) fn switched(
    shape: &Shape,
    stored: RawBsonRef<'_>,
    new: RawBsonRef<'_>,
    stays: impl Fn(&FieldInfo) -> bool,
) -> Result<RawDocumentBuf> {
    let (old_fields, new_fields) = (shape.fields_in(stored), shape.fields_in(new));
    let is_staying =
        |name: &str| new_fields.iter().any(|it| it.names().any(|own| own == name) && stays(it));
    let is_known = |name: &str| {
        old_fields.iter().chain(&new_fields).any(|it| it.names().any(|own| own == name))
    };
    let holds_rest = shape.struct_of(stored).is_some_and(|it| it.open_rest().is_some());
    let is_left = |name: &str| {
        let is_ours = name == "_id" || name == ONCE_FIELD;
        !is_known(name) && (is_ours || !holds_rest && raw::field_of(new, name).is_none())
    };
    let kept = raw::fields_of(stored).filter(|(name, _)| is_staying(name) || is_left(name));
    let added = raw::fields_of(new).filter(|(name, _)| !is_staying(name) && !is_left(name));
    raw::document(kept.chain(added))
}

//! A change to one document, as a hook and a change stream give it.

use bson::RawDocument;

use crate::{
    database::Images,
    error::{Error, ErrorKind, Result},
    model::{Model, decode_model},
    shape::FieldRole,
    table::is_marked,
};

/// What happened to one document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change<D> {
    /// It was stored, by an insert or an upsert.
    Inserted(D),
    /// It was updated, replaced or restored.
    Updated {
        /// The document just before this change.
        before: D,
        /// The document just after it, whatever has happened since.
        after: D,
    },
    /// It was deleted or purged, and this is what it held. If its `deleted_at` is set, it had been
    /// deleted before and is now purged.
    Deleted(D),
}

impl<D: Model> Change<D> {
    pub(super) fn between(
        before: Option<&RawDocument>,
        after: Option<&RawDocument>,
    ) -> Result<Self> {
        let info = after.and_then(|after| D::shape().struct_of(after.into()));
        let mark = info.and_then(|info| info.named().find(|it| it.role == FieldRole::DeletedAt));
        Ok(match (before, after) {
            (None, Some(after)) => Self::Inserted(decode_model(after)?),
            (Some(before), Some(after)) if is_marked(before, mark) || !is_marked(after, mark) => {
                Self::Updated { before: decode_model(before)?, after: decode_model(after)? }
            }
            (Some(before), _) => Self::Deleted(decode_model(before)?),
            (None, None) => {
                return Err(Error::new(ErrorKind::Server, "a change lacks its document"));
            }
        })
    }

    #[doc(hidden)]
    pub fn of(images: &Images) -> Result<Self> {
        Self::between(images.before.as_deref(), images.after.as_deref())
    }
}

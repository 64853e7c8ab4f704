//! Writes that are given a whole document. They keep what the struct does not know, and what its
//! roles protect.

mod leaves;
mod merge;
mod modifying;
mod overwrite;
mod pairing;
mod replacement;
mod save;
mod variants;

use bson::RawDocumentBuf;
pub(crate) use modifying::Modifying;

pub(super) use self::overwrite::WOULD_INSERT;
use super::{Action, Statement, Table};
use crate::error::Result;

/// What was read for a write.
#[derive(Clone)]
pub(crate) struct Stored {
    document: Option<RawDocumentBuf>,
    /// Whether it was read in the write's transaction, which fails if it has changed since.
    is_held: bool,
}

impl Table {
    /// Turns a save or an overwrite into edits. It gives `false` if that needs the stored document.
    pub(super) fn spread_whole_document(&self, write: &mut Statement) -> Result<bool> {
        let edits = match &write.action {
            Action::Overwrite(new) => self.overwrite_edits(self.schema.struct_of(new)?, write)?,
            Action::Save(new) => self.save_edits(self.schema.struct_of(new)?, write)?,
            _ => return Ok(true),
        };
        let Some(mut edits) = edits else { return Ok(false) };
        edits.is_whole = true;
        write.action = Action::Update(edits);
        Ok(true)
    }
}

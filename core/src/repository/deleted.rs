//! The only ways to the documents that a `deleted_at` field hides.

use super::{DeleteMany, Repository, UpdateMany};
use crate::{
    model::SoftDeleted,
    query::IntoFilter,
    table::{Action, Reach, Statement, Visible},
};

impl<D> Repository<D> {
    /// This repository with its deleted documents too.
    ///
    /// Deleted documents can share a unique key. The key then names the live one, or else the one that
    /// was deleted last.
    #[must_use]
    pub fn with_deleted(&self) -> Self
    where
        D: SoftDeleted,
    {
        Self::new(self.table.showing(Visible::All))
    }

    /// This repository with its deleted documents alone.
    #[must_use]
    pub fn only_deleted(&self) -> Self
    where
        D: SoftDeleted,
    {
        Self::new(self.table.showing(Visible::Deleted))
    }

    /// Brings back the deleted document of a key, or all the deleted documents that match a filter.
    /// Awaiting gives [`Updated`](super::Updated).
    ///
    /// It fails with [`DuplicateKey`](crate::ErrorKind::DuplicateKey) if a live document has taken one
    /// of its unique keys.
    #[doc(alias = "undelete")]
    pub fn restore(&self, filter: impl IntoFilter<D>) -> UpdateMany
    where
        D: SoftDeleted,
    {
        let (table, target) =
            (self.table.showing(Visible::Deleted), filter.into_filter().selection);
        let reach = if target.key.is_some() { Reach::One } else { Reach::Many };
        let write = Statement::boxed(target, table.restoration(), reach);
        UpdateMany { options: table.options(), table: table.into(), write }
    }

    /// Erases every document that matches, whether it is deleted or not. After
    /// [`only_deleted`](Self::only_deleted) it erases only deleted ones. Awaiting gives
    /// [`Deleted`](super::Deleted).
    #[doc(alias = "hard_delete")]
    pub fn purge(&self, filter: impl IntoFilter<D>) -> DeleteMany
    where
        D: SoftDeleted,
    {
        let table = match self.table.visible {
            Visible::Live => self.table.showing(Visible::All).into(),
            _ => self.table.clone(),
        };
        let write = Statement::boxed(filter.into_filter().selection, Action::Purge, Reach::Many);
        DeleteMany { table, options: self.table.options(), write }
    }
}

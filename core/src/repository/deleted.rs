//! Reaching, restoring and erasing the documents whose `deleted_at` is set.

use super::{DeleteMany, Repository, UpdateMany};
use crate::{
    model::SoftDeleted,
    query::IntoFilter,
    table::{Action, Reach, Statement, Visible},
};

impl<D> Repository<D> {
    /// This repository, but it also reaches the documents whose `deleted_at` is set.
    ///
    /// Several deleted documents can have the same unique key. The key then names the live
    /// document, or else the one that was deleted last.
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// // Note 1 is live, and note 2 is deleted.
    /// assert_eq!(notes.count(Filter::all()).await?, 1);
    /// assert_eq!(notes.with_deleted().count(Filter::all()).await?, 2);
    /// # });
    /// ```
    #[must_use]
    pub fn with_deleted(&self) -> Self
    where
        D: SoftDeleted,
    {
        Self::new(self.table.showing(Visible::All))
    }

    /// This repository, but it reaches only the documents whose `deleted_at` is set.
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// // Note 1 is live, and note 2 is deleted.
    /// let bin = notes.only_deleted().find(Filter::all()).await?;
    /// assert_eq!((bin.len(), bin[0].id), (1, 2));
    /// # });
    /// ```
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
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// // Note 1 is live, and note 2 is deleted.
    /// assert_eq!(notes.restore(Note::by_id(2)).await?.modified, 1);
    /// assert!(notes.exists(Note::by_id(2)).await?);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `DuplicateKey` if a live document has
    /// taken one of its unique keys. That document stays deleted, and those before it stay
    /// restored.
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
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// // Note 1 is live, and note 2 is deleted.
    /// assert_eq!(notes.only_deleted().purge(Filter::all()).await?.deleted, 1);
    /// assert_eq!(notes.with_deleted().count(Filter::all()).await?, 1);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors). Some documents may be gone after one:
    /// see [`Error::is_partial`](crate::Error::is_partial).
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

//! Reads that give no documents: counts and existence.

use std::sync::Arc;

use super::Repository;
use crate::{
    backend::{Operation, Options},
    query::{IntoFilter, Selection},
    table::Table,
};

impl<D> Repository<D> {
    /// Counts the documents that match. Awaiting gives a `u64`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.gte(18)).await?, 2);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors).
    #[doc(alias = "countDocuments")]
    pub fn count(&self, filter: impl IntoFilter<D>) -> Count {
        Count {
            table: self.table.clone(),
            options: self.table.options(),
            selection: filter.into_filter().selection,
        }
    }

    /// Asks whether any document matches, and stops at the first. Awaiting gives a `bool`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert!(users.exists(User::by_email("ada@example.com")).await?);
    /// assert!(!users.exists(User::AGE.gt(100)).await?);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors).
    pub fn exists(&self, filter: impl IntoFilter<D>) -> Exists {
        Exists { count: self.count(filter) }
    }
}

/// A call of [`Repository::count`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Count {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) selection: Selection,
}

action!([] Count => u64, |action| {
    let count = Operation::Count(action.table.query(&action.selection)?.into());
    action.table.call(action.options).run(&count).await?.into_count()
});

/// A call of [`Repository::exists`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Exists {
    count: Count,
}

action!([] Exists [count.options] => bool, |Exists { count }| {
    count.table.call(count.options).exists(count.table.query(&count.selection)?).await
});

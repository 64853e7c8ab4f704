//! Reads that give no documents: counts and existence.

use std::sync::Arc;

use super::Repository;
use crate::{
    backend::{Operation, Options},
    query::{IntoFilter, Selection},
    table::Table,
};

impl<D> Repository<D> {
    /// Counts the documents that match. Awaiting gives the number.
    #[doc(alias = "countDocuments")]
    pub fn count(&self, filter: impl IntoFilter<D>) -> Count {
        Count {
            table: self.table.clone(),
            options: self.table.options(),
            selection: filter.into_filter().selection,
        }
    }

    /// Asks whether any document matches. Awaiting gives a `bool`.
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

use std::sync::Arc;

use super::{Deleted, Repository};
use crate::{
    backend::Options,
    query::IntoFilter,
    table::{Action, Reach, Statement, Table},
};

impl<D> Repository<D> {
    /// Removes the first document that matches. Awaiting gives [`Deleted`].
    ///
    /// If the type has a `deleted_at` field, this and every other delete only sets that field.
    pub fn delete_one(&self, filter: impl IntoFilter<D>) -> DeleteOne<D> {
        let write = Statement::boxed(filter.into_filter().selection, Action::Delete, Reach::One);
        DeleteOne { repository: self.clone(), options: self.table.options(), write }
    }

    /// Removes every document that matches. Awaiting gives [`Deleted`].
    pub fn delete_many(&self, filter: impl IntoFilter<D>) -> DeleteMany {
        DeleteMany {
            table: self.table.clone(),
            options: self.table.options(),
            write: Statement::boxed(filter.into_filter().selection, Action::Delete, Reach::Many),
        }
    }
}

/// A call of [`Repository::delete_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteOne<D> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
}

only_if!([D] DeleteOne<D>);

action!([D: 'static] DeleteOne<D> => Deleted, |action| {
    action.repository.table.write(action.options, action.write).await.map(Deleted::new)
});

/// A call of [`Repository::delete_many`] or [`Repository::purge`].
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteMany {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) write: Box<Statement>,
}

action!([] DeleteMany => Deleted, |action| {
    action.table.write(action.options, action.write).await.map(Deleted::new)
});

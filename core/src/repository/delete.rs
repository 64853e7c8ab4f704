use std::sync::Arc;

use super::{Deleted, Repository};
use crate::{
    backend::Options,
    query::IntoFilter,
    table::{Action, Reach, Statement, Table},
};

impl<D> Repository<D> {
    /// Removes the first document that matches. Awaiting gives [`Deleted`], whose `deleted` is 0 if
    /// there was none.
    ///
    /// If the type has a `deleted_at` field, this and every other delete only sets that field.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.delete_one(User::by_id(2)).await?.deleted, 1);
    /// assert_eq!(users.delete_one(User::by_id(2)).await?.deleted, 0);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `PreconditionFailed` or `NotFound`
    /// from [`only_if`](DeleteOne::only_if). Nothing is removed then.
    pub fn delete_one(&self, filter: impl IntoFilter<D>) -> DeleteOne<D> {
        let write = Statement::boxed(filter.into_filter().selection, Action::Delete, Reach::One);
        DeleteOne { repository: self.clone(), options: self.table.options(), write }
    }

    /// Removes every document that matches. Awaiting gives [`Deleted`].
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.delete_many(User::AGE.gte(18)).await?.deleted, 2);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors). Some documents may be gone after one:
    /// see [`Error::is_partial`](crate::Error::is_partial).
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

use std::sync::Arc;

use super::{Deleted, Repository};
use crate::{
    backend::Options,
    query::{IntoFilter, Selection},
    table::{Effect, Single, Table, send_many},
};

impl<D> Repository<D> {
    /// Removes the first document that matches. Awaiting gives [`Deleted`].
    pub fn delete_one(&self, filter: impl IntoFilter<D>) -> DeleteOne<D> {
        let single = Single::new(filter.into_filter().selection, Effect::Delete, false);
        DeleteOne { repository: self.clone(), options: self.table.options(), single }
    }

    /// Removes every document that matches. Awaiting gives [`Deleted`].
    pub fn delete_many(&self, filter: impl IntoFilter<D>) -> DeleteMany {
        DeleteMany {
            table: self.table.clone(),
            options: self.table.options(),
            target: filter.into_filter().selection,
        }
    }
}

/// A call of [`Repository::delete_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteOne<D> {
    repository: Repository<D>,
    options: Options,
    single: Box<Single>,
}

only_if!([D] DeleteOne<D>);

action!([D: 'static] DeleteOne<D> => Deleted, |action| {
    let table = &action.repository.table;
    action.single.run(table, &table.call(action.options)).await.map(Deleted::new)
});

/// A call of [`Repository::delete_many`].
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteMany {
    table: Arc<Table>,
    options: Options,
    target: Selection,
}

action!([] DeleteMany => Deleted, |action| {
    let write = action.table.write_many(&action.target, None)?;
    send_many(&action.table.call(action.options), write).await.map(Deleted::new)
});

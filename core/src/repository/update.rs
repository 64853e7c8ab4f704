use std::{marker::PhantomData, sync::Arc};

use serde::Serialize;

use super::{Repository, Updated, Upserted};
use crate::{
    backend::Options,
    check::{AllReplaceable, ByKey, SameDocument, Updates},
    model::{Model, Upserts, encode_model},
    query::{IntoFilter, IntoKey, Update},
    table::{Action, Reach, Statement, Table},
};

impl<D: Model> Repository<D> {
    /// Changes the first document that matches. Awaiting gives [`Updated`].
    ///
    /// If the update has a precondition (`only_if`, `dec`, or a parent that must exist), a miss is
    /// an error: `NotFound` or `PreconditionFailed`.
    pub fn update_one<F, E, S>(&self, filter: F, update: Update<E, S>) -> UpdateOne<D, F::IsKey>
    where
        F: IntoFilter<D>,
        E: SameDocument<D>,
        S: Updates,
    {
        let write = Statement::boxed(
            filter.into_filter().selection,
            Action::Update(update.edits),
            Reach::One,
        );
        UpdateOne {
            repository: self.clone(),
            options: self.table.options(),
            write,
            keyed: PhantomData,
        }
    }

    /// Changes every document that matches. Awaiting gives [`Updated`].
    ///
    /// It passes over the documents that hold too little for a `dec`. If a match lacks a parent
    /// that the update writes into, or has a number that would leave its type, it fails with
    /// `PreconditionFailed` and writes nothing.
    ///
    /// Each document changes atomically, but not all together: after any other error some may be
    /// changed.
    pub fn update_many<E, S>(&self, filter: impl IntoFilter<D>, update: Update<E, S>) -> UpdateMany
    where
        E: SameDocument<D>,
        S: Updates,
    {
        let write = Statement::boxed(
            filter.into_filter().selection,
            Action::Update(update.edits),
            Reach::Many,
        );
        UpdateMany { table: self.table.clone(), options: self.table.options(), write }
    }

    /// Changes the document of a key, or creates it. Awaiting gives [`Upserted`].
    ///
    /// A new document has the key's fields, the update's, and for the rest defaults, zero
    /// counters, timestamps and a generated id. Racing upserts make one document.
    pub fn upsert<K, E, S>(&self, key: K, update: Update<E, S>) -> Upsert<D>
    where
        K: IntoKey<D>,
        E: SameDocument<D>,
        S: Upserts<D, K::Fields>,
    {
        let write = Statement::boxed(
            key.into_key().into_filter().selection,
            Action::Update(update.edits),
            Reach::OneOrNew,
        );
        Upsert { repository: self.clone(), options: self.table.options(), write }
    }

    /// Upserts a whole document by its `_id`, sending each field by its role. Awaiting gives
    /// [`Upserted`].
    ///
    /// Write-once and `inc` fields only give a new document its values, so repeating an import
    /// changes no count. The version and the timestamps are the library's. Stored fields that the
    /// struct does not know are kept.
    pub fn upsert_document(&self, document: &D) -> UpsertDocument<D> {
        UpsertDocument {
            repository: self.clone(),
            options: self.table.options(),
            write: Box::new(Statement::of_document(Action::Overwrite, encode_model(document))),
        }
    }

    /// Replaces the first document that matches, keeping its `_id`. Awaiting gives [`Updated`].
    ///
    /// It compiles only for a type with nothing protected. For others, use `upsert_document` or
    /// `save`.
    pub fn replace_one<F: IntoFilter<D>>(&self, filter: F, document: &D) -> ReplaceOne<D, F::IsKey>
    where
        D::Protected: AllReplaceable,
    {
        let write = Statement::boxed(
            filter.into_filter().selection,
            encode_model(document).map_or_else(Action::Invalid, Action::Replace),
            Reach::One,
        );
        ReplaceOne {
            repository: self.clone(),
            options: self.table.options(),
            write,
            keyed: PhantomData,
        }
    }
}

/// A call of [`Repository::update_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpdateOne<D, Keyed> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
    keyed: PhantomData<fn() -> Keyed>,
}

only_if!([D, Keyed] UpdateOne<D, Keyed>);

impl<D, Keyed> UpdateOne<D, Keyed> {
    /// Makes the update safe to repeat, as after an unknown outcome. It needs a key.
    ///
    /// The id is recorded on the document in the same atomic write. A repeat does nothing and
    /// reports `already_applied`, for at least [`ONCE_RETENTION`](crate::ONCE_RETENTION).
    pub fn once(mut self, operation_id: impl Serialize) -> Self
    where
        Keyed: ByKey,
    {
        self.write.apply_once(&operation_id);
        self
    }
}

action!([D: Model, Keyed: 'static] UpdateOne<D, Keyed> => Updated, |action| {
    action.repository.table.write(action.options, action.write).await.map(Updated::new)
});

/// A call of [`Repository::replace_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct ReplaceOne<D, Keyed> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
    keyed: PhantomData<fn() -> Keyed>,
}

only_if!([D, Keyed] ReplaceOne<D, Keyed>);

impl<D, Keyed> ReplaceOne<D, Keyed> {
    /// Inserts the document if the key finds none. Awaiting then gives [`Upserted`].
    pub fn upsert(mut self) -> Upsert<D>
    where
        Keyed: ByKey,
    {
        self.write.reach = Reach::OneOrNew;
        Upsert { repository: self.repository, options: self.options, write: self.write }
    }
}

action!([D: Model, Keyed: 'static] ReplaceOne<D, Keyed> => Updated, |action| {
    action.repository.table.write(action.options, action.write).await.map(Updated::new)
});

/// A call of [`Repository::update_many`] or [`Repository::restore`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpdateMany {
    pub(super) table: Arc<Table>,
    pub(super) options: Options,
    pub(super) write: Box<Statement>,
}

action!([] UpdateMany => Updated, |action| {
    action.table.write(action.options, action.write).await.map(Updated::new)
});

/// A call of [`Repository::upsert`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Upsert<D> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
}

only_if!([D] Upsert<D>);

impl<D> Upsert<D> {
    /// Makes the upsert safe to repeat, as [`UpdateOne::once`] does.
    pub fn once(mut self, operation_id: impl Serialize) -> Self {
        self.write.apply_once(&operation_id);
        self
    }
}

action!([D: Model] Upsert<D> => Upserted<D::Id>, |action| {
    Upserted::new::<D>(action.repository.table.write(action.options, action.write).await?)
});

/// A call of [`Repository::upsert_document`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpsertDocument<D> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
}

impl<D> UpsertDocument<D> {
    /// Finds the stored document by this key, which must be the document's own, instead of by
    /// `_id`.
    pub fn by(mut self, key: impl IntoKey<D>) -> Self {
        self.write.target = key.into_key().into_filter().selection;
        self
    }
}

action!([D: Model] UpsertDocument<D> => Upserted<D::Id>, |action| {
    Upserted::new::<D>(action.repository.table.write(action.options, action.write).await?)
});

use std::{marker::PhantomData, sync::Arc};

use serde::Serialize;

use super::{Repository, Updated, Upserted};
use crate::{
    backend::Options,
    check::{AllReplaceable, ByKey, SameDocument, Updates, Upserts},
    model::{Model, encode_model},
    query::{Edits, IntoFilter, IntoKey, Selection, Update},
    table::{Effect, Import, Single, Table, send_many},
    value::encode_value,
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
        let single = Single::new(filter.into_filter().selection, Effect::Edit(update.edits), false);
        UpdateOne {
            repository: self.clone(),
            options: self.table.options(),
            single,
            keyed: PhantomData,
        }
    }

    /// Changes every document that matches and meets the update's own preconditions. Awaiting
    /// gives [`Updated`].
    ///
    /// Each document changes atomically, but not all together: after an error some may be changed.
    pub fn update_many<E, S>(&self, filter: impl IntoFilter<D>, update: Update<E, S>) -> UpdateMany
    where
        E: SameDocument<D>,
        S: Updates,
    {
        let (target, edits) = (filter.into_filter().selection, update.edits);
        UpdateMany { table: self.table.clone(), options: self.table.options(), target, edits }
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
        let single =
            Single::new(key.into_key().into_filter().selection, Effect::Edit(update.edits), true);
        Upsert { repository: self.clone(), options: self.table.options(), single }
    }

    /// Upserts a whole document by its `_id`, sending each field by its role. Awaiting gives
    /// [`Upserted`].
    ///
    /// Write-once and `inc` fields only give a new document its values, so repeating an import
    /// changes no count. The version and the timestamps are the library's.
    pub fn upsert_document(&self, document: &D) -> UpsertDocument<D> {
        UpsertDocument {
            repository: self.clone(),
            options: self.table.options(),
            import: Import::new(document),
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
        let single = Single::new(
            filter.into_filter().selection,
            Effect::Replace(encode_model(document)),
            false,
        );
        ReplaceOne {
            repository: self.clone(),
            options: self.table.options(),
            single,
            keyed: PhantomData,
        }
    }
}

/// A call of [`Repository::update_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpdateOne<D, Keyed> {
    repository: Repository<D>,
    options: Options,
    single: Box<Single>,
    keyed: PhantomData<fn() -> Keyed>,
}

only_if!([D, Keyed] UpdateOne<D, Keyed>);

impl<D, Keyed> UpdateOne<D, Keyed> {
    /// Makes the update safe to repeat, as after an unknown outcome. It needs a key.
    ///
    /// The id is recorded on the document in the same atomic write. While it is among the
    /// document's last [`ONCE_WINDOW`](crate::ONCE_WINDOW) ids, a repeat does nothing and reports
    /// `already_applied`.
    pub fn once(mut self, operation_id: impl Serialize) -> Self
    where
        Keyed: ByKey,
    {
        self.single.once = Some(encode_value(&operation_id));
        self
    }
}

action!([D: Model, Keyed: 'static] UpdateOne<D, Keyed> => Updated, |action| {
    let table = &action.repository.table;
    action.single.run(table, &table.call(action.options)).await.map(Updated::new)
});

/// A call of [`Repository::replace_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct ReplaceOne<D, Keyed> {
    repository: Repository<D>,
    options: Options,
    single: Box<Single>,
    keyed: PhantomData<fn() -> Keyed>,
}

only_if!([D, Keyed] ReplaceOne<D, Keyed>);

impl<D, Keyed> ReplaceOne<D, Keyed> {
    /// Inserts the document if the key finds none. Awaiting then gives [`Upserted`].
    pub fn upsert(mut self) -> Upsert<D>
    where
        Keyed: ByKey,
    {
        self.single.upsert = true;
        Upsert { repository: self.repository, options: self.options, single: self.single }
    }
}

action!([D: Model, Keyed: 'static] ReplaceOne<D, Keyed> => Updated, |action| {
    let table = &action.repository.table;
    action.single.run(table, &table.call(action.options)).await.map(Updated::new)
});

/// A call of [`Repository::update_many`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpdateMany {
    table: Arc<Table>,
    options: Options,
    target: Selection,
    edits: Edits,
}

action!([] UpdateMany => Updated, |action| {
    let write = action.table.write_many(&action.target, Some(action.edits))?;
    send_many(&action.table.call(action.options), write).await.map(Updated::new)
});

/// A call of [`Repository::upsert`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Upsert<D> {
    repository: Repository<D>,
    options: Options,
    single: Box<Single>,
}

only_if!([D] Upsert<D>);

impl<D> Upsert<D> {
    /// Makes the upsert safe to repeat, as [`UpdateOne::once`] does.
    pub fn once(mut self, operation_id: impl Serialize) -> Self {
        self.single.once = Some(encode_value(&operation_id));
        self
    }
}

action!([D: Model] Upsert<D> => Upserted<D::Id>, |action| {
    let table = &action.repository.table;
    Upserted::new::<D>(action.single.run(table, &table.call(action.options)).await?)
});

/// A call of [`Repository::upsert_document`].
#[must_use = "a call does nothing until it is awaited"]
pub struct UpsertDocument<D> {
    repository: Repository<D>,
    options: Options,
    import: Import,
}

impl<D> UpsertDocument<D> {
    /// Finds the stored document by this key, which must be the document's own, instead of by
    /// `_id`.
    pub fn by(mut self, key: impl IntoKey<D>) -> Self {
        self.import.key = Some(key.into_key().into_filter().selection);
        self
    }
}

action!([D: Model] UpsertDocument<D> => Upserted<D::Id>, |action| {
    let table = &action.repository.table;
    Upserted::new::<D>(action.import.run(table, &table.call(action.options)).await?)
});

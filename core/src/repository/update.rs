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
    /// Changes the first document that matches, atomically. Awaiting gives [`Updated`], whose
    /// `matched` is 0 if there was none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().set(User::NICKNAME, "Bobby").push(User::TAGS, "chess");
    /// let updated = users.update_one(User::by_id(2), update).await?;
    /// assert_eq!((updated.matched, updated.modified), (1, 1));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors), these. Nothing is written after any
    /// of them.
    /// - `PreconditionFailed` if the document fails [`only_if`](UpdateOne::only_if), holds too
    ///   little for a `dec`, lacks a parent that the update writes into, or cannot hold the result
    ///   of an [`inc`](Update::inc) or a `mul`.
    /// - `NotFound` if no document matches a call that has `only_if`, a `dec` or a write into such
    ///   a parent. For other calls, see [`Updated::require_match`].
    /// - `DuplicateKey` or `Invariant` if the result would break a unique index or a declared rule.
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
    /// Each document changes atomically, but they do not all change at one moment. A document that
    /// holds too little for a `dec` is skipped.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let update = User::update().push(User::TAGS, "adult");
    /// assert_eq!(users.update_many(User::AGE.gte(18), update).await?.modified, 2);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors):
    /// - `PreconditionFailed` if a match lacks a parent that the update writes into, or cannot hold
    ///   the result of an [`inc`](Update::inc) or a `mul`. Nothing is written.
    /// - `DuplicateKey` or `Invariant` if a result would break a unique index or a declared rule.
    ///   The call stops at that document, and earlier ones stay changed: see
    ///   [`Error::is_partial`](crate::Error::is_partial).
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

    /// Changes the document of a key, or creates it if there is none. Awaiting gives [`Upserted`].
    ///
    /// A new document gets the key's fields and the update's. Its other fields get their defaults,
    /// zero for an `inc` field, timestamps and a generated id. If a required field is left over,
    /// the call does not compile. Upserts that race make only one document.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let deposit = Account::update().inc(Account::BALANCE, 5);
    /// assert!(accounts.upsert(Account::by_id("cy"), deposit.clone()).await?.inserted());
    /// assert!(!accounts.upsert(Account::by_id("cy"), deposit).await?.inserted());
    /// assert_eq!(accounts.get(Account::by_id("cy")).required().await?.balance, 10);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors), these. Nothing is written after any
    /// of them.
    /// - `DuplicateKey` if the result collides with another document in a unique index.
    /// - `PreconditionFailed` if the stored document fails [`only_if`](Upsert::only_if), is of
    ///   another variant, or cannot hold the result of an [`inc`](Update::inc) or a `mul`.
    /// - `Invariant` if the result would break a declared rule.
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

    /// Stores a whole document under its `_id`, whether or not one is stored there. Awaiting gives
    /// [`Upserted`].
    ///
    /// In a stored document it changes only the fields that an update could `set`. Write-once and
    /// `inc` fields keep their stored values, so repeating an import changes no count. Stored
    /// fields that the struct does not know are kept too. The library sets the version and the
    /// timestamps.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// let id = "ada".to_owned();
    /// let imported = Account { id, balance: 0, currency: None, frozen: true, version: 1 };
    /// assert!(!accounts.upsert_document(&imported).await?.inserted());
    ///
    /// let ada = accounts.get(Account::by_id("ada")).required().await?;
    /// assert_eq!((ada.frozen, ada.balance), (true, 100)); // `balance` is an `inc` field.
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `DuplicateKey` or `Invariant` if the
    /// result would break a unique index or a declared rule. Nothing is written then.
    pub fn upsert_document(&self, document: &D) -> UpsertDocument<D> {
        UpsertDocument {
            repository: self.clone(),
            options: self.table.options(),
            write: Box::new(Statement::of_document(Action::Overwrite, encode_model(document))),
        }
    }

    /// Replaces the first document that matches, and keeps its `_id`. Awaiting gives [`Updated`],
    /// whose `matched` is 0 if there was none.
    ///
    /// It does not compile for a type with a field that it must not overwrite: a write-once or
    /// `inc` field, `version`, `created_at` or `auto_increment`. Use
    /// [`upsert_document`](Self::upsert_document) or [`save`](Self::save) for those.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// users.replace_one(User::by_id(2), &User::new(2, "Bob", 18)).await?;
    /// assert_eq!(users.get(User::by_id(2)).required().await?.name, "Bob");
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors), these. Nothing is written after any
    /// of them.
    /// - `DuplicateKey` or `Invariant` if the document would break a unique index or a declared
    ///   rule.
    /// - `PreconditionFailed` or `NotFound` from [`only_if`](ReplaceOne::only_if).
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
    /// Makes the update safe to repeat, for example after an `OutcomeUnknown` error. It compiles
    /// only if the filter is a key.
    ///
    /// The same atomic write records `operation_id` on the document. A later call with that id
    /// changes nothing, and reports `already_applied`. An id is remembered for at least
    /// [`ONCE_RETENTION`](crate::ONCE_RETENTION).
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// for is_repeat in [false, true] {
    ///     let pay = Account::update().dec(Account::BALANCE, 30);
    ///     let updated = accounts.update_one(Account::by_id("ada"), pay).once("payment-7").await?;
    ///     assert_eq!(updated.already_applied, is_repeat);
    /// }
    /// assert_eq!(accounts.get(Account::by_id("ada")).required().await?.balance, 70);
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let upserted = users.replace_one(User::by_id(4), &User::new(4, "Di", 28)).upsert().await?;
    /// assert_eq!(upserted.inserted_id, Some(4));
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// for is_repeat in [false, true] {
    ///     let gift = Account::update().inc(Account::BALANCE, 5);
    ///     let upserted = accounts.upsert(Account::by_id("cy"), gift).once("welcome").await?;
    ///     assert_eq!(upserted.already_applied, is_repeat);
    /// }
    /// # });
    /// ```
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
    /// Finds the stored document by this key instead of by `_id`. The document must have the key's
    /// values, or the call fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let older = User::new(2, "Bo", 18);
    /// assert!(users.upsert_document(&older).by(User::by_email("bo@example.com")).await?.modified);
    /// # });
    /// ```
    pub fn by(mut self, key: impl IntoKey<D>) -> Self {
        self.write.target = key.into_key().into_filter().selection;
        self
    }
}

action!([D: Model] UpsertDocument<D> => Upserted<D::Id>, |action| {
    Upserted::new::<D>(action.repository.table.write(action.options, action.write).await?)
});

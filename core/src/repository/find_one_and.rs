//! Writes to one document that also give it.

use std::marker::PhantomData;

use super::Repository;
use crate::{
    backend::Options,
    check::{AllReplaceable, ByKey, SameDocument, Updates},
    error::{Error, Result},
    model::{Model, Projection, Reader, Upserts, encode_model},
    query::{IntoFilter, IntoKey, IntoSort, Selection, Update},
    table::{Action, Reach, Statement},
};

impl<D: Model> Repository<D> {
    fn find_one_and<M>(
        &self,
        target: Selection,
        action: Action,
        reach: Reach,
    ) -> FindOneAnd<D, D, M> {
        FindOneAnd {
            repository: self.clone(),
            options: self.table.options(),
            write: Statement::boxed(target, action, reach),
            reader: Reader::whole(),
            mode: PhantomData,
        }
    }

    /// Changes the first document that matches, as [`update_one`](Self::update_one) does. Awaiting
    /// gives an `Option` of the document as it is after the change.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// let pay = Account::update().dec(Account::BALANCE, 30);
    /// let ada = accounts.find_one_and_update(Account::by_id("ada"), pay).await?;
    /// assert_eq!(ada.unwrap().balance, 70);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `update_one`, and `Decode` if the document does not fit `D`. After `Decode` the
    /// change has been made.
    #[doc(alias = "findAndModify")]
    pub fn find_one_and_update<E, S>(
        &self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> FindOneAnd<D, D, Changing>
    where
        E: SameDocument<D>,
        S: Updates,
    {
        self.find_one_and(filter.into_filter().selection, Action::Update(update.edits), Reach::One)
    }

    /// Changes or creates the document of a key, as [`upsert`](Self::upsert) does. Awaiting gives
    /// the document as it is after the change.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let deposit = Account::update().inc(Account::BALANCE, 5);
    /// let cy = accounts.find_one_and_upsert(Account::by_id("cy"), deposit).await?;
    /// assert_eq!((cy.balance, cy.version), (5, 1));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `upsert`, and `Decode` if the document does not fit `D`. After `Decode` the change
    /// has been made.
    pub fn find_one_and_upsert<K, E, S>(
        &self,
        key: K,
        update: Update<E, S>,
    ) -> FindOneAnd<D, D, Upserting>
    where
        K: IntoKey<D>,
        E: SameDocument<D>,
        S: Upserts<D, K::Fields>,
    {
        self.find_one_and(
            key.into_key().into_filter().selection,
            Action::Update(update.edits),
            Reach::OneOrNew,
        )
    }

    /// Replaces the first document that matches, as [`replace_one`](Self::replace_one) does.
    /// Awaiting gives an `Option` of the document as it is after the change.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let bob = User::new(2, "Bob", 18);
    /// assert_eq!(users.find_one_and_replace(User::by_id(2), &bob).await?, Some(bob));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `replace_one`. With [`before`](FindOneAnd::before) there is also `Decode`, if the
    /// old document does not fit `D`. It has been replaced then.
    pub fn find_one_and_replace<F: IntoFilter<D>>(
        &self,
        filter: F,
        document: &D,
    ) -> FindOneAnd<D, D, Replacing<F::IsKey>>
    where
        D::Protected: AllReplaceable,
    {
        self.find_one_and(
            filter.into_filter().selection,
            encode_model(document).map_or_else(Action::Invalid, Action::Replace),
            Reach::One,
        )
    }

    /// Removes the first document that matches, as [`delete_one`](Self::delete_one) does. Awaiting
    /// gives an `Option` of the document.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let removed = users.find_one_and_delete(User::AGE.lt(18)).await?;
    /// assert_eq!(removed.unwrap().name, "Bo");
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `delete_one`, and `Decode` if the document does not fit `D`. It has been removed
    /// then, and [`Error::document`] has it.
    pub fn find_one_and_delete(&self, filter: impl IntoFilter<D>) -> FindOneAnd<D, D, Deleting> {
        self.find_one_and(filter.into_filter().selection, Action::Delete, Reach::One)
    }
}

/// A call of one of the `find_one_and_…` methods of [`Repository`], which reads a `T`.
#[must_use = "a call does nothing until it is awaited"]
pub struct FindOneAnd<D, T, M> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
    reader: Reader<T>,
    mode: PhantomData<fn() -> M>,
}

only_if!([D, T, M] FindOneAnd<D, T, M>);

impl<D, T, M> FindOneAnd<D, T, M> {
    fn recast<U, N>(self, reader: impl FnOnce(Reader<T>) -> Reader<U>) -> FindOneAnd<D, U, N> {
        let Self { repository, options, write, .. } = self;
        FindOneAnd { repository, options, write, reader: reader(self.reader), mode: PhantomData }
    }

    /// Takes the first match in this order.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let oldest = users.find_one_and_delete(Filter::all()).sort(User::AGE.desc()).await?;
    /// assert_eq!(oldest.unwrap().age, 52);
    /// # });
    /// ```
    pub fn sort(mut self, sort: impl IntoSort<D>) -> Self {
        self.write.returning.get_or_insert_default().order.extend(sort.into_sort().order);
        self
    }

    /// Gives only some fields, in a struct that derives `Projection`. See
    /// [`Find::select`](super::Find::select).
    pub fn select<P: Projection<D>>(self) -> FindOneAnd<D, P, M> {
        let mut reader = Reader::projected();
        reader.read_id();
        self.recast(|_| reader)
    }

    /// Gives the document as it was before the change. That is `None` if an upsert inserts.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// let pay = Account::update().dec(Account::BALANCE, 30);
    /// let old = accounts.find_one_and_update(Account::by_id("ada"), pay).before().await?;
    /// assert_eq!(old.unwrap().balance, 100);
    /// # });
    /// ```
    pub fn before(mut self) -> FindOneAnd<D, T, Changing>
    where
        M: Changes,
    {
        self.write.returning.get_or_insert_default().before = true;
        self.recast(|reader| reader)
    }
}

impl<D, T, M: MayFindNothing> FindOneAnd<D, T, M> {
    /// Gives the document itself, and fails with [`NotFound`](crate::ErrorKind::NotFound) if there
    /// is none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let error = users.find_one_and_delete(User::by_id(99)).required().await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::NotFound);
    /// # });
    /// ```
    pub async fn required(self) -> Result<T>
    where
        D: Model,
        T: 'static,
    {
        self.await?.ok_or_else(Error::not_found)
    }
}

impl<D, T, Keyed> FindOneAnd<D, T, Replacing<Keyed>> {
    /// Inserts the document if the key finds none. Awaiting then gives a document, not an `Option`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let di = User::new(4, "Di", 28);
    /// assert_eq!(users.find_one_and_replace(User::by_id(4), &di).upsert().await?, di);
    /// # });
    /// ```
    pub fn upsert(mut self) -> FindOneAnd<D, T, Upserting>
    where
        Keyed: ByKey,
    {
        self.write.reach = Reach::OneOrNew;
        self.recast(|reader| reader)
    }
}

action!([D: Model, T: 'static, M: Mode] FindOneAnd<D, T, M> => M::Output<T>, |action| {
    let FindOneAnd { repository, options, mut write, reader, .. } = action;
    write.returning.get_or_insert_default().projection = reader.projection;
    let done = repository.table.write(options, write).await?;
    M::output(done.document.as_deref().map(reader.decode).transpose()?)
});

/// The kind of a [`FindOneAnd`], which decides its options and its result.
pub trait Mode: 'static {
    type Output<T>;
    fn output<T>(document: Option<T>) -> Result<Self::Output<T>>;
}

pub struct Changing;
pub struct Deleting;
pub struct Replacing<Keyed>(PhantomData<Keyed>);
pub struct Upserting;

pub trait MayFindNothing: 'static {}
impl MayFindNothing for Changing {}
impl MayFindNothing for Deleting {}
impl<Keyed: 'static> MayFindNothing for Replacing<Keyed> {}

impl<M: MayFindNothing> Mode for M {
    type Output<T> = Option<T>;

    fn output<T>(document: Option<T>) -> Result<Option<T>> {
        Ok(document)
    }
}

impl Mode for Upserting {
    type Output<T> = T;

    fn output<T>(document: Option<T>) -> Result<T> {
        document.ok_or_else(Error::not_found)
    }
}

#[diagnostic::on_unimplemented(
    message = "`find_one_and_delete` always gives the document as it was"
)]
pub trait Changes {}
impl Changes for Changing {}
impl Changes for Upserting {}
impl<Keyed> Changes for Replacing<Keyed> {}

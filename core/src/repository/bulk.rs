use serde::Serialize;

use super::{BulkOutcome, Repository, outcome::typed_ids};
use crate::{
    backend::Options,
    check::{AllReplaceable, SameDocument, Updates},
    error::Error,
    model::{Model, New, Upserts, encode_model},
    query::{IntoFilter, IntoKey, Update},
    table::{Action, Reach, Statement},
};

impl<D: Model> Repository<D> {
    /// Starts a list of writes that go to the server together. Awaiting gives a [`BulkOutcome`].
    ///
    /// Each write is atomic, but the list is not. A write with a precondition or `once` takes a
    /// request of its own.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let outcome = users
    ///     .bulk()
    ///     .insert_one(&User::new(4, "Di", 28))
    ///     .update_one(User::by_id(1), User::update().set(User::AGE, 37))
    ///     .delete_one(User::by_id(2))
    ///     .await?;
    /// assert_eq!((outcome.inserted.len(), outcome.modified, outcome.deleted), (1, 1, 1));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Each write can fail as the method of the same name does. The list stops there, unless it is
    /// [`unordered`](Bulk::unordered), and the writes before it stay applied. The error has the
    /// kind of the first refusal, and [`Error::report`] has each refusal by position.
    #[doc(alias = "bulkWrite")]
    pub fn bulk(&self) -> Bulk<D> {
        Bulk {
            repository: self.clone(),
            options: self.table.options(),
            writes: Vec::new(),
            ordered: true,
        }
    }
}

/// A call of [`Repository::bulk`]. Each write is as the repository's method of the same name.
#[must_use = "a call does nothing until it is awaited"]
pub struct Bulk<D> {
    repository: Repository<D>,
    options: Options,
    writes: Vec<Statement>,
    ordered: bool,
}

impl<D: Model> Bulk<D> {
    fn add(mut self, write: Statement) -> Self {
        self.writes.push(write);
        self
    }

    fn add_change(self, target: impl IntoFilter<D>, action: Action, reach: Reach) -> Self {
        self.add(Statement::new(target.into_filter().selection, action, reach))
    }

    fn amend(mut self, method: &str, amend: impl FnOnce(&mut Statement)) -> Self {
        let is_of_one = |write: &Statement| {
            write.reach != Reach::Many
                && !matches!(
                    write.action,
                    Action::Insert(_) | Action::Create(_) | Action::Overwrite(_)
                )
        };
        match self.writes.last_mut() {
            Some(write) if is_of_one(write) => amend(write),
            _ => {
                let message = format!(
                    "`{method}` must follow an update, upsert, replacement or delete of one \
                     document"
                );
                self.writes
                    .push(Statement::of_document(Action::Insert, Err(Error::invalid(message))));
            }
        }
        self
    }

    /// Goes on after a write is refused, instead of stopping there. The call still fails, and
    /// [`Error::report`] lists each refusal.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The id 1 is taken.
    /// let bulk = users.bulk().insert_one(&User::new(1, "Di", 28)).delete_one(User::by_id(2));
    /// let error = bulk.unordered().await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::DuplicateKey);
    /// assert_eq!(error.report().unwrap().deleted, 1);
    /// # });
    /// ```
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }

    /// Adds an [`insert_one`](Repository::insert_one).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let outcome = users.bulk().insert_one(&User::new(4, "Di", 28)).await?;
    /// assert_eq!(outcome.inserted, [(0, 4)]); // Its position in the list, and its id.
    /// # });
    /// ```
    pub fn insert_one(self, document: &D) -> Self {
        self.add(Statement::of_document(Action::Insert, encode_model(document)))
    }

    /// Adds a [`create`](Repository::create).
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// let outcome = notes.bulk().create(NewNote { text: "Water the plants".into() }).await?;
    /// assert_eq!(outcome.inserted, [(0, 3)]); // Its position in the list, and its id.
    /// # });
    /// ```
    pub fn create(self, new: impl New<D>) -> Self {
        let write = self.repository.creation(new);
        self.add(write)
    }

    /// Adds an [`update_one`](Repository::update_one).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let mut bulk = users.bulk();
    /// for (id, age) in [(1, 37), (2, 18)] {
    ///     bulk = bulk.update_one(User::by_id(id), User::update().set(User::AGE, age));
    /// }
    /// assert_eq!(bulk.await?.modified, 2);
    /// # });
    /// ```
    pub fn update_one<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add_change(filter, Action::Update(update.edits), Reach::One)
    }

    /// Adds an [`update_many`](Repository::update_many).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let update = User::update().push(User::TAGS, "adult");
    /// assert_eq!(users.bulk().update_many(User::AGE.gte(18), update).await?.modified, 2);
    /// # });
    /// ```
    pub fn update_many<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add_change(filter, Action::Update(update.edits), Reach::Many)
    }

    /// Adds an [`upsert`](Repository::upsert).
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let mut bulk = accounts.bulk();
    /// for id in ["ada", "cy"] {
    ///     bulk = bulk.upsert(Account::by_id(id), Account::update().inc(Account::BALANCE, 5));
    /// }
    /// assert_eq!(bulk.await?.upserted, [(1, "cy".to_owned())]); // Ada had an account.
    /// # });
    /// ```
    pub fn upsert<K, E, S>(self, key: K, update: Update<E, S>) -> Self
    where
        K: IntoKey<D>,
        E: SameDocument<D>,
        S: Upserts<D, K::Fields>,
    {
        self.add_change(key.into_key(), Action::Update(update.edits), Reach::OneOrNew)
    }

    /// Adds an [`upsert_document`](Repository::upsert_document).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let outcome = users.bulk().upsert_document(&User::new(4, "Di", 28)).await?;
    /// assert_eq!(outcome.upserted, [(0, 4)]); // Its position in the list, and its id.
    /// # });
    /// ```
    pub fn upsert_document(self, document: &D) -> Self {
        self.add(Statement::of_document(Action::Overwrite, encode_model(document)))
    }

    /// Adds an [`upsert_document`](Repository::upsert_document) that finds the stored document by
    /// this key instead of by `_id`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let (key, older) = (User::by_email("bo@example.com"), User::new(2, "Bo", 18));
    /// assert_eq!(users.bulk().upsert_document_by(key, &older).await?.modified, 1);
    /// # });
    /// ```
    pub fn upsert_document_by(self, key: impl IntoKey<D>, document: &D) -> Self {
        self.add_change(
            key.into_key(),
            encode_model(document).map_or_else(Action::Invalid, Action::Overwrite),
            Reach::OneOrNew,
        )
    }

    /// Adds a [`replace_one`](Repository::replace_one).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let outcome = users.bulk().replace_one(User::by_id(2), &User::new(2, "Bob", 18)).await?;
    /// assert_eq!(outcome.modified, 1);
    /// # });
    /// ```
    pub fn replace_one(self, filter: impl IntoFilter<D>, document: &D) -> Self
    where
        D::Protected: AllReplaceable,
    {
        self.add_change(
            filter,
            encode_model(document).map_or_else(Action::Invalid, Action::Replace),
            Reach::One,
        )
    }

    /// Adds a [`replace_one`](Repository::replace_one) that inserts if the key finds nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let bulk = users.bulk().replace_or_insert(User::by_id(4), &User::new(4, "Di", 28));
    /// assert_eq!(bulk.await?.upserted, [(0, 4)]); // Its position in the list, and its id.
    /// # });
    /// ```
    pub fn replace_or_insert(self, key: impl IntoKey<D>, document: &D) -> Self
    where
        D::Protected: AllReplaceable,
    {
        self.add_change(
            key.into_key(),
            encode_model(document).map_or_else(Action::Invalid, Action::Replace),
            Reach::OneOrNew,
        )
    }

    /// Adds a [`delete_one`](Repository::delete_one).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let outcome = users.bulk().delete_one(User::by_id(1)).delete_one(User::by_id(99)).await?;
    /// assert_eq!(outcome.deleted, 1);
    /// # });
    /// ```
    pub fn delete_one(self, filter: impl IntoFilter<D>) -> Self {
        self.add_change(filter, Action::Delete, Reach::One)
    }

    /// Adds a [`delete_many`](Repository::delete_many).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.bulk().delete_many(User::AGE.gte(18)).await?.deleted, 2);
    /// # });
    /// ```
    pub fn delete_many(self, filter: impl IntoFilter<D>) -> Self {
        self.add_change(filter, Action::Delete, Reach::Many)
    }

    /// Adds a precondition to the write before it, as [`only_if`](super::UpdateOne::only_if) does.
    ///
    /// That write must be an update, upsert, replacement or delete of one document. After any
    /// other, the call fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // User 1 is 36.
    /// let bulk = users.bulk().delete_one(User::by_id(1)).only_if(User::AGE.lt(18));
    /// assert_eq!(bulk.await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
    /// # });
    /// ```
    pub fn only_if(self, filter: impl IntoFilter<D>) -> Self {
        self.amend("only_if", |write| write.require(filter.into_filter().selection.into_node()))
    }

    /// Makes the write before it safe to repeat, as [`once`](super::UpdateOne::once) does.
    ///
    /// That write must be an update or an upsert by key. After any other, the call fails with
    /// `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let pay = Account::update().dec(Account::BALANCE, 30);
    /// let bulk = || accounts.bulk().update_one(Account::by_id("ada"), pay.clone()).once("pay-7");
    /// assert_eq!(bulk().await?.modified, 1);
    /// assert_eq!(bulk().await?.already_applied, [0]);
    /// # });
    /// ```
    pub fn once(self, operation_id: impl Serialize) -> Self {
        self.amend("once", |write| write.apply_once(&operation_id))
    }
}

action!([D: Model] Bulk<D> => BulkOutcome<D::Id>, |bulk| {
    let table = &bulk.repository.table;
    let done = table.run_batch(&table.call(bulk.options), bulk.writes.into_iter(), bulk.ordered).await?;
    Ok(BulkOutcome {
        inserted: typed_ids::<D>(&done.inserted)?,
        upserted: typed_ids::<D>(&done.report.upserted)?,
        matched: done.report.matched,
        modified: done.report.modified,
        deleted: done.report.deleted,
        already_applied: done.already_applied,
    })
});

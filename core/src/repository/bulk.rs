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
    /// Each write is atomic; the list is not. If any is refused, the error has the kind of the
    /// first refusal, and [`Error::report`] has each by position. A write with a precondition or
    /// `once` takes a request of its own.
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

    /// Goes on after a write is refused, instead of stopping there.
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }

    /// Adds an [`insert_one`](Repository::insert_one).
    pub fn insert_one(self, document: &D) -> Self {
        self.add(Statement::of_document(Action::Insert, encode_model(document)))
    }

    /// Adds a [`create`](Repository::create).
    pub fn create(self, new: impl New<D>) -> Self {
        let write = self.repository.creation(new);
        self.add(write)
    }

    /// Adds an [`update_one`](Repository::update_one).
    pub fn update_one<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add_change(filter, Action::Update(update.edits), Reach::One)
    }

    /// Adds an [`update_many`](Repository::update_many).
    pub fn update_many<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add_change(filter, Action::Update(update.edits), Reach::Many)
    }

    /// Adds an [`upsert`](Repository::upsert).
    pub fn upsert<K, E, S>(self, key: K, update: Update<E, S>) -> Self
    where
        K: IntoKey<D>,
        E: SameDocument<D>,
        S: Upserts<D, K::Fields>,
    {
        self.add_change(key.into_key(), Action::Update(update.edits), Reach::OneOrNew)
    }

    /// Adds an [`upsert_document`](Repository::upsert_document).
    pub fn upsert_document(self, document: &D) -> Self {
        self.add(Statement::of_document(Action::Overwrite, encode_model(document)))
    }

    /// Adds an [`upsert_document`](Repository::upsert_document) by another key than `_id`.
    pub fn upsert_document_by(self, key: impl IntoKey<D>, document: &D) -> Self {
        self.add_change(
            key.into_key(),
            encode_model(document).map_or_else(Action::Invalid, Action::Overwrite),
            Reach::OneOrNew,
        )
    }

    /// Adds a [`replace_one`](Repository::replace_one).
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
    pub fn delete_one(self, filter: impl IntoFilter<D>) -> Self {
        self.add_change(filter, Action::Delete, Reach::One)
    }

    /// Adds a [`delete_many`](Repository::delete_many).
    pub fn delete_many(self, filter: impl IntoFilter<D>) -> Self {
        self.add_change(filter, Action::Delete, Reach::Many)
    }

    /// Adds a precondition to the write before it, as [`only_if`](super::UpdateOne::only_if) does.
    pub fn only_if(self, filter: impl IntoFilter<D>) -> Self {
        self.amend("only_if", |write| write.require(filter.into_filter().selection.into_node()))
    }

    /// Makes the write before it safe to repeat, as [`once`](super::UpdateOne::once) does.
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

use serde::Serialize;

use super::{BulkOutcome, Repository, outcome::typed_ids};
use crate::{
    backend::Options,
    check::{AllReplaceable, SameDocument, Updates, Upserts},
    error::Error,
    model::{Model, New, encode_model},
    query::{IntoFilter, IntoKey, Update},
    table::{Effect, Import, Job, Single},
    value::encode_value,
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
            jobs: Vec::new(),
            ordered: true,
        }
    }
}

/// A call of [`Repository::bulk`]. Each write is as the repository's method of the same name.
#[must_use = "a call does nothing until it is awaited"]
pub struct Bulk<D> {
    repository: Repository<D>,
    options: Options,
    jobs: Vec<Job>,
    ordered: bool,
}

impl<D: Model> Bulk<D> {
    fn add(mut self, job: Job) -> Self {
        self.jobs.push(job);
        self
    }

    fn add_single(self, target: impl IntoFilter<D>, effect: Effect, upsert: bool) -> Self {
        self.add(Job::Single(Single::new(target.into_filter().selection, effect, upsert)))
    }

    fn amend(mut self, method: &str, amend: impl FnOnce(&mut Single)) -> Self {
        match self.jobs.last_mut() {
            Some(Job::Single(single)) => amend(single),
            _ => {
                let message = format!(
                    "`{method}` must follow an update, upsert, replacement or delete of one \
                     document"
                );
                self.jobs.push(Job::Insert(Err(Error::invalid(message))));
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
        self.add(Job::Insert(encode_model(document)))
    }

    /// Adds a [`create`](Repository::create).
    pub fn create(self, new: impl New<D>) -> Self {
        let table = &self.repository.table;
        let job = if table.draws_numbers() { Job::Numbered } else { Job::Insert };
        let job = job(table.created(new));
        self.add(job)
    }

    /// Adds an [`update_one`](Repository::update_one).
    pub fn update_one<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add_single(filter, Effect::Edit(update.edits), false)
    }

    /// Adds an [`update_many`](Repository::update_many).
    pub fn update_many<E: SameDocument<D>, S: Updates>(
        self,
        filter: impl IntoFilter<D>,
        update: Update<E, S>,
    ) -> Self {
        self.add(Job::Many(Box::new((filter.into_filter().selection, Some(update.edits)))))
    }

    /// Adds an [`upsert`](Repository::upsert).
    pub fn upsert<K, E, S>(self, key: K, update: Update<E, S>) -> Self
    where
        K: IntoKey<D>,
        E: SameDocument<D>,
        S: Upserts<D, K::Fields>,
    {
        self.add_single(key.into_key(), Effect::Edit(update.edits), true)
    }

    /// Adds an [`upsert_document`](Repository::upsert_document).
    pub fn upsert_document(self, document: &D) -> Self {
        self.add(Job::Import(Box::new(Import::new(document))))
    }

    /// Adds an [`upsert_document`](Repository::upsert_document) by another key than `_id`.
    pub fn upsert_document_by(self, key: impl IntoKey<D>, document: &D) -> Self {
        let mut import = Import::new(document);
        import.key = Some(key.into_key().into_filter().selection);
        self.add(Job::Import(Box::new(import)))
    }

    /// Adds a [`replace_one`](Repository::replace_one).
    pub fn replace_one(self, filter: impl IntoFilter<D>, document: &D) -> Self
    where
        D::Protected: AllReplaceable,
    {
        self.add_single(filter, Effect::Replace(encode_model(document)), false)
    }

    /// Adds a [`replace_one`](Repository::replace_one) that inserts if the key finds nothing.
    pub fn replace_or_insert(self, key: impl IntoKey<D>, document: &D) -> Self
    where
        D::Protected: AllReplaceable,
    {
        self.add_single(key.into_key(), Effect::Replace(encode_model(document)), true)
    }

    /// Adds a [`delete_one`](Repository::delete_one).
    pub fn delete_one(self, filter: impl IntoFilter<D>) -> Self {
        self.add_single(filter, Effect::Delete, false)
    }

    /// Adds a [`delete_many`](Repository::delete_many).
    pub fn delete_many(self, filter: impl IntoFilter<D>) -> Self {
        self.add(Job::Many(Box::new((filter.into_filter().selection, None))))
    }

    /// Adds a precondition to the write before it, as [`only_if`](super::UpdateOne::only_if) does.
    pub fn only_if(self, filter: impl IntoFilter<D>) -> Self {
        self.amend("only_if", |single| single.require(filter.into_filter().selection.into_node()))
    }

    /// Makes the write before it safe to repeat, as [`once`](super::UpdateOne::once) does.
    pub fn once(self, operation_id: impl Serialize) -> Self {
        self.amend("once", |single| single.once = Some(encode_value(&operation_id)))
    }
}

action!([D: Model] Bulk<D> => BulkOutcome<D::Id>, |bulk| {
    let table = &bulk.repository.table;
    let done = table.run_batch(&table.call(bulk.options), bulk.jobs, bulk.ordered).await?;
    Ok(BulkOutcome {
        inserted: typed_ids::<D>(&done.inserted)?,
        upserted: typed_ids::<D>(&done.report.upserted)?,
        matched: done.report.matched,
        modified: done.report.modified,
        deleted: done.report.deleted,
        already_applied: done.already_applied,
    })
});

use std::borrow::Borrow;

use bson::RawDocumentBuf;

use super::Repository;
use crate::{
    backend::Options,
    error::Result,
    model::{Model, New, decode_id, decode_model, encode_model},
    table::{Action, Statement, id_of},
};

impl<D: Model> Repository<D> {
    /// Stores a document as it is. Awaiting gives its `_id`.
    ///
    /// It keeps the document's version, number and timestamps, so it suits imports. It only fills
    /// in a generated `_id` or a timestamp that is `None`. To have the library fill in all its
    /// fields, use [`create`](Self::create).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.insert_one(&User::new(4, "Di", 28)).await?, 4);
    ///
    /// let error = users.insert_one(&User::new(5, "Di", 61)).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::DuplicateKey);
    /// assert_eq!(error.fields(), ["email"]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `DuplicateKey` if its `_id` or a
    /// unique value is taken, and `Invariant` if it breaks a declared rule. Nothing is stored then.
    pub fn insert_one(&self, document: &D) -> InsertOne<D> {
        InsertOne {
            repository: self.clone(),
            options: self.table.options(),
            document: encode_model(document),
        }
    }

    /// Stores several documents, each as [`insert_one`](Self::insert_one) does. Awaiting gives
    /// their ids, in order.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let ids = users.insert_many([User::new(4, "Di", 28), User::new(5, "Ed", 61)]).await?;
    /// assert_eq!(ids, [4, 5]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `insert_one`. The call stops at the first document that is refused, and the ones
    /// before it stay stored. [`Error::report`](crate::Error::report) gives its position. To store
    /// all or none, use a [transaction](crate::Database::transaction).
    pub fn insert_many(
        &self,
        documents: impl IntoIterator<Item = impl Borrow<D>>,
    ) -> InsertMany<D> {
        let documents = documents.into_iter().map(|document| encode_model(document.borrow()));
        InsertMany {
            repository: self.clone(),
            options: self.table.options(),
            documents: documents.collect(),
            ordered: true,
        }
    }

    /// Stores a new document, and fills in its id, number, version, timestamps and tenant. Awaiting
    /// gives the whole document.
    ///
    /// It takes a struct without those fields, which the derive declares: `NewNote` for `Note`.
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// // The `id` of a note is `auto_increment`, and 1 and 2 are taken.
    /// let note = notes.create(NewNote { text: "Water the plants".into() }).await?;
    /// assert_eq!(note.id, 3);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors):
    /// - `DuplicateKey` or `Invariant`, as for [`insert_one`](Self::insert_one). Nothing is stored,
    ///   but an `auto_increment` number that is not gapless is used up.
    /// - `Transaction` if the number is gapless and the call is outside a transaction.
    pub fn create(&self, new: impl New<D>) -> Create<D> {
        Create {
            repository: self.clone(),
            options: self.table.options(),
            write: Box::new(self.creation(new)),
        }
    }

    pub(super) fn creation(&self, new: impl New<D>) -> Statement {
        let table = &self.table;
        let stamps =
            table.check_has_tenant("`create`").and_then(|()| table.initial_stamps(table.now()));
        let action = if table.draws_numbers() { Action::Create } else { Action::Insert };
        Statement::of_document(
            action,
            stamps.and_then(|stamps| encode_model(&new.complete(&stamps)?)),
        )
    }
}

/// A call of [`Repository::insert_one`].
#[must_use = "a call does nothing until it is awaited"]
pub struct InsertOne<D> {
    repository: Repository<D>,
    options: Options,
    document: Result<RawDocumentBuf>,
}

action!([D: Model] InsertOne<D> => D::Id, |action| {
    let table = &action.repository.table;
    let call = table.call(action.options);
    let plan = table.plan(Statement::of_document(Action::Insert, action.document))?;
    let id = decode_id::<D>(&id_of(plan.document()?)?)?;
    table.run(&call, plan).await.map(|_| id)
});

/// A call of [`Repository::insert_many`].
#[must_use = "a call does nothing until it is awaited"]
pub struct InsertMany<D> {
    repository: Repository<D>,
    options: Options,
    documents: Vec<Result<RawDocumentBuf>>,
    ordered: bool,
}

impl<D> InsertMany<D> {
    /// Goes on after a document is refused, instead of stopping there. The call still fails, and
    /// [`Error::report`](crate::Error::report) lists each refusal.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The id 1 is taken.
    /// let batch = [User::new(1, "Di", 28), User::new(5, "Ed", 61)];
    /// let error = users.insert_many(batch).unordered().await.unwrap_err();
    /// let report = error.report().unwrap();
    /// assert_eq!((report.inserted, report.errors[0].0), (1, 0));
    /// # });
    /// ```
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }
}

action!([D: Model] InsertMany<D> => Vec<D::Id>, |action| {
    let table = &action.repository.table;
    let writes = action.documents.into_iter().map(|it| Statement::of_document(Action::Insert, it));
    let done = table.run_batch(&table.call(action.options), writes, action.ordered).await?;
    done.inserted.iter().map(|(_, id)| decode_id::<D>(id)).collect()
});

/// A call of [`Repository::create`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Create<D> {
    repository: Repository<D>,
    options: Options,
    write: Box<Statement>,
}

action!([D: Model] Create<D> => D, |action| {
    let table = &action.repository.table;
    let (call, plan) = (table.call(action.options), table.plan(*action.write)?);
    let planned = decode_model(plan.document()?)?;
    table.run(&call, plan).await?.document.map_or(Ok(planned), |numbered| decode_model(&numbered))
});

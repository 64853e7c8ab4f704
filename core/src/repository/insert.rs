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
    /// Only a generated `_id` or a timestamp is filled in, if it is `None`, so this is also the way to import
    /// documents with their history. To have the library fill its fields, use `create`.
    pub fn insert_one(&self, document: &D) -> InsertOne<D> {
        InsertOne {
            repository: self.clone(),
            options: self.table.options(),
            document: encode_model(document),
        }
    }

    /// Stores documents as [`insert_one`](Self::insert_one) does. Awaiting gives their ids, in
    /// order.
    ///
    /// It stops at the first that is refused; [`Error::report`](crate::Error::report) says where.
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

    /// Stores a new document, with the id, number, version, timestamps and tenant that the library
    /// gives it. Awaiting gives the document.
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
    /// Goes on after a document is refused, instead of stopping there.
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

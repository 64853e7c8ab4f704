use std::borrow::Borrow;

use bson::RawDocumentBuf;

use super::Repository;
use crate::{
    backend::{Intent, Options, Write},
    database::Call,
    error::Result,
    model::{Model, New, decode_model, encode_model},
    table::{GivenNumbers, Job, Table, id_of, may_be_lost_race, send},
};

impl<D: Model> Repository<D> {
    /// Stores a document as it is. Awaiting gives its `_id`.
    ///
    /// Only an `_id` or a timestamp that is `None` is filled in, so this is also the way to import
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
        let jobs =
            documents.into_iter().map(|document| Job::Insert(encode_model(document.borrow())));
        InsertMany {
            repository: self.clone(),
            options: self.table.options(),
            jobs: jobs.collect(),
            ordered: true,
        }
    }

    /// Stores a new document, with the id, number, version, timestamps and tenant that the library
    /// gives it. Awaiting gives the document.
    pub fn create(&self, new: impl New<D>) -> Create<D> {
        Create {
            repository: self.clone(),
            options: self.table.options(),
            document: self.table.created(new),
        }
    }
}

impl Table {
    pub(super) fn created<D: Model>(&self, new: impl New<D>) -> Result<RawDocumentBuf> {
        self.check_scoped("`create`")?;
        encode_model(&new.complete(&self.initial_stamps(self.now())?)?)
    }

    async fn insert_numbered(
        &self,
        call: &Call<'_>,
        document: &RawDocumentBuf,
    ) -> Result<RawDocumentBuf> {
        loop {
            let number = self.draw(call, 1).await?;
            let numbered = self.with_number(document, number)?;
            match insert(call, numbered.clone()).await {
                Err(error)
                    if may_be_lost_race(call, &error)
                        && self.drew_taken_number(call, number).await? => {}
                result => return result.map(|()| numbered),
            }
        }
    }
}

async fn insert(call: &Call<'_>, document: RawDocumentBuf) -> Result<()> {
    send(call, &Write::Insert(document).into(), Intent::Other).await.map(drop)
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
    let (call, document) = (table.call(action.options), table.admit(action.document?)?);
    let id = D::decode_id(id_of(&document)?.as_raw_bson_ref())?;
    let mut given = GivenNumbers::default();
    table.note_number_in(&document, &mut given)?;
    table.pass(&call, given).await?;
    insert(&call, document).await.map(|()| id)
});

/// A call of [`Repository::insert_many`].
#[must_use = "a call does nothing until it is awaited"]
pub struct InsertMany<D> {
    repository: Repository<D>,
    options: Options,
    jobs: Vec<Job>,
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
    let done = table.run_batch(&table.call(action.options), action.jobs, action.ordered).await?;
    done.inserted.iter().map(|(_, id)| D::decode_id(id.as_raw_bson_ref())).collect()
});

/// A call of [`Repository::create`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Create<D> {
    repository: Repository<D>,
    options: Options,
    document: Result<RawDocumentBuf>,
}

action!([D: Model] Create<D> => D, |action| {
    let table = &action.repository.table;
    let (call, document) = (table.call(action.options), action.document?);
    if table.draws_numbers() {
        return decode_model(&table.insert_numbered(&call, &document).await?);
    }
    let created = decode_model(&document)?;
    insert(&call, document).await.map(|()| created)
});

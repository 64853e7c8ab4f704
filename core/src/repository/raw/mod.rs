//! Untyped access, in MongoDB's own query language, on every backend.

mod actions;

use std::sync::Arc;

pub use actions::{RawAggregate, RawFindOneAnd, RawWrite};
use bson::{Bson, Document, RawDocumentBuf, rawdoc};

use super::{Count, Find, FindOne, Repository, find::Kind};
use crate::{
    backend::{Change, FindAndModify, Operation, Query, Write},
    database::Database,
    error::{Error, Result},
    model::Reader,
    query::{Edits, Filter},
    table::Table,
    value::raw::{self, from_document, to_document},
};

/// A collection without a type. Nothing here is checked by the compiler, and no version or
/// timestamp is kept. A tenant's scope still holds, and so does the collection's validator.
#[derive(Debug, Clone)]
pub struct Raw(Repository<Document>);

impl<D> Repository<D> {
    /// The same collection, in MongoDB's own query language.
    pub fn raw(&self) -> Raw {
        Raw(Repository::new(self.table.clone()))
    }
}

impl Database {
    /// Any collection, in MongoDB's own query language.
    pub fn raw(&self, collection: &str) -> Raw {
        let (database, collection) = (self.clone(), collection.into());
        Raw(Repository::new(Table { database, collection, schema: Arc::default(), tenant: None }))
    }
}

/// Update operators as a `Document`, or the stages of a pipeline update as a `Vec` of them.
pub trait RawUpdate {
    #[doc(hidden)]
    fn render(&self, raw: &Raw) -> Result<Change>;
}

impl RawUpdate for Document {
    fn render(&self, raw: &Raw) -> Result<Change> {
        if self.is_empty() {
            return Err(Error::invalid("this update has no operator"));
        }
        let mut edits = Edits::default();
        edits.add_raw(self)?;
        raw.table().scope()?.map_or(Ok(()), |_| raw.table().check_keeps_tenant(&edits))?;
        Ok(Change::Operators { update: from_document(self)?, array_filters: Vec::new() })
    }
}

impl RawUpdate for Vec<Document> {
    fn render(&self, raw: &Raw) -> Result<Change> {
        if self.is_empty() {
            return Err(Error::invalid("this update has no stage"));
        }
        // Any stage could drop or change the tenant, so a last one puts it back.
        let restore = raw.table().scope()?.map(|(name, tenant)| {
            Ok(rawdoc! { "$set": raw::single(name, &rawdoc! { "$literal": tenant.clone() })? })
        });
        self.iter().map(from_document).chain(restore).collect::<Result<_>>().map(Change::Pipeline)
    }
}

impl Raw {
    fn table(&self) -> &Table {
        &self.0.table
    }

    /// Reads the documents that match.
    pub fn find(&self, filter: Document) -> Find<Document, Document> {
        let reader = Reader { projection: None, decode: to_document };
        Find { kind: Kind::Raw, ..self.0.reading(Filter::<()>::raw(filter).selection, reader) }
    }

    /// Reads the first document that matches.
    pub fn find_one(&self, filter: Document) -> FindOne<Document, Document> {
        FindOne { find: self.find(filter) }
    }

    /// Counts the documents that match.
    pub fn count(&self, filter: Document) -> Count {
        self.0.count(Filter::raw(filter))
    }

    /// Runs the `distinct` command.
    pub async fn distinct(&self, path: &str, filter: Document) -> Result<Vec<Bson>> {
        let distinct = Operation::Distinct { path: path.to_owned(), query: self.query(filter)? };
        let values =
            self.table().call(self.table().options()).run(&distinct).await?.into_values()?;
        let values = to_document(&rawdoc! { "all": raw::array(values) })?;
        Ok(values.get_array("all").cloned().unwrap_or_default())
    }

    /// Runs a pipeline. Within a tenant, stages that reach other documents are refused.
    pub fn aggregate(&self, pipeline: impl IntoIterator<Item = Document>) -> RawAggregate {
        let table = self.table();
        let stages = pipeline.into_iter().map(|stage| table.raw_stage(&stage));
        let pipeline = stages.collect::<Result<_>>().and_then(|stages| {
            if table.tenant.is_none() {
                return Ok(stages);
            }
            let scope = rawdoc! { "$match": self.query(Document::new())?.filter };
            Ok([scope].into_iter().chain(table.guard_stages(stages, false)?).collect())
        });
        RawAggregate { table: self.0.table.clone(), options: table.options(), pipeline }
    }

    /// Stores a document.
    pub fn insert_one(&self, document: Document) -> RawWrite {
        self.insert_many([document])
    }

    /// Stores documents, and stops at the first that is refused.
    pub fn insert_many(&self, documents: impl IntoIterator<Item = Document>) -> RawWrite {
        self.write(
            documents
                .into_iter()
                .map(|document| self.owned(&document).map(Write::Insert))
                .collect(),
        )
    }

    /// Changes the first document that matches.
    pub fn update_one(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.update(filter, update.render(self), false)
    }

    /// Changes every document that matches.
    pub fn update_many(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.update(filter, update.render(self), true)
    }

    /// Replaces the first document that matches.
    pub fn replace_one(&self, filter: Document, document: Document) -> RawWrite {
        self.update(filter, self.owned(&document).map(Change::Replacement), false)
    }

    /// Removes the first document that matches.
    pub fn delete_one(&self, filter: Document) -> RawWrite {
        self.write(self.query(filter).map(|query| vec![Write::Delete { query, many: false }]))
    }

    /// Removes every document that matches.
    pub fn delete_many(&self, filter: Document) -> RawWrite {
        self.write(self.query(filter).map(|query| vec![Write::Delete { query, many: true }]))
    }

    /// Changes the first document that matches, and gives it as it is afterwards.
    pub fn find_one_and_update(&self, filter: Document, update: impl RawUpdate) -> RawFindOneAnd {
        self.find_one_and(filter, update.render(self).map(Some))
    }

    /// Replaces the first document that matches, and gives it as it is afterwards.
    pub fn find_one_and_replace(&self, filter: Document, document: Document) -> RawFindOneAnd {
        self.find_one_and(
            filter,
            self.owned(&document).map(|document| Some(Change::Replacement(document))),
        )
    }

    /// Removes the first document that matches, and gives it.
    pub fn find_one_and_delete(&self, filter: Document) -> RawFindOneAnd {
        self.find_one_and(filter, Ok(None))
    }

    /// Deletes the collection and its indexes. Within a tenant it is refused.
    pub async fn drop_collection(&self) -> Result<()> {
        if self.table().tenant.is_some() {
            return Err(Error::invalid("one tenant cannot drop the collection"));
        }
        self.table()
            .call(self.table().options())
            .outside()
            .run(&Operation::DropCollection)
            .await
            .map(drop)
    }

    fn query(&self, filter: Document) -> Result<Query> {
        self.table().query(&Filter::<()>::raw(filter).selection)
    }

    fn owned(&self, document: &Document) -> Result<RawDocumentBuf> {
        let document = from_document(document)?;
        self.table().check_owner(&document).map(|()| document)
    }

    fn update(&self, filter: Document, change: Result<Change>, many: bool) -> RawWrite {
        self.write(self.query(filter).and_then(|query| {
            Ok(vec![Write::Update { query, change: change?, upsert: false, many }])
        }))
    }

    fn write(&self, writes: Result<Vec<Write>>) -> RawWrite {
        RawWrite { table: self.0.table.clone(), options: self.table().options(), writes }
    }

    fn find_one_and(&self, filter: Document, change: Result<Option<Change>>) -> RawFindOneAnd {
        let write = self.query(filter).and_then(|query| {
            let change = change?;
            Ok(FindAndModify {
                query,
                return_after: change.is_some(),
                change,
                upsert: false,
                projection: None,
            })
        });
        RawFindOneAnd { table: self.0.table.clone(), options: self.table().options(), write }
    }
}

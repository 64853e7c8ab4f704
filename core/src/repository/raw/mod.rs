//! Untyped access, in MongoDB's own query language, on every backend.

mod actions;

use std::sync::Arc;

pub use actions::{RawAggregate, RawFindOneAnd, RawWrite};
use bson::{Bson, Document, rawdoc};

use super::{Count, Find, FindOne, Repository, find::Kind};
use crate::{
    backend::{Change, Operation, Query},
    database::Database,
    error::{Error, Result},
    model::Reader,
    query::{Edits, Filter},
    table::{Action, Reach, Returning, Statement, Table},
    value::raw::{self, from_document, to_document},
};

/// A collection without a type. Nothing here is checked by the compiler, no version or
/// timestamp is kept, and no hook runs. A repository's tenant and soft deletes still hold, and so does
/// the collection's validator.
#[derive(Debug, Clone)]
pub struct Raw(Repository<Document>);

impl<D> Repository<D> {
    /// The same collection, in MongoDB's own query language.
    pub fn raw(&self) -> Raw {
        Raw(Repository::new(self.table.without_hook()))
    }
}

impl Database {
    /// Any collection, in MongoDB's own query language.
    pub fn raw(&self, collection: &str) -> Raw {
        Raw(Repository::new(Table::new(self.clone(), collection.into(), Arc::default())))
    }
}

/// Update operators as a `Document`, or the stages of a pipeline update as a `Vec` of them.
pub trait RawUpdate {
    #[doc(hidden)]
    fn render(&self) -> Result<Change>;
}

impl RawUpdate for Document {
    fn render(&self) -> Result<Change> {
        if self.is_empty() {
            return Err(Error::invalid("this update has no operator"));
        }
        let update = from_document(self)?;
        Edits::default().add_raw(&update)?;
        Ok(Change::Operators { update, array_filters: Vec::new() })
    }
}

impl RawUpdate for Vec<Document> {
    fn render(&self) -> Result<Change> {
        if self.is_empty() {
            return Err(Error::invalid("this update has no stage"));
        }
        self.iter().map(from_document).collect::<Result<_>>().map(Change::Pipeline)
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
            if !table.is_confined() {
                return Ok(stages);
            }
            table.confine_stages(stages)
        });
        RawAggregate { table: self.0.table.clone(), options: table.options(), pipeline }
    }

    /// Stores a document.
    pub fn insert_one(&self, document: Document) -> RawWrite {
        self.insert_many([document])
    }

    /// Stores documents, and stops at the first that is refused.
    pub fn insert_many(&self, documents: impl IntoIterator<Item = Document>) -> RawWrite {
        let insert = |document| {
            statement(Document::new(), from_document(&document).map(Action::Insert), Reach::One)
        };
        self.write(documents.into_iter().map(insert).collect())
    }

    /// Changes the first document that matches.
    pub fn update_one(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.write(vec![statement(filter, update.render().map(Action::Raw), Reach::One)])
    }

    /// Changes every document that matches.
    pub fn update_many(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.write(vec![statement(filter, update.render().map(Action::Raw), Reach::Many)])
    }

    /// Replaces the first document that matches.
    pub fn replace_one(&self, filter: Document, document: Document) -> RawWrite {
        self.write(vec![statement(filter, replacement(&document), Reach::One)])
    }

    /// Removes the first document that matches.
    pub fn delete_one(&self, filter: Document) -> RawWrite {
        self.write(vec![statement(filter, Ok(Action::Delete), Reach::One)])
    }

    /// Removes every document that matches.
    pub fn delete_many(&self, filter: Document) -> RawWrite {
        self.write(vec![statement(filter, Ok(Action::Delete), Reach::Many)])
    }

    /// Changes the first document that matches, and gives it as it is afterwards.
    pub fn find_one_and_update(&self, filter: Document, update: impl RawUpdate) -> RawFindOneAnd {
        self.find_one_and(filter, update.render().map(Action::Raw))
    }

    /// Replaces the first document that matches, and gives it as it is afterwards.
    pub fn find_one_and_replace(&self, filter: Document, document: Document) -> RawFindOneAnd {
        self.find_one_and(filter, replacement(&document))
    }

    /// Removes the first document that matches, and gives it.
    pub fn find_one_and_delete(&self, filter: Document) -> RawFindOneAnd {
        self.find_one_and(filter, Ok(Action::Delete))
    }

    /// Deletes the collection and its indexes. Within a tenant it is refused.
    pub async fn drop_collection(&self) -> Result<()> {
        if self.table().tenant.is_some() {
            return Err(Error::invalid("one tenant cannot drop the collection"));
        }
        self.table().call(self.table().options()).alter(&Operation::DropCollection).await
    }

    fn query(&self, filter: Document) -> Result<Query> {
        self.table().query(&Filter::<()>::raw(filter).selection)
    }

    fn write(&self, writes: Vec<Statement>) -> RawWrite {
        RawWrite {
            table: self.0.table.clone(),
            options: self.table().options(),
            writes,
            upsert: false,
        }
    }

    fn find_one_and(&self, filter: Document, action: Result<Action>) -> RawFindOneAnd {
        let mut write = Box::new(statement(filter, action, Reach::One));
        write.returning = Some(Returning::default());
        RawFindOneAnd { table: self.0.table.clone(), options: self.table().options(), write }
    }
}

fn statement(filter: Document, action: Result<Action>, reach: Reach) -> Statement {
    let mut write = Statement::new(
        Filter::<()>::raw(filter).selection,
        action.unwrap_or_else(Action::Invalid),
        reach,
    );
    write.is_raw = true;
    write
}

fn replacement(document: &Document) -> Result<Action> {
    from_document(document).map(|document| Action::Raw(Change::Replacement(document)))
}

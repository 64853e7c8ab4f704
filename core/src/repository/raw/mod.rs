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

/// A collection without a type, for what the typed methods cannot say. It takes MongoDB's own query
/// language, and works on every backend.
///
/// The compiler checks nothing here. Versions and timestamps are not updated, and no hook runs. The
/// collection's validator still applies. If it came from [`Repository::raw`], so do that
/// repository's tenant and soft deletes. Never build its filters or updates from users' input.
///
/// The examples use the data in [`sample`](crate::sample).
///
/// # Errors
/// Each call can fail with [the errors of any call](crate::Repository#errors). A write can also
/// fail with `DuplicateKey` or `Invariant`, and that document then stays as it was. A write to
/// several documents stops there, and the earlier ones stay written.
#[derive(Debug, Clone)]
pub struct Raw(Repository<Document>);

impl<D> Repository<D> {
    /// The same collection, in MongoDB's own query language. Its tenant and its soft deletes still
    /// apply.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.raw().count(doc! { "age": { "$mod": [2, 0] } }).await?, 2);
    /// # });
    /// ```
    pub fn raw(&self) -> Raw {
        Raw(Repository::new(self.table.without_hook()))
    }
}

impl Database {
    /// Any collection, in MongoDB's own query language. It knows nothing of tenants or soft
    /// deletes.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// db.raw("events").insert_one(doc! { "kind": "login" }).await?;
    /// assert_eq!(db.raw("events").count(doc! {}).await?, 1);
    /// # });
    /// ```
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

    /// Reads the documents that match. Awaiting gives a `Vec<Document>`, or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let minors = users.raw().find(doc! { "age": { "$lt": 18 } }).await?;
    /// assert_eq!(minors[0].get_str("name")?, "Bo");
    /// # });
    /// ```
    pub fn find(&self, filter: Document) -> Find<Document, Document> {
        let reader = Reader { projection: None, decode: to_document };
        Find { kind: Kind::Raw, ..self.0.reading(Filter::<()>::raw(filter).selection, reader) }
    }

    /// Reads the first document that matches. Awaiting gives an `Option<Document>`, or [an
    /// error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let found = users.raw().find_one(doc! { "address.city": "Paris" }).await?;
    /// assert_eq!(found.unwrap().get_str("name")?, "Bo");
    /// # });
    /// ```
    pub fn find_one(&self, filter: Document) -> FindOne<Document, Document> {
        FindOne { find: self.find(filter) }
    }

    /// Counts the documents that match. Awaiting gives a `u64`, or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.raw().count(doc! { "tags": "rust" }).await?, 2);
    /// # });
    /// ```
    pub fn count(&self, filter: Document) -> Count {
        self.0.count(Filter::raw(filter))
    }

    /// Finds the different values at a path, by MongoDB's `distinct` command. Awaiting gives a
    /// `Vec<Bson>`, or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let cities = users.raw().distinct("address.city", doc! {}).await?;
    /// assert_eq!(cities, ["London".into(), "Paris".into()]);
    /// # });
    /// ```
    pub async fn distinct(&self, path: &str, filter: Document) -> Result<Vec<Bson>> {
        let distinct = Operation::Distinct { path: path.to_owned(), query: self.query(filter)? };
        let values =
            self.table().call(self.table().options()).run(&distinct).await?.into_values()?;
        let values = to_document(&rawdoc! { "all": raw::array(values) })?;
        Ok(values.get_array("all").cloned().unwrap_or_default())
    }

    /// Runs a pipeline. Awaiting gives a `Vec<Document>`, or [an error](Raw#errors).
    ///
    /// Within a tenant, a stage that reaches other documents, such as `$lookup`, fails with
    /// `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let oldest = doc! { "$group": { "_id": null, "age": { "$max": "$age" } } };
    /// assert_eq!(users.raw().aggregate([oldest]).await?, [doc! { "_id": null, "age": 52 }]);
    /// # });
    /// ```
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

    /// Stores a document. Awaiting gives a [`WriteReport`](crate::backend::WriteReport), or [an
    /// error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// assert_eq!(db.raw("events").insert_one(doc! { "kind": "login" }).await?.inserted, 1);
    /// # });
    /// ```
    pub fn insert_one(&self, document: Document) -> RawWrite {
        self.insert_many([document])
    }

    /// Stores documents, and stops at the first that is refused. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// let events = [doc! { "kind": "login" }, doc! { "kind": "logout" }];
    /// assert_eq!(db.raw("events").insert_many(events).await?.inserted, 2);
    /// # });
    /// ```
    pub fn insert_many(&self, documents: impl IntoIterator<Item = Document>) -> RawWrite {
        let insert = |document| {
            statement(Document::new(), from_document(&document).map(Action::Insert), Reach::One)
        };
        self.write(documents.into_iter().map(insert).collect())
    }

    /// Changes the first document that matches. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let birthday = doc! { "$inc": { "age": 1 } };
    /// assert_eq!(users.raw().update_one(doc! { "name": "Bo" }, birthday).await?.modified, 1);
    /// # });
    /// ```
    pub fn update_one(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.write(vec![statement(filter, update.render().map(Action::Raw), Reach::One)])
    }

    /// Changes every document that matches. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // A `Vec` of stages is a pipeline update.
    /// let pipeline = vec![doc! { "$set": { "nickname": "$name" } }];
    /// assert_eq!(users.raw().update_many(doc! {}, pipeline).await?.modified, 3);
    /// # });
    /// ```
    pub fn update_many(&self, filter: Document, update: impl RawUpdate) -> RawWrite {
        self.write(vec![statement(filter, update.render().map(Action::Raw), Reach::Many)])
    }

    /// Replaces the first document that matches. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// let flags = db.raw("flags");
    /// flags.insert_one(doc! { "_id": "beta", "on": false }).await?;
    /// let report = flags.replace_one(doc! { "_id": "beta" }, doc! { "on": true }).await?;
    /// assert_eq!(report.modified, 1);
    /// # });
    /// ```
    pub fn replace_one(&self, filter: Document, document: Document) -> RawWrite {
        self.write(vec![statement(filter, replacement(&document), Reach::One)])
    }

    /// Removes the first document that matches. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// assert_eq!(users.raw().delete_one(doc! { "name": "Bo" }).await?.deleted, 1);
    /// # });
    /// ```
    pub fn delete_one(&self, filter: Document) -> RawWrite {
        self.write(vec![statement(filter, Ok(Action::Delete), Reach::One)])
    }

    /// Removes every document that matches. Awaiting gives a
    /// [`WriteReport`](crate::backend::WriteReport), or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada and Cy live in London, and Bo lives in Paris.
    /// assert_eq!(users.raw().delete_many(doc! { "address.city": "London" }).await?.deleted, 2);
    /// # });
    /// ```
    pub fn delete_many(&self, filter: Document) -> RawWrite {
        self.write(vec![statement(filter, Ok(Action::Delete), Reach::Many)])
    }

    /// Changes the first document that matches. Awaiting gives an `Option` of it as it is after the
    /// change, or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let birthday = doc! { "$inc": { "age": 1 } };
    /// let bo = users.raw().find_one_and_update(doc! { "age": 17 }, birthday).await?;
    /// assert_eq!(bo.unwrap().get_i32("age")?, 18);
    /// # });
    /// ```
    pub fn find_one_and_update(&self, filter: Document, update: impl RawUpdate) -> RawFindOneAnd {
        self.find_one_and(filter, update.render().map(Action::Raw))
    }

    /// Replaces the first document that matches. Awaiting gives an `Option` of it as it is after
    /// the change, or [an error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// let flags = db.raw("flags");
    /// flags.insert_one(doc! { "_id": "beta", "on": false }).await?;
    /// let flag = flags.find_one_and_replace(doc! { "_id": "beta" }, doc! { "on": true }).await?;
    /// assert_eq!(flag, Some(doc! { "_id": "beta", "on": true }));
    /// # });
    /// ```
    pub fn find_one_and_replace(&self, filter: Document, document: Document) -> RawFindOneAnd {
        self.find_one_and(filter, replacement(&document))
    }

    /// Removes the first document that matches. Awaiting gives an `Option` of it, or [an
    /// error](Raw#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let removed = users.raw().find_one_and_delete(doc! { "age": 17 }).await?;
    /// assert_eq!(removed.unwrap().get_str("name")?, "Bo");
    /// # });
    /// ```
    pub fn find_one_and_delete(&self, filter: Document) -> RawFindOneAnd {
        self.find_one_and(filter, Ok(Action::Delete))
    }

    /// Deletes the collection and its indexes. Within a tenant it fails with `InvalidInput`, and
    /// deletes nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// users.raw().drop_collection().await?;
    /// assert_eq!(users.count(Filter::all()).await?, 0);
    /// # });
    /// ```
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

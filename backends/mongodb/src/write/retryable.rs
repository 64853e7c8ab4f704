//! Writes through the driver's methods, which resend them at most once and never apply them twice.
//!
//! A function here gives `None`, having sent nothing, if the driver cannot express the write exactly.

use std::borrow::Cow;

use atomdoc_core::{
    Result,
    backend::{Change, FindAndModify, Query, Write, WriteReport},
};
use bson::{Bson, Document, RawBson, RawDocument, RawDocumentBuf};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use mongodb::{
    error::{ErrorKind as DriverKind, PartialBulkWriteResult, WriteFailure},
    options::{
        DeleteOneModel, DeleteOptions, FindOneAndDeleteOptions, FindOneAndReplaceOptions,
        FindOneAndUpdateOptions, InsertOneModel, ReplaceOneModel, ReplaceOptions, ReturnDocument,
        UpdateModifications, UpdateOneModel, UpdateOptions, WriteModel,
    },
    results::{UpdateResult, VerboseBulkWriteResult},
};

use super::check::with_id;
use crate::{
    call::Call,
    convert::{self, optional},
    errors::Effect,
};

/// A query in the driver's types. Its methods and its bulk models differ in the collation's type.
struct Target<C> {
    filter: Document,
    sort: Option<Document>,
    collation: Option<C>,
}

fn target<C>(query: &Query, collation: fn(&RawDocument) -> Option<C>) -> Option<Target<C>> {
    Some(Target {
        filter: convert::document(&query.filter)?,
        sort: optional(&query.sort, convert::document)?,
        collation: optional(&query.collation, collation)?,
    })
}

/// A change in the driver's types.
enum Edit<'a> {
    Update(UpdateModifications, Option<Vec<Document>>),
    Replace(&'a RawDocumentBuf),
}

fn edit(change: &Change) -> Option<Edit<'_>> {
    Some(match change {
        Change::Operators { update, array_filters } => {
            let filters = Some(convert::documents(array_filters)?).filter(|all| !all.is_empty());
            Edit::Update(convert::document(update)?.into(), filters)
        }
        Change::Pipeline(stages) => Edit::Update(convert::documents(stages)?.into(), None),
        Change::Replacement(document) => Edit::Replace(document),
    })
}

/// Inserts checked documents that have an `_id` and fit one command.
pub async fn insert(
    call: Call<'_>,
    documents: &[Cow<'_, RawDocument>],
    ordered: bool,
) -> Result<WriteReport> {
    let (collection, count) = (call.writable_collection()?, documents.len());
    let collection = collection.clone_with_type::<&RawDocument>();
    let documents = documents.iter().map(|document| &**document);
    let mut report = WriteReport::default();
    if let (Err(error), sent) =
        call.attempt(collection.insert_many(documents).ordered(ordered)).await
    {
        match *error.kind {
            DriverKind::InsertMany(batch) if batch.write_concern_error.is_none() => {
                for refusal in batch.write_errors.into_iter().flatten() {
                    report.errors.push((refusal.index, call.refused(refusal.into(), sent)?));
                }
            }
            _ => return Err(call.failed(error, Effect::Write(sent))),
        }
    }
    report.errors.sort_by_key(|(position, _)| *position);
    report.inserted = match report.errors.first() {
        Some((first, _)) if ordered => *first,
        _ => count - report.errors.len(),
    } as u64;
    Ok(report)
}

type Sending<T> = BoxFuture<'static, mongodb::error::Result<T>>;

/// An update, a replacement or a delete of one document.
pub async fn write_one(call: Call<'_>, write: &Write) -> Option<Result<WriteReport>> {
    let collection = call.writable_collection().ok()?;
    let sending: Sending<WriteReport> = match write {
        Write::Update { query, change, upsert, many: false } => {
            let Target { filter, sort, collation } = target(query, convert::collation)?;
            match edit(change)? {
                Edit::Update(update, filters) => {
                    let options = UpdateOptions::builder().upsert(*upsert).array_filters(filters);
                    let options = options.sort(sort).collation(collation).build();
                    async move { collection.update_one(filter, update).with_options(options).await }
                        .map_ok(updated)
                        .boxed()
                }
                Edit::Replace(document) => {
                    let options = ReplaceOptions::builder().upsert(*upsert);
                    let options = options.sort(sort).collation(collation).build();
                    let new = document.clone();
                    async move { collection.replace_one(filter, new).with_options(options).await }
                        .map_ok(updated)
                        .boxed()
                }
            }
        }
        Write::Delete { query, many: false } => {
            let Target { filter, collation, .. } = target(query, convert::collation)?;
            let options = DeleteOptions::builder().collation(collation).build();
            async move { collection.delete_one(filter).with_options(options).await }
                .map_ok(|result| deleted(result.deleted_count))
                .boxed()
        }
        _ => return None,
    };
    let (outcome, sent) = call.attempt(sending).await;
    Some(outcome.or_else(|error| match *error.kind {
        DriverKind::Write(WriteFailure::WriteError(refusal)) => {
            call.refused(refusal, sent).map(refused)
        }
        _ => Err(call.failed(error, Effect::Write(sent))),
    }))
}

fn updated(result: UpdateResult) -> WriteReport {
    match result.upserted_id {
        // Not `matched_count`, which a bulk write sets for an upsert too.
        Some(id) => {
            let id = RawBson::try_from(id).unwrap_or(RawBson::Null);
            WriteReport { upserted: vec![(0, id)], ..WriteReport::default() }
        }
        None => WriteReport {
            matched: result.matched_count,
            modified: result.modified_count,
            ..WriteReport::default()
        },
    }
}

fn deleted(deleted: u64) -> WriteReport {
    WriteReport { deleted, ..WriteReport::default() }
}

pub fn refused(error: atomdoc_core::Error) -> WriteReport {
    WriteReport { errors: vec![(0, error)], ..WriteReport::default() }
}

pub async fn find_and_modify(
    call: Call<'_>,
    modify: &FindAndModify,
) -> Option<Result<Option<RawDocumentBuf>>> {
    let collection = call.writable_collection().ok()?;
    let Target { filter, sort, collation } = target(&modify.query, convert::collation)?;
    let projection = optional(&modify.projection, convert::document)?;
    let returned = if modify.return_after { ReturnDocument::After } else { ReturnDocument::Before };
    // The three option types have these fields in common, but no trait.
    macro_rules! options {
        ($type:ty) => {
            <$type>::builder()
                .sort(sort)
                .collation(collation)
                .projection(projection)
                .max_time(call.max_time())
        };
    }
    let sending: Sending<_> = match modify.change.as_ref().map(edit) {
        Some(Some(Edit::Update(update, filters))) => {
            let options = options!(FindOneAndUpdateOptions).array_filters(filters);
            let options = options.upsert(modify.upsert).return_document(returned).build();
            async move { collection.find_one_and_update(filter, update).with_options(options).await }
                .boxed()
        }
        Some(Some(Edit::Replace(document))) => {
            let options = options!(FindOneAndReplaceOptions);
            let options = options.upsert(modify.upsert).return_document(returned).build();
            let new = document.clone();
            async move { collection.find_one_and_replace(filter, new).with_options(options).await }
                .boxed()
        }
        None if !modify.upsert => {
            let options = options!(FindOneAndDeleteOptions).build();
            async move { collection.find_one_and_delete(filter).with_options(options).await }
                .boxed()
        }
        _ => return None,
    };
    let (outcome, sent) = call.attempt(sending).await;
    Some(outcome.map_err(|error| call.failed(error, Effect::Write(sent))))
}

pub fn models(call: Call<'_>, batch: &[Write]) -> Option<Vec<WriteModel>> {
    batch.iter().map(|write| model(call, write)).collect()
}

/// A checked write to one document, as a part of a `bulkWrite` command.
fn model(call: Call<'_>, write: &Write) -> Option<WriteModel> {
    let namespace = mongodb::Namespace::new(call.database().name(), call.collection);
    macro_rules! model {
        ($type:ty, $target:ident) => {
            <$type>::builder()
                .namespace(namespace)
                .filter($target.filter)
                .collation($target.collation)
        };
    }
    let (target, change, upsert) = match write {
        Write::Insert(document) => {
            let model = InsertOneModel::builder().namespace(namespace);
            return Some(model.document(convert::document(&with_id(document))?).build().into());
        }
        Write::Delete { query, many: false } => {
            let target = target(query, convert::document)?;
            return Some(model!(DeleteOneModel, target).build().into());
        }
        Write::Update { query, change, upsert, many: false } => {
            (target(query, convert::document)?, change, upsert)
        }
        _ => return None,
    };
    let sort = target.sort;
    Some(match edit(change)? {
        Edit::Update(update, filters) => {
            let filters =
                filters.map(|filters| Vec::from_iter(filters.into_iter().map(Bson::from)));
            let model = model!(UpdateOneModel, target).update(update).array_filters(filters);
            model.upsert(*upsert).sort(sort).build().into()
        }
        Edit::Replace(document) => {
            let model = model!(ReplaceOneModel, target).replacement(convert::document(document)?);
            model.upsert(*upsert).sort(sort).build().into()
        }
    })
}

/// Sends one `bulkWrite` command, and reports on each write apart.
pub async fn bulk_write(
    call: Call<'_>,
    models: Vec<WriteModel>,
    ordered: bool,
) -> Result<Vec<WriteReport>> {
    let mut reports = vec![WriteReport::default(); models.len()];
    let bulk = call.driver.unwrap_or(call.client().driver()).bulk_write(models).ordered(ordered);
    let bulk = bulk.write_concern(call.write_concern()?).verbose_results();
    let (outcome, sent) = call.attempt(bulk).await;
    let results = match outcome {
        Ok(results) => results,
        Err(error) => {
            // A source is the error that cut the reading of the results short.
            let is_whole = std::error::Error::source(&error).is_none();
            match *error.kind {
                DriverKind::BulkWrite(batch)
                    if is_whole && batch.write_concern_errors.is_empty() =>
                {
                    for (position, refusal) in batch.write_errors {
                        reports[position] = refused(call.refused(refusal, sent)?);
                    }
                    match batch.partial_result {
                        Some(PartialBulkWriteResult::Verbose(results)) => results,
                        _ => VerboseBulkWriteResult::default(),
                    }
                }
                _ => return Err(call.failed(error, Effect::Write(sent))),
            }
        }
    };
    for position in results.insert_results.into_keys() {
        reports[position].inserted = 1;
    }
    for (position, result) in results.update_results {
        reports[position] = updated(result);
    }
    for (position, result) in results.delete_results {
        reports[position] = deleted(result.deleted_count);
    }
    Ok(reports)
}

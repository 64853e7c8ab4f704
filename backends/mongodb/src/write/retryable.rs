//! Writes through the driver's methods, which resend them at most once and never apply them twice.
//!
//! A function here gives `None`, having sent nothing, if the driver cannot express the write exactly.

use atomdoc_core::{
    Result,
    backend::{Change, FindAndModify, Query, Write, WriteReport},
};
use bson::{Bson, Document, RawBson, RawDocument, RawDocumentBuf};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use mongodb::{
    error::{ErrorKind as DriverKind, PartialBulkWriteResult, WriteFailure},
    options::{
        DeleteManyModel, DeleteOneModel, DeleteOptions, FindOneAndDeleteOptions,
        FindOneAndReplaceOptions, FindOneAndUpdateOptions, InsertOneModel, ReplaceOneModel,
        ReplaceOptions, ReturnDocument, UpdateManyModel, UpdateModifications, UpdateOneModel,
        UpdateOptions, WriteModel,
    },
    results::{UpdateResult, VerboseBulkWriteResult},
};

use super::check::with_id;
use crate::{
    call::Call,
    convert::{self, optional},
    errors::{Failure, attempt},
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
    documents: Vec<RawDocumentBuf>,
    ordered: bool,
) -> Result<WriteReport> {
    let (collection, count) = (call.writable_collection()?, documents.len());
    let sent = attempt(async move { collection.insert_many(documents).ordered(ordered).await });
    let mut report = WriteReport::default();
    if let Err(Failure { error, effect }) = sent.await {
        match *error.kind {
            DriverKind::InsertMany(batch) if batch.write_concern_error.is_none() => {
                for refusal in batch.write_errors.into_iter().flatten() {
                    report.errors.push((refusal.index, call.refused(refusal.into())?));
                }
            }
            _ => return Err(call.failed(error, effect)),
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
    Some(attempt(sending).await.or_else(|Failure { error, effect }| match *error.kind {
        DriverKind::Write(WriteFailure::WriteError(refusal)) => call.refused(refusal).map(refused),
        _ => Err(call.failed(error, effect)),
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
    Some(attempt(sending).await.map_err(|Failure { error, effect }| call.failed(error, effect)))
}

pub fn models(call: Call<'_>, batch: &[Write]) -> Option<Vec<WriteModel>> {
    batch.iter().map(|write| model(call, write)).collect()
}

/// A checked write as a part of a `bulkWrite` command.
pub fn model(call: Call<'_>, write: &Write) -> Option<WriteModel> {
    let namespace = mongodb::Namespace::new(call.database().name(), call.collection);
    macro_rules! model {
        ($type:ty, $target:ident) => {
            <$type>::builder()
                .namespace(namespace)
                .filter($target.filter)
                .collation($target.collation)
        };
    }
    let (target, change, upsert, many) = match write {
        Write::Insert(document) => {
            let model = InsertOneModel::builder().namespace(namespace);
            return Some(model.document(convert::document(&with_id(document))?).build().into());
        }
        Write::Delete { query, many } => {
            let target = target(query, convert::document)?;
            return Some(match many {
                true => model!(DeleteManyModel, target).build().into(),
                false => model!(DeleteOneModel, target).build().into(),
            });
        }
        Write::Update { query, change, upsert, many } => {
            (target(query, convert::document)?, change, upsert, many)
        }
    };
    let sort = target.sort;
    let array = |filters: Option<Vec<Document>>| {
        filters.map(|filters| filters.into_iter().map(Bson::from).collect::<Vec<_>>())
    };
    Some(match (edit(change)?, many) {
        (Edit::Update(update, filters), false) => {
            let model = model!(UpdateOneModel, target).update(update).array_filters(array(filters));
            model.upsert(*upsert).sort(sort).build().into()
        }
        (Edit::Update(update, filters), true) if sort.is_none() => {
            let model =
                model!(UpdateManyModel, target).update(update).array_filters(array(filters));
            model.upsert(*upsert).build().into()
        }
        (Edit::Replace(document), false) => {
            let model = model!(ReplaceOneModel, target).replacement(convert::document(document)?);
            model.upsert(*upsert).sort(sort).build().into()
        }
        _ => return None,
    })
}

/// Sends one `bulkWrite` command, which needs MongoDB 8.0, and reports on each write apart.
pub async fn bulk_write(
    call: Call<'_>,
    models: Vec<WriteModel>,
    ordered: bool,
) -> Result<Vec<WriteReport>> {
    let mut reports = vec![WriteReport::default(); models.len()];
    let (client, concern) = (call.client().driver().clone(), call.write_concern()?);
    let sent = attempt(async move {
        client.bulk_write(models).ordered(ordered).write_concern(concern).verbose_results().await
    });
    let results = match sent.await {
        Ok(results) => results,
        Err(Failure { error, effect }) => {
            // A source is the error that cut the reading of the results short.
            let is_whole = std::error::Error::source(&error).is_none();
            match *error.kind {
                DriverKind::BulkWrite(batch)
                    if is_whole && batch.write_concern_errors.is_empty() =>
                {
                    for (position, refusal) in batch.write_errors {
                        reports[position] = refused(call.refused(refusal)?);
                    }
                    match batch.partial_result {
                        Some(PartialBulkWriteResult::Verbose(results)) => results,
                        _ => VerboseBulkWriteResult::default(),
                    }
                }
                _ => return Err(call.failed(error, effect)),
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

/// The report of a batch, from those of its writes.
pub fn total(reports: Vec<WriteReport>) -> WriteReport {
    let mut total = WriteReport::default();
    reports.into_iter().enumerate().for_each(|(position, report)| total.absorb(report, position));
    total
}

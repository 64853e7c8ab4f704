//! Which databases and collections there are, and how large they are.
//!
//! A size is that of the documents' BSON. The engine does not measure its indexes.

use atomdoc_core::{
    Error, Result,
    backend::{CollectionKind, Cursor, Description, Operation},
};
use atomdoc_memory::Stages;
use bson::{RawArrayBuf, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::{collections, indexes};
use crate::{
    arguments::Arguments,
    call::{Call, count},
    cursors::Terms,
};

pub async fn collections(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (filter, terms) =
        (arguments.or_default::<RawDocumentBuf>("filter")?, Terms::parse(&mut arguments)?);
    let is_name_only: bool = arguments.or_default("nameOnly")?;
    arguments.ignore(&["authorizedCollections"]);
    arguments.finish()?;

    let mut entries = Vec::new();
    let names = call.run(&Operation::ListCollections).await?.into_names()?;
    let wanted = filter.get_str("name").ok();
    for name in names.iter().filter(|name| wanted.is_none_or(|wanted| wanted == *name)) {
        let Some(stored) = call.on(call.database, name).describe().await? else { continue };
        let kind = &stored.settings.kind;
        let is_series = matches!(kind, CollectionKind::TimeSeries { .. });
        let mut entry = rawdoc! { "name": name.as_str(), "type": if is_series { "timeseries" } else { "collection" } };
        if !is_name_only {
            entry.append(cstr!("options"), collections::options(&stored));
            entry.append(cstr!("info"), rawdoc! { "readOnly": false });
            if let Some(index) =
                stored.indexes.first().filter(|_| !is_series && *kind != CollectionKind::Clustered)
            {
                entry.append(cstr!("idIndex"), indexes::spec(index));
            }
        }
        entries.push(entry);
    }
    let entries = Cursor::from(matching(call, filter, entries)?);
    call.service.cursors.open(call.on(call.database, "$cmd.listCollections"), entries, terms).await
}

pub async fn databases(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (filter, is_name_only) =
        (arguments.or_default("filter")?, arguments.or_default::<bool>("nameOnly")?);
    arguments.ignore(&["authorizedDatabases"]);
    arguments.finish()?;

    let mut entries = Vec::new();
    for name in call.run(&Operation::ListDatabases).await?.into_names()? {
        let mut entry = rawdoc! { "name": name.as_str() };
        if !is_name_only {
            let size = Size::of_database(call.on(&*call.service.database(&name)?, "")).await?;
            entry.append(cstr!("sizeOnDisk"), size.bytes);
            entry.append(cstr!("empty"), false);
        }
        entries.push(entry);
    }
    let entries = matching(call, filter, entries)?;
    let total: i64 = entries.iter().filter_map(|it| it.get_i64("sizeOnDisk").ok()).sum();
    let mut reply = rawdoc! { "databases": RawArrayBuf::from_iter(entries) };
    if !is_name_only {
        reply.append(cstr!("totalSize"), total);
        reply.append(cstr!("totalSizeMb"), total >> 20);
    }
    Ok(reply)
}

fn matching(
    call: Call<'_>,
    filter: RawDocumentBuf,
    entries: Vec<RawDocumentBuf>,
) -> Result<Vec<RawDocumentBuf>> {
    Stages::parse(&[rawdoc! { "$match": filter }], None, call.now())?.run(entries)
}

pub async fn database_stats(
    call: Call<'_>,
    mut arguments: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    arguments.ignore(&["freeStorage"]);
    let (scale, size) = (scale(arguments)?, Size::of_database(call).await?);
    let scaled = size.bytes as f64 / scale as f64;
    Ok(rawdoc! {
        "db": call.database.name(),
        "collections": size.collections,
        "views": 0_i64,
        "objects": size.documents,
        "avgObjSize": size.bytes as f64 / size.documents.max(1) as f64,
        "dataSize": scaled,
        "storageSize": scaled,
        "totalSize": scaled,
        "indexes": size.indexes,
        "indexSize": 0.0,
        "scaleFactor": scale,
    })
}

pub async fn collection_stats(call: Call<'_>, arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (scale, stored) = (scale(arguments)?, call.describe().await?.unwrap_or_default());
    let size = Size::of_collection(call, &stored).await?;
    Ok(rawdoc! {
        "ns": call.namespace(),
        "count": count(size.documents),
        "avgObjSize": count(size.bytes / size.documents.max(1)),
        "size": count(size.bytes / scale),
        "storageSize": count(size.bytes / scale),
        "totalSize": count(size.bytes / scale),
        "capped": matches!(stored.settings.kind, CollectionKind::Capped { .. }),
        "nindexes": count(size.indexes),
        "totalIndexSize": 0,
        "indexSizes": {},
        "scaleFactor": count(scale),
    })
}

/// The one document of `$collStats`.
pub async fn stats_stage(call: Call<'_>, options: &RawDocument) -> Result<RawDocumentBuf> {
    let mut options = Arguments::of(options)?;
    let (storage, counts) = (options.get("storageStats")?, options.get::<&RawDocument>("count")?);
    options.finish()?;
    call.existing().await?;
    let stats =
        collection_stats(call, Arguments::of(storage.unwrap_or(&RawDocumentBuf::new()))?).await?;
    let host = call.service.address.to_string();
    let mut result = rawdoc! { "ns": call.namespace(), "host": host, "localTime": call.now() };
    if let (Some(_), Ok(Some(documents))) = (counts, stats.get("count")) {
        result.append(cstr!("count"), documents);
    }
    storage.iter().for_each(|_| result.append(cstr!("storageStats"), &stats));
    Ok(result)
}

/// Reads the unit of sizes, and refuses any option that is left.
fn scale(mut arguments: Arguments<'_>) -> Result<i64> {
    let scale @ 1.. = arguments.get("scale")?.unwrap_or(1_i64) else {
        return Err(Error::server(2, "`scale` must be at least 1"));
    };
    arguments.finish().map(|()| scale)
}

#[derive(Default)]
struct Size {
    collections: i64,
    indexes: i64,
    documents: i64,
    bytes: i64,
}

impl Size {
    async fn of_collection(call: Call<'_>, stored: &Description) -> Result<Self> {
        let sums = rawdoc! { "_id": 1, "documents": { "$sum": 1 }, "bytes": { "$sum": { "$bsonSize": "$$ROOT" } } };
        let summing =
            Operation::Aggregate { pipeline: vec![rawdoc! { "$group": sums }], collation: None };
        let sums = call.run(&summing).await?.into_documents()?.first.pop().unwrap_or_default();
        let mut sums = Arguments::of(&sums)?;
        let (documents, bytes) = (sums.or_default("documents")?, sums.or_default("bytes")?);
        Ok(Self { collections: 1, indexes: stored.indexes.len() as i64, documents, bytes })
    }

    async fn of_database(call: Call<'_>) -> Result<Self> {
        let mut total = Self::default();
        for name in call.run(&Operation::ListCollections).await?.into_names()? {
            let call = call.on(call.database, &name);
            let size =
                Self::of_collection(call, &call.describe().await?.unwrap_or_default()).await?;
            total.collections += size.collections;
            total.indexes += size.indexes;
            total.documents += size.documents;
            total.bytes += size.bytes;
        }
        Ok(total)
    }
}

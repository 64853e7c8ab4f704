//! Collections and their indexes.

use std::time::Duration;

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{CollectionKind, Description, Index, Settings},
};
use bson::{RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use crate::{
    call::Call,
    command::{append_some, command, documents, field, long, number},
    errors::{Effect, NOT_IN_STABLE_API, malformed_reply},
    read,
};

const BAD_VALUE: i32 = 2;
const NAMESPACE_NOT_FOUND: i32 = 26;
const INDEX_NOT_FOUND: i32 = 27;
const INVALID_OPTIONS: i32 = 72;

/// A view has no indexes. A default collation shows as the collation of `_id_`.
pub async fn describe(call: Call<'_>) -> Result<Option<Description>> {
    let collections =
        list(call, rawdoc! { "listCollections": 1, "filter": { "name": call.collection } }).await?;
    let Some(collection) = collections.first() else { return Ok(None) };
    if collection.get_str("type").is_ok_and(|kind| kind == "view") {
        return Ok(Some(Description::default()));
    }
    let built = match built_indexes(call).await {
        Err(error) if error.code() == Some(NAMESPACE_NOT_FOUND) => return Ok(None),
        built => built?,
    };
    let options = collection.get_document("options").ok();
    let images = options.and_then(|options| part(options, "changeStreamPreAndPostImages"));
    let validator = options.and_then(|options| part(options, "validator"));
    let validator = validator.filter(|validator| !validator.is_empty());
    let is_enforced = options.is_some_and(enforces_validator);
    let settings = Settings {
        validator: validator.clone().filter(|_| is_enforced),
        change_images: images.is_some_and(|images| flag(&images, "enabled")),
        shard_key: shard_key(call).await?,
        kind: options.map(kind).unwrap_or_default(),
        ..Settings::default()
    };
    let indexes = built.iter().map(|index| stored_index(index)).collect();
    let mut description = Description::new(indexes, settings);
    description.lax_validator = validator.filter(|_| !is_enforced);
    let deployment = call.deployment().await?;
    description.needs_shard_key = deployment.needs_shard_key();
    description.has_no_shards = !deployment.is_sharded;
    description.null_matches_undefined = deployment.null_matches_undefined();
    Ok(Some(description))
}

pub async fn collections(call: Call<'_>) -> Result<Vec<String>> {
    let command = rawdoc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true };
    let mut names = sorted_names(list(call, command).await?.iter().map(|it| &**it));
    names.retain(|name| !name.starts_with("system."));
    Ok(names)
}

pub async fn databases(call: Call<'_>) -> Result<Vec<String>> {
    let command = rawdoc! { "listDatabases": 1, "nameOnly": true };
    let reply = read::retrying(call, command, |command| call.send("admin", command, None)).await?;
    Ok(sorted_names(documents(reply.get_array("databases").map_err(malformed_reply)?)))
}

fn sorted_names<'a>(listed: impl Iterator<Item = &'a RawDocument>) -> Vec<String> {
    let mut names = Vec::from_iter(listed.filter_map(|it| it.get_str("name").ok()).map(Into::into));
    names.sort_unstable();
    names
}

async fn list(call: Call<'_>, command: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
    read::open(call, command, None).await?.into_vec().await
}

/// The indexes that are not still being built.
async fn built_indexes(call: Call<'_>) -> Result<Vec<RawDocumentBuf>> {
    match list(call, rawdoc! { "listIndexes": call.collection, "includeBuildUUIDs": true }).await {
        Ok(all) => {
            return Ok(all.into_iter().filter(|it| field(it, "buildUUID").is_none()).collect());
        }
        Err(error) if error.code() != Some(NOT_IN_STABLE_API) => return Err(error),
        Err(_) => {}
    }
    // The Stable API lists an unfinished index like any other, but refuses it as a hint.
    let mut built = Vec::new();
    for index in list(call, rawdoc! { "listIndexes": call.collection }).await? {
        let name = index.get_str("name").unwrap_or_default();
        let find =
            rawdoc! { "find": call.collection, "hint": name, "batchSize": 0, "singleBatch": true };
        let is_plain = !flag(&index, "hidden")
            && !flag(&index, "clustered")
            && field(&index, "weights").is_none();
        match list(call, find).await {
            Err(error) if error.kind() != ErrorKind::Server => return Err(error),
            Err(error) if error.code() == Some(BAD_VALUE) && is_plain => {}
            _ => built.push(index),
        }
    }
    Ok(built)
}

fn part(document: &RawDocument, name: &str) -> Option<RawDocumentBuf> {
    document.get_document(name).ok().map(ToOwned::to_owned)
}

/// Old tools store flags as numbers.
fn flag(document: &RawDocument, name: &str) -> bool {
    field(document, name) == Some(RawBsonRef::Boolean(true))
        || number(document, name).is_some_and(|number| number != 0)
}

fn enforces_validator(options: &RawDocument) -> bool {
    let strict = options.get_str("validationLevel").unwrap_or("strict") == "strict";
    let refuses = options.get_str("validationAction").unwrap_or("error").starts_with("error");
    strict && refuses
}

fn kind(options: &RawDocument) -> CollectionKind {
    if let Ok(series) = options.get_document("timeseries") {
        let text = |name| series.get_str(name).ok().map(str::to_owned);
        CollectionKind::TimeSeries {
            time: text("timeField").unwrap_or_default(),
            meta: text("metaField"),
            granularity: text("granularity").unwrap_or_default(),
            expire_after: number(options, "expireAfterSeconds").map(Duration::from_secs),
        }
    } else if flag(options, "capped") {
        let documents = number(options, "max").filter(|most| (1..i32::MAX as u64).contains(most));
        CollectionKind::Capped { bytes: number(options, "size").unwrap_or(0), documents }
    } else if field(options, "clusteredIndex").is_some() {
        CollectionKind::Clustered
    } else {
        CollectionKind::Plain
    }
}

fn append_kind(command: &mut RawDocumentBuf, kind: &CollectionKind) {
    let mut number = |name, number: Option<u64>| number.map(|it| command.append(name, long(it)));
    match kind {
        CollectionKind::Capped { bytes, documents } => {
            number(cstr!("size"), Some(*bytes));
            number(cstr!("max"), *documents);
            command.append(cstr!("capped"), true);
        }
        CollectionKind::Clustered => {
            command
                .append(cstr!("clusteredIndex"), rawdoc! { "key": { "_id": 1 }, "unique": true });
        }
        CollectionKind::TimeSeries { time, meta, granularity, expire_after } => {
            number(cstr!("expireAfterSeconds"), expire_after.map(|it| it.as_secs()));
            let mut series =
                rawdoc! { "timeField": time.as_str(), "granularity": granularity.as_str() };
            meta.iter().for_each(|meta| series.append(cstr!("metaField"), meta.as_str()));
            command.append(cstr!("timeseries"), series);
        }
        _ => {}
    }
}

fn stored_index(index: &RawDocument) -> Index {
    let index = index.get_document("spec").unwrap_or(index);
    let is_simple =
        |collation: &RawDocumentBuf| matches!(collation.get_str("locale"), Ok("simple"));
    Index {
        name: index.get_str("name").unwrap_or_default().to_owned(),
        key: part(index, "key").unwrap_or_default(),
        unique: flag(index, "unique"),
        sparse: flag(index, "sparse"),
        partial: part(index, "partialFilterExpression"),
        collation: part(index, "collation").filter(|collation| !is_simple(collation)),
        expire_after: number(index, "expireAfterSeconds").map(Duration::from_secs),
        options: other_options(index),
    }
}

/// Those that say what an index does, and that [`Index`] has no field for.
fn other_options(index: &RawDocument) -> RawDocumentBuf {
    const NAMES: &str =
        "weights default_language language_override wildcardProjection bits min max";
    let mut options = RawDocumentBuf::new();
    for (name, value) in index.iter().flatten() {
        if NAMES.split(' ').any(|it| it == name.as_str()) {
            options.append(name, value);
        }
    }
    if flag(index, "hidden") {
        options.append(cstr!("hidden"), true);
    }
    options
}

/// `None` also for a user who may not read the cluster's catalog, where alone the key is kept.
async fn shard_key(call: Call<'_>) -> Result<Option<RawDocumentBuf>> {
    if !call.deployment().await?.is_sharded {
        return Ok(None);
    }
    let filter = rawdoc! { "_id": call.namespace(), "unsplittable": { "$ne": true } };
    let command = call.seal(rawdoc! { "find": "collections", "filter": filter, "limit": 1 })?;
    let reply = call.send("config", command, None).await?;
    match reply.map_err(|error| call.failed(error, Effect::Read)) {
        Ok(reply) => {
            let found =
                reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
            Ok(found.ok().and_then(|found| part(documents(found).next()?, "key")))
        }
        Err(error) if error.kind() == ErrorKind::Authentication => Ok(None),
        Err(error) => Err(error),
    }
}

pub async fn create(call: Call<'_>, settings: &Settings) -> Result<()> {
    let mut command = rawdoc! { "create": call.collection };
    append_some(&mut command, cstr!("validator"), &settings.validator);
    append_kind(&mut command, &settings.kind);
    if settings.change_images {
        command.append(cstr!("changeStreamPreAndPostImages"), rawdoc! { "enabled": true });
    }
    call.write(command).await?;
    shard(call, settings).await
}

pub async fn configure(call: Call<'_>, settings: &Settings) -> Result<()> {
    let mut command = rawdoc! {
        "collMod": call.collection,
        "validator": settings.validator.clone().unwrap_or_default(),
        "validationLevel": "strict",
        "validationAction": "error",
    };
    // Only if it changes, because the Stable API does not have this option.
    let had_images = describe(call).await?.is_some_and(|stored| stored.settings.change_images);
    if settings.change_images != had_images {
        let images = rawdoc! { "enabled": settings.change_images };
        command.append(cstr!("changeStreamPreAndPostImages"), images);
    }
    call.write(command).await?;
    shard(call, settings).await
}

async fn shard(call: Call<'_>, settings: &Settings) -> Result<()> {
    let Some(key) = &settings.shard_key else { return Ok(()) };
    if !call.deployment().await?.is_sharded {
        return Ok(());
    }
    let command = command! { "shardCollection": call.namespace(), "key": key };
    match call.outside().write_to("admin", command.clone()).await {
        // The server makes the index of the key only for an empty collection.
        Err(error) if error.code() == Some(INVALID_OPTIONS) => {
            let index = Index { name: default_name(key), key: key.clone(), ..Index::default() };
            create_index(call.outside(), &index).await?;
            call.outside().write_to("admin", command).await.map(drop)
        }
        outcome => outcome.map(drop),
    }
}

/// The name that the server gives the index of a shard key, whose parts ascend or are hashed.
fn default_name(key: &RawDocument) -> String {
    let parts =
        key.iter().flatten().flat_map(|(path, kind)| [path.as_str(), kind.as_str().unwrap_or("1")]);
    Vec::from_iter(parts).join("_")
}

pub async fn create_index(call: Call<'_>, index: &Index) -> Result<()> {
    let mut spec = command! { "key": &index.key, "name": index.name.as_str() };
    for (name, is_set) in [(cstr!("unique"), index.unique), (cstr!("sparse"), index.sparse)] {
        if is_set {
            spec.append(name, true);
        }
    }
    append_some(&mut spec, cstr!("partialFilterExpression"), &index.partial);
    append_some(&mut spec, cstr!("collation"), &index.collation);
    if let Some(lifetime) = index.expire_after {
        spec.append(cstr!("expireAfterSeconds"), long(lifetime.as_secs()));
    }
    index.options.iter().flatten().for_each(|(name, value)| spec.append(name, value));
    call.write(rawdoc! { "createIndexes": call.collection, "indexes": [spec] }).await.map(drop)
}

pub async fn drop_index(call: Call<'_>, name: &str) -> Result<()> {
    if name == "*" {
        let message = "`*` is not the name of an index; to the server it means every index";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    match call.write(rawdoc! { "dropIndexes": call.collection, "index": name }).await {
        // MongoDB 8.3 passes over a missing index, and older servers must behave alike.
        Err(error) if matches!(error.code(), Some(NAMESPACE_NOT_FOUND | INDEX_NOT_FOUND)) => Ok(()),
        outcome => outcome.map(drop),
    }
}

pub async fn drop_collection(call: Call<'_>) -> Result<()> {
    call.write(rawdoc! { "drop": call.collection }).await.map(drop)
}

pub async fn drop_database(call: Call<'_>) -> Result<()> {
    call.write(rawdoc! { "dropDatabase": 1 }).await.map(drop)
}

//! A collection's settings and indexes as one BSON document. What is not set is null.

use std::time::Duration;

use atomdoc_core::{
    Error, Result,
    backend::{CollectionKind, Environment, Extras, Index, Settings, System},
};
use bson::{RawArrayBuf, RawBson, RawDocument, RawDocumentBuf, rawdoc};

use super::location::refusal;
use crate::{
    operations::{definition, rules},
    storage::Collection,
};

pub fn encode(collection: &Collection) -> Result<RawDocumentBuf> {
    let Settings { validator, change_images, shard_key, kind, extras } =
        collection.rules.settings.clone();
    // The first is on `_id`, and every collection has it.
    let indexes = collection.describe().indexes.into_iter().skip(1).map(encode_index);
    Ok(rawdoc! {
        "validator": or_null(validator),
        "changeImages": change_images,
        "shardKey": or_null(shard_key),
        "kind": encode_kind(kind)?,
        "extras": { "level": or_null(extras.level), "action": or_null(extras.action), "indexName": or_null(extras.index_name) },
        "indexes": RawArrayBuf::from_iter(indexes),
    })
}

/// Gives the collection its settings, and builds its indexes.
pub fn restore(bytes: &[u8], name: &str, collection: &mut Collection) -> Result<()> {
    let (stored, now) = (RawDocument::from_bytes(bytes).map_err(malformed)?, System.now());
    collection.set_up(rules(&decode_settings(stored).map_err(malformed)?, now)?);
    for index in decode_indexes(stored).map_err(malformed)? {
        collection.add_index(name, definition(&index, now)?)?;
    }
    Ok(())
}

fn encode_kind(kind: CollectionKind) -> Result<RawDocumentBuf> {
    Ok(match kind {
        CollectionKind::Plain => rawdoc! { "name": "plain" },
        CollectionKind::Clustered => rawdoc! { "name": "clustered" },
        CollectionKind::Capped { bytes, documents } => rawdoc! {
            "name": "capped",
            "bytes": bytes.cast_signed(),
            "documents": or_null(documents.map(u64::cast_signed)),
        },
        CollectionKind::TimeSeries { time, meta, granularity, expire_after } => rawdoc! {
            "name": "timeSeries",
            "time": time,
            "meta": or_null(meta),
            "granularity": granularity,
            "expireAfter": seconds(expire_after),
        },
        _ => return Err(Error::unsupported("this kind of collection in a file")),
    })
}

fn decode_settings(stored: &RawDocument) -> bson::error::Result<Settings> {
    let kind = stored.get_document("kind")?;
    let kind = match kind.get_str("name")? {
        "clustered" => CollectionKind::Clustered,
        "capped" => CollectionKind::Capped {
            bytes: kind.get_i64("bytes")?.cast_unsigned(),
            documents: number(kind, "documents"),
        },
        "timeSeries" => CollectionKind::TimeSeries {
            time: kind.get_str("time")?.into(),
            meta: kind.get_str("meta").ok().map(Into::into),
            granularity: kind.get_str("granularity")?.into(),
            expire_after: number(kind, "expireAfter").map(Duration::from_secs),
        },
        _ => CollectionKind::Plain,
    };
    let (validator, shard_key) = (part(stored, "validator"), part(stored, "shardKey"));
    let extra = |name| Some(stored.get_document("extras").ok()?.get_str(name).ok()?.into());
    let extras =
        Extras { level: extra("level"), action: extra("action"), index_name: extra("indexName") };
    let change_images = stored.get_bool("changeImages")?;
    Ok(Settings { validator, change_images, shard_key, kind, extras: extras.into() })
}

fn encode_index(index: Index) -> RawDocumentBuf {
    let Index { name, key, unique, sparse, partial, collation, expire_after, options } = index;
    rawdoc! {
        "name": name,
        "key": key,
        "unique": unique,
        "sparse": sparse,
        "partial": or_null(partial),
        "collation": or_null(collation),
        "expireAfter": seconds(expire_after),
        "options": options,
    }
}

fn decode_indexes(stored: &RawDocument) -> bson::error::Result<Vec<Index>> {
    let indexes = stored.get_array("indexes")?;
    let decode = |at| {
        let index = indexes.get_document(at)?;
        Ok(Index {
            name: index.get_str("name")?.into(),
            key: index.get_document("key")?.to_owned(),
            unique: index.get_bool("unique")?,
            sparse: index.get_bool("sparse")?,
            partial: part(index, "partial"),
            collation: part(index, "collation"),
            expire_after: number(index, "expireAfter").map(Duration::from_secs),
            options: index.get_document("options")?.to_owned(),
        })
    };
    (0..indexes.into_iter().count()).map(decode).collect()
}

fn or_null(value: Option<impl Into<RawBson>>) -> RawBson {
    value.map_or(RawBson::Null, Into::into)
}

fn seconds(duration: Option<Duration>) -> RawBson {
    or_null(duration.map(|it| it.as_secs().cast_signed()))
}

fn part(stored: &RawDocument, name: &str) -> Option<RawDocumentBuf> {
    stored.get_document(name).ok().map(ToOwned::to_owned)
}

fn number(stored: &RawDocument, name: &str) -> Option<u64> {
    stored.get_i64(name).ok().map(i64::cast_unsigned)
}

fn malformed(error: bson::error::Error) -> Error {
    refusal(error.to_string())
}

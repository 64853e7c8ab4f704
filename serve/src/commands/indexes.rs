//! `createIndexes`, `dropIndexes` and `listIndexes`.

use std::time::Duration;

use atomdoc_core::{
    Error, Result,
    backend::{CollectionKind, Cursor, Description, Index, Operation},
};
use bson::{
    RawBsonRef, RawDocument, RawDocumentBuf,
    raw::{CStr, cstr},
    rawdoc,
};

use crate::{
    arguments::{Arguments, fields, number, read},
    call::{Call, count},
    cursors::Terms,
};

pub const ID_INDEX: &str = "_id_";

/// The options that the engine takes under MongoDB's own names.
const OPTIONS: [&CStr; 7] = [
    cstr!("weights"),
    cstr!("default_language"),
    cstr!("language_override"),
    cstr!("wildcardProjection"),
    cstr!("bits"),
    cstr!("min"),
    cstr!("max"),
];

/// Those that say only how a server builds or stores the index.
const IMMATERIAL: [&str; 6] =
    ["v", "ns", "background", "textIndexVersion", "2dsphereIndexVersion", "storageEngine"];

/// If one index fails, those that the command has made are dropped again.
pub async fn create(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let is_lenient = arguments.or_default("ignoreUnknownIndexOptions")?;
    let specs = arguments.require_list("indexes")?.into_iter();
    let indexes = specs.map(|spec| parse(spec, is_lenient)).collect::<Result<Vec<_>>>()?;
    arguments.ignore(&["commitQuorum"]);
    arguments.finish()?;
    if indexes.is_empty() {
        return Err(Error::server(2, "`createIndexes` needs an index"));
    }

    let stored = call.outside().describe().await?;
    let before = stored.as_ref().map_or(&[][..], |it| &it.indexes);
    let mut made = Vec::new();
    for index in indexes {
        let is_new = !before.iter().any(|it| it.name == index.name)
            && !is_same_key(&index.key, &rawdoc! { "_id": 1 });
        let name = index.name.clone();
        if let Err(error) = call.run(&Operation::CreateIndex(index)).await {
            // In a transaction, the rollback drops them.
            for name in made.into_iter().filter(|_| call.transaction.is_none()) {
                call.run(&Operation::DropIndex(name)).await?;
            }
            return Err(error);
        }
        made.extend(is_new.then_some(name));
    }
    let had = stored.as_ref().map_or(1, counted);
    Ok(rawdoc! {
        "numIndexesBefore": count(had),
        "numIndexesAfter": count(had + made.len()),
        "createdCollectionAutomatically": stored.is_none(),
    })
}

fn parse(spec: &RawDocument, is_lenient: bool) -> Result<Index> {
    let mut spec = Arguments::of(spec)?;
    let lifetime = spec.count("expireAfterSeconds").map_err(|error| error.with_code(67))?;
    let mut index = Index {
        name: spec.require("name")?,
        key: spec.require("key")?,
        unique: spec.or_default("unique")?,
        sparse: spec.or_default("sparse")?,
        partial: spec.get("partialFilterExpression")?,
        collation: spec.get("collation")?,
        expire_after: lifetime.map(Duration::from_secs),
        options: RawDocumentBuf::new(),
    };
    for name in OPTIONS {
        let value = spec.get::<RawBsonRef<'_>>(name.as_str())?;
        value.into_iter().for_each(|value| index.options.append(name, value));
    }
    if spec.or_default("hidden")? {
        index.options.append(cstr!("hidden"), true);
    }
    spec.ignore(&IMMATERIAL);
    match spec.finish() {
        Err(unknown) if !is_lenient => Err(unknown.with_code(197)),
        _ => Ok(index),
    }
}

pub async fn drop(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let which = arguments.require("index")?;
    arguments.finish()?;
    let collection = call.existing().await?;
    let Description { indexes: stored, settings, .. } = &collection;
    let names = match which {
        RawBsonRef::String("*") => stored.iter().skip(1).map(|it| &*it.name).collect(),
        RawBsonRef::String(name) => vec![name],
        RawBsonRef::Document(key) => match named_by_key(stored, key) {
            names if names.len() < 2 => names,
            _ => return Err(Error::server(181, "several indexes have that key; give a name")),
        },
        names => read("index", names)?,
    };
    // Checked first, so that a refused command drops nothing.
    if stored.first().is_some_and(|on_id| names.contains(&&*on_id.name)) {
        let code = if settings.kind == CollectionKind::Clustered { 5979800 } else { 72 };
        return Err(Error::server(code, "the index on `_id` cannot be dropped"));
    }
    for name in names {
        call.run(&Operation::DropIndex(name.into())).await?;
    }
    Ok(rawdoc! { "nIndexesWas": count(counted(&collection)) })
}

/// How many indexes a server counts, which leaves out a clustered one.
fn counted(stored: &Description) -> usize {
    stored.indexes.len() - usize::from(stored.settings.kind == CollectionKind::Clustered)
}

pub async fn list(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let terms = Terms::parse(&mut arguments)?;
    // No index is ever half built.
    arguments.ignore(&["includeBuildUUIDs"]);
    arguments.finish()?;
    let stored = call.existing().await?;
    let specs = stored.indexes.iter().enumerate().filter_map(|(at, index)| {
        match (at, &stored.settings.kind) {
            (0, CollectionKind::TimeSeries { .. }) => None,
            (0, CollectionKind::Clustered) => {
                let mut spec = spec(&Index { unique: true, ..index.clone() });
                spec.append(cstr!("clustered"), true);
                Some(spec)
            }
            _ => Some(spec(index)),
        }
    });
    call.service.cursors.open(call, Cursor::from(Vec::from_iter(specs)), terms).await
}

/// The index as MongoDB lists it.
pub fn spec(index: &Index) -> RawDocumentBuf {
    let Index { name, key, unique, sparse, partial, collation, expire_after, options } = index;
    let mut spec = rawdoc! { "v": 2, "key": key.clone(), "name": name.as_str() };
    let lifetime = expire_after.map(|it| count(it.as_secs()));
    let has_kind = |kind| fields(key).any(|(_, it)| it.as_str() == Some(kind));
    let known = [
        (cstr!("unique"), unique.then_some(true.into())),
        (cstr!("sparse"), sparse.then_some(true.into())),
        (cstr!("partialFilterExpression"), partial.as_ref().map(RawBsonRef::from)),
        (cstr!("collation"), collation.as_ref().map(RawBsonRef::from)),
        (cstr!("expireAfterSeconds"), lifetime.as_ref().map(|it| it.as_raw_bson_ref())),
        (cstr!("textIndexVersion"), has_kind("text").then_some(3.into())),
        (cstr!("2dsphereIndexVersion"), has_kind("2dsphere").then_some(3.into())),
    ];
    let known = known.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.chain(options.iter().flatten()).for_each(|(name, value)| spec.append(name, value));
    spec
}

pub fn named_by_key<'a>(indexes: &'a [Index], key: &RawDocument) -> Vec<&'a str> {
    indexes.iter().filter(|it| is_same_key(&it.key, key)).map(|it| &*it.name).collect()
}

/// A direction may be a number of any type.
pub fn is_same_key(left: &RawDocument, right: &RawDocument) -> bool {
    let parts = |key| fields(key).map(|(path, it)| (path, number(it), it.as_str()));
    parts(left).eq(parts(right))
}

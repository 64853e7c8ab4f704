//! A collection's settings, to and from the options that MongoDB has for them.

use std::time::Duration;

use atomdoc_core::{
    Error, Result,
    backend::{CollectionKind, Description, Extras, Operation, Settings},
};
use bson::{RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::{
    indexes::{ID_INDEX, is_same_key},
    plain,
};
use crate::{
    arguments::Arguments,
    call::{Call, count},
};

pub async fn create(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let mut settings = Settings::default();
    settings.kind = kind(&mut arguments, &mut settings.extras)?;
    amend(&mut settings, &mut arguments)?;
    let collation = arguments.get::<&RawDocument>("collation")?.filter(|it| !it.is_empty());
    if collation.is_some_and(|it| it.get_str("locale").ok() != Some("simple")) {
        return Err(Error::unsupported("the `collation` of a collection"));
    }
    arguments.ignore(&["idIndex", "storageEngine", "indexOptionDefaults"]);
    plain(call, arguments, Operation::CreateCollection(settings)).await
}

pub async fn modify(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let Description { settings, lax_validator, extras, .. } = call.existing().await?;
    let mut settings =
        Settings { validator: settings.validator.or(lax_validator), extras, ..settings };
    if amend(&mut settings, &mut arguments)? {
        // After such a `collMod`, MongoDB lists both the level and the action.
        settings.extras.level.get_or_insert("strict".into());
        settings.extras.action.get_or_insert("error".into());
    }
    plain(call, arguments, Operation::Configure(settings)).await
}

/// The command names both collections with their databases.
pub async fn rename(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (source, collection) = call.service.locate(call.collection)?;
    let (target, name) = call.service.locate(arguments.require("to")?)?;
    let (database, replace) = (target.name().into(), arguments.or_default("dropTarget")?);
    let operation = Operation::RenameCollection { database, name: name.into(), replace };
    plain(call.on(&*source, collection), arguments, operation).await
}

/// Reads the options that can change after the collection is created. Gives whether any was about
/// validation.
fn amend(settings: &mut Settings, arguments: &mut Arguments<'_>) -> Result<bool> {
    if let Some(images) = arguments.get("changeStreamPreAndPostImages")? {
        settings.change_images = Arguments::of(images)?.require("enabled")?;
    }
    let validator = arguments.get("validator")?;
    let (level, action) = (arguments.get("validationLevel")?, arguments.get("validationAction")?);
    let is_about_validation = validator.is_some() || level.is_some() || action.is_some();
    settings.validator = validator.or(settings.validator.take());
    settings.extras.level = level.or(settings.extras.level.take());
    settings.extras.action = action.or(settings.extras.action.take());
    Ok(is_about_validation)
}

fn kind(arguments: &mut Arguments<'_>, extras: &mut Extras) -> Result<CollectionKind> {
    if arguments.or_default("capped")? {
        let no_size = || Error::server(72, "a capped collection needs a `size`");
        let bytes = arguments.count("size")?.ok_or_else(no_size)?;
        let most = arguments.get::<i64>("max")?.filter(|most| (1..i32::MAX.into()).contains(most));
        Ok(CollectionKind::Capped { bytes, documents: most.map(i64::unsigned_abs) })
    } else if let Some(series) = arguments.get("timeseries")? {
        let mut series = Arguments::of(series)?;
        let kind = CollectionKind::TimeSeries {
            time: series.require("timeField")?,
            meta: series.get("metaField")?,
            granularity: series.get("granularity")?.unwrap_or_else(|| "seconds".into()),
            expire_after: arguments.count("expireAfterSeconds")?.map(Duration::from_secs),
        };
        series.ignore(&["bucketMaxSpanSeconds", "bucketRoundingSeconds"]);
        series.finish().map(|()| kind)
    } else if let Some(index) = arguments.get("clusteredIndex")? {
        let mut index = Arguments::of(index)?;
        if !is_same_key(index.require("key")?, &rawdoc! { "_id": 1 })
            || !index.require::<bool>("unique")?
        {
            return Err(Error::server(197, "a clustered index is unique, and on `_id`"));
        }
        extras.index_name = index.get::<String>("name")?.filter(|name| name != ID_INDEX);
        Ok(CollectionKind::Clustered)
    } else {
        Ok(CollectionKind::Plain)
    }
}

/// The options that `create` would need to make such a collection.
pub fn options(stored: &Description) -> RawDocumentBuf {
    let Description { settings, lax_validator, extras, .. } = stored;
    let mut options = match &settings.kind {
        CollectionKind::Capped { bytes, documents } => {
            let mut options = rawdoc! { "capped": true, "size": count(*bytes) };
            documents.iter().for_each(|most| options.append(cstr!("max"), count(*most)));
            options
        }
        CollectionKind::Clustered => {
            let name = extras.index_name.as_deref().unwrap_or(ID_INDEX);
            rawdoc! { "clusteredIndex": { "v": 2, "key": { "_id": 1 }, "name": name, "unique": true } }
        }
        CollectionKind::TimeSeries { time, meta, granularity, expire_after } => {
            let mut series = rawdoc! { "timeField": time.as_str() };
            meta.iter().for_each(|meta| series.append(cstr!("metaField"), meta.as_str()));
            series.append(cstr!("granularity"), granularity.as_str());
            let mut options = rawdoc! { "timeseries": series };
            expire_after
                .iter()
                .for_each(|it| options.append(cstr!("expireAfterSeconds"), count(it.as_secs())));
            options
        }
        _ => RawDocumentBuf::new(),
    };
    let validator = settings.validator.iter().chain(lax_validator);
    validator.for_each(|validator| options.append(cstr!("validator"), validator));
    extras.level.iter().for_each(|it| options.append(cstr!("validationLevel"), it.as_str()));
    extras.action.iter().for_each(|it| options.append(cstr!("validationAction"), it.as_str()));
    if settings.change_images {
        options.append(cstr!("changeStreamPreAndPostImages"), rawdoc! { "enabled": true });
    }
    options
}

//! `capped(..)`, `clustered` and `time_series(..)`.

use syn::{LitInt, LitStr, meta::ParseNestedMeta};

use super::{name_of, value};
use crate::model::Storage;

pub fn capped(item: &ParseNestedMeta<'_>) -> syn::Result<Storage> {
    let (mut bytes, mut documents) = (None, None);
    item.parse_nested_meta(|limit| {
        let (slot, most) = match name_of(&limit).as_str() {
            "bytes" => (&mut bytes, 1 << 50),
            "documents" => (&mut documents, i32::MAX as u64 - 1),
            _ => return Err(limit.error("expected `bytes = 1_000_000` or `documents = 1000`")),
        };
        *slot = Some(value::<LitInt>(&limit)?.base10_parse::<u64>()?)
            .filter(|it| (1..=most).contains(it));
        slot.map(drop).ok_or_else(|| limit.error(format!("this limit is from 1 to {most}")))
    })?;
    let bytes =
        bytes.ok_or_else(|| item.error("give its size, as in `capped(bytes = 1_000_000)`"))?;
    Ok(Storage::Capped { bytes, documents })
}

pub fn time_series(item: &ParseNestedMeta<'_>) -> syn::Result<Storage> {
    let (mut time, mut meta, mut granularity) = (None, None, "seconds".to_owned());
    item.parse_nested_meta(|option| {
        match name_of(&option).as_str() {
            "time" => time = Some(value(&option)?),
            "meta" => meta = Some(value(&option)?),
            "granularity" => granularity = option.value()?.parse::<LitStr>()?.value(),
            _ => return Err(option.error("expected `time`, `meta` or `granularity`")),
        }
        match granularity.as_str() {
            "seconds" | "minutes" | "hours" => Ok(()),
            _ => Err(option.error("expected \"seconds\", \"minutes\" or \"hours\"")),
        }
    })?;
    let time = time.ok_or_else(|| item.error("name the date, as in `time_series(time = at)`"))?;
    Ok(Storage::TimeSeries { time, meta, granularity, ttl_seconds: None })
}

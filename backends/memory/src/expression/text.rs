//! Values written as text.

use std::borrow::Cow;

use atomdoc_core::{Error, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use bson::{Uuid, oid::ObjectId, spec::ElementType as Kind};

use super::{date, string::append};
use crate::values::{Doc, Number, Value, type_name, utf8};

pub(super) const UUID_SUBTYPE: u8 = 4;

/// The text that the older string operators take a value for; `None` if they refuse its type.
pub(super) fn coerce(value: Value<'_>) -> Option<Result<Cow<'_, str>>> {
    Some(match value.kind {
        Kind::String | Kind::Symbol | Kind::JavaScriptCode => Ok(utf8(value.text()).into()),
        Kind::Double => Ok(six_digits(value.as_f64()?).into()),
        Kind::Int32 | Kind::Int64 | Kind::Decimal128 | Kind::DateTime => {
            convert(value).map(Cow::from)
        }
        Kind::Timestamp => {
            let (seconds, increment) = timestamp(value)?;
            let time = jiff::Timestamp::from_second(seconds.into()).ok()?;
            Ok(format!("{}:{increment}", time.strftime("%b %e %H:%M:%S")).into())
        }
        _ => return None,
    })
}

/// The seconds and the increment.
pub(super) fn timestamp(value: Value<'_>) -> Option<(u32, u32)> {
    let bits = u64::from_le_bytes(value.fixed());
    (value.kind == Kind::Timestamp).then_some(((bits >> 32) as u32, bits as u32))
}

/// The text that `$toString` gives.
pub(super) fn convert(value: Value<'_>) -> Result<String> {
    if let Some(number) = value.as_number() {
        return Ok(match number {
            Number::Double(double) => shortest(double),
            Number::Decimal(decimal) => decimal.to_string(),
            integer => integer.saturated().to_string(),
        });
    }
    if let Some((subtype, bytes)) = value.as_binary() {
        return Ok(match bytes.try_into() {
            Ok(bytes) if subtype == UUID_SUBTYPE => Uuid::from_bytes(bytes).to_string(),
            _ => BASE64_STANDARD.encode(bytes),
        });
    }
    if let Some((pattern, options)) = value.as_regex() {
        return Ok(format!("/{pattern}/{options}"));
    }
    if let Some((seconds, increment)) = timestamp(value) {
        return Ok(format!("Timestamp({seconds}, {increment})"));
    }
    Ok(match value.kind {
        Kind::String | Kind::Symbol | Kind::JavaScriptCode => utf8(value.text()).to_owned(),
        Kind::Boolean => value.is_truthy().to_string(),
        Kind::DateTime => date::to_iso_string(i64::from_le_bytes(value.fixed()))?,
        Kind::ObjectId => ObjectId::from_bytes(value.fixed()).to_hex(),
        Kind::Null | Kind::Undefined => "null".to_owned(),
        Kind::MinKey => "MinKey".to_owned(),
        Kind::MaxKey => "MaxKey".to_owned(),
        Kind::EmbeddedDocument | Kind::Array => {
            let mut json = String::new();
            write_json(&mut json, value)?;
            json
        }
        kind => return Err(Error::unsupported(&format!("$toString of {}", type_name(kind)))),
    })
}

fn write_json(json: &mut String, value: Value<'_>) -> Result<()> {
    if value.as_container().is_none() {
        return append(json, &json_scalar(value)?);
    }
    let is_array = value.kind == Kind::Array;
    append(json, if is_array { "[" } else { "{" })?;
    for (at, (name, nested)) in Doc::trusted(value.bytes).fields().enumerate() {
        append(json, if at == 0 { "" } else { "," })?;
        if !is_array {
            // The server does not escape names.
            append(json, &format!("\"{name}\":"))?;
        }
        write_json(json, nested)?;
    }
    append(json, if is_array { "]" } else { "}" })
}

fn json_scalar(value: Value<'_>) -> Result<String> {
    let text = convert(value)?;
    let is_finite = value.is_number() && text.ends_with(|last: char| last.is_ascii_digit());
    let is_bare = is_finite || value.is_nullish() || value.kind == Kind::Boolean;
    Ok(if is_bare { text } else { serde_json::Value::from(text).to_string() })
}

/// The fewest digits that read back as the same double.
fn shortest(double: f64) -> String {
    if !double.is_finite() {
        return double.to_string().replace("inf", "Infinity");
    }
    plain_or_scientific(&format!("{double:e}"), 16)
}

/// As C's `%g`.
fn six_digits(double: f64) -> String {
    if !double.is_finite() {
        return double.to_string().to_lowercase();
    }
    plain_or_scientific(&format!("{double:.5e}"), 6)
}

/// Rewrites Rust's scientific form, keeping the exponent only below -4 and from `limit` on.
fn plain_or_scientific(scientific: &str, limit: i32) -> String {
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let plain = |text: &str| text.parse::<f64>().unwrap_or_default().to_string();
    match exponent.parse().unwrap_or(0) {
        exponent if (-4..limit).contains(&exponent) => plain(scientific),
        exponent if digits.contains('.') => {
            format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

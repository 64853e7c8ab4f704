//! Operators on dates.

mod calendar;
mod format;
mod offset;
mod parts;
mod reading;
mod span;

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use self::calendar::{Local, Zone};
pub(super) use self::format::{READ, WRITTEN, check_format, from_string, to_iso_string};
pub(crate) use self::span::Unit;
use super::{
    Evaluated, Node,
    call::{Args, Named, Operator, Outcome, Prepared, Signature::*, or_null},
    parse::Parser,
    text,
};
use crate::values::Value;

macro_rules! part {
    ($name:literal, $part:ident) => {
        Operator::new($name, Custom(parse_part), |args| part(args, Local::$part))
            .prepare(check_zone::<1>)
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    part!("$year", year),
    part!("$month", month),
    part!("$dayOfMonth", day),
    part!("$hour", hour),
    part!("$minute", minute),
    part!("$second", second),
    part!("$millisecond", millisecond),
    part!("$dayOfYear", day_of_year),
    part!("$dayOfWeek", weekday),
    part!("$week", week),
    part!("$isoDayOfWeek", iso_weekday),
    part!("$isoWeek", iso_week),
    Operator::new("$isoWeekYear", Custom(parse_part), |args| {
        Ok((or_null!(local(args)?).iso_year() as i64).into())
    })
    .prepare(check_zone::<1>),
    parts::TO_PARTS,
    parts::FROM_PARTS,
    format::TO_STRING,
    format::FROM_STRING,
    span::ADD,
    span::SUBTRACT,
    span::DIFFERENCE,
    span::TRUNCATE,
];

/// The milliseconds of a date, or of the time in an id or a timestamp.
pub(super) fn instant(value: Value<'_>) -> Option<i64> {
    match value.kind {
        Kind::ObjectId => Some(i64::from(i32::from_be_bytes(value.fixed())) * 1000),
        Kind::Timestamp => text::timestamp(value).map(|(seconds, _)| i64::from(seconds) * 1000),
        _ => value.as_date(),
    }
}

fn date_of(args: Args<'_>, value: &Evaluated<'_>, code: i32) -> Result<i128> {
    args.typed(value, instant, code, "a date").map(i128::from)
}

/// The date, or the error of this code if it is out of range.
fn checked_date<'a>(args: Args<'_>, instant: i128, code: i32) -> Outcome<'a> {
    let instant = i64::try_from(instant).map_err(|_| args.needs(code, "a result within range"))?;
    Ok(Evaluated::date(instant))
}

/// The zone at an operand: UTC if it was left out, and `None` if it is null or missing.
fn zone(args: Args<'_>, at: usize) -> Result<Option<Zone>> {
    let Some(name) = args.optional(at)? else { return Ok(Some(Zone::UTC)) };
    name.present().map(|_| Zone::parse(args.string(&name, 40517)?)).transpose()
}

pub(super) fn is_zone(name: &str) -> bool {
    Zone::parse(name).is_ok()
}

/// Whether the server checks this operand before it reads a document, and not with the others.
fn is_checked_early(args: Args<'_>, at: usize) -> bool {
    args.is_constant(at) && (0..args.count()).any(|at| args.has(at) && !args.is_constant(at))
}

fn check_zone<const AT: usize>(args: Args<'_>) -> Result<Prepared> {
    if is_checked_early(args, AT) {
        zone(args, AT)?;
    }
    Ok(Prepared::Nothing)
}

fn parse_part(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let is_operator = |(name, _): (&str, _)| name.starts_with('$');
    if spec.as_doc().is_some_and(|spec| !spec.first().is_some_and(is_operator)) {
        let named = Named::new((0, 40535), &[("date", 40539)], &["timezone"]);
        return parser.arguments(Named(named), spec);
    }
    if spec.as_array().is_some_and(|operands| operands.iter().count() != 1) {
        return Err(Error::server(40536, "a part of a date takes one operand"));
    }
    parser.arguments(Any, spec)
}

fn local(args: Args<'_>) -> Result<Option<Local>> {
    let Some(date) = args.present(0)? else { return Ok(None) };
    let date = date_of(args, &date, 16006)?;
    Ok(zone(args, 1)?.map(|zone| zone.local(date)))
}

fn part(args: Args<'_>, part: fn(Local) -> i128) -> Outcome<'_> {
    Ok((part(or_null!(local(args)?)) as i32).into())
}

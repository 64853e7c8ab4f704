//! A date as a document of its parts, and back.

use std::ops::RangeInclusive;

use atomdoc_core::{Error, Result};

use super::{
    calendar::{HOUR, Local, MINUTE, SECOND},
    check_zone, checked_date, date_of, zone,
};
use crate::{
    expression::{
        Node,
        call::{Args, Named, Operator, Outcome, Signature::*, or_null},
        parse::Parser,
    },
    values::{Builder, OwnedValue, Value},
};

pub(super) const TO_PARTS: Operator = Operator::new(
    "$dateToParts",
    Named(Named::new((40524, 40520), &[("date", 40522)], &["timezone", "iso8601"])),
    to_parts,
)
.prepare(check_zone::<1>);

pub(super) const FROM_PARTS: Operator =
    Operator::new("$dateFromParts", Custom(parse_parts), from_parts).prepare(check_zone::<ZONE>);

const NAMES: &[&str] = &[
    "year",
    "month",
    "day",
    "isoWeekYear",
    "isoWeek",
    "isoDayOfWeek",
    "hour",
    "minute",
    "second",
    "millisecond",
    "timezone",
];

// Where the groups of `NAMES` start.
const CALENDAR: usize = 0;
const ISO: usize = 3;
const TIME: usize = 6;
const ZONE: usize = 10;

fn to_parts(args: Args<'_>) -> Outcome<'_> {
    let date = args.get(0)?;
    let zone = or_null!(zone(args, 1)?);
    let iso = args.optional(2)?.unwrap_or(false.into());
    or_null!(iso.present());
    let iso = args.typed(&iso, Value::as_bool, 40521, "a bool for `iso8601`")?;
    or_null!(date.present());
    let local = zone.local(date_of(args, &date, 16006)?);
    let (start, day) = match iso {
        true => (ISO, [local.iso_year(), local.iso_week(), local.iso_weekday()]),
        false => (CALENDAR, [local.year(), local.month(), local.day()]),
    };
    let time = [local.hour(), local.minute(), local.second(), local.millisecond()];
    let mut parts = Builder::new();
    for (part, name) in day.iter().zip(&NAMES[start..]).chain(time.iter().zip(&NAMES[TIME..])) {
        parts.append(name, OwnedValue::from(*part as i32).view());
    }
    Ok(parts.finish().into())
}

fn parse_parts(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let specs = Named::new((40519, 40518), &[], NAMES).split(spec)?;
    let has_any = |start: usize| specs[start..start + 3].iter().any(Option::is_some);
    let code = match (specs[CALENDAR], specs[ISO]) {
        (None, None) => 40516,
        (Some(_), _) if has_any(ISO) => 40489,
        (None, _) if has_any(CALENDAR) => 40525,
        _ => return specs.into_iter().map(|spec| parser.optional(spec)).collect(),
    };
    Err(Error::server(code, "`$dateFromParts` needs a calendar date or an ISO week date"))
}

fn from_parts(args: Args<'_>) -> Outcome<'_> {
    type Bounds = (RangeInclusive<i64>, i32);
    const SHORT: Bounds = (-32768..=32767, 31034);
    const LONG: Bounds = (i64::MIN..=i64::MAX, 0);
    /// The server counts these in microseconds.
    const MILLISECONDS: Bounds = (i64::MIN / 1000..=i64::MAX / 1000, 159);

    let part = |at: usize, default: i32, (range, code): Bounds| -> Result<Option<i128>> {
        let value = args.optional(at)?.unwrap_or(default.into());
        let Some(present) = value.present() else { return Ok(None) };
        let whole = present.as_number().and_then(|number| number.exact_i64());
        match whole.ok_or_else(|| args.needs(40515, "whole numbers"))? {
            whole if range.contains(&whole) => Ok(Some(whole.into())),
            _ => Err(args.needs(code, format_args!("`{}` within {range:?}", NAMES[at]))),
        }
    };
    let time = or_null!(part(TIME, 0, SHORT)?) * HOUR
        + or_null!(part(TIME + 1, 0, SHORT)?) * MINUTE
        + or_null!(part(TIME + 2, 0, LONG)?) * SECOND
        + or_null!(part(TIME + 3, 0, MILLISECONDS)?);
    let zone = or_null!(zone(args, ZONE)?);
    let (start, code, start_of_day): (_, _, fn(_, _, _) -> Local) = match args.has(CALENDAR) {
        true => (CALENDAR, 40523, Local::from_date),
        false => (ISO, 31095, Local::from_iso_date),
    };
    or_null!(part(start, 1970, LONG)?);
    let (period, day) =
        (or_null!(part(start + 1, 1, SHORT)?), or_null!(part(start + 2, 1, SHORT)?));
    let day = start_of_day(or_null!(part(start, 1970, (1..=9999, code))?), period, day);
    checked_date(args, zone.instant(Local(day.0 + time)), 159)
}

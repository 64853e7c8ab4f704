//! `$dateToString`, `$dateFromString` and their formats.

use atomdoc_core::{Error, Result};

use super::{
    calendar::{MINUTE, Zone},
    check_zone, date_of,
    reading::Reading,
    zone,
};
use crate::expression::{
    Engine, Evaluated,
    call::{Args, Named, Operator, Outcome, Signature, or_null},
    convert::{CONVERSION_FAILURE, or_fallback},
    string::append,
};

const TO_TEXT: Named =
    Named::new((18629, 18534), &[("date", 18628)], &["format", "timezone", "onNull"]);
const FROM_TEXT: Named = Named::new(
    (40540, 40541),
    &[("dateString", 40542)],
    &["format", "timezone", "onNull", "onError"],
);

pub(super) const TO_STRING: Operator =
    Operator::new("$dateToString", Signature::Named(TO_TEXT), write).prepare(check_zone::<2>);
pub(super) const FROM_STRING: Operator =
    Operator::new("$dateFromString", Signature::Named(FROM_TEXT), read).prepare(check_zone::<2>);

const ISO_FORMAT: &str = "%Y-%m-%dT%H:%M:%S.%LZ";
pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) enum Piece {
    Literal(char),
    Specifier(char),
}

fn pieces(format: &str, specifiers: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut characters) = (Vec::new(), format.chars());
    while let Some(character) = characters.next() {
        pieces.push(match (character == '%').then(|| characters.next()) {
            None | Some(Some('%')) => Piece::Literal(character),
            Some(Some(letter)) if specifiers.contains(letter) => Piece::Specifier(letter),
            Some(Some(letter)) => {
                return Err(Error::server(18536, format!("`%{letter}` is not a date format")));
            }
            Some(None) => return Err(Error::server(18535, "a date format ends with `%`")),
        });
    }
    Ok(pieces)
}

/// The operand `format`, if it is given and not null.
fn format_operand(args: Args<'_>, specifiers: &str, code: i32) -> Result<Option<Vec<Piece>>> {
    let format = args.get(1)?;
    format.present().map(|_| pieces(args.string(&format, code)?, specifiers)).transpose()
}

pub(crate) fn check_format(args: Args<'_>, specifiers: &str, code: i32) -> Result<()> {
    format_operand(args, specifiers, code).map(drop)
}

/// The specifiers that a format may have.
pub(crate) const WRITTEN: &str = "bBdGHjLmMSuUVwYzZ";
pub(crate) const READ: &str = "bBdGHjLmMSuVYzZ";

fn write(args: Args<'_>) -> Outcome<'_> {
    let date = args.get(0)?;
    let format = format_operand(args, WRITTEN, 18533)?;
    let zone = zone(args, 2)?;
    if date.present().is_none() {
        return Ok(args.optional(3)?.unwrap_or(Evaluated::NULL));
    }
    let zone = or_null!(zone);
    let format = match format {
        Some(format) => format,
        None if args.has(1) => return Ok(Evaluated::NULL),
        // The slot-based engine adds the `Z` unless it knows the zone beforehand.
        None if zone.is_utc() || args.scope.engine == Engine::SlotBased && !args.is_constant(2) => {
            pieces(ISO_FORMAT, WRITTEN)?
        }
        None => pieces(ISO_FORMAT.trim_end_matches('Z'), WRITTEN)?,
    };
    Ok(formatted(date_of(args, &date, 16006)?, &zone, &format)?.as_str().into())
}

pub(crate) fn to_iso_string(instant: i64) -> Result<String> {
    formatted(instant.into(), &Zone::UTC, &pieces(ISO_FORMAT, WRITTEN)?)
}

fn formatted(instant: i128, zone: &Zone, format: &[Piece]) -> Result<String> {
    let local = zone.local(instant);
    let offset = local.0 - instant;
    let digits = |part: i128, width: usize| match part {
        0..=9999 => Ok(format!("{part:0width$}")),
        _ => Err(Error::server(18537, "only the years 0 to 9999 can be written")),
    };
    let month = || MONTHS[local.month() as usize - 1];
    let mut text = String::new();
    for piece in format {
        let written = match *piece {
            Piece::Literal(character) => character.to_string(),
            Piece::Specifier('Y') => digits(local.year(), 4)?,
            Piece::Specifier('m') => digits(local.month(), 2)?,
            Piece::Specifier('d') => digits(local.day(), 2)?,
            Piece::Specifier('H') => digits(local.hour(), 2)?,
            Piece::Specifier('M') => digits(local.minute(), 2)?,
            Piece::Specifier('S') => digits(local.second(), 2)?,
            Piece::Specifier('L') => digits(local.millisecond(), 3)?,
            Piece::Specifier('j') => digits(local.day_of_year(), 3)?,
            Piece::Specifier('w') => digits(local.weekday(), 1)?,
            Piece::Specifier('U') => digits(local.week(), 2)?,
            Piece::Specifier('G') => digits(local.iso_year(), 4)?,
            Piece::Specifier('V') => digits(local.iso_week(), 2)?,
            Piece::Specifier('u') => digits(local.iso_weekday(), 1)?,
            Piece::Specifier('b') => month()[..3].to_owned(),
            Piece::Specifier('B') => month().to_owned(),
            Piece::Specifier('Z') => (offset / MINUTE).to_string(),
            Piece::Specifier(_) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / MINUTE);
                format!("{sign}{:02}{:02}", minutes / 60, minutes % 60)
            }
        };
        append(&mut text, &written)?;
    }
    Ok(text)
}

fn read(args: Args<'_>) -> Outcome<'_> {
    let input = args.get(0)?;
    let format = format_operand(args, READ, 40684)?;
    let zone = zone(args, 2)?;
    if input.present().is_none() {
        return Ok(args.optional(3)?.unwrap_or(Evaluated::NULL));
    }
    let date = || {
        let text = args.string(&input, CONVERSION_FAILURE)?;
        let zone = or_null!(zone);
        let reading = match format {
            Some(format) => Reading::by_format(text, &format),
            None if args.has(1) => return Ok(Evaluated::NULL),
            None => Reading::free(text)?,
        };
        reading.and_then(|read| read.instant(&zone)).map(Evaluated::date).ok_or_else(no_date)
    };
    or_fallback(args, 4, date())
}

pub(crate) fn from_string(text: &str) -> Result<i64> {
    Reading::free(text)?.and_then(|reading| reading.instant(&Zone::UTC)).ok_or_else(no_date)
}

fn no_date() -> Error {
    Error::server(CONVERSION_FAILURE, "the text is not a complete and valid date")
}

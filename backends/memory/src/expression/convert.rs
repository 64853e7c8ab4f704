//! Asking for a value's type, and changing it.

use atomdoc_core::{Error, Result};
use bson::{Uuid, oid::ObjectId, spec::ElementType as Kind};

use super::{
    Evaluated, Node,
    call::{Args, Named, Operator, Outcome, Signature, Signature::*, or_null},
    date,
    parse::Parser,
    text,
};
use crate::values::{
    Number, OwnedValue, Value,
    decimal::{Decimal, Rounding},
    type_name, type_named,
};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$type", Exactly(1), |args| Ok(args.get(0)?.type_name().into())),
    Operator::new("$isNumber", Exactly(1), |args| Ok(args.get(0)?.or_null().is_number().into())),
    Operator::new("$convert", Custom(parse_convert), convert),
    Operator::new("$toBool", ONE, |args| shorthand(args, Kind::Boolean)),
    Operator::new("$toInt", ONE, |args| shorthand(args, Kind::Int32)),
    Operator::new("$toLong", ONE, |args| shorthand(args, Kind::Int64)),
    Operator::new("$toDouble", ONE, |args| shorthand(args, Kind::Double)),
    Operator::new("$toDecimal", ONE, |args| shorthand(args, Kind::Decimal128)),
    Operator::new("$toString", ONE, |args| shorthand(args, Kind::String)),
    Operator::new("$toDate", ONE, |args| shorthand(args, Kind::DateTime)),
    Operator::new("$toObjectId", ONE, |args| shorthand(args, Kind::ObjectId)),
    Operator::new("$toUUID", ONE, to_uuid),
    Operator::new("$tsSecond", Exactly(1), |args| timestamp_part(args, 5687301, |part| part.0)),
    Operator::new("$tsIncrement", Exactly(1), |args| timestamp_part(args, 5687302, |part| part.1)),
];

pub(super) const CONVERSION_FAILURE: i32 = 241;

const OPERANDS: Named = Named::new(
    (9, 9),
    &[("input", 9), ("to", 9)],
    &["onError", "onNull", "format", "byteOrder", "base"],
);
const ONE: Signature = Custom(parse_one);

fn parse_convert(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let operands = parser.arguments(Named(OPERANDS), spec)?;
    match operands[4..].iter().all(|operand| matches!(operand, Node::Absent)) {
        true => Ok(operands),
        false => Err(Error::unsupported("$convert with format, byteOrder or base")),
    }
}

fn parse_one(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let operands = parser.arguments(Any, spec)?;
    match operands.len() {
        1 => Ok(operands),
        _ => Err(Error::server(50723, "a conversion takes one operand")),
    }
}

fn shorthand(args: Args<'_>, to: Kind) -> Outcome<'_> {
    let input = args.get(0)?;
    converted(or_null!(input.present()), to)
}

/// Gives the operand at `fallback`, if there is one, in place of a failure to convert.
pub(super) fn or_fallback<'a>(args: Args<'a>, fallback: usize, result: Outcome<'a>) -> Outcome<'a> {
    match result {
        Err(error) if error.code() == Some(CONVERSION_FAILURE) => {
            args.optional(fallback)?.ok_or(error)
        }
        result => result,
    }
}

fn convert(args: Args<'_>) -> Outcome<'_> {
    let (to, input) = (args.get(1)?, args.get(0)?);
    let to = match to.or_null().as_doc() {
        Some(to) => Some(to.get("type").unwrap_or(Value::NULL)),
        None => to.present(),
    };
    let to = to.map(|to| target(args, to)).transpose()?;
    let Some(input) = input.present() else {
        return Ok(args.optional(3)?.unwrap_or(Evaluated::NULL));
    };
    let to = or_null!(to);
    if input.kind == Kind::Binary && to == Kind::String {
        return Err(args.unsupported("from binData to string"));
    }
    or_fallback(args, 2, converted(input, to))
}

fn target(args: Args<'_>, to: Value<'_>) -> Result<Kind> {
    match (to.as_str(), to.as_number().and_then(Number::exact_i32)) {
        // Nothing converts to either.
        (Some("missing"), _) | (_, Some(0)) => Some(Kind::Undefined),
        (Some(name), _) => Some(type_named(name).ok_or_else(|| args.needs(2, "a known type"))?),
        (_, Some(-1)) => Some(Kind::MinKey),
        (_, Some(tag @ 1..=127)) => Kind::from(tag as u8),
        _ => None,
    }
    .ok_or_else(|| args.needs(9, "the name or the number of a type"))
}

fn failure(value: Value<'_>, to: Kind) -> Error {
    let (from, to) = (type_name(value.kind), type_name(to));
    // The server quotes the text too, so an expression can fail on purpose with its own message.
    let text = value.as_str().map(|text| format!(": '{text:.100}'")).unwrap_or_default();
    Error::server(CONVERSION_FAILURE, format!("this {from} does not convert to {to}{text}"))
}

fn converted<'a>(value: Value<'_>, to: Kind) -> Outcome<'a> {
    let result = match (value.kind, to) {
        (_, Kind::Boolean) => Some(value.is_truthy().into()),
        (_, Kind::String) => Some(text::convert(value)?.as_str().into()),
        (Kind::String, Kind::DateTime) => {
            Some(Evaluated::date(date::from_string(value.as_str().unwrap_or_default())?))
        }
        (Kind::String, Kind::Array | Kind::EmbeddedDocument)
        | (Kind::Binary, Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Array)
        | (_, Kind::Binary) => {
            let (from, to) = (type_name(value.kind), type_name(to));
            return Err(Error::unsupported(&format!("$convert from {from} to {to}")));
        }
        (Kind::String, _) => value.as_str().and_then(|text| parsed(text, to)),
        (Kind::ObjectId, Kind::ObjectId) => Some(Evaluated::Owned(value.into())),
        (Kind::DateTime | Kind::ObjectId | Kind::Timestamp, Kind::DateTime) => {
            date::instant(value).map(Evaluated::date)
        }
        (Kind::Int32 | Kind::Boolean, Kind::DateTime) | (Kind::DateTime, Kind::Int32) => None,
        _ => {
            let flag = value.as_bool().map(|flag| Number::Int(flag.into()));
            let number = value.as_number().or(flag).or(value.as_date().map(Number::Long));
            number.and_then(|number| cast(number, to))
        }
    };
    result.ok_or_else(|| failure(value, to))
}

fn cast<'a>(number: Number, to: Kind) -> Option<Evaluated<'a>> {
    match (to, number) {
        (Kind::Int32, Number::Double(double))
            if double > i32::MAX.into() || double < i32::MIN.into() =>
        {
            None
        }
        (Kind::Int32, _) => i32::try_from(number.truncated()?).ok().map(Into::into),
        (Kind::Int64, _) => number.truncated().map(Into::into),
        (Kind::DateTime, _) => number.truncated().map(Evaluated::date),
        (Kind::Double, Number::Decimal(decimal)) => {
            let double = decimal.to_f64();
            (double.is_normal() || decimal.is_zero() || !decimal.is_finite()).then(|| double.into())
        }
        (Kind::Double, _) => Some(number.to_f64().into()),
        (Kind::Decimal128, _) => Some(Number::Decimal(number.to_decimal()).into()),
        _ => None,
    }
}

fn parsed<'a>(text: &str, to: Kind) -> Option<Evaluated<'a>> {
    match to {
        Kind::Int32 => text.parse::<i32>().ok().map(Into::into),
        Kind::Int64 => text.parse::<i64>().ok().map(Into::into),
        Kind::Double if text.contains(['x', 'X']) => hexadecimal(text).map(Into::into),
        Kind::Double => {
            let double: f64 = text.parse().ok()?;
            let digits = text.split(['e', 'E']).next()?;
            let is_lost = (double == 0.0 || double.is_infinite())
                && digits.contains(|digit| matches!(digit, '1'..='9'));
            (!is_lost).then(|| double.into())
        }
        Kind::Decimal128 => Some(Number::Decimal(Decimal::parse(text, Rounding::Down)?).into()),
        Kind::ObjectId => ObjectId::parse_str(text).ok().map(Into::into),
        _ => None,
    }
}

/// C's form, as in `-0x1.8p3`. The server refuses it only where it has no sign.
fn hexadecimal(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['+', '-'])?.strip_prefix('0')?.strip_prefix(['x', 'X'])?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut bits = None;
    for digit in whole.chars().chain(fraction.chars()) {
        let (digit, so_far) = (u64::from(digit.to_digit(16)?), bits.unwrap_or(0u64));
        // A digit beyond the precision matters only in that it breaks a tie in rounding.
        let is_full = so_far.leading_zeros() < 4;
        exponent += 4 * i64::from(is_full);
        bits = Some(if is_full { so_far | u64::from(digit != 0) } else { so_far << 4 | digit });
    }
    if bits? == 0 {
        return Some(sign * 0.0);
    }
    // Two factors, because one alone could leave the range of a double.
    let scale = |exponent: i64| (exponent as f64).exp2();
    let double = sign * bits? as f64 * scale(exponent / 2) * scale(exponent - exponent / 2);
    (double != 0.0 && double.is_finite()).then_some(double)
}

fn to_uuid(args: Args<'_>) -> Outcome<'_> {
    let input = args.get(0)?;
    let value = or_null!(input.present());
    match value.as_binary() {
        Some((text::UUID_SUBTYPE, _)) => return Ok(input),
        None if value.is_number() || value.as_array().is_some() => {
            return Err(args.unsupported("of a number or an array"));
        }
        _ => {}
    }
    let uuid = value.as_str().filter(|text| text.len() == 36).and_then(|t| Uuid::parse_str(t).ok());
    let uuid = uuid.ok_or_else(|| failure(value, Kind::Binary))?;
    let bytes = [&16i32.to_le_bytes()[..], &[text::UUID_SUBTYPE], &uuid.bytes()].concat();
    Ok(Evaluated::Owned(OwnedValue::new(Kind::Binary, &bytes)))
}

fn timestamp_part(args: Args<'_>, code: i32, part: fn((u32, u32)) -> u32) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    Ok(i64::from(part(args.typed(&input, text::timestamp, code, "a timestamp")?)).into())
}

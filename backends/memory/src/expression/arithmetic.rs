//! Exact arithmetic, rounding and bits. A long that overflows becomes a double.

use atomdoc_core::{Error, Result};

use super::{
    Evaluated,
    call::{Args, Folding, Operator, Outcome, Signature::*, or_null},
};
use crate::values::{
    Number, Value,
    decimal::{Decimal, Rounding},
    number::Pair,
};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$add", Any, add).folding(Folding::Leading),
    Operator::new("$subtract", Exactly(2), subtract),
    Operator::new("$multiply", Any, multiply).folding(Folding::Leading),
    Operator::new("$divide", Exactly(2), divide),
    Operator::new("$mod", Exactly(2), remainder),
    Operator::new("$abs", Exactly(1), abs),
    Operator::new("$ceil", Exactly(1), |args| whole(args, f64::ceil, Rounding::Ceiling)),
    Operator::new("$floor", Exactly(1), |args| whole(args, f64::floor, Rounding::Floor)),
    Operator::new("$round", Between(1, 2), |args| round(args, Rounding::HalfEven)),
    Operator::new("$trunc", Between(1, 2), |args| round(args, Rounding::Down)),
    Operator::new("$bitAnd", Any, |args| bits(args, -1, |a, b| a & b)).folding(Folding::Gathered),
    Operator::new("$bitOr", Any, |args| bits(args, 0, |a, b| a | b)).folding(Folding::Gathered),
    Operator::new("$bitXor", Any, |args| bits(args, 0, |a, b| a ^ b)).folding(Folding::Gathered),
    Operator::new("$bitNot", Exactly(1), bit_not),
];

const TYPE_MISMATCH: i32 = 14;

/// The only operand, or `None` if it is null or missing.
pub(super) fn single(args: Args<'_>) -> Result<Option<Number>> {
    let value = args.get(0)?;
    value.present().map(|_| args.number(&value, 28765)).transpose()
}

/// The two operands, or `None` if either is null or missing.
pub(super) fn both(args: Args<'_>, codes: (i32, i32)) -> Result<Option<(Number, Number)>> {
    let (left, right) = args.pair()?;
    if left.present().is_none() || right.present().is_none() {
        return Ok(None);
    }
    Ok(Some((args.number(&left, codes.0)?, args.number(&right, codes.1)?)))
}

/// A total of ints is an int if it fits, even if a step on the way did not.
fn narrowed(total: Number, only_ints: bool) -> Number {
    match total {
        Number::Long(long) if only_ints => Number::narrowest(long),
        _ => total,
    }
}

fn date_overflow() -> Error {
    Error::server(15, "the date is out of range")
}

fn milliseconds(number: Number) -> Option<i64> {
    match number {
        Number::Double(double) => Number::Double(double.round()).truncated(),
        Number::Decimal(decimal) => decimal.to_i64(Rounding::HalfEven),
        _ => number.truncated(),
    }
}

fn add(args: Args<'_>) -> Outcome<'_> {
    let (mut total, mut only_ints, mut is_date) = (Number::Int(0), true, false);
    for operand in args.each() {
        let operand = operand?;
        let term = match or_null!(operand.present()).as_date() {
            Some(_) if is_date => return Err(args.needs(16612, "at most one date")),
            Some(date) => {
                is_date = true;
                Number::Long(date)
            }
            None => args.number(&operand, TYPE_MISMATCH)?,
        };
        only_ints &= matches!(term, Number::Int(_));
        total = if is_date {
            let sum = milliseconds(total).zip(milliseconds(term));
            Number::Long(sum.and_then(|(a, b)| a.checked_add(b)).ok_or_else(date_overflow)?)
        } else {
            total.plus(term)
        };
    }
    Ok(if is_date { Evaluated::date(total.saturated()) } else { narrowed(total, only_ints).into() })
}

fn subtract(args: Args<'_>) -> Outcome<'_> {
    let (left, right) = args.pair()?;
    match (or_null!(left.present()).as_date(), or_null!(right.present()).as_date()) {
        (Some(later), Some(earlier)) => Ok(later.wrapping_sub(earlier).into()),
        (Some(date), None) => {
            let span = milliseconds(args.number(&right, TYPE_MISMATCH)?);
            span.and_then(|span| date.checked_sub(span))
                .map(Evaluated::date)
                .ok_or_else(date_overflow)
        }
        _ => {
            let (a, b) = (args.number(&left, TYPE_MISMATCH)?, args.number(&right, TYPE_MISMATCH)?);
            Ok(a.minus(b).into())
        }
    }
}

fn multiply(args: Args<'_>) -> Outcome<'_> {
    // The server also keeps a running double, and uses it after an overflow or a double factor.
    let (mut product, mut inexact, mut only_ints) = (Number::Int(1), 1.0, true);
    for operand in args.each() {
        let operand = operand?;
        or_null!(operand.present());
        let factor = args.number(&operand, TYPE_MISMATCH)?;
        only_ints &= matches!(factor, Number::Int(_));
        inexact *= factor.to_f64();
        product = match product.checked_mul(factor) {
            None | Some(Number::Double(_)) => Number::Double(inexact),
            Some(exact) => exact,
        };
    }
    Ok(narrowed(product, only_ints).into())
}

fn divide(args: Args<'_>) -> Outcome<'_> {
    let (dividend, divisor) = or_null!(both(args, (TYPE_MISMATCH, TYPE_MISMATCH))?);
    if divisor.is_zero() {
        return Err(args.needs(2, "a divisor other than zero"));
    }
    Ok(dividend.over(divisor).into())
}

fn remainder(args: Args<'_>) -> Outcome<'_> {
    let (dividend, divisor) = or_null!(both(args, (16611, 16611))?);
    let by_zero = |code| Err(args.needs(code, "a divisor other than zero"));
    match dividend.widen(divisor) {
        Pair::Decimals(..) if divisor.is_zero() => by_zero(5733415),
        _ if divisor.is_zero() => by_zero(16610),
        Pair::Ints(a, b) => Ok(Number::narrowest(a % b).into()),
        Pair::Longs(a, b) => Ok(a.wrapping_rem(b).into()),
        Pair::Doubles(a, b) => Ok((a % b).into()),
        Pair::Decimals(a, b) => Ok(Number::Decimal(a.rem(b)).into()),
    }
}

fn abs(args: Args<'_>) -> Outcome<'_> {
    Ok(match or_null!(single(args)?) {
        Number::Int(int) => Number::narrowest(i64::from(int).abs()).into(),
        Number::Long(long) => {
            long.checked_abs().ok_or_else(|| args.needs(28680, "a long above the lowest"))?.into()
        }
        Number::Double(double) => double.abs().into(),
        Number::Decimal(decimal) => Number::Decimal(decimal.abs()).into(),
    })
}

fn whole(args: Args<'_>, of_double: fn(f64) -> f64, rounding: Rounding) -> Outcome<'_> {
    Ok(match or_null!(single(args)?) {
        Number::Double(double) => of_double(double).into(),
        Number::Decimal(decimal) => Number::Decimal(decimal.quantize(0, rounding)).into(),
        integer => integer.into(),
    })
}

/// Rounds to a decimal place. Where that takes over 34 digits, the value is padded to 34.
fn at_place(value: Decimal, place: i32, rounding: Rounding) -> Decimal {
    let rounded = value.quantize(-place, rounding);
    if rounded.is_nan() { value.padded() } else { rounded }
}

fn round(args: Args<'_>, rounding: Rounding) -> Outcome<'_> {
    let value = or_null!(args.present(0)?);
    let number = args.number(&value, 51081)?;
    let place = args.optional(1)?.unwrap_or(0.into());
    or_null!(place.present());
    let place = args.number(&place, 16004)?;
    place.rounded().ok_or_else(|| args.needs(31109, "a place that fits a long"))?;
    let place = match place.exact_i32() {
        Some(place @ -20..=100) => place,
        Some(_) => return Err(args.needs(51083, "a place from -20 to 100")),
        None => return Err(args.needs(51082, "a whole number for the place")),
    };
    let rounded = || at_place(number.to_exact_decimal(), place, rounding);
    Ok(match number {
        Number::Decimal(_) => Number::Decimal(rounded()).into(),
        Number::Double(_) => rounded().to_f64().into(),
        _ if place >= 0 => number.into(),
        _ => {
            let long = rounded().to_i64(rounding);
            let long = long.ok_or_else(|| args.needs(51080, "a result that fits a long"))?;
            match number {
                // The server checks only the upper bound, so a result below the least int wraps.
                Number::Int(_) if long <= i32::MAX.into() => (long as i32).into(),
                _ => long.into(),
            }
        }
    })
}

fn bits(args: Args<'_>, identity: i64, combine: fn(i64, i64) -> i64) -> Outcome<'_> {
    let (mut result, mut only_ints) = (identity, true);
    for operand in args.each() {
        let operand = operand?;
        only_ints &= or_null!(operand.present()).as_i32().is_some();
        let bits = args.typed(&operand, Value::as_i64, TYPE_MISMATCH, "an int or a long")?;
        result = combine(result, bits);
    }
    Ok(narrowed(Number::Long(result), only_ints).into())
}

fn bit_not(args: Args<'_>) -> Outcome<'_> {
    match or_null!(single(args)?) {
        Number::Int(int) => Ok((!int).into()),
        Number::Long(long) => Ok((!long).into()),
        _ => Err(args.needs(TYPE_MISMATCH, "an int or a long")),
    }
}

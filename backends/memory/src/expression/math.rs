//! Powers, logarithms and trigonometry.
//!
//! Most refuse decimals: the server's library does not round those correctly, so no other library
//! gives its last digits.

use std::f64::consts::{LN_2, PI};

use atomdoc_core::Result;

use super::{
    arithmetic::{both, single},
    call::{Args, Operator, Outcome, Signature::*, or_null},
};
use crate::values::{
    Number,
    decimal::{Decimal, Rounding},
    number::Pair,
};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$sqrt", Exactly(1), sqrt),
    Operator::new("$pow", Exactly(2), pow),
    Operator::new("$exp", Exactly(1), |args| apply(args, f64::exp, ALL)),
    Operator::new("$ln", Exactly(1), |args| apply(args, f64::ln, (|x| x > 0.0, 28766))),
    Operator::new("$log10", Exactly(1), |args| apply(args, f64::log10, (|x| x > 0.0, 28761))),
    Operator::new("$log", Exactly(2), log),
    Operator::new("$sin", Exactly(1), |args| apply(args, f64::sin, FINITE)),
    Operator::new("$cos", Exactly(1), |args| apply(args, f64::cos, FINITE)),
    Operator::new("$tan", Exactly(1), |args| apply(args, f64::tan, FINITE)),
    Operator::new("$asin", Exactly(1), |args| apply(args, f64::asin, UNIT)),
    Operator::new("$acos", Exactly(1), |args| apply(args, f64::acos, UNIT)),
    Operator::new("$atan", Exactly(1), |args| apply(args, f64::atan, ALL)),
    Operator::new("$atan2", Exactly(2), atan2),
    Operator::new("$sinh", Exactly(1), |args| apply(args, f64::sinh, ALL)),
    Operator::new("$cosh", Exactly(1), |args| apply(args, f64::cosh, ALL)),
    Operator::new("$tanh", Exactly(1), |args| apply(args, f64::tanh, ALL)),
    Operator::new("$asinh", Exactly(1), |args| apply(args, asinh, ALL)),
    Operator::new("$acosh", Exactly(1), |args| apply(args, acosh, (|x| x >= 1.0, 50989))),
    Operator::new("$atanh", Exactly(1), |args| apply(args, atanh, UNIT)),
    Operator::new("$degreesToRadians", Exactly(1), |args| scale(args, PI / 180.0, PI_OVER_180)),
    Operator::new("$radiansToDegrees", Exactly(1), |args| {
        scale(args, 180.0 / PI, DEGREES_A_RADIAN)
    }),
];

const PI_OVER_180: &str = "0.01745329251994329576923690768488613";
const DEGREES_A_RADIAN: &str = "57.29577951308232087679815481410517";

/// Which operands a function takes, and the error code for the others. NaN always passes.
type Domain = (fn(f64) -> bool, i32);

const ALL: Domain = (|_| true, 0);
const FINITE: Domain = (f64::is_finite, 50989);
const UNIT: Domain = (|x| x.abs() <= 1.0, 50989);

fn double(args: Args<'_>, number: Number, (contains, code): Domain) -> Result<f64> {
    match number {
        Number::Decimal(_) => Err(args.unsupported("of a decimal")),
        _ if number.is_nan() || contains(number.to_f64()) => Ok(number.to_f64()),
        _ => Err(args.needs(code, "a number within its domain")),
    }
}

fn apply(args: Args<'_>, function: fn(f64) -> f64, domain: Domain) -> Outcome<'_> {
    Ok(function(double(args, or_null!(single(args)?), domain)?).into())
}

// The inverse hyperbolic functions follow C's formulas, because Rust's are less precise.

/// Past this, adding one to the square changes nothing.
const HUGE: f64 = (1 << 28) as f64;

fn asinh(signed: f64) -> f64 {
    let magnitude = match signed.abs() {
        x if x > HUGE => x.ln() + LN_2,
        x if x > 2.0 => (2.0 * x + 1.0 / ((x * x + 1.0).sqrt() + x)).ln(),
        x => (x + x * x / (1.0 + (1.0 + x * x).sqrt())).ln_1p(),
    };
    magnitude.copysign(signed)
}

fn acosh(x: f64) -> f64 {
    match x - 1.0 {
        _ if x >= HUGE => x.ln() + LN_2,
        _ if x > 2.0 => (2.0 * x - 1.0 / (x + (x * x - 1.0).sqrt())).ln(),
        excess => (excess + (2.0 * excess + excess * excess).sqrt()).ln_1p(),
    }
}

fn atanh(signed: f64) -> f64 {
    let ratio = match signed.abs() {
        x if x < 0.5 => 2.0 * x + 2.0 * x * x / (1.0 - x),
        x => 2.0 * x / (1.0 - x),
    };
    (0.5 * ratio.ln_1p()).copysign(signed)
}

fn sqrt(args: Args<'_>) -> Outcome<'_> {
    match or_null!(single(args)?) {
        number if number < Number::Int(0) && !number.is_nan() => {
            Err(args.needs(28714, "a number that is not negative"))
        }
        Number::Decimal(decimal) => Ok(Number::Decimal(decimal.sqrt()).into()),
        number => Ok(number.to_f64().sqrt().into()),
    }
}

fn pow(args: Args<'_>) -> Outcome<'_> {
    let (base, exponent) = or_null!(both(args, (28762, 28763))?);
    if base.is_zero() && exponent.to_f64() < 0.0 {
        return Err(args.needs(28764, "an exponent that is not negative for a base of zero"));
    }
    let exact = |base: i64, exponent: i64| match base {
        -1..=1 if exponent != 0 => Some(if exponent % 2 == 0 { base.abs() } else { base }),
        _ => base.checked_pow(exponent.try_into().ok()?),
    };
    let power = match base.widen(exponent) {
        Pair::Ints(base, exponent) => exact(base, exponent).map(Number::narrowest),
        Pair::Longs(base, exponent) => exact(base, exponent).map(Number::Long),
        Pair::Doubles(..) => None,
        Pair::Decimals(..) => return Err(args.unsupported("of a decimal")),
    };
    Ok(power.unwrap_or_else(|| Number::Double(base.to_f64().powf(exponent.to_f64()))).into())
}

fn log(args: Args<'_>) -> Outcome<'_> {
    let (number, base) = or_null!(both(args, (28756, 28757))?);
    let number = double(args, number, (|x| x > 0.0, 28758))?;
    let base = double(args, base, (|x| x > 0.0 && x != 1.0, 28759))?;
    Ok((number.ln() / base.ln()).into())
}

fn atan2(args: Args<'_>) -> Outcome<'_> {
    let y = or_null!(args.present(0)?);
    let y = args.number(&y, 51044)?;
    let x = or_null!(args.present(1)?);
    let x = args.number(&x, 51045)?;
    Ok(double(args, y, ALL)?.atan2(double(args, x, ALL)?).into())
}

fn scale<'a>(args: Args<'a>, factor: f64, decimal_factor: &str) -> Outcome<'a> {
    Ok(match or_null!(single(args)?) {
        Number::Decimal(angle) => {
            let factor = Decimal::parse(decimal_factor, Rounding::HalfEven).expect("a decimal");
            Number::Decimal(angle.mul(factor)).into()
        }
        angle => (angle.to_f64() * factor).into(),
    })
}

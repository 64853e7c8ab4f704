//! The series of preferred numbers to which `$bucketAuto` rounds its boundaries.

use atomdoc_core::{Error, Result};

use crate::values::{Number, Value};

const R20: [u16; 20] = [
    100, 112, 125, 140, 160, 180, 200, 224, 250, 280, 315, 355, 400, 450, 500, 560, 630, 710, 800,
    900,
];
/// What R40 adds to R20. The server lacks 335.
const R40: [u16; 19] =
    [106, 118, 132, 150, 170, 190, 212, 236, 265, 300, 375, 425, 475, 530, 600, 670, 750, 850, 950];
/// The server has only what R80 adds to R40.
const R80: [u16; 40] = [
    103, 109, 115, 122, 128, 136, 145, 155, 165, 175, 185, 195, 206, 218, 230, 243, 258, 272, 290,
    307, 325, 345, 365, 387, 412, 437, 462, 487, 515, 545, 575, 615, 650, 690, 730, 775, 825, 875,
    925, 975,
];
const E24: [u16; 24] = [
    10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91,
];

/// Equal steps on a logarithmic scale, to three digits, except that the standard has 920 for 919.
fn e192() -> [u16; 192] {
    std::array::from_fn(|step| match (100.0 * 10f64.powf(step as f64 / 192.0)).round() as u16 {
        919 => 920,
        number => number,
    })
}

pub(super) enum Granularity {
    PowersOfTwo,
    /// One decade, in ascending order.
    Series(Vec<u16>),
}

impl Granularity {
    pub fn parse(name: &str) -> Result<Self> {
        let every = |step, series: &[u16]| series.iter().copied().step_by(step).collect();
        let mut series = match name {
            "POWERSOF2" => return Ok(Self::PowersOfTwo),
            "1-2-5" => vec![10, 20, 50],
            "R5" => vec![10, 16, 25, 40, 63],
            "R10" => every(2, &R20),
            "R20" => R20.to_vec(),
            "R40" => [&R20[..], &R40].concat(),
            "R80" => R80.to_vec(),
            "E6" => every(4, &E24),
            "E12" => every(2, &E24),
            "E24" => E24.to_vec(),
            "E48" => every(4, &e192()),
            "E96" => every(2, &e192()),
            "E192" => e192().to_vec(),
            _ => return Err(Error::server(40257, format!("`{name}` is not a granularity"))),
        };
        series.sort_unstable();
        Ok(Self::Series(series))
    }

    /// The value as a number that a granularity applies to.
    pub fn check(value: Value<'_>) -> Result<Number> {
        let code = match value.as_number() {
            None => 40258,
            Some(number) if number.is_nan() => 40259,
            Some(number) if number < Number::Int(0) => 40260,
            Some(number) => return Ok(number),
        };
        Err(Error::server(code, "a granularity needs numbers that are not negative"))
    }

    /// The nearest preferred number above the value, or below it. Zero stays zero.
    pub fn round(&self, value: Value<'_>, is_up: bool) -> Result<Number> {
        match (self, Self::check(value)?) {
            (_, zero) if zero.is_zero() => Ok(zero),
            (Self::Series(_), infinity) if !infinity.is_finite() => Ok(infinity),
            (_, number) if !number.is_finite() => {
                Err(Error::server(11785400, "`POWERSOF2` needs finite numbers"))
            }
            (Self::PowersOfTwo, Number::Decimal(_)) => {
                Err(Error::unsupported("POWERSOF2 of a decimal"))
            }
            (Self::PowersOfTwo, number) => Ok(power_of_two(number, is_up)),
            (Self::Series(series), number) => Ok(preferred(series, number, is_up)),
        }
    }
}

fn power_of_two(number: Number, is_up: bool) -> Number {
    let exponent = match (number, is_up) {
        (Number::Double(double), true) => double.log2().floor() as i32 + 1,
        (Number::Double(double), false) => double.log2().ceil() as i32 - 1,
        (whole, true) => whole.saturated().ilog2() as i32 + 1,
        (whole, false) => (whole.saturated() - 1).checked_ilog2().map_or(-1, |log| log as i32),
    };
    match exponent {
        0..63 => Number::narrowest(1 << exponent),
        _ => Number::Double(f64::from(exponent).exp2()),
    }
}

/// The scale moves by one factor of ten at a time, which shows in the last digit of a result.
fn preferred(series: &[u16], number: Number, is_up: bool) -> Number {
    const TEN: Number = Number::Int(10);
    let (number, mut scale) = match number {
        Number::Decimal(_) => (number, Number::Decimal(1.into())),
        _ => (Number::Double(number.to_f64()), Number::Double(1.0)),
    };
    let at = |position: usize, scale| Number::Double(series[position].into()).times(scale);
    let last = series.len() - 1;
    let found = if is_up {
        while at(last, scale) <= number {
            scale = scale.times(TEN);
        }
        while at(last, scale.over(TEN)) > number {
            scale = scale.over(TEN);
        }
        (0..=last).map(|position| at(position, scale)).find(|it| *it > number)
    } else {
        while at(0, scale.times(TEN)) < number {
            scale = scale.times(TEN);
        }
        while at(0, scale) >= number {
            scale = scale.over(TEN);
        }
        (0..=last).map(|position| at(position, scale)).rfind(|it| *it < number)
    };
    found.unwrap_or(number)
}

//! Stores a `rust_decimal::Decimal` as a `Decimal128`, and writes it as text in JSON.
//!
//! Use it as `#[serde(with = "atomdoc::decimal")]`, also on options, lists and maps of decimals.
//! The field can be `inc`, and has ranges, sorts and sums. Nothing is ever rounded: a result that a
//! `Decimal` cannot hold is refused.

use bson::{Bson, Decimal128};
use rust_decimal::Decimal;
use serde::{Deserializer, Serialize, Serializer, de};

use super::{DECIMAL, Single, Through, arrived, unexpected};
use crate::{
    shape::{Scalar, Shape},
    value::Digits,
};

module!(DECIMAL);

fn widened(number: &Decimal) -> Decimal128 {
    Digits { mantissa: number.mantissa(), scale: number.scale() as i32 }.into()
}

/// The same number, with as many of its trailing zeros as fit.
fn narrowed(number: Decimal128) -> Option<Decimal> {
    let Digits { mut mantissa, mut scale } = Digits::of(number)?;
    while scale < 0 {
        (mantissa, scale) = (mantissa.checked_mul(10)?, scale + 1);
    }
    let is_too_long = |mantissa: i128, scale| {
        scale > Decimal::MAX_SCALE as i32 || mantissa.abs() > Decimal::MAX.mantissa()
    };
    while is_too_long(mantissa, scale) && scale > 0 && mantissa % 10 == 0 {
        (mantissa, scale) = (mantissa / 10, scale - 1);
    }
    Decimal::try_from_i128_with_scale(mantissa, scale as u32).ok()
}

impl Through<DECIMAL> for Decimal {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => widened(self).serialize(serializer),
        }
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match arrived(deserializer)? {
            (Bson::Decimal128(number), _) => narrowed(number),
            (Bson::Int32(whole), _) => Some(whole.into()),
            (Bson::Int64(whole), _) => Some(whole.into()),
            (Bson::String(text), true) => text.parse().ok().and_then(narrowed),
            (Bson::Double(number), true) => format!("{number:e}").parse().ok().and_then(narrowed),
            (other, _) => return Err(unexpected("a Decimal128", &other)),
        };
        number.ok_or_else(|| de::Error::custom("this is no number that a `Decimal` holds exactly"))
    }

    fn shape() -> Shape {
        Shape::Scalar(Scalar::ShortDecimal)
    }
}

impl Single<DECIMAL> for Decimal {}

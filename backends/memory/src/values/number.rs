//! The four numeric types as one, with the server's order and widening rules.

use std::cmp::Ordering;

use super::decimal::{Decimal, Rounding};

/// 2^63, the first double past the longs.
const LONG_LIMIT: f64 = -(i64::MIN as f64);

/// A number of any type. Numbers compare by value; NaN is the lowest, and equals itself.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
}

/// Two numbers in the wider of their types.
pub(crate) enum Pair {
    Ints(i64, i64),
    Longs(i64, i64),
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Number {
    /// An int if the value fits one, or else a long.
    pub fn narrowest(value: i64) -> Self {
        i32::try_from(value).map_or(Self::Long(value), Self::Int)
    }

    pub fn is_nan(self) -> bool {
        match self {
            Self::Int(_) | Self::Long(_) => false,
            Self::Double(value) => value.is_nan(),
            Self::Decimal(value) => value.is_nan(),
        }
    }

    pub fn is_finite(self) -> bool {
        match self {
            Self::Decimal(value) => value.is_finite(),
            _ => self.to_f64().is_finite(),
        }
    }

    pub fn is_zero(self) -> bool {
        match self {
            Self::Decimal(value) => value.is_zero(),
            _ => self.to_f64() == 0.0,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value.into(),
            Self::Long(value) => value as f64,
            Self::Double(value) => value,
            Self::Decimal(value) => value.to_f64(),
        }
    }

    /// The decimal that arithmetic uses, in which a double keeps 15 digits.
    pub fn to_decimal(self) -> Decimal {
        match self {
            Self::Int(value) => i64::from(value).into(),
            Self::Long(value) => value.into(),
            Self::Double(value) => Decimal::from_f64(value),
            Self::Decimal(value) => value,
        }
    }

    /// The value without its fraction, if that fits a long.
    pub fn truncated(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Long(value) => Some(value),
            Self::Double(value) => {
                (-LONG_LIMIT..LONG_LIMIT).contains(&value).then_some(value as i64)
            }
            Self::Decimal(value) => value.to_i64(Rounding::Down),
        }
    }

    /// The server's coercion to a long. A double is truncated, and is `None` if it does not fit. A
    /// decimal is rounded, and is `i64::MIN` if it does not fit.
    pub fn rounded(self) -> Option<i64> {
        match self {
            Self::Decimal(value) => value.to_i64(Rounding::HalfEven).or(Some(i64::MIN)),
            _ => self.truncated(),
        }
    }

    /// As [`Number::rounded`], with the nearest long for a double that does not fit.
    pub fn coerced(self) -> i64 {
        self.rounded().unwrap_or_else(|| self.saturated())
    }

    /// The value without its fraction, or the nearest long. NaN is zero.
    pub fn saturated(self) -> i64 {
        self.truncated().unwrap_or_else(|| self.to_f64() as i64)
    }

    /// The value, if it is whole and fits a long.
    pub fn exact_i64(self) -> Option<i64> {
        self.truncated().filter(|&whole| Self::Long(whole) == self)
    }

    /// The value, if it is whole and fits an int.
    pub fn exact_i32(self) -> Option<i32> {
        self.exact_i64()?.try_into().ok()
    }

    /// One representative for all the numbers that are equal: a long, else a double, else a decimal.
    pub fn canonical(self) -> Self {
        match (self.exact_i64(), self) {
            (Some(whole), _) => Self::Long(whole),
            _ if self.is_nan() => Self::Double(f64::NAN),
            (_, Self::Decimal(value)) => match Self::Double(value.to_f64()) {
                double if double == self => double,
                _ => Self::Decimal(value.reduced()),
            },
            _ => self,
        }
    }

    pub fn widen(self, other: Self) -> Pair {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Pair::Ints(a.into(), b.into()),
            (Self::Decimal(_), _) | (_, Self::Decimal(_)) => {
                Pair::Decimals(self.to_decimal(), other.to_decimal())
            }
            (Self::Double(_), _) | (_, Self::Double(_)) => {
                Pair::Doubles(self.to_f64(), other.to_f64())
            }
            _ => Pair::Longs(self.saturated(), other.saturated()),
        }
    }

    /// The sum. Ints overflow into a long; a long that overflows is `None`.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.combine(other, i64::checked_add, |a, b| a + b, Decimal::add)
    }

    /// The difference, which overflows as a sum does.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.combine(other, i64::checked_sub, |a, b| a - b, Decimal::sub)
    }

    /// The product, which overflows as a sum does.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        self.combine(other, i64::checked_mul, |a, b| a * b, Decimal::mul)
    }

    /// The sum, which is a double where a long would overflow.
    pub fn plus(self, other: Self) -> Self {
        self.checked_add(other).unwrap_or_else(|| Self::Double(self.to_f64() + other.to_f64()))
    }

    /// The difference, which is a double where a long would overflow.
    pub fn minus(self, other: Self) -> Self {
        self.checked_sub(other).unwrap_or_else(|| Self::Double(self.to_f64() - other.to_f64()))
    }

    /// The product, which is a double where a long would overflow.
    pub fn times(self, other: Self) -> Self {
        self.checked_mul(other).unwrap_or_else(|| Self::Double(self.to_f64() * other.to_f64()))
    }

    /// The quotient, as a decimal or else a double.
    pub fn over(self, other: Self) -> Self {
        match self.widen(other) {
            Pair::Decimals(a, b) => Self::Decimal(a.div(b)),
            _ => Self::Double(self.to_f64() / other.to_f64()),
        }
    }

    fn combine(
        self,
        other: Self,
        longs: fn(i64, i64) -> Option<i64>,
        doubles: fn(f64, f64) -> f64,
        decimals: fn(Decimal, Decimal) -> Decimal,
    ) -> Option<Self> {
        match self.widen(other) {
            Pair::Ints(a, b) => longs(a, b).map(Self::narrowest),
            Pair::Longs(a, b) => longs(a, b).map(Self::Long),
            Pair::Doubles(a, b) => Some(Self::Double(doubles(a, b))),
            Pair::Decimals(a, b) => Some(Self::Decimal(decimals(a, b))),
        }
    }

    /// The decimal that comparisons use, in which a double keeps 34 digits.
    pub fn to_exact_decimal(self) -> Decimal {
        match self {
            Self::Double(value) => Decimal::from_f64_exact(value),
            _ => self.to_decimal(),
        }
    }
}

/// Compares without rounding the long, which a double cannot always hold.
fn compare_long_to_double(long: i64, double: f64) -> Option<Ordering> {
    match (long as f64).partial_cmp(&double)? {
        Ordering::Equal => Some(i128::from(long).cmp(&(double as i128))),
        unequal => Some(unequal),
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let order = match (*self, *other) {
            (Self::Int(a), Self::Int(b)) => return a.cmp(&b),
            (Self::Long(a), Self::Long(b)) => return a.cmp(&b),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(&b),
            (Self::Decimal(_), _) | (_, Self::Decimal(_)) => {
                self.to_exact_decimal().compare(other.to_exact_decimal())
            }
            (a, Self::Double(b)) => compare_long_to_double(a.saturated(), b),
            (Self::Double(a), b) => compare_long_to_double(b.saturated(), a).map(Ordering::reverse),
            (a, b) => return a.saturated().cmp(&b.saturated()),
        };
        order.unwrap_or_else(|| other.is_nan().cmp(&self.is_nan()))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

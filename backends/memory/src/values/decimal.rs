//! BSON's 128-bit decimal, computed by libdecnumber.

use std::{cmp::Ordering, fmt};

use bson::Decimal128;
pub(crate) use dec::Rounding;

/// Room for 36 digits, of which a context uses 34.
type Digits = dec::Decimal<12>;
type Context = dec::Context<Digits>;

const PRECISION: usize = 34;
pub(super) const EXPONENT_BIAS: i32 = 6176;
const COEFFICIENT_BITS: u32 = 113;

/// A decimal as BSON stores it. `==` compares the bits, so 1.0 is not 1.00.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Decimal(pub Decimal128);

fn context() -> Context {
    let mut context = Context::default();
    context.set_precision(PRECISION).expect("34 digits fit");
    context.set_max_exponent(6144).expect("a valid exponent");
    context.set_min_exponent(-6143).expect("a valid exponent");
    context.set_rounding(Rounding::HalfEven);
    context.set_clamp(true);
    context
}

impl Decimal {
    /// Reads a number, rounding it to 34 digits. One too large or too small to hold is `None`.
    pub fn parse(text: &str, rounding: Rounding) -> Option<Self> {
        let mut context = context();
        context.set_rounding(rounding);
        let digits = context.parse(text).ok()?;
        let status = context.status();
        (!status.overflow() && !status.underflow()).then(|| Self::from_digits(&digits))
    }

    /// A double as the server's arithmetic takes it: to exactly 15 digits.
    pub fn from_f64(value: f64) -> Self {
        let exact = Self::from_f64_exact(value);
        if value == 0.0 || !value.is_finite() {
            return exact;
        }
        exact.compute(|context, digits| {
            context.set_precision(15).expect("15 digits fit");
            context.plus(digits);
            let exponent = digits.exponent() + digits.digits() as i32 - 15;
            context.rescale(digits, &Digits::from(exponent));
        })
    }

    /// A double as the server's comparisons and sums take it: to at most 34 digits.
    pub fn from_f64_exact(value: f64) -> Self {
        // Each binary place makes one decimal place, so this prints every digit and no more.
        let doublings = std::iter::successors(Some(value), |value| Some(value * 2.0));
        let places = doublings.take_while(|value| value.fract().abs() > 0.0).count();
        let text = format!("{value:.places$}");
        Self::from_digits(&context().parse(text).unwrap_or_else(|_| Digits::nan()))
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// The value rounded to a whole number, if that fits a long.
    pub fn to_i64(self, rounding: Rounding) -> Option<i64> {
        let whole = self.quantize(0, rounding);
        let (coefficient, _) = whole.parts()?;
        let magnitude = coefficient as i128;
        i64::try_from(if whole.is_negative() { -magnitude } else { magnitude }).ok()
    }

    pub fn is_nan(self) -> bool {
        self.bits() >> 122 & 0x1f == 0x1f
    }

    pub fn is_finite(self) -> bool {
        self.parts().is_some()
    }

    pub fn is_zero(self) -> bool {
        matches!(self.parts(), Some((0, _)))
    }

    pub fn is_negative(self) -> bool {
        self.bits() >> 127 == 1
    }

    pub fn abs(self) -> Self {
        Self::from_bits(self.bits() & u128::MAX >> 1)
    }

    pub fn add(self, other: Self) -> Self {
        self.compute(|context, digits| context.add(digits, &other.digits()))
    }

    pub fn sub(self, other: Self) -> Self {
        self.compute(|context, digits| context.sub(digits, &other.digits()))
    }

    pub fn mul(self, other: Self) -> Self {
        self.compute(|context, digits| context.mul(digits, &other.digits()))
    }

    pub fn div(self, other: Self) -> Self {
        self.compute(|context, digits| context.div(digits, &other.digits()))
    }

    /// The remainder with the sign of `self`.
    pub fn rem(self, other: Self) -> Self {
        // The whole quotient must fit the precision, and it can span every exponent.
        type Wide = dec::Decimal<4200>;
        let mut wide = dec::Context::<Wide>::default();
        let mut remainder = wide.parse(self.to_string()).unwrap_or_else(|_| Wide::nan());
        wide.rem(&mut remainder, &other.digits());
        // Text keeps the sign of a zero, which `to_width` drops.
        Self::parse(&remainder.to_string(), Rounding::HalfEven).unwrap_or(self)
    }

    pub fn sqrt(self) -> Self {
        self.compute(|context, digits| context.sqrt(digits))
    }

    /// The value with the given exponent, or NaN if that takes more than 34 digits.
    pub fn quantize(self, exponent: i32, rounding: Rounding) -> Self {
        self.compute(|context, digits| {
            context.set_rounding(rounding);
            context.rescale(digits, &Digits::from(exponent));
        })
    }

    /// The same value with as many trailing zeros as fit.
    pub fn padded(self) -> Self {
        self.add(Self::from_parts(false, 0, -EXPONENT_BIAS))
    }

    /// The same value without trailing zeros.
    pub fn reduced(self) -> Self {
        self.compute(|context, digits| context.reduce(digits))
    }

    /// The order of the values; `None` if either is NaN.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        context().partial_cmp(&self.digits(), &other.digits())
    }

    fn compute(self, operation: impl FnOnce(&mut Context, &mut Digits)) -> Self {
        let mut digits = self.digits();
        operation(&mut context(), &mut digits);
        Self::from_digits(&digits)
    }

    fn bits(self) -> u128 {
        u128::from_le_bytes(self.0.bytes())
    }

    fn from_bits(bits: u128) -> Self {
        Self(Decimal128::from_bytes(bits.to_le_bytes()))
    }

    /// The coefficient and exponent of a finite value. A coefficient past 34 digits counts as zero.
    pub(super) fn parts(self) -> Option<(u128, i32)> {
        let bits = self.bits();
        let (coefficient, exponent) = match bits >> 123 & 0xf {
            0xf => return None,
            0xc.. => (0, bits >> (COEFFICIENT_BITS - 2)),
            _ => (bits & ((1 << COEFFICIENT_BITS) - 1), bits >> COEFFICIENT_BITS),
        };
        let coefficient = if coefficient < 10u128.pow(PRECISION as u32) { coefficient } else { 0 };
        Some((coefficient, (exponent & 0x3fff) as i32 - EXPONENT_BIAS))
    }

    fn from_parts(negative: bool, coefficient: u128, exponent: i32) -> Self {
        let exponent = (exponent + EXPONENT_BIAS) as u128;
        Self::from_bits(u128::from(negative) << 127 | exponent << COEFFICIENT_BITS | coefficient)
    }

    fn digits(self) -> Digits {
        let sign = if self.is_negative() { "-" } else { "" };
        let text = match self.parts() {
            Some((coefficient, exponent)) => format!("{sign}{coefficient}E{exponent}"),
            None if self.is_nan() => return Digits::nan(),
            None => format!("{sign}Infinity"),
        };
        context().parse(text).unwrap_or_else(|_| Digits::nan())
    }

    fn from_digits(digits: &Digits) -> Self {
        if digits.is_nan() {
            return Self::from_bits(0x1f << 122);
        }
        if digits.is_infinite() {
            return Self::from_bits(u128::from(digits.is_negative()) << 127 | 0x1e << 122);
        }
        let units = digits.coefficient_units().iter().rev();
        let coefficient = units.fold(0, |sum, &unit| sum * 1000 + u128::from(unit));
        Self::from_parts(digits.is_negative(), coefficient, digits.exponent())
    }
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Self {
        Self::from_parts(value < 0, value.unsigned_abs().into(), 0)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.digits().fmt(f)
    }
}

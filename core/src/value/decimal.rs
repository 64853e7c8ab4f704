//! The parts of a `Decimal128`: a sign, 14 bits of exponent and 113 bits of coefficient.

use bson::{Decimal128, RawBsonRef};

use super::raw;

const COEFFICIENT_BITS: u32 = 113;
const EXPONENT_BIAS: i32 = 6176;

/// A finite decimal, which is `mantissa` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
pub(crate) struct Digits {
    pub(crate) mantissa: i128,
    pub(crate) scale: i32,
}

impl Digits {
    pub(crate) fn of(number: Decimal128) -> Option<Self> {
        let bits = u128::from_le_bytes(number.bytes());
        let is_finite = bits >> 125 & 0b11 != 0b11;
        let coefficient = (bits & ((1 << COEFFICIENT_BITS) - 1)) as i128;
        is_finite.then(|| Self {
            mantissa: if bits >> 127 == 1 { -coefficient } else { coefficient },
            scale: EXPONENT_BIAS - (bits << 1 >> (COEFFICIENT_BITS + 1)) as i32,
        })
    }

    /// Those of a decimal or of a whole number.
    pub(crate) fn of_number(value: RawBsonRef<'_>) -> Option<Self> {
        match value {
            RawBsonRef::Decimal128(number) => Self::of(number),
            _ => raw::whole_number(value).map(|it| Self { mantissa: it.into(), scale: 0 }),
        }
    }

    /// The same number without trailing zeros.
    pub(crate) fn trimmed(mut self) -> Self {
        while self.mantissa != 0 && self.mantissa % 10 == 0 {
            self = Self { mantissa: self.mantissa / 10, scale: self.scale - 1 };
        }
        if self.mantissa == 0 { Self { mantissa: 0, scale: 0 } } else { self }
    }
}

impl From<Digits> for Decimal128 {
    fn from(Digits { mantissa, scale }: Digits) -> Self {
        let (sign, exponent) = (u128::from(mantissa < 0) << 127, (EXPONENT_BIAS - scale) as u128);
        let bits = sign | exponent << COEFFICIENT_BITS | mantissa.unsigned_abs();
        Self::from_bytes(bits.to_le_bytes())
    }
}

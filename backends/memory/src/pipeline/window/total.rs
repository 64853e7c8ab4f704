//! A sum that numbers can leave again.

use super::sliding::Sliding;
use crate::{expression::summary::Sum, values::Number};

/// Its type is that of the numbers now in it, and the narrowest that fits if those are whole.
#[derive(Default)]
pub(super) struct Total {
    finite: Sum,
    count: i64,
    doubles: i64,
    decimals: i64,
    /// The counts of NaN, infinity and negative infinity, which cannot be subtracted from a sum.
    others: [i64; 3],
}

const OTHERS: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

impl Sliding for Total {
    type Item = Number;

    fn change(&mut self, number: Number, by: i64) {
        self.count += by;
        self.doubles += by * i64::from(matches!(number, Number::Double(_)));
        self.decimals += by * i64::from(matches!(number, Number::Decimal(_)));
        if number.is_finite() {
            self.finite.change(number, by < 0);
        } else if let Some(at) = OTHERS.iter().position(|other| Number::Double(*other) == number) {
            self.others[at] += by;
        }
    }
}

impl Total {
    pub fn count(&self) -> i64 {
        self.count
    }

    /// Drops what rounding has left behind, once every finite number is out.
    pub fn clear_rounding(&mut self) {
        self.finite = Sum::default();
    }

    pub fn sum(&self) -> Number {
        let others = OTHERS.iter().zip(self.others).filter(|(_, count)| *count > 0);
        let other = others.map(|(other, _)| *other).reduce(|a, b| a + b);
        let sum = other.map_or_else(|| self.finite.total(), Number::Double);
        match self.finite.whole() {
            _ if self.decimals > 0 => Number::Decimal(sum.to_decimal()),
            Some(whole) if self.doubles == 0 => Number::narrowest(whole),
            _ => Number::Double(sum.to_f64()),
        }
    }

    pub fn mean(&self) -> Option<Number> {
        (self.count > 0).then(|| self.sum().over(Number::Long(self.count)))
    }
}

//! Sums, averages and extremes, for the operators of those names and for `$group`.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, btree_map::Entry},
};

use atomdoc_core::Result;

use super::{
    Evaluated,
    call::{Args, Folding, Operator, Outcome, Signature::*},
    check_size,
};
use crate::values::{Collation, Key, Number, OwnedValue, Value, compare, decimal::Decimal};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$sum", Any, |args| summarize(args, Summary::SUM)).folding(Folding::Gathered),
    Operator::new("$avg", Any, |args| summarize(args, Summary::AVERAGE)),
    Operator::new("$min", Any, |args| summarize(args, Summary::MIN)).folding(Folding::Gathered),
    Operator::new("$max", Any, |args| summarize(args, Summary::MAX)).folding(Folding::Gathered),
    Operator::new("$stdDevPop", Any, |args| summarize(args, Summary::POPULATION_DEVIATION)),
    Operator::new("$stdDevSamp", Any, |args| summarize(args, Summary::SAMPLE_DEVIATION)),
];

/// A lone operand that is an array stands for its elements.
fn summarize(args: Args<'_>, mut summary: Summary) -> Outcome<'_> {
    for operand in args.each() {
        let operand = operand?;
        match operand.or_null().as_array().filter(|_| args.count() == 1) {
            Some(array) => array.values().for_each(|value| summary.add(value, args.collation())),
            None => summary.add(operand.or_null(), args.collation()),
        }
    }
    Ok(summary.finish())
}

/// The running state of a sum, average, extreme or deviation. It skips values that it cannot use.
#[derive(Debug, Clone)]
pub(crate) enum Summary {
    Sum(Sum),
    Average(Sum),
    /// The slot-based engine's average, which divides the exact sum of ints and longs.
    ExactAverage(Sum),
    /// How a better value compares with the best so far, and that best.
    Extreme(Ordering, Option<OwnedValue>),
    /// Welford's running deviation. `lost` is the degree of freedom that a sample loses.
    Deviation {
        lost: f64,
        count: f64,
        mean: f64,
        squares: f64,
    },
}

impl Summary {
    pub const SUM: Self = Self::Sum(Sum::ZERO);
    pub const AVERAGE: Self = Self::Average(Sum::ZERO);
    pub const EXACT_AVERAGE: Self = Self::ExactAverage(Sum::ZERO);
    pub const MIN: Self = Self::Extreme(Ordering::Less, None);
    pub const MAX: Self = Self::Extreme(Ordering::Greater, None);
    pub const POPULATION_DEVIATION: Self =
        Self::Deviation { lost: 0.0, count: 0.0, mean: 0.0, squares: 0.0 };
    pub const SAMPLE_DEVIATION: Self =
        Self::Deviation { lost: 1.0, count: 0.0, mean: 0.0, squares: 0.0 };

    pub fn add(&mut self, value: Value<'_>, collation: &Collation) {
        match (self, value.as_number()) {
            (Self::Sum(sum) | Self::Average(sum) | Self::ExactAverage(sum), Some(number)) => {
                sum.add(number)
            }
            (Self::Extreme(better, best), _) if !value.is_nullish() => {
                let beats = |best: &OwnedValue| compare(value, best.view(), collation) == *better;
                if best.as_ref().is_none_or(beats) {
                    *best = Some(value.into());
                }
            }
            (Self::Deviation { count, mean, squares, .. }, Some(number)) => {
                let (value, delta) = (number.to_f64(), number.to_f64() - *mean);
                *count += 1.0;
                if delta != 0.0 {
                    *mean += delta / *count;
                    *squares += delta * (value - *mean);
                }
            }
            _ => {}
        }
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        match self {
            Self::Sum(sum) => sum.total().into(),
            Self::Average(sum) if sum.count > 0 => sum.average().into(),
            Self::ExactAverage(sum) if sum.count > 0 => {
                sum.total().over(Number::Long(sum.count)).into()
            }
            Self::Extreme(_, Some(best)) => Evaluated::Owned(best),
            Self::Deviation { lost, count, squares, .. } if count > lost => {
                (squares / (count - lost)).sqrt().into()
            }
            _ => Evaluated::NULL,
        }
    }
}

/// The server's sum: decimals apart, and the rest in a pair of doubles that keeps rounding errors.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sum {
    count: i64,
    has_long: bool,
    has_double: bool,
    integers: i128,
    sum: f64,
    error: f64,
    /// The plain sum, which is right where infinities turn the pair into NaN.
    plain: f64,
    decimals: Option<Decimal>,
}

impl Sum {
    const ZERO: Self = Self {
        count: 0,
        has_long: false,
        has_double: false,
        integers: 0,
        sum: 0.0,
        error: 0.0,
        plain: 0.0,
        decimals: None,
    };

    fn add(&mut self, number: Number) {
        self.count += 1;
        self.change(number, false);
    }

    /// Adds a number or subtracts it, without counting it.
    pub fn change(&mut self, number: Number, subtracts: bool) {
        let sign: i8 = if subtracts { -1 } else { 1 };
        let mut add_double = |term: f64| self.add_double(term * f64::from(sign));
        match number {
            Number::Int(int) => {
                add_double(int.into());
                self.integers += i128::from(int) * i128::from(sign);
            }
            Number::Long(long) => {
                // Each half is exact as a double.
                let low = long % (1 << 32);
                add_double(low as f64);
                add_double((long - low) as f64);
                self.has_long = true;
                self.integers += i128::from(long) * i128::from(sign);
            }
            Number::Double(double) => {
                add_double(double);
                self.has_double = true;
            }
            Number::Decimal(decimal) => {
                let so_far = self.decimals.unwrap_or(0.into());
                self.decimals =
                    Some(if subtracts { so_far.sub(decimal) } else { so_far.add(decimal) });
            }
        }
    }

    /// The sum of the ints and longs alone, if it fits a long.
    pub fn whole(&self) -> Option<i64> {
        self.integers.try_into().ok()
    }

    /// Dekker's sum of the term and the error so far, then Knuth's of that and the total.
    fn add_double(&mut self, term: f64) {
        self.plain += term;
        let corrected = term + self.error;
        self.error -= corrected - term;
        let sum = self.sum + corrected;
        let from_sum = sum - corrected;
        self.error += (self.sum - from_sum) + (corrected - (sum - from_sum));
        self.sum = sum;
    }

    fn double(&self) -> f64 {
        if self.sum.is_nan() { self.plain } else { self.sum }
    }

    fn decimal(&self) -> Option<Decimal> {
        let decimals = self.decimals?;
        Some(decimals.add(match self.sum.is_finite() {
            true => Decimal::from_f64_exact(self.sum).add(Decimal::from_f64_exact(self.error)),
            false => Decimal::from_f64_exact(self.plain),
        }))
    }

    pub fn total(&self) -> Number {
        match (self.decimal(), self.whole()) {
            (Some(decimal), _) => Number::Decimal(decimal),
            (None, Some(long)) if !self.has_double && self.has_long => Number::Long(long),
            (None, Some(long)) if !self.has_double => Number::narrowest(long),
            _ => Number::Double(self.double()),
        }
    }

    fn average(&self) -> Number {
        match self.decimal() {
            Some(decimal) => Number::Decimal(decimal.div(self.count.into())),
            None => Number::Double(self.double() / self.count as f64),
        }
    }
}

/// The first of each group of equal values, in ascending order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Distinct {
    values: BTreeMap<Key, OwnedValue>,
    bytes: usize,
}

impl Distinct {
    pub fn add(&mut self, value: Value<'_>, collation: &Collation) -> Result<()> {
        if let Entry::Vacant(entry) = self.values.entry(Key::of(value, collation)) {
            self.bytes += value.bytes.len();
            entry.insert(value.into());
        }
        check_size(self.bytes)
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        Evaluated::array(self.values.values().map(OwnedValue::view))
    }
}

/// The few lowest or highest values.
#[derive(Debug, Clone)]
pub(crate) struct Extremes {
    descending: bool,
    best: Best<OwnedValue>,
}

impl Extremes {
    pub fn new(count: usize, descending: bool) -> Self {
        Self { descending, best: Best::new(count, false) }
    }

    pub fn add(&mut self, value: Value<'_>, collation: &Collation) {
        if !value.is_nullish() {
            let mut key = Key::default();
            key.push_directed(value, self.descending, collation);
            self.best.add(key, || value.into());
        }
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        let values: Vec<_> = self.best.finish().collect();
        Evaluated::array(values.iter().map(OwnedValue::view))
    }
}

/// The items with the lowest keys, or with the highest. Of equal keys the earlier item stays.
#[derive(Debug, Clone)]
pub(crate) struct Best<T> {
    items: BTreeMap<(Key, u64), T>,
    count: usize,
    highest: bool,
    arrivals: u64,
}

impl<T> Best<T> {
    pub fn new(count: usize, highest: bool) -> Self {
        Self { items: BTreeMap::new(), count, highest, arrivals: 0 }
    }

    pub fn add(&mut self, key: Key, item: impl FnOnce() -> T) {
        if self.items.len() == self.count {
            let worst =
                if self.highest { self.items.first_entry() } else { self.items.last_entry() };
            let better = if self.highest { Ordering::Greater } else { Ordering::Less };
            let Some(worst) = worst.filter(|worst| key.cmp(&worst.key().0) == better) else {
                return;
            };
            worst.remove();
        }
        self.arrivals += 1;
        self.items.insert((key, self.arrivals), item());
    }

    /// The items in ascending order.
    pub fn finish(self) -> impl Iterator<Item = T> {
        self.items.into_values()
    }
}

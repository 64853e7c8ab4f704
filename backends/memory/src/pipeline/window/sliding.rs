//! Statistics that follow a window by taking numbers in and out.
//!
//! A very large number leaves a rounding error behind when it goes. A server's does too, so these
//! take the same steps as a server and start afresh where it does.

use std::ops::Range;

use atomdoc_core::Result;

use super::{Column, total::Total};
use crate::{
    current::count_step,
    expression::summary::Sum,
    values::{Number, Value},
};

pub(super) trait Sliding: Default {
    type Item: Copy;

    /// Takes an item in, by 1, or out again, by -1.
    fn change(&mut self, item: Self::Item, by: i64);
}

/// Adds one value to the column for each window. `read` gets the state and the window's position.
pub(super) fn slide<S: Sliding>(
    column: &mut Column,
    items: &[Option<S::Item>],
    windows: impl IntoIterator<Item = Range<usize>>,
    read: impl Fn(&mut S, usize) -> Option<Number>,
) -> Result<()> {
    let (mut state, mut seen) = (S::default(), 0..0);
    for (at, window) in windows.into_iter().enumerate() {
        count_step()?;
        // Months of different lengths can move a window back.
        if window.start < seen.start || window.end < seen.end {
            (state, seen) = (S::default(), window.start..window.start);
        }
        let entering = &items[seen.end.max(window.start)..window.end];
        let leaving = &items[seen.start..seen.end.min(window.start)];
        entering.iter().flatten().for_each(|item| state.change(*item, 1));
        leaving.iter().flatten().for_each(|item| state.change(*item, -1));
        column.push_number(read(&mut state, at))?;
        seen = window;
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Deviation {
    numbers: Total,
    squares: Sum,
    not_finite: i64,
}

impl Sliding for Deviation {
    type Item = Number;

    fn change(&mut self, number: Number, by: i64) {
        if !number.is_finite() {
            self.not_finite += by;
            return;
        }
        let (number, before) = (number.to_f64(), self.numbers.count() as f64);
        let (distance, after) = (before * number - self.numbers.sum().to_f64(), before + by as f64);
        self.numbers.change(Number::Double(number), by);
        if after == 0.0 {
            (self.numbers, self.squares) = Default::default();
        } else if before > 0.0 {
            self.squares.change(Number::Double(distance * distance / (before * after)), by < 0);
        }
    }
}

impl Deviation {
    pub fn value(&mut self, lost: i64) -> Option<Number> {
        let (count, squares) = (self.numbers.count(), self.squares.total().to_f64());
        (self.not_finite == 0 && count > lost).then(|| match count == 1 || squares < 0.0 {
            true => {
                self.squares = Sum::default();
                Number::Int(0)
            }
            false => Number::Double((squares / (count - lost) as f64).sqrt()),
        })
    }
}

#[derive(Default)]
pub(super) struct Covariance {
    xs: Total,
    ys: Total,
    products: Total,
}

impl Sliding for Covariance {
    type Item = [Number; 2];

    fn change(&mut self, [x, y]: [Number; 2], by: i64) {
        if !(x.is_finite() && y.is_finite()) {
            let sign = |it: Number| if it.is_finite() { Number::Int(0) } else { it };
            return self.products.change(sign(x).plus(sign(y)), by);
        }
        // The product is of x's distance from the mean without it, and y's from the mean with it.
        let distance = |of: Number, all: &Total| all.mean().map(|mean| of.minus(mean));
        let before = (distance(x, &self.xs), distance(y, &self.ys));
        self.xs.change(x, by);
        self.ys.change(y, by);
        let after = (distance(x, &self.xs), distance(y, &self.ys));
        if let (Some(x), Some(y)) = if by > 0 { (before.0, after.1) } else { (after.0, before.1) } {
            self.products.change(x.times(y), by);
        }
        if self.xs.count() == 0 {
            [&mut self.xs, &mut self.ys, &mut self.products]
                .into_iter()
                .for_each(Total::clear_rounding);
        }
    }
}

impl Covariance {
    pub fn pair(value: Value<'_>) -> Option<[Number; 2]> {
        let numbers: Option<Vec<_>> = value.as_array()?.values().map(Value::as_number).collect();
        numbers?.try_into().ok()
    }

    pub fn value(&self, lost: i64) -> Option<Number> {
        let count = self.xs.count();
        (count > lost).then(|| match count {
            1 => Number::Double(0.0),
            _ => self.products.sum().over(Number::Double((count - lost) as f64)),
        })
    }
}

//! The window functions: how each is written, and which code computes it.

use std::ops::Range;

use atomdoc_core::{Error, Result};

use super::{
    Column, Member,
    bounds::Bounds,
    constant, each, malformed,
    series::{self, Curve},
    sliding::{self, Covariance, Deviation},
    sort_field,
    total::Total,
};
use crate::{
    current::count_step,
    expression::{Context, Expression, Named},
    pipeline::accumulator::Accumulator,
    query::Sort,
    values::{Collation, Doc, Number, OwnedValue, Value},
};

pub(super) enum Function {
    Accumulated(Box<Accumulator>, Bounds),
    /// One that can take a number out again, so that a window of any size slides in linear time.
    Sliding(Statistic, Expression, Bounds),
    Derivative(Curve, Bounds),
    Integral(Curve, Bounds),
    Rank(Ties),
    Shift(Expression, i32, OwnedValue),
    /// The input, and the weight of its latest value.
    MovingAverage(Expression, Number),
    CarriedForward(Expression),
    /// The input, and the field that the documents are sorted by.
    Interpolated(Expression, Expression),
}

/// The number is the degrees of freedom lost: 0 for a population, and 1 for a sample.
#[derive(Clone, Copy)]
pub(super) enum Statistic {
    Sum,
    Average,
    Deviation(i64),
    Covariance(i64),
}

/// What documents that sort alike do to the numbering.
#[derive(Clone, Copy)]
pub(super) enum Ties {
    LeaveGaps,
    LeaveNoGaps,
    CountApart,
}

impl Function {
    pub fn parse(spec: Value<'_>, order: Option<&Sort>, context: &Context) -> Result<Self> {
        let spec = spec.as_doc().unwrap_or(Doc::EMPTY);
        let calls: Vec<_> = spec.fields().filter(|(name, _)| *name != "window").collect();
        let [(name, operand)] = calls[..] else {
            return Err(malformed("an output has one window function, and perhaps a `window`"));
        };
        let window = spec.get("window");
        let bounds = || Bounds::parse(window, order, context);
        let input = || Expression::parse(operand, context);
        let field = |code| {
            let missing = || Error::server(code, format!("`{name}` needs one field in `sortBy`"));
            sort_field(order, context)?.ok_or_else(missing)
        };
        let rank = |ties| match operand.as_doc().is_some_and(Doc::is_empty) {
            _ if window.is_some() => Err(Error::server(5371601, "a rank takes no `window`")),
            false => Err(Error::server(5371603, "a rank takes an empty object")),
            true => field(5371602).map(|_| Self::Rank(ties)),
        };
        match name {
            "$rank" => rank(Ties::LeaveGaps),
            "$denseRank" => rank(Ties::LeaveNoGaps),
            "$documentNumber" => rank(Ties::CountApart),
            "$shift" | "$expMovingAvg" | "$locf" | "$linearFill" if window.is_some() => {
                Err(malformed(format!("`{name}` takes no `window`")))
            }
            "$shift" | "$expMovingAvg" if order.is_none() => {
                Err(malformed(format!("`{name}` needs `sortBy`")))
            }
            "$shift" => Self::parse_shift(operand, context),
            "$expMovingAvg" => Self::parse_moving_average(operand, context),
            "$locf" => input().map(Self::CarriedForward),
            "$linearFill" => Ok(Self::Interpolated(input()?, field(605001)?)),
            "$derivative" if window.is_none() => Err(malformed("`$derivative` needs a `window`")),
            "$derivative" => {
                Ok(Self::Derivative(Curve::parse(operand, field(9)?, context)?, bounds()?))
            }
            "$integral" => {
                Ok(Self::Integral(Curve::parse(operand, field(9)?, context)?, bounds()?))
            }
            "$count" if operand.as_doc().is_some_and(Doc::is_empty) => {
                Self::over("$sum", OwnedValue::from(1).view(), bounds()?, context)
            }
            "$count" => Err(malformed("`$count` takes an empty object")),
            "$minMaxScaler" => Err(Error::unsupported(name)),
            _ => Self::over(name, operand, bounds()?, context),
        }
    }

    fn over(name: &str, operand: Value<'_>, bounds: Bounds, context: &Context) -> Result<Self> {
        let unknown = || malformed(format!("`{name}` is not a window function"));
        let statistic = match (name, bounds.slides()) {
            ("$covariancePop", _) => Statistic::Covariance(0),
            ("$covarianceSamp", _) => Statistic::Covariance(1),
            ("$sum", true) => Statistic::Sum,
            ("$avg", true) => Statistic::Average,
            ("$stdDevPop", true) => Statistic::Deviation(0),
            ("$stdDevSamp", true) => Statistic::Deviation(1),
            ("$mergeObjects", true) => {
                return Err(Error::server(5461500, "`$mergeObjects` needs an unbounded start"));
            }
            ("$accumulator", _) => return Err(unknown()),
            _ => {
                return match Accumulator::named(name, operand, context) {
                    Err(error) if error.code() == Some(15952) => Err(unknown()),
                    parsed => Ok(Self::Accumulated(Box::new(parsed?), bounds)),
                };
            }
        };
        Ok(Self::Sliding(statistic, Expression::parse(operand, context)?, bounds))
    }

    fn parse_shift(spec: Value<'_>, context: &Context) -> Result<Self> {
        let specs = Named::new((9, 9), &[("output", 9), ("by", 9)], &["default"]).split(spec)?;
        let by = specs[1].and_then(|by| by.as_number()?.exact_i32());
        Ok(Self::Shift(
            Expression::parse(specs[0].unwrap_or(Value::NULL), context)?,
            by.ok_or_else(|| malformed("`$shift` needs a whole number for `by`"))?,
            constant(specs[2].unwrap_or(Value::NULL), context)?,
        ))
    }

    fn parse_moving_average(spec: Value<'_>, context: &Context) -> Result<Self> {
        let specs = Named::new((9, 9), &[("input", 9)], &["N", "alpha"]).split(spec)?;
        let weight = match [specs[1], specs[2]].map(|spec| spec.map(Value::as_number)) {
            [Some(Some(count)), None] if count.exact_i64() > Some(0) => {
                Number::Decimal(2.into()).over(count.plus(Number::Int(1)).canonical())
            }
            [None, Some(Some(alpha))] if Number::Int(0) < alpha && alpha < Number::Int(1) => {
                Number::Decimal(alpha.to_decimal())
            }
            _ => return Err(malformed("`$expMovingAvg` needs a count `N` or a fraction `alpha`")),
        };
        Ok(Self::MovingAverage(
            Expression::parse(specs[0].unwrap_or(Value::NULL), context)?,
            weight,
        ))
    }

    /// Gives the column one value for each member.
    pub fn fill(
        &self,
        column: &mut Column,
        members: &[Member],
        collation: &Collation,
    ) -> Result<()> {
        match self {
            Self::Accumulated(accumulator, bounds) => {
                accumulate(column, accumulator, members, bounds.windows(members)?, collation)
            }
            Self::Sliding(statistic, input, bounds) => {
                statistic.fill(column, input, members, bounds.windows(members)?)
            }
            Self::Derivative(curve, bounds) => {
                curve.derivative(column, members, bounds.windows(members)?)
            }
            Self::Integral(curve, bounds) => {
                curve.integral(column, members, bounds.windows(members)?)
            }
            Self::Rank(ties) => series::rank(column, members, *ties),
            Self::Shift(output, by, default) => {
                series::shift(column, members, output, *by, default)
            }
            Self::MovingAverage(input, weight) => {
                series::moving_average(column, members, input, *weight)
            }
            Self::CarriedForward(input) => series::carry_forward(column, members, input),
            Self::Interpolated(input, field) => series::interpolate(column, members, input, field),
        }
    }
}

impl Statistic {
    fn fill(
        self,
        column: &mut Column,
        input: &Expression,
        members: &[Member],
        windows: Vec<Range<usize>>,
    ) -> Result<()> {
        let numbers = || each(input, members, |value| Ok(value.as_number()));
        match self {
            Self::Sum => {
                sliding::slide(column, &numbers()?, windows, |it: &mut Total, _| Some(it.sum()))
            }
            Self::Average => {
                sliding::slide(column, &numbers()?, windows, |it: &mut Total, _| it.mean())
            }
            Self::Deviation(lost) => {
                sliding::slide(column, &numbers()?, windows, |it: &mut Deviation, _| it.value(lost))
            }
            Self::Covariance(lost) => {
                let pairs = each(input, members, |value| Ok(Covariance::pair(value)))?;
                sliding::slide(column, &pairs, windows, |it: &mut Covariance, _| it.value(lost))
            }
        }
    }
}

/// A window that only grows keeps its state. Any other starts anew.
fn accumulate(
    column: &mut Column,
    accumulator: &Accumulator,
    members: &[Member],
    mut windows: Vec<Range<usize>>,
    collation: &Collation,
) -> Result<()> {
    accumulator.narrow(&mut windows, |at| members[at].row.doc(), collation)?;
    let (mut state, mut seen) = (accumulator.start(), 0..0);
    let mut value = state.clone().finish();
    for window in windows {
        if window != seen {
            if window.start != seen.start || window.end < seen.end {
                (state, seen) = (accumulator.start(), window.start..window.start);
            }
            for member in &members[seen.end..window.end] {
                count_step()?;
                accumulator.add(&mut state, member.row.doc(), collation)?;
            }
            (value, seen) = (state.clone().finish(), window);
        }
        column.push(value.or_null())?;
    }
    Ok(())
}

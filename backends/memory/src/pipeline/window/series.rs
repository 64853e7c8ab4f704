//! The window functions that depend on a document's place among its neighbours.

use std::ops::Range;

use atomdoc_core::{Error, Result};

use super::{Column, Member, each, function::Ties, sliding::slide, total::Total};
use crate::{
    expression::{Context, Evaluated, Expression, Named},
    pipeline::axis::Axis,
    values::{Number, OwnedValue, Value},
};

pub(super) fn rank(column: &mut Column, members: &[Member], ties: Ties) -> Result<()> {
    let mut rank = 0;
    for (at, member) in members.iter().enumerate() {
        let is_tied = at > 0 && members[at - 1].order == member.order;
        rank = match (ties, is_tied) {
            (Ties::CountApart, _) | (Ties::LeaveGaps, false) => at as i64 + 1,
            (Ties::LeaveNoGaps, false) => rank + 1,
            (_, true) => rank,
        };
        column.push_number(Some(Number::narrowest(rank)))?;
    }
    Ok(())
}

pub(super) fn shift(
    column: &mut Column,
    members: &[Member],
    output: &Expression,
    by: i32,
    default: &OwnedValue,
) -> Result<()> {
    (0..members.len()).try_for_each(|at| {
        let other = at.checked_add_signed(by as isize).and_then(|other| members.get(other));
        let value = other.map(|other| output.evaluate(other.row.doc())).transpose()?;
        column.push(value.as_ref().and_then(Evaluated::get).unwrap_or(default.view()))
    })
}

/// The average is kept as a decimal, and is given as one from the first decimal input on.
pub(super) fn moving_average(
    column: &mut Column,
    members: &[Member],
    input: &Expression,
    weight: Number,
) -> Result<()> {
    let (mut average, mut is_decimal) = (None::<Number>, false);
    for number in each(input, members, |value| Ok(value.as_number()))? {
        if let Some(number) = number {
            is_decimal |= matches!(number, Number::Decimal(_));
            average = Some(average.map_or(Number::Decimal(number.to_decimal()), |earlier| {
                number.times(weight).plus(earlier.times(Number::Int(1).minus(weight)))
            }));
        }
        let given = |it: Number| if is_decimal { it } else { Number::Double(it.to_f64()) };
        column.push_number(average.map(given))?;
    }
    Ok(())
}

pub(super) fn carry_forward(
    column: &mut Column,
    members: &[Member],
    input: &Expression,
) -> Result<()> {
    let mut last = OwnedValue::from(Value::NULL);
    for member in members {
        if let Some(value) = input.evaluate(member.row.doc())?.present() {
            last = value.into();
        }
        column.push(last.view())?;
    }
    Ok(())
}

pub(super) fn interpolate(
    column: &mut Column,
    members: &[Member],
    input: &Expression,
    field: &Expression,
) -> Result<()> {
    let mut ys = each(input, members, |value| match value.as_number() {
        None if !value.is_nullish() => Err(Error::server(14, "only numbers can be interpolated")),
        number => Ok(number),
    })?;
    let xs = each(field, members, |value| {
        let x = number_or_date(value).map(|x| (x, value.is_number()));
        x.ok_or_else(|| Error::server(14, "interpolation needs numbers or dates in `sortBy`"))
    })?;
    for [(x, is_number), next] in xs.array_windows() {
        if *is_number != next.1 {
            return Err(Error::server(14, "`sortBy` may not mix numbers and dates"));
        } else if *x == next.0 {
            return Err(Error::server(6050106, "a value of `sortBy` is repeated in a partition"));
        }
    }
    let known: Vec<_> = ys.iter().enumerate().filter_map(|(at, y)| Some((at, (*y)?))).collect();
    for &[(from, first), (to, last)] in known.array_windows() {
        let slope = last.minus(first).over(xs[to].0.minus(xs[from].0));
        for at in from + 1..to {
            ys[at] = Some(slope.times(xs[at].0.minus(xs[from].0)).plus(first));
        }
    }
    ys.into_iter().try_for_each(|y| column.push_number(y))
}

fn number_or_date(value: Value<'_>) -> Option<Number> {
    value.as_number().or_else(|| value.as_date().map(Number::Long))
}

/// The operands of `$derivative` and `$integral`.
pub(super) struct Curve {
    x: Expression,
    y: Expression,
    axis: Axis,
    /// The milliseconds in the unit.
    unit: Option<Number>,
}

impl Curve {
    pub fn parse(spec: Value<'_>, x: Expression, context: &Context) -> Result<Self> {
        let specs = Named::new((9, 9), &[("input", 9)], &["unit"]).split(spec)?;
        let axis = Axis::parse(specs[1], 9)?;
        let too_long = || Error::server(5490710, "the `unit` must be `week` or shorter");
        let unit = axis.0.map(|unit| unit.milliseconds().map(Number::Long).ok_or_else(too_long));
        let y = Expression::parse(specs[0].unwrap_or(Value::NULL), context)?;
        Ok(Self { x, y, axis, unit: unit.transpose()? })
    }

    /// The codes are for no date where there is a unit, for a date, and for anything else.
    fn x(&self, member: &Member, codes: [i32; 3]) -> Result<Number> {
        let x = self.x.evaluate(member.row.doc())?;
        self.axis.point(x.or_null()).ok_or_else(|| {
            let code = match x.or_null().as_date() {
                _ if self.axis.has_dates() => codes[0],
                Some(_) => codes[1],
                None => codes[2],
            };
            Error::server(code, "`sortBy` needs dates with a `unit`, and numbers without one")
        })
    }

    pub fn derivative(
        &self,
        column: &mut Column,
        members: &[Member],
        windows: Vec<Range<usize>>,
    ) -> Result<()> {
        windows.into_iter().try_for_each(|window| {
            let ends = members[window.clone()].first().zip(members[window].last());
            column.push_number(ends.map_or(Ok(None), |(first, last)| self.slope(first, last))?)
        })
    }

    fn slope(&self, first: &Member, last: &Member) -> Result<Option<Number>> {
        const CODES: [i32; 3] = [5624900, 5624901, 5624902];
        let run = self.x(last, CODES)?.minus(self.x(first, CODES)?);
        let (from, to) = (self.y.evaluate(first.row.doc())?, self.y.evaluate(last.row.doc())?);
        let Some((from, to)) = from.present().zip(to.present()) else {
            return Err(Error::server(5624903, "the input of `$derivative` may not be null"));
        };
        let ends = number_or_date(from).zip(number_or_date(to));
        let (from, to) = ends.filter(|_| from.is_number() == to.is_number()).ok_or_else(|| {
            Error::server(14, "the input of `$derivative` must be numbers or dates")
        })?;
        let slope = (!run.is_zero()).then(|| to.minus(from).over(run));
        Ok(slope.map(|slope| self.unit.map_or(slope, |unit| slope.times(unit))))
    }

    fn point(&self, member: &Member) -> Result<[Number; 2]> {
        let y = self.y.evaluate(member.row.doc())?.or_null().as_number();
        let y = y.ok_or_else(|| Error::server(5423900, "`$integral` needs numbers"))?;
        Ok([self.x(member, [5423901, 5423902, 5423900])?, y])
    }

    /// Sums the trapezoids between neighbours.
    pub fn integral(
        &self,
        column: &mut Column,
        members: &[Member],
        windows: Vec<Range<usize>>,
    ) -> Result<()> {
        let points: Vec<_> = members.iter().map(|member| self.point(member)).collect();
        // Only a document that lies in a window has to be a point.
        let faulty: Vec<_> = (0..points.len()).filter(|at| points[*at].is_err()).collect();
        for window in &windows {
            let next = faulty.get(faulty.partition_point(|at| *at < window.start));
            next.filter(|at| window.contains(at)).map(|at| points[*at].clone()).transpose()?;
        }
        let area = |[from, to]: &[Result<[Number; 2]>; 2]| {
            let ([left, first], [right, last]) = (*from.as_ref().ok()?, *to.as_ref().ok()?);
            Some(first.plus(last).times(right.minus(left)).over(Number::Double(2.0)))
        };
        let areas: Vec<_> = points.array_windows().map(area).collect();
        let between = |window: &Range<usize>| {
            let start = window.start.min(areas.len());
            start..window.end.saturating_sub(1).max(start)
        };
        slide(column, &areas, windows.iter().map(between), |total: &mut Total, at| {
            let area = match &points[windows[at].clone()] {
                [] => None,
                [Ok(point)] if point.iter().any(|it| it.is_nan()) => Some(Number::Double(f64::NAN)),
                _ => Some(total.sum()),
            };
            area.map(|area| self.unit.map_or(area, |unit| area.over(unit)))
        })
    }
}

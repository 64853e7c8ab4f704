//! Which documents of a partition lie in the window of each.

use std::ops::Range;

use atomdoc_core::{Error, Result};

use super::{Member, constant, each, malformed, sort_field};
use crate::{
    expression::{Context, Expression, Named},
    pipeline::axis::Axis,
    query::Sort,
    values::{Number, Value},
};

/// Distances from the current document. `None` is unbounded.
#[derive(Default)]
pub(super) struct Bounds {
    lower: Option<Number>,
    upper: Option<Number>,
    /// The field in which the distances are measured. Otherwise they count documents.
    range: Option<(Expression, Axis)>,
}

impl Bounds {
    pub fn parse(spec: Option<Value<'_>>, order: Option<&Sort>, context: &Context) -> Result<Self> {
        let Some(spec) = spec else { return Ok(Self::default()) };
        match Named::new((9, 9), &[], &["documents", "range", "unit"]).split(spec)?[..] {
            [None, None, None] => Ok(Self::default()),
            [Some(documents), None, None] => {
                let bounds = Self::between(documents, true, context)?;
                match bounds.lower.or(bounds.upper).is_some() && order.is_none() {
                    true => Err(Error::server(5339901, "a window of documents needs `sortBy`")),
                    false => Ok(bounds),
                }
            }
            [None, Some(range), unit] => {
                let axis = Axis::parse(unit, 9)?;
                let bounds = Self::between(range, axis.has_dates(), context)?;
                let field = sort_field(order, context)?
                    .ok_or_else(|| Error::server(5339902, "a range needs one field in `sortBy`"))?;
                match order.is_some_and(|order| order.pattern().fields[0].descending) {
                    true => Err(Error::server(8947401, "a range needs an ascending `sortBy`")),
                    false => Ok(Self { range: Some((field, axis)), ..bounds }),
                }
            }
            _ => Err(malformed("a window has `documents`, or `range` and perhaps `unit`")),
        }
    }

    fn between(spec: Value<'_>, is_whole: bool, context: &Context) -> Result<Self> {
        let bound = |spec: Value<'_>| match spec.as_str() {
            Some("unbounded") => Ok(None),
            Some("current") => Ok(Some(Number::Int(0))),
            _ => match constant(spec, context)?.view().as_number() {
                Some(distance) if !is_whole || distance.exact_i32().is_some() => Ok(Some(distance)),
                _ => Err(malformed("a bound is `unbounded`, `current` or a fitting number")),
            },
        };
        let specs: Vec<_> = spec.as_array().into_iter().flat_map(|it| it.values()).collect();
        let [lower, upper] = specs[..] else { return Err(malformed("a window has two bounds")) };
        match (bound(lower)?, bound(upper)?) {
            (Some(lower), Some(upper)) if lower > upper => {
                Err(Error::server(5339900, "a window's lower bound is above its upper one"))
            }
            (lower, upper) => Ok(Self { lower, upper, range: None }),
        }
    }

    /// Whether documents ever leave the window.
    pub fn slides(&self) -> bool {
        self.lower.is_some()
    }

    /// The window of each member.
    pub fn windows(&self, members: &[Member]) -> Result<Vec<Range<usize>>> {
        let (points, axis) = match &self.range {
            Some((field, axis)) => (each(field, members, |value| point(*axis, value))?, *axis),
            None => ((0..members.len() as i64).map(Number::Long).collect(), Axis(None)),
        };
        let window = |&point: &Number| {
            let edge = |distance: Option<Number>| distance.map(|by| axis.moved(point, by));
            let (lower, upper) = (edge(self.lower).transpose()?, edge(self.upper).transpose()?);
            let start = lower.map_or(0, |lower| points.partition_point(|it| *it < lower));
            let end = upper.map_or(points.len(), |upper| points.partition_point(|it| *it <= upper));
            Ok(start..end.max(start))
        };
        points.iter().map(window).collect()
    }
}

fn point(axis: Axis, value: Value<'_>) -> Result<Number> {
    axis.point(value).ok_or_else(|| match axis.has_dates() {
        true => Error::server(5429513, "a range with a `unit` needs dates in `sortBy`"),
        false => {
            let code = if value.as_date().is_some() { 5429413 } else { 5429414 };
            Error::server(code, "a range without a `unit` needs numbers in `sortBy`")
        }
    })
}

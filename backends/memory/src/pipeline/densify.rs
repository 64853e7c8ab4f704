//! `$densify`.

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;
use indexmap::IndexMap;

use super::{
    Row,
    axis::Axis,
    operands::{given, paths, string},
    reshape::{with_value, within_limits},
    run::check_held,
};
use crate::{
    current::count_step,
    expression::{Context, Expression, Named},
    query::Sort,
    values::{Builder, Collation, Doc, Key, Number, OwnedValue, Value, compare, path},
};

const MAX_GENERATED: usize = 500_000;

pub(super) struct Densify {
    field: String,
    partition: Vec<(String, Expression)>,
    axis: Axis,
    step: Number,
    bounds: Bounds,
    collation: Collation,
}

#[derive(Clone, Copy, PartialEq)]
enum Bounds {
    /// From the lowest value of all to the highest.
    Full,
    /// From the lowest value of each partition to its highest.
    Partition,
    /// From one value to just before another.
    Between(Number, Number),
}

/// The fields that the documents of a partition share, and the next value that it should have.
struct Series {
    shared: RawDocumentBuf,
    next: Number,
}

#[derive(Default)]
struct Output {
    rows: Vec<Row>,
    generated: usize,
    bytes: usize,
}

fn invalid(code: i32, what: &str) -> Error {
    Error::server(code, format!("`$densify` needs {what}"))
}

impl Densify {
    /// The stage, and the order in which it needs its input.
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<(Sort, Self)> {
        let required = &[("field", 40414), ("range", 40414)];
        let specs = Named::new((9, 40415), required, &["partitionByFields"]).split(spec)?;
        let field = string(specs[0].unwrap_or(Value::NULL), 14)?;
        let required = &[("step", 40414), ("bounds", 40414)];
        let range = specs[1].unwrap_or(Value::NULL);
        let range = Named::new((14, 40415), required, &["unit"]).split(range)?;
        let axis = Axis::parse(given(range[2]), 14)?;
        let step = parse_step(range[0], axis)?;
        let bounds = Bounds::parse(range[1].unwrap_or(Value::NULL), step, axis)?;
        let partition = given(specs[2]).map(paths).transpose()?.unwrap_or_default();
        path::check(field)?;
        let lies_in =
            |inner: &str, outer: &str| path::starts_with(inner.as_bytes(), outer.as_bytes());
        if partition.iter().any(|shared| lies_in(shared, field)) {
            return Err(invalid(8993000, "partition fields outside its field"));
        } else if partition.iter().any(|shared| lies_in(field, shared)) {
            return Err(invalid(9554500, "a field outside its partition fields"));
        } else if bounds == Bounds::Partition && partition.is_empty() {
            return Err(invalid(5733408, "`partitionByFields` for the bounds `partition`"));
        }
        let mut order = Builder::new();
        for path in partition.iter().filter(|_| bounds != Bounds::Full).chain([&field]) {
            order.append(path, OwnedValue::from(1).view());
        }
        let read = |path: &str| Ok((path.to_owned(), Expression::field(path, context)?));
        let partition = partition.into_iter().map(read).collect::<Result<_>>()?;
        let (field, collation) = (field.to_owned(), context.collation.clone());
        let order = Sort::parse(Doc::from(&order.finish()), context)?;
        Ok((order, Self { field, partition, axis, step, bounds, collation }))
    }

    pub fn run(&self, rows: impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
        let (mut output, mut open) = (Output::default(), IndexMap::new());
        let (mut lowest, mut highest) = (None, None);
        if let (Bounds::Between(next, _), []) = (self.bounds, &self.partition[..]) {
            let (key, shared) = self.partition_of(Doc::EMPTY)?;
            open.insert(key, Series { shared, next });
        }
        for row in rows {
            let row = row?;
            if let Some(point) = self.point(row.doc())? {
                let (key, shared) = self.partition_of(row.doc())?;
                if self.bounds != Bounds::Full && !open.contains_key(&key) {
                    self.close(&mut open, highest, &mut output)?;
                }
                let next = match self.bounds {
                    Bounds::Full => *lowest.get_or_insert(point),
                    Bounds::Partition => point,
                    Bounds::Between(lower, _) => lower,
                };
                let series = open.entry(key).or_insert(Series { shared, next });
                self.generate(series, |next| next < point, &mut output)?;
                if series.next == point {
                    series.next = self.axis.moved(point, self.step)?;
                }
                highest = Some(point);
            }
            output.rows.push(row);
        }
        self.close(&mut open, highest, &mut output)?;
        Ok(output.rows)
    }

    /// `None` for a document that only passes through.
    fn point(&self, document: Doc<'_>) -> Result<Option<Number>> {
        let Some(value) = given(path::through_documents(document, self.field.as_bytes())) else {
            return Ok(None);
        };
        match self.axis.point(value) {
            None if value.is_number() || value.as_date().is_some() => {
                Err(invalid(6053600, "a `unit` for dates, and none for numbers"))
            }
            None => Err(invalid(5733201, "numbers or dates")),
            point => Ok(point),
        }
    }

    fn partition_of(&self, document: Doc<'_>) -> Result<(Key, RawDocumentBuf)> {
        let mut shared = RawDocumentBuf::new();
        for (path, value) in &self.partition {
            shared = with_value(Doc::from(&shared), path, value.evaluate(document)?.get());
        }
        Ok((Key::of(Value::document(Doc::from(&shared)), &self.collation), shared))
    }

    /// Takes each series to its end.
    fn close(
        &self,
        open: &mut IndexMap<Key, Series>,
        highest: Option<Number>,
        output: &mut Output,
    ) -> Result<()> {
        let is_due = |next| matches!(self.bounds, Bounds::Between(..)) || Some(next) <= highest;
        open.drain(..).try_for_each(|(_, mut series)| self.generate(&mut series, is_due, output))
    }

    fn generate(
        &self,
        series: &mut Series,
        is_due: impl Fn(Number) -> bool,
        output: &mut Output,
    ) -> Result<()> {
        let is_past = |next| matches!(self.bounds, Bounds::Between(_, upper) if next >= upper);
        while is_due(series.next) && !is_past(series.next) {
            count_step()?;
            let value = self.axis.value(series.next);
            let document = with_value(Doc::from(&series.shared), &self.field, Some(value.view()));
            output.generated += 1;
            output.bytes += document.as_bytes().len();
            check_held(output.bytes)?;
            if output.generated > MAX_GENERATED {
                return Err(Error::server(5897900, "`$densify` adds at most 500,000 documents"));
            }
            output.rows.push(Row::Built(within_limits(document)?));
            series.next = self.axis.moved(series.next, self.step)?;
        }
        Ok(())
    }
}

fn parse_step(spec: Option<Value<'_>>, axis: Axis) -> Result<Number> {
    match spec.and_then(Value::as_number) {
        None => Err(invalid(14, "a number for `step`")),
        Some(step) if step <= Number::Int(0) => Err(invalid(5733401, "a `step` above zero")),
        Some(step) if axis.has_dates() && step.exact_i64().is_none() => {
            Err(invalid(6586400, "a whole `step` with a `unit`"))
        }
        Some(step) => Ok(step),
    }
}

impl Bounds {
    fn parse(spec: Value<'_>, step: Number, axis: Axis) -> Result<Self> {
        let bounds: Vec<_> = match (spec.as_str(), spec.as_array()) {
            (Some("full"), _) => return Ok(Self::Full),
            (Some("partition"), _) => return Ok(Self::Partition),
            (Some(_), _) => return Err(invalid(5946802, "the bounds `full` or `partition`")),
            (_, Some(bounds)) => bounds.values().collect(),
            _ => return Err(invalid(5733404, "a string or an array for `bounds`")),
        };
        let [lower, upper] = bounds[..] else { return Err(invalid(5733403, "two bounds")) };
        let step = OwnedValue::from(step).view().kind;
        let (code, what) = match (axis.point(lower), axis.point(upper)) {
            _ if compare(lower, upper, &Collation::SIMPLE).is_gt() => (5733402, "ascending bounds"),
            (Some(_), Some(_)) if !axis.has_dates() && [lower.kind, upper.kind] != [step; 2] => {
                (5876900, "bounds of the type of its `step`")
            }
            (Some(lower), Some(upper)) => return Ok(Self::Between(lower, upper)),
            (None, _) if lower.is_number() => (5733409, "no `unit` for numbers"),
            (Some(_), _) if lower.is_number() => (5733406, "two numbers or two dates"),
            (Some(_), _) => (5733405, "two numbers or two dates"),
            _ if lower.as_date().is_some() => (5733410, "a `unit` for dates"),
            _ => (5946800, "two numbers or two dates"),
        };
        Err(invalid(code, what))
    }
}

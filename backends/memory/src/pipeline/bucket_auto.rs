//! `$bucketAuto`.

use atomdoc_core::{Error, Result};

use super::{
    Row,
    granularity::Granularity,
    group::{Outputs, counting, is_computed},
    operands::{object, string},
};
use crate::{
    current::count_step,
    expression::{Context, Expression, Named},
    values::{Builder, Collation, Doc, OwnedValue, Value, compare},
};

pub(super) struct BucketAuto {
    value: Expression,
    count: usize,
    granularity: Option<Granularity>,
    outputs: Outputs,
    collation: Collation,
}

/// The value of a row, and the row's position.
type Entry = (OwnedValue, usize);

impl BucketAuto {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let required = &[("groupBy", 40246), ("buckets", 40246)];
        let specs = Named::new((40240, 40245), required, &["output", "granularity"]).split(spec)?;
        let invalid = |code, what: &str| Error::server(code, format!("`$bucketAuto` needs {what}"));
        let value = specs[0].filter(|spec| is_computed(*spec));
        let value =
            value.ok_or_else(|| invalid(40239, "a field path or an operator to group by"))?;
        let count = match specs[1].and_then(Value::as_number).map(|count| count.exact_i32()) {
            Some(Some(count @ 1..)) => Ok(count as usize),
            Some(Some(_)) => Err(40243),
            Some(None) => Err(40242),
            None => Err(40241),
        };
        let output = specs[2].map(|output| object(output, 40244)).transpose()?;
        let counting = counting();
        let output = output.filter(|output| !output.is_empty()).unwrap_or(Doc::from(&counting));
        if output.get("_id").is_some() {
            return Err(Error::unsupported("$bucketAuto with an output named _id"));
        }
        let granularity = |name| Granularity::parse(string(name, 40261)?);
        Ok(Self {
            value: Expression::parse(value, context)?,
            count: count.map_err(|code| invalid(code, "a whole number of buckets above zero"))?,
            granularity: specs[3].map(granularity).transpose()?,
            outputs: Outputs::parse(output, context)?,
            collation: context.collation.clone(),
        })
    }

    pub fn run(&self, rows: &[Row]) -> Result<Vec<Row>> {
        let entries = self.sorted(rows)?;
        let size = ((entries.len() as f64 / self.count as f64).round() as usize).max(1);
        let (mut buckets, mut rest) = (Vec::new(), &entries[..]);
        let Some((lowest, _)) = rest.first() else { return Ok(buckets) };
        let mut min = match &self.granularity {
            Some(granularity) => granularity.round(lowest.view(), false)?.into(),
            None => lowest.clone(),
        };
        while !rest.is_empty() {
            let least = if buckets.len() + 1 == self.count { rest.len() } else { size };
            let (length, max) = self.end(rest, least.min(rest.len()))?;
            buckets.push(self.bucket(min.view(), max.view(), &rest[..length], rows)?);
            (min, rest) = (max, &rest[length..]);
        }
        Ok(buckets)
    }

    fn sorted(&self, rows: &[Row]) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        for (at, row) in rows.iter().enumerate() {
            let value = self.value.evaluate(row.doc())?;
            if self.granularity.is_some() {
                Granularity::check(value.or_null())?;
            }
            entries.push((value.or_null().into(), at));
        }
        entries.sort_by(|(a, _), (b, _)| compare(a.view(), b.view(), &self.collation));
        Ok(entries)
    }

    /// How many of the entries the next bucket takes, and its upper boundary.
    fn end(&self, entries: &[Entry], least: usize) -> Result<(usize, OwnedValue)> {
        let order = |(value, _): &Entry, bound: &OwnedValue| {
            compare(value.view(), bound.view(), &self.collation)
        };
        let last = &entries[least - 1].0;
        let length = entries.partition_point(|it| order(it, last).is_le());
        let Some(granularity) = &self.granularity else {
            return Ok((length, entries[length.min(entries.len() - 1)].0.clone()));
        };
        let max = granularity.round(last.view(), true)?;
        let length = length.max(entries.partition_point(|it| order(it, &max.into()).is_lt()));
        match entries.get(length).filter(|_| max.is_zero()) {
            Some((next, _)) => Ok((length, granularity.round(next.view(), false)?.into())),
            None => Ok((length, max.into())),
        }
    }

    fn bucket(&self, min: Value<'_>, max: Value<'_>, of: &[Entry], rows: &[Row]) -> Result<Row> {
        // `$first` and `$push` see the documents in the order in which they came.
        let mut positions: Vec<_> = of.iter().map(|(_, at)| *at).collect();
        positions.sort_unstable();
        let mut states = self.outputs.start();
        for at in positions {
            count_step()?;
            self.outputs.add(&mut states, rows[at].doc())?;
        }
        let mut id = Builder::new();
        id.append("min", min);
        id.append("max", max);
        self.outputs.finish(OwnedValue::from(id.finish()).view(), states)
    }
}

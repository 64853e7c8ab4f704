//! Running stages. The steps of a pipeline are a loop, so its length costs no stack.

use atomdoc_core::{Error, ErrorKind, Result};

use super::{
    Barrier, Pipeline, Row, Source, Stage, Step, join::Joins, needs::Needs, reshape::within_limits,
};
use crate::{
    current::{count_step, random},
    expression::{ArrayBuilder, Evaluated, Expression, Merged, summary::Best},
    values::{Builder, Doc, Key, Number, OwnedValue, Value},
};

/// One execution of a pipeline and of those within it.
pub(super) struct Run<'a> {
    pub source: &'a dyn Source,
    pub joins: Joins,
}

impl<'a> Run<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, joins: Joins::default() }
    }

    /// Runs a pipeline on a collection, leaving its first filter, sort and limit to the planner.
    pub fn collection(&self, pipeline: &Pipeline, collection: &str) -> Result<Vec<Row>> {
        let (filter, stages) = match &pipeline.stages[..] {
            [Stage::Step(Step::Match(filter)), rest @ ..] => (Some(filter), rest),
            stages => (None, stages),
        };
        let (sort, stages) = match stages {
            [Stage::Barrier(Barrier::Sort(sort)), rest @ ..] => (Some(sort), rest),
            stages => (None, stages),
        };
        let distinct = match (sort, stages) {
            (
                None,
                [Stage::Barrier(Barrier::Group(group)), Stage::Barrier(Barrier::Sort(then)), ..],
            ) if then.paths().eq([b"_id"]) => group.as_distinct(),
            _ => None,
        };
        let found = match distinct {
            Some(order) => self.source.one_of_each(collection, filter, &order)?,
            None if sort.is_none() && Needs::of(stages).is_some_and(|it| it.is_nothing()) => {
                vec![Doc::EMPTY.into(); self.source.count(collection, filter, most_needed(stages))?]
            }
            None => self.source.find(collection, filter, sort, most_needed(stages))?,
        };
        self.stages(stages, found.into_iter().map(Row::Stored).collect())
    }

    pub fn stages(&self, mut stages: &[Stage], mut rows: Vec<Row>) -> Result<Vec<Row>> {
        if let [Stage::Step(Step::Match(filter)), ..] = stages
            && filter.lead().is_some()
        {
            return Err(Error::unsupported("a search in a join by equality"));
        }
        loop {
            let steps = stages.iter().map_while(|stage| match stage {
                Stage::Step(step) => Some(step),
                Stage::Barrier(_) => None,
            });
            let stream = Stream::new(self, steps.collect(), rows);
            let [Stage::Barrier(barrier), rest @ ..] = &stages[stream.steps.len()..] else {
                return held(stream).collect();
            };
            rows = self.barrier(barrier, stream, most_needed(rest))?;
            stages = rest;
        }
    }

    fn barrier(&self, barrier: &Barrier, rows: Stream<'_>, most: usize) -> Result<Vec<Row>> {
        match barrier {
            Barrier::Sort(sort) if most < usize::MAX => lowest(rows, most, |it| sort.key(it)),
            Barrier::Sort(sort) => lowest(held(rows), most, |it| sort.key(it)),
            Barrier::Sample(size) => {
                lowest(held(rows), *size, |_| Ok(Key::from_bytes(&random().to_be_bytes())))
            }
            Barrier::BucketAuto(buckets) => buckets.run(&held(rows).collect::<Result<Vec<_>>>()?),
            Barrier::Window(window) => window.run(held(rows)),
            Barrier::Densify(densify) => densify.run(held(rows)),
            Barrier::Documents(documents) => listed(documents),
            Barrier::Group(group) => group.run(rows),
            Barrier::Count(name) => counted(name, rows),
            Barrier::Facet(facets) => self.facets(facets, held(rows).collect::<Result<_>>()?),
            Barrier::Union(collection, pipeline) => {
                let mut rows = held(rows).take(most).collect::<Result<Vec<_>>>()?;
                if rows.len() < most {
                    rows.extend(self.collection(pipeline, collection)?);
                }
                Ok(rows)
            }
        }
    }

    fn facets(&self, facets: &[(String, Pipeline)], rows: Vec<Row>) -> Result<Vec<Row>> {
        let mut results = Merged::default();
        for (name, pipeline) in facets {
            let found = array_of(&self.stages(&pipeline.stages, rows.clone())?)?;
            results.set(name.as_bytes(), found.or_null())?;
        }
        Ok(vec![Row::Built(within_limits(results.finish())?)])
    }
}

/// Fails once the documents that were built, and are all to be kept, pass a limit. The server has
/// none here, because it spills to disk and answers in batches.
pub(super) fn held(rows: impl Iterator<Item = Result<Row>>) -> impl Iterator<Item = Result<Row>> {
    let mut bytes = 0;
    rows.map(move |row| {
        if let Ok(Row::Built(built)) = &row {
            bytes += built.as_bytes().len() + size_of::<Row>();
        }
        check_held(bytes).and(row)
    })
}

pub(super) fn check_held(bytes: usize) -> Result<()> {
    const MAX_HELD_BYTES: usize = 2 * 1024 * 1024 * 1024;

    match bytes > MAX_HELD_BYTES {
        true => Err(Error::new(ErrorKind::Limit, "a stage would hold more than 2 GiB")),
        false => Ok(()),
    }
}

pub(super) fn array_of(rows: &[Row]) -> Result<Evaluated<'static>> {
    let mut array = ArrayBuilder::new();
    rows.iter().try_for_each(|row| array.push(Value::document(row.doc())))?;
    Ok(array.finish())
}

/// How many documents the stages read at most, which is `usize::MAX` without a leading limit.
fn most_needed(stages: &[Stage]) -> usize {
    let mut skipped = 0usize;
    for stage in stages {
        match stage {
            Stage::Step(Step::Skip(count)) => skipped = skipped.saturating_add(*count),
            Stage::Step(Step::Limit(count)) => return skipped.saturating_add(*count),
            _ => break,
        }
    }
    usize::MAX
}

/// The rows with the lowest keys, in ascending order.
fn lowest(
    rows: impl Iterator<Item = Result<Row>>,
    most: usize,
    key: impl Fn(Doc<'_>) -> Result<Key>,
) -> Result<Vec<Row>> {
    let mut first = Best::new(most, false);
    for row in rows {
        let row = row?;
        first.add(key(row.doc())?, || row);
    }
    Ok(first.finish().collect())
}

fn listed(documents: &Expression) -> Result<Vec<Row>> {
    let invalid = |code| Error::server(code, "`$documents` needs an array of objects");
    let row = |it: Value<'_>| Ok(Row::Built(it.as_doc().ok_or_else(|| invalid(40228))?.to_buf()));
    let documents = documents.evaluate(Doc::EMPTY)?;
    documents.or_null().as_array().ok_or_else(|| invalid(5858203))?.values().map(row).collect()
}

fn counted(name: &str, mut rows: Stream<'_>) -> Result<Vec<Row>> {
    let count = rows.try_fold(0, |count, row| row.map(|_| count + 1))?;
    let mut result = Builder::new();
    result.append(name, OwnedValue::from(Number::narrowest(count)).view());
    Ok(Vec::from_iter((count > 0).then(|| Row::Built(result.finish()))))
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

/// The documents that come out of consecutive steps.
struct Stream<'a> {
    run: &'a Run<'a>,
    steps: Vec<&'a Step>,
    /// How many documents have reached each step.
    arrivals: Vec<usize>,
    /// The input and each `$unwind` under way, with the step that their documents go to.
    pending: Vec<(usize, Rows<'a>)>,
}

impl<'a> Stream<'a> {
    fn new(run: &'a Run<'a>, steps: Vec<&'a Step>, rows: Vec<Row>) -> Self {
        let input: Rows<'a> = Box::new(rows.into_iter().map(Ok));
        Self { run, arrivals: vec![0; steps.len()], steps, pending: vec![(0, input)] }
    }

    fn pass(&mut self, from: usize, mut row: Row) -> Result<Option<Row>> {
        count_step()?;
        for at in from..self.steps.len() {
            self.arrivals[at] += 1;
            match self.steps[at] {
                Step::Match(filter) if !filter.matches(row.doc())? => return Ok(None),
                Step::Skip(count) if self.arrivals[at] <= *count => return Ok(None),
                Step::Limit(count) if self.arrivals[at] == *count => self.pending.clear(),
                Step::Match(_) | Step::Skip(_) | Step::Limit(_) => {}
                Step::Reshape(reshape) => row = Row::Built(reshape.apply(row.doc())?),
                Step::Redact(redact) => match redact.apply(row)? {
                    Some(kept) => row = kept,
                    None => return Ok(None),
                },
                Step::GeoNear(near) => row = Row::Built(near.apply(row.doc())?),
                Step::Lookup(lookup) => row = Row::Built(lookup.apply(row.doc(), self.run)?),
                Step::GraphLookup(graph) => row = Row::Built(graph.apply(row.doc(), self.run)?),
                Step::Unwind(unwind) => {
                    self.pending.push((at + 1, unwind.apply(row)));
                    return Ok(None);
                }
            }
        }
        Ok(Some(row))
    }
}

impl Iterator for Stream<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (from, rows) = self.pending.last_mut()?;
            let (from, Some(row)) = (*from, rows.next()) else {
                self.pending.pop();
                continue;
            };
            if let Some(result) = row.and_then(|row| self.pass(from, row)).transpose() {
                return Some(result);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use atomdoc_core::ErrorKind;
    use bson::rawdoc;

    use super::{Row, held};

    #[test]
    fn a_stage_holds_at_most_2_gib() {
        let mebibyte = Row::Built(rawdoc! { "text": "x".repeat(1 << 20) });
        let mut rows = held(std::iter::repeat_n(Ok(mebibyte), 3000)).enumerate();
        let refusal = rows.find_map(|(at, row)| Some((at, row.err()?.kind())));
        assert_eq!(refusal, Some((2047, ErrorKind::Limit)));
    }
}

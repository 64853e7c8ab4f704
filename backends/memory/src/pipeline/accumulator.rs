//! The accumulators of groups, buckets and windows.

use std::{collections::VecDeque, ops::Range};

use atomdoc_core::{Error, Result};

use super::operands::object;
use crate::{
    expression::{
        ArrayBuilder, Context, Engine, Evaluated, Expression, Merged, Named, Percentiles,
        count_operand,
        summary::{Best, Distinct, Extremes, Summary},
    },
    query::Sort,
    values::{Builder, Collation, Doc, Key, OwnedValue, Value},
};

pub(super) struct Accumulator {
    input: Expression,
    empty: State,
    /// Whether each input is an array whose elements are to be added.
    spreads: bool,
    order: Option<Ranking>,
    engine: Engine,
}

/// The order of `$top` and `$bottom`.
struct Ranking {
    sort: Sort,
    /// The classic engine reads the paths as expressions, and sorts by the object that this gives.
    gathered: Option<Expression>,
}

/// What one group has gathered for one accumulator.
#[derive(Clone)]
pub(super) enum State {
    Summary(Summary),
    All(ArrayBuilder),
    Distinct(Distinct),
    Merged(Merged),
    Extremes(Extremes),
    Percentiles(Percentiles),
    First(Count, Vec<OwnedValue>),
    Last(Count, VecDeque<OwnedValue>),
    Ranked(Count, Best<OwnedValue>),
}

/// How many values to give as an array; `None` gives one value by itself.
type Count = Option<usize>;

impl Accumulator {
    pub fn parse(field: &str, spec: Value<'_>, context: &Context) -> Result<Self> {
        let (name, operand) = operator(field, spec)?;
        Self::named(name, operand, context)
    }

    pub fn named(name: &str, operand: Value<'_>, context: &Context) -> Result<Self> {
        let (input, empty, order) = match name {
            "$count" if operand.as_doc().is_some_and(Doc::is_empty) => {
                let one = OwnedValue::from(1);
                (Expression::parse(one.view(), context)?, State::Summary(Summary::SUM), None)
            }
            "$count" => return Err(Error::server(14, "`$count` takes an empty object")),
            "$firstN" | "$lastN" | "$minN" | "$maxN" => parse_several(name, operand, context)?,
            "$top" | "$topN" | "$bottom" | "$bottomN" => parse_ranked(name, operand, context)?,
            "$median" | "$percentile" => {
                let (input, empty) = Percentiles::parse(name, operand, context)?;
                (Expression::parse(input, context)?, State::Percentiles(empty), None)
            }
            _ => {
                let empty = plain_state(name, context.engine)?;
                (Expression::parse(operand, context)?, empty, None)
            }
        };
        let spreads = matches!(name, "$concatArrays" | "$setUnion");
        Ok(Self { input, empty, order, spreads, engine: context.engine })
    }

    /// As [`Expression::paths`].
    pub fn paths(&self) -> Vec<&[u8]> {
        let ranked_by = self.order.as_ref().map(|order| match &order.gathered {
            Some(gathered) => gathered.paths(),
            None => order.sort.paths().collect(),
        });
        [self.input.paths(), ranked_by.unwrap_or_default()].concat()
    }

    /// Narrows each window to the documents that decide its result.
    pub fn narrow<'a>(
        &self,
        windows: &mut [Range<usize>],
        document: impl Fn(usize) -> Doc<'a>,
        collation: &Collation,
    ) -> Result<()> {
        // The values in the window that no later one beats, with their positions.
        let (mut rivals, mut seen) = (VecDeque::<(usize, Key)>::new(), 0..0);
        for window in windows {
            let Range { start, end } = *window;
            *window = match &self.empty {
                State::First(count, _) => start..end.min(start.saturating_add(count.unwrap_or(1))),
                State::Last(count, _) => start.max(end.saturating_sub(count.unwrap_or(1)))..end,
                State::Summary(Summary::Extreme(better, _)) => {
                    // Months of different lengths can move a window back.
                    if start < seen.start || end < seen.end {
                        (rivals, seen) = (VecDeque::new(), start..start);
                    }
                    for at in seen.end.max(start)..end {
                        let input = self.input.evaluate(document(at))?;
                        let Some(value) = input.present() else { continue };
                        let key = Key::of(value, collation);
                        while rivals.pop_back_if(|(_, last)| key.cmp(last) == *better).is_some() {}
                        rivals.push_back((at, key));
                    }
                    while rivals.pop_front_if(|(at, _)| *at < start).is_some() {}
                    seen = start..end;
                    rivals.front().map_or(0..0, |(at, _)| *at..at + 1)
                }
                _ => break,
            };
        }
        Ok(())
    }

    pub fn start(&self) -> State {
        self.empty.clone()
    }

    pub fn add(&self, state: &mut State, document: Doc<'_>, collation: &Collation) -> Result<()> {
        if matches!(state, State::First(count, values) if values.len() == count.unwrap_or(1)) {
            // The slot-based engine computes the later inputs too, and one of them may fail.
            let may_fail = self.engine == Engine::SlotBased && self.input.as_path().is_none();
            return if may_fail { self.input.evaluate(document).map(drop) } else { Ok(()) };
        }
        let input = self.input.evaluate(document)?;
        match (state, &self.order, input.get()) {
            (State::Ranked(_, best), Some(order), _) => {
                best.add(order.key(document)?, || input.or_null().into());
                Ok(())
            }
            (State::All(_) | State::Distinct(_), _, None) => Ok(()),
            (state, ..) if self.spreads => {
                let elements = input.or_null().as_array();
                let elements = elements.ok_or_else(|| Error::server(14, "an input is no array"))?;
                elements.values().try_for_each(|element| state.add(element, collation))
            }
            (state, ..) => state.add(input.or_null(), collation).map_err(|error| {
                let is_renamed = (self.engine, error.code()) == (Engine::SlotBased, Some(40400));
                if is_renamed { error.with_code(5911200) } else { error }
            }),
        }
    }
}

impl Ranking {
    fn parse(keys: Doc<'_>, context: &Context) -> Result<Self> {
        let sort = Sort::parse(keys, context)?;
        if context.engine == Engine::SlotBased {
            return Ok(Self { sort, gathered: None });
        }
        let (mut directions, mut paths) = (Builder::new(), Builder::new());
        for (at, (path, direction)) in keys.fields().enumerate() {
            directions.append(format!("key{at}"), direction);
            paths.append(format!("key{at}"), OwnedValue::from(&*format!("${path}")).view());
        }
        Ok(Self {
            sort: Sort::parse((&directions.finish()).into(), context)?,
            gathered: Some(Expression::parse(OwnedValue::from(paths.finish()).view(), context)?),
        })
    }

    fn key(&self, document: Doc<'_>) -> Result<Key> {
        let gathered = self.gathered.as_ref().map(|it| it.evaluate(document)).transpose()?;
        self.sort.key(gathered.as_ref().and_then(|it| it.or_null().as_doc()).unwrap_or(document))
    }
}

impl State {
    fn add(&mut self, value: Value<'_>, collation: &Collation) -> Result<()> {
        match self {
            Self::Summary(summary) => summary.add(value, collation),
            Self::All(values) => values.push(value)?,
            Self::Distinct(values) => values.add(value, collation)?,
            Self::Merged(merged) => merged.add(value)?,
            Self::Extremes(extremes) => extremes.add(value, collation),
            Self::Percentiles(percentiles) => percentiles.add(value),
            Self::First(_, values) => values.push(value.into()),
            Self::Last(count, values) => {
                if values.len() == count.unwrap_or(1) {
                    values.pop_front();
                }
                values.push_back(value.into());
            }
            Self::Ranked(..) => {}
        }
        Ok(())
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        let (count, mut values): (_, Vec<_>) = match self {
            Self::Summary(summary) => return summary.finish(),
            Self::All(values) => return values.finish(),
            Self::Distinct(values) => return values.finish(),
            Self::Merged(merged) => return merged.finish().into(),
            Self::Extremes(extremes) => return extremes.finish(),
            Self::Percentiles(percentiles) => return percentiles.finish(),
            Self::First(count, values) => (count, values),
            Self::Last(count, values) => (count, values.into()),
            Self::Ranked(count, best) => (count, best.finish().collect()),
        };
        match count {
            Some(_) => Evaluated::array(values.iter().map(OwnedValue::view)),
            None => values.pop().map_or(Evaluated::NULL, Evaluated::Owned),
        }
    }
}

/// The name and the operand of the accumulator that a field is given.
fn operator<'a>(field: &str, spec: Value<'a>) -> Result<(&'a str, Value<'a>)> {
    let spec = spec.as_doc().unwrap_or(Doc::EMPTY);
    let (code, reason) = match spec.first().filter(|(name, _)| name.starts_with('$')) {
        None => (40234, "needs an accumulator"),
        // This aborts a MongoDB 8.3.7 server, so no test may pass with it.
        _ if field.is_empty() => (40352, "needs a name"),
        _ if field.contains('.') => (40235, "may not hold a `.`"),
        _ if field.starts_with('$') => (40236, "may not start with `$`"),
        _ if spec.iter().count() > 1 => (40238, "takes one accumulator"),
        Some((_, operand)) if operand.as_array().is_some() => (40237, "takes one operand"),
        Some(operator) => return Ok(operator),
    };
    Err(Error::server(code, format!("the field `{field}` of a group {reason}")))
}

fn plain_state(name: &str, engine: Engine) -> Result<State> {
    Ok(match name {
        "$sum" => State::Summary(Summary::SUM),
        "$avg" if engine == Engine::SlotBased => State::Summary(Summary::EXACT_AVERAGE),
        "$avg" => State::Summary(Summary::AVERAGE),
        "$min" => State::Summary(Summary::MIN),
        "$max" => State::Summary(Summary::MAX),
        "$stdDevPop" => State::Summary(Summary::POPULATION_DEVIATION),
        "$stdDevSamp" => State::Summary(Summary::SAMPLE_DEVIATION),
        "$push" | "$concatArrays" => State::All(ArrayBuilder::new()),
        "$addToSet" | "$setUnion" => State::Distinct(Distinct::default()),
        "$mergeObjects" => State::Merged(Merged::default()),
        "$first" => State::First(None, Vec::new()),
        "$last" => State::Last(None, VecDeque::new()),
        "$accumulator" => return Err(Error::unsupported(name)),
        _ => return Err(Error::server(15952, format!("`{name}` is not an accumulator"))),
    })
}

type Parsed = (Expression, State, Option<Ranking>);

fn count(name: &str, spec: Option<Value<'_>>, context: &Context) -> Result<usize> {
    match Expression::parse(spec.unwrap_or(Value::NULL), context)?.folded()?.as_constant() {
        Some(count) => count_operand(&count.into()),
        None => Err(Error::unsupported(&format!("{name} with an n that varies"))),
    }
}

fn parse_several(name: &str, spec: Value<'_>, context: &Context) -> Result<Parsed> {
    let not_object = if matches!(name, "$minN" | "$maxN") { 5787900 } else { 5787801 };
    let required = &[("n", 5787906), ("input", 5787907)];
    let specs = Named::new((not_object, 5787901), required, &[]).split(spec)?;
    let count = count(name, specs[0], context)?;
    let empty = match name {
        "$firstN" => State::First(Some(count), Vec::new()),
        "$lastN" => State::Last(Some(count), VecDeque::new()),
        _ => State::Extremes(Extremes::new(count, name == "$maxN")),
    };
    Ok((Expression::parse(specs[1].unwrap_or(Value::NULL), context)?, empty, None))
}

fn parse_ranked(name: &str, spec: Value<'_>, context: &Context) -> Result<Parsed> {
    const REQUIRED: &[(&str, i32)] = &[("n", 5788003), ("output", 5788004), ("sortBy", 5788005)];
    let is_several = name.ends_with('N');
    let required = if is_several { REQUIRED } else { &REQUIRED[1..] };
    let mut specs = Named::new((5788001, 5788002), required, &[]).split(spec)?;
    let count = is_several.then(|| count(name, specs.remove(0), context)).transpose()?;
    let order = match object(specs[1].unwrap_or(Value::NULL), 10065)? {
        keys if keys.is_empty() => return Err(Error::server(9657900, "`sortBy` needs a key")),
        keys => Ranking::parse(keys, context)?,
    };
    let empty = State::Ranked(count, Best::new(count.unwrap_or(1), name.starts_with("$bottom")));
    Ok((Expression::parse(specs[0].unwrap_or(Value::NULL), context)?, empty, Some(order)))
}

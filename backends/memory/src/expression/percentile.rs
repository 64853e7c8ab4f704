//! `$median` and `$percentile`. These are always exact; a server's are up to 1,000 values.

use atomdoc_core::{Error, Result};

use super::{
    Context, Evaluated, Named, Node,
    call::{Args, Operator, Outcome, Signature::Custom},
    parse::Parser,
};
use crate::values::{Collation, Number, OwnedValue, Value};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$median", Custom(|parser, spec| operands(parser, spec, true)), evaluate),
    Operator::new("$percentile", Custom(|parser, spec| operands(parser, spec, false)), evaluate),
];

/// The numbers so far, and which of them to give.
#[derive(Debug, Clone)]
pub(crate) struct Percentiles {
    /// An array of fractions, or the one of a median.
    wanted: OwnedValue,
    numbers: Vec<f64>,
}

impl Percentiles {
    /// The input of an accumulator, and its empty state.
    pub fn parse<'a>(name: &str, spec: Value<'a>, context: &Context) -> Result<(Value<'a>, Self)> {
        let is_median = name == "$median";
        let not_object = if is_median { 7436100 } else { 7429703 };
        let (input, wanted) = split(&mut Parser::new(context), spec, is_median, not_object)?;
        Ok((input, Self { wanted, numbers: Vec::new() }))
    }

    pub fn add(&mut self, value: Value<'_>) {
        self.numbers.extend(value.as_number().map(Number::to_f64).filter(|it| !it.is_nan()));
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        let Self { wanted, mut numbers } = self;
        let mut pick = |fraction: Value<'_>| match fraction.as_number() {
            Some(fraction) if !numbers.is_empty() => {
                let rank = (fraction.to_f64() * numbers.len() as f64).ceil() as usize;
                (*numbers.select_nth_unstable_by(rank.saturating_sub(1), f64::total_cmp).1).into()
            }
            _ => Evaluated::NULL,
        };
        match wanted.view().as_array() {
            Some(fractions) => {
                let picked: Vec<_> = fractions.values().map(pick).collect();
                Evaluated::array(picked.iter().map(Evaluated::or_null))
            }
            None => pick(wanted.view()),
        }
    }
}

fn operands(parser: &mut Parser<'_>, spec: Value<'_>, is_median: bool) -> Result<Vec<Node>> {
    let not_object = if is_median { 7436201 } else { 7436200 };
    let (input, wanted) = split(parser, spec, is_median, not_object)?;
    Ok(vec![parser.operand(input)?, Node::Constant(Some(wanted))])
}

fn evaluate(args: Args<'_>) -> Outcome<'_> {
    let (input, wanted) = args.pair()?;
    let mut percentiles = Percentiles { wanted: wanted.or_null().into(), numbers: Vec::new() };
    match input.or_null().as_array() {
        Some(elements) => elements.values().for_each(|element| percentiles.add(element)),
        None => percentiles.add(input.or_null()),
    }
    Ok(percentiles.finish())
}

/// The input, and the fractions to pick from it.
fn split<'a>(
    parser: &mut Parser<'_>,
    spec: Value<'a>,
    is_median: bool,
    not_object: i32,
) -> Result<(Value<'a>, OwnedValue)> {
    const REQUIRED: &[(&str, i32)] = &[("input", 40414), ("method", 40414), ("p", 40414)];
    let required = if is_median { &REQUIRED[..2] } else { REQUIRED };
    let specs = Named::new((not_object, 40415), required, &[]).split(spec)?;
    let method = specs[1].filter(|method| !method.is_nullish());
    let code = match method.map(Value::as_str) {
        Some(Some("approximate")) => {
            let wanted =
                if is_median { 0.5.into() } else { fractions(parser.optional(specs[2])?)? };
            return Ok((specs[0].unwrap_or(Value::NULL), wanted));
        }
        Some(Some(_)) => 2,
        Some(None) => 14,
        None => 40414,
    };
    Err(Error::server(code, "the `method` of a percentile must be `approximate`"))
}

fn fractions(mut node: Node) -> Result<OwnedValue> {
    let invalid = |code| Error::server(code, "`p` must be a constant array of numbers from 0 to 1");
    node.fold(&Collation::SIMPLE)?;
    let wanted = node.as_constant().ok_or_else(|| invalid(7750300))?.and_then(Value::as_array);
    let wanted = wanted.filter(|wanted| !wanted.is_empty()).ok_or_else(|| invalid(7750301))?;
    for fraction in wanted.values() {
        if !(0.0..=1.0).contains(&fraction.as_number().ok_or_else(|| invalid(7750302))?.to_f64()) {
            return Err(invalid(7750303));
        }
    }
    Ok(Value::array(wanted).into())
}

//! The operators that bind variables.

use atomdoc_core::{Error, Result};

use super::{
    ArrayBuilder, Evaluated, Node,
    call::{Args, Folding, Named, Operator, Outcome, Signature::*, or_null},
    check_depth, check_variable_name,
    parse::Parser,
    positions::Positions,
};
use crate::{
    current::check_time,
    values::{OwnedValue, Value},
};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$let", Custom(parse_let), bind).folding(Folding::Bindings),
    Operator::new("$map", Custom(parse_map), map).folding(Folding::Operands),
    Operator::new("$filter", Custom(parse_filter), filter).folding(Folding::Operands),
    Operator::new("$reduce", Custom(parse_reduce), reduce).folding(Folding::Operands),
];

fn variable<'a>(spec: Option<Value<'a>>, default: &'a str) -> Result<&'a str> {
    let name = spec.map_or(default, |spec| spec.as_str().unwrap_or_default());
    check_variable_name(name).map(|()| name)
}

/// The operands are the values of the variables, then the body.
fn parse_let(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let specs = Named::new((16874, 16875), &[("vars", 16876), ("in", 16877)], &[]).split(spec)?;
    let variables = specs[0].and_then(Value::as_container);
    let variables = variables.ok_or_else(|| Error::server(10065, "`vars` must be an object"))?;
    let (mut names, mut operands) = (Vec::new(), Vec::new());
    for (name, spec) in variables.fields() {
        check_variable_name(name)?;
        names.push(name);
        operands.push(parser.operand(spec)?);
    }
    operands.push(parser.scoped(&names, specs[1])?);
    Ok(operands)
}

fn bind(args: Args<'_>) -> Outcome<'_> {
    let body = args.count() - 1;
    let values = args.each().take(body).collect::<Result<Vec<_>>>()?;
    let values: Vec<_> = values.iter().map(Evaluated::get).collect();
    args.with(body, &values, &Positions::default(), |result| result.detach())
}

struct Loop<'a>(Args<'a>, Positions);

impl<'a> Loop<'a> {
    fn new(args: Args<'a>) -> Self {
        Self(args, Positions::default())
    }

    /// The body sees the element, its position, and for `$reduce` the value so far.
    fn step<T>(
        &self,
        (position, element): (usize, Value<'_>),
        so_far: Option<Value<'_>>,
        read: impl FnOnce(Evaluated<'_>) -> T,
    ) -> Result<T> {
        check_time()?;
        let position = OwnedValue::from(position as i32);
        self.0.with(1, &[Some(element), Some(position.view()), so_far], &self.1, read)
    }
}

/// The input and the body of a loop, from `input`, the body, `as` and `arrayIndexAs`.
fn parse_loop(
    parser: &mut Parser<'_>,
    specs: &[Option<Value<'_>>],
    so_far: Option<&str>,
) -> Result<Vec<Node>> {
    let input = parser.optional(specs[0])?;
    let position = specs[3].map_or(Ok("IDX"), |name| variable(Some(name), ""))?;
    let names = [variable(specs[2], "this")?, position, so_far.unwrap_or_default()];
    Ok(vec![input, parser.scoped(&names, specs[1])?])
}

fn parse_map(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let required = &[("input", 16880), ("in", 16882)];
    let specs = Named::new((16878, 16879), required, &["as", "arrayIndexAs"]).split(spec)?;
    parse_loop(parser, &specs, None)
}

fn map(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let (body, mut mapped) = (Loop::new(args), ArrayBuilder::new());
    for element in args.array(&input, 16883)?.values().enumerate() {
        body.step(element, None, |result| mapped.push(result.or_null()))??;
    }
    Ok(mapped.finish())
}

fn parse_filter(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let (required, optional) =
        (&[("input", 28648), ("cond", 28650)], &["as", "arrayIndexAs", "limit"]);
    let specs = Named::new((28646, 28647), required, optional).split(spec)?;
    let mut operands = parse_loop(parser, &specs, None)?;
    operands.push(parser.optional(specs[4])?);
    Ok(operands)
}

fn filter(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let elements = args.array(&input, 28651)?;
    if elements.is_empty() {
        return Ok(input);
    }
    let limit = args.get(2)?;
    let limit = match limit.present().map(|_| args.int(&limit, (327391, 327391))).transpose()? {
        Some(..=0) => return Err(args.needs(327392, "a limit above zero")),
        limit => limit.map(|limit| limit as usize),
    };
    let (body, mut kept) = (Loop::new(args), ArrayBuilder::new());
    for element in elements.values().enumerate() {
        if body.step(element, None, |result| result.is_true())? {
            kept.push(element.1)?;
        }
        if Some(kept.length()) == limit {
            break;
        }
    }
    Ok(kept.finish())
}

fn parse_reduce(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let required = &[("input", 40077), ("initialValue", 40078), ("in", 40079)];
    let optional = &["as", "arrayIndexAs", "valueAs"];
    let mut specs = Named::new((40075, 40076), required, optional).split(spec)?;
    let initial = specs.remove(1);
    let mut operands = parse_loop(parser, &specs, Some(variable(specs[4], "value")?))?;
    operands.push(parser.optional(initial)?);
    Ok(operands)
}

fn reduce(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let elements = args.array(&input, 40080)?;
    let (body, mut so_far) = (Loop::new(args), args.get(2)?);
    for element in elements.values().enumerate() {
        so_far = body.step(element, so_far.get(), |result| result.detach())?;
        check_depth(so_far.or_null())?;
    }
    Ok(so_far)
}

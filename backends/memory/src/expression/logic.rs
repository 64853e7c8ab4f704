//! Comparisons, boolean operators and conditionals.

use std::cmp::Ordering;

use atomdoc_core::{Error, Result};

use super::{
    Node,
    call::{Args, Folding, Named, Operator, Outcome, Signature::*},
    parse::Parser,
};
use crate::values::{Value, compare};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$cmp", Exactly(2), |args| Ok((order(args)? as i32).into())),
    Operator::new("$eq", Exactly(2), |args| Ok(order(args)?.is_eq().into())),
    Operator::new("$ne", Exactly(2), |args| Ok(order(args)?.is_ne().into())),
    Operator::new("$gt", Exactly(2), |args| Ok(order(args)?.is_gt().into())),
    Operator::new("$gte", Exactly(2), |args| Ok(order(args)?.is_ge().into())),
    Operator::new("$lt", Exactly(2), |args| Ok(order(args)?.is_lt().into())),
    Operator::new("$lte", Exactly(2), |args| Ok(order(args)?.is_le().into())),
    Operator::new("$and", Any, |args| decide(args, false)).folding(Folding::DecidedBy(false)),
    Operator::new("$or", Any, |args| decide(args, true)).folding(Folding::DecidedBy(true)),
    Operator::new("$not", Exactly(1), |args| Ok((!args.get(0)?.is_true()).into())),
    Operator::new("$cond", Custom(parse_cond), choose).folding(Folding::Branches),
    Operator::new("$switch", Custom(parse_switch), choose).folding(Folding::Branches),
    Operator::new("$ifNull", Several(1257300), if_null),
];

fn order(args: Args<'_>) -> Result<Ordering> {
    let (left, right) = args.pair()?;
    Ok(compare(left.comparable(), right.comparable(), args.collation()))
}

/// Stops at the first operand whose truth is `decisive`.
fn decide(args: Args<'_>, decisive: bool) -> Outcome<'_> {
    for operand in args.each() {
        if operand?.is_true() == decisive {
            return Ok(decisive.into());
        }
    }
    Ok((!decisive).into())
}

fn parse_cond(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let named = Named::new((0, 17083), &[("if", 17080), ("then", 17081), ("else", 17082)], &[]);
    parser.arguments(if spec.as_doc().is_some() { Named(named) } else { Exactly(3) }, spec)
}

fn parse_switch(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let branch = Named::new((40062, 40063), &[("case", 40064), ("then", 40065)], &[]);
    let specs = Named::new((40060, 40067), &[("branches", 40068)], &["default"]).split(spec)?;
    let branches = specs[0].and_then(Value::as_array);
    let branches = branches.ok_or_else(|| Error::server(40061, "`branches` must be an array"))?;
    let mut operands = Vec::new();
    for spec in branches.values() {
        operands.extend(parser.arguments(Named(branch), spec)?);
    }
    operands.push(parser.optional(specs[1])?);
    match branches.is_empty() {
        true => Err(Error::server(40068, "`$switch` needs at least one branch")),
        false => Ok(operands),
    }
}

fn choose(args: Args<'_>) -> Outcome<'_> {
    let default = args.count() - 1;
    for test in (0..default).step_by(2) {
        if args.get(test)?.is_true() {
            return args.get(test + 1);
        }
    }
    args.optional(default)?.ok_or_else(|| args.needs(40066, "a default when no branch matches"))
}

fn if_null(args: Args<'_>) -> Outcome<'_> {
    let last = args.count() - 1;
    for at in 0..last {
        let value = args.get(at)?;
        if value.present().is_some() {
            return Ok(value);
        }
    }
    args.get(last)
}

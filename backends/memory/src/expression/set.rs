//! Arrays taken as sets.

use std::collections::{BTreeMap, HashSet};

use atomdoc_core::Result;

use super::{
    Evaluated,
    call::{Args, Folding, Operator, Outcome, Prepared, Signature::*, or_null},
    summary::Distinct,
};
use crate::values::{Doc, Key, Value};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$setUnion", Any, union).folding(Folding::Gathered),
    Operator::new("$setIntersection", Any, intersection).folding(Folding::Gathered),
    Operator::new("$setDifference", Exactly(2), difference),
    Operator::new("$setEquals", Several(17045), equals)
        .folding(Folding::Operands)
        .prepare(check_compared),
    Operator::new("$setIsSubset", Exactly(2), is_subset).prepare(check_superset),
    Operator::new("$allElementsTrue", Exactly(1), |args| {
        Ok(args.array(&args.get(0)?, 17040)?.values().all(Value::is_truthy).into())
    }),
    Operator::new("$anyElementTrue", Exactly(1), |args| {
        Ok(args.array(&args.get(0)?, 17041)?.values().any(Value::is_truthy).into())
    }),
];

fn keys(args: Args<'_>, elements: Doc<'_>) -> HashSet<Key> {
    elements.values().map(|element| Key::of(element, args.collation())).collect()
}

fn union(args: Args<'_>) -> Outcome<'_> {
    let mut union = Distinct::default();
    for operand in args.each() {
        let operand = operand?;
        or_null!(operand.present());
        for element in args.array(&operand, 17043)?.values() {
            union.add(element, args.collation())?;
        }
    }
    Ok(union.finish())
}

fn intersection(args: Args<'_>) -> Outcome<'_> {
    let mut common = BTreeMap::new();
    for (at, operand) in args.each().enumerate() {
        let operand = operand?;
        or_null!(operand.present());
        let mut next = BTreeMap::new();
        for element in args.array(&operand, 17047)?.values() {
            let entry = next.entry(Key::of(element, args.collation()));
            entry.or_insert_with(|| Evaluated::Borrowed(element).detach());
        }
        // Of equal values, the server keeps the one from the smaller set.
        if at == 0 || next.len() < common.len() {
            std::mem::swap(&mut common, &mut next);
        }
        common.retain(|key, _| at == 0 || next.contains_key(key));
    }
    Ok(Evaluated::array(common.values().map(Evaluated::or_null)))
}

fn difference(args: Args<'_>) -> Outcome<'_> {
    let (left, right) = args.pair()?;
    or_null!(left.present().and(right.present()));
    let elements = args.array(&left, 17048)?.values();
    let mut seen = keys(args, args.array(&right, 17049)?);
    Ok(Evaluated::array(
        elements.filter(|&element| seen.insert(Key::of(element, args.collation()))),
    ))
}

fn check_compared(args: Args<'_>) -> Result<Prepared> {
    for at in (0..args.count()).filter(|&at| args.is_constant(at)) {
        args.array(&args.get(at)?, 5887502)?;
    }
    Ok(Prepared::Nothing)
}

fn equals(args: Args<'_>) -> Outcome<'_> {
    let set = |at| -> Result<_> { Ok(keys(args, args.array(&args.get(at)?, 17044)?)) };
    // The server compares the others with the first constant.
    let base = (0..args.count()).find(|&at| args.is_constant(at)).unwrap_or(0);
    let expected = set(base)?;
    for at in (0..args.count()).filter(|&at| at != base) {
        if set(at)? != expected {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn check_superset(args: Args<'_>) -> Result<Prepared> {
    if !args.is_constant(0) && args.is_constant(1) {
        args.array(&args.get(1)?, 17311)?;
    }
    Ok(Prepared::Nothing)
}

fn is_subset(args: Args<'_>) -> Outcome<'_> {
    let (left, right) = args.pair()?;
    let subset = keys(args, args.array(&left, 17046)?);
    Ok(subset.is_subset(&keys(args, args.array(&right, 17042)?)).into())
}

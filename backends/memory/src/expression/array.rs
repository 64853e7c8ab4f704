//! Operators on arrays that bind no variable.

use std::{collections::HashMap, ops::Range};

use atomdoc_core::{Error, Result};

use super::{
    ArrayBuilder, Evaluated, Node,
    call::{Args, Folding, Named, Operator, Outcome, Prepared, Signature::*, or_null},
    check_size,
    parse::Parser,
    positions::Indexed,
};
use crate::values::{Collation, Doc, ElementOrder, Key, OwnedValue, Value, equal};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$isArray", Exactly(1), |args| {
        Ok(args.get(0)?.or_null().as_array().is_some().into())
    }),
    Operator::new("$size", Exactly(1), size),
    Operator::new("$arrayElemAt", Exactly(2), |args| element_at(args, args.get(0)?, args.get(1)?)),
    Operator::new("$first", Exactly(1), |args| element_at(args, args.get(0)?, 0.into())),
    Operator::new("$last", Exactly(1), |args| element_at(args, args.get(0)?, (-1).into())),
    Operator::new("$firstN", Named(first_n(5787801)), |args| take(args, false))
        .folding(Folding::Nothing),
    Operator::new("$lastN", Named(first_n(5787801)), |args| take(args, true))
        .folding(Folding::Nothing),
    Operator::new("$minN", Named(first_n(5787900)), |args| extremes(args, false))
        .folding(Folding::Nothing),
    Operator::new("$maxN", Named(first_n(5787900)), |args| extremes(args, true))
        .folding(Folding::Nothing),
    Operator::new("$slice", Between(2, 3), slice),
    Operator::new("$concatArrays", Any, concat).folding(Folding::Runs),
    Operator::new("$reverseArray", Exactly(1), reverse),
    Operator::new("$in", Exactly(2), contains),
    Operator::new("$indexOfArray", Between(2, 4), index_of).prepare(prepare_haystack),
    Operator::new("$range", Between(2, 3), range),
    Operator::new("$zip", Custom(parse_zip), zip).folding(Folding::Operands),
    Operator::new("$sortArray", Custom(parse_sort), sort)
        .folding(Folding::Operands)
        .prepare(|args| order(args.get(1)?.or_null(), args.collation()).map(Prepared::Order)),
];

const fn first_n(not_object: i32) -> Named {
    Named::new((not_object, 5787901), &[("n", 5787906), ("input", 5787907)], &[])
}

fn size(args: Args<'_>) -> Outcome<'_> {
    let value = args.get(0)?;
    let elements = Indexed { array: args.array(&value, 17124)?, positions: args.positions(&value) };
    Ok((elements.len() as i32).into())
}

fn element_at<'a>(args: Args<'a>, array: Evaluated<'a>, index: Evaluated<'a>) -> Outcome<'a> {
    or_null!(array.present().and(index.present()));
    let (elements, positions) = (args.array(&array, 28689)?, args.positions(&array));
    let index = args.int(&index, (28690, 28691))? as isize;
    let position = match index {
        0.. => Some(index as usize),
        _ => Indexed { array: elements, positions }.len().checked_add_signed(index),
    };
    Ok(array.part(|array| Indexed { array: array.as_array()?, positions }.get(position?)))
}

/// The `n` of `$firstN` and its kin.
pub(crate) fn count_operand(n: &Evaluated<'_>) -> Result<usize> {
    let invalid = |code| Error::server(code, "`n` must be a whole number above zero");
    let n = n.or_null().as_number().ok_or_else(|| invalid(5787902))?;
    n.rounded().ok_or_else(|| invalid(31109))?;
    match n.exact_i64().ok_or_else(|| invalid(5787903))? {
        ..=0 => Err(invalid(5787908)),
        n => Ok(usize::try_from(n).unwrap_or(usize::MAX)),
    }
}

fn take(args: Args<'_>, from_end: bool) -> Outcome<'_> {
    let (count, input) = (count_operand(&args.get(0)?)?, args.get(1)?);
    let elements = args.array(&input, 5788200)?.values();
    let start = if from_end { elements.clone().count().saturating_sub(count) } else { 0 };
    Ok(Evaluated::array(elements.skip(start).take(count)))
}

fn extremes(args: Args<'_>, descending: bool) -> Outcome<'_> {
    let (count, input) = (count_operand(&args.get(0)?)?, args.get(1)?);
    let mut extremes = super::summary::Extremes::new(count, descending);
    for element in args.array(&input, 5788200)?.values() {
        extremes.add(element, args.collation());
    }
    Ok(extremes.finish())
}

fn slice(args: Args<'_>) -> Outcome<'_> {
    let (array, second) = args.pair()?;
    or_null!(array.present().and(second.present()));
    let elements = args.array(&array, 28724)?.values();
    let second = args.int(&second, (28725, 28726))? as isize;
    let start = match second {
        0.. => second as usize,
        _ => elements.clone().count().saturating_add_signed(second),
    };
    let (start, count) = match args.optional(2)? {
        None if second >= 0 => (0, start),
        None => (start, usize::MAX),
        Some(count) => {
            or_null!(count.present());
            match args.int(&count, (28727, 28728))? {
                ..=0 => return Err(args.needs(28729, "a count above zero")),
                count => (start, count as usize),
            }
        }
    };
    Ok(Evaluated::array(elements.skip(start).take(count)))
}

fn concat(args: Args<'_>) -> Outcome<'_> {
    let mut joined = ArrayBuilder::new();
    for operand in args.each() {
        let operand = operand?;
        or_null!(operand.present());
        joined.extend(args.array(&operand, 28664)?)?;
    }
    Ok(joined.finish())
}

fn reverse(args: Args<'_>) -> Outcome<'_> {
    let array = or_null!(args.present(0)?);
    let elements: Vec<_> = args.array(&array, 34435)?.values().collect();
    Ok(Evaluated::array(elements.into_iter().rev()))
}

fn contains(args: Args<'_>) -> Outcome<'_> {
    let (wanted, array) = args.pair()?;
    let mut elements = args.array(&array, 40081)?.values();
    Ok(elements.any(|element| equal(element, wanted.comparable(), args.collation())).into())
}

/// The optional start and end of a search. The codes are for a fraction, and for a negative.
pub(super) fn search_range(args: Args<'_>, codes: (i32, i32)) -> Result<Range<usize>> {
    let bound = |at, default| match args.optional(at)? {
        Some(bound) => args.index(&bound, (codes.0, codes.0, codes.1)),
        None => Ok(default),
    };
    Ok(bound(2, 0)?..bound(3, usize::MAX)?)
}

fn prepare_haystack(args: Args<'_>) -> Result<Prepared> {
    let is_variable = |at| args.has(at) && !args.is_constant(at);
    if args.is_constant(0) && (1..4).any(is_variable) && args.get(0)?.present().is_some() {
        let array = args.get(0)?;
        let mut positions = HashMap::new();
        for (position, element) in args.array(&array, 50809)?.values().enumerate() {
            positions.entry(Key::of(element, args.collation())).or_insert(position);
        }
        return Ok(Prepared::Positions(positions));
    }
    Ok(Prepared::Nothing)
}

fn index_of(args: Args<'_>) -> Outcome<'_> {
    if let (Prepared::Positions(positions), false) = (&args.call.prepared, args.has(2)) {
        let found = positions.get(&Key::of(args.get(1)?.comparable(), args.collation()));
        return Ok(found.map_or(-1, |position| *position as i32).into());
    }
    let array = or_null!(args.present(0)?);
    let elements = args.array(&array, 40090)?.values().enumerate();
    let range = search_range(args, (9711600, 9711601))?;
    let wanted = args.get(1)?;
    let mut searched = elements.take(range.end).skip(range.start);
    let found =
        searched.find(|(_, element)| equal(*element, wanted.comparable(), args.collation()));
    Ok(found.map_or(-1, |(position, _)| position as i32).into())
}

fn range(args: Args<'_>) -> Outcome<'_> {
    /// What the server reckons for an element when it checks the limit.
    const BYTES_AN_ELEMENT: usize = 16;

    let (start, end) = args.pair()?;
    let (start, end) = (args.int(&start, (34443, 34444))?, args.int(&end, (34445, 34446))?);
    let step = args.int(&args.optional(2)?.unwrap_or(1.into()), (34447, 34448))?;
    if step == 0 {
        return Err(args.needs(34449, "a step other than zero"));
    }
    let distance = (i64::from(end) - i64::from(start)) * i64::from(step.signum());
    let length = (distance.max(0) as usize).div_ceil(step.unsigned_abs() as usize);
    check_size(length.saturating_add(1).saturating_mul(BYTES_AN_ELEMENT))?;
    let mut array = ArrayBuilder::new();
    for int in std::iter::successors(Some(start), |int| int.checked_add(step)).take(length) {
        array.push(OwnedValue::from(int).view())?;
    }
    Ok(array.finish())
}

/// The operands are whether to use the longest length, the inputs, and a default for each input.
fn parse_zip(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let names = Named::new((34460, 34464), &[], &["inputs", "defaults", "useLongestLength"]);
    let specs = names.split(spec)?;
    let invalid = |code, what: &str| Error::server(code, format!("`$zip` needs {what}"));
    let mut list = |spec: Option<Value<'_>>, code| {
        let list = spec.map_or(Some(Doc::EMPTY), Value::as_array);
        parser.operands(list.ok_or_else(|| invalid(code, "arrays of inputs and defaults"))?)
    };
    let (inputs, mut defaults) = (list(specs[0], 34461)?, list(specs[1], 34462)?);
    let longest = specs[2].map_or(Some(false), Value::as_bool);
    let longest = longest.ok_or_else(|| invalid(34463, "a bool for `useLongestLength`"))?;
    match (inputs.len(), defaults.len()) {
        (0, _) => return Err(invalid(34465, "at least one input")),
        (count, 0) => defaults.resize(count, Node::Constant(Some(Value::NULL.into()))),
        _ if !longest => return Err(invalid(34466, "`useLongestLength` to use defaults")),
        (count, given) if count != given => return Err(invalid(34467, "a default for each input")),
        _ => {}
    }
    Ok([Node::Constant(Some(longest.into()))].into_iter().chain(inputs).chain(defaults).collect())
}

fn zip(args: Args<'_>) -> Outcome<'_> {
    let width = args.count() / 2;
    let mut inputs = Vec::new();
    for at in 1..=width {
        let input = or_null!(args.present(at)?);
        args.array(&input, 34468)?;
        inputs.push(input);
    }
    let mut columns: Vec<_> =
        inputs.iter().filter_map(|input| input.or_null().as_array()).map(Doc::values).collect();
    let lengths = columns.iter().map(|column| column.clone().count());
    let (shortest, longest) = (lengths.clone().min(), lengths.max());
    let length = if args.get(0)?.is_true() { longest } else { shortest };
    let mut defaults = vec![Evaluated::NULL; width];
    if length != shortest {
        defaults = args.each().skip(1 + width).collect::<Result<_>>()?;
    }
    let mut rows = ArrayBuilder::new();
    for _ in 0..length.unwrap_or(0) {
        let cells = columns.iter_mut().zip(&defaults);
        // The server leaves out a default that is missing.
        let row = cells.filter_map(|(column, default)| column.next().or(default.get()));
        rows.push(OwnedValue::array(row).view())?;
    }
    Ok(rows.finish())
}

fn order(spec: Value<'_>, collation: &Collation) -> Result<ElementOrder> {
    let code = match spec.as_doc() {
        Some(_) => 2942505,
        None if spec.is_number() => 2942506,
        None => 2942507,
    };
    ElementOrder::parse(spec, collation)
        .ok_or_else(|| Error::server(code, "`sortBy` must be 1, -1, or paths with 1 or -1"))
}

fn parse_sort(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let names = Named::new((2942500, 2942501), &[("input", 2942502), ("sortBy", 2942503)], &[]);
    let specs = names.split(spec)?;
    let input = parser.optional(specs[0])?;
    order(specs[1].unwrap_or(Value::NULL), &Collation::SIMPLE)?;
    Ok(vec![input, Node::Constant(specs[1].map(OwnedValue::from))])
}

fn sort(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let mut elements: Vec<_> = args.array(&input, 2942504)?.values().collect();
    let order = match &args.call.prepared {
        Prepared::Order(order) => order,
        _ => &order(args.get(1)?.or_null(), args.collation())?,
    };
    elements.sort_by(|left, right| order.compare(*left, *right));
    Ok(Evaluated::array(elements))
}

//! Operators on documents.

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;
use indexmap::IndexMap;

use super::{
    ArrayBuilder, Evaluated, Node,
    call::{Args, Folding, Named, Operator, Outcome, Signature::*, or_null},
    check_size,
    parse::Parser,
};
use crate::values::{Builder, Doc, OwnedValue, Value, type_name};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$mergeObjects", Any, merge),
    Operator::new("$objectToArray", Exactly(1), to_array),
    Operator::new("$arrayToObject", Exactly(1), from_array),
    Operator::new("$getField", Custom(parse_get), get).folding(Folding::Nothing),
    Operator::new("$setField", Custom(|parser, spec| parse_set(parser, spec, SET)), set)
        .folding(Folding::Nothing),
    Operator::new("$unsetField", Custom(|parser, spec| parse_set(parser, spec, UNSET)), set)
        .folding(Folding::Nothing),
    Operator::new("$bsonSize", Exactly(1), |args| {
        let value = or_null!(args.present(0)?);
        Ok((args.object(&value, 31393)?.bytes().len() as i32).into())
    }),
];

const SET: Named = Named::new(
    (4161100, 4161101),
    &[("field", 4161102), ("value", 4161103), ("input", 4161109)],
    &[],
);
const UNSET: Named = Named::new((4161100, 4161101), &[("field", 4161102), ("input", 4161109)], &[]);

/// A document in which a later field replaces an earlier one of its name, in the earlier place.
#[derive(Debug, Clone, Default)]
pub(crate) struct Merged {
    fields: IndexMap<Box<[u8]>, OwnedValue>,
    bytes: usize,
}

impl Merged {
    /// Adds the fields of a document. Null adds nothing.
    pub fn add(&mut self, value: Value<'_>) -> Result<()> {
        let Some(document) = value.as_doc().or(value.is_nullish().then_some(Doc::EMPTY)) else {
            let message =
                format!("`$mergeObjects` needs objects, but got {}", type_name(value.kind));
            return Err(Error::server(40400, message));
        };
        document.iter().try_for_each(|(name, value)| self.set(name, value))
    }

    pub fn set(&mut self, name: &[u8], value: Value<'_>) -> Result<()> {
        self.bytes += name.len() + value.bytes.len();
        if let Some(replaced) = self.fields.insert(name.into(), value.into()) {
            self.bytes -= name.len() + replaced.view().bytes.len();
        }
        check_size(self.bytes)
    }

    pub fn finish(self) -> RawDocumentBuf {
        let mut document = Builder::new();
        self.fields.iter().for_each(|(name, value)| document.append(name, value.view()));
        document.finish()
    }
}

fn merge(args: Args<'_>) -> Outcome<'_> {
    let mut merged = Merged::default();
    for operand in args.each() {
        let operand = operand?;
        match operand.or_null().as_array().filter(|_| args.count() == 1) {
            Some(array) => array.values().try_for_each(|value| merged.add(value))?,
            None => merged.add(operand.or_null())?,
        }
    }
    Ok(merged.finish().into())
}

fn to_array(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let mut pairs = ArrayBuilder::new();
    for (name, value) in args.object(&input, 40390)?.fields() {
        let mut pair = Builder::new();
        pair.append("k", OwnedValue::from(name).view());
        pair.append("v", value);
        pairs.push(Value::document(Doc::from(&pair.finish())))?;
    }
    Ok(pairs.finish())
}

fn from_array(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let pairs = args.array(&input, 40386)?;
    let invalid = |code| args.needs(code, "only [name, value] arrays or only {k, v} objects");
    let first = pairs.values().next();
    let are_arrays = first.is_some_and(|first| first.as_array().is_some());
    let (names, [mixed, no_pair, no_string, has_nul]) = match first {
        Some(first) if first.as_container().is_none() => return Err(invalid(40398)),
        _ if are_arrays => (["0", "1"], [40396, 40397, 40395, 4940400]),
        _ => (["k", "v"], [40391, 40392, 40394, 4940401]),
    };
    let mut merged = Merged::default();
    for pair in pairs.values() {
        let pair = if are_arrays { pair.as_array() } else { pair.as_doc() };
        let pair = pair.ok_or_else(|| invalid(mixed))?;
        if pair.iter().count() != 2 {
            return Err(invalid(no_pair));
        }
        let (name, value) =
            pair.get(names[0]).zip(pair.get(names[1])).ok_or_else(|| invalid(40393))?;
        match args.string(&Evaluated::Borrowed(name), no_string)? {
            name if name.contains('\0') => return Err(args.needs(has_nul, "names without NUL")),
            name => merged.set(name.as_bytes(), value)?,
        }
    }
    Ok(merged.finish().into())
}

fn parse_get(parser: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let is_named = |spec: Doc<'_>| spec.first().is_none_or(|(name, _)| !name.starts_with('$'));
    if spec.as_doc().is_some_and(is_named) {
        let named = Named::new((0, 3041701), &[("field", 3041702), ("input", 3041703)], &[]);
        return parser.arguments(Named(named), spec);
    }
    Ok(vec![parser.operand(spec)?, parser.current("")?])
}

fn get(args: Args<'_>) -> Outcome<'_> {
    let name = args.get(0)?;
    let name = args.string(&name, 3041704)?;
    let input = args.get(1)?;
    match input.get() {
        Some(value) if value.is_nullish() => Ok(Evaluated::NULL),
        _ => Ok(input.part(|input| input.as_doc()?.get(name))),
    }
}

/// The operands are the name, the input and, unless the field is removed, the value.
fn parse_set(parser: &mut Parser<'_>, spec: Value<'_>, named: Named) -> Result<Vec<Node>> {
    let mut operands = parser.arguments(Named(named), spec)?;
    operands[1..].reverse();
    let code = match &operands[0] {
        Node::Constant(Some(name)) => match name.view().as_str() {
            Some(name) if name.contains('\0') => 9534700,
            Some(_) => return Ok(operands),
            None => 4161107,
        },
        Node::Path(..) | Node::Constant(None) => 4161108,
        _ => 4161106,
    };
    Err(Error::server(code, "`field` must be a constant string without NUL"))
}

fn set(args: Args<'_>) -> Outcome<'_> {
    let mut changed = Builder::new();
    let fields = or_null!(changed_fields(args)?);
    for (name, value) in &fields {
        value.iter().for_each(|value| changed.append(name, value.view()));
    }
    check_size(changed.size())?;
    Ok(changed.finish().into())
}

/// A removed field keeps its place, for an enclosing `$setField` to fill.
type Slots = Vec<(Box<[u8]>, Option<OwnedValue>)>;

fn changed_fields(args: Args<'_>) -> Result<Option<Slots>> {
    let slots = match &args.call.operands[1] {
        Node::Call(inner) if matches!(inner.operator.name, "$setField" | "$unsetField") => {
            changed_fields(Args::new(inner, args.scope))?
        }
        _ => match args.get(1)? {
            input if input.present().is_none() => None,
            input => {
                let fields = args.object(&input, 4161105)?.iter();
                Some(fields.map(|(name, value)| (name.into(), Some(value.into()))).collect())
            }
        },
    };
    let Some(mut slots) = slots else { return Ok(None) };
    let (name, value) = (args.get(0)?, args.get(2)?.get().map(OwnedValue::from));
    let name = name.or_null().text();
    match slots.iter_mut().find(|(other, _)| **other == *name) {
        Some((_, slot)) => *slot = value,
        None => slots.push((name.into(), value)),
    }
    Ok(Some(slots))
}

//! What each update operator does to the value at its path.

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::{
    arrays::ArrayModifier,
    rewrite::{Outcome, Rewrite, Slot, index},
    storable::{immutable_id, timestamp},
};
use crate::{
    expression::Context,
    values::{Doc, Number, OwnedValue, Value, compare, path, type_name, utf8},
};

pub enum Modifier<'a> {
    Set(Value<'a>),
    SetOnInsert(Value<'a>),
    Unset,
    Inc(Number),
    Mul(Number),
    Min(Value<'a>),
    Max(Value<'a>),
    CurrentDate,
    CurrentTimestamp,
    /// `and`, `or` and `xor`, each with an int or a long.
    Bit(Doc<'a>),
    /// The source of a `$rename`.
    RenameAway,
    /// The target of a `$rename`, with the path of its source.
    RenameFrom(&'a [u8]),
    Array(Box<ArrayModifier<'a>>),
}

type Parser<'a> = fn(Value<'a>, &Context) -> Result<Modifier<'a>>;

impl<'a> Modifier<'a> {
    /// What reads the operands of this operator.
    pub fn parser(operator: &str) -> Result<Parser<'a>> {
        Ok(match operator {
            "$set" => |value, _| Ok(Self::Set(value)),
            "$setOnInsert" => |value, _| Ok(Self::SetOnInsert(value)),
            "$unset" => |_, _| Ok(Self::Unset),
            "$inc" => |value, _| number(value).map(Self::Inc),
            "$mul" => |value, _| number(value).map(Self::Mul),
            "$min" => |value, _| Ok(Self::Min(value)),
            "$max" => |value, _| Ok(Self::Max(value)),
            "$currentDate" => |value, _| Self::current_date(value),
            "$bit" => |value, _| Self::bit(value),
            "$rename" => |_, _| Ok(Self::RenameAway),
            "$push" => |value, context| ArrayModifier::push(value, context).map(Self::from),
            "$addToSet" => |value, _| ArrayModifier::add_to_set(value).map(Self::from),
            "$pop" => |value, _| ArrayModifier::pop(value).map(Self::from),
            "$pull" => |value, context| ArrayModifier::pull(value, context).map(Self::from),
            "$pullAll" => |value, context| ArrayModifier::pull_all(value, context).map(Self::from),
            _ => return Err(Error::server(9, format!("unknown update operator `{operator}`"))),
        })
    }

    fn current_date(operand: Value<'_>) -> Result<Self> {
        let only = operand.as_doc().filter(|it| it.iter().count() == 1).and_then(Doc::first);
        match (operand.kind, only.map(|(name, value)| (name, value.as_str()))) {
            (Kind::Boolean, _) | (_, Some(("$type", Some("date")))) => Ok(Self::CurrentDate),
            (_, Some(("$type", Some("timestamp")))) => Ok(Self::CurrentTimestamp),
            _ => Err(Error::server(2, "`$currentDate` needs true, or a `$type`")),
        }
    }

    fn bit(operand: Value<'a>) -> Result<Self> {
        let is_step = |(name, mask): (&str, Value<'_>)| {
            matches!(name, "and" | "or" | "xor") && mask.as_i64().is_some()
        };
        let steps = operand.as_doc().filter(|it| !it.is_empty() && it.fields().all(is_step));
        steps.map(Self::Bit).ok_or_else(|| Error::server(2, "`$bit` needs `and`, `or` or `xor`"))
    }

    pub fn apply(
        &self,
        path: &[u8],
        slot: Slot<'_>,
        in_array: bool,
        rewrite: &Rewrite<'_>,
    ) -> Result<Outcome> {
        let old = if let Slot::Present(value) = slot { Some(value) } else { None };
        let set = |value: Value<'_>| Ok(Outcome::Set(value.into()));
        let order = |new| old.map(|old| compare(new, old, rewrite.collation));
        match self {
            Self::Unset | Self::RenameAway if old.is_none() => Ok(Outcome::Keep),
            Self::Unset | Self::RenameAway => Ok(Outcome::Remove),
            Self::SetOnInsert(_) if rewrite.matched.is_some() => Ok(Outcome::Keep),
            Self::RenameFrom(source) => match renamed(rewrite.document, source)? {
                None => Ok(Outcome::Keep),
                Some(_) if in_array => Err(rename_in_array(path)),
                Some(_) if matches!(slot, Slot::Blocked) => Err(not_viable(path)),
                Some(_) if path::starts_with(source, b"_id") => Err(immutable_id()),
                Some(value) => set(value),
            },
            _ if matches!(slot, Slot::Blocked) => Err(not_viable(path)),
            Self::Set(new) | Self::SetOnInsert(new) if old == Some(*new) => Ok(Outcome::Keep),
            Self::Min(new) if order(*new).is_some_and(|it| it.is_ge()) => Ok(Outcome::Keep),
            Self::Max(new) if order(*new).is_some_and(|it| it.is_le()) => Ok(Outcome::Keep),
            Self::Set(new) | Self::SetOnInsert(new) | Self::Min(new) | Self::Max(new) => set(*new),
            Self::Inc(step) if old.is_none() => Ok(Outcome::Set((*step).into())),
            Self::Inc(step) => calculate(path, old, |old| step.checked_add(old)),
            Self::Mul(factor) => calculate(path, old, |old| factor.checked_mul(old)),
            Self::Bit(_) if old.is_some_and(|old| old.as_i64().is_none()) => {
                Err(Error::server(2, format!("`$bit` needs an integer at `{}`", utf8(path))))
            }
            Self::Bit(steps) => calculate(path, old, |old| steps.fields().try_fold(old, bitwise)),
            Self::CurrentDate => Ok(Outcome::Set(rewrite.now.into())),
            Self::CurrentTimestamp => Ok(Outcome::Set(timestamp(rewrite.now))),
            Self::Array(modifier) => modifier.apply(path, old, rewrite.collation),
        }
    }
}

impl<'a> From<ArrayModifier<'a>> for Modifier<'a> {
    fn from(modifier: ArrayModifier<'a>) -> Self {
        Self::Array(Box::new(modifier))
    }
}

fn number(value: Value<'_>) -> Result<Number> {
    value.as_number().ok_or_else(|| Error::server(14, "`$inc` and `$mul` need a number"))
}

/// A missing value counts as zero.
fn calculate(
    path: &[u8],
    old: Option<Value<'_>>,
    operation: impl Fn(Number) -> Option<Number>,
) -> Result<Outcome> {
    let before = old.map_or(Ok(Number::Int(0)), |old| {
        old.as_number().ok_or_else(|| {
            let (path, kind) = (utf8(path), type_name(old.kind));
            Error::server(14, format!("`{path}` is of type {kind}, not a number"))
        })
    })?;
    let after = operation(before)
        .ok_or_else(|| Error::server(2, format!("`{}` would overflow a long", utf8(path))))?;
    let new = OwnedValue::from(after);
    // Zero keeps its sign and a decimal its digits, when the value is the same.
    let is_same = old.is_some_and(|old| old.kind == new.view().kind) && before == after;
    Ok(if is_same && !after.is_nan() { Outcome::Keep } else { Outcome::Set(new) })
}

fn bitwise(value: Number, (operation, mask): (&str, Value<'_>)) -> Option<Number> {
    let (left, right) = (value.exact_i64()?, mask.as_i64()?);
    let result = match operation {
        "and" => left & right,
        "or" => left | right,
        _ => left ^ right,
    };
    let are_ints = matches!(value, Number::Int(_)) && mask.kind == Kind::Int32;
    Some(if are_ints { Number::Int(result as i32) } else { Number::Long(result) })
}

/// The value that a `$rename` moves, if there is one.
fn renamed<'a>(document: Doc<'a>, source: &[u8]) -> Result<Option<Value<'a>>> {
    let (mut value, mut in_array) = (Value::document(document), false);
    for part in path::parts(source) {
        let is_array = value.kind == Kind::Array;
        let child = match (value.as_doc(), value.as_array().zip(index(part))) {
            (Some(fields), _) => fields.get(part),
            (_, Some((elements, position))) => elements.values().nth(position),
            _ => return Err(not_viable(source)),
        };
        let Some(child) = child else { return Ok(None) };
        (value, in_array) = (child, in_array || is_array);
    }
    if in_array { Err(rename_in_array(source)) } else { Ok(Some(value)) }
}

fn rename_in_array(path: &[u8]) -> Error {
    Error::server(2, format!("`$rename` cannot reach `{}`, which is in an array", utf8(path)))
}

fn not_viable(path: &[u8]) -> Error {
    Error::server(28, format!("the path `{}` leads through a value with no such field", utf8(path)))
}

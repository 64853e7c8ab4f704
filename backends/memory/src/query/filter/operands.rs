//! The operands of query operators, checked as the server checks them.

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::test::{Members, Pattern, Test, Types};
use crate::values::{Collation, Doc, Number, Value, type_named};

pub fn bad_value(message: impl Into<String>) -> Error {
    Error::server(2, message)
}

pub fn array<'a>(operator: &str, operand: Value<'a>) -> Result<Doc<'a>> {
    operand.as_array().ok_or_else(|| bad_value(format!("`{operator}` needs an array")))
}

pub fn defined(operand: Value<'_>) -> Result<Value<'_>> {
    match operand.kind {
        Kind::Undefined => Err(bad_value("cannot compare to undefined")),
        _ => Ok(operand),
    }
}

/// The operators in a value, if it is a document of operators and not a database reference.
pub fn operators(value: Value<'_>, partial_reference: bool) -> Option<Doc<'_>> {
    let document = value.as_doc()?;
    document.iter().next().filter(|(name, _)| name.starts_with(b"$"))?;
    let has = |name| document.get(name).is_some();
    let is_reference = match partial_reference {
        true => has("$ref") || has("$id") || has("$db"),
        false => has("$ref") && has("$id"),
    };
    (!is_reference).then_some(document)
}

pub fn members(operator: &str, operand: Value<'_>, collation: &Collation) -> Result<Test> {
    let (mut values, mut patterns) = (Vec::new(), Vec::new());
    for member in array(operator, operand)?.values() {
        if operators(member, false).is_some() {
            return Err(bad_value(format!("`{operator}` cannot hold operators")));
        }
        match member.as_regex() {
            Some((source, options)) => patterns.push(Pattern::new(source, options)?),
            None => values.push(defined(member)?),
        }
    }
    Ok(Members::new(values, patterns, collation).into_test())
}

pub fn pattern((source, options): (&str, &str)) -> Result<Test> {
    Ok(Test::Regex(Box::new(Pattern::new(source, options)?)))
}

/// The `$regex` and `$options` among a path's operators.
pub fn regex(operators: Doc<'_>) -> Result<Test> {
    let (mut source, mut options) = ("", "");
    for (name, value) in operators.fields() {
        match (name, value.as_str(), value.as_regex()) {
            ("$regex", Some(text), _) | ("$regex", _, Some((text, ""))) => source = text,
            ("$regex", _, Some(both)) if options.is_empty() => (source, options) = both,
            ("$regex", _, Some(_)) => return Err(Error::server(51074, "options are set twice")),
            ("$options", Some(text), _) if options.is_empty() => options = text,
            ("$options", Some(_), _) => return Err(Error::server(51075, "options are set twice")),
            ("$regex" | "$options", ..) => {
                return Err(bad_value(format!("`{name}` has to be a string")));
            }
            _ => {}
        }
    }
    pattern((source, options))
}

pub fn size(operand: Value<'_>) -> Result<Test> {
    let size = natural(operand).ok_or_else(|| bad_value("`$size` needs a whole number from 0"))?;
    Ok(Test::Size(size as usize))
}

fn natural(value: Value<'_>) -> Option<u32> {
    value.as_number()?.exact_i32()?.try_into().ok()
}

pub fn modulo(operand: Value<'_>) -> Result<Test> {
    let mut numbers = array("$mod", operand)?.values().map(|value| value.as_number()?.truncated());
    match (numbers.next(), numbers.next(), numbers.next()) {
        (Some(Some(divisor)), Some(Some(remainder)), None) if divisor != 0 => {
            Ok(Test::Mod { divisor, remainder })
        }
        _ => Err(bad_value("`$mod` needs a divisor that is not 0, and a remainder")),
    }
}

pub fn bits(operator: &str, operand: Value<'_>) -> Result<Test> {
    let ones = |bytes: &[u8]| {
        let all = 0..bytes.len() as u32 * 8;
        all.filter(|bit| bytes[*bit as usize / 8] >> (bit % 8) & 1 == 1).collect()
    };
    let refusal = |code| Error::server(code, format!("`{operator}` needs a mask or bit positions"));
    let positions = if let Some(positions) = operand.as_array() {
        positions.values().map(natural).collect::<Option<_>>().ok_or_else(|| refusal(2))?
    } else if let Some(number) = operand.as_number() {
        ones(&number.exact_i64().filter(|mask| *mask >= 0).ok_or_else(|| refusal(9))?.to_le_bytes())
    } else {
        ones(operand.as_binary().ok_or_else(|| refusal(2))?.1)
    };
    Ok(Test::Bits { positions, all: operator.contains("All"), set: operator.ends_with("Set") })
}

pub fn types(operand: Value<'_>) -> Result<Types> {
    match operand.as_array() {
        None => one_type(operand),
        Some(list) if list.is_empty() => Err(Error::server(9, "`$type` needs at least one type")),
        Some(list) => {
            list.values().try_fold(Types::default(), |all, one| Ok(all.union(one_type(one)?)))
        }
    }
}

pub fn one_type(operand: Value<'_>) -> Result<Types> {
    let kind = match (operand.as_str(), operand.as_number().map(Number::exact_i32)) {
        (Some("number"), _) => return Ok(Types::NUMBERS),
        (Some(name), _) => type_named(name),
        (_, Some(Some(-1))) => Some(Kind::MinKey),
        (_, Some(Some(code @ 1..=127))) => Kind::from(code as u8),
        (_, Some(_)) => None,
        _ => return Err(Error::server(14, "a type is a number or a string")),
    };
    kind.map(|kind| Types::default().with(kind)).ok_or_else(|| bad_value("unknown type"))
}

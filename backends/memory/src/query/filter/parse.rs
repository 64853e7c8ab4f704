//! The structure of a filter: its logic, its paths and the operators on them.

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::{
    Comparison, Lead, Node, Test,
    operands::{self, bad_value},
    schema::Schema,
};
use crate::{
    expression::{Context, Expression},
    geo::{Near, Region},
    text::TextSearch,
    values::{Doc, Number, Value, utf8},
};

/// Where a filter stands, which decides whether it may look at the whole document.
#[derive(Clone, Copy)]
pub enum Place {
    Top,
    ElemMatch,
    Update,
}

const PATHLESS: [&str; 11] = [
    "$and",
    "$or",
    "$nor",
    "$expr",
    "$jsonSchema",
    "$comment",
    "$alwaysTrue",
    "$alwaysFalse",
    "$where",
    "$text",
    "$sampleRate",
];

pub fn filter(filter: Doc<'_>, context: &Context, place: Place) -> Result<Node> {
    let mut all = Node::TRUE;
    for (name, value) in filter.iter() {
        all = all.and(match name.starts_with(b"$") {
            true => pathless(utf8(name), value, context, place)?,
            false => field(name, value, context)?,
        });
    }
    Ok(all)
}

fn pathless(operator: &str, operand: Value<'_>, context: &Context, place: Place) -> Result<Node> {
    let misplaced = |code| Error::server(code, format!("`{operator}` is not allowed here"));
    match (operator, place) {
        ("$and" | "$or" | "$nor", _) => logic(operator, operand, context, place),
        ("$comment", _) => Ok(Node::TRUE),
        ("$expr" | "$where" | "$text", Place::ElemMatch) => Err(misplaced(2)),
        ("$expr" | "$jsonSchema", Place::Update) => Err(misplaced(224)),
        ("$expr", _) => Ok(Node::Expression(Box::new(Expression::parse(operand, context)?))),
        ("$text", _) => Ok(Node::Lead(Lead::Text(TextSearch::parse(operand)?).into())),
        ("$jsonSchema", _) => Ok(Node::Schema(Box::new(Schema::parse(operand)?))),
        ("$alwaysTrue" | "$alwaysFalse", _) if operand.as_number() != Some(Number::Int(1)) => {
            Err(Error::server(9, format!("`{operator}` takes the number 1")))
        }
        ("$alwaysTrue", _) => Ok(Node::TRUE),
        ("$alwaysFalse", _) => Ok(Node::FALSE),
        ("$ref" | "$id" | "$db", _) => {
            Ok(Node::Field(operator.as_bytes().into(), equality(operand)?))
        }
        _ if PATHLESS.contains(&operator) || operator.starts_with("$_internal") => {
            Err(Error::unsupported(operator))
        }
        _ => Err(bad_value(format!("unknown top level operator `{operator}`"))),
    }
}

fn logic(operator: &str, operand: Value<'_>, context: &Context, place: Place) -> Result<Node> {
    let malformed = || bad_value(format!("`{operator}` needs an array of one or more documents"));
    let mut clauses = Vec::new();
    for clause in operands::array(operator, operand)?.values() {
        clauses.push(filter(clause.as_doc().ok_or_else(malformed)?, context, place)?);
    }
    match operator {
        _ if clauses.is_empty() => Err(malformed()),
        "$and" => Ok(clauses.into_iter().fold(Node::TRUE, Node::and)),
        "$or" => Ok(Node::Or(clauses, None)),
        _ => Node::Or(clauses, None).negated().without_lead(),
    }
}

pub fn field(path: &[u8], condition: Value<'_>, context: &Context) -> Result<Node> {
    if path.len() >= 199 && crate::values::path::parts(path).count() > 199 {
        return Err(Error::server(5729100, "a filter's path may not have more than 199 parts"));
    }
    match operands::operators(condition, false) {
        Some(all) => operators(path, all, context),
        None => Ok(Node::Field(path.into(), literal(condition)?)),
    }
}

fn literal(value: Value<'_>) -> Result<Test> {
    value.as_regex().map_or_else(|| equality(value), operands::pattern)
}

fn equality(value: Value<'_>) -> Result<Test> {
    Ok(Test::Equal(operands::defined(value)?.into()))
}

fn operators(path: &[u8], all: Doc<'_>, context: &Context) -> Result<Node> {
    if all.first().is_some_and(|(name, it)| Near::is_operator(name) && it.as_container().is_some())
    {
        return match context.allows_near {
            true => Ok(Node::Lead(Lead::Near(Near::parse(path, all)?).into())),
            false => Err(Error::server(5626500, "`$near` is not allowed here; use `$geoNear`")),
        };
    }
    let mut node = Node::TRUE;
    for (operator, operand) in all.fields() {
        node = node.and(match operator {
            "$not" => not(path, operand, context)?,
            "$all" => every(path, operand, context)?,
            "$elemMatch" => Node::Field(path.into(), elem_match(operand, context)?),
            "$options" if all.get("$regex").is_some() => Node::TRUE,
            _ => leaf(path, operator, operand, all, context)?,
        });
    }
    Ok(node)
}

/// An operator that holds no other.
fn leaf(
    path: &[u8],
    operator: &str,
    operand: Value<'_>,
    siblings: Doc<'_>,
    context: &Context,
) -> Result<Node> {
    let compare = |comparison| Ok(Test::Compare(comparison, operands::defined(operand)?.into()));
    let test = match operator {
        "$ne" | "$lt" | "$lte" | "$gt" | "$gte" if operand.kind == Kind::RegularExpression => {
            Err(bad_value(format!("`{operator}` cannot take a regular expression")))
        }
        "$eq" | "$ne" => equality(operand),
        "$lt" => compare(Comparison::Less),
        "$lte" => compare(Comparison::AtMost),
        "$gt" => compare(Comparison::Greater),
        "$gte" => compare(Comparison::AtLeast),
        "$in" | "$nin" => operands::members(operator, operand, &context.collation),
        "$exists" => Ok(Test::Exists),
        "$type" => operands::types(operand).map(Test::Type),
        "$size" => operands::size(operand),
        "$mod" => operands::modulo(operand),
        "$regex" => operands::regex(siblings),
        "$options" => Err(bad_value("`$options` needs a `$regex`")),
        "$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear" => {
            operands::bits(operator, operand)
        }
        "$geoWithin" | "$within" | "$geoIntersects" if siblings.iter().count() > 1 => {
            Err(bad_value(format!("`{operator}` goes with no other operator")))
        }
        "$geoWithin" | "$within" | "$geoIntersects" => {
            Region::parse(operand, operator == "$geoIntersects").map(|it| Test::Region(it.into()))
        }
        _ if Near::is_operator(operator) => {
            Err(bad_value(format!("`{operator}` needs a point, and comes before other operators")))
        }
        _ if operator.starts_with("$_internal") => Err(Error::unsupported(operator)),
        _ => Err(bad_value(format!("unknown operator `{operator}`"))),
    };
    let node = Node::Field(path.into(), test?);
    let is_negative =
        matches!(operator, "$ne" | "$nin") || (operator == "$exists" && !operand.is_truthy());
    Ok(if is_negative { node.negated() } else { node })
}

fn not(path: &[u8], operand: Value<'_>, context: &Context) -> Result<Node> {
    match (operand.as_regex(), operand.as_doc()) {
        (Some(regex), _) => Ok(Node::Field(path.into(), operands::pattern(regex)?).negated()),
        (_, Some(all)) if !all.is_empty() => {
            operators(path, all, context)?.negated().without_lead()
        }
        _ => Err(bad_value("`$not` needs a regular expression or a document of operators")),
    }
}

fn every(path: &[u8], operand: Value<'_>, context: &Context) -> Result<Node> {
    let members = operands::array("$all", operand)?;
    let first_field = |member| Value::as_doc(member).and_then(Doc::first);
    let Some(first) = members.values().next() else { return Ok(Node::FALSE) };
    let of_elements = matches!(first_field(first), Some(("$elemMatch", _)));
    let mut node = Node::TRUE;
    for member in members.values() {
        let test = match first_field(member) {
            Some(("$elemMatch", operand)) if of_elements => elem_match(operand, context)?,
            field if of_elements || field.is_some_and(|(name, _)| is_path_operator(name)) => {
                return Err(bad_value("`$all` takes only values, or only `$elemMatch`"));
            }
            _ => literal(member)?,
        };
        node = node.and(Node::Field(path.into(), test));
    }
    Ok(node)
}

fn elem_match(operand: Value<'_>, context: &Context) -> Result<Test> {
    let body = operand.as_doc().ok_or_else(|| bad_value("`$elemMatch` needs a document"))?;
    let is_about_values = operands::operators(operand, true).is_some()
        && body.first().is_some_and(|(name, _)| !PATHLESS.contains(&name));
    Ok(match is_about_values {
        true => Test::Element(Box::new(operators(b"", body, context)?.without_lead()?)),
        false => {
            Test::ElementFields(Box::new(filter(body, context, Place::ElemMatch)?.without_lead()?))
        }
    })
}

/// Whether the name is that of an operator which follows a path.
pub fn is_path_operator(name: &str) -> bool {
    const NAMES: &str = "eq ne lt lte gt gte in nin exists type size mod regex options all \
        elemMatch bitsAllSet bitsAllClear bitsAnySet bitsAnyClear near nearSphere geoNear \
        geoWithin within geoIntersects";
    name.strip_prefix('$').is_some_and(|name| NAMES.split(' ').any(|other| other == name))
}

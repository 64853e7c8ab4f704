//! `$jsonSchema`: draft 4, with the server's additions and omissions.

use std::collections::BTreeSet;

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::{any, operands, test::Types};
use crate::values::{Collation, Doc, Key, Number, Regex, Value, utf8};

/// The rules that a value must keep. A rule about one type passes the values of other types.
#[derive(Clone)]
pub struct Schema(Vec<Rule>);

#[derive(Clone)]
enum Rule {
    Types(Types),
    Enum(BTreeSet<Key>),
    /// How many of the schemas may accept the value.
    Combine {
        schemas: Vec<Schema>,
        least: usize,
        most: usize,
    },
    Bound {
        limit: Number,
        is_upper: bool,
        is_exclusive: bool,
    },
    MultipleOf(Number),
    /// Of a string, an array or a document.
    Length {
        kind: Kind,
        limit: usize,
        is_upper: bool,
    },
    Pattern(Regex),
    Required(Vec<String>),
    Properties {
        named: Vec<(String, Schema)>,
        patterns: Vec<(Regex, Schema)>,
        others: Schema,
    },
    Dependencies(Vec<(String, Schema)>),
    Items {
        leading: Vec<Schema>,
        others: Schema,
    },
    UniqueItems,
}

impl Schema {
    pub fn parse(schema: Value<'_>) -> Result<Self> {
        let schema = schema.as_doc().ok_or_else(|| wrong_type("$jsonSchema"))?;
        let mut rules = Vec::new();
        for (keyword, value) in schema.fields() {
            rules.extend(match keyword {
                "allOf" | "anyOf" | "oneOf" | "not" => Some(combination(keyword, value)?),
                "dependencies" => Some(dependencies(value)?),
                "items" => Some(items(value, schema)?),
                "additionalItems" => Self::parse_or_flag(value).map(|_| None)?,
                "properties" | "patternProperties" | "additionalProperties" => None,
                _ => simple_rule(keyword, value, schema)?,
            });
        }
        rules.push(properties(schema)?);
        Ok(Self(rules))
    }

    fn parse_or_flag(value: Value<'_>) -> Result<Self> {
        match value.as_bool() {
            Some(true) => Ok(Self(Vec::new())),
            Some(false) => Ok(Self(vec![Rule::Types(Types::default())])),
            None => Self::parse(value),
        }
    }

    fn additional(schema: Doc<'_>, keyword: &str) -> Result<Self> {
        schema.get(keyword).map_or(Ok(Self(Vec::new())), Self::parse_or_flag)
    }

    pub fn accepts(&self, value: Value<'_>) -> Result<bool> {
        all(&self.0, |rule| rule.accepts(value))
    }
}

impl Rule {
    fn accepts(&self, value: Value<'_>) -> Result<bool> {
        let fields = value.as_doc().unwrap_or(Doc::EMPTY);
        let elements = value.as_array().unwrap_or(Doc::EMPTY).values();
        match self {
            Self::Types(types) => Ok(types.contain(value.kind)),
            Self::Enum(members) => Ok(members.contains(&unordered_key(value))),
            Self::Combine { schemas, least, most } => {
                let accepted = schemas.iter().map(|schema| schema.accepts(value).map(usize::from));
                Ok((*least..=*most).contains(&accepted.sum::<Result<_>>()?))
            }
            Self::Bound { limit, is_upper, is_exclusive } => {
                Ok(value.as_number().is_none_or(|number| match number == *limit {
                    true => !is_exclusive,
                    false => !number.is_nan() && !limit.is_nan() && (number < *limit) == *is_upper,
                }))
            }
            Self::MultipleOf(divisor) => Ok(value
                .as_number()
                .is_none_or(|number| number.to_decimal().rem(divisor.to_decimal()).is_zero())),
            Self::Length { kind, .. } if *kind != value.kind => Ok(true),
            Self::Length { limit, is_upper, .. } => {
                let length = match value.as_container() {
                    Some(container) => container.iter().count(),
                    None => utf8(value.text()).chars().count(),
                };
                Ok(if *is_upper { length <= *limit } else { length >= *limit })
            }
            Self::Pattern(regex) => Ok(value.kind != Kind::String || regex.is_match(value.text())?),
            Self::Required(names) => {
                Ok(value.as_doc().is_none() || names.iter().all(|name| fields.get(name).is_some()))
            }
            Self::Properties { named, patterns, others } => all(fields.iter(), |(name, value)| {
                let own = named.iter().find(|(other, _)| other.as_bytes() == name);
                let mut schemas = Vec::from_iter(own.map(|(_, schema)| schema));
                for (pattern, schema) in patterns {
                    schemas.extend(pattern.is_match(name)?.then_some(schema));
                }
                match schemas.is_empty() {
                    true => others.accepts(value),
                    false => all(schemas, |schema| schema.accepts(value)),
                }
            }),
            Self::Dependencies(dependencies) => all(dependencies, |(name, schema)| {
                Ok(fields.get(name).is_none() || schema.accepts(value)?)
            }),
            Self::Items { leading, others } => all(elements.enumerate(), |(position, element)| {
                leading.get(position).unwrap_or(others).accepts(element)
            }),
            Self::UniqueItems => {
                let mut seen = BTreeSet::new();
                Ok(elements.into_iter().all(|element| seen.insert(unordered_key(element))))
            }
        }
    }
}

fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut question: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    Ok(!any(items, |item| Ok(!question(item)?))?)
}

/// A key that ignores the order of fields, as JSON does.
fn unordered_key(value: Value<'_>) -> Key {
    let Some(container) = value.as_container() else { return Key::of(value, &Collation::SIMPLE) };
    let mut fields: Vec<_> = container.iter().collect();
    fields.sort_by_key(|(name, _)| *name);
    let mut key = Key::from_bytes(&[crate::values::rank(value.kind)]);
    for (name, value) in fields {
        for bytes in [&[1], name, &[0], unordered_key(value).bytes()] {
            key.push_bytes(bytes);
        }
    }
    key.push_bytes(&[0]);
    key
}

fn simple_rule(keyword: &str, value: Value<'_>, schema: Doc<'_>) -> Result<Option<Rule>> {
    let number = || value.as_number().ok_or_else(|| wrong_type(keyword));
    let flag = || value.as_bool().ok_or_else(|| wrong_type(keyword));
    let text = || value.as_str().ok_or_else(|| wrong_type(keyword));
    let is_upper = keyword.starts_with("max");
    let length = |kind| {
        let limit = value.as_number().and_then(Number::exact_i64).and_then(|n| n.try_into().ok());
        limit.map(|limit| Rule::Length { kind, limit, is_upper }).ok_or_else(|| invalid(keyword))
    };
    Ok(Some(match keyword {
        "type" if schema.get("bsonType").is_some() => return Err(invalid(keyword)),
        "type" | "bsonType" => Rule::Types(types(keyword, value)?),
        "enum" => Rule::Enum(distinct(keyword, value)?.values().map(unordered_key).collect()),
        "required" => required(keyword, value)?,
        "minimum" | "maximum" => {
            let exclusive = if is_upper { "exclusiveMaximum" } else { "exclusiveMinimum" };
            let is_exclusive = schema.get(exclusive).and_then(Value::as_bool) == Some(true);
            Rule::Bound { limit: number()?, is_upper, is_exclusive }
        }
        "exclusiveMinimum" if schema.get("minimum").is_some() => return flag().map(|_| None),
        "exclusiveMaximum" if schema.get("maximum").is_some() => return flag().map(|_| None),
        "multipleOf" if number()? > Number::Int(0) => Rule::MultipleOf(number()?),
        "minLength" | "maxLength" => length(Kind::String)?,
        "minItems" | "maxItems" => length(Kind::Array)?,
        "minProperties" | "maxProperties" => length(Kind::EmbeddedDocument)?,
        "pattern" => Rule::Pattern(Regex::new(text()?, "")?),
        "uniqueItems" => return Ok(flag()?.then_some(Rule::UniqueItems)),
        "title" | "description" => return text().map(|_| None),
        "encrypt" | "encryptMetadata" => return Err(Error::unsupported(keyword)),
        _ => return Err(invalid(keyword)),
    }))
}

fn types(keyword: &str, value: Value<'_>) -> Result<Types> {
    let names = match value.kind {
        Kind::Array => distinct(keyword, value)?.values().collect(),
        _ => vec![value],
    };
    names.into_iter().try_fold(Types::default(), |all, name| {
        match (keyword, name.as_str().ok_or_else(|| wrong_type(keyword))?) {
            (_, "integer") => Err(invalid(keyword)),
            ("type", "boolean") => Ok(all.with(Kind::Boolean)),
            ("bsonType", _) | (_, "object" | "array" | "number" | "string" | "null") => {
                Ok(all.union(operands::one_type(name)?))
            }
            (_, name) => Err(operands::bad_value(format!("unknown type `{name}`"))),
        }
    })
}

/// An array that is not empty and repeats nothing.
fn distinct<'a>(keyword: &str, value: Value<'a>) -> Result<Doc<'a>> {
    let array = value.as_array().ok_or_else(|| wrong_type(keyword))?;
    let is_valid = !array.is_empty() && Rule::UniqueItems.accepts(value)?;
    if is_valid { Ok(array) } else { Err(invalid(keyword)) }
}

fn required(keyword: &str, value: Value<'_>) -> Result<Rule> {
    let names = distinct(keyword, value)?.values().map(|name| name.as_str().map(String::from));
    names.collect::<Option<_>>().map(Rule::Required).ok_or_else(|| wrong_type(keyword))
}

fn combination(keyword: &str, value: Value<'_>) -> Result<Rule> {
    let schemas: Vec<_> = match (keyword, value.as_array()) {
        ("not", _) => vec![Schema::parse(value)?],
        (_, Some(list)) => list.values().map(Schema::parse).collect::<Result<_>>()?,
        _ => return Err(wrong_type(keyword)),
    };
    let (least, most) = match keyword {
        _ if schemas.is_empty() => {
            return Err(operands::bad_value(format!("`{keyword}` is empty")));
        }
        "allOf" => (schemas.len(), schemas.len()),
        "anyOf" => (1, schemas.len()),
        "oneOf" => (1, 1),
        _ => (0, 0),
    };
    Ok(Rule::Combine { schemas, least, most })
}

fn properties(schema: Doc<'_>) -> Result<Rule> {
    let entries = |keyword| {
        let entries = schema.get(keyword).map_or(Some(Doc::EMPTY), Value::as_doc);
        entries.map(Doc::fields).ok_or_else(|| wrong_type(keyword))
    };
    let (mut named, mut patterns) = (Vec::new(), Vec::new());
    for (name, value) in entries("properties")? {
        named.push((name.into(), Schema::parse(value)?));
    }
    for (pattern, value) in entries("patternProperties")? {
        patterns.push((Regex::new(pattern, "")?, Schema::parse(value)?));
    }
    let others = Schema::additional(schema, "additionalProperties")?;
    Ok(Rule::Properties { named, patterns, others })
}

fn dependencies(value: Value<'_>) -> Result<Rule> {
    let entries = value.as_doc().ok_or_else(|| wrong_type("dependencies"))?.fields();
    let parsed = entries.map(|(name, value)| match value.kind {
        Kind::Array => Ok((name.into(), Schema(vec![required("dependencies", value)?]))),
        _ => Ok((name.into(), Schema::parse(value)?)),
    });
    parsed.collect::<Result<_>>().map(Rule::Dependencies)
}

fn items(value: Value<'_>, schema: Doc<'_>) -> Result<Rule> {
    Ok(match value.as_array() {
        Some(list) => Rule::Items {
            leading: list.values().map(Schema::parse).collect::<Result<_>>()?,
            others: Schema::additional(schema, "additionalItems")?,
        },
        None => Rule::Items { leading: Vec::new(), others: Schema::parse(value)? },
    })
}

fn wrong_type(keyword: &str) -> Error {
    Error::server(14, format!("the schema's `{keyword}` has the wrong type"))
}

fn invalid(keyword: &str) -> Error {
    Error::server(9, format!("the schema's `{keyword}` is unknown or not valid"))
}

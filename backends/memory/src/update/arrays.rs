//! The update operators on arrays.

use std::collections::BTreeSet;

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::rewrite::Outcome;
use crate::{
    expression::Context,
    query::{Filter, is_path_operator},
    values::{
        Collation, Doc, ElementOrder, Key, Number, OwnedValue, Value, equal, type_name, utf8,
    },
};

pub enum ArrayModifier<'a> {
    Push(Push<'a>),
    AddToSet(Vec<Value<'a>>),
    Pop { first: bool },
    Pull(Unwanted<'a>),
}

#[derive(Default)]
pub struct Push<'a> {
    values: Vec<Value<'a>>,
    /// This and the slice count from the end if negative.
    position: Option<i64>,
    sort: Option<ElementOrder>,
    slice: Option<i64>,
}

/// Which elements are pulled.
pub enum Unwanted<'a> {
    Equal(Value<'a>),
    AnyOf(BTreeSet<Key>),
    /// Documents that match.
    Matching(Filter),
    /// Values that satisfy operators or a regular expression.
    Satisfying(Filter),
}

impl<'a> ArrayModifier<'a> {
    pub fn push(operand: Value<'a>, context: &Context) -> Result<Self> {
        let Some(clauses) = operand.as_doc().filter(|it| it.get("$each").is_some()) else {
            return Ok(Self::Push(Push { values: vec![operand], ..Push::default() }));
        };
        let mut push = Push::default();
        for (clause, value) in clauses.fields() {
            let invalid = || Error::server(2, format!("`{clause}` is not valid in this `$push`"));
            let whole = || value.as_number().and_then(Number::exact_i64).ok_or_else(invalid);
            match clause {
                "$each" => push.values = value.as_array().ok_or_else(invalid)?.values().collect(),
                "$position" => push.position = Some(whole()?),
                "$slice" => push.slice = Some(whole()?),
                "$sort" => {
                    let sort = ElementOrder::parse(value, &context.collation);
                    push.sort = Some(sort.ok_or_else(invalid)?);
                }
                _ => return Err(invalid()),
            }
        }
        Ok(Self::Push(push))
    }

    pub fn add_to_set(operand: Value<'a>) -> Result<Self> {
        let mut clauses = operand.as_doc().unwrap_or(Doc::EMPTY).fields();
        let Some(("$each", each)) = clauses.next() else {
            return Ok(Self::AddToSet(vec![operand]));
        };
        match (each.as_array(), clauses.next()) {
            (None, _) => Err(Error::server(14, "`$each` needs an array")),
            (_, Some(_)) => Err(Error::server(2, "`$addToSet` takes nothing beside `$each`")),
            (Some(values), None) => Ok(Self::AddToSet(values.values().collect())),
        }
    }

    pub fn pop(operand: Value<'a>) -> Result<Self> {
        match operand.as_number().and_then(Number::exact_i64) {
            Some(end @ (1 | -1)) => Ok(Self::Pop { first: end == -1 }),
            _ => Err(Error::server(9, "`$pop` needs 1 or -1")),
        }
    }

    pub fn pull(operand: Value<'a>, context: &Context) -> Result<Self> {
        let has_operators =
            |it: &Doc<'_>| it.first().is_some_and(|(name, _)| is_path_operator(name));
        Ok(Self::Pull(match operand.as_doc().filter(|it| !has_operators(it)) {
            Some(filter) => Unwanted::Matching(Filter::parse_for_elements(filter, context)?),
            None if matches!(operand.kind, Kind::EmbeddedDocument | Kind::RegularExpression) => {
                Unwanted::Satisfying(Filter::parse_condition(operand, context)?)
            }
            None => Unwanted::Equal(operand),
        }))
    }

    pub fn pull_all(operand: Value<'a>, context: &Context) -> Result<Self> {
        let values =
            operand.as_array().ok_or_else(|| Error::server(2, "`$pullAll` needs an array"))?;
        let keys = values.values().map(|value| Key::of(value, &context.collation));
        Ok(Self::Pull(Unwanted::AnyOf(keys.collect())))
    }

    pub fn apply(
        &self,
        path: &[u8],
        old: Option<Value<'_>>,
        collation: &Collation,
    ) -> Result<Outcome> {
        let before = match old.map(|old| old.as_array().ok_or(old.kind)) {
            Some(Ok(elements)) => elements,
            None if matches!(self, Self::Pop { .. } | Self::Pull(_)) => return Ok(Outcome::Keep),
            None => Doc::EMPTY,
            Some(Err(kind)) => {
                let code = if matches!(self, Self::Pop { .. }) { 14 } else { 2 };
                let message =
                    format!("`{}` is of type {}, not an array", utf8(path), type_name(kind));
                return Err(Error::server(code, message));
            }
        };
        let mut elements: Vec<_> = before.values().collect();
        let length = elements.len();
        let mut is_changed = old.is_none();
        match self {
            Self::Push(push) => {
                push.apply(&mut elements);
                is_changed |= !push.values.is_empty() || (push.sort.is_some() && length > 0);
            }
            Self::AddToSet(values) => add_to_set(&mut elements, values, collation),
            Self::Pop { first: true } => drop(elements.drain(..length.min(1))),
            Self::Pop { first: false } => elements.truncate(length.saturating_sub(1)),
            Self::Pull(unwanted) => {
                elements.clear();
                for element in before.values() {
                    elements.extend((!unwanted.includes(element, collation)?).then_some(element));
                }
            }
        }
        Ok(match is_changed || elements.len() != length {
            true => Outcome::Set(OwnedValue::array(elements)),
            false => Outcome::Keep,
        })
    }
}

impl<'a> Push<'a> {
    fn apply(&self, elements: &mut Vec<Value<'a>>) {
        let offset = |count: i64, length: usize| {
            let distance = usize::try_from(count.unsigned_abs()).unwrap_or(length).min(length);
            if count < 0 { length - distance } else { distance }
        };
        let at = offset(self.position.unwrap_or(i64::MAX), elements.len());
        elements.splice(at..at, self.values.iter().copied());
        if let Some(sort) = &self.sort {
            elements.sort_by(|left, right| sort.compare(*left, *right));
        }
        match self.slice {
            Some(count @ ..0) => drop(elements.drain(..offset(count, elements.len()))),
            Some(count) => elements.truncate(offset(count, elements.len())),
            None => {}
        }
    }
}

fn add_to_set<'a>(elements: &mut Vec<Value<'a>>, values: &[Value<'a>], collation: &Collation) {
    if let [value] = values {
        let is_new = !elements.iter().any(|element| equal(*element, *value, collation));
        return elements.extend(is_new.then_some(value));
    }
    let mut seen: BTreeSet<_> = elements.iter().map(|it| Key::of(*it, collation)).collect();
    elements.extend(values.iter().filter(|value| seen.insert(Key::of(**value, collation))));
}

impl Unwanted<'_> {
    fn includes(&self, element: Value<'_>, collation: &Collation) -> Result<bool> {
        match self {
            Self::Equal(value) => Ok(equal(element, *value, collation)),
            Self::AnyOf(keys) => Ok(keys.contains(&Key::of(element, collation))),
            Self::Matching(filter) => element.as_doc().map_or(Ok(false), |it| filter.matches(it)),
            Self::Satisfying(filter) => filter.matches_named(element),
        }
    }
}

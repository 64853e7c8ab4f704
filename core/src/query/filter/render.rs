//! Turns a filter's tree into MongoDB's query language.

use std::borrow::Cow;

use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};

use super::{
    Exact,
    node::{Node, looks_like_query},
};
use crate::{
    error::{Error, Result},
    query::expression::ROOT,
    value::raw::{self, put, single},
};

/// Past this many conditions, `$and` is cheaper than making sure that their names differ.
const MOST_SIDE_BY_SIDE: usize = 16;

impl Node {
    pub(crate) fn render(&self) -> Result<RawDocumentBuf> {
        self.render_under("")
    }

    /// Renders with every path beneath `parent`, as an array filter or a change stream needs.
    pub(crate) fn render_under(&self, parent: &str) -> Result<RawDocumentBuf> {
        match self {
            Self::All(_) | Self::Everything => render_all(&[self], parent),
            Self::Test { path, operator: "$eq", operand } if !looks_like_query(operand) => {
                single(&join(parent, path)?, operand.as_raw_bson_ref())
            }
            Self::Element { path, condition } => match &**condition {
                // The short form means the same for a scalar, and is what people expect to read.
                Self::Test { path: inner, operator: "$eq", operand }
                    if inner.is_empty() && is_scalar(operand) =>
                {
                    single(&join(parent, path)?, operand.as_raw_bson_ref())
                }
                _ => single(&join(parent, path)?, &self.operators()?),
            },
            Self::Test { path, .. } => single(&join(parent, path)?, &self.operators()?),
            Self::Any(members) => match members.as_slice() {
                [] => single(&join(parent, "_id")?, &rawdoc! { "$in": [] }),
                [only] => only.render_under(parent),
                members => single("$or", &render_each(members, parent)?),
            },
            Self::Not(inner) => match inner.opposite() {
                Some((path, operator, operand)) => {
                    single(&join(parent, path)?, &single(operator, operand)?)
                }
                None => single("$nor", &render_each([&**inner], parent)?),
            },
            Self::Viewed { .. } if parent.is_empty() => self.term_about(ROOT).under("$expr"),
            Self::Viewed { .. } => self.term_about(&format!("${parent}")).under("$expr"),
            Self::Expression(term) => Self::Raw(term.clone().under("$expr")?).render_under(parent),
            Self::Field(_) => Exact::WITHOUT_CONTEXT.lower(self).render_under(parent),
            Self::Raw(document) if parent.is_empty() => Ok(document.clone()),
            Self::Raw(document) => raw_under(document, parent),
            Self::Invalid(error) => Err(error.clone()),
        }
    }

    /// Renders as `$pull` wants a condition on one element.
    pub(crate) fn render_for_pull(&self) -> Result<RawDocumentBuf> {
        let condition = self.render_for_element()?;
        if raw::get(&condition, "$not")?.is_none() {
            return Ok(condition);
        }
        // `$pull` takes `$not` only after another operator.
        raw::with_field(&condition, "$exists", Some(true.into()))
    }

    pub(super) fn render_for_element(&self) -> Result<RawDocumentBuf> {
        if self.tests_fields() { self.render() } else { self.operators() }
    }

    pub(super) fn tests_fields(&self) -> bool {
        match self {
            Self::Test { path, .. } | Self::Element { path, .. } => !path.is_empty(),
            Self::Raw(_) | Self::Expression(_) => true,
            other => other.members().iter().any(Self::tests_fields),
        }
    }

    /// The condition as operators on one value, such as `{$gte: 1, $lt: 5}`.
    fn operators(&self) -> Result<RawDocumentBuf> {
        let mut conditions = Vec::new();
        self.conjuncts(&mut conditions);
        if conditions.is_empty() {
            return Ok(rawdoc! { "$exists": true });
        }
        // A filter on an element's fields can come down to "nothing" twice over.
        conditions
            .dedup_by(|a, b| [a, b].iter().all(|it| matches!(it, Self::Any(no) if no.is_empty())));
        operators_of(&conditions)?
            .ok_or_else(|| Error::invalid("no operators say this condition on an element"))
    }

    /// The path, operator and operand that say "not this" without `$nor`.
    fn opposite(&self) -> Option<(&str, &'static str, RawBsonRef<'_>)> {
        let Self::Test { path, operator, operand } = self else { return None };
        let opposite = match *operator {
            "$eq" if !looks_like_query(operand) => "$ne",
            "$in" => "$nin",
            _ => return None,
        };
        Some((path, opposite, operand.as_raw_bson_ref()))
    }

    fn path(&self) -> Option<&str> {
        if let Self::Test { path, .. } = self { Some(path) } else { None }
    }
}

/// Renders the conjunction of several filters.
pub(crate) fn render_all(nodes: &[&Node], parent: &str) -> Result<RawDocumentBuf> {
    let mut conditions = Vec::new();
    nodes.iter().for_each(|node| node.conjuncts(&mut conditions));
    let mut clauses = Vec::new();
    for run in conditions.chunk_by(|a, b| a.path().is_some() && a.path() == b.path()) {
        let merged = if run.len() > 1 { operators_of(run)? } else { None };
        match run[0].path().zip(merged) {
            Some((path, operators)) => clauses.push(single(&join(parent, path)?, &operators)?),
            None => {
                for condition in run {
                    clauses.push(condition.render_under(parent)?);
                }
            }
        }
    }
    if clauses.is_empty() && !parent.is_empty() {
        return single(parent, &rawdoc! { "$exists": true });
    }
    match side_by_side(&clauses)? {
        Some(document) => Ok(document),
        None => single("$and", &clauses.into_iter().collect::<RawArrayBuf>()),
    }
}

/// The clauses' fields in one document, unless a name would be there twice.
fn side_by_side(clauses: &[RawDocumentBuf]) -> Result<Option<RawDocumentBuf>> {
    if clauses.len() > MOST_SIDE_BY_SIDE {
        return Ok(None);
    }
    let size = clauses.iter().map(|clause| clause.as_bytes().len()).sum();
    let (mut document, mut names) = (raw::with_room(size), Vec::new());
    for clause in clauses {
        let earlier = names.len();
        for entry in raw::entries(clause) {
            let (name, value) = entry?;
            if names[..earlier].contains(&name) {
                return Ok(None);
            }
            names.push(name);
            put(&mut document, name, value)?;
        }
    }
    Ok(Some(document))
}

/// Conditions on one value as one document of operators, if they can be written so.
fn operators_of(conditions: &[&Node]) -> Result<Option<RawDocumentBuf>> {
    let mut operators = Vec::new();
    for condition in conditions {
        operators.push(match condition {
            // A test of a place stands alone.
            Node::Test { operator: "$geoWithin" | "$geoIntersects", .. }
                if conditions.len() > 1 =>
            {
                return Ok(None);
            }
            Node::Test { operator, operand, .. } => single(operator, operand.as_raw_bson_ref())?,
            Node::Element { condition, .. } => {
                single("$elemMatch", &condition.render_for_element()?)?
            }
            Node::Not(inner) => match inner.opposite() {
                Some((_, operator, operand)) => single(operator, operand)?,
                None => single("$not", &inner.operators()?)?,
            },
            Node::Any(members) if members.is_empty() => rawdoc! { "$in": [] },
            Node::Invalid(error) => return Err(error.clone()),
            _ => return Ok(None),
        });
    }
    if operators.len() == 1 { Ok(operators.pop()) } else { side_by_side(&operators) }
}

fn render_each<'a>(nodes: impl IntoIterator<Item = &'a Node>, parent: &str) -> Result<RawArrayBuf> {
    nodes.into_iter().map(|node| node.render_under(parent)).collect()
}

fn raw_under(filter: &RawDocument, parent: &str) -> Result<RawDocumentBuf> {
    let mut moved = RawDocumentBuf::new();
    for entry in raw::entries(filter) {
        match entry? {
            (name @ ("$and" | "$or" | "$nor"), RawBsonRef::Array(clauses)) => {
                let clauses = raw::elements(clauses).map(|clause| match clause? {
                    RawBsonRef::Document(clause) => raw_under(clause, parent),
                    _ => Err(Error::invalid(format!("`{name}` takes documents"))),
                });
                put(&mut moved, name, &clauses.collect::<Result<RawArrayBuf>>()?)?;
            }
            (name, _) if name.starts_with('$') => {
                return Err(Error::invalid(format!("`{name}` cannot be used in this filter")));
            }
            (name, value) => put(&mut moved, &join(parent, name)?, value)?,
        }
    }
    Ok(moved)
}

fn join<'a>(parent: &'a str, path: &'a str) -> Result<Cow<'a, str>> {
    match (parent, path) {
        ("", "") => Err(Error::invalid(
            "`element()` stands for an array's element, and cannot be mixed with its fields",
        )),
        ("", whole) | (whole, "") => Ok(whole.into()),
        _ => Ok(format!("{parent}.{path}").into()),
    }
}

fn is_scalar(value: &RawBson) -> bool {
    !matches!(value, RawBson::Array(_) | RawBson::Null) && !looks_like_query(value)
}

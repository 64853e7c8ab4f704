use std::borrow::Cow;

use bson::{RawBson, RawDocumentBuf};

use crate::{
    error::{Error, Result},
    value::raw,
};

/// A dotted path. It is empty for the array element that a condition is about.
pub(crate) type Dotted = Cow<'static, str>;

/// A filter as a tree, so that no condition can overwrite another.
#[derive(Clone)]
#[doc(hidden)]
pub enum Node {
    /// `Filter::all()`. An `All` with no members also matches everything, but no write takes it.
    Everything,
    Test {
        path: Dotted,
        operator: &'static str,
        operand: RawBson,
    },
    /// Some element of the array at `path` meets the condition.
    Element {
        path: Dotted,
        condition: Box<Node>,
    },
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Raw(RawDocumentBuf),
    /// Building a filter never fails; sending it does.
    Invalid(Error),
}

impl Node {
    pub(crate) const NOTHING: Self = Self::Any(Vec::new());

    pub(crate) fn test(
        path: impl Into<Dotted>,
        operator: &'static str,
        operand: impl Into<RawBson>,
    ) -> Self {
        Self::Test { path: path.into(), operator, operand: operand.into() }
    }

    pub(crate) fn equal(path: impl Into<Dotted>, value: impl Into<RawBson>) -> Self {
        Self::test(path, "$eq", value)
    }

    pub(crate) fn one_of(path: Dotted, mut values: Vec<RawBson>) -> Self {
        if values.len() == 1 {
            Self::equal(path, values.remove(0))
        } else if values.iter().any(looks_like_query) {
            Self::Any(values.into_iter().map(|value| Self::equal(path.clone(), value)).collect())
        } else {
            Self::test(path, "$in", raw::array(values))
        }
    }

    pub(crate) fn element(path: Dotted, condition: Self) -> Self {
        Self::Element { path, condition: Box::new(condition) }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let mut members = if let Self::All(members) = self { members } else { vec![self] };
        match other {
            Self::All(more) => members.extend(more),
            other => members.push(other),
        }
        Self::All(members)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        let mut members = if let Self::Any(members) = self { members } else { vec![self] };
        match other {
            Self::Any(more) => members.extend(more),
            other => members.push(other),
        }
        Self::Any(members)
    }

    pub(crate) fn negated(self) -> Self {
        if let Self::Not(inner) = self { *inner } else { Self::Not(Box::new(self)) }
    }

    pub(crate) fn members(&self) -> &[Self] {
        match self {
            Self::All(members) | Self::Any(members) => members,
            Self::Not(inner) | Self::Element { condition: inner, .. } => {
                std::slice::from_ref(inner)
            }
            _ => &[],
        }
    }

    pub(crate) fn depth(&self) -> usize {
        self.members().iter().map(|member| member.depth() + 1).max().unwrap_or(0)
    }

    /// Whether it matches everything only because a list of conditions was empty.
    pub(crate) fn came_out_empty(&self) -> bool {
        match self {
            Self::All(members) => members.iter().all(Self::came_out_empty),
            Self::Any(members) => members.iter().any(Self::came_out_empty),
            Self::Not(inner) => matches!(&**inner, Self::Any(members) if members.is_empty()),
            Self::Raw(document) => document.is_empty(),
            _ => false,
        }
    }

    /// The conditions that must all hold.
    pub(crate) fn conjuncts<'a>(&'a self, found: &mut Vec<&'a Self>) {
        match self {
            Self::All(members) => members.iter().for_each(|member| member.conjuncts(found)),
            Self::Any(members) if members.len() == 1 => members[0].conjuncts(found),
            Self::Everything => {}
            other => found.push(other),
        }
    }

    /// The paths and values of a key.
    pub(crate) fn equalities(&self) -> impl Iterator<Item = (&Dotted, &RawBson)> {
        let parts = if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) };
        parts.iter().filter_map(|part| match part {
            Self::Test { path, operator: "$eq", operand } => Some((path, operand)),
            _ => None,
        })
    }

    /// Adds a condition on the element of `array` that `$` will stand for.
    ///
    /// MongoDB takes that position from whichever array it matched last, so the filter must be
    /// about one array only.
    pub(crate) fn narrow_matched(&mut self, array: &str, extra: Self) -> Result<()> {
        let ambiguous = self.array_conditions() > 1;
        match self.element_condition(array) {
            Some(_) if ambiguous => Err(Error::invalid(format!(
                "`matched()` on `{array}` is ambiguous, because the filter has several \
                 conditions on array elements; use `filtered(..)` instead"
            ))),
            Some(condition) => {
                *condition = std::mem::replace(condition, Self::Everything).and(extra);
                Ok(())
            }
            None => Err(Error::invalid(format!(
                "`matched()` needs an `elem_match` or a `contains` on `{array}` in the filter"
            ))),
        }
    }

    fn element_condition(&mut self, array: &str) -> Option<&mut Self> {
        match self {
            Self::Element { path, condition } if path == array => Some(condition),
            Self::All(members) => members.iter_mut().find_map(|node| node.element_condition(array)),
            _ => None,
        }
    }

    fn array_conditions(&self) -> usize {
        match self {
            Self::Element { .. } => 1,
            Self::Test { path, .. } => {
                path.split('.').any(|part| part.parse::<u32>().is_ok()).into()
            }
            Self::All(members) | Self::Any(members) => {
                members.iter().map(Self::array_conditions).sum()
            }
            _ => 0,
        }
    }
}

impl From<Result<Self>> for Node {
    fn from(built: Result<Self>) -> Self {
        built.unwrap_or_else(Self::Invalid)
    }
}

/// Whether MongoDB would read the value as a pattern or an operator anywhere but under `$eq`.
pub(super) fn looks_like_query(value: &RawBson) -> bool {
    match value {
        RawBson::RegularExpression(_) => true,
        RawBson::Document(document) => {
            raw::entries(document).flatten().any(|(name, _)| name.starts_with('$'))
        }
        _ => false,
    }
}

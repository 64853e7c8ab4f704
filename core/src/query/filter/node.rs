use std::borrow::Cow;

use bson::{RawBson, RawBsonRef, RawDocumentBuf};

use crate::{
    error::{Error, Result},
    query::{expression::Term, field::Route},
    shape::{FieldInfo, Scalar, Shape, Variants},
    value::raw,
};

/// A dotted path. It is empty for the array element that a condition is about.
pub(crate) type Dotted = Cow<'static, str>;

/// A filter as a tree, so that no condition can overwrite another.
///
/// [`Node::Field`] is about a value as it decodes, and [`Exact`](super::Exact) lowers it to the
/// other variants, which are about what is stored.
#[derive(Clone)]
#[doc(hidden)]
pub enum Node {
    /// `Filter::all()`. An `All` with no members also matches everything, but no write takes it.
    Everything,
    Field(Box<(Route, Predicate)>),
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
    /// The condition holds for a view of the value at `path`. Only an expression can say that.
    Viewed {
        path: Dotted,
        view: View,
        condition: Box<Node>,
    },
    /// An expression about the whole document.
    Expression(Term),
    Raw(RawDocumentBuf),
    /// Building a filter never fails; sending it does.
    Invalid(Error),
}

/// A question about a decoded value.
#[derive(Clone)]
pub enum Predicate {
    OneOf(Operands),
    /// As `OneOf`, for a field of a key.
    Key(Vec<RawBson>),
    Range {
        operator: &'static str,
        bound: RawBson,
        /// Whether the true bound is a fraction of a millisecond later.
        is_rounded: bool,
    },
    Text {
        regex: RawBson,
        /// The text that was escaped, and the same test in Rust.
        plain: Option<(String, TextTest)>,
    },
    /// Tests of a stored place, with an empty path.
    Place(Node),
    Exists,
    /// An enum has one of these variants.
    Is(Variants),
    Size(u32),
    /// An element is one of these.
    Holds(Operands),
    /// An element meets the condition.
    Element(Node),
}

type TextTest = fn(&str, &str) -> bool;

#[derive(Clone, Default)]
pub struct Operands {
    pub(crate) exact: Vec<RawBson>,
    /// Those that lost part of a date when they were encoded.
    pub(crate) rounded: Vec<RawBson>,
    /// Whether serde leaves the field out for one of them.
    pub(crate) has_omitted: bool,
    /// Whether the test is negated, so that no index will serve it.
    pub(crate) is_negated: bool,
}

/// A value that an expression makes of a stored one.
#[derive(Clone)]
pub enum View {
    Itself,
    /// This value in its place.
    Constant(RawBson),
    /// A map's entry, whose key may be anything.
    Entry(String),
    /// A document's entries as an array, without those of these names.
    Entries(Vec<&'static str>),
    /// A set of this shape without its repeats.
    Distinct(&'static Shape),
    /// Whether `$add` or `$multiply` gives a decimal just what a short decimal can hold.
    IsExact {
        operator: &'static str,
        operand: RawBson,
    },
    /// The first element that meets the condition.
    First(Box<Node>),
}

impl Node {
    pub(crate) const NOTHING: Self = Self::Any(Vec::new());

    pub(crate) fn field(route: Route, predicate: Predicate) -> Self {
        Self::Field(Box::new((route, predicate)))
    }

    /// A top-level field's part of a key. Mostly that is plain equality, which backends can
    /// combine.
    pub(crate) fn key_part(field: &'static FieldInfo, value: RawBson) -> Self {
        let index_type = field.index_type();
        if value == RawBson::Null && index_type.is_some() {
            let message = format!("`{}` cannot be `None` in a key", field.name);
            return Self::Invalid(Error::invalid(message));
        }
        // The unique index of an `Option` has no id that is stored as text.
        let has_spellings = !field.shape.spellings(&value).is_empty()
            && (index_type.is_none() || value.as_str().is_some());
        if !field.shape.has_one_form()
            || has_spellings
            || field.shape.scalar() == Some(Scalar::Single) && field.name != "_id"
            || field.non_null_default().is_some() && field.name != "_id"
        {
            return Self::field(Route::to(field), Predicate::Key(vec![value]));
        }
        let equal = Self::equal(field.name, value);
        match index_type {
            Some(index_type) => equal.and(Self::test(field.name, "$type", index_type)),
            None => equal,
        }
    }

    /// Matches where this holds for an element of the array, if one is given.
    pub(crate) fn of_an_element(self, array: Option<Route>) -> Self {
        match array {
            Some(array) => Self::field(array, Predicate::Element(self)),
            None => self,
        }
    }

    pub(crate) fn viewed(self, view: View) -> Self {
        Self::Viewed { path: "".into(), view, condition: Box::new(self) }
    }

    pub(crate) fn all(nodes: impl IntoIterator<Item = Self>) -> Self {
        nodes.into_iter().reduce(Self::and).unwrap_or(Self::Everything)
    }

    pub(crate) fn any(nodes: impl IntoIterator<Item = Self>) -> Self {
        nodes.into_iter().reduce(Self::or).unwrap_or(Self::NOTHING)
    }

    /// The same tree, with each leaf replaced.
    pub(crate) fn map_leaves(&self, replace: &impl Fn(&Self) -> Self) -> Self {
        let members = self.members().iter().map(|member| member.map_leaves(replace));
        // Merging as `and` and `or` do gives the tree that they would have built from the leaves.
        match self {
            Self::All(_) => members.fold(Self::All(Vec::new()), Self::and),
            Self::Any(_) => members.fold(Self::NOTHING, Self::or),
            Self::Not(inner) => match inner.map_leaves(replace) {
                // No index serves a `$nor`.
                Self::Any(members) if members.iter().any(Self::is_undefined) => {
                    Self::all(members.into_iter().map(Self::negated))
                }
                inner => Self::Not(Box::new(inner)),
            },
            leaf => replace(leaf),
        }
    }

    /// Whether the test holds for this node, or for one inside it.
    pub(crate) fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.members().iter().any(|member| member.has(test))
    }

    pub(crate) fn needs_expression(&self) -> bool {
        self.has(&|node| matches!(node, Self::Viewed { .. }))
    }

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

    pub(crate) fn undefined(path: impl Into<Dotted>) -> Self {
        Self::test(path, "$type", "undefined")
    }

    /// Matches a value that has just been read. MongoDB refuses to compare with `undefined`.
    pub(crate) fn as_read(path: impl Into<Dotted>, value: Option<RawBsonRef<'_>>) -> Self {
        match value {
            Some(RawBsonRef::Undefined) => Self::undefined(path),
            _ => Self::equal(path, value.unwrap_or(RawBsonRef::Null)),
        }
    }

    fn is_undefined(&self) -> bool {
        matches!(self, Self::Test { operator: "$type", operand: RawBson::String(it), .. } if it == "undefined")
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
            Self::Field(test) => match &test.1 {
                Predicate::Element(inner) => std::slice::from_ref(inner),
                _ => &[],
            },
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
    pub(crate) fn equalities(&self) -> impl Iterator<Item = (&str, &RawBson)> {
        let parts = if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) };
        parts.iter().filter_map(|part| match part {
            Self::Test { path, operator: "$eq", operand } => Some((&**path, operand)),
            Self::Field(test) => match &**test {
                (route, Predicate::Key(values)) => {
                    Some((route.way().field()?.name, values.first()?))
                }
                _ => None,
            },
            _ => None,
        })
    }

    /// Whether it has no test of a decoded value.
    pub(crate) fn is_lowered(&self) -> bool {
        !self.has(&|node| matches!(node, Self::Field(_)))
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

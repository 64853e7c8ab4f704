//! What a filter can ask of one value.

use std::{cmp::Ordering, sync::Arc};

use atomdoc_core::Result;
use bson::spec::ElementType as Kind;

use super::{Node, Subject, any};
use crate::{
    geo::Region,
    values::{Collation, Doc, Number, OwnedValue, Regex, Value, compare, equal, rank},
};

#[derive(Clone)]
pub enum Test {
    Equal(OwnedValue),
    Compare(Comparison, OwnedValue),
    In(Box<Members>),
    Regex(Box<Pattern>),
    Exists,
    Type(Types),
    Mod {
        divisor: i64,
        remainder: i64,
    },
    Size(usize),
    Bits {
        positions: Vec<u32>,
        all: bool,
        set: bool,
    },
    Region(Arc<Region>),
    /// `$elemMatch` with a filter on each element's fields.
    ElementFields(Box<Node>),
    /// `$elemMatch` with operators on each element itself.
    Element(Box<Node>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    AtMost,
    Less,
    Greater,
    AtLeast,
}

impl Comparison {
    pub fn is_upper_bound(self) -> bool {
        matches!(self, Self::AtMost | Self::Less)
    }

    pub fn is_inclusive(self) -> bool {
        matches!(self, Self::AtMost | Self::AtLeast)
    }

    /// Only values of the operand's rank compare with it, and NaN only with NaN.
    fn holds(self, value: Value<'_>, operand: Value<'_>, collation: &Collation) -> bool {
        let is_nan = |value: Value<'_>| value.as_number().is_some_and(Number::is_nan);
        let comparable = matches!(operand.kind, Kind::MinKey | Kind::MaxKey)
            || (rank(value.kind) == rank(operand.kind) && is_nan(value) == is_nan(operand));
        comparable
            && match compare(value, operand, collation) {
                Ordering::Less => self.is_upper_bound(),
                Ordering::Equal => self.is_inclusive(),
                Ordering::Greater => !self.is_upper_bound(),
            }
    }
}

impl Test {
    #[inline(always)]
    pub fn passes(&self, value: Value<'_>, collation: &Collation) -> Result<bool> {
        match self {
            Self::Equal(operand) => Ok(equal(value, operand.view(), collation)),
            _ => self.passes_other(value, collation),
        }
    }

    fn passes_other(&self, value: Value<'_>, collation: &Collation) -> Result<bool> {
        Ok(match self {
            Self::Equal(operand) => equal(value, operand.view(), collation),
            Self::Compare(comparison, operand) => {
                comparison.holds(value, operand.view(), collation)
            }
            Self::In(members) => members.contain(value, collation)?,
            Self::Regex(pattern) => pattern.matches(value)?,
            Self::Exists => true,
            Self::Region(region) => region.matches(value)?,
            Self::Type(types) => types.contain(value.kind),
            Self::Mod { divisor, remainder } => {
                let dividend = value.as_number().and_then(Number::truncated);
                dividend.is_some_and(|dividend| dividend.wrapping_rem(*divisor) == *remainder)
            }
            Self::Size(size) => value.as_array().is_some_and(|all| all.iter().count() == *size),
            Self::Bits { positions, all, set } => has_bits(value, positions, *all, *set),
            Self::ElementFields(_) | Self::Element(_) => match value.as_array() {
                Some(elements) => self.first_passing(elements, collation)?.is_some(),
                None => false,
            },
        })
    }

    /// Whether a path that leads nowhere passes.
    pub fn passes_missing(&self) -> bool {
        match self {
            Self::Equal(operand) => operand.view().kind == Kind::Null,
            Self::Compare(comparison, operand) => match operand.view().kind {
                Kind::Null => comparison.is_inclusive(),
                Kind::MinKey => !comparison.is_upper_bound(),
                Kind::MaxKey => comparison.is_upper_bound(),
                _ => false,
            },
            Self::In(members) => members.has_null,
            _ => false,
        }
    }

    /// The position of the first element that passes, or that satisfies an `$elemMatch`.
    pub(super) fn first_passing(
        &self,
        elements: Doc<'_>,
        collation: &Collation,
    ) -> Result<Option<usize>> {
        for (position, element) in elements.values().enumerate() {
            let passes = match (self, element.as_container()) {
                (Self::Element(node), _) => node.holds(Subject::Element(element), collation)?,
                (Self::ElementFields(node), Some(fields)) => {
                    node.holds(Subject::Document(fields), collation)?
                }
                (Self::ElementFields(_), None) => false,
                _ => self.passes(element, collation)?,
            };
            if passes {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    pub(super) fn is_about_elements(&self) -> bool {
        matches!(self, Self::Element(_) | Self::ElementFields(_))
    }

    /// The order in which the server evaluates the clauses of an `$and`.
    pub(super) fn precedence(&self) -> u8 {
        match self {
            Self::ElementFields(_) => 0,
            Self::Element(_) => 1,
            Self::Size(_) => 2,
            Self::Equal(_) => 3,
            Self::Compare(comparison, _) => 4 + *comparison as u8,
            Self::Regex(_) => 8,
            Self::Mod { .. } => 9,
            Self::Exists => 10,
            Self::In(_) => 11,
            Self::Bits { all, set, .. } => 12 + 2 * u8::from(!all) + u8::from(!set),
            Self::Type(_) => 16,
            Self::Region(_) => 17,
        }
    }
}

fn has_bits(value: Value<'_>, positions: &[u32], all: bool, set: bool) -> bool {
    let integer = value.as_number().and_then(Number::exact_i64).map(i64::to_le_bytes);
    let (bytes, beyond) = match (&integer, value.as_binary()) {
        // The bits beyond 64 repeat the sign.
        (Some(bytes), _) => (&bytes[..], bytes[7] >> 7 == 1),
        (_, Some((_, bytes))) => (bytes, false),
        _ => return false,
    };
    let is_wanted = |&position: &u32| {
        let byte = bytes.get(position as usize / 8);
        byte.map_or(beyond, |byte| byte >> (position % 8) & 1 == 1) == set
    };
    if all { positions.iter().all(is_wanted) } else { positions.iter().any(is_wanted) }
}

/// The operand of `$in`.
#[derive(Clone)]
pub struct Members {
    /// Sorted and distinct.
    pub values: Vec<OwnedValue>,
    pub patterns: Vec<Pattern>,
    has_null: bool,
}

impl Members {
    pub fn new<'a>(
        values: impl IntoIterator<Item = Value<'a>>,
        patterns: Vec<Pattern>,
        collation: &Collation,
    ) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(|left, right| compare(*left, *right, collation));
        values.dedup_by(|left, right| equal(*left, *right, collation));
        let has_null = values.contains(&Value::NULL);
        Self { values: values.into_iter().map(OwnedValue::from).collect(), patterns, has_null }
    }

    /// One member alone is an equality, which matters to an upsert.
    pub fn into_test(mut self) -> Test {
        match (self.values.len(), self.patterns.len()) {
            (1, 0) => Test::Equal(self.values.remove(0)),
            (0, 1) => Test::Regex(Box::new(self.patterns.remove(0))),
            _ => Test::In(Box::new(self)),
        }
    }

    fn contain(&self, value: Value<'_>, collation: &Collation) -> Result<bool> {
        let found = self.values.binary_search_by(|member| compare(member.view(), value, collation));
        Ok(found.is_ok() || any(&self.patterns, |pattern| pattern.matches(value))?)
    }
}

/// A regular expression, which matches text and also a stored copy of itself.
#[derive(Clone)]
pub struct Pattern {
    regex: Regex,
    source: String,
    options: String,
}

impl Pattern {
    pub fn new(source: &str, options: &str) -> Result<Self> {
        let regex = Regex::new(source, options)?;
        Ok(Self { regex, source: source.into(), options: options.into() })
    }

    /// The text that every match starts with, which may be empty.
    pub fn prefix(&self) -> &str {
        let is_plain = !self.options.contains(['i', 'm', 'x']) && !self.source.contains('|');
        let Some(rest) = self.source.strip_prefix('^').filter(|_| is_plain) else { return "" };
        let end = rest.find(|c| "\\^$.[()?*+{".contains(c)).unwrap_or(rest.len());
        // What follows could make the last character optional, even from behind a `\E` or a comment.
        let is_optional = rest[end..].starts_with(['?', '*', '{', '\\', '(']);
        &rest[..if is_optional { rest.floor_char_boundary(end.saturating_sub(1)) } else { end }]
    }

    fn matches(&self, value: Value<'_>) -> Result<bool> {
        match value.kind {
            Kind::String | Kind::Symbol => self.regex.is_match(value.text()),
            _ => Ok(value.as_regex() == Some((&self.source, &self.options))),
        }
    }
}

/// A set of types.
#[derive(Clone, Copy, Default)]
pub struct Types(u32);

impl Types {
    pub const NUMBERS: Self =
        Self(0).with(Kind::Int32).with(Kind::Int64).with(Kind::Double).with(Kind::Decimal128);

    pub const fn with(self, kind: Kind) -> Self {
        Self(self.0 | 1 << if let Kind::MinKey = kind { 0 } else { kind as u8 % 32 })
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contain(self, kind: Kind) -> bool {
        Self(0).with(kind).are_within(self)
    }

    pub fn is_only(self, kind: Kind) -> bool {
        self.0 == Self(0).with(kind).0
    }

    pub fn are_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }
}

//! Turns a filter into an expression, for `Expr::when` and for updates that are sent as pipelines.

use bson::{RawBson, RawBsonRef};

use super::{Term, decimal::is_short_decimal};
use crate::{
    error::Error,
    query::{
        field::{Route, Step, Way},
        filter::{Exact, Node, View, format1},
    },
    value::raw,
};

pub(crate) const ROOT: &str = "$$ROOT";

/// The element that `$map` and `$filter` are at.
pub(crate) const THIS: &str = "$$this";

/// A server that answers from an index alone gives null for a missing field. Asking for this one
/// too, which no index has, makes it read the document.
pub(crate) const UNINDEXED_FIELD: &str = "_atomdoc_unindexed";

impl Node {
    /// Whether the document meets this filter.
    pub(crate) fn to_term(&self) -> Term {
        self.term_about(ROOT).replacing(format1::lower(self).term_about(ROOT))
    }

    /// Whether `subject`, such as `$$this`, meets this filter.
    pub(crate) fn term_about(&self, subject: &str) -> Term {
        let members = || self.members().iter().map(|member| member.term_about(subject));
        match self {
            Self::Everything => Term::word(true),
            Self::All(_) => Term::call("$and", members()),
            Self::Any(_) => Term::call("$or", members()),
            Self::Not(_) => Term::call("$not", members()),
            Self::Field(_) => Exact::WITHOUT_CONTEXT.lower(self).term_about(subject),
            Self::Test { path, operator, operand } => test(reach(subject, path), operator, operand),
            Self::Element { path, condition } => {
                let each = elements(reach(subject, path)).map(condition.term_about(THIS));
                Term::call("$anyElementTrue", [each])
            }
            Self::Viewed { path, view, condition } => {
                view.of(reach(subject, path)).bind("seen", |_| condition.term_about("$$seen"))
            }
            Self::Expression(term) if subject == ROOT => term.clone(),
            Self::Raw(filter) if subject == ROOT => {
                match Vec::from_iter(raw::fields_of(filter.into()))[..] {
                    [("$expr", expression)] => Term::word(expression),
                    _ => refuse("a raw filter"),
                }
            }
            Self::Raw(_) | Self::Expression(_) => {
                refuse("a raw filter or an expression about an array's element")
            }
            Self::Invalid(error) => Term::new(Err(error.clone())),
        }
    }
}

impl View {
    /// It never fails, because MongoDB may evaluate it on documents that the rest of a filter
    /// excludes.
    fn of(&self, value: Term) -> Term {
        let document = || value.has_type("object").choose(value.clone(), Term::NULL);
        match self {
            Self::Itself => value,
            Self::Constant(constant) => Term::literal(Ok(constant.clone())),
            Self::Entry(key) => {
                let key = Term::literal(Ok(key.as_str().into()));
                Term::object([("field", key), ("input", document())]).apply("$getField")
            }
            Self::Entries(taken) => document().entries_without(taken),
            Self::Distinct(shape) => value.is_array().choose(value.canonical(shape), Term::NULL),
            Self::IsExact { operator, operand } => {
                let number = value.has_type("number").choose(value, Term::word(0));
                is_short_decimal(operator, number, Term::literal(Ok(operand.clone())))
            }
            Self::First(condition) => {
                elements(value).filter(condition.term_about(THIS)).apply("$first")
            }
        }
    }
}

/// The value if it is an array, and otherwise an empty array. A `$cond` around the operator that
/// takes it would not be enough, because MongoDB evaluates both branches if their input is
/// constant.
fn elements(array: Term) -> Term {
    array.is_array().choose(array, Term::list([]))
}

impl Way<'_> {
    /// Whether the first release would have seen that the value can be `None`. It missed type
    /// aliases of `Option`.
    pub(super) fn was_optional(self) -> bool {
        self.field().is_none_or(|field| field.is_spelt_option)
            || self
                .parents()
                .any(|(parent, step)| parent.shape().is_optional() || matches!(step, Step::Key(_)))
    }

    /// The value as it decodes. It is never missing, and null only if it is `nullable`.
    pub(crate) fn decoded(self, subject: &str, nullable: bool) -> Term {
        if let Some(mut names) = self.under_each_name() {
            let decoded = |route: &Route| self.along(route).decoded(subject, nullable);
            let own = decoded(&names.remove(0).1);
            return names.iter().fold(own, |rest, (has_it, route)| {
                has_it.term_about(subject).choose(decoded(route), rest)
            });
        }
        if self.forks() {
            let branches = self.branches();
            let each = branches.iter().map(|branch| self.along(branch).decoded(subject, true));
            return Term::call("$ifNull", each);
        }
        let stored = match self.dotted() {
            Ok(path) if self.steps.iter().any(Step::enters_array) => reach(subject, &path),
            Ok(path) => Term::reach(subject, &path),
            Err(error) => Term::new(Err(error)),
        };
        let stored = match self.in_variants() {
            Some(has_it) => has_it.term_about(subject).choose(stored, Term::NULL),
            None => stored,
        };
        let with = |fallbacks: Vec<(Node, RawBson)>, nullable: bool| match &fallbacks[..] {
            [(_, default)] if !nullable => stored.clone().or(Term::literal(Ok(default.clone()))),
            _ => {
                let stored = if nullable { stored.clone().or(Term::NULL) } else { stored.clone() };
                fallbacks.into_iter().rfold(stored, |rest, (missing, default)| {
                    missing.term_about(subject).choose(Term::literal(Ok(default)), rest)
                })
            }
        };
        let fallbacks = self.fallbacks().into_iter().map(|(place, value)| (place.missing(), value));
        let earlier =
            with(format1::fallbacks(self, self.default(), true), nullable && self.was_optional());
        with(fallbacks.collect(), nullable).replacing(earlier)
    }
}

impl Term {
    /// The value at a path of names in `subject`.
    pub(crate) fn reach(subject: &str, path: &str) -> Self {
        match (subject, path) {
            (ROOT, _) => Self::path(path),
            _ => Self::word(raw::child(subject, path)),
        }
    }
}

/// The value at a filter's path. A number in such a path can be an array index, but in an
/// expression's path it is only a field name. So this looks at what is stored.
fn reach(subject: &str, path: &str) -> Term {
    let is_index = |part: &str| part.parse::<u32>().is_ok();
    if !path.split('.').any(is_index) {
        return Term::reach(subject, path);
    }
    path.split('.').fold(Term::word(subject), |parent, part| {
        parent.bind("parent", |parent| {
            let named = Term::word(format!("$$parent.{part}"));
            let Ok(index) = part.parse::<i32>() else { return named };
            let element = elements(parent.clone()).replacing(parent.clone()).at(Term::word(index));
            parent.is_array().choose(element, named)
        })
    })
}

fn test(value: Term, operator: &str, operand: &RawBson) -> Term {
    let literal = Term::literal(Ok(operand.clone()));
    match (operator, operand) {
        ("$eq" | "$in", _) => Term::call(operator, [value.or(Term::NULL), literal]),
        ("$gte" | "$lte", RawBson::Null) => test(value, "$eq", operand),
        ("$gt" | "$lt", RawBson::Null) => Term::word(false),
        ("$gt" | "$gte" | "$lt" | "$lte", _) => {
            // A filter's range passes over NaN, which an expression takes for the least number.
            let present = match operand {
                RawBson::Double(_) | RawBson::Decimal128(_) => {
                    value.is_above_nan().replacing(value.is_present())
                }
                // It also passes over other types, as it must for an id that is stored as text.
                RawBson::ObjectId(_) => value.has_type("objectId").replacing(value.is_present()),
                RawBson::String(_) => value.has_type("string").replacing(value.is_present()),
                _ => value.is_present(),
            };
            Term::call("$and", [present, Term::call(operator, [value, literal])])
        }
        ("$exists", RawBson::Boolean(true)) => Term::call("$not", [is_missing(&value)]),
        ("$exists", _) => is_missing(&value),
        ("$type", RawBson::String(alias)) => value.has_type(alias),
        ("$type", RawBson::Array(aliases)) => {
            let aliases = raw::elements(aliases).flatten().filter_map(RawBsonRef::as_str);
            Term::call("$or", aliases.map(|alias| value.has_type(alias)))
        }
        ("$size", _) => {
            let size = elements(value.clone()).replacing(value.clone()).apply("$size");
            let size = value.is_array().choose(size, Term::NULL);
            Term::call("$eq", [size, literal])
        }
        ("$regex", _) => {
            let text = value.has_type("string").choose(value, Term::NULL);
            Term::object([("input", text), ("regex", literal)]).apply("$regexMatch")
        }
        _ => refuse(&format!("`{operator}`")),
    }
}

/// The second test is always true. It stops the server from answering from an index alone, which
/// would turn a missing field into null.
fn is_missing(value: &Term) -> Term {
    Term::call("$and", [value.has_type("missing"), Term::path(UNINDEXED_FIELD).apply("$type")])
}

fn refuse(what: &str) -> Term {
    Term::new(Err(Error::invalid(format!("{what} cannot be the condition of an expression"))))
}

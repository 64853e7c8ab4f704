//! Says a filter as an expression, so that there is one kind of condition.

use bson::{RawBson, RawBsonRef};

use super::Term;
use crate::{error::Error, model::UNINDEXED_FIELD, query::filter::Node, value::raw};

pub(crate) const ROOT: &str = "$$ROOT";

impl Node {
    /// Whether the document meets this filter.
    pub(crate) fn to_term(&self) -> Term {
        self.term_about(ROOT)
    }

    fn term_about(&self, subject: &str) -> Term {
        let members = || self.members().iter().map(|member| member.term_about(subject));
        match self {
            Self::Everything => Term::word(true),
            Self::All(_) => Term::call("$and", members()),
            Self::Any(_) => Term::call("$or", members()),
            Self::Not(_) => Term::call("$not", members()),
            Self::Test { path, operator, operand } => test(reach(subject, path), operator, operand),
            Self::Element { path, condition } => {
                let array = reach(subject, path);
                let input = is_array(&array).choose(array, Term::list([]));
                let each = [("input", input), ("in", condition.term_about("$$this"))];
                Term::call("$anyElementTrue", [Term::object(each).apply("$map")])
            }
            Self::Raw(filter) => match raw::entries(filter).flatten().collect::<Vec<_>>()[..] {
                [("$expr", expression)] if subject == ROOT => Term::word(expression),
                _ => refuse("a raw filter, or an expression about an array's element,"),
            },
            Self::Invalid(error) => Term(Err(error.clone())),
        }
    }
}

impl Term {
    /// This value, or the one beside the first filter that holds for `subject`, such as `$lines`.
    pub(crate) fn unless(self, cases: Vec<(Node, RawBson)>, subject: &str) -> Self {
        cases.into_iter().rfold(self, |rest, (condition, value)| {
            condition.term_about(subject).choose(Self::literal(Ok(value)), rest)
        })
    }
}

/// In a filter a number in a path is an index or a name, and in an expression only a name.
fn reach(subject: &str, path: &str) -> Term {
    let is_index = |part: &str| part.parse::<u32>().is_ok();
    if !path.split('.').any(is_index) {
        return match (subject, path) {
            (ROOT, _) => Term::path(path),
            (_, "") => Term::word(subject),
            _ => Term::word(format!("{subject}.{path}")),
        };
    }
    path.split('.').fold(Term::word(subject), |parent, part| {
        parent.bind("parent", |parent| {
            let named = Term::word(format!("$$parent.{part}"));
            let Ok(index) = part.parse::<i32>() else { return named };
            is_array(&parent).choose(Term::call("$arrayElemAt", [parent, Term::word(index)]), named)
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
            Term::call("$and", [value.is_present(), Term::call(operator, [value, literal])])
        }
        ("$exists", RawBson::Boolean(true)) => Term::call("$not", [is_missing(&value)]),
        ("$exists", _) => is_missing(&value),
        ("$type", RawBson::String(alias)) => has_type(&value, alias),
        ("$type", RawBson::Array(aliases)) => {
            let aliases = raw::elements(aliases).flatten().filter_map(RawBsonRef::as_str);
            Term::call("$or", aliases.map(|alias| has_type(&value, alias)))
        }
        ("$size", _) => {
            let size = is_array(&value).choose(value.apply("$size"), Term::NULL);
            Term::call("$eq", [size, literal])
        }
        ("$regex", _) => {
            let text = has_type(&value, "string").choose(value, Term::NULL);
            Term::object([("input", text), ("regex", literal)]).apply("$regexMatch")
        }
        _ => refuse(&format!("`{operator}`")),
    }
}

fn is_array(value: &Term) -> Term {
    Term::call("$isArray", [value.clone()])
}

/// The second test always holds.
fn is_missing(value: &Term) -> Term {
    Term::call("$and", [has_type(value, "missing"), Term::path(UNINDEXED_FIELD).apply("$type")])
}

fn has_type(value: &Term, alias: &str) -> Term {
    match alias {
        "number" => value.clone().apply("$isNumber"),
        _ => Term::call("$eq", [value.clone().apply("$type"), Term::word(alias)]),
    }
}

fn refuse(what: &str) -> Term {
    Term(Err(Error::invalid(format!("{what} cannot be the condition of an expression"))))
}

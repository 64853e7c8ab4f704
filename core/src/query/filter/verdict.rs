//! Applies a lowered test to a default value, where the answer is plain to see.

use std::cmp::Ordering;

use bson::{RawBson, RawBsonRef};

use super::{Exact, Node, View};
use crate::value::raw;

impl Exact<'_> {
    /// `None` if only the database can tell. A `value` of `None` is a missing one.
    pub(crate) fn verdict(self, test: &Node, value: Option<RawBsonRef<'_>>) -> Option<bool> {
        let members = test.members().iter().map(|member| self.verdict(member, value));
        match test {
            Node::Everything => Some(true),
            Node::All(_) => any(members.map(|holds| holds.map(|holds| !holds))).map(|fails| !fails),
            Node::Any(_) => any(members),
            Node::Not(_) => any(members).map(|holds| !holds),
            Node::Element { path, condition } => {
                let elements = reach(value, path).into_iter().flat_map(raw::items_of);
                any(elements.map(|element| self.verdict(condition, Some(element))))
            }
            Node::Test { path, operator, operand } => {
                self.test(reach(value, path), operator, operand)
            }
            Node::Viewed { path, view: View::Itself, condition } => {
                self.verdict(condition, reach(value, path))
            }
            Node::Viewed { path, view: View::Entries(_) | View::Distinct(_), condition } => {
                reach(value, path).is_none().then(|| self.verdict(condition, None))?
            }
            // A missing number starts from zero, and the operand itself is exact.
            Node::Viewed { path, view: View::IsExact { .. }, condition } => {
                let is_zero = reach(value, path).is_none_or(|it| raw::is_zero(&it.into()));
                is_zero.then(|| self.verdict(condition, Some(true.into())))?
            }
            _ => None,
        }
    }

    fn test(
        self,
        value: Option<RawBsonRef<'_>>,
        operator: &str,
        operand: &RawBson,
    ) -> Option<bool> {
        let present = value.unwrap_or(RawBsonRef::Null);
        match (operator, operand) {
            ("$eq", _) => self.are_equal(present, operand.as_raw_bson_ref()),
            ("$in", _) => {
                any(raw::items_of(operand.as_raw_bson_ref()).map(|it| self.are_equal(present, it)))
            }
            ("$exists", RawBson::Boolean(wanted)) => Some(value.is_some() == *wanted),
            ("$type", RawBson::String(alias)) if alias == "null" => {
                Some(value == Some(RawBsonRef::Null))
            }
            _ if present == RawBsonRef::Null => Some(false),
            ("$type", RawBson::String(alias)) if alias == "undefined" => Some(false),
            ("$type", RawBson::String(alias)) if alias == "object" => {
                Some(present.as_document().is_some())
            }
            ("$type", RawBson::String(alias)) if alias == "string" => {
                Some(present.as_str().is_some())
            }
            ("$type", RawBson::String(alias)) if alias == "array" => {
                Some(present.as_array().is_some())
            }
            ("$size", RawBson::Int64(size)) => {
                Some(present.as_array().is_some() && raw::items_of(present).count() as i64 == *size)
            }
            ("$gt" | "$gte" | "$lt" | "$lte", _)
                if !self.is_collated || operand.as_str().is_none() =>
            {
                Some(accepts(operator, raw::order(&present.into(), operand)?))
            }
            _ => None,
        }
    }

    fn are_equal(self, a: RawBsonRef<'_>, b: RawBsonRef<'_>) -> Option<bool> {
        fn is_doubtful(value: RawBsonRef<'_>, is_collated: bool) -> bool {
            let mut inner = raw::items_of(value).chain(raw::fields_of(value).map(|(_, it)| it));
            matches!(value, RawBsonRef::Decimal128(_))
                || is_collated && value.as_str().is_some()
                || inner.any(|it| is_doubtful(it, is_collated))
        }
        let same = raw::same(a, b);
        (same || ![a, b].into_iter().all(|it| is_doubtful(it, self.is_collated))).then_some(same)
    }
}

/// Whether a range operator takes a value that has this order to its operand.
pub(super) fn accepts(operator: &str, order: Ordering) -> bool {
    match order {
        Ordering::Less => matches!(operator, "$lt" | "$lte"),
        Ordering::Equal => matches!(operator, "$lte" | "$gte"),
        Ordering::Greater => matches!(operator, "$gt" | "$gte"),
    }
}

fn any(verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut known = Some(false);
    for verdict in verdicts {
        match verdict {
            Some(true) => return verdict,
            Some(false) => {}
            None => known = None,
        }
    }
    known
}

fn reach<'a>(value: Option<RawBsonRef<'a>>, path: &str) -> Option<RawBsonRef<'a>> {
    path.split_terminator('.').try_fold(value?, |parent, name| match parent {
        RawBsonRef::Array(_) => raw::items_of(parent).nth(name.parse().ok()?),
        _ => raw::field_of(parent, name),
    })
}

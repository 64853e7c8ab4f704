//! Which paths of a collection hold drifted values, and the tests that find that out.

use std::{collections::HashSet, sync::OnceLock};

use bson::RawBson;
use parking_lot::RwLock;

use super::Node;
use crate::{
    query::expression::Term,
    shape::{FieldInfo, FieldRole, Scalar, Shape},
};

/// The paths at which some document is known to have a value in another form than atomdoc's.
///
/// It is not locked until it has one, so data without drift pays nothing.
#[derive(Default)]
pub(crate) struct Drifted(OnceLock<RwLock<HashSet<String>>>);

impl Drifted {
    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.get().is_some_and(|paths| paths.read().contains(path))
    }

    pub(crate) fn note(&self, path: &str) {
        self.0.get_or_init(RwLock::default).write().insert(path.to_owned());
    }
}

/// A test for each other form in which the field at this path still reads. An index can seek to an id
/// as text and to `undefined`. The other tests look at every value, and come only if it `scans`.
pub(crate) fn other_forms(field: &FieldInfo, path: &str, scans: bool) -> Vec<Node> {
    let (shape, own_path) = (&field.shape, || path.to_owned());
    // In these fields another form is an error.
    if matches!(field.role, FieldRole::Tenant | FieldRole::DeletedAt) {
        return Vec::new();
    }
    let has_ids = shape.any(&|it| matches!(it, Shape::Scalar(Scalar::ObjectId)));
    let value = match shape.scalar() {
        _ if has_ids && field.index_type().is_none() => Some(Node::test(own_path(), "$gte", "")),
        Some(Scalar::Single) if scans => {
            let differs = Term::call("$ne", [Term::path(path), Term::path(path).canonical(shape)]);
            Some(Node::test(own_path(), "$type", "double").and(Node::Expression(differs)))
        }
        Some(Scalar::DateText) if scans => own_spellings(field).map(|own| {
            Node::test(own_path(), "$type", "string")
                .and(Node::test(own_path(), "$regex", own).negated())
        }),
        _ => None,
    };
    let may_be_none = shape.is_optional() && path != "_id";
    value.into_iter().chain(may_be_none.then(|| Node::undefined(own_path()))).collect()
}

/// A pattern for the times that this field writes as text. It is asked how it ends one with each number
/// of digits in the fraction, since types differ in their padding and in the name of UTC.
fn own_spellings(field: &FieldInfo) -> Option<String> {
    const SECOND: &str = "2000-01-01T00:00:00";
    let ending = |digits: usize| {
        let fraction = if digits == 0 { String::new() } else { format!(".{}", "1".repeat(digits)) };
        let own = field.coerce(&*format!("{SECOND}{fraction}Z")).ok()?;
        let RawBson::String(own) = own else { return None };
        let padding_and_zone = own.strip_prefix(SECOND)?.strip_prefix(&fraction)?;
        let significant = digits.checked_sub(1).map(|first| format!(r"\.\d{{{first}}}[1-9]"));
        Some(
            significant.unwrap_or_default()
                + &padding_and_zone.replace('.', r"\.").replace('+', r"\+"),
        )
    };
    let endings = Vec::from_iter((0..=9).filter_map(ending));
    (!endings.is_empty()).then(|| format!(r"T\d\d:\d\d:\d\d({})$", endings.join("|")))
}

//! What a rendered filter says about each path.

use std::{borrow::Cow, cmp::Ordering, sync::LazyLock};

use bson::{RawBson, RawBsonRef, RawDocument};

use crate::{query::guard, value::raw};

/// A path, an operator and its operand. An `$or` or an `$expr` is one test, under that path.
pub(crate) type Test<'a> = (Cow<'a, str>, &'a str, RawBsonRef<'a>);

/// The tests that must all hold.
pub(crate) fn tests(filter: &RawDocument) -> Vec<Test<'_>> {
    let mut found = Vec::new();
    for (path, value) in raw::entries(filter).flatten() {
        let operators = value.as_document().into_iter().flat_map(raw::entries).flatten();
        let mut operators = operators.filter(|(name, _)| name.starts_with('$')).peekable();
        match path {
            "$or" if let Some(path) = none_at(value) => found.push((path.into(), "$in", nones())),
            // Part of an `is_some()` since MongoDB 8.0. The server plans it as a test of that path.
            "$nor"
                if let Some(path) =
                    undefined_at(&Vec::from_iter(clauses(value).flat_map(tests))) =>
            {
                found.push((path.into(), "$ne", RawBsonRef::Undefined))
            }
            "$and" => found.extend(clauses(value).flat_map(tests)),
            _ if path.starts_with('$') || operators.peek().is_none() => {
                found.push((path.into(), "$eq", value));
            }
            _ => operators.for_each(|(operator, operand)| {
                found.push((path.into(), operator, operand));
                let element = operand.as_document().filter(|_| operator == "$elemMatch");
                let fields = element.into_iter().flat_map(tests);
                found.extend(fields.map(|it| (format!("{path}.{}", it.0).into(), it.1, it.2)));
            }),
        }
    }
    found
}

/// The path, if these are the alternatives of an `is_none()`. An index serves them as two values.
fn none_at(alternatives: RawBsonRef<'_>) -> Option<&str> {
    match &Vec::from_iter(clauses(alternatives).map(tests))[..] {
        [null, undefined] => undefined_at(undefined)
            .filter(|path| matches!(&null[..], [(own, "$eq", RawBsonRef::Null)] if own == path)),
        _ => None,
    }
}

/// The path, if all that these tests ask is that it holds `undefined`.
fn undefined_at<'a>(tests: &[Test<'a>]) -> Option<&'a str> {
    match tests {
        [(Cow::Borrowed(path), "$type", RawBsonRef::String("undefined"))] => Some(path),
        _ => None,
    }
}

fn nones() -> RawBsonRef<'static> {
    static BOTH: LazyLock<RawBson> =
        LazyLock::new(|| raw::array([RawBson::Null, RawBson::Undefined]));
    BOTH.as_raw_bson_ref()
}

fn clauses(list: RawBsonRef<'_>) -> impl Iterator<Item = &RawDocument> {
    list.as_array()
        .into_iter()
        .flat_map(raw::elements)
        .flatten()
        .filter_map(RawBsonRef::as_document)
}

pub(crate) fn is_same(a: &Test<'_>, b: &Test<'_>) -> bool {
    (&a.0, a.1) == (&b.0, b.1) && raw::same(a.2, b.2)
}

/// The conditions of one filter.
pub(crate) struct Conditions<'a> {
    required: Vec<Test<'a>>,
    /// The paths that an `$or` or a `$nor` tests.
    pub(crate) branches: Vec<Cow<'a, str>>,
    /// The paths that an expression compares in a way that an index can serve.
    pub(crate) compared: Vec<&'a str>,
}

impl<'a> Conditions<'a> {
    pub(crate) fn of(filter: &'a RawDocument) -> Self {
        let (mut logic, required): (Vec<_>, _) =
            tests(filter).into_iter().partition(|(path, ..)| path.starts_with('$'));
        let (mut branches, mut compared) = (Vec::new(), Vec::new());
        while let Some((path, _, operand)) = logic.pop() {
            match &*path {
                "$or" | "$nor" => logic.extend(clauses(operand).flat_map(tests)),
                "$expr" => compared.extend(compared_paths(operand)),
                // The first field of every text index.
                "$text" => compared.push("_fts"),
                _ if path.starts_with('$') || branches.contains(&path) => {}
                _ => branches.push(path),
            }
        }
        Self { required, branches, compared }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        let tested = self.required.iter().map(|test| &test.0).chain(&self.branches);
        tested.map(|path| &**path).chain(self.compared.iter().copied())
    }

    pub(crate) fn mention(&self, path: &str) -> bool {
        self.paths().any(|tested| tested == path)
    }

    /// How many values the path can have, if the filter lists them.
    pub(crate) fn values(&self, path: &str) -> Option<usize> {
        let tests = self.required.iter().filter(|test| test.0 == path);
        tests.filter_map(|test| Some(listed(test)?.len())).min()
    }

    /// Whether every match passes the test too, as far as that is plain to see.
    pub(crate) fn imply(&self, wanted: &Test<'_>) -> bool {
        let passes = |value: RawBsonRef<'_>| match (wanted.1, listed(wanted)) {
            (_, Some(allowed)) => allowed.into_iter().any(|allowed| raw::same(value, allowed)),
            ("$exists", _) => value.as_null().is_none(),
            (operator, _) => match raw::order(&value.into(), &wanted.2.into()) {
                Some(Ordering::Less) => matches!(operator, "$lt" | "$lte"),
                Some(Ordering::Equal) => matches!(operator, "$lte" | "$gte"),
                Some(Ordering::Greater) => matches!(operator, "$gt" | "$gte"),
                None => false,
            },
        };
        let implies = |own: &Test<'_>| match (own.1, wanted.1) {
            _ if is_same(own, wanted) => true,
            ("$gt" | "$gte", "$gt" | "$gte" | "$exists")
            | ("$lt" | "$lte", "$lt" | "$lte" | "$exists") => passes(own.2),
            _ => listed(own).is_some_and(|values| values.into_iter().all(passes)),
        };
        self.required.iter().filter(|own| own.0 == wanted.0).any(implies)
    }
}

/// The values that an equality or an `$in` allows, if each is one key of an index.
fn listed<'a>((_, operator, operand): &Test<'a>) -> Option<Vec<RawBsonRef<'a>>> {
    let values = match *operator {
        "$eq" => vec![*operand],
        "$in" => raw::elements(operand.as_array()?).flatten().collect(),
        _ => return None,
    };
    let is_key = |value: &RawBsonRef<'_>| value.as_regex().is_none() && value.as_array().is_none();
    values.iter().all(is_key).then_some(values)
}

/// The paths that an expression compares with a constant.
fn compared_paths(expression: RawBsonRef<'_>) -> Vec<&str> {
    match guard::call(expression) {
        Some(("$and" | "$or", tests)) => tests.into_iter().flat_map(compared_paths).collect(),
        Some(("$eq" | "$gt" | "$gte" | "$lt" | "$lte", operands)) => {
            let paths = operands.into_iter().filter_map(|it| it.as_str()?.strip_prefix('$'));
            Some(Vec::from_iter(paths)).filter(|paths| paths.len() == 1).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// A stored collation spells out the options that a declared one leaves at their defaults.
pub(crate) fn same_collation(stored: Option<&RawDocument>, declared: Option<&RawDocument>) -> bool {
    let (Some(stored), Some(declared)) = (stored, declared) else {
        return stored.is_none() && declared.is_none();
    };
    let has = |(name, value)| stored.get(name).is_ok_and(|stored| stored == Some(value));
    let locale = declared.get_str("locale").unwrap_or_default();
    let language = locale.split(['_', '@']).next();
    let defaults: [(_, RawBsonRef<'_>); 4] = [
        ("caseLevel", false.into()),
        ("caseFirst", if matches!(language, Some("da" | "mt")) { "upper" } else { "off" }.into()),
        ("alternate", if language == Some("th") { "shifted" } else { "non-ignorable" }.into()),
        ("backwards", locale.starts_with("fr_CA").into()),
    ];
    let is_kept = |(name, default)| {
        raw::field_of(declared.into(), name).is_some()
            || raw::field_of(stored.into(), name).is_none_or(|it| it == default)
    };
    raw::entries(declared).flatten().all(has) && defaults.into_iter().all(is_kept)
}

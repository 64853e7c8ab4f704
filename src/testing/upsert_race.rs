//! Whether an upsert that loses a race gets the duplicate key error, or the server runs it again.

use std::collections::BTreeSet;

use atomdoc_core::backend::{Index, Query};
use bson::{RawBsonRef, RawDocument};

/// The error is reported unless the filter is an equality on exactly the index's paths.
pub(super) fn is_reported(query: &Query, index: &Index) -> bool {
    let keys: BTreeSet<_> = index.key.iter().flatten().map(|(path, _)| path.as_str()).collect();
    let mut paths = BTreeSet::new();
    !collect_equalities(&query.filter, &mut paths)
        || paths != keys
        || index.collation.is_some() && query.collation.is_none()
}

/// Says whether the filter has nothing but equalities.
fn collect_equalities<'a>(filter: &'a RawDocument, paths: &mut BTreeSet<&'a str>) -> bool {
    filter.iter().flatten().all(|(name, value)| match name.as_str() {
        "$comment" | "$alwaysTrue" => true,
        "$and" | "$or" => {
            let clauses = elements(value);
            (name.as_str() == "$and" || clauses.len() == 1)
                && clauses
                    .iter()
                    .filter_map(|it| it.as_document())
                    .all(|it| collect_equalities(it, paths))
        }
        path => {
            paths.insert(path);
            is_equality(value)
        }
    })
}

fn is_equality(condition: RawBsonRef<'_>) -> bool {
    let is_plain =
        |value| !matches!(value, RawBsonRef::Array(_) | RawBsonRef::RegularExpression(_));
    let Some(operators) = condition.as_document() else { return is_plain(condition) };
    operators.iter().flatten().all(|(name, operand)| match name.as_str() {
        "$eq" => is_plain(operand),
        "$in" | "$all" => matches!(elements(operand)[..], [only] if is_plain(only)),
        field => !field.starts_with('$'),
    })
}

fn elements(array: RawBsonRef<'_>) -> Vec<RawBsonRef<'_>> {
    array.as_array().into_iter().flatten().flatten().collect()
}

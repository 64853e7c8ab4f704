//! Which updates a backend may add up, because nothing could see the steps between them.

use std::collections::HashSet;

use bson::{RawBson, RawBsonRef, rawdoc};

use super::clauses;
use crate::{
    backend::{Description, Settings},
    query::{Edits, Operator},
    value::raw,
};

/// What reads a whole document, or fields that it does not name.
const READS_ANY: [&str; 5] =
    ["ROOT", "CURRENT", "where", "patternProperties", "additionalProperties"];

/// The fields of which the server may refuse one value and take the next.
#[derive(Default)]
pub(crate) enum Judged {
    /// Also where each change is watched.
    #[default]
    All,
    /// Has every word of the unique keys and the validator, which is more than their fields.
    Named(HashSet<String>),
}

impl Judged {
    pub(crate) fn of(stored: &Description) -> Self {
        let Settings { change_images, shard_key, .. } = &stored.settings;
        let unique = stored.indexes.iter().filter(|index| index.unique);
        let clauses = clauses(&stored.settings);
        let keys = unique.flat_map(|index| [Some(&index.key), index.partial.as_ref()]).flatten();
        let rules = clauses.iter().filter(|clause| !is_bound((*clause).into()));
        let mut words = HashSet::new();
        for document in keys.chain(shard_key).chain(rules).chain(&stored.lax_validator) {
            add_words(document.into(), &mut words);
        }
        let is_all = *change_images || READS_ANY.iter().any(|word| words.contains(*word));
        if is_all { Self::All } else { Self::Named(words) }
    }

    /// Whether the edits add whole numbers and at most set dates, all in fields that are not judged.
    pub(crate) fn lets_merge(&self, edits: &Edits) -> bool {
        let Self::Named(words) = self else { return false };
        let is_whole = |amount: &RawBson| matches!(amount, RawBson::Int32(_) | RawBson::Int64(_));
        edits.list.iter().all(|edit| {
            let way = edit.route.way();
            match &edit.operator {
                Operator::SetOnInsert(_) => return true,
                Operator::Add(amount) | Operator::Withdraw { amount, .. } if is_whole(amount) => {}
                Operator::Set(Some(RawBson::DateTime(_))) => {}
                _ => return false,
            }
            !way.steps.iter().any(|step| step.enters_array())
                && edit.path().split('.').next().is_some_and(|field| !words.contains(field))
        })
    }
}

/// Whether a clause only keeps numbers above or below constants. Steps of one sign between two values
/// that meet it meet it too.
fn is_bound(clause: RawBsonRef<'_>) -> bool {
    raw::fields_of(clause).all(|(path, tests)| match (path, tests) {
        ("$and", RawBsonRef::Array(parts)) => raw::elements(parts).flatten().all(is_bound),
        // A missing field stands for a default that is within the bound.
        ("$or", RawBsonRef::Array(_)) => match Vec::from_iter(raw::items_of(tests))[..] {
            [bound, missing] if let Some((path, _)) = only_field(bound) => {
                let absent = raw::single(path, &rawdoc! { "$exists": false });
                absent.is_ok_and(|it| missing.as_document() == Some(&it)) && is_bound(bound)
            }
            _ => false,
        },
        ("$nor", RawBsonRef::Array(parts)) => raw::elements(parts).flatten().all(|part| {
            only_field(part).and_then(|(_, test)| only_field(test)).is_some_and(excludes_zero)
        }),
        (_, RawBsonRef::Document(_)) if !path.starts_with('$') => {
            raw::fields_of(tests).all(|test| match test {
                ("$not", negated) => only_field(negated).is_some_and(excludes_zero),
                _ => is_comparison(test),
            })
        }
        _ => false,
    })
}

fn is_comparison((operator, bound): (&str, RawBsonRef<'_>)) -> bool {
    matches!(operator, "$gt" | "$gte" | "$lt" | "$lte") && raw::whole_number(bound).is_some()
}

/// A missing field meets a negated comparison, so the zero that `$inc` starts from must meet it too.
fn excludes_zero((operator, bound): (&str, RawBsonRef<'_>)) -> bool {
    let bound = raw::whole_number(bound);
    matches!(
        (operator, bound),
        ("$gt", Some(0..)) | ("$gte", Some(1..)) | ("$lt", Some(..=0)) | ("$lte", Some(..0))
    )
}

fn only_field(document: RawBsonRef<'_>) -> Option<(&str, RawBsonRef<'_>)> {
    let mut fields = raw::fields_of(document);
    fields.next().filter(|_| fields.next().is_none())
}

fn add_words(value: RawBsonRef<'_>, words: &mut HashSet<String>) {
    let mut add = |text: &str| {
        words.extend(text.split('.').map(|word| word.trim_start_matches('$').to_owned()));
    };
    match value {
        RawBsonRef::String(text) => add(text),
        RawBsonRef::Array(array) => {
            raw::elements(array).flatten().for_each(|it| add_words(it, words))
        }
        _ => {
            raw::fields_of(value).for_each(|(name, _)| add(name));
            raw::fields_of(value).for_each(|(_, it)| add_words(it, words));
        }
    }
}

#[cfg(test)]
mod tests {
    use bson::rawdoc;

    use super::is_bound;

    #[test]
    fn a_bound_that_a_missing_field_meets_must_allow_zero() {
        assert!(is_bound((&rawdoc! { "$nor": [{ "n": { "$lt": 0 } }] }).into()));
        assert!(is_bound((&rawdoc! { "n": { "$not": { "$gt": 5 } } }).into()));
        assert!(!is_bound((&rawdoc! { "$nor": [{ "n": { "$lt": 5 } }] }).into()));
        assert!(!is_bound((&rawdoc! { "n": { "$not": { "$gte": 0 } } }).into()));
    }
}

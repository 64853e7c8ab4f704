//! Finds the field whose text tells which other fields a document has.

use std::collections::HashMap;

use atomdoc::bson::RawBsonRef;
use heck::ToSnakeCase;
use indexmap::IndexSet;

use super::keys::{Column, Columns, MAX_FIELDS, is_data};
use crate::pull::{kind::Kind, types::entries};

const MAX_VARIANTS: usize = 32;

/// The last words of what people and libraries call a tag, such as Mongoose's `__t`.
const USUAL_NAMES: [&str; 6] = ["type", "kind", "t", "class", "cls", "discriminator"];

/// A field of another name needs so many documents of each variant, or the fit may be chance.
const EVIDENCE: usize = 5;

/// Documents, divided by the text of one field.
pub struct Split<'a> {
    pub key: &'a str,
    pub tags: IndexSet<&'a str>,
    /// The position in `tags` of each document's.
    pub variants: Vec<usize>,
}

pub fn find<'a>(columns: &Columns<'a>, documents: usize) -> Option<Split<'a>> {
    if columns.len() > MAX_FIELDS || columns.iter().any(|(key, column)| is_data(key, column)) {
        return None;
    }
    let features = features(columns, documents);
    let splits = columns.iter().filter_map(|(key, column)| split(key, column, documents));
    let scored = splits.filter_map(|split| Some((split.score(&features)?, split)));
    // `max_by_key` gives the last of a tie, and the first is wanted.
    scored.rev().max_by_key(|(score, _)| *score).map(|(_, split)| split)
}

fn split<'a>(key: &'a str, column: &Column<'a>, documents: usize) -> Option<Split<'a>> {
    let mut tags = IndexSet::new();
    let variants = column.values.iter().map(|value| Some(tags.insert_full(value.as_str()?).0));
    let variants = variants.collect::<Option<Vec<_>>>()?;
    // The derive names a constant after the tag.
    let can_be_tag = key != "_id" && key.is_ascii() && variants.len() == documents;
    (can_be_tag && (2..=MAX_VARIANTS).contains(&tags.len())).then_some(Split {
        key,
        tags,
        variants,
    })
}

/// The rows of each feature that only some documents have. A feature is a key with a value of one
/// family, or a key inside an embedded document.
fn features(columns: &Columns<'_>, documents: usize) -> Vec<Vec<usize>> {
    let mut features = HashMap::<_, Vec<usize>>::new();
    for (key, column) in columns {
        for (value, row) in column.values.iter().zip(&column.rows) {
            let family = Some(Kind::of(*value).family()).filter(|it| it.is_value());
            let inner = RawBsonRef::as_document(*value).into_iter().flat_map(entries);
            for inner in inner.map(|(key, _)| Some(key)).chain(family.map(|_| None)) {
                features.entry((*key, family, inner)).or_default().push(*row);
            }
        }
    }
    features.into_values().filter(|rows| rows.len() < documents).collect()
}

impl Split<'_> {
    fn counts(&self, rows: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut counts = vec![0; self.tags.len()];
        rows.for_each(|row| counts[self.variants[row]] += 1);
        counts
    }

    /// How good a tag it is, if it is one.
    fn score(&self, features: &[Vec<usize>]) -> Option<(bool, usize)> {
        let sizes = self.counts(0..self.variants.len());
        // The features that each variant has always or never.
        let decided = features.iter().map(|rows| self.counts(rows.iter().copied()));
        let decided = Vec::from_iter(decided.filter(|counts| {
            counts.iter().zip(&sizes).all(|(count, size)| *count == 0 || count == size)
        }));
        let words = self.key.to_snake_case();
        let is_usual = words.rsplit('_').next().is_some_and(|last| USUAL_NAMES.contains(&last));
        // A status only gains fields as it advances. A tag has two fields that never occur together.
        let exclude = |a: &Vec<usize>, b: &Vec<usize>| a.iter().zip(b).all(|(a, b)| a * b == 0);
        let is_evident = || {
            let patterns = IndexSet::<_>::from_iter(&decided);
            sizes.iter().all(|size| *size >= EVIDENCE)
                && patterns.iter().any(|a| patterns.iter().any(|b| exclude(a, b)))
        };
        (!decided.is_empty() && (is_usual || is_evident())).then_some((is_usual, decided.len()))
    }
}

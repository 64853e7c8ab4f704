//! Tells the keys that name fields from those that are data, as a map's are.

use std::{cmp::Reverse, collections::HashSet};

use atomdoc::bson::{RawBsonRef, RawDocument};
use indexmap::IndexMap;

use super::Site;
use crate::pull::{
    kind::families,
    types::{can_be_named, entries, is_ours},
};

/// A wider struct is slow to compile.
pub const MAX_FIELDS: usize = 200;

/// So many rare keys make a map, if their values are alike.
const MANY: usize = 12;

/// The values under one key, and which document has each.
#[derive(Default)]
pub struct Column<'a> {
    pub values: Vec<RawBsonRef<'a>>,
    pub rows: Vec<usize>,
}

/// In the order in which their keys first appear.
pub type Columns<'a> = IndexMap<&'a str, Column<'a>>;

pub fn columns<'a>(documents: &[&'a RawDocument]) -> Columns<'a> {
    let mut columns = Columns::new();
    for (row, document) in documents.iter().enumerate() {
        for (key, value) in entries(document).filter(|(key, _)| !is_ours(key)) {
            let column = columns.entry(key).or_default();
            column.values.push(value);
            column.rows.push(row);
        }
    }
    columns
}

/// Whether no field could have the key, or it is a number, a date or an id.
pub fn is_data(key: &str, column: &Column<'_>) -> bool {
    let is_id = key.len() >= 16 && key.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    let digits = key.bytes().take_while(u8::is_ascii_digit).count();
    let is_number = digits >= 4 || digits > 0 && !key.contains(char::is_alphabetic);
    let is_repeated = column.rows.array_windows().any(|[row, next]| row == next);
    !can_be_named(key) || is_id || is_number || is_repeated
}

/// Takes out the values that belong in a map.
pub fn take_map<'a>(
    columns: &mut Columns<'a>,
    documents: usize,
    site: Site<'_>,
    guesses: &mut Vec<String>,
) -> Vec<RawBsonRef<'a>> {
    let is_free = |key: &str| {
        !(site.hints.fields.contains_key(key) && can_be_named(key)
            || site.depth == 0 && key == "_id")
    };
    let mut values = Vec::new();
    let mut take =
        |columns: &mut Columns<'a>, why: &str, wanted: &dyn Fn(&str, &Column<'_>) -> bool| {
            let before = values.len();
            let taken = columns.extract_if(.., |key, column| is_free(key) && wanted(key, column));
            values.extend(taken.flat_map(|(_, column)| column.values));
            guesses.extend((values.len() > before).then(|| format!("A map takes {why}.")));
        };
    take(columns, "the keys that are numbers, dates or ids, or that no field can have", &is_data);

    let is_rare = |column: &Column<'_>| column.rows.len() * 4 <= documents;
    let rare = Vec::from_iter(columns.values().filter(|column| is_rare(column)));
    let kinds = families(rare.iter().flat_map(|column| &column.values));
    let are_alike = rare.len() >= MANY && rare.len() * 3 >= columns.len() * 2 && kinds.len() <= 1;
    if are_alike || rare.len() > MAX_FIELDS {
        // An embedded map also takes common keys with like values. At the top, those stay fields.
        take(columns, "the keys that vary from one document to the next", &|_, column| {
            is_rare(column) || site.depth > 0 && families(&column.values).is_subset(&kinds)
        });
    }

    let mut by_use = Vec::from_iter(columns.iter().map(|(key, column)| (*key, column.rows.len())));
    by_use.sort_by_key(|(_, count)| Reverse(*count));
    let excess = HashSet::<_>::from_iter(by_use.iter().skip(MAX_FIELDS).map(|(key, _)| *key));
    take(columns, &format!("all but the {MAX_FIELDS} commonest keys"), &|key, _| {
        excess.contains(key)
    });
    values
}

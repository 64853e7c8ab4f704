//! Infers a struct, an enum or a map from documents.

use std::collections::BTreeSet;

use atomdoc::bson::{RawBsonRef, RawDocument};

use super::{
    Site,
    keys::{self, Column, Columns},
    tags::{self, Split},
    value,
};
use crate::pull::{
    kind::{Kind, families},
    types::{ANY, Field, Form, Record, Tag, Variant, entries},
};

/// Documents, by their keys.
struct Table<'a> {
    columns: Columns<'a>,
    rows: usize,
    split: Option<Split<'a>>,
    /// The values of the keys that name no field.
    rest: Vec<RawBsonRef<'a>>,
}

pub fn infer(documents: &[&RawDocument], site: Site<'_>, guesses: &mut Vec<String>) -> Record {
    Table::of(documents, site, guesses).into_record(site)
}

/// Unlike a model, an embedded document can be a map and nothing else.
pub fn infer_embedded(
    documents: &[&RawDocument],
    site: Site<'_>,
    guesses: &mut Vec<String>,
) -> Form {
    let table = Table::of(documents, site, guesses);
    match table.columns.is_empty() && table.split.is_none() {
        true => Form::Map(value(&table.rest, site.inside(None), guesses).into()),
        false => Form::Record(table.into_record(site)),
    }
}

impl<'a> Table<'a> {
    fn of(documents: &[&'a RawDocument], site: Site<'a>, guesses: &mut Vec<String>) -> Self {
        let (mut columns, rows) = (keys::columns(documents), documents.len());
        let split = tags::find(&columns, rows).filter(|_| !site.hints.needs_struct);
        // A number that no document has as a key is a position in an array.
        for key in site.hints.fields.keys().filter(|key| key.parse::<u32>().is_err()) {
            columns.entry(key).or_default();
        }
        if site.depth == 0 && (rows == 0 && !site.hints.is_series || columns.contains_key("_id")) {
            let id = columns.shift_remove("_id").unwrap_or_default();
            columns.shift_insert(0, "_id", id);
        }
        let rest = match &split {
            Some(Split { key, .. }) => {
                guesses.push(format!("{key:?} is a tag, and has only the values that were seen."));
                columns.shift_remove(key);
                Vec::new()
            }
            None => keys::take_map(&mut columns, rows, site, guesses),
        };
        Self { columns, rows, split, rest }
    }

    fn into_record(self, site: Site<'_>) -> Record {
        let inner = if self.split.is_some() { site.buffered() } else { site };
        let mut fields = Vec::new();
        for (key, column) in &self.columns {
            for variants in self.sharing(key, column, site) {
                let has = |row: &usize| variants.contains(&self.variant_of(*row));
                let values = column.values.iter().zip(&column.rows).filter(|(_, row)| has(row));
                let values = Vec::from_iter(values.map(|(value, _)| *value));
                let is_always = values.len() == (0..self.rows).filter(has).count();
                fields.push(Field { variants, ..field(key, &values, is_always, inner) });
            }
        }
        let rest =
            (!self.rest.is_empty()).then(|| typed("", &self.rest, site.inside(None).buffered()));
        let tag = self.split.map(|Split { key, tags, .. }| {
            let variant = |tag: &str| Variant { stored: tag.into(), name: String::new() };
            Tag {
                stored: key.into(),
                constant: None,
                variants: tags.into_iter().map(variant).collect(),
            }
        });
        Record { name: String::new(), tag, fields, rest: rest.map(Box::new) }
    }

    fn variant_of(&self, row: usize) -> usize {
        self.split.as_ref().map_or(0, |split| split.variants[row])
    }

    /// The variants that have a key: in one group if they share a field, or else each on its own.
    fn sharing(&self, key: &str, column: &Column<'_>, site: Site<'_>) -> Vec<Vec<usize>> {
        let Some(split) = &self.split else { return vec![vec![0]] };
        let mut values = vec![Vec::new(); split.tags.len()];
        for (value, row) in column.values.iter().zip(&column.rows) {
            values[split.variants[*row]].push(*value);
        }
        let having = Vec::from_iter((0..values.len()).filter(|at| !values[*at].is_empty()));
        let hints = site.hints.fields.get(key);
        let is_id = site.depth == 0 && key == "_id";
        if is_id || having.is_empty() || hints.is_some_and(|it| it.is_in_every_variant) {
            return vec![(0..values.len()).collect()];
        }
        let outlines = values.iter().map(|values| (families(values), inner_keys(values)));
        let outlines = BTreeSet::from_iter(outlines.filter(|(kinds, _)| !kinds.is_empty()));
        match hints.is_some() || outlines.len() <= 1 {
            true => vec![having],
            false => having.into_iter().map(|at| vec![at]).collect(),
        }
    }
}

fn inner_keys<'a>(values: &[RawBsonRef<'a>]) -> BTreeSet<&'a str> {
    values.iter().filter_map(|it| it.as_document()).flat_map(entries).map(|(key, _)| key).collect()
}

fn typed(key: &str, values: &[RawBsonRef<'_>], site: Site<'_>) -> Field {
    let mut guesses = Vec::new();
    let ty = value(values, site, &mut guesses);
    let (name, constant) = Default::default();
    Field { stored: key.into(), name, constant, variants: vec![0], ty, guesses }
}

fn field(key: &str, values: &[RawBsonRef<'_>], is_always: bool, parent: Site<'_>) -> Field {
    let site = parent.inside(Some(key));
    let (hints, mut field) = (site.hints, typed(key, values, site));
    let (ty, is_id) = (&mut field.ty, parent.depth == 0 && key == "_id");
    if is_id && values.is_empty() {
        ty.form = Form::Leaf("ObjectId");
    }
    if !is_always || hints.is_option || values.is_empty() && !hints.is_required && !is_id {
        ty.kinds.insert(Kind::Missing);
        ty.is_option = true;
    }
    // Beneath an optional parent or in a list, no type would help.
    let is_key = hints.is_required && !hints.is_option && hints.fields.is_empty();
    if ty.is_option && is_key && parent.depth == 0 && !is_id {
        (ty.is_option, ty.form) = (false, Form::Leaf(ANY));
        field.guesses = vec![
            "Some documents have no value, and the unique index takes that for one more value. An \
             `Option` would declare an index that leaves them out, and the plan would replace it."
                .into(),
        ];
    }
    field
}

//! A stored index, taken apart into what a model would say about it.

use atomdoc::{
    backend::{Description, Index},
    bson::{RawBsonRef, RawDocument},
};

use super::types::entries;

/// Why something cannot be declared.
pub type Reason = &'static str;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ascending,
    Descending,
    Hashed,
    Wildcard,
    Geo,
    /// With its weight.
    Text(i64),
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub path: &'a str,
    pub kind: Kind,
}

/// One condition of a partial index.
#[derive(Clone, Copy)]
pub struct Test<'a> {
    pub path: &'a str,
    pub operator: &'a str,
    pub operand: RawBsonRef<'a>,
}

/// The indexes that a model has to declare: all but the one on `_id`.
pub fn secondary(description: &Description) -> impl Iterator<Item = &Index> {
    description.indexes.iter().filter(|index| {
        let parts = parts(&index.key, &index.options);
        !matches!(parts.as_deref(), Ok([only]) if only.path == "_id" && only.is_ordered())
    })
}

/// The fields of a key. A text index has its own in the `weights` of its options.
pub fn parts<'a>(key: &'a RawDocument, options: &'a RawDocument) -> Result<Vec<Part<'a>>, Reason> {
    let mut parts = Vec::new();
    for (path, value) in entries(key).filter(|(path, _)| *path != "_ftsx") {
        let (path, kind) = match (value.as_str(), path.strip_suffix(".$**")) {
            (Some("text"), _) => {
                let weights = options.get_document("weights").into_iter().flat_map(entries);
                let kind = |weight| Kind::Text(number(weight).unwrap_or(1.0) as i64);
                parts.extend(weights.map(|(path, weight)| Part { path, kind: kind(weight) }));
                continue;
            }
            (Some("hashed"), _) => (path, Kind::Hashed),
            (Some("2dsphere"), _) => (path, Kind::Geo),
            (Some(_), _) => return Err("no model has an index of this kind"),
            (None, Some(parent)) if number(value) > Some(0.0) => (parent, Kind::Wildcard),
            (None, _) if number(value).is_some_and(|it| it < 0.0) => (path, Kind::Descending),
            (None, _) => (path, Kind::Ascending),
        };
        parts.push(Part { path, kind });
    }
    match parts.is_empty() || parts.iter().any(|part| part.path.contains("$**")) {
        true => Err("no model has such a wildcard"),
        false => Ok(parts),
    }
}

/// The conditions that must all hold for a document to be in the index.
pub fn tests(index: &Index) -> Vec<Test<'_>> {
    index.partial.iter().flat_map(|filter| tests_of(filter)).collect()
}

fn tests_of(filter: &RawDocument) -> Vec<Test<'_>> {
    let each = entries(filter).flat_map(|(path, operand)| match operand {
        RawBsonRef::Array(all) if path == "$and" => all
            .into_iter()
            .flatten()
            .filter_map(RawBsonRef::as_document)
            .flat_map(tests_of)
            .collect(),
        RawBsonRef::Document(all) if entries(all).any(|(key, _)| key.starts_with('$')) => {
            entries(all).map(|(operator, operand)| Test { path, operator, operand }).collect()
        }
        _ => vec![Test { path, operator: "$eq", operand }],
    });
    each.collect()
}

pub fn number(value: RawBsonRef<'_>) -> Option<f64> {
    value.as_f64().or(value.as_i32().map(f64::from)).or(value.as_i64().map(|it| it as f64))
}

impl Part<'_> {
    pub fn is_ordered(&self) -> bool {
        matches!(self.kind, Kind::Ascending | Kind::Descending)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text(_))
    }

    /// Whether `search` or `near` reads it.
    pub fn is_searched(&self) -> bool {
        self.is_text() || self.kind == Kind::Geo
    }
}

impl<'a> Test<'a> {
    /// The text that the field must equal, if that is the test.
    pub fn text(&self) -> Option<&'a str> {
        self.operand.as_str().filter(|_| self.operator == "$eq")
    }

    /// Whether it only leaves out the documents that have no value.
    pub fn is_of_presence(&self) -> bool {
        self.operator == "$type" || self.operator == "$exists"
    }
}

use std::cmp::Ordering;

use atomdoc_core::{Error, Result};

use super::key_pattern::{KeyField, KeyPattern};
use crate::values::{Collation, Doc, Key, Number, Value, compare, path};

/// The order of a find or a `$sort` stage.
#[derive(Clone)]
pub struct Sort(KeyPattern);

impl Sort {
    pub fn parse(spec: Doc<'_>, collation: &Collation) -> Result<Self> {
        let mut fields: Vec<KeyField> = Vec::new();
        for (path, direction) in spec.fields() {
            if path == "$natural" {
                return Err(Error::unsupported(path));
            }
            let descending =
                match (direction.as_number().map(Number::saturated), direction.as_doc()) {
                    (Some(1), _) => false,
                    (Some(-1), _) => true,
                    (Some(_), _) => {
                        return Err(Error::server(15975, "a sort direction is 1 or -1"));
                    }
                    (_, Some(meta)) if meta.get("$meta").is_some() => {
                        return Err(Error::unsupported("$meta"));
                    }
                    (_, Some(_)) => {
                        return Err(Error::server(17312, "a sort direction is a number"));
                    }
                    _ => return Err(Error::server(15974, "a sort direction is a number")),
                };
            path::check(path)?;
            if fields.len() == KeyPattern::MAX_FIELDS {
                return Err(Error::server(13103, "a sort has at most 32 keys"));
            }
            if fields.iter().any(|field| *field.path == *path.as_bytes()) {
                return Err(Error::server(7472500, format!("`{path}` is in the sort twice")));
            }
            fields.push(KeyField { path: path.as_bytes().into(), descending });
        }
        Ok(Self(KeyPattern { fields, collation: collation.clone() }))
    }

    pub fn pattern(&self) -> &KeyPattern {
        &self.0
    }

    /// Bytes that order as the documents do. An array counts by its first element in this order.
    pub fn key(&self, document: Doc<'_>) -> Result<Key> {
        match self.0.keys(document, false) {
            Ok(found) => Ok(found.keys.into_iter().next().unwrap_or_default()),
            Err(error) if error.code() == Some(171) => {
                Err(Error::server(2, "cannot sort with keys that are parallel arrays"))
            }
            Err(error) => Err(error),
        }
    }
}

/// The order of the elements of an array, by themselves or by their fields. It enters no array.
#[derive(Clone)]
pub struct PatternSort(KeyPattern);

impl PatternSort {
    /// Takes 1, -1, or a document of paths with those.
    pub fn parse(spec: Value<'_>, collation: &Collation) -> Option<Self> {
        let field = |path: &[u8], direction: Value<'_>| match direction.as_number()?.to_f64() {
            1.0 => Some(KeyField { path: path.into(), descending: false }),
            -1.0 => Some(KeyField { path: path.into(), descending: true }),
            _ => None,
        };
        let fields = match spec.as_doc() {
            None => vec![field(b"", spec)?],
            Some(spec) if spec.is_empty() => return None,
            Some(spec) if spec.iter().any(|(path, _)| path::parts(path).any(<[u8]>::is_empty)) => {
                return None;
            }
            Some(spec) => spec.iter().map(|(path, way)| field(path, way)).collect::<Option<_>>()?,
        };
        Some(Self(KeyPattern { fields, collation: collation.clone() }))
    }

    pub fn compare(&self, left: Value<'_>, right: Value<'_>) -> Ordering {
        let mut orders = self.0.fields.iter().map(|field| {
            let (left, right) = (within(left, &field.path), within(right, &field.path));
            let order = compare(left, right, &self.0.collation);
            if field.descending { order.reverse() } else { order }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

fn within<'a>(element: Value<'a>, path: &[u8]) -> Value<'a> {
    if path.is_empty() {
        return element;
    }
    element.as_doc().and_then(|document| path::value_at(document, path)).unwrap_or(Value::NULL)
}

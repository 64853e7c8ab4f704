use atomdoc_core::{Error, Result};

use super::key_pattern::{KeyField, KeyPattern};
use crate::values::{Collation, Doc, Key, Number, path};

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
            let descending = match (direction.as_number().map(Number::coerced), direction.as_doc())
            {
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

    /// Ascending by a path, which is not checked.
    pub fn by(path: &[u8], collation: &Collation) -> Self {
        let fields = vec![KeyField { path: path.into(), descending: false }];
        Self(KeyPattern { fields, collation: collation.clone() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.fields.iter().map(|field| &*field.path)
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

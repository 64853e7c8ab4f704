use std::sync::Arc;

use atomdoc_core::{Error, Result};

use super::{
    Lead,
    key_pattern::{KeyField, KeyPattern},
};
use crate::{
    expression::Context,
    values::{Collation, Doc, Key, Number, OwnedValue, path},
};

/// A path that no document and no index has, so that all documents tie on it.
const NOWHERE: &[u8] = b"\0";

/// The order of a find or a `$sort` stage.
#[derive(Clone)]
pub struct Sort {
    pattern: KeyPattern,
    /// A score or a distance, and how many of the paths come before it.
    measure: Option<(usize, Arc<Lead>)>,
    /// For `$natural`: whether the newest document comes first.
    pub natural: Option<bool>,
}

impl Sort {
    /// The sort of a find, which can also be `$natural`.
    pub fn parse_query(spec: Doc<'_>, context: &Context) -> Result<Self> {
        let Some(direction) = spec.get("$natural") else { return Self::parse(spec, context) };
        match direction.as_number().map(Number::coerced) {
            Some(sign @ (1 | -1)) if spec.iter().count() == 1 => {
                Ok(Self { natural: Some(sign < 0), ..Self::parse(Doc::EMPTY, context)? })
            }
            _ => Err(Error::server(2, "`$natural` stands alone in a sort, with 1 or -1")),
        }
    }

    pub fn parse(spec: Doc<'_>, context: &Context) -> Result<Self> {
        let (mut fields, mut measure): (Vec<KeyField>, _) = (Vec::new(), None);
        for (path, direction) in spec.fields() {
            if fields.len() == KeyPattern::MAX_FIELDS {
                return Err(Error::server(13103, "a sort has at most 32 keys"));
            }
            let descending = match (direction.as_number().map(Number::coerced), direction.as_doc())
            {
                (Some(1), _) => false,
                (Some(-1), _) => true,
                (Some(_), _) => {
                    return Err(Error::server(15975, "a sort direction is 1 or -1"));
                }
                (_, Some(meta)) if let Some(name) = meta.get("$meta") => {
                    match name.as_str() {
                        _ if meta.iter().count() > 1 => {
                            return Err(Error::server(9, "`$meta` stands alone in a direction"));
                        }
                        // This does not shuffle. Only `$sample` gives documents such a value, and
                        // it has shuffled them already.
                        Some("randVal") => {
                            fields.push(KeyField { path: NOWHERE.into(), descending: true })
                        }
                        Some(
                            "textScore" | "geoNearDistance" | "score" | "searchScore"
                            | "vectorSearchScore",
                        ) => {
                            measure.get_or_insert((fields.len(), context.meta(name)?));
                        }
                        _ => return Err(Error::server(31138, "a sort cannot go by this `$meta`")),
                    }
                    continue;
                }
                (_, Some(_)) => {
                    return Err(Error::server(17312, "a sort direction is a number"));
                }
                _ => return Err(Error::server(15974, "a sort direction is a number")),
            };
            path::check(path)?;
            if fields.iter().any(|field| *field.path == *path.as_bytes()) {
                return Err(Error::server(7472500, format!("`{path}` is in the sort twice")));
            }
            fields.push(KeyField { path: path.as_bytes().into(), descending });
        }
        Ok(Self { measure, ..Self::of(fields, &context.collation) })
    }

    pub fn pattern(&self) -> &KeyPattern {
        &self.pattern
    }

    /// Ascending by a path, which is not checked.
    pub fn by(path: &[u8], collation: &Collation) -> Self {
        let fields = vec![KeyField { path: path.into(), descending: false }];
        Self::of(fields, collation)
    }

    fn of(fields: Vec<KeyField>, collation: &Collation) -> Self {
        let pattern = KeyPattern { fields, collation: collation.clone() };
        Self { pattern, measure: None, natural: None }
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.pattern.fields.iter().map(|field| &*field.path)
    }

    /// Bytes that order as the documents do. An array counts by its first element in this order.
    pub fn key(&self, document: Doc<'_>) -> Result<Key> {
        if let Some((at, lead)) = &self.measure {
            let (before, after) = self.pattern.fields.split_at(*at);
            let key = |fields: &[KeyField]| {
                Self::of(fields.to_vec(), &self.pattern.collation).key(document)
            };
            let (mut start, measure) = (key(before)?, OwnedValue::from(lead.measure(document)?));
            start.push_directed(measure.view(), true, &Collation::SIMPLE);
            return Ok(start.then(&key(after)?));
        }
        match self.pattern.keys(document, false) {
            Ok(found) => Ok(found.keys.into_iter().next().unwrap_or_default()),
            Err(error) if error.code() == Some(171) => {
                Err(Error::server(2, "cannot sort with keys that are parallel arrays"))
            }
            Err(error) => Err(error),
        }
    }
}

//! What each kind of index has in its key and its options.

use bson::{RawBson, RawDocumentBuf};

use super::{IndexDeclaration, IndexPart};
use crate::{
    check::{HasWords, Path},
    error::{Error, Result},
    geo::filters::IsPlace,
    query::Field,
    value::raw,
};

/// A text index lets each document name its own language in some field. By default that is
/// `language`, where a value such as `en-US` would make the write fail.
pub(super) const LANGUAGE_FIELD: &str = "_atomdoc_language";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// With its direction.
    Ordered(i32),
    Hashed,
    Wildcard,
    /// With its weight.
    Text(i32),
    Geo,
}

impl IndexPart {
    pub fn hashed<D, V, M: Path>(field: Field<D, V, M>) -> Self {
        Self { route: field.route(), kind: Kind::Hashed }
    }

    pub fn wildcard<D, V, M: Path>(field: Field<D, V, M>) -> Self {
        Self { route: field.route(), kind: Kind::Wildcard }
    }

    pub fn text<D, V: HasWords<M>, M: Path>(field: Field<D, V, M>, weight: i32) -> Self {
        Self { route: field.route(), kind: Kind::Text(weight) }
    }

    pub fn geo<D, V: IsPlace<M>, M: Path>(field: Field<D, V, M>) -> Self {
        Self { route: field.route(), kind: Kind::Geo }
    }

    fn entry(&self) -> Result<(String, RawBson)> {
        let path = self.route.way().dotted()?.into_owned();
        Ok(match self.kind {
            Kind::Ordered(direction) => (path, direction.into()),
            Kind::Hashed => (path, "hashed".into()),
            Kind::Wildcard if path.is_empty() => ("$**".into(), 1.into()),
            Kind::Wildcard => (path + ".$**", 1.into()),
            Kind::Text(_) => (path, "text".into()),
            Kind::Geo => (path, "2dsphere".into()),
        })
    }

    /// Its part of the name that drivers give an index.
    pub(super) fn word(&self) -> Result<String> {
        self.entry().map(|(path, kind)| match kind {
            RawBson::String(kind) => format!("{path}_{kind}"),
            direction => format!("{path}_{}", direction.as_i32().unwrap_or(1)),
        })
    }

    /// As a server describes it, which has one entry for all the text.
    pub(crate) fn render_key(parts: &[Self]) -> Result<RawDocumentBuf> {
        let mut key = RawDocumentBuf::new();
        for part in parts {
            let (path, kind) = part.entry()?;
            if !matches!(part.kind, Kind::Text(_)) {
                raw::put(&mut key, &path, kind.as_raw_bson_ref())?;
            } else if raw::get(&key, "_fts")?.is_none() {
                raw::put(&mut key, "_fts", "text")?;
                raw::put(&mut key, "_ftsx", 1)?;
            }
        }
        Ok(key)
    }

    /// A search reads only its index, which has nothing for a field that is not stored.
    pub(super) fn check_sees_defaults(&self) -> Result<()> {
        let way = self.route.way();
        let has_content = |default: RawBson| match &default {
            RawBson::Null => false,
            RawBson::String(text) => !text.is_empty(),
            RawBson::Array(items) => !items.is_empty(),
            _ => true,
        };
        match matches!(self.kind, Kind::Text(_) | Kind::Geo)
            && way.default().is_some_and(has_content)
        {
            true => Err(Error::invalid(format!(
                "a search would miss the documents that read `{}` from its default; give it an empty \
                 default, or none",
                way.label()
            ))),
            false => Ok(()),
        }
    }
}

impl IndexDeclaration {
    pub(super) fn options(&self) -> Result<RawDocumentBuf> {
        let mut weights = Vec::new();
        for part in &self.parts {
            if let Kind::Text(weight) = part.kind {
                weights.push((part.entry()?.0, weight));
            }
        }
        weights.sort();
        let mut options = RawDocumentBuf::new();
        if !weights.is_empty() {
            let weights = raw::document(weights.iter().map(|(path, it)| (&**path, (*it).into())))?;
            raw::put(&mut options, "weights", &weights)?;
            raw::put(&mut options, "default_language", self.language)?;
            raw::put(&mut options, "language_override", LANGUAGE_FIELD)?;
        }
        if self.hidden {
            raw::put(&mut options, "hidden", true)?;
        }
        Ok(options)
    }
}

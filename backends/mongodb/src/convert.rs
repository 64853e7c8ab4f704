//! Raw BSON as the driver's own types, where that changes nothing. Each conversion gives `None`
//! otherwise, and the caller then sends a raw command, for the server to judge.

use bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf};
use mongodb::options::Collation;

/// The driver recurses over a `Document`; in a debug build that overflows from about 80 levels.
const MAX_DEPTH: usize = 48;

/// `None` if a key is repeated, which a `Document` would collapse, or if it is nested too deep.
pub fn document(raw: &RawDocument) -> Option<Document> {
    nested_document(raw, MAX_DEPTH)
}

pub fn documents(raw: &[RawDocumentBuf]) -> Option<Vec<Document>> {
    raw.iter().map(|raw| document(raw)).collect()
}

/// Converts an optional part. The outer `None` means that it is there and does not convert.
pub fn optional<T>(
    raw: &Option<RawDocumentBuf>,
    convert: fn(&RawDocument) -> Option<T>,
) -> Option<Option<T>> {
    raw.as_deref().map_or(Some(None), |raw| convert(raw).map(Some))
}

fn nested_document(raw: &RawDocument, levels: usize) -> Option<Document> {
    let levels = levels.checked_sub(1)?;
    let mut document = Document::new();
    for element in raw {
        let (key, raw) = element.ok()?;
        if document.insert(key.as_str(), value(raw, levels)?).is_some() {
            return None;
        }
    }
    Some(document)
}

fn value(raw: RawBsonRef<'_>, levels: usize) -> Option<Bson> {
    match raw {
        RawBsonRef::Document(raw) => nested_document(raw, levels).map(Bson::Document),
        RawBsonRef::Array(raw) => {
            let levels = levels.checked_sub(1)?;
            let items = raw.into_iter().map(|item| value(item.ok()?, levels));
            items.collect::<Option<_>>().map(Bson::Array)
        }
        RawBsonRef::JavaScriptCodeWithScope(_) => None,
        scalar => scalar.try_into().ok(),
    }
}

pub fn collation(raw: &RawDocument) -> Option<Collation> {
    let fields = document(raw)?;
    let mut collation = Collation::builder().locale(fields.get_str("locale").ok()?).build();
    for (name, value) in &fields {
        match name.as_str() {
            "locale" => {}
            "strength" => {
                collation.strength = Some(u32::try_from(value.as_i32()?).ok()?.try_into().ok()?);
            }
            "caseLevel" => collation.case_level = Some(value.as_bool()?),
            "caseFirst" => collation.case_first = Some(value.as_str()?.parse().ok()?),
            "numericOrdering" => collation.numeric_ordering = Some(value.as_bool()?),
            "alternate" => collation.alternate = Some(value.as_str()?.parse().ok()?),
            "maxVariable" => collation.max_variable = Some(value.as_str()?.parse().ok()?),
            "normalization" => collation.normalization = Some(value.as_bool()?),
            "backwards" => collation.backwards = Some(value.as_bool()?),
            _ => return None,
        }
    }
    Some(collation)
}

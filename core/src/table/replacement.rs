//! Whole documents that take the place of stored ones.

use bson::{RawBson, RawDocument, RawDocumentBuf, rawdoc};

use super::{Table, id_of, numbering::GivenNumbers};
use crate::{
    backend::Change,
    error::{Error, Result},
    model::ONCE_FIELD,
    query::{KeyKind, Node, Selection},
    shape::FieldRole,
    value::raw,
};

impl Table {
    /// A pipeline, because a plain replacement could keep neither the stored `_id` while it offers
    /// another for inserting, nor the ids that `once` recorded.
    pub(crate) fn replacement(
        &self,
        document: RawDocumentBuf,
        target: &mut Selection,
        upsert: bool,
        given: &mut GivenNumbers,
    ) -> Result<Change> {
        let may_insert_by_unique_key = upsert && target.key == Some(KeyKind::Unique);
        if may_insert_by_unique_key {
            check_has_key(&document, target)?;
        }
        let mut document = self.admit(document)?;
        if let Some(field) = self.schema.kept(FieldRole::UpdatedAt) {
            document = raw::with_field(&document, field.name, Some(self.now().into()))?;
        }
        if let (Some(field), None) = (self.schema.kept(FieldRole::Tenant), &self.tenant) {
            // Across tenants, a document may replace only one of its own tenant.
            self.query(target)?;
            let owner = raw::get(&document, field.name)?.map_or(RawBson::Null, Into::into);
            *target =
                Selection::new(target.clone().into_node().and(Node::equal(field.name, owner)));
        }
        let mut id = RawBson::from("$_id");
        if may_insert_by_unique_key {
            self.note_number_in(&document, given)?;
            id = rawdoc! { "$ifNull": [id, { "$literal": id_of(&document)? }] }.into();
        }
        let body = raw::with_field(&document, "_id", None)?;
        let once = raw::single(ONCE_FIELD, &*format!("${ONCE_FIELD}"))?;
        let merged = rawdoc! { "$mergeObjects": [{ "_id": id }, { "$literal": body }, once] };
        Ok(Change::Pipeline(vec![rawdoc! { "$replaceWith": merged }]))
    }
}

/// Refuses to upsert a document under a key that it does not have.
pub(crate) fn check_has_key(document: &RawDocument, key: &Selection) -> Result<()> {
    // A document without an `_id` takes the key's.
    let has_id = id_of(document).is_ok();
    for (path, value) in key.node.equalities().filter(|(path, _)| has_id || *path != "_id") {
        let stored = raw::get(document, path)?;
        let texts = stored.and_then(|stored| stored.as_str()).zip(value.as_str());
        let collates = key.collation.is_some()
            && texts.is_some_and(|(a, b)| a.to_lowercase() == b.to_lowercase());
        if stored != Some(value.as_raw_bson_ref()) && !collates {
            return Err(Error::invalid(format!(
                "the document's `{path}` differs from the key of the upsert"
            )));
        }
    }
    Ok(())
}

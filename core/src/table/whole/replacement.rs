//! Whole documents that take the place of stored ones.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};

use crate::{
    backend::Change,
    error::{Error, Result},
    query::{Selection, Term},
    shape::{FieldInfo, ONCE_FIELD},
    table::{Table, id_of, running::Guarded, statement::Reach},
    value::raw,
};

impl Table {
    /// A pipeline, because a plain replacement could keep neither the stored `_id` while it offers
    /// another for inserting, nor the ids that `once` recorded, nor `deleted_at`.
    pub(crate) fn render_replacement(
        &self,
        document: RawDocumentBuf,
        plan: &mut Guarded,
    ) -> Result<()> {
        let mut id = Term::path("_id");
        if plan.reach == Reach::OneOrNew {
            let by_id = plan.target.node.equalities().find(|(name, _)| *name == "_id");
            let new = match by_id {
                Some((_, id)) => id.clone(),
                None => {
                    self.check_has_key(&document, &plan.target).and_then(|()| id_of(&document))?
                }
            };
            plan.given =
                self.number_in(&raw::with_field(&document, "_id", Some(new.as_raw_bson_ref()))?);
            id = id.or(Term::literal(Ok(new)));
        }
        let (mut body, mut kept) =
            (raw::with_field(&document, "_id", None)?, RawDocumentBuf::new());
        for name in self.mark().map(|field| field.name).into_iter().chain([ONCE_FIELD]) {
            body = raw::with_field(&body, name, None)?;
            raw::put(&mut kept, name, &*format!("${name}"))?;
        }
        let merged = rawdoc! { "$mergeObjects": [{ "_id": id.bson? }, { "$literal": body }, kept] };
        plan.change = Some(Change::Pipeline(vec![rawdoc! { "$replaceWith": merged }]));
        Ok(())
    }

    /// Refuses to upsert a document under a key that it does not have.
    pub(super) fn check_has_key(&self, document: &RawDocument, key: &Selection) -> Result<()> {
        for (name, value) in key.node.equalities() {
            let own = raw::get(document, name)?;
            let texts = own.and_then(RawBsonRef::as_str).zip(value.as_str());
            let collates = key.collation.is_some()
                && texts.is_some_and(|(a, b)| a.to_lowercase() == b.to_lowercase());
            let is_same = |field: &FieldInfo| {
                field.fingerprint(own) == field.fingerprint(Some(value.as_raw_bson_ref()))
            };
            if own != Some(value.as_raw_bson_ref())
                && !collates
                && !self.schema.field(name).is_some_and(is_same)
            {
                return Err(Error::invalid(format!(
                    "the document's `{name}` differs from the key of the upsert"
                )));
            }
        }
        Ok(())
    }
}

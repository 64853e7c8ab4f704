//! Keeps a user's own pipeline stages within the tenant.

use bson::{Document, RawBsonRef, RawDocument, RawDocumentBuf};

use crate::{
    Error, Result,
    repository::Table,
    value::raw::{self, from_document},
};

impl Table {
    /// A user's own stage. Within a tenant, it may not read or write other documents.
    pub(crate) fn raw_stage(&self, stage: &Document) -> Result<RawDocumentBuf> {
        let stage = from_document(stage)?;
        if self.tenant.is_some() {
            check_stays_inside(&stage)?;
        }
        Ok(stage)
    }
}

fn check_stays_inside(stage: &RawDocument) -> Result<()> {
    for entry in raw::entries(stage) {
        match entry? {
            (name @ ("$lookup" | "$graphLookup" | "$unionWith" | "$out" | "$merge"), _) => {
                return Err(Error::invalid(format!(
                    "a raw `{name}` could reach another tenant's documents"
                )));
            }
            ("$facet", RawBsonRef::Document(facets)) => {
                let pipelines =
                    raw::entries(facets).flatten().filter_map(|(_, stages)| stages.as_array());
                let stages = pipelines.flat_map(raw::elements).flatten();
                stages.filter_map(RawBsonRef::as_document).try_for_each(check_stays_inside)?;
            }
            _ => {}
        }
    }
    Ok(())
}

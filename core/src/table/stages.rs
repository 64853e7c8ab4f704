//! Keeps pipeline stages within the scope.

use bson::{Document, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};

use super::Table;
use crate::{
    error::{Error, Result},
    query::{LARGEST_COUNT, Node, Selection, guard, stage},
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

    /// Starts a user's own pipeline from the documents in scope. A search has to stay the first
    /// stage, so the scope's condition joins its filter.
    pub(crate) fn confine_stages(
        &self,
        mut stages: Vec<RawDocumentBuf>,
    ) -> Result<Vec<RawDocumentBuf>> {
        let confined = |filter: Option<&RawDocument>| {
            let own = filter.map_or(Node::Everything, |it| Node::Raw(it.to_owned()));
            self.query(&Selection::new(own)).map(|query| query.filter)
        };
        let (first, used) = match stages.first().map(|stage| stage::parts(stage)) {
            Some(("$match", RawBsonRef::Document(filter))) => {
                (rawdoc! { "$match": confined(Some(filter))? }, 1)
            }
            Some(("$geoNear", RawBsonRef::Document(options))) => {
                let own = raw::get(options, "query")?.map(|it| {
                    it.as_document()
                        .ok_or_else(|| Error::invalid("the `query` of `$geoNear` is a document"))
                });
                let options =
                    raw::with_field(options, "query", Some((&confined(own.transpose()?)?).into()))?;
                (rawdoc! { "$geoNear": options }, 1)
            }
            _ => (rawdoc! { "$match": confined(None)? }, 0),
        };
        Ok([vec![first], self.guard_stages(stages.split_off(used), false)?].concat())
    }

    /// Keeps the expressions of each `$match` away from documents outside the scope, for stages
    /// that follow a scope's filter or a join with a scope. MongoDB moves a `$match` ahead
    /// and merges it with those, but never moves it past a `$limit`.
    pub(crate) fn guard_stages(
        &self,
        stages: Vec<RawDocumentBuf>,
        collated: bool,
    ) -> Result<Vec<RawDocumentBuf>> {
        let (mut guarded, mut are_stored) = (Vec::new(), true);
        for stage in stages {
            are_stored &= stage::selects(&stage);
            match stage::filter(&stage).filter(|filter| guard::can_fail(filter)) {
                Some(filter) if are_stored => {
                    let filter = self.guard(filter.to_owned(), collated)?;
                    guarded.push(rawdoc! { "$match": filter });
                }
                Some(filter) => {
                    guarded.extend(safe_part(filter)?.map(|safe| rawdoc! { "$match": safe }));
                    guarded.extend([rawdoc! { "$limit": LARGEST_COUNT }, stage]);
                }
                None => guarded.push(stage),
            }
        }
        Ok(guarded)
    }
}

/// The conditions that may still move ahead, to where an index serves them.
fn safe_part(filter: &RawDocument) -> Result<Option<RawDocumentBuf>> {
    let mut safe = RawDocumentBuf::new();
    for (path, test) in raw::entries(filter).flatten().filter(|(name, _)| !name.starts_with('$')) {
        raw::put(&mut safe, path, test)?;
    }
    Ok(Some(safe).filter(|safe| !safe.is_empty()))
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

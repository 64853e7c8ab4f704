//! Provokes failures that a server only sometimes gives, so that a test can show them.

use atomdoc_core::Result;

use super::{
    Collection,
    plan::{Scan, plan},
};
use crate::query::{Filter, Sort};

/// Evaluates the filter's expressions, whatever its other conditions say, on every document that
/// one of a server's plans could read. Gives the first failure.
pub fn provoke(collection: &Collection, filter: &Filter, sort: Option<&Sort>) -> Result<()> {
    if !filter.has_expression() {
        return Ok(());
    }
    let mut scans = plan(collection, filter.condition(), sort).into_vec();
    if !matches!(&scans[..], [scan] if scan.is_lookup()) {
        let indexes = collection.indexes.iter();
        scans.extend(indexes.filter_map(|index| Scan::new(index, filter.condition(), sort)));
    }
    let mut ids = Vec::new();
    for scan in &scans {
        ids.extend(scan.spans().flat_map(|(_, span)| scan.index.within(&span)));
    }
    if scans.is_empty() {
        ids.extend(collection.records.iter_from(&0).map(|(id, _)| *id));
    }
    let mut documents = ids.into_iter().filter_map(|id| collection.records.get_numbered(id));
    documents.try_for_each(|document| filter.evaluate_expressions(document.doc()))
}

//! What a server may do and usually does not, done on purpose so that a test can show it.

use atomdoc_core::Result;

use super::{
    Collection, RecordId,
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

/// A record's rank among unsorted matches. It is the finalizer of SplitMix64, so no two tie.
pub fn shuffled_rank(seed: u64, id: RecordId) -> u64 {
    let mut bits = id.wrapping_add(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

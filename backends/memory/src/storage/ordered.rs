//! Reads an index that serves a whole sort, and gives ties as a server's scan does: by the rest of
//! the key and then by record, both reversed in a backward scan.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, HashSet},
};

use atomdoc_core::Result;

use super::{
    Collection, RecordId,
    bounds::Span,
    index::Index,
    plan::{Scan, Serving},
};
use crate::{
    query::{Filter, Sort},
    values::{Key, Stored},
};

type Ids<'c> = Box<dyn Iterator<Item = RecordId> + 'c>;

pub struct Ordered<'c> {
    /// One run of records, or several that are each in the order of the sort.
    runs: Vec<Ids<'c>>,
    /// Whether a record can have several entries.
    has_arrays: bool,
}

impl<'c> Ordered<'c> {
    /// `None` unless the scans are of one index, which serves the sort.
    pub fn new(scans: &[Scan<'c>], filter: &Filter, sort: &Sort) -> Option<Self> {
        let index = scans.first()?.index;
        if !scans.iter().all(|scan| std::ptr::eq(scan.index, index)) {
            return None;
        }
        // The scans may be those of an `$or`, which read less than this one and in the same order.
        let whole = Scan::new(index, filter.condition(), Some(sort))?;
        let Serving { is_backward, merges } = whole.serving?;
        let runs = if merges {
            let mut spans = Vec::from_iter(whole.spans());
            spans.sort_by_key(|(prefix, _)| *prefix);
            let by_prefix = spans.chunk_by(|a, b| a.0 == b.0);
            let mut runs = Vec::from_iter(by_prefix.map(|spans| {
                read(index, spans.iter().map(|(_, span)| span.clone()).collect(), is_backward)
            }));
            if is_backward {
                runs.reverse();
            }
            runs
        } else {
            let spans = scans.iter().flat_map(Scan::spans).map(|(_, span)| span);
            vec![read(index, spans.collect(), is_backward)]
        };
        Some(Self { runs, has_arrays: index.arrays != 0 })
    }

    /// Visits the records until `visit` has enough.
    pub fn each(
        mut self,
        collection: &'c Collection,
        sort: &Sort,
        mut visit: impl FnMut(RecordId, &'c Stored) -> Result<bool>,
    ) -> Result<()> {
        let (count, mut seen) = (self.runs.len(), HashSet::new());
        let mut advance = |run: usize| -> Result<Option<Head<'c>>> {
            let next = self.runs[run].find(|id| !self.has_arrays || seen.insert(*id));
            let record = next.and_then(|id| Some((id, collection.records.get_numbered(id)?)));
            let Some((id, document)) = record else { return Ok(None) };
            let key = if count > 1 { sort.key(document.doc())? } else { Key::default() };
            Ok(Some(Head { key, run, id, document }))
        };
        // A server merges with a binary heap too. With the same pushes and pops, ties come out in
        // the same order, as the behaviour test `ties_agree_with_memory` checks.
        let mut heads = BinaryHeap::new();
        for run in 0..count {
            advance(run)?.into_iter().for_each(|head| heads.push(head));
        }
        while let Some(Head { run, id, document, .. }) = heads.pop() {
            if visit(id, document)? {
                break;
            }
            advance(run)?.into_iter().for_each(|head| heads.push(head));
        }
        Ok(())
    }
}

/// The records of the spans, which may overlap, in the order of their entries.
fn read(index: &Index, mut spans: Vec<Span>, is_backward: bool) -> Ids<'_> {
    spans.sort_by(|a, b| a.low.cmp(&b.low));
    spans.dedup_by(|next, kept| {
        let overlaps = next.low < kept.high;
        if overlaps && next.high > kept.high {
            kept.high = next.high.clone();
        }
        overlaps
    });
    match is_backward {
        true => Box::new(spans.into_iter().rev().flat_map(|span| index.backward_within(&span))),
        false => Box::new(spans.into_iter().flat_map(|span| index.within(&span))),
    }
}

/// The next record of one run. The one with the least key is the greatest, and so leaves a heap.
struct Head<'c> {
    key: Key,
    run: usize,
    id: RecordId,
    document: &'c Stored,
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Head<'_> {}

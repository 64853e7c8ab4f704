//! Reads a geo index, by going down into the cells that matter and have entries.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet},
};

use atomdoc_core::{Error, Result, backend::sphere::Ball};

use super::{
    Collection, RecordId,
    bounds::Span,
    index::Index,
    kind::{Kind, name_key},
};
use crate::{
    geo::{Cell, Near, Space},
    query::Filter,
    values::{Key, Stored},
};

/// Reading this many entries is quicker than dividing their cell.
const FEW: usize = 12;

/// The entries of one path.
pub struct Cells<'c> {
    index: &'c Index,
    prefix: Key,
}

/// At equal distances, cells come before records, and older records before newer ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Candidate {
    Cell(Cell),
    Record(RecordId),
}

impl<'c> Cells<'c> {
    pub fn new(index: &'c Index, path: &[u8]) -> Self {
        Self { index, prefix: name_key(path) }
    }

    fn whole(&self, cell: Cell) -> Span {
        Span { low: cell.key(), high: cell.end() }.after(&self.prefix)
    }

    /// The entries to read now, and whether the cell's parts have more.
    fn open(&self, cell: Cell) -> (Span, bool) {
        let whole = self.whole(cell);
        match self.index.within(&whole).nth(FEW) {
            Some(_) => (Span::starting_with(whole.low), true),
            None => (whole, false),
        }
    }

    /// Adds spans that hold all in the cell that meets one of the balls.
    pub fn meeting(&self, cell: Cell, balls: &[Ball], spans: &mut impl Extend<Span>) {
        let reaches = |ball: &Ball| cell.distances(ball.center)[0] <= ball.radius;
        let balls = Vec::from_iter(balls.iter().copied().filter(reaches));
        if balls.iter().any(|ball| {
            cell.width() < ball.radius / 4.0 || cell.distances(ball.center)[1] <= ball.radius
        }) {
            spans.extend([self.whole(cell)]);
        } else if !balls.is_empty() {
            let (span, has_more) = self.open(cell);
            spans.extend([span]);
            cell.parts().filter(|_| has_more).for_each(|part| self.meeting(part, &balls, spans));
        }
    }

    /// Visits the matches from the nearest on, until `visit` has enough.
    pub fn nearest(
        &self,
        collection: &'c Collection,
        (near, filter): (&Near, &Filter),
        mut visit: impl FnMut(RecordId, &'c Stored) -> Result<bool>,
    ) -> Result<()> {
        // Distances are not negative, so their bits sort as they do.
        let entry = |distance: f64, candidate| Reverse((distance.to_bits(), candidate));
        let mut queue = BinaryHeap::from([entry(0.0, Candidate::Cell(Cell::whole(near.space)))]);
        let (records, mut seen) = (&collection.records, HashSet::new());
        while let Some(Reverse((_, candidate))) = queue.pop() {
            let ((span, has_more), cell) = match candidate {
                Candidate::Cell(cell) => (self.open(cell), cell),
                Candidate::Record(id) => match records.get_numbered(id) {
                    Some(document) if visit(id, document)? => break,
                    _ => continue,
                },
            };
            for id in self.index.within(&span).filter(|id| seen.insert(*id)) {
                if let Some(document) = records.get_numbered(id)
                    && filter.matches(document.doc())?
                    && let Some((distance, place)) = near.distance(document.doc())
                {
                    // A server would miss such a place.
                    if matches!(self.index.definition.kind, Kind::Places(Space::Plane, _))
                        && near.wraps_to(place)
                    {
                        return Err(Error::unsupported("a `2d` index across the 180th meridian"));
                    }
                    queue.push(entry(distance, Candidate::Record(id)));
                }
            }
            for part in cell.parts().filter(|_| has_more) {
                queue.extend(near.reach(part).map(|least| entry(least, Candidate::Cell(part))));
            }
        }
        Ok(())
    }
}

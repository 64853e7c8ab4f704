//! Chooses the indexes that serve a query.

use smallvec::{SmallVec, smallvec};

use super::{
    Collection,
    bounds::{Bounds, FieldBounds, Span, among_scalars},
    cells::Cells,
    index::Index,
    kind::{Kind, is_beneath, name_key},
};
use crate::{
    geo::{Cell, Space},
    query::{Condition, Filter, Sort, Test},
    values::{Key, path},
};

/// The most combinations of several fields' values that one scan looks up.
const MAX_COMBINATIONS: usize = 1024;

/// The most scans of one index that a server merges for a sort.
const MAX_MERGED: usize = 200;

/// The part of one index that holds every match.
pub struct Scan<'a> {
    pub index: &'a Index,
    /// The keys that the leading fields may have together.
    pub prefixes: SmallVec<[Key; 1]>,
    /// How many fields those are.
    pub fixed: usize,
    /// The keys that the field after them may have, if the filter says.
    next: Option<SmallVec<[Span; 1]>>,
    pub order: Option<Order>,
    pub serving: Option<Serving>,
}

/// How a server reads the index to get the whole order of a sort.
#[derive(Clone, Copy)]
pub struct Serving {
    pub is_backward: bool,
    /// Whether it scans each prefix apart, and merges the results.
    pub merges: bool,
}

/// How the fields after the fixed ones agree with a sort.
#[derive(Clone, Copy)]
pub struct Order {
    /// How many of them follow the sort.
    pub fields: usize,
    pub is_reversed: bool,
    /// Whether entries that tie in those fields are in their final order already.
    pub is_complete: bool,
}

/// Scans that together hold every match. With none, the whole collection is read, or else the index
/// of the filter's lead.
pub fn plan<'a>(
    collection: &'a Collection,
    condition: Condition<'_>,
    sort: Option<&Sort>,
) -> SmallVec<[Scan<'a>; 1]> {
    if condition.has_lead() || sort.is_some_and(|sort| sort.natural.is_some()) {
        return SmallVec::new();
    }
    let mut best: Option<Scan<'a>> = None;
    for scan in collection.indexes.iter().filter_map(|index| Scan::new(index, condition, sort)) {
        if scan.is_lookup() {
            return [scan].into();
        } else if best.as_ref().is_none_or(|best| scan.merit() > best.merit()) {
            best = Some(scan);
        }
    }
    let improves =
        |scan: &Scan<'_>| best.as_ref().is_none_or(|it| scan.narrowness() > it.narrowness());
    for alternatives in condition.choices() {
        let plans = alternatives.map(|alternative| plan(collection, alternative, sort));
        let plans = plans.map(|it| (!it.is_empty() && it.iter().all(improves)).then_some(it));
        if let Some(plans) = plans.collect::<Option<Vec<_>>>() {
            return plans.into_iter().flatten().collect();
        }
    }
    best.into_iter().collect()
}

impl<'a> Scan<'a> {
    pub fn new(index: &'a Index, condition: Condition<'_>, sort: Option<&Sort>) -> Option<Self> {
        let definition = &*index.definition;
        let prefixes = smallvec![Key::default()];
        let mut scan = Self { index, prefixes, fixed: 0, next: None, order: None, serving: None };
        let sort = sort.filter(|_| matches!(definition.kind, Kind::Ordinary));
        if !definition.kind.follows_pattern() {
            scan.next = Some(scan.special_spans(condition)?);
            return Some(scan);
        }
        let (mut is_present, mut has_used_array) = (false, false);
        let mut constant = 0;
        for at in 0..definition.pattern.fields.len() {
            // Two tests may be passed by different elements, and a key holds only one element.
            let has_arrays = index.arrays >> at & 1 == 1;
            if has_arrays && has_used_array {
                break;
            }
            has_used_array |= has_arrays;
            let field = FieldBounds::new(index, at, condition, sort);
            is_present |= field.is_present;
            match field.bounds {
                Some(Bounds::Points(points)) if at == 0 => scan.prefixes = points,
                Some(Bounds::Points(points))
                    if points.len() == 1
                        || points.len() * scan.prefixes.len() <= MAX_COMBINATIONS =>
                {
                    let prefixes = scan.prefixes.iter();
                    scan.prefixes =
                        prefixes.flat_map(|it| points.iter().map(|point| it.then(point))).collect();
                }
                Some(Bounds::Spans(spans)) if matches!(definition.kind, Kind::Ordinary) => {
                    scan.next = Some(spans);
                    break;
                }
                _ => break,
            }
            scan.fixed += 1;
            constant += usize::from(scan.prefixes.len() == 1);
        }
        scan.order = sort.and_then(|sort| scan.order_for(sort));
        scan.serving = sort.and_then(|sort| scan.serving(sort, constant));
        let is_subset = definition.spec.sparse || definition.partial.is_some();
        let helps =
            scan.fixed > 0 || scan.next.is_some() || scan.order.is_some() || scan.serving.is_some();
        let has_all = (is_present || !definition.spec.sparse) && definition.is_usable(condition);
        (has_all && (helps || (is_subset && is_present))).then_some(scan)
    }

    /// What a wildcard or a geo index has for the first test that it serves.
    fn special_spans(&self, condition: Condition<'_>) -> Option<SmallVec<[Span; 1]>> {
        let definition = Some(&*self.index.definition).filter(|it| it.is_usable(condition))?;
        condition.tests().find_map(|(path, test)| match (&definition.kind, test) {
            (Kind::Places(space, paths), Test::Region(region))
                if paths.iter().any(|it| **it == *path) =>
            {
                let ((own, balls), mut spans) = (region.bounds(), SmallVec::new());
                let serves = own == *space || *space == Space::Plane && region.is_cap();
                serves.then(|| {
                    Cells::new(self.index, path).meeting(Cell::whole(own), &balls, &mut spans)
                })?;
                Some(spans)
            }
            (Kind::Wildcard(parent), _)
                if is_beneath(path, parent)
                    && !path::parts(path).any(|it| it.is_empty() || path::is_numeric(it)) =>
            {
                let spans = match among_scalars(
                    test,
                    &definition.pattern.collation,
                    condition.collation(),
                )? {
                    Bounds::Points(points) => points.into_iter().map(Span::starting_with).collect(),
                    Bounds::Spans(spans) => spans,
                };
                Some(spans.iter().map(|span| span.after(&name_key(path))).collect())
            }
            _ => None,
        })
    }

    fn order_for(&self, sort: &Sort) -> Option<Order> {
        let (pattern, sort) = (&self.index.definition.pattern, sort.pattern());
        let (fixed, free) = pattern.fields.split_at(self.fixed);
        let is_scalar = |at: usize| self.index.arrays >> at & 1 == 0;
        if pattern.collation != sort.collation || !(self.fixed..pattern.fields.len()).all(is_scalar)
        {
            return None;
        }
        // Within one prefix, a fixed field has one value and so orders nothing.
        let varying = sort.fields.iter().filter(|field| {
            !fixed.iter().enumerate().any(|(at, other)| other.path == field.path && is_scalar(at))
        });
        let is_reversed = (varying.clone().zip(free).next())
            .is_some_and(|(wanted, own)| wanted.descending != own.descending);
        let agreeing = varying.clone().zip(free).take_while(|(wanted, own)| {
            wanted.path == own.path && (wanted.descending != own.descending) == is_reversed
        });
        let fields = agreeing.count();
        let is_complete = fields == free.len() && fields == varying.count();
        (fields > 0 || is_complete).then_some(Order { fields, is_reversed, is_complete })
    }

    /// `constant` is the number of leading fields that have only one value.
    fn serving(&self, sort: &Sort, constant: usize) -> Option<Serving> {
        let (pattern, sort) = (&self.index.definition.pattern, sort.pattern());
        let position = |path: &[u8]| {
            let at = pattern.fields.iter().position(|field| *field.path == *path)?;
            (self.index.arrays >> at & 1 == 0).then_some(at)
        };
        let mut varying = SmallVec::<[_; 4]>::new();
        for field in &sort.fields {
            let at = position(&field.path)?;
            let is_backward = field.descending != pattern.fields[at].descending;
            varying.extend((at >= constant).then_some((at, is_backward)));
        }
        let (start, is_backward) = varying.first().copied().unwrap_or((constant, false));
        let merges = start > constant;
        let serves = pattern.collation == sort.collation
            && varying.iter().zip(start..).all(|(field, at)| *field == (at, is_backward))
            && (!merges || (start == self.fixed && self.prefixes.len() <= MAX_MERGED));
        serves.then_some(Serving { is_backward, merges })
    }

    /// Whether each prefix is a whole key, whose entries are in the order of their records.
    pub fn has_whole_keys(&self) -> bool {
        self.fixed == self.index.definition.pattern.fields.len() && self.next.is_none()
    }

    /// Whether it finds at most one record.
    pub fn is_lookup(&self) -> bool {
        self.index.definition.is_unique && self.has_whole_keys() && self.prefixes.len() == 1
    }

    /// The span that has one entry for each match and no other, if the filter is just the equalities
    /// that this scan looks up.
    pub fn exact_span(&self, filter: &Filter) -> Option<Span> {
        let definition = &self.index.definition;
        let [prefix] = &self.prefixes[..] else { return None };
        let fixed = &definition.pattern.fields[..self.fixed];
        let has_plain_value = |path: &[u8]| {
            filter.equalities().any(|(own, value)| {
                own == path && value.as_container().is_none() && !value.is_nullish()
            })
        };
        // A path that the key names twice accounts for only one clause.
        let is_repeat = |at: usize| fixed[..at].iter().any(|it| it.path == fixed[at].path);
        let is_exact = matches!(definition.kind, Kind::Ordinary)
            && self.index.arrays == 0
            && filter.clause_count() == fixed.len()
            && (0..fixed.len()).all(|at| has_plain_value(&fixed[at].path) && !is_repeat(at));
        is_exact.then(|| Span::starting_with(prefix.clone()))
    }

    /// There are no statistics, so a scan is judged by its shape.
    fn narrowness(&self) -> (bool, usize, bool) {
        let definition = &self.index.definition;
        let fixed = self.fixed + usize::from(matches!(definition.kind, Kind::Places(..)));
        (definition.is_unique && self.has_whole_keys(), fixed, self.next.is_some())
    }

    fn merit(&self) -> impl Ord + use<> {
        let order = self.order.map(|order| (order.is_complete, order.fields));
        (self.narrowness(), self.serving.is_some(), order, self.has_whole_keys())
    }

    /// The spans to read, each with its prefix.
    pub fn spans(&self) -> impl Iterator<Item = (&Key, Span)> {
        self.prefixes.iter().flat_map(|prefix| {
            let whole = self.next.is_none().then(|| Span::starting_with(prefix.clone()));
            let parts = self.next.iter().flatten().map(|span| span.after(prefix));
            whole.into_iter().chain(parts).map(move |span| (prefix, span))
        })
    }
}

//! Reads an index in the order of the first fields of a sort, one run of tied entries at a time.

use atomdoc_core::Result;
use bson::spec::ElementType as Kind;

use super::{
    Collection, RecordId, Selection,
    bounds::Span,
    plan::{Order, Scan, plan},
    select::Ranked,
};
use crate::{
    query::{Filter, Sort, any},
    values::{Key, Stored, Value, path},
};

pub struct Walk<'a, 'c> {
    pub collection: &'c Collection,
    pub filter: &'a Filter,
    pub sort: &'a Sort,
    pub scan: &'a Scan<'c>,
    pub order: Order,
}

/// Visits at least the oldest match for each value of the sort's one field.
pub fn one_of_each<'c>(
    collection: &'c Collection,
    filter: &Filter,
    sort: &Sort,
    mut visit: impl FnMut(&'c Stored),
) -> Result<()> {
    match &plan(collection, filter.condition(), Some(sort))[..] {
        [scan @ Scan { order: Some(order), .. }] => {
            Walk { collection, filter, sort, scan, order: *order }.one_of_each(visit)
        }
        _ => {
            Selection { filter, sort: None, limit: usize::MAX }.each(collection, |_, it| visit(it))
        }
    }
}

impl<'c> Walk<'_, 'c> {
    /// Adds matches until nothing further could be among the first `limit`. Each run is read
    /// forwards, so that the older record comes first.
    pub fn rank(&self, limit: usize, ranked: &mut Vec<Ranked<'c>>) -> Result<()> {
        let is_one_run = self.order.is_complete && !self.order.is_reversed;
        for (prefix, mut span) in self.scan.spans() {
            let enough = ranked.len().saturating_add(limit);
            while ranked.len() < enough
                && let Some(next) = self.next(&span)
            {
                let run = if is_one_run { span.clone() } else { self.ties_with(prefix, next) };
                any(self.scan.index.within(&run), |id| {
                    if let Some(document) = self.matching(id)? {
                        ranked.push((self.sort.key(document.doc())?, id, document));
                    }
                    Ok(self.order.is_complete && ranked.len() == enough)
                })?;
                self.pass(run, &mut span);
            }
        }
        Ok(())
    }

    fn one_of_each(&self, visit: impl FnMut(&'c Stored)) -> Result<()> {
        let mut found = Vec::new();
        for (prefix, mut span) in self.scan.spans() {
            while let Some(next) = self.next(&span) {
                let run = self.ties_with(prefix, next);
                let ids = self.scan.index.within(&run);
                let matching = |id| Some(self.matching(id).transpose()?.map(|it| (id, it)));
                let value = self.sort.paths().find_map(|path| path::value_at(next.doc(), path));
                match value.unwrap_or(Value::NULL).kind {
                    // Null and a missing field have one key.
                    Kind::Null => found.extend(ids.filter_map(matching)),
                    kind if self.order.is_complete || self.has_one_spelling(kind) => {
                        found.extend(ids.filter_map(matching).take(1));
                    }
                    _ => {
                        let mut ids = Vec::from_iter(ids);
                        ids.sort_unstable();
                        found.extend(ids.into_iter().find_map(matching));
                    }
                }
                self.pass(run, &mut span);
            }
        }
        let mut found = found.into_iter().collect::<Result<Vec<_>>>()?;
        found.sort_unstable_by_key(|(id, _)| *id);
        found.into_iter().map(|(_, document)| document).for_each(visit);
        Ok(())
    }

    /// Whether equal values of this type are identical. The numbers `1` and `1.0` are not.
    fn has_one_spelling(&self, kind: Kind) -> bool {
        let is_text = kind == Kind::String && self.sort.pattern().collation.is_simple();
        is_text || matches!(kind, Kind::Boolean | Kind::DateTime | Kind::ObjectId)
    }

    fn matching(&self, id: RecordId) -> Result<Option<&'c Stored>> {
        let Some(document) = self.collection.records.get_numbered(id) else { return Ok(None) };
        Ok(self.filter.matches(document.doc())?.then_some(document))
    }

    fn next(&self, span: &Span) -> Option<&'c Stored> {
        let id = match self.order.is_reversed {
            true => self.scan.index.backward_within(span).next(),
            false => self.scan.index.within(span).next(),
        };
        self.collection.records.get_numbered(id?)
    }

    fn pass(&self, run: Span, span: &mut Span) {
        match self.order.is_reversed {
            true => span.high = run.low,
            false => span.low = run.high,
        }
    }

    fn ties_with(&self, prefix: &Key, document: &Stored) -> Span {
        let (pattern, mut key) = (&self.scan.index.definition.pattern, prefix.clone());
        for field in &pattern.fields[self.scan.fixed..][..self.order.fields] {
            let value = path::value_at(document.doc(), &field.path).unwrap_or(Value::NULL);
            key.push_directed(value, field.descending, &pattern.collation);
        }
        Span::starting_with(key)
    }
}

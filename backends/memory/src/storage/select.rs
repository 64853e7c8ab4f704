//! Finds the documents that a query is about, in their order.

use arrayvec::ArrayVec;
use atomdoc_core::{Error, Result};

use super::{
    Collection, Record, RecordId,
    bounds::Span,
    liberties::provoke,
    ordered::Ordered,
    plan::{Scan, plan},
    walk::Walk,
};
use crate::{
    current::{count_step, shuffled_rank, terms},
    query::{Filter, Lead, Sort, any},
    values::{Key, Stored},
};

/// The first `limit` matches of a filter, in the order of a sort or else of insertion.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub filter: &'a Filter,
    pub sort: Option<&'a Sort>,
    pub limit: usize,
}

/// A match under its sort key.
pub type Ranked<'a> = (Key, RecordId, &'a Stored);

impl Selection<'_> {
    pub fn documents(self, collection: &Collection) -> Result<Vec<Stored>> {
        let mut documents = Vec::new();
        self.each(collection, |_, document| documents.push(document.clone()))?;
        Ok(documents)
    }

    pub fn first(self, collection: &Collection) -> Result<Option<Record>> {
        let mut first = None;
        let keep = |id, document: &Stored| first = Some(Record { id, document: document.clone() });
        Self { limit: 1, ..self }.each(collection, keep)?;
        Ok(first)
    }

    pub fn count(self, collection: &Collection) -> Result<usize> {
        if self.filter.is_empty() {
            return Ok(collection.len().min(self.limit));
        }
        if let [scan] = &plan(collection, self.filter.condition(), None)[..]
            && let Some(span) = scan.exact_span(self.filter)
        {
            let mut entries = scan.index.within(&span).take(self.limit);
            return entries.try_fold(0, |count, _| count_step().map(|()| count + 1));
        }
        let mut count = 0;
        Self { sort: None, ..self }.each(collection, |_, _| count += 1)?;
        Ok(count)
    }

    /// The names of the indexes that [`Selection::each`] reads.
    pub fn indexes(self, collection: &Collection) -> Result<Vec<String>> {
        let leading = self.filter.lead().map(|lead| collection.index_for(lead, self.filter));
        let mut names =
            Vec::from_iter(leading.transpose()?.map(|it| it.definition.spec.name.clone()));
        for scan in plan(collection, self.filter.condition(), self.sort) {
            let name = scan.index.definition.reported_name().to_owned();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub fn each<'c>(
        self,
        collection: &'c Collection,
        mut visit: impl FnMut(RecordId, &'c Stored),
    ) -> Result<()> {
        if self.limit == 0 || self.filter.is_false() {
            return Ok(());
        }
        if terms().is_unfavourable {
            provoke(collection, self.filter, self.sort)?;
        }
        let scans = plan(collection, self.filter.condition(), self.sort);
        let mut wanted = self.limit;
        let mut take = |id, document| {
            visit(id, document);
            wanted -= 1;
            Ok(wanted == 0)
        };
        match (self.sort, &scans[..], terms().shuffle) {
            (Some(Sort { natural: Some(_), .. }), ..) if self.filter.lead().is_some() => {
                Err(Error::server(2, "`$natural` cannot go with `$text` or `$near`"))
            }
            (Some(Sort { natural: Some(false), .. }), ..) => {
                self.in_natural_order(collection, &[], take)
            }
            (Some(Sort { natural: Some(true), .. }), ..) => {
                let before = |id: &RecordId| collection.records.last_before(id);
                let newest_first =
                    std::iter::successors(before(&RecordId::MAX), |(id, _)| before(id));
                any(newest_first, |(id, it)| Ok(self.filter.matches(it.doc())? && take(*id, it)?))
                    .map(drop)
            }
            (None, [scan], _) if scan.is_lookup() => {
                any(self.look_up(collection, scan)?, |(id, it)| take(id, it)).map(drop)
            }
            (None, [], _)
                if let Some(near @ Lead::Near(_)) = self.filter.lead().map(|it| &**it) =>
            {
                collection.follow(near, self.filter, take)
            }
            (None, _, None) => self.in_natural_order(collection, &scans, take),
            (None, _, Some(seed)) => {
                let mut matches = Vec::new();
                self.in_natural_order(collection, &scans, |id, document| {
                    matches.push((id, document));
                    Ok(false)
                })?;
                matches.sort_by_cached_key(|(id, _)| shuffled_rank(seed, *id));
                any(matches, |(id, document)| take(id, document)).map(drop)
            }
            (Some(sort), ..) => match Ordered::new(&scans, self.filter, sort) {
                Some(ordered) => ordered.each(collection, sort, |id, document| {
                    Ok(self.filter.matches(document.doc())? && take(id, document)?)
                }),
                None => {
                    let ranked = self.ranked(collection, scans.into_vec(), sort)?;
                    any(ranked, |(_, id, document)| take(id, document)).map(drop)
                }
            },
        }
    }

    /// The first `limit` matches and perhaps more, where no index gives the whole order.
    fn ranked<'c>(
        self,
        collection: &'c Collection,
        scans: Vec<Scan<'c>>,
        sort: &Sort,
    ) -> Result<Vec<Ranked<'c>>> {
        let mut ranked = Vec::new();
        let (ordered, unordered): (Vec<_>, Vec<_>) =
            scans.into_iter().partition(|it| it.order.is_some());
        if ordered.is_empty() || !unordered.is_empty() {
            let all = Self { limit: usize::MAX, ..self };
            all.in_natural_order(collection, &unordered, |id, document| {
                ranked.push((sort.key(document.doc())?, id, document));
                if ranked.len() > self.limit.saturating_mul(2).max(64) {
                    ranked.select_nth_unstable_by(self.limit, by_rank);
                    ranked.truncate(self.limit);
                }
                Ok(false)
            })?;
        }
        for (scan, order) in ordered.iter().filter_map(|scan| Some((scan, scan.order?))) {
            let walk = Walk { collection, filter: self.filter, sort, scan, order };
            walk.rank(self.limit, &mut ranked)?;
        }
        ranked.sort_unstable_by(by_rank);
        ranked.dedup_by_key(|(_, id, _)| *id);
        Ok(ranked)
    }

    /// Every match has the scan's one unique key, so a record that matches is the only one.
    #[inline]
    fn look_up<'c>(
        self,
        collection: &'c Collection,
        scan: &Scan<'_>,
    ) -> Result<Option<(RecordId, &'c Stored)>> {
        let Some(id) = scan.index.get(&scan.prefixes[0]) else { return Ok(None) };
        let Some(document) = collection.records.get_numbered(id) else { return Ok(None) };
        Stored::prefetch([document].into_iter());
        Ok(self.filter.matches(document.doc())?.then_some((id, document)))
    }

    /// Visits matches until `visit` says that it has enough.
    fn in_natural_order<'c>(
        self,
        collection: &'c Collection,
        scans: &[Scan<'c>],
        mut visit: impl FnMut(RecordId, &'c Stored) -> Result<bool>,
    ) -> Result<()> {
        if let Some(lead) = self.filter.lead() {
            return collection.follow(lead, self.filter, visit);
        }
        let records = &collection.records;
        let mut offer = |id, document: &'c Stored| match self.filter.matches(document.doc())? {
            true => visit(id, document),
            false => Ok(false),
        };
        match scans {
            [] => {
                for leaf in records.iter_from(&0).leaves() {
                    Stored::prefetch(leaf.iter().map(|(_, document)| document));
                    for (id, document) in leaf {
                        if offer(*id, document)? {
                            return Ok(());
                        }
                    }
                }
                Ok(())
            }
            [scan] if scan.has_whole_keys() && scan.prefixes.len() == 1 => {
                let span = Span::starting_with(scan.prefixes[0].clone());
                self.fetch(collection, scan.index.within(&span), offer)
            }
            _ => {
                // The ids must all be gathered to be put in order. Where there are many and few
                // are wanted, reading the collection ends sooner, so the two race.
                let (mut ids, mut rival, mut seen) = (Vec::new(), records.iter_from(&0), 0);
                for (scan, (_, span)) in
                    scans.iter().flat_map(|it| it.spans().map(move |s| (it, s)))
                {
                    for id in scan.index.within(&span) {
                        ids.push(id);
                        if self.limit < ids.len() / 8
                            && ids.len() % 8 == 0
                            && let Some((id, document)) = rival.next()
                        {
                            seen = *id;
                            if offer(seen, document)? {
                                return Ok(());
                            }
                        }
                    }
                }
                ids.retain(|id| *id > seen);
                ids.sort_unstable();
                ids.dedup();
                self.fetch(collection, ids.into_iter(), offer)
            }
        }
    }

    /// Visits records until `visit` has enough. It finds several at once, so cache misses overlap.
    fn fetch<'c>(
        self,
        collection: &'c Collection,
        ids: impl Iterator<Item = RecordId>,
        mut visit: impl FnMut(RecordId, &'c Stored) -> Result<bool>,
    ) -> Result<()> {
        const AT_ONCE: usize = 32;

        let mut records = ids.filter_map(|id| Some((id, collection.records.get_numbered(id)?)));
        loop {
            let some: ArrayVec<_, AT_ONCE> =
                records.by_ref().take(self.limit.min(AT_ONCE)).collect();
            Stored::prefetch(some.iter().map(|(_, document)| *document));
            if some.is_empty() || any(some, |(id, document)| visit(id, document))? {
                return Ok(());
            }
        }
    }
}

fn by_rank(left: &Ranked<'_>, right: &Ranked<'_>) -> std::cmp::Ordering {
    (&left.0, left.1).cmp(&(&right.0, right.1))
}

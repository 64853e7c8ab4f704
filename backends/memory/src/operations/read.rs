//! Reads, which run on a snapshot and hold no lock.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
    vec,
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Cursor, Find, MAX_DOCUMENT_BYTES, Plan, Query},
};
use bson::{DateTime, RawBson, RawDocumentBuf};
use futures_util::{StreamExt, stream};

use super::{IN_STATEMENT, Parsed, check_all, checked, context, project};
use crate::{
    current::{Terms, terms},
    pace::yield_once,
    pipeline::{Pipeline, counting_engine},
    query::{Orders, Projection, Sort},
    storage::{Collection, Database, one_of_each},
    values::{Key, Stored, Value, path},
};

/// The most documents in one batch. A batch also ends once it has 16 MiB.
const BATCH: usize = 256;

pub fn find(collection: Option<Arc<Collection>>, find: &Find, now: DateTime) -> Result<Cursor> {
    let query = hinted(collection.as_deref(), find, now)?;
    let projection = query.projection(find.projection.as_ref())?;
    let Some(collection) = collection else { return Ok(Cursor::default()) };
    let (skip, end) = window(find);
    let search = |limit| {
        let (mut first, mut later, mut seen) = (Batch::default(), Vec::new(), 0);
        query.selection(limit).each(&collection, |_, document| {
            seen += 1;
            match first.is_full() {
                _ if seen <= skip => {}
                true => later.push(document.clone()),
                false => first.push(document, projection.as_ref()),
            }
        })?;
        Ok::<_, Error>((first.finish()?, later, seen == limit && limit < end))
    };
    // A sort reads everything anyway. Otherwise the rest is not looked for until it is asked for.
    let limit = if query.sort.is_some() { end } else { end.min(skip.saturating_add(BATCH)) };
    let (first, later, is_cut_short) = match search(limit)? {
        // A filter that draws random numbers would match differently later, so it finishes now.
        _ if limit < end && terms().seed.is_some() => search(end)?,
        found => found,
    };
    if later.is_empty() && !is_cut_short {
        return Ok(first.into());
    }
    let delivered = skip + first.len();
    let unsearched = is_cut_short.then_some(Unsearched { collection, query, delivered, end });
    let rest = Rest { found: later.into_iter(), unsearched, projection, terms: terms().seeded() };
    let batches = stream::try_unfold(rest, async |mut rest| {
        Ok(rest.next_batch().await?.map(|batch| (batch, rest)))
    });
    Ok(Cursor { first, rest: Some(batches.boxed()) })
}

pub fn count(collection: Option<&Collection>, find: &Find, now: DateTime) -> Result<u64> {
    let filter = checked(&find.query.filter, IN_STATEMENT)?;
    let context = context(find.query.collation.as_ref(), now)?.on(counting_engine(filter));
    let query = Parsed::with_filter(filter, &find.query, context.without_near())?;
    let (skip, end) = window(find);
    let count = collection.map_or(Ok(0), |collection| query.selection(end).count(collection))?;
    Ok(count.saturating_sub(skip) as u64)
}

/// Keys are not counted: the plan reports one for each document examined through an index.
pub fn explain(collection: Option<&Collection>, find: &Find, now: DateTime) -> Result<Plan> {
    let (mut query, (skip, end)) = (hinted(collection, find, now)?, window(find));
    query.projection(find.projection.as_ref())?;
    let Some(collection) = collection else { return Ok(Plan::default()) };
    let (orders, mut found) = (query.filter.orders.get_or_insert_default().clone(), 0usize);
    let indexes = query.selection(end).indexes(collection)?;
    let mut plan = Plan::new(find.hint.clone().map_or(indexes, |name| vec![name]));
    query.selection(end).each(collection, |_, _| found += 1)?;
    plan.returned = found.saturating_sub(skip) as u64;
    plan.documents_examined = orders.examined.load(Relaxed);
    plan.keys_examined = if plan.indexes.is_empty() { 0 } else { plan.documents_examined };
    Ok(plan)
}

fn hinted(collection: Option<&Collection>, find: &Find, now: DateTime) -> Result<Parsed> {
    let mut query = Parsed::new(&find.query, 1, now)?;
    if let Some((collection, name)) = collection.zip(find.hint.as_ref()) {
        collection.check_hint(name)?;
        query.filter.orders = Some(Orders { hint: Some(name.clone()), ..Orders::default() }.into());
    }
    Ok(query)
}

pub fn distinct(
    collection: Option<&Collection>,
    path: &str,
    query: &Query,
    now: DateTime,
) -> Result<Vec<RawBson>> {
    if path.contains('\0') {
        return Err(Error::server(31032, "a path cannot contain a NUL byte"));
    }
    let mut context = context(query.collation.as_ref(), now)?;
    context.hides_now = true;
    let query = Parsed::in_context(query, 1, context)?;
    let Some(collection) = collection else { return Ok(Vec::new()) };
    let mut values = BTreeMap::new();
    let order = Sort::by(path.as_bytes(), &query.context.collation);
    one_of_each(collection, &query.filter, &order, |document| {
        path::each_value(document.doc(), path.as_bytes(), &mut |value| {
            values.entry(Key::of(value, &query.context.collation)).or_insert(value);
        });
    })?;
    // The server answers with one array, in which each value also has a type and a name.
    let size =
        |(at, value): (usize, &Value<'_>)| value.bytes.len() + 3 + at.max(1).ilog10() as usize;
    if values.values().enumerate().map(size).sum::<usize>() > MAX_DOCUMENT_BYTES {
        return Err(Error::server(17217, "the distinct values take more than 16 MiB"));
    }
    Ok(values.into_values().map(Value::to_raw_bson).collect())
}

pub fn aggregate(
    database: &Database,
    collection: &str,
    stages: &[RawDocumentBuf],
    collation: Option<&RawDocumentBuf>,
    now: DateTime,
) -> Result<Cursor> {
    check_all(stages, 2)?;
    Ok(Pipeline::parse(stages, &context(collation, now)?)?.run(collection, database)?.into())
}

/// The positions of the first match wanted and of the one after the last.
fn window(find: &Find) -> (usize, usize) {
    let size = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    let limit = find.limit.filter(|limit| *limit > 0).map_or(usize::MAX, size);
    (size(find.skip), size(find.skip).saturating_add(limit))
}

#[derive(Default)]
struct Batch {
    documents: Vec<RawDocumentBuf>,
    bytes: usize,
    error: Option<Error>,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.documents.len() == BATCH || self.bytes >= MAX_DOCUMENT_BYTES || self.error.is_some()
    }

    fn push(&mut self, document: &Stored, projection: Option<&Projection>) {
        match project(document.doc(), projection) {
            Ok(document) => {
                self.bytes += document.as_bytes().len();
                self.documents.push(document);
            }
            Err(error) => self.error = Some(error),
        }
    }

    fn finish(self) -> Result<Vec<RawDocumentBuf>> {
        self.error.map_or(Ok(self.documents), Err)
    }
}

/// What a find has not delivered yet.
struct Rest {
    found: vec::IntoIter<Stored>,
    unsearched: Option<Unsearched>,
    projection: Option<Projection>,
    terms: Terms,
}

struct Unsearched {
    collection: Arc<Collection>,
    query: Parsed,
    delivered: usize,
    end: usize,
}

impl Rest {
    /// A timeout covers all of a find that is awaited, but only the first batch of a stream, and
    /// the request does not say which this is. So at the deadline it pauses. A caller that keeps
    /// the deadline then drops the cursor, and for any other the work goes on.
    async fn next_batch(&mut self) -> Result<Option<Vec<RawDocumentBuf>>> {
        match self.terms.apply(|| self.try_batch()) {
            Err(error) if error.kind() == ErrorKind::Timeout => {
                // The sleep lets the caller's timer fire, and the yield lets the caller see it.
                tokio::time::sleep(Duration::from_millis(1)).await;
                yield_once().await;
                self.terms.deadline = None;
                self.terms.apply(|| self.try_batch())
            }
            batch => batch,
        }
    }

    /// After an error it can be called again, and has lost nothing.
    fn try_batch(&mut self) -> Result<Option<Vec<RawDocumentBuf>>> {
        if let Some(Unsearched { collection, query, delivered, end }) = &self.unsearched {
            self.found = query.selection(*end).documents(collection)?.into_iter();
            self.found.by_ref().take(*delivered).for_each(drop);
            self.unsearched = None;
        }
        let (mut batch, mut found) = (Batch::default(), self.found.as_slice().iter());
        while !batch.is_full()
            && let Some(document) = found.next()
        {
            batch.push(document, self.projection.as_ref());
        }
        let documents = batch.finish()?;
        self.terms.seed = terms().seed;
        self.found.by_ref().take(documents.len()).for_each(drop);
        Ok((!documents.is_empty()).then_some(documents))
    }
}

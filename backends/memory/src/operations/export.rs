//! A pipeline that ends in `$out` or `$merge`. It reads a snapshot, and then writes under the lock.

use atomdoc_core::{
    Error, Result,
    backend::{Cursor, Environment, Index, MAX_STORED_DEPTH, Reply, check_bson},
};
use bson::{DateTime, RawDocumentBuf};

use super::{check_all, context};
use crate::{
    current::count_step,
    expression::Context,
    pipeline::{Destination, Merge, Pipeline, Unmatched},
    query::Filter,
    storage::{Catalog, Collection, Namespace, Selection},
    transactions::{Halt, Reservation, Writer},
    update::{Update, check_size, with_id_first},
    values::{Doc, Stored},
};

/// The results of a pipeline, and how far their writing has come.
pub struct Export<'a> {
    merge: Option<Merge>,
    results: Vec<RawDocumentBuf>,
    /// For each result that is merged, the filter that finds its counterpart.
    filters: Vec<Filter>,
    context: Context,
    environment: &'a dyn Environment,
    position: usize,
    failure: Option<Error>,
    waiting: Reservation,
}

impl<'a> Export<'a> {
    /// Runs the pipeline. Also gives the name of the collection to write to.
    pub fn new(
        catalog: &Catalog,
        source: &Namespace<'_>,
        (stages, collation): (&[RawDocumentBuf], Option<&RawDocumentBuf>),
        environment: &'a dyn Environment,
        now: DateTime,
    ) -> Result<(Namespace<'static>, Self)> {
        check_all(stages, 2)?;
        let context = context(collation, now)?;
        let last = stages.last().map_or(Doc::EMPTY, Doc::from);
        let Destination { database, collection, merge } = Destination::parse(last, &context)?
            .ok_or_else(|| Error::server(40601, "`$out` or `$merge` must be the last stage"))?;
        let pipeline = Pipeline::parse(&stages[..stages.len() - 1], &context)?;
        let name =
            Namespace::new(database.unwrap_or_else(|| source.database.to_string()), collection);
        let target = catalog.get(&name).map(|it| &**it);
        let is_sparse = merge.as_ref().map_or(Ok(false), |it| is_sparse(it, target, &context))?;
        let mut results = pipeline.run(&source.collection, &catalog.database(&source.database))?;
        let mut filters = Vec::new();
        for result in &mut results {
            check_bson(result, MAX_STORED_DEPTH)?;
            let Some(merge) = &merge else { continue };
            if merge.on.iter().any(|path| path == "_id") && Doc::from(&*result).get("_id").is_none()
            {
                *result = identified(result, environment)?.doc().to_buf();
            }
            filters.push(merge.filter(Doc::from(&*result), is_sparse, &context)?);
        }
        let (position, failure, waiting) = Default::default();
        let export =
            Self { merge, results, filters, context, environment, position, failure, waiting };
        Ok((name, export))
    }

    /// After [`Halt::Blocked`], run it again. A merge goes on past a result that fails.
    pub fn run(&mut self, writer: &mut Writer<'_>) -> Result<Reply, Halt> {
        let Some(merge) = &self.merge else {
            let documents = self.results.iter().map(|it| identified(it, self.environment));
            writer.replace_all(documents, &mut self.waiting)?;
            return Ok(Reply::Documents(Cursor::default()));
        };
        while self.position < self.results.len() {
            count_step()?;
            match self.merge_next(merge, writer) {
                Err(Halt::Failed(error)) => _ = self.failure.get_or_insert(error),
                other => other?,
            }
            self.position += 1;
        }
        Ok(self.failure.take().map_or(Ok(Reply::Documents(Cursor::default())), Err)?)
    }

    fn merge_next(&self, merge: &Merge, writer: &mut Writer<'_>) -> Result<(), Halt> {
        let (result, filter) = (&self.results[self.position], &self.filters[self.position]);
        let searched = writer.collection().filter(|_| !merge.only_inserts());
        let selection = Selection { filter, sort: None, limit: 1 };
        let Some(record) = searched.map_or(Ok(None), |it| selection.first(it))? else {
            return match merge.unmatched {
                Unmatched::Insert => writer.insert(identified(result, self.environment)?),
                Unmatched::Discard => Ok(()),
                Unmatched::Fail => Err(Error::server(13113, "`$merge` found no match").into()),
            };
        };
        let mut context = self.context.clone();
        let Some(change) = merge.change(result.into(), &mut context)? else { return Ok(()) };
        let update = Update::parse(&change, &context)?;
        match update.apply(record.document.doc(), filter)? {
            Some(new) => writer.update(record, Doc::from(&new).into(), update.is_replacement()),
            None => Ok(()),
        }
    }
}

fn identified(result: &RawDocumentBuf, environment: &dyn Environment) -> Result<Stored> {
    let bytes = with_id_first(result.into(), true, environment)?;
    check_size(bytes.len())?;
    Ok(Doc::trusted(&bytes).into())
}

/// Whether the index that makes the fields of a merge unique is sparse. It fails without one.
fn is_sparse(merge: &Merge, target: Option<&Collection>, context: &Context) -> Result<bool> {
    if merge.on == ["_id"] {
        return Ok(false);
    }
    let identifies = |index: &&Index| {
        let key = Doc::from(&index.key);
        (index.unique && index.partial.is_none())
            && index.collation.as_ref() == context.collation.spec()
            && key.iter().count() == merge.on.len()
            && merge.on.iter().all(|path| key.get(path).is_some())
    };
    let indexes = target.map(|it| it.describe().indexes).unwrap_or_default();
    let sparse = indexes.iter().filter(identifies).map(|index| index.sparse).min();
    sparse.ok_or_else(|| Error::server(51183, "`$merge` needs a unique index on its `on` fields"))
}

//! Typed pipelines. Each stage takes the constants of the rows that reach it.

mod join;
mod output;
mod rules;

use std::{fmt, marker::PhantomData, sync::Arc};

use bson::{RawBsonRef, RawDocumentBuf, rawdoc};
pub use join::{Joined, left, right};
pub use output::{Group, Project};
use serde::de::DeserializeOwned;

use crate::{
    IntoFilter, IntoSort, Model, Options, Repository, Result, Stream,
    backend::{Intent, Operation, Plan, Query},
    expression::Term,
    filter::{Node, Order},
    model::ONCE_FIELD,
    repository::Table,
    value::{decode_document, raw},
};

impl<D: Model> Repository<D> {
    /// Starts a pipeline from the documents that match. Stages are chained and run in that order,
    /// and awaiting gives a `Vec` of the last one's rows.
    ///
    /// The filter's collation holds for every stage, groups and joins included.
    pub fn aggregate(&self, filter: impl IntoFilter<D>) -> Aggregate<D> {
        Aggregate::new(Pipeline {
            table: self.table.clone(),
            options: self.table.options(),
            source: self.table.query(&filter.into_filter().selection),
            stages: Vec::new(),
            order: Order::default(),
            cleanup: cleanup::<D>(),
        })
    }
}

/// The stage that hides the library's own field from a type that would trip over it.
fn cleanup<D: Model>() -> Option<RawDocumentBuf> {
    D::SEES_UNKNOWN_FIELDS.then(|| rawdoc! { "$unset": ONCE_FIELD })
}

/// A call of [`Repository::aggregate`], whose rows so far are of type `T`. It prints as the
/// MongoDB stages that it sends.
#[must_use = "a call does nothing until it is awaited"]
pub struct Aggregate<T> {
    pipeline: Pipeline,
    row: PhantomData<fn() -> T>,
}

/// An [`Aggregate`] without its row type.
#[derive(Clone)]
struct Pipeline {
    table: Arc<Table>,
    options: Options,
    source: Result<Query>,
    stages: Vec<Result<RawDocumentBuf>>,
    /// The last stage, if it is a sort, to which a further one adds.
    order: Order,
    /// Sent as late as it can be, so that indexes still serve the stages before it.
    cleanup: Option<RawDocumentBuf>,
}

impl Pipeline {
    fn push(&mut self, stages: impl IntoIterator<Item = Result<RawDocumentBuf>>) {
        let sort = std::mem::take(&mut self.order).render().transpose();
        self.stages.extend(sort.map(|sort| raw::single("$sort", &sort?)).into_iter().chain(stages));
    }

    /// Adds stages after which the rows are no longer the stored documents.
    fn reshape(&mut self, stages: impl IntoIterator<Item = Result<RawDocumentBuf>>) {
        let cleanup = self.cleanup.take();
        self.push(cleanup.map(Ok).into_iter().chain(stages));
    }

    fn render(mut self) -> Result<(Query, Vec<RawDocumentBuf>)> {
        self.reshape([]);
        let source = self.source?;
        let first = (!source.filter.is_empty()).then(|| raw::single("$match", &source.filter));
        Ok((source, first.into_iter().chain(self.stages).collect::<Result<_>>()?))
    }

    fn operation(self) -> Result<Operation> {
        let (source, pipeline) = self.render()?;
        Ok(Operation::Aggregate { pipeline, collation: source.collation })
    }
}

impl<T> Aggregate<T> {
    fn new(pipeline: Pipeline) -> Self {
        Self { pipeline, row: PhantomData }
    }

    fn reshape<U>(
        mut self,
        stages: impl IntoIterator<Item = Result<RawDocumentBuf>>,
    ) -> Aggregate<U> {
        self.pipeline.reshape(stages);
        Aggregate::new(self.pipeline)
    }

    fn matching(mut self, node: Node) -> Self {
        self.pipeline.push([node.render().and_then(|filter| raw::single("$match", &filter))]);
        self
    }

    fn counted(mut self, stage: &str, count: u64) -> Self {
        // The server adds skips and limits, in a signed long.
        self.pipeline.push([Term::word(count.min(1 << 53) as i64).under(stage)]);
        self
    }

    /// Keeps the rows that match.
    #[doc(alias = "$match")]
    pub fn filter(self, filter: impl IntoFilter<T>) -> Self {
        self.matching(filter.into_filter().selection.into_node())
    }

    /// Orders the rows. A `sort` straight after it breaks the ties.
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<T>) -> Self {
        self.pipeline.order.extend(sort.into_sort().order);
        self
    }

    /// Passes over this many rows.
    #[doc(alias = "$skip")]
    pub fn skip(self, skip: u64) -> Self {
        self.counted("$skip", skip)
    }

    /// Keeps at most this many rows. Zero keeps none.
    #[doc(alias = "$limit")]
    pub fn limit(self, limit: u64) -> Self {
        if limit == 0 { self.matching(Node::NOTHING) } else { self.counted("$limit", limit) }
    }

    /// Adds a stage in MongoDB's own words, whose rows you say are of type `U`. The compiler checks
    /// neither. Never build it from users' input.
    ///
    /// Within a tenant, a stage that reaches other documents is refused.
    pub fn raw_stage<U>(self, stage: bson::Document) -> Aggregate<U> {
        let stage = self.pipeline.table.raw_stage(&stage);
        self.reshape([stage])
    }

    /// Says which indexes would serve the first filter and a sort straight after it.
    pub async fn explain(self) -> Result<Plan> {
        let (table, options) = (self.pipeline.table.clone(), self.pipeline.options);
        let (mut source, stages) = self.pipeline.render()?;
        let next = stages.get(usize::from(!source.filter.is_empty()));
        let sort = next.and_then(|stage| stage.get("$sort").ok()?);
        source.sort = sort.and_then(RawBsonRef::as_document).map(ToOwned::to_owned);
        table.call(options).outside().run(&Operation::Explain(source.into())).await?.into_plan()
    }
}

impl<T: DeserializeOwned + 'static> Aggregate<T> {
    /// Gives the rows one at a time, as [`Find::stream`](crate::action::Find::stream) does.
    pub async fn stream(self) -> Result<Stream<T>> {
        let table = self.pipeline.table.clone();
        let call = table.call(self.pipeline.options);
        let cursor = call.run(&self.pipeline.operation()?).await?.into_documents()?;
        Ok(Stream::new(cursor, decode_document, call.scope))
    }

    /// Gives the first row, or `None` if there is none.
    pub async fn one(self) -> Result<Option<T>> {
        Ok(self.limit(1).await?.pop())
    }
}

action!([T: DeserializeOwned + 'static] Aggregate<T> [pipeline.options] => Vec<T>, |action| {
    let table = action.pipeline.table.clone();
    let call = table.call(action.pipeline.options);
    let rows = call.documents(&action.pipeline.operation()?, Intent::Other).await?;
    rows.into_iter().map(|row| decode_document(&row)).collect()
});

impl<T> Clone for Aggregate<T> {
    fn clone(&self) -> Self {
        Self::new(self.pipeline.clone())
    }
}

impl<T> fmt::Display for Aggregate<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        raw::show_stages(self.pipeline.clone().render().map(|(_, stages)| stages), f)
    }
}

debug_as_display!([T] Aggregate<T>);

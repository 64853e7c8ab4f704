//! Typed pipelines. Each stage takes the constants of the rows that reach it.

mod facets;
mod gaps;
mod group;
mod grouping;
mod join;
mod lookup;
mod output;
mod rules;
mod sort;
mod stream;
mod summary;
mod window;
mod write;

use std::{fmt, marker::PhantomData, mem, sync::Arc};

use bson::{RawBsonRef, RawDocumentBuf, rawdoc};
pub use gaps::Gaps;
pub use group::Group;
pub use join::{Joined, left, right};
pub use output::Project;
use serde::de::DeserializeOwned;
pub use window::Window;

use super::Repository;
use crate::{
    backend::{Intent, Operation, Options, Plan, Query},
    database::Call,
    error::{Error, Result},
    model::{Model, hidden_fields},
    query::{IntoFilter, IntoSort, Node, Order, Term, stage},
    table::{Seen, Table},
    value::{decode_document, raw},
};

impl<D: Model> Repository<D> {
    /// Starts a pipeline from the documents that match. Chain stages on it, which run in that
    /// order. Awaiting gives a `Vec` of the rows that the last stage makes.
    ///
    /// If the filter has a collation, it holds for every stage, including groups and joins.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Orders 1 and 2 were placed on 4 January, for 30 and 10.
    /// let day = Order::PLACED_AT.day();
    /// let revenue = Group::new().by(Stat::NAME, day).sum(Stat::VALUE, Order::TOTAL);
    /// let days = orders.aggregate(Filter::all()).group(revenue).sort(Stat::NAME.asc()).await?;
    /// assert_eq!((&*days[0].name, days[0].value), ("2027-01-04", 40));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a row does not fit its
    /// type, and `Server` if a calculation fails, such as a sum that its field cannot hold.
    pub fn aggregate(&self, filter: impl IntoFilter<D>) -> Aggregate<D> {
        Aggregate::new(Pipeline {
            table: self.table.clone(),
            options: self.table.options(),
            source: self.table.query(&filter.into_filter().selection),
            stages: Vec::new(),
            joins_scope: false,
            cleanup: cleanup::<D>(),
        })
    }
}

/// The stage that removes the library's own fields, if they would keep `D` from decoding.
fn cleanup<D: Model>() -> Option<RawDocumentBuf> {
    match hidden_fields::<D>() {
        [] => None,
        [name] => Some(rawdoc! { "$unset": *name }),
        names => Some(rawdoc! { "$unset": raw::array(names.iter().copied()) }),
    }
}

/// A number of rows or buckets, within the 32 bits that MongoDB takes for some of them.
fn at_least_one(method: &str, count: u64) -> Result<i32> {
    if count == 0 {
        return Err(Error::invalid(format!("`{method}` needs a count of at least 1")));
    }
    Ok(count.try_into().unwrap_or(i32::MAX))
}

/// A pipeline that [`Repository::aggregate`] started. Its rows so far are of type `T`, and the next
/// stage takes the field constants of `T`.
///
/// It prints as the MongoDB stages that it sends. The examples use the models and the data in
/// [`sample`](crate::sample).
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
    stages: Vec<Stage>,
    /// Whether a stage joins a collection that is limited to a tenant, or that hides deleted
    /// documents.
    joins_scope: bool,
    /// The stage from [`cleanup`]. It is sent as late as possible, so that indexes still serve the
    /// stages before it.
    cleanup: Option<RawDocumentBuf>,
}

#[derive(Clone)]
enum Stage {
    Rendered(Result<RawDocumentBuf>),
    /// A sort is rendered last, because how it orders ties depends on the stages around it.
    Sort(Order),
}

impl Stage {
    fn rendered(&self) -> Option<&RawDocumentBuf> {
        if let Self::Rendered(Ok(stage)) = self { Some(stage) } else { None }
    }
}

impl Pipeline {
    fn push(&mut self, stages: impl IntoIterator<Item = Result<RawDocumentBuf>>) {
        self.stages.extend(stages.into_iter().map(Stage::Rendered));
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
        let mut stages = Vec::from_iter(first.transpose()?);
        let (after_source, mut rest) = (stages.len(), self.stages.into_iter());
        while let Some(stage) = rest.next() {
            match stage {
                Stage::Rendered(stage) => stages.push(stage?),
                Stage::Sort(order) if order.render()?.is_none() => {}
                Stage::Sort(order) => {
                    let later = rest.as_slice().iter().map_while(Stage::rendered);
                    stages.extend(sort::stages(&self.table, &source, order, &stages, later)?);
                }
            }
        }
        if self.table.is_confined() || self.joins_scope {
            let later = stages.split_off(after_source);
            stages.extend(self.table.guard_stages(later, source.collation.is_some())?);
        }
        Ok((source, stages))
    }

    /// Finds out whether a sort of the stored documents has to compute its keys.
    async fn settled(mut self, call: &Call<'_>) -> Result<Self> {
        let is_filter =
            |it: &&mut Stage| it.rendered().is_some_and(|it| stage::filter(it).is_some());
        if let (Some(Stage::Sort(order)), Ok(source)) =
            (self.stages.iter_mut().find(|it| !is_filter(it)), &self.source)
        {
            *order = self.table.settle(call, mem::take(order), source, Seen::Nothing).await?;
        }
        Ok(self)
    }

    /// If the rows come from a sort of the stored documents that can meet drift: that sort, and the
    /// pipeline to run again if it does.
    fn fallback(&self) -> Option<(Order, Self)> {
        let is_filter = |it: &&Stage| it.rendered().is_some_and(|it| stage::filter(it).is_some());
        let mut stages = self.stages.iter().skip_while(is_filter);
        let Stage::Sort(order) = stages.next()? else { return None };
        let keeps_rows = stages.all(|it| it.rendered().is_some_and(|it| stage::selects(it)));
        (keeps_rows && order.misplaceable().next().is_some()).then(|| (order.clone(), self.clone()))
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

    /// Continues a `search` or a `near`. The `opening` stages have already applied the filter and
    /// the tenant.
    pub(super) fn after(
        table: Arc<Table>,
        options: Options,
        collation: Option<RawDocumentBuf>,
        opening: Result<Vec<RawDocumentBuf>>,
    ) -> Self {
        let source = Ok(Query { collation, ..Query::default() });
        let mut pipeline = Pipeline {
            table,
            options,
            source,
            stages: Vec::new(),
            joins_scope: false,
            cleanup: None,
        };
        pipeline.push(
            opening.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect()),
        );
        Self::new(pipeline)
    }

    fn reshape<U>(
        mut self,
        stages: impl IntoIterator<Item = Result<RawDocumentBuf>>,
    ) -> Aggregate<U> {
        self.pipeline.reshape(stages);
        Aggregate::new(self.pipeline)
    }

    fn matching(mut self, node: Node) -> Self {
        let is_collated = matches!(&self.pipeline.source, Ok(source) if source.collation.is_some());
        let node = self.pipeline.table.exact(is_collated).lower(&node);
        self.pipeline.push([node.render().and_then(|filter| raw::single("$match", &filter))]);
        self
    }

    fn then(mut self, stage: RawDocumentBuf) -> Self {
        self.pipeline.push([Ok(stage)]);
        self
    }

    /// Keeps the rows that match.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two orders have a line of tea.
    /// let lines = orders.aggregate(Filter::all()).unwind(Order::LINES);
    /// assert_eq!(lines.filter(right(Line::SKU).eq("tea")).await?.len(), 2);
    /// # });
    /// ```
    #[doc(alias = "$match")]
    pub fn filter(self, filter: impl IntoFilter<T>) -> Self {
        self.matching(filter.into_filter().selection.into_node())
    }

    /// Orders the rows. A `sort` straight after it orders those that tie. Rows that still tie
    /// always come in the same order.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let oldest_first = users.aggregate(Filter::all()).sort(User::AGE.desc()).await?;
    /// assert_eq!(names(&oldest_first), ["Cy", "Ada", "Bo"]);
    /// # });
    /// ```
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<T>) -> Self {
        let order = sort.into_sort().order;
        match self.pipeline.stages.last_mut() {
            Some(Stage::Sort(earlier)) => earlier.extend(order),
            _ => self.pipeline.stages.push(Stage::Sort(order)),
        }
        self
    }

    /// Leaves out this many rows at the start.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let rows = users.aggregate(Filter::all()).sort(User::NAME.asc()).skip(1).await?;
    /// assert_eq!(names(&rows), ["Bo", "Cy"]);
    /// # });
    /// ```
    #[doc(alias = "$skip")]
    pub fn skip(self, skip: u64) -> Self {
        self.then(stage::skip(skip))
    }

    /// Keeps at most this many rows. Zero keeps none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let rows = users.aggregate(Filter::all()).sort(User::NAME.asc()).limit(2).await?;
    /// assert_eq!(names(&rows), ["Ada", "Bo"]);
    /// # });
    /// ```
    #[doc(alias = "$limit")]
    pub fn limit(self, limit: u64) -> Self {
        self.then(stage::limit(limit))
    }

    /// Keeps this many rows, picked at random and in no order. If there are fewer, it keeps them
    /// all. A count of 0 fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.aggregate(Filter::all()).sample(2).await?.len(), 2);
    /// # });
    /// ```
    #[doc(alias = "$sample")]
    pub fn sample(mut self, count: u64) -> Self {
        let size = Term::new(at_least_one("sample", count).map(Into::into));
        self.pipeline.push([Term::object([("size", size)]).under("$sample")]);
        self
    }

    /// Adds a stage in MongoDB's own language, and takes your word that its rows are of type `U`.
    /// The compiler checks neither. Never build it from users' input.
    ///
    /// Within a tenant, a stage that reaches other documents, such as `$lookup`, fails with
    /// `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let rows = users.aggregate(Filter::all()).raw_stage::<Stat>(doc! { "$count": "value" }).await?;
    /// assert_eq!(rows[0].value, 3);
    /// # });
    /// ```
    pub fn raw_stage<U>(self, stage: bson::Document) -> Aggregate<U> {
        let stage = self.pipeline.table.raw_stage(&stage);
        self.reshape([stage])
    }

    /// Runs the first filter, and a sort straight after it. It says which indexes served them and
    /// how much they read. A pipeline that starts from `near` fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let plan = users.aggregate(User::AGE.gte(18)).explain().await?;
    /// assert_eq!(plan.indexes, ["age_1"]);
    /// # });
    /// ```
    pub async fn explain(self) -> Result<Plan> {
        let (table, options) = (self.pipeline.table.clone(), self.pipeline.options);
        let call = table.call(options).outside();
        let (mut source, stages) = self.pipeline.settled(&call).await?.render()?;
        if stages.first().is_some_and(|first| stage::parts(first).0 == "$geoNear") {
            return Err(Error::invalid("`near` has no plan to explain: it reads its geo index"));
        }
        let filter = stages.first().and_then(|first| stage::filter(first));
        source.filter = filter.map(ToOwned::to_owned).unwrap_or_default();
        let next = stages.get(usize::from(filter.is_some()));
        let sort = next.and_then(|stage| stage.get("$sort").ok()?);
        source.sort = sort.and_then(RawBsonRef::as_document).map(ToOwned::to_owned);
        call.run(&Operation::Explain(source.into())).await?.into_plan()
    }
}

impl<T: DeserializeOwned + 'static> Aggregate<T> {
    /// Runs the pipeline, and gives its first row, or `None` if there is none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let oldest = users.aggregate(Filter::all()).sort(User::AGE.desc()).one().await?;
    /// assert_eq!(oldest.unwrap().age, 52);
    /// # });
    /// ```
    pub async fn one(self) -> Result<Option<T>> {
        Ok(self.limit(1).await?.pop())
    }
}

action!([T: DeserializeOwned + 'static] Aggregate<T> [pipeline.options] => Vec<T>, |action| {
    let table = action.pipeline.table.clone();
    let call = table.call(action.pipeline.options);
    let mut pipeline = action.pipeline;
    loop {
        let settled = pipeline.settled(&call).await?;
        let fallback = settled.fallback();
        let rows = call.documents(&settled.operation()?, Intent::Other).await?;
        match fallback.filter(|(order, _)| table.notice_drift(order, &rows).is_some()) {
            Some((_, again)) => pipeline = again,
            None => return rows.into_iter().map(|row| decode_document(&row)).collect(),
        }
    }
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

//! Several pipelines that share one pass over their rows.

use std::sync::Arc;

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use serde::de::DeserializeOwned;

use super::{Aggregate, Pipeline};
use crate::{
    backend::{Intent, Operation},
    error::{Error, Result},
    value::{decode_document, raw},
};

impl<T> Aggregate<T> {
    /// Runs several pipelines in one pass over the rows. `split` gets the rows so far, and returns
    /// a tuple of two to eight pipelines that continue them. Awaiting gives a tuple with a `Vec`
    /// for each.
    ///
    /// Put filters and options before this stage: no index serves a stage inside it, and options
    /// that are set there are ignored.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let revenue = Group::new().sum(Stat::VALUE, Order::TOTAL);
    /// let (all, largest) = orders
    ///     .aggregate(Filter::all())
    ///     .facets(|rows| (rows.clone().group(revenue), rows.sort(Order::TOTAL.desc()).limit(1)))
    ///     .await?;
    /// assert_eq!((all[0].value, largest[0].id), (90, 3));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of [`aggregate`](crate::Repository::aggregate). It also fails if the results together
    /// pass 16 MiB, and with `InvalidInput` if a pipeline does not continue the given rows.
    #[doc(alias = "$facet")]
    pub async fn facets<F: Facets>(self, split: impl FnOnce(Self) -> F) -> Result<F::Rows> {
        let table = self.pipeline.table.clone();
        let call = table.call(self.pipeline.options);
        // This limit drops nothing. It marks the end of the shared stages, so that no later sort or
        // filter is merged into them.
        let shared = Self::new(self.pipeline.settled(&call).await?).limit(u64::MAX);
        let operation = operation(shared.pipeline.clone(), split(shared).branches())?;
        let mut results = call.documents(&operation, Intent::Other).await?.into_iter();
        F::decode(&results.next().unwrap_or_default())
    }
}

fn operation(mut shared: Pipeline, Branches(branches): Branches) -> Result<Operation> {
    // Each branch must render the shared stages exactly as `shared` does. So all get the same
    // `joins_scope`, and the cleanup is left to the branches.
    let (table, joins_scope) = (shared.table.clone(), branches.iter().any(|it| it.joins_scope));
    shared.cleanup = None;
    let (source, mut pipeline) = Pipeline { joins_scope, ..shared }.render()?;
    let mut facets = RawDocumentBuf::new();
    for (at, branch) in branches.into_iter().enumerate() {
        let is_same_table = Arc::ptr_eq(&branch.table, &table);
        let (own, mut stages) = Pipeline { joins_scope, ..branch }.render()?;
        if !is_same_table || own.collation != source.collation || !stages.starts_with(&pipeline) {
            return Err(Error::invalid("each facet must continue the rows that `facets` gives it"));
        }
        // Each facet starts with the limit, because MongoDB refuses a facet with no stage.
        let stages = raw::array(stages.split_off(pipeline.len() - 1));
        raw::put(&mut facets, &name(at), stages.as_raw_bson_ref())?;
    }
    pipeline.pop();
    pipeline.push(raw::single("$facet", &facets)?);
    Ok(Operation::Aggregate { pipeline, collation: source.collation })
}

fn name(at: usize) -> String {
    format!("facet{at}")
}

fn rows<T: DeserializeOwned + 'static>(results: &RawDocument, at: usize) -> Result<Vec<T>> {
    let rows = raw::get(results, &name(at))?.into_iter().flat_map(raw::items_of);
    rows.filter_map(RawBsonRef::as_document).map(decode_document).collect()
}

pub struct Branches(Vec<Pipeline>);

#[diagnostic::on_unimplemented(
    message = "`facets` needs a tuple of two to eight pipelines, not `{Self}`",
    note = "write `|rows| (rows.clone().group(..), rows.limit(..))`, with no `.await` inside"
)]
pub trait Facets {
    type Rows;
    fn branches(self) -> Branches;
    fn decode(results: &RawDocument) -> Result<Self::Rows>;
}

macro_rules! tuples {
    ([$($row:ident $at:tt)*]) => {};
    ([$($row:ident $at:tt)*] $next:ident $next_at:tt $($rest:tt)*) => {
        tuples!(@one $($row $at)* $next $next_at);
        tuples!([$($row $at)* $next $next_at] $($rest)*);
    };
    (@one $($row:ident $at:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($row: DeserializeOwned + 'static),*> Facets for ($(Aggregate<$row>,)*) {
            type Rows = ($(Vec<$row>,)*);

            fn branches(self) -> Branches {
                Branches(vec![$(self.$at.pipeline),*])
            }

            fn decode(results: &RawDocument) -> Result<Self::Rows> {
                Ok(($(rows(results, $at)?,)*))
            }
        }
    };
}

tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7);

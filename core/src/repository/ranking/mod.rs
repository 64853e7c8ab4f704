//! Text search, which orders by score, and `near`, which orders by distance.

mod near;
mod page;
mod plan;
mod search;

use std::marker::PhantomData;

use bson::{RawDocument, RawDocumentBuf};
pub use near::{ByDistance, Near};
pub use search::{ByScore, Scored};

use self::plan::{MEASURE, Plan, Start};
use super::{Aggregate, Joined, Repository};
use crate::{
    backend::Options,
    database::Call,
    error::Result,
    model::{Model, Projection, Reader},
    query::{IntoFilter, Node, Selection},
    value::raw,
};

/// What a [`Ranking`] orders by.
pub trait Measure: 'static {
    type Row<T>;

    /// Makes a row. A lower `rank` is better: it is the distance, or the score negated.
    fn row<T>(document: T, rank: f64) -> Self::Row<T>;
}

/// A call of [`Repository::search`] or [`Repository::near`], which reads each document as a `T`.
/// Documents with the same score or distance come in `_id` order.
#[must_use = "a call does nothing until it is awaited"]
pub struct Ranking<D, T, By> {
    plan: Plan,
    pub(super) options: Options,
    pub(super) skip: u64,
    pub(super) limit: Option<u64>,
    decode: fn(&RawDocument) -> Result<T>,
    by: PhantomData<fn() -> (D, By)>,
}

impl<D: Model> Repository<D> {
    fn ranking<By>(&self, start: Start) -> Ranking<D, D, By> {
        let selection = Selection::new(Node::Everything);
        Ranking {
            plan: Plan { table: self.table.clone(), start, selection, projection: None },
            options: self.table.options(),
            skip: 0,
            limit: None,
            decode: Reader::whole().decode,
            by: PhantomData,
        }
    }
}

impl<D, T, By> Ranking<D, T, By> {
    /// Keeps only the documents that match this too.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi has "Pizza from a wood oven", and Mario has "Pizza and pasta".
    /// assert_eq!(shops.search("pizza").filter(Shop::NAME.ne("Luigi")).count().await?, 1);
    /// # });
    /// ```
    pub fn filter(mut self, filter: impl IntoFilter<D>) -> Self {
        let (mut own, filter) = (self.plan.selection, filter.into_filter());
        if matches!(own.node, Node::Everything) && own.collation.is_none() {
            own.collation.clone_from(&filter.selection.collation);
        }
        let both = crate::query::Filter::<D>::from_selection(own) & filter;
        self.plan.selection = both.selection;
        self
    }

    /// Leaves out this many documents at the start.
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Gives at most this many documents. Zero gives none.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Reads only some fields, into a struct that derives `Projection`. See
    /// [`Find::select`](super::Find::select).
    pub fn select<P: Projection<D>>(self) -> Ranking<D, P, By> {
        let (Self { plan, options, skip, limit, .. }, reader) = (self, Reader::<P>::projected());
        let plan = Plan { projection: reader.projection, ..plan };
        Ranking { plan, options, skip, limit, decode: reader.decode, by: PhantomData }
    }

    /// Counts all the documents that it finds, whatever its `skip` and `limit`.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi has "Pizza from a wood oven", and Mario has "Pizza and pasta".
    /// assert_eq!(shops.search("pizza").limit(1).count().await?, 2);
    /// # });
    /// ```
    pub async fn count(self) -> Result<u64> {
        self.total(&self.call()).await
    }

    pub(super) fn call(&self) -> Call<'_> {
        self.plan.table.call(self.options)
    }

    pub(super) async fn total(&self, call: &Call<'_>) -> Result<u64> {
        self.plan.count(call).await
    }
}

impl<D: Model, By> Ranking<D, D, By> {
    /// Starts a pipeline from the documents that it finds, in the same order. Each row is a
    /// [`Joined`], whose `left` is the document and whose `right` is its score or its distance.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// let rows = shops.search("pizza").aggregate().filter(left(Shop::NAME).eq("Mario")).await?;
    /// assert!(rows[0].right > 0.0);
    /// # });
    /// ```
    pub fn aggregate(self) -> Aggregate<Joined<D, f64>> {
        let stages = self.plan.paired(self.skip, self.limit, crate::model::hidden_fields::<D>());
        Aggregate::after(self.plan.table, self.options, self.plan.selection.collation, stages)
    }
}

impl<D, T, By: Measure> Ranking<D, T, By> {
    pub(super) fn decode(&self, rows: Vec<RawDocumentBuf>) -> Result<Vec<By::Row<T>>> {
        let row = |stored: RawDocumentBuf| {
            let document = (self.decode)(&raw::with_field(&stored, MEASURE, None)?)?;
            Ok(By::row(document, plan::rank(&stored)))
        };
        rows.into_iter().map(row).collect()
    }

    pub(super) async fn fetch(&self, call: &Call<'_>) -> Result<Vec<RawDocumentBuf>> {
        let end = self.limit.map(|limit| limit.saturating_add(self.skip));
        let rows = self.plan.first(call, None, end).await?;
        Ok(rows.into_iter().skip(self.skip.try_into().unwrap_or(usize::MAX)).collect())
    }
}

action!([D: 'static, T: 'static, By: Measure] Ranking<D, T, By> => Vec<By::Row<T>>, |ranking| {
    ranking.decode(ranking.fetch(&ranking.call()).await?)
});

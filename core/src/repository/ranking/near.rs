use serde::{Deserialize, Serialize};

use super::{Measure, Ranking, plan::Start};
use crate::{
    check::{Filterable, Path},
    geo::Point,
    model::{Located, Model},
    query::Field,
    repository::Repository,
};

/// A document with its distance from a point.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Near<T> {
    /// The document, or its projection.
    pub document: T,
    /// To the nearest point of its place. That is zero inside a polygon.
    pub meters: f64,
}

/// Marks the [`Ranking`] of places.
pub struct ByDistance;

impl Measure for ByDistance {
    type Row<T> = Near<T>;

    fn row<T>(document: T, meters: f64) -> Near<T> {
        Near { document, meters }
    }
}

impl<D: Model> Repository<D> {
    /// Finds the documents that have a place in the field. Awaiting gives a `Vec` of [`Near`]
    /// documents, the nearest to the point first.
    #[doc(alias = "$geoNear", alias = "$near")]
    pub fn near<V, M>(&self, field: Field<D, V, M>, point: Point) -> Ranking<D, D, ByDistance>
    where
        M: Path + Filterable + Located<D>,
    {
        self.ranking(Start::Near { route: field.route(), point, meters: [0.0, f64::INFINITY] })
    }
}

impl<D, T> Ranking<D, T, ByDistance> {
    /// Keeps the documents that are at most this far.
    pub fn within_meters(self, meters: f64) -> Self {
        self.bounded(1, meters)
    }

    /// Keeps the documents that are at least this far.
    pub fn beyond_meters(self, meters: f64) -> Self {
        self.bounded(0, meters)
    }

    fn bounded(mut self, end: usize, bound: f64) -> Self {
        if let Start::Near { meters, .. } = &mut self.plan.start {
            meters[end] = bound;
        }
        self
    }
}

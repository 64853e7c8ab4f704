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
    /// The distance to the nearest part of its point, line or polygon. That is zero inside a
    /// polygon.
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
    /// Finds documents by their distance from a point, the nearest first. Awaiting gives a `Vec` of
    /// [`Near`]. The field needs a geo index: `#[document(index(geo(location)))]`.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// use atomdoc::geo::Point;
    ///
    /// let nearest = shops.near(Shop::LOCATION, Point::lng_lat(4.90, 52.38)?).limit(1).await?;
    /// assert_eq!((&*nearest[0].document.name, nearest[0].meters.round()), ("Luigi", 1113.0));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored document does
    /// not fit `D`.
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
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi is in Amsterdam, and Mario is 58 km away in Rotterdam.
    /// let amsterdam = atomdoc::geo::Point::lng_lat(4.90, 52.38)?;
    /// let close = shops.near(Shop::LOCATION, amsterdam).within_meters(5000.0).await?;
    /// assert_eq!((close.len(), &*close[0].document.name), (1, "Luigi"));
    /// # });
    /// ```
    pub fn within_meters(self, meters: f64) -> Self {
        self.bounded(1, meters)
    }

    /// Keeps the documents that are at least this far.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi is in Amsterdam, and Mario is 58 km away in Rotterdam.
    /// let amsterdam = atomdoc::geo::Point::lng_lat(4.90, 52.38)?;
    /// let far = shops.near(Shop::LOCATION, amsterdam).beyond_meters(5000.0).await?;
    /// assert_eq!((far.len(), &*far[0].document.name), (1, "Mario"));
    /// # });
    /// ```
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

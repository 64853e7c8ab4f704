//! `$near`, `$nearSphere` and the search of a `$geoNear` stage.

use std::{ops::RangeInclusive, sync::OnceLock};

use atomdoc_core::{
    Error, Result,
    backend::sphere::{EARTH_METERS, Figure, Vector},
};

use super::{
    Cell, Place, Space,
    geometry::{bad_place, pair},
    places,
};
use crate::values::{Doc, Value};

pub struct Near {
    /// If a `$geoNear` stage has no `key`, this is set later from the collection's only geo index.
    pub path: OnceLock<Box<[u8]>>,
    pub space: Space,
    /// A GeoJSON query measures in meters. Others use radians, or the plane's own units.
    pub is_geojson: bool,
    center: Vector,
    /// The allowed distances. On the sphere they are in meters, whatever the query's units.
    range: RangeInclusive<f64>,
}

impl Near {
    pub fn is_operator(name: &str) -> bool {
        matches!(name, "$near" | "$nearSphere" | "$geoNear")
    }

    /// `operators` is the filter's document for the path. Its first field is the search operator.
    pub fn parse(path: &[u8], operators: Doc<'_>) -> Result<Self> {
        let (name, operand) = operators.first().unwrap_or(("", Value::NULL));
        let inner = operand.as_container().unwrap_or(Doc::EMPTY);
        let (mut center, mut limits) = (Place::center(operand).ok(), [None, None]);
        // The legacy form `[x, y, maxDistance]`.
        if let (None, [_, _, farthest]) = (&center, &Vec::from_iter(inner.values())[..])
            && let Ok(point) = pair(operand, true)
        {
            (center, limits[1]) = (Some(Place::of_pair(point)), Some(*farthest));
        }
        if operators.fields().any(|(it, _)| it.starts_with("$geo") && !Self::is_operator(it)) {
            return Err(bad_place("a path has one filter on places"));
        }
        let is_nested = center.is_none();
        for (name, value) in operators.fields().chain(inner.fields().filter(|_| is_nested)) {
            match name {
                "$minDistance" => limits[0] = Some(value),
                "$maxDistance" => limits[1] = Some(value),
                "$geometry" if is_nested => center = Some(Place::center(value).map_err(bad_place)?),
                _ if Self::is_operator(name) || name == "$uniqueDocs" => {}
                _ => {
                    let code = if operators.get(name).is_some() { 34413 } else { 2 };
                    return Err(Error::server(code, format!("`$near` does not go with `{name}`")));
                }
            }
        }
        let is_infinite =
            |it: &Value<'_>| it.as_number().is_some_and(|it| it.to_f64().is_infinite());
        match center {
            Some(_) if is_nested && operators.iter().count() > 1 => {
                Err(bad_place("the limits of `$near` go beside its `$geometry`"))
            }
            Some(center) if is_nested && !center.is_geojson => {
                Err(Error::server(16681, "the `$geometry` of `$near` is GeoJSON"))
            }
            _ if limits.iter().flatten().any(is_infinite) => {
                Err(bad_place("the limits of `$near` are finite"))
            }
            Some(center) => Self::new(Some(path), &center, name == "$nearSphere", limits),
            None => Err(bad_place("`$near` needs a point")),
        }
    }

    pub fn new(
        path: Option<&[u8]>,
        center: &Place,
        is_spherical: bool,
        [least, most]: [Option<Value<'_>>; 2],
    ) -> Result<Self> {
        let (space, point) = match (center.pair, &center.figures[..]) {
            (Some([x, y]), _) if !is_spherical && !center.is_geojson => {
                (Space::Plane, Vector([x, y, 0.0]))
            }
            (_, [Figure::Point(point)]) => (Space::Sphere, *point),
            _ => return Err(Error::server(17444, "the point is not on the sphere")),
        };
        let path = path.map(|it| OnceLock::from(Box::<[u8]>::from(it))).unwrap_or_default();
        let is_geojson = center.is_geojson;
        let near = Self { path, space, is_geojson, center: point, range: 0.0..=f64::MAX };
        let limit = |limit: Option<Value<'_>>, otherwise| {
            let number = limit.map_or(Some(otherwise), |it| Some(it.as_number()?.to_f64()));
            let number = number.filter(|it| *it >= 0.0).map(|it| it * near.unit());
            number.ok_or_else(|| bad_place("a distance is a number that is not negative"))
        };
        Ok(Self { range: limit(least, 0.0)?..=limit(most, f64::MAX)?, ..near })
    }

    /// Divide a [`Near::distance`] by this to get it in the query's units.
    pub fn unit(&self) -> f64 {
        if self.space == Space::Sphere && !self.is_geojson { EARTH_METERS } else { 1.0 }
    }

    /// The distance to the document's nearest place, and that place, if it is in range.
    pub fn distance<'a>(&self, document: Doc<'a>) -> Option<(f64, Value<'a>)> {
        let to = |value| {
            let place = Place::stored(value).ok()?;
            let distance = match self.space {
                Space::Plane => {
                    place.pair.map(|[x, y]| (Vector([x, y, 0.0]) - self.center).length())
                }
                Space::Sphere => (place.figures.iter())
                    .map(|figure| figure.distance(self.center) * EARTH_METERS)
                    .reduce(f64::min),
            };
            Some((distance?, value))
        };
        let nearest = places(document, self.path.get()?, true)
            .into_iter()
            .filter_map(to)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.filter(|(distance, _)| self.range.contains(distance))
    }

    /// Whether the shortest way to the place crosses the 180th meridian.
    pub fn wraps_to(&self, place: Value<'_>) -> bool {
        let longitude = self.center.0[1].atan2(self.center.0[0]).to_degrees();
        self.space == Space::Sphere
            && pair(place, true).is_ok_and(|[x, _]| (x - longitude).abs() > 180.0)
    }

    /// The least distance of anything in the cell, unless nothing in it is in range.
    pub fn reach(&self, cell: Cell) -> Option<f64> {
        let [least, most] = match self.space {
            Space::Plane => {
                cell.distances(self.center * Space::PLANE.recip()).map(|it| it * Space::PLANE)
            }
            Space::Sphere => (cell.distances(self.center))
                .map(|chord| 2.0 * (chord / 2.0).min(1.0).asin() * EARTH_METERS),
        };
        (least <= *self.range.end() && most >= *self.range.start()).then_some(least)
    }
}

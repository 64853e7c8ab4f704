//! To and from the crate `geo-types`, whose `x` is the longitude.

use super::{LineString, Point, Polygon};
use crate::error::{Error, Result};

fn line(points: &[Point]) -> geo_types::LineString {
    points.iter().map(|point| geo_types::Point::from(*point)).collect()
}

fn points(line: &geo_types::LineString) -> Result<Vec<Point>> {
    line.points().map(Point::try_from).collect()
}

impl From<Point> for geo_types::Point {
    fn from(point: Point) -> Self {
        Self::new(point.lng(), point.lat())
    }
}

impl TryFrom<geo_types::Point> for Point {
    type Error = Error;

    fn try_from(point: geo_types::Point) -> Result<Self> {
        Self::lng_lat(point.x(), point.y())
    }
}

impl From<LineString> for geo_types::LineString {
    fn from(own: LineString) -> Self {
        line(own.points())
    }
}

impl TryFrom<geo_types::LineString> for LineString {
    type Error = Error;

    fn try_from(line: geo_types::LineString) -> Result<Self> {
        Self::new(points(&line)?)
    }
}

impl From<Polygon> for geo_types::Polygon {
    fn from(own: Polygon) -> Self {
        Self::new(line(own.exterior()), own.holes().iter().map(|hole| line(hole)).collect())
    }
}

impl TryFrom<geo_types::Polygon> for Polygon {
    type Error = Error;

    fn try_from(polygon: geo_types::Polygon) -> Result<Self> {
        let rings = [polygon.exterior()].into_iter().chain(polygon.interiors());
        Self::checked(rings.map(points).collect::<Result<_>>()?)
    }
}

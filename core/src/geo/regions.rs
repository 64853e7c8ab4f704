use bson::rawdoc;

use super::Point;
use crate::{
    error::{Error, Result},
    query::Node,
    sphere::{EARTH_METERS, Vector},
};

/// All that is at most some distance from a point.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Circle {
    center: Point,
    meters: f64,
}

/// What a map shows: the points between two meridians and two parallels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    south_west: Point,
    north_east: Point,
}

impl Circle {
    /// Fails if the radius is negative or not a number.
    pub fn new(center: Point, meters: f64) -> Result<Self> {
        check_distance(meters).map(|meters| Self { center, meters })
    }

    pub(super) fn test(self) -> Node {
        in_cap([self.center.lng(), self.center.lat()], self.meters / EARTH_METERS)
    }
}

impl Bounds {
    /// If the first corner has the greater longitude, the map lies across the 180th meridian. Fails
    /// if it has the greater latitude.
    pub fn new(south_west: Point, north_east: Point) -> Result<Self> {
        match south_west.lat() <= north_east.lat() {
            true => Ok(Self { south_west, north_east }),
            false => Err(Error::invalid("the south-west corner of a map lies north of the other")),
        }
    }

    /// A geo index serves no `$box`, so `for_index` adds a circle around each.
    pub(super) fn test(self, for_index: bool) -> Node {
        let ([west, east], [south, north]) = (
            [self.south_west.lng(), self.north_east.lng()],
            [self.south_west.lat(), self.north_east.lat()],
        );
        let between = |(west, east): (f64, f64)| {
            let inside =
                Node::test("", "$geoWithin", rawdoc! { "$box": [[west, south], [east, north]] });
            // Up to half the way round, no point is further from the middle than a corner.
            let middle = [(west + east) / 2.0, (south + north) / 2.0];
            let reach =
                |lat| Vector::on_sphere(middle[0], middle[1]).angle(Vector::on_sphere(west, lat));
            match for_index && east - west <= 180.0 {
                true => inside.and(in_cap(middle, reach(south).max(reach(north)) + 1e-8)),
                false => inside,
            }
        };
        let parts =
            if west <= east { vec![(west, east)] } else { vec![(west, 180.0), (-180.0, east)] };
        Node::any(parts.into_iter().map(between))
    }
}

pub(crate) fn check_distance(meters: f64) -> Result<f64> {
    match meters >= 0.0 {
        true => Ok(meters.min(4.0 * EARTH_METERS)),
        false => Err(Error::invalid("a distance is a number that is not negative")),
    }
}

fn in_cap([lng, lat]: [f64; 2], radians: f64) -> Node {
    Node::test("", "$geoWithin", rawdoc! { "$centerSphere": [[lng, lat], radians] })
}

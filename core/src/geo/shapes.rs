use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    sphere::{Area, Chain, EARTH_METERS, Vector},
};

/// A [`Point`], a [`LineString`] or a [`Polygon`], or a reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a point, a line or a polygon of `atomdoc::geo`"
)]
pub trait Geometry: Serialize + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

/// A place on the Earth.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "GeoJson<Position>", try_from = "GeoJson<Position>")]
pub struct Point {
    lng: f64,
    lat: f64,
}

/// A way through two or more points. Each step takes the shortest way over the globe.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "GeoJson<Vec<Position>>", try_from = "GeoJson<Vec<Position>>")]
pub struct LineString(Vec<Point>);

/// The smaller of the two areas that a ring divides the globe into, perhaps with holes. It does not
/// matter which way a ring runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "GeoJson<Vec<Vec<Position>>>", try_from = "GeoJson<Vec<Vec<Position>>>")]
pub struct Polygon(Vec<Vec<Point>>);

impl Point {
    /// Takes degrees, longitude first. Fails unless that is from -180 to 180, and the latitude from
    /// -90 to 90.
    pub fn lng_lat(lng: f64, lat: f64) -> Result<Self> {
        Vector::from_degrees(lng, lat).map(|_| Self { lng, lat }).ok_or_else(|| {
            Error::invalid(
                "a point needs a longitude from -180 to 180, then a latitude from -90 to 90",
            )
        })
    }

    /// Degrees east of Greenwich.
    pub fn lng(self) -> f64 {
        self.lng
    }

    /// Degrees north of the equator.
    pub fn lat(self) -> f64 {
        self.lat
    }

    /// The distance as [`near`](crate::Repository::near) measures it, on a sphere.
    pub fn meters_to(self, other: Self) -> f64 {
        self.vector().angle(other.vector()) * EARTH_METERS
    }

    fn vector(self) -> Vector {
        Vector::on_sphere(self.lng, self.lat)
    }
}

impl LineString {
    /// Fails unless two of the points differ.
    pub fn new(points: impl IntoIterator<Item = Point>) -> Result<Self> {
        let points = Vec::from_iter(points);
        Chain::new(vectors(&points)).map(|_| Self(points)).map_err(Error::invalid)
    }

    /// Its points, in order.
    pub fn points(&self) -> &[Point] {
        &self.0
    }
}

impl Polygon {
    /// Takes the corners in order, and closes the ring if it is open. Fails if there are fewer than
    /// three, if one comes twice, or if two edges cross.
    pub fn new(corners: impl IntoIterator<Item = Point>) -> Result<Self> {
        Self::checked(vec![closed(corners)])
    }

    /// The same polygon without the area of another ring. Fails unless that lies inside it.
    pub fn with_hole(mut self, corners: impl IntoIterator<Item = Point>) -> Result<Self> {
        self.0.push(closed(corners));
        Self::checked(self.0)
    }

    /// The outer ring. Its last point repeats the first.
    pub fn exterior(&self) -> &[Point] {
        &self.0[0]
    }

    /// The rings of its holes.
    pub fn holes(&self) -> &[Vec<Point>] {
        &self.0[1..]
    }

    pub(super) fn checked(rings: Vec<Vec<Point>>) -> Result<Self> {
        let area = Area::new(rings.iter().map(|ring| vectors(ring)).collect());
        area.map(|_| Self(rings)).map_err(Error::invalid)
    }
}

fn closed(corners: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut ring = Vec::from_iter(corners);
    ring.extend(ring.first().copied().filter(|first| Some(first) != ring.last()));
    ring
}

fn vectors(points: &[Point]) -> Vec<Vector> {
    points.iter().map(|point| point.vector()).collect()
}

#[derive(Serialize, Deserialize)]
struct GeoJson<C> {
    #[serde(rename = "type")]
    kind: std::borrow::Cow<'static, str>,
    coordinates: C,
}

/// A longitude and a latitude. It is no array of two, which would drop a height in silence.
type Position = Vec<f64>;

/// What has coordinates of the type `C`.
trait Coordinates<C>: Sized {
    fn write(self) -> C;
    fn read(coordinates: C) -> Result<Self>;
}

impl Coordinates<Position> for Point {
    fn write(self) -> Position {
        vec![self.lng, self.lat]
    }

    fn read(position: Position) -> Result<Self> {
        match position[..] {
            [lng, lat] => Self::lng_lat(lng, lat),
            _ => Err(Error::invalid("a position is a longitude and a latitude, with no height")),
        }
    }
}

impl<C, T: Coordinates<C>> Coordinates<Vec<C>> for Vec<T> {
    fn write(self) -> Vec<C> {
        self.into_iter().map(T::write).collect()
    }

    fn read(all: Vec<C>) -> Result<Self> {
        all.into_iter().map(T::read).collect()
    }
}

macro_rules! geojson {
    ($($type:ident($coordinates:ty): |$shape:ident| $points:expr, $checked:expr;)*) => {$(
        impl From<$type> for GeoJson<$coordinates> {
            fn from($shape: $type) -> Self {
                Self { kind: stringify!($type).into(), coordinates: $points.write() }
            }
        }

        impl TryFrom<GeoJson<$coordinates>> for $type {
            type Error = Error;

            fn try_from(json: GeoJson<$coordinates>) -> Result<Self> {
                match &*json.kind {
                    stringify!($type) => Coordinates::read(json.coordinates).and_then($checked),
                    _ => Err(Error::invalid(concat!("the `type` must be ", stringify!($type)))),
                }
            }
        }

        impl sealed::Sealed for $type {}
        impl sealed::Sealed for &$type {}
        impl Geometry for $type {}
        impl Geometry for &$type {}
        crate::leaf!($type);
    )*};
}

geojson! {
    Point(Position): |point| point, Ok;
    LineString(Vec<Position>): |line| line.0, |points: Vec<Point>| LineString::new(points);
    Polygon(Vec<Vec<Position>>): |polygon| polygon.0, Polygon::checked;
}

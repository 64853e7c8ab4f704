//! Geometry on the sphere, where an edge is the shortest way between its ends. It checks the
//! shapes that applications build, and answers the memory backend's queries.

mod area;
mod chain;
mod vector;
mod verdict;

pub use area::Area;
pub use chain::Chain;
pub use vector::{Ball, Vector};
pub use verdict::Verdict;

/// The radius of the Earth that MongoDB uses.
pub const EARTH_METERS: f64 = 6_378_100.0;

/// Things that are this many radians apart touch. It is 3 mm on the Earth, about what a server allows.
pub const TOUCH: f64 = 5e-10;

/// One connected shape.
#[derive(Clone)]
pub enum Figure {
    Point(Vector),
    Line(Chain),
    Area(Area),
}

impl Figure {
    /// A ball that contains the whole figure.
    pub fn ball(&self) -> Ball {
        match self {
            Self::Point(center) => Ball { center: *center, radius: 0.0 },
            Self::Line(line) => line.ball(),
            Self::Area(area) => area.ball(),
        }
    }

    /// How far its nearest point is, in radians.
    pub fn distance(&self, from: Vector) -> f64 {
        match self {
            Self::Point(point) => from.angle(*point),
            Self::Line(line) => line.distance(from),
            Self::Area(area) if area.holds(from) => 0.0,
            Self::Area(area) => area.borders().map(|it| it.distance(from)).fold(f64::MAX, f64::min),
        }
    }

    fn covers(&self, point: Vector) -> bool {
        match self {
            Self::Point(own) => *own == point,
            Self::Line(line) => line.touches(point),
            Self::Area(area) => area.holds(point) || area.borders().any(|it| it.touches(point)),
        }
    }

    fn chains(&self) -> impl Iterator<Item = &Chain> {
        let (line, area) = match self {
            Self::Point(_) => (None, None),
            Self::Line(line) => (Some(line), None),
            Self::Area(area) => (None, Some(area)),
        };
        line.into_iter().chain(area.into_iter().flat_map(Area::borders))
    }

    fn grazes(&self, other: &Self) -> bool {
        self.chains().any(|own| other.chains().any(|it| own.grazes(it)))
    }

    /// Two areas that only share corners and edges do not intersect.
    pub fn intersects(&self, other: &Self) -> Verdict {
        let verdict = match (self, other) {
            (Self::Point(point), any) | (any, Self::Point(point)) => any.covers(*point).into(),
            _ if !self.ball().meets(other.ball()) => Verdict::No,
            (Self::Line(a), Self::Line(b)) => a.meets(b).into(),
            (Self::Line(line), Self::Area(area)) | (Self::Area(area), Self::Line(line)) => {
                Verdict::any(area.holds_pieces(line))
            }
            (Self::Area(a), Self::Area(b)) => a.overlaps(b).into(),
        };
        if verdict == Verdict::No && self.grazes(other) { Verdict::TooClose } else { verdict }
    }

    /// A point on the border counts as inside, and so does an area that shares corners and edges.
    pub fn is_within(&self, other: &Self) -> Verdict {
        match (self, other) {
            (Self::Point(point), Self::Area(_)) => other.covers(*point).into(),
            (Self::Line(line), Self::Area(area)) => Verdict::all(area.holds_pieces(line)),
            (Self::Area(own), Self::Area(area)) if own.is_within(area) => {
                if self.grazes(other) {
                    Verdict::TooClose
                } else {
                    Verdict::Yes
                }
            }
            _ => Verdict::No,
        }
    }

    /// Whether all of it is within the angle of `center`.
    pub fn is_near(&self, center: Vector, angle: f64) -> bool {
        match self {
            Self::Point(point) => center.angle(*point) <= angle + TOUCH,
            _ => self.distance(-center) >= std::f64::consts::PI - angle,
        }
    }
}

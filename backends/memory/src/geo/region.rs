//! `$geoWithin` and `$geoIntersects`.

use atomdoc_core::{
    Error, Result,
    backend::sphere::{Ball, Figure, Vector, Verdict},
};

use super::{
    Place, Space,
    geometry::{Reason, bad_place, pair},
};
use crate::values::{Doc, Value};

pub enum Region {
    Within(Vec<Figure>),
    Intersecting(Vec<Figure>),
    /// A center, and a radius in radians.
    Cap(Vector, f64),
    /// `Circle`, `Box` and `Polygon` lie in the plane, and match only points.
    Circle([f64; 2], f64),
    Box([[f64; 2]; 2]),
    Polygon(Vec<[f64; 2]>),
}

impl Region {
    pub fn parse(operand: Value<'_>, intersects: bool) -> Result<Self> {
        let shapes = operand.as_doc().unwrap_or(Doc::EMPTY).fields();
        let shapes = shapes.filter(|(name, _)| *name != "$uniqueDocs");
        let mut region = Err("a filter on places needs a shape");
        for (name, spec) in shapes {
            region = Ok(Self::shape(name, spec, intersects).map_err(bad_place)?);
        }
        region.map_err(bad_place)
    }

    fn shape(name: &str, spec: Value<'_>, intersects: bool) -> Result<Self, Reason> {
        let parts = Vec::from_iter(spec.as_container().unwrap_or(Doc::EMPTY).values());
        let radius = |radius: Value<'_>| {
            let radius = radius.as_number().map(|it| it.to_f64()).filter(|it| *it >= 0.0);
            radius.ok_or("a radius is a number that is not negative")
        };
        match (name, &parts[..]) {
            ("$geometry", _) => match Place::asked(spec)?.figures {
                none if none.is_empty() => Err("the point is not on the sphere"),
                figures if intersects => Ok(Self::Intersecting(figures)),
                figures if figures.iter().any(|it| matches!(it, Figure::Area(_))) => {
                    Ok(Self::Within(figures))
                }
                _ => Err("`$geoWithin` needs a polygon"),
            },
            _ if intersects => Err("`$geoIntersects` needs a `$geometry`"),
            ("$centerSphere", [center, size]) => {
                let [longitude, latitude] = pair(*center, false)?;
                let center = Vector::from_degrees(longitude, latitude);
                Ok(Self::Cap(center.ok_or("the center is not on the sphere")?, radius(*size)?))
            }
            ("$center", [center, size]) => Ok(Self::Circle(pair(*center, false)?, radius(*size)?)),
            ("$box", [a, b, ..]) => Ok(Self::Box([pair(*a, false)?, pair(*b, false)?])),
            ("$polygon", [_, _, _, ..]) => {
                parts.iter().map(|it| pair(*it, false)).collect::<Result<_, _>>().map(Self::Polygon)
            }
            _ => Err("this is no shape"),
        }
    }

    pub fn matches(&self, value: Value<'_>) -> Result<bool> {
        let Ok(Place { pair, figures, .. }) = Place::stored(value) else { return Ok(false) };
        let against = |others: &[Figure], own, ask: fn(&Figure, &Figure) -> Verdict| {
            Verdict::any(others.iter().map(|other| ask(own, other)))
        };
        Ok(match (self, pair) {
            (Self::Within(_) | Self::Cap(..), _) if figures.is_empty() => false,
            (Self::Within(areas), _) => {
                let each = figures.iter().map(|it| against(areas, it, Figure::is_within));
                certain(Verdict::all(each), "$geoWithin")?
            }
            (Self::Intersecting(others), _) => {
                let each = figures.iter().map(|it| against(others, it, Figure::intersects));
                certain(Verdict::any(each), "$geoIntersects")?
            }
            (Self::Cap(center, angle), _) => figures.iter().all(|it| it.is_near(*center, *angle)),
            (_, None) => false,
            (Self::Circle([x, y], radius), Some(it)) => (it[0] - x).hypot(it[1] - y) <= *radius,
            (Self::Box([a, b]), Some(it)) => is_between(it, *a, *b),
            (Self::Polygon(corners), Some(it)) => encloses(corners, it),
        })
    }

    pub fn is_cap(&self) -> bool {
        matches!(self, Self::Cap(..))
    }

    /// Balls that limit an index scan: every match has a point in one of them.
    pub fn bounds(&self) -> (Space, Vec<Ball>) {
        let around = |corners: &[[f64; 2]]| {
            let corner = |pick: fn(f64, f64) -> f64| {
                let end =
                    |axis: usize| corners.iter().map(|it| it[axis]).fold(corners[0][axis], pick);
                Space::flat([0, 1].map(|axis| end(axis).clamp(-Space::PLANE, Space::PLANE)), 0.0)
            };
            (Space::Plane, vec![corner(f64::min).with(corner(f64::max))])
        };
        match self {
            Self::Within(figures) | Self::Intersecting(figures) => {
                (Space::Sphere, figures.iter().map(Figure::ball).collect())
            }
            Self::Cap(center, angle) => (Space::Sphere, vec![Ball::around(*center, *angle)]),
            Self::Circle(center, radius) => (Space::Plane, vec![Space::flat(*center, *radius)]),
            Self::Box(corners) => around(corners),
            Self::Polygon(corners) => around(corners),
        }
    }
}

fn certain(verdict: Verdict, operator: &str) -> Result<bool> {
    match verdict {
        Verdict::TooClose => {
            Err(Error::unsupported(&format!("{operator} of shapes that only touch")))
        }
        verdict => Ok(verdict == Verdict::Yes),
    }
}

fn is_between(point: [f64; 2], a: [f64; 2], b: [f64; 2]) -> bool {
    (0..2).all(|axis| (a[axis].min(b[axis])..=a[axis].max(b[axis])).contains(&point[axis]))
}

/// The border counts as inside.
fn encloses(corners: &[[f64; 2]], point @ [x, y]: [f64; 2]) -> bool {
    let mut is_inside = false;
    for (a, b) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let side = (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);
        if side == 0.0 && is_between(point, *a, *b) {
            return true;
        }
        is_inside ^= (a[1] > y) != (b[1] > y) && (side > 0.0) == (b[1] > a[1]);
    }
    is_inside
}

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    f64::consts::TAU,
};

use super::{
    Ball, Chain, Vector, Verdict,
    chain::{ASKEW, Edge},
};

/// A closed chain, and one of its two sides.
#[derive(Clone)]
struct Ring {
    border: Chain,
    /// A point off the border, and whether it is on that side.
    known: (Vector, bool),
}

impl Ring {
    fn new(points: Vec<Vector>, takes_left: bool) -> Result<Self, &'static str> {
        if points.first() != points.last() {
            return Err("a ring must end where it starts");
        }
        let border = Chain::new(points).ok().filter(|it| it.points.len() > 3);
        let border = border.ok_or("a ring needs three different points")?;
        let mut seen = HashSet::new();
        if !border.points[1..].iter().all(|point| seen.insert(point.bits())) {
            return Err("a ring may not pass a point twice");
        }
        if border.is_cut_by(&border) {
            return Err("the edges of a ring may not cross");
        }
        // Adds up the signed areas of the triangles from one point, the hub, to each edge. That
        // gives the area of the side that does not contain the point opposite the hub. The sum is
        // positive if that side is on the left.
        let hub = (border.points[0] + ASKEW * 1e-4).unit();
        let triangle = |Edge(a, b)| {
            2.0 * (a - hub).cross(b - hub).dot(hub).atan2(1.0 + hub.dot(a) + a.dot(b) + b.dot(hub))
        };
        let area: f64 = border.edges().map(triangle).sum();
        let is_half = (area.abs() - TAU).abs() < 1e-9;
        let is_inside = if takes_left || is_half { area < 0.0 } else { area.abs() > TAU };
        Ok(Self { border, known: (-hub, is_inside) })
    }

    fn holds(&self, point: Vector) -> bool {
        let way = Edge(self.known.0, point);
        let normal = way.0.cross(way.1).unit();
        let near = self.border.edges_in(|it| normal.dot(it.center).abs() <= it.radius + 1e-9);
        let crossed = near.filter(|edge| edge.crosses(way, |side| Some(side > 0.0)));
        self.known.1 == (crossed.count() % 2 == 0)
    }
}

/// A polygon: an outer ring, and any holes.
#[derive(Clone)]
pub struct Area {
    rings: Vec<Ring>,
    ball: Ball,
}

impl Area {
    /// The smaller side of the first ring, without the smaller side of each other one.
    pub fn new(rings: Vec<Vec<Vector>>) -> Result<Self, &'static str> {
        let rings = rings.into_iter().map(|points| Ring::new(points, false).map(Self::of));
        let rings = rings.collect::<Result<Vec<_>, _>>()?;
        let (outer, holes) = rings.split_first().ok_or("a polygon needs a ring")?;
        let (mut owners, mut touching) = (HashMap::new(), HashSet::new());
        for (at, ring) in rings.iter().enumerate() {
            for point in &ring.rings[0].border.points[1..] {
                if owners.insert(point.bits(), at).is_some_and(|it| !touching.insert((it, at))) {
                    return Err("two rings may share only one point");
                }
            }
        }
        // Of two rings that do not cross, any point of one tells on which side of the other it lies.
        let encloses = |a: &Self, b: &Self| {
            let points = &b.rings[0].border.points;
            a.holds((points[0] + points[1]).unit())
        };
        for (at, hole) in holes.iter().enumerate() {
            if rings[..=at].iter().any(|it| it.rings[0].border.is_cut_by(&hole.rings[0].border)) {
                return Err("two rings may not cross or run along each other");
            } else if !encloses(outer, hole) {
                return Err("a hole must lie inside the first ring");
            } else if holes[..at]
                .iter()
                .any(|it| it.ball.meets(hole.ball) && (encloses(it, hole) || encloses(hole, it)))
            {
                return Err("holes may not overlap");
            }
        }
        Ok(Self { ball: outer.ball, rings: rings.into_iter().flat_map(|it| it.rings).collect() })
    }

    /// What lies to the left of the ring, however large.
    pub fn left_of(ring: Vec<Vector>) -> Result<Self, &'static str> {
        Ring::new(ring, true).map(Self::of)
    }

    fn of(ring: Ring) -> Self {
        // The sphere outside the border's ball is all on one side of the border.
        let ball = ring.border.ball();
        let is_enclosed = ball.radius < 0.9 && !ring.holds(-ball.center.unit());
        Self { ball: if is_enclosed { ball } else { Ball::EVERYTHING }, rings: vec![ring] }
    }

    pub(super) fn ball(&self) -> Ball {
        self.ball
    }

    pub(super) fn borders(&self) -> impl Iterator<Item = &Chain> + Clone {
        self.rings.iter().map(|ring| &ring.border)
    }

    /// A point on a border may fall either way.
    pub(super) fn holds(&self, point: Vector) -> bool {
        self.ball.meets(Ball { center: point, radius: 0.0 })
            && self.rings[0].holds(point)
            && !self.rings[1..].iter().any(|hole| hole.holds(point))
    }

    /// The area's borders cut the line into pieces. This says for each piece whether it is inside.
    /// A piece that runs along a border is inside if the area lies to its left.
    pub(super) fn holds_pieces<'a>(&'a self, line: &'a Chain) -> impl Iterator<Item = Verdict> {
        let grazes = LazyCell::new(|| self.borders().any(|border| border.grazes(line)));
        line.banks(self.borders()).map(move |banks| match banks.map(|it| self.holds(it)) {
            [left, right] if left != right && *grazes => Verdict::TooClose,
            [left, _] => left.into(),
        })
    }

    /// A point of each region into which the borders of the two divide the sphere.
    fn regions<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Vector> {
        let along = |own: &'a Self, other: &'a Self| {
            own.borders().flat_map(|border| border.banks(other.borders()).flatten())
        };
        along(self, other).chain(along(other, self))
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.regions(other).any(|it| self.holds(it) && other.holds(it))
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.ball.meets(other.ball)
            && self.regions(other).all(|it| !self.holds(it) || other.holds(it))
    }
}

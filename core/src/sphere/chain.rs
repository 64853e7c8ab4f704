use std::ops::Range;

use super::{Ball, TOUCH, Vector};

/// How far beside an edge a point is sampled. It is far above rounding errors, and far below
/// [`TOUCH`].
const ASIDE: f64 = 1e-12;

/// An arbitrary direction, which is unlikely to be parallel to any edge that people draw.
pub(super) const ASKEW: Vector = Vector([0.37, 0.61, 0.89]);

/// The shortest way between two points.
#[derive(Clone, Copy)]
pub(super) struct Edge(pub Vector, pub Vector);

impl Edge {
    pub fn ball(self) -> Ball {
        Ball { center: (self.0 + self.1) * 0.5, radius: (self.0 - self.1).length() / 2.0 }
    }

    /// Whether the two edges cross. `is_left` turns the result of `Vector::side` into a side, and
    /// so decides about a point that lies exactly on an edge's great circle.
    pub fn crosses(self, other: Self, is_left: fn(f64) -> Option<bool>) -> bool {
        let sides = |ends: Self, of: Self| {
            is_left(ends.0.side(of.0, of.1)).zip(is_left(ends.1.side(of.0, of.1)))
        };
        // Two great circles meet at two opposite points. The order of the sides shows whether both
        // edges pass through the same one.
        sides(self, other).is_some_and(|(a, b)| a != b && sides(other, self) == Some((b, a)))
    }

    /// Whether each has the other's ends on different sides of it.
    fn cuts(self, other: Self) -> bool {
        self.crosses(other, |side| (side != 0.0).then_some(side > 0.0))
    }

    fn ends_at(self, point: Vector) -> bool {
        self.0 == point || self.1 == point
    }

    /// Whether the point lies exactly on it, between its ends.
    fn passes(self, point: Vector) -> bool {
        point.side(self.0, self.1) == 0.0 && (self.0 - point).dot(self.1 - point) < 0.0
    }

    fn distance(self, point: Vector) -> f64 {
        let normal = self.0.normal(self.1);
        let foot = point - normal * (point.dot(normal) / normal.dot(normal));
        match normal.cross(self.0).dot(foot) > 0.0 && self.1.cross(normal).dot(foot) > 0.0 {
            true => point.angle(foot.unit()),
            false => point.angle(self.0).min(point.angle(self.1)),
        }
    }

    /// The point where the other edge crosses this one, and the ends of the other that touch it.
    fn meetings(self, other: Self) -> impl Iterator<Item = Vector> {
        let crossing = self.cuts(other).then(|| {
            let point = self.0.normal(self.1).cross(other.0.normal(other.1)).unit();
            if point.dot(self.0 + self.1) < 0.0 { -point } else { point }
        });
        [other.0, other.1]
            .into_iter()
            .filter(move |end| self.distance(*end) <= TOUCH)
            .chain(crossing)
    }
}

/// Edges that follow each other.
#[derive(Clone)]
pub struct Chain {
    pub(super) points: Vec<Vector>,
    /// A binary tree over the edges, parents first, so that a search reads few of them.
    balls: Vec<Ball>,
}

impl Chain {
    /// A line through the points.
    pub fn new(mut points: Vec<Vector>) -> Result<Self, &'static str> {
        points.dedup();
        if points.len() < 2 {
            return Err("a line needs two different points");
        }
        let mut chain = Self { points, balls: Vec::new() };
        chain.enclose(0..chain.points.len() - 1);
        Ok(chain)
    }

    fn enclose(&mut self, edges: Range<usize>) -> Ball {
        let at = self.balls.len();
        self.balls.push(self.edge(edges.start).ball());
        if edges.len() > 1 {
            let middle = edges.start + edges.len() / 2;
            self.balls[at] =
                self.enclose(edges.start..middle).with(self.enclose(middle..edges.end));
        }
        self.balls[at]
    }

    pub(super) fn ball(&self) -> Ball {
        self.balls[0]
    }

    fn edge(&self, at: usize) -> Edge {
        Edge(self.points[at], self.points[at + 1])
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = Edge> {
        self.points.windows(2).map(|ends| Edge(ends[0], ends[1]))
    }

    /// Searches the tree for edges, and enters only the balls that are `wanted`.
    pub(super) fn edges_in(&self, wanted: impl Fn(Ball) -> bool) -> impl Iterator<Item = Edge> {
        let mut pending = vec![(0, 0..self.points.len() - 1)];
        std::iter::from_fn(move || {
            loop {
                let (at, edges) = pending.pop()?;
                let half = edges.len() / 2;
                match wanted(self.balls[at]) {
                    true if half == 0 => return Some(self.edge(edges.start)),
                    true => pending.extend([
                        (at + 2 * half, edges.start + half..edges.end),
                        (at + 1, edges.start..edges.start + half),
                    ]),
                    false => {}
                }
            }
        })
    }

    pub(super) fn distance(&self, point: Vector) -> f64 {
        self.edges().map(|edge| edge.distance(point)).fold(f64::INFINITY, f64::min)
    }

    /// The edges that touch the point.
    fn edges_at(&self, point: Vector) -> impl Iterator<Item = Edge> {
        let ball = Ball { center: point, radius: 0.0 };
        self.edges_in(move |it| it.meets(ball)).filter(move |edge| edge.distance(point) <= TOUCH)
    }

    pub(super) fn touches(&self, point: Vector) -> bool {
        self.edges_at(point).next().is_some()
    }

    fn meetings(&self, edge: Edge) -> impl Iterator<Item = Vector> {
        let ball = edge.ball();
        self.edges_in(move |it| it.meets(ball)).flat_map(move |own| edge.meetings(own))
    }

    /// Whether it meets the other anywhere but at a point that both have.
    pub(super) fn is_cut_by(&self, other: &Self) -> bool {
        let is_cut = |edge: Edge| {
            let mut near = self.edges_in(move |it| it.meets(edge.ball()));
            near.any(|own| own.cuts(edge) || own.passes(edge.0) || edge.passes(own.0))
        };
        self.ball().meets(other.ball()) && other.edges().any(is_cut)
    }

    /// Whether they share a point, or cross in a way that no rounding could undo.
    pub(super) fn meets(&self, other: &Self) -> bool {
        let crosses = |shift: Vector| {
            other.edges().map(|Edge(a, b)| Edge(a + shift, b + shift)).any(|edge| {
                self.edges_in(move |it| it.meets(edge.ball())).any(|own| own.cuts(edge))
            })
        };
        let is_shared = |point: &Vector| self.edges_at(*point).any(|edge| edge.ends_at(*point));
        self.ball().meets(other.ball())
            && (other.points.iter().any(is_shared)
                || (crosses(ASKEW * ASIDE) && crosses(ASKEW * -ASIDE)))
    }

    /// Whether a point of either touches an edge of the other, and is not an end of that edge.
    pub(super) fn grazes(&self, other: &Self) -> bool {
        let rests_on = |a: &Self, b: &Self| {
            a.points.iter().any(|point| b.edges_at(*point).any(|edge| !edge.ends_at(*point)))
        };
        self.ball().meets(other.ball()) && (rests_on(self, other) || rests_on(other, self))
    }

    /// Cuts the chain where it meets the borders, and gives a point just left and a point just
    /// right of each piece. Every region next to the chain contains one of those points.
    pub(super) fn banks<'a>(
        &'a self,
        borders: impl Iterator<Item = &'a Self> + Clone,
    ) -> impl Iterator<Item = [Vector; 2]> {
        self.edges().flat_map(move |edge| {
            let (normal, length) = (edge.0.normal(edge.1).unit(), edge.0.angle(edge.1));
            let meetings = borders.clone().flat_map(|border| border.meetings(edge));
            let mut cuts = Vec::from_iter(meetings.map(|point| edge.0.angle(point)));
            cuts.retain(|cut| (TOUCH..length - TOUCH).contains(cut));
            cuts.sort_by(f64::total_cmp);
            cuts.dedup_by(|next, kept| *next - *kept < TOUCH);
            cuts.into_iter().chain([length]).scan(0.0, move |start, end| {
                let (sin, cos) = f64::sin_cos((std::mem::replace(start, end) + end) / 2.0);
                let middle = edge.0 * cos + normal.cross(edge.0) * sin;
                Some([middle + normal * ASIDE, middle - normal * ASIDE])
            })
        })
    }
}

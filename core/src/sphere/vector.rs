use std::ops::{Add, Mul, Neg, Sub};

use robust::{Coord3D, orient3d};

/// A point in space. Those on the sphere are at a distance of 1 from the origin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Vector(pub [f64; 3]);

impl Vector {
    /// `None` unless both are in range.
    pub fn from_degrees(longitude: f64, latitude: f64) -> Option<Self> {
        let is_in_range = longitude.abs() <= 180.0 && latitude.abs() <= 90.0;
        is_in_range.then(|| Self::on_sphere(longitude, latitude))
    }

    pub(crate) fn on_sphere(longitude: f64, latitude: f64) -> Self {
        let (east, north) = (longitude.to_radians(), latitude.to_radians());
        Self([east.cos() * north.cos(), east.sin() * north.cos(), north.sin()])
    }

    pub(super) fn dot(self, Self([x, y, z]): Self) -> f64 {
        self.0[0] * x + self.0[1] * y + self.0[2] * z
    }

    pub(super) fn cross(self, Self([x, y, z]): Self) -> Self {
        let [a, b, c] = self.0;
        Self([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    pub fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    pub(super) fn unit(self) -> Self {
        if self.length() > 0.0 { self * self.length().recip() } else { self }
    }

    /// The distance along the sphere, in radians.
    pub fn angle(self, other: Self) -> f64 {
        self.cross(other).length().atan2(self.dot(other))
    }

    /// At a right angle to both. Unlike their cross product, it stays precise when they are close.
    pub(super) fn normal(self, other: Self) -> Self {
        (other + self).cross(other - self)
    }

    /// Positive to the left of the way from `from` to `to`, negative to its right. The sign is exact.
    pub(super) fn side(self, from: Self, to: Self) -> f64 {
        let [a, b, c, origin] =
            [from.0, to.0, self.0, [0.0; 3]].map(|[x, y, z]| Coord3D { x, y, z });
        orient3d(a, b, c, origin)
    }

    /// Equal for equal points.
    pub(super) fn bits(self) -> [u64; 3] {
        self.0.map(|it| (it + 0.0).to_bits())
    }
}

impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([0, 1, 2].map(|axis| self.0[axis] + other.0[axis]))
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Neg for Vector {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Mul<f64> for Vector {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|it| it * factor))
    }
}

/// The points in space that are at most `radius` from `center`.
#[derive(Debug, Clone, Copy)]
pub struct Ball {
    pub center: Vector,
    pub radius: f64,
}

impl Ball {
    pub const EVERYTHING: Self = Self { center: Vector([0.0; 3]), radius: 1.0 };

    /// Holds every point of the sphere that is within the angle of `center`.
    pub fn around(center: Vector, angle: f64) -> Self {
        Self { center, radius: 2.0 * (angle.min(std::f64::consts::PI) / 2.0).sin() }
    }

    /// A ball that contains both.
    pub fn with(self, other: Self) -> Self {
        let between = other.center - self.center;
        let radius = (between.length() + self.radius + other.radius) / 2.0;
        match radius {
            _ if radius <= self.radius => self,
            _ if radius <= other.radius => other,
            _ => Self { center: self.center + between.unit() * (radius - self.radius), radius },
        }
    }

    /// Whether they overlap or touch.
    pub fn meets(self, other: Self) -> bool {
        (self.center - other.center).length() <= self.radius + other.radius + super::TOUCH
    }
}

//! An octree over the cube around the unit sphere. An index files a place under the few cells that
//! hold it. A cell's key comes just before those of its parts, so one range scan reads them all.

use atomdoc_core::backend::sphere::{Ball, TOUCH, Vector};

use crate::values::Key;

/// The smallest cell is 6 m wide on the Earth.
const LEVELS: u32 = 21;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Sphere,
    /// The plane of a `2d` index, scaled to fit the same cube.
    Plane,
}

impl Space {
    /// How far the plane reaches from its origin.
    pub const PLANE: f64 = 180.0;

    pub fn flat([x, y]: [f64; 2], radius: f64) -> Ball {
        Ball { center: Vector([x, y, 0.0]) * Self::PLANE.recip(), radius: radius / Self::PLANE }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    space: Space,
    level: u32,
    /// Its position along each axis, among the cells of its level.
    at: [u32; 3],
}

impl Cell {
    pub fn whole(space: Space) -> Self {
        Self { space, level: 0, at: [0; 3] }
    }

    /// At most eight cells that together hold the ball.
    pub fn covering(space: Space, ball: Ball) -> impl Iterator<Item = Self> {
        let level = (-ball.radius.log2()).clamp(0.0, LEVELS.into()) as u32;
        let span = move |axis: usize| {
            let [low, high] = [-ball.radius, ball.radius].map(|offset| {
                let share = (ball.center.0[axis] + offset + 1.0) / 2.0;
                ((share * f64::from(1 << level)) as u32).min((1 << level) - 1)
            });
            low..=high
        };
        span(0).flat_map(move |x| {
            span(1).flat_map(move |y| span(2).map(move |z| Self { space, level, at: [x, y, z] }))
        })
    }

    pub fn parts(self) -> impl Iterator<Item = Self> {
        (0..if self.level < LEVELS { 8 } else { 0 }).map(move |part: u32| Self {
            level: self.level + 1,
            at: [0, 1, 2].map(|axis| self.at[axis] * 2 + (part >> axis & 1)),
            ..self
        })
    }

    pub fn width(self) -> f64 {
        2.0 / f64::from(1 << self.level)
    }

    /// The least and the greatest straight distance from the point, with room for rounding.
    pub fn distances(self, point: Vector) -> [f64; 2] {
        let half = self.width() / 2.0;
        let center = Vector(self.at.map(|at| f64::from(at) * self.width() + half - 1.0));
        [-half - TOUCH, half + TOUCH]
            .map(|edge| Vector((point - center).0.map(|it| (it.abs() + edge).max(0.0))).length())
    }

    /// The prefix of the index entries of this cell, not counting those of its parts.
    pub fn key(self) -> Key {
        self.key_of(self.first(), self.level as u8)
    }

    /// The key after those of all its parts.
    pub fn end(self) -> Key {
        self.key_of(self.first() + (1 << (3 * (LEVELS - self.level))), 0)
    }

    /// The Z-order number of the first of the smallest cells in it.
    fn first(self) -> u64 {
        let bit = |level: u32, axis: usize| u64::from(self.at[axis] >> level & 1) << axis;
        let digits = (0..self.level).rev().map(|it| bit(it, 0) | bit(it, 1) | bit(it, 2));
        digits.fold(0, |number, digit| number << 3 | digit) << (3 * (LEVELS - self.level))
    }

    fn key_of(self, number: u64, level: u8) -> Key {
        let mut key = Key::from_bytes(&[self.space as u8]);
        key.push_bytes(&number.to_be_bytes());
        key.push_bytes(&[level]);
        key
    }
}

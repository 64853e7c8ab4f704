//! Places on the Earth, stored as GeoJSON, and the regions that filters look in.
//!
//! A shape is checked when it is built and when it is read, so a geo index takes every one.

#[cfg(feature = "geo-types")]
mod conversions;
pub(crate) mod filters;
mod regions;
mod shapes;

pub(crate) use regions::check_distance;
pub use regions::{Bounds, Circle};
pub use shapes::{Geometry, LineString, Point, Polygon};

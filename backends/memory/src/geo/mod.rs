//! Geospatial values, the filters on them, and the cells of a geo index.

mod cell;
mod geometry;
mod near;
mod region;

pub use cell::{Cell, Space};
pub use geometry::{Place, bad_place, places};
pub use near::Near;
pub use region::Region;

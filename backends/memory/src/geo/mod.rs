//! Places: what documents and filters say of them, and the cells that an index files them under.

mod cell;
mod geometry;
mod near;
mod region;

pub use cell::{Cell, Space};
pub use geometry::{Place, bad_place, places};
pub use near::Near;
pub use region::Region;

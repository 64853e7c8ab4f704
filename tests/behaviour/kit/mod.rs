//! The test kit.

mod exploring;
mod faults;
mod fixtures;
mod interleavings;
mod test_db;

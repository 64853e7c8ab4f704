//! Tests that set fail points, create users or need one particular topology.

mod access;
mod combining;
mod faults;
mod sharding;
mod transactions;

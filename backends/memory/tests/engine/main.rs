//! What the recorded cases cannot show: limits, plans, concurrency, time, and properties.

mod collections;
mod file;
mod generate;
mod limits;
mod pipelines;
mod planning;
mod properties;
mod stages;
mod support;
mod transactions;
mod watch;

//! The typed API's behaviour. Each `#[atomdoc::test]` runs in memory and on the test server.

mod support;

mod aggregation;
mod bulk;
#[cfg(feature = "mongodb")]
mod clusters;
mod combining;
mod concurrency;
mod contention;
mod counters;
mod databases;
mod errors;
mod exactness;
mod existing;
mod expressions;
mod filters;
mod format_1;
mod key_order;
mod kit;
mod large_documents;
mod migrations;
mod models;
mod nesting;
mod observability;
#[cfg(feature = "mongodb")]
mod own_server;
mod pages;
mod reads;
mod recipes;
mod references;
mod replica_set_watch;
mod reports;
mod rules;
mod schema;
mod search;
mod sharding;
mod streams;
mod tenant_expressions;
mod tenants;
mod ties;
mod timeouts;
mod transactions;
mod tutorial;
mod updates;
mod upserts;
mod values;
mod whole_documents;

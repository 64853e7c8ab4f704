//! The typed API's behaviour. Each `#[atomdoc::test]` runs in memory and on the test server.

mod support;

mod counters;

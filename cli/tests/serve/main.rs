//! The wire protocol, as the official driver, a bare socket and the command meet it.

mod changes;
mod command;
mod departures;
mod driver;
mod messages;
mod options;
mod support;
mod test_db;

//! The in-memory backend of atomdoc.

mod expression;
mod query;
mod values;

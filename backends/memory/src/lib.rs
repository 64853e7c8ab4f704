//! The in-memory backend of atomdoc.

mod values;

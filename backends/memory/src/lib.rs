//! The in-memory backend of atomdoc.

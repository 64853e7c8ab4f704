//! The MongoDB backend of atomdoc.

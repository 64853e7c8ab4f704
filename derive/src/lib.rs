//! The derive macros of atomdoc.

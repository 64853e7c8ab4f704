//! Cases in which MongoDB's own answer is not Rust's, and which the referee's zoo does not have.

mod edits;
mod encoding;
mod indexes;
mod numbers;
mod races;
mod reports;
mod whole_documents;

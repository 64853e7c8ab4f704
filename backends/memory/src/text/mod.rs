//! Text search: the terms of a text, what an index holds of a document, and `$text`.

mod fields;
mod search;
mod terms;

pub use fields::TextFields;
pub use search::TextSearch;

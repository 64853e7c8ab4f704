//! What reads documents: filters, sorts and projections. Each is parsed once and needs no database.

mod filter;
mod key_pattern;
mod projection;
mod sort;

pub use filter::{Comparison, Condition, Filter, Lead, Orders, Test, any, is_path_operator};
pub use key_pattern::{KeyField, KeyPattern, Keys};
pub use projection::Projection;
pub use sort::Sort;

//! Collections and their indexes, as persistent values: a clone is a snapshot.
//!
//! What always holds:
//! - Record ids only grow, so the order of records is the order of insertion.
//! - An index has exactly the keys of the records that its filter admits.
//! - A change is worked out and checked whole, as an [`Edit`], before any of it is applied.
//! - An index only narrows the search. The filter decides, so which documents match never depends
//!   on which indexes exist.
//! - Ties go to the older record, unless an index serves the whole sort. Then they come as a
//!   server's scan of that index gives them.

mod blame;
mod bounds;
mod catalog;
mod cells;
mod collection;
mod definition;
mod index;
mod kind;
mod led;
mod liberties;
mod ordered;
mod plan;
mod rules;
mod select;
mod tree;
mod walk;

pub use catalog::{Catalog, Database, Namespace};
pub use collection::{Collection, Edit, Record};
pub use definition::Definition;
pub use rules::Rules;
pub use select::Selection;
pub use walk::one_of_each;

/// A document's place in its collection, for as long as it is stored.
pub type RecordId = u64;

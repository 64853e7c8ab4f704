//! BSON values: reading, building, ordering and paths. Nothing here knows a query or a collection.

mod builder;
mod collation;
pub mod decimal;
mod element_order;
mod key;
pub mod number;
mod old_icu;
mod order;
mod owned;
pub mod path;
mod raw;
mod regex;

pub use builder::{Builder, Position};
pub use collation::Collation;
pub use element_order::ElementOrder;
pub use key::Key;
pub(crate) use number::Number;
pub use order::{compare, equal, rank};
pub use owned::{OwnedValue, Stored};
pub use raw::{Doc, Value, type_name, type_named, utf8};
pub use regex::Regex;

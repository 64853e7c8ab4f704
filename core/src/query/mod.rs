//! Typed fields, filters, updates and expressions, and what they become in MongoDB's language.

mod expression;
mod field;
mod filter;
pub(crate) mod stage;
mod update;

pub use expression::{Alike, Arithmetic, Expr, Expression, Fills, Number, OneValue};
pub(crate) use expression::{ROOT, Term, Width, without_conversions};
pub(crate) use field::exactly;
pub use field::{Field, element};
pub use filter::{Collation, Filter, IntoFilter, IntoKey, IntoSort, Key, Node, Sort};
pub(crate) use filter::{Dotted, KeyKind, Order, Selection, guard, render_all};
pub(crate) use stage::LARGEST_COUNT;
pub(crate) use update::{Edits, INC, SET, SET_ON_INSERT, UNSET};
pub use update::{Push, Update};

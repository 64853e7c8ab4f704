//! Typed fields, filters, updates and expressions, and what they become in MongoDB's language.

mod expression;
mod field;
mod filter;
pub(crate) mod stage;
mod update;

pub use expression::{
    Alike, Arithmetic, AsNumber, Expr, Expression, Fills, Lift, Number, NumberOf, OneValue, Value,
};
pub(crate) use expression::{
    Period, ROOT, THIS, Term, UNINDEXED_FIELD, Width, without_conversions,
};
pub use field::{Field, IntoVariant, Route, Step, Variant, element};
pub(crate) use field::{NO_ID, Slot, Way, exactly};
pub use filter::{
    Collation, Filter, IntoFilter, IntoKey, IntoSort, Key, Node, Operands, Predicate, Sort,
};
pub(crate) use filter::{
    Dotted, Drifted, DriftingKey, Exact, Form, KeyKind, Order, Selection, arrangements, format1,
    guard, other_forms, paths_compared, render_all,
};
pub(crate) use stage::LARGEST_COUNT;
pub(crate) use update::{Edits, Guard, GuardKind, Operator};
pub use update::{Part, Patch, Patching, PlainPart, Push, Update, patched};

//! The order of a read.

mod conditions;
mod moving;
mod ties;

pub(crate) use conditions::{Test, is_same, same_collation, tests};
pub(crate) use moving::{can_repeat, can_repeat_with};
pub(crate) use ties::break_ties;

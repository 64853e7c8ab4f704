//! The order of a read.

mod computed;
mod conditions;
mod drift;
mod key_order;
mod moving;
mod repeats;
mod ties;

pub(crate) use computed::{by_computed_keys, order_of_keys, sorting_stages};
pub(crate) use conditions::{Test, is_same, same_collation, tests};
pub(crate) use drift::Seen;
pub(crate) use key_order::KeyOrder;
pub(crate) use moving::{can_repeat, can_repeat_with};
pub(crate) use repeats::Repeats;
pub(crate) use ties::break_ties;

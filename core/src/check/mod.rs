//! The compile-time checks. There are only types here, and applications never name them.
//!
//! - `path` says what is known about a field: its *role* (which updates it allows), its *form* (how
//!   it is stored), and whether it may be absent.
//! - `state` records which paths an update has written so far.
//! - `rules` has a trait for each mistake, which uses those two.

mod forms;
mod kinds;
mod links;
mod operand;
mod path;
mod rules;
mod state;

pub use forms::*;
pub use kinds::*;
pub use links::*;
pub use operand::*;
pub use path::*;
pub use rules::*;
pub use state::*;

pub use crate::logic::*;

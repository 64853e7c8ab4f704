//! The compile-time checks: what is known about a path, what an update has written so far, and
//! the rules that join the two. There are only types here; applications never name them.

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

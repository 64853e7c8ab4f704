//! The compile-time checks: what is known about a path, what an update has written so far, and
//! the rules that join the two. There are only types here; applications never name them.

mod kinds;
mod logic;
mod operand;
mod path;
mod rules;
mod state;

pub use kinds::*;
pub use logic::*;
pub use operand::*;
pub use path::*;
pub use rules::*;
pub use state::*;

//! The compile-time checks: what is known about a path, what an update has written so far, and
//! the rules that join the two. There are only types here; applications never name them.

mod logic;
mod path;
mod probe;
mod rules;
mod state;

pub use logic::*;
pub use path::*;
pub use probe::*;
pub use rules::*;
pub use state::*;

//! Rules that no call site can forget: hooks, soft deletes and gapless numbers.

mod gapless;
mod hooks;
mod lists;
mod recipes;
mod replay;
mod siblings;
mod soft_deletes;

//! Replays cases that were recorded from real servers.

fn main() {}

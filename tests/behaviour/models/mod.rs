//! The shapes that applications model with, and two data layers that use them together.

mod chat;
mod containers;
mod decimals;
mod enum_documents;
mod enums;
mod generics;
mod ids;
mod job_queue;
mod newtypes_and_snapshots;
mod patches;
mod paths;

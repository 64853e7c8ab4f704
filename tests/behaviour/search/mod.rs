//! Text, places, and the kinds of index and of collection.

mod collections;
mod indexes;
mod places;
mod text;

//! Whether a write can move a document to a place that an open cursor has yet to reach.
//!
//! A document keeps its place in the collection and in the order of `_id`, but not in other
//! indexes. A server that sorts by itself has read all the documents before it gives the first.

use super::{conditions::Conditions, ties::paths};
use crate::{
    backend::{Index, Query},
    value::raw,
};

/// Whether some index, stored or not, could make the query meet a document twice.
pub(crate) fn can_repeat(query: &Query) -> bool {
    match sorted_paths(query).next() {
        Some(first) => first != "_id",
        None => Conditions::of(&query.filter).paths().any(|path| path != "_id"),
    }
}

/// Whether one of these indexes could, for a query that [`can_repeat`].
pub(crate) fn can_repeat_with(query: &Query, indexes: &[Index]) -> bool {
    let conditions = Conditions::of(&query.filter);
    let serves = |index: &Index| match query.sort {
        _ if paths(index).any(|path| path.ends_with("$**")) => true,
        Some(_) => sorted_paths(query)
            .all(|path| paths(index).any(|own| own == path) || conditions.values(path) == Some(1)),
        None => paths(index).next().is_some_and(|path| conditions.mention(path)),
    };
    indexes.iter().filter(|index| !paths(index).eq(["_id"])).any(serves)
}

fn sorted_paths(query: &Query) -> impl Iterator<Item = &str> {
    query.sort.iter().flat_map(|sort| raw::entries(sort).flatten()).map(|(path, _)| path)
}

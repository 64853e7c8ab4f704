//! The stages of a typed sort, which always orders ties the same way.

use bson::{RawDocumentBuf, rawdoc};

use super::{join::LEFT, output::Fields};
use crate::{
    backend::Query,
    error::Result,
    query::{Node, Order, ROOT, Term, stage},
    table::{Seen, Table, sorting_stages},
    value::raw,
};

/// Sorts the rows that come out of the `earlier` stages.
pub(super) fn stages<'a>(
    table: &Table,
    source: &Query,
    mut order: Order,
    earlier: &'a [RawDocumentBuf],
    later: impl Iterator<Item = &'a RawDocumentBuf>,
) -> Result<Vec<RawDocumentBuf>> {
    let sort = |order: Option<_>| rawdoc! { "$sort": order.unwrap_or_else(RawDocumentBuf::new) };
    if order.defaulted.is_empty() && earlier.iter().all(|stage| stage::filter(stage).is_some()) {
        // MongoDB moves the filters after a sort ahead of it, and runs it all as one query.
        let filters = earlier.iter().chain(later).map_while(|stage| stage::filter(stage));
        let filter = rawdoc! { "$and": raw::array(filters.map(ToOwned::to_owned)) };
        let query = Query { filter, ..source.clone() };
        if !table.needs_settling(&order, &query, Seen::Nothing) {
            return Ok(vec![sort(table.sort(&order, &query)?)]);
        }
    }
    order = order.with_drift();
    let are_stored = earlier.iter().all(|stage| stage::selects(stage));
    // Other rows have no `_id`, so the whole row breaks ties. Rows that still tie are equal.
    order.break_ties_by(if are_stored { "_id" } else { "" });
    if order.defaulted.is_empty() && are_stored {
        return Ok(vec![sort(order.render()?)]);
    }
    Ok([sorting_stages(&order, &Node::Everything)?, vec![rawdoc! { "$replaceWith": "$row" }]]
        .concat())
}

/// A sort for an operator such as `$topN`, which takes only paths and so ignores serde defaults. An
/// earlier stage must compute the `keys` and put the row under [`LEFT`]: see [`beside_row`].
pub(super) struct SortBy {
    pub(super) keys: Fields,
    pub(super) directions: Term,
}

impl SortBy {
    pub(super) fn new(order: &Order, prefix: &str) -> Self {
        let (mut renamed, mut keys) = (order.clone(), Fields::new());
        for (at, (path, _)) in renamed.keys.iter_mut().enumerate() {
            let name = format!("{prefix}{at}");
            keys.push((name.clone(), order.key_term(path, ROOT)));
            *path = name.into();
        }
        renamed.break_ties_by(LEFT);
        Self {
            keys,
            directions: Term::new(renamed.render().map(|it| it.unwrap_or_default().into())),
        }
    }
}

/// The stage that puts each row under [`LEFT`], beside values that are computed from it.
pub(super) fn beside_row(values: Fields) -> Result<RawDocumentBuf> {
    let row = (LEFT.to_owned(), Term::word(ROOT));
    Term::object([row].into_iter().chain(values)).under("$replaceWith")
}

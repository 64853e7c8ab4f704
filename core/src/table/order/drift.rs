//! Sorts by a key that some documents may have in another form, such as an id as text.
//!
//! Computed keys always give the right order, but no index serves them. So a sort is computed only
//! if its path is known to have drifted, from opening or from rows that were read since, or if no
//! index has that path and the rows could not show the drift.

use std::sync::Arc;

use bson::{RawBson, RawDocumentBuf, oid::ObjectId};
use futures_util::{StreamExt, TryStreamExt, future};

use super::ties::is_indexed;
use crate::{
    backend::{Cursor, Query},
    database::Call,
    error::{Error, Result},
    query::{DriftingKey, Form, Node, Order},
    table::Table,
};

/// Which of the sorted rows come back, and so can be checked for drift.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Seen {
    All,
    /// The first ones, up to a limit.
    First,
    /// Too few to tell anything.
    Nothing,
}

impl Table {
    /// Whether the order has to be [settled](Self::settle) before it is sent.
    pub(crate) fn needs_settling(&self, order: &Order, query: &Query, seen: Seen) -> bool {
        let is_suspect = |key: &DriftingKey| {
            self.schema.drifted.has(&key.path) || self.would_hide(key, order, query, seen)
        };
        !order.defaulted.is_empty() || order.misplaceable().any(is_suspect)
    }

    /// Whether drift in this key would go unnoticed: opening did not look for it, and the rows need
    /// not show it.
    fn would_hide(&self, key: &DriftingKey, order: &Order, query: &Query, seen: Seen) -> bool {
        let is_cut_off = match (seen, key.form) {
            // `undefined` is cut off only behind a null, which `ends_among_nones` looks for.
            (Seen::All, _) | (Seen::First, Form::Undefined) => false,
            (Seen::First, Form::Text) => order.descends(&key.path),
            _ => true,
        };
        is_cut_off && !is_indexed(&key.path, query, &self.schema.stored_indexes)
    }

    /// Whether the keys have to be computed because of drift. Keys that are found to be harmless are no
    /// longer [misplaceable](Order::misplaceable) afterwards.
    ///
    /// `from` has the sort values that a page starts at, if any.
    pub(crate) async fn misplaces_drift(
        &self,
        call: &Call<'_>,
        order: &mut Order,
        query: &Query,
        seen: Seen,
        from: &[RawBson],
    ) -> Result<bool> {
        for key in Vec::from_iter(order.misplaceable().cloned()) {
            let Some(at) = order.keys.iter().position(|(path, _)| *path == key.path) else {
                continue;
            };
            let start =
                from.get(at).and_then(|it| key.form.has_drifted(Some(it.as_raw_bson_ref())));
            if self.would_hide(&key, order, query, seen) {
                return Ok(true);
            } else if start != Some(true) && !self.schema.drifted.has(&key.path) {
                continue;
            } else if !is_indexed(&key.path, query, &self.schema.stored_indexes) {
                return Ok(true);
            }
            let exists = async |test| self.any_match(call, query, &order.keys[..at], test).await;
            // Unlike a `$type`, a range also narrows the scan of a clustered collection.
            let at_least = |least: RawBson| Node::test(key.path.clone(), "$gte", least);
            let is_mixed = match key.form {
                // Ids that are all text are in the right order.
                Form::Text => {
                    (start == Some(true) || exists(at_least("".into())).await?)
                        && (start == Some(false)
                            || exists(at_least(ObjectId::from_bytes([0; 12]).into())).await?)
                }
                Form::Undefined => exists(Node::undefined(key.path.clone())).await?,
                Form::Double => true,
            };
            if is_mixed {
                return Ok(true);
            }
            order.drifting.retain(|it| (&it.path, it.form) != (&key.path, key.form));
        }
        Ok(false)
    }

    /// Looks for drift in rows that were sorted as they are stored, and remembers it. The error is for
    /// a caller that cannot read them again.
    pub(crate) fn notice_drift(&self, order: &Order, rows: &[RawDocumentBuf]) -> Option<Error> {
        let mut keys = order.misplaceable().filter(|_| order.defaulted.is_empty());
        let (key, row) = keys.find_map(|key| Some((key, key.suspect(rows)?)))?;
        self.schema.drifted.note(&key.path);
        Some(key.misplaced(row))
    }

    /// Whether a limit ended the rows at a `None`, behind which an `undefined` may have been left out.
    pub(crate) fn ends_among_nones(
        &self,
        order: &Order,
        query: &Query,
        last: &RawDocumentBuf,
    ) -> bool {
        order.misplaceable().any(|key| {
            key.form == Form::Undefined
                && order.descends(&key.path)
                && key.has_drifted_in(last).is_some()
                && self.would_hide(key, order, query, Seen::Nothing)
        })
    }

    /// Makes a cursor fail at the first later batch that shows its order to be wrong.
    pub(crate) fn checking_order(self: &Arc<Self>, order: Order, cursor: Cursor) -> Cursor {
        let Cursor { first, rest } = cursor;
        if rest.is_none() || !order.defaulted.is_empty() || order.misplaceable().next().is_none() {
            return Cursor { first, rest };
        }
        // A drifted value is out of order only beside one in atomdoc's own form.
        let (table, mut unmixed) = (self.clone(), Vec::from_iter(order.misplaceable().cloned()));
        let mut mixable = order;
        mixable.drifting.clear();
        let mut check = move |rows: &[RawDocumentBuf]| {
            mixable.drifting.extend(unmixed.extract_if(.., |key| {
                key.form == Form::Double
                    || rows.iter().any(|it| key.has_drifted_in(it) == Some(false))
            }));
            table.notice_drift(&mixable, rows)
        };
        check(&first);
        let checked = move |rows: Vec<_>| future::ready(check(&rows).map_or(Ok(rows), Err));
        Cursor { first, rest: rest.map(|rest| rest.and_then(checked).boxed()) }
    }
}

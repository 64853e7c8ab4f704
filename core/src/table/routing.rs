//! Writes to one document whose filter lacks the shard key, which a router of MongoDB 7.0 refuses.

use bson::{RawBsonRef, rawdoc};

use super::Table;
use crate::{
    backend::{Find, Intent, Query},
    database::Call,
    error::Result,
    model::projection,
    query::{Dotted, Node, Order, Selection},
    value::raw,
};

impl Table {
    fn routing_paths(&self) -> impl Iterator<Item = &str> {
        let key = self.schema.routing_key.iter().flat_map(|key| raw::entries(key).flatten());
        key.map(|(path, _)| path)
    }

    /// Whether the document's shard key has to be read before it can be written.
    pub(crate) fn needs_routing(&self, target: &Selection, returns_document: bool) -> bool {
        let tenant = self.own_tenant().ok().flatten().map(|(name, _)| name);
        if self.schema.routing_key.is_none() {
            return false;
        }
        let node = self.exact(target.collation.is_some()).lower(&target.node);
        let has = |wanted: &str| {
            tenant == Some(wanted) || node.equalities().any(|(path, _)| path == wanted)
        };
        // A plain write by `_id` goes to every shard.
        !self.routing_paths().all(has) && (returns_document || !has("_id"))
    }

    /// Narrows a query to its first match, by that document's `_id` and shard key.
    pub(super) async fn narrow_to_first(
        &self,
        call: &Call<'_>,
        query: Query,
        order: &Order,
    ) -> Result<Option<Query>> {
        let mut paths = vec![Dotted::from("_id")];
        paths.extend(self.routing_paths().filter(|it| *it != "_id").map(|it| it.to_owned().into()));
        let find = Find { projection: projection(&paths), limit: Some(1), ..query.clone().into() };
        let find = self.sorted_read(find, order)?;
        let Some(first) = call.for_writing().documents(&find, Intent::Other).await?.pop() else {
            return Ok(None);
        };
        let equal = |path: Dotted| {
            let value = raw::get_path(&first, &path)?.unwrap_or(RawBsonRef::Null);
            Ok(Node::equal(path, value))
        };
        let place = Node::All(paths.into_iter().map(equal).collect::<Result<_>>()?).render()?;
        let filter = rawdoc! { "$and": [query.filter, place] };
        Ok(Some(Query { filter, sort: None, collation: query.collation }))
    }
}

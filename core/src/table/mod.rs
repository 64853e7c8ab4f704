//! A collection without its document type: what each verb does, in requests.

mod batch;
mod deleted;
mod hints;
mod hooked;
mod new_document;
mod numbering;
mod observing;
mod once;
mod order;
mod routing;
mod running;
mod scope;
mod stages;
mod stamps;
mod statement;
mod stepwise;
mod twins;
mod whole;

use std::sync::Arc;

use bson::{RawBson, RawDocument, RawDocumentBuf};
pub(crate) use deleted::{Visible, is_marked};
use hooked::Hooked;
pub use once::{ONCE_RETENTION, ONCE_WINDOW};
pub(crate) use order::{
    KeyOrder, Repeats, Seen, Test, by_computed_keys, is_same, order_of_keys, same_collation,
    sorting_stages, tests,
};
pub(crate) use running::Done;
pub(crate) use statement::{Action, Reach, Returning, Statement};
pub(crate) use whole::Modifying;

use crate::{
    backend::{CollectionKind, Combining, Find, Intent, Options, Query},
    database::{Call, Database, Target},
    error::{Error, Result},
    model::Schema,
    query::{Exact, KeyKind, Node, Predicate, Route, Selection, render_all},
    shape::FieldRole,
    value::{fingerprint, fingerprint_fields, raw},
};

/// A repository without its document type. Scopes and stamps are applied here, for every verb.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) database: Database,
    pub(crate) collection: Arc<str>,
    pub(crate) schema: Arc<Schema>,
    /// The tenant that every operation is confined to.
    pub(crate) tenant: Option<Result<RawBson>>,
    pub(crate) visible: Visible,
    hooked: Hooked,
}

impl Table {
    pub(crate) fn new(database: Database, collection: Arc<str>, schema: Arc<Schema>) -> Self {
        let hooked = Hooked::of(&schema);
        Self { database, collection, schema, tenant: None, visible: Visible::Live, hooked }
    }

    pub(crate) fn call(&self, mut options: Options) -> Call<'_> {
        // Inserts combine in a transaction, which a time series refuses.
        if matches!(self.schema.kind, CollectionKind::TimeSeries { .. }) {
            options.combining = Some(Combining::Off);
        }
        self.database.call(&self.collection, options).with_schema(&self.schema)
    }

    pub(crate) fn options(&self) -> Options {
        self.database.options
    }

    pub(crate) fn of_tenant(&self, tenant: Option<Result<RawBson>>) -> Self {
        Self { tenant, ..self.clone() }
    }

    pub(crate) fn exact(&self, is_collated: bool) -> Exact<'_> {
        let (indexes, null_matches_undefined) =
            (&self.schema.stored_indexes, self.schema.null_matches_undefined);
        let drifted = Some(&self.schema.drifted);
        Exact { is_collated, indexes, null_matches_undefined, drifted, finds_drift: true }
    }

    pub(crate) fn query(&self, selection: &Selection) -> Result<Query> {
        self.query_with(selection, &Node::Everything)
    }

    /// Renders a selection and a further condition, within the scope.
    pub(crate) fn query_with(&self, selection: &Selection, condition: &Node) -> Result<Query> {
        self.check_key(selection)?;
        let collation = selection.collation.clone();
        let exact = self.exact(collation.is_some());
        let (node, condition) = (exact.lower(&selection.node), exact.lower(condition));
        let filter = match (self.confinement(collation.is_some())?, &*condition) {
            (Node::Everything, Node::Everything) => node.render()?,
            (confinement, _) => render_all(&[&confinement, &node, &condition], "")?,
        };
        Ok(Query { filter: self.guard(filter, collation.is_some())?, sort: None, collation })
    }

    /// Reads what a write depends on: the first match, as it is on the primary.
    pub(crate) async fn stored(
        &self,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<Option<RawDocumentBuf>> {
        self.first(&call.for_writing(), target, None).await
    }

    /// Reads the first match. A key is looked for in its own form first, which is the quick way.
    pub(crate) async fn first(
        &self,
        call: &Call<'_>,
        target: &Selection,
        projection: Option<&RawDocumentBuf>,
    ) -> Result<Option<RawDocumentBuf>> {
        if self.may_share(target) {
            return Box::pin(self.first_of_sharing(call, target, projection)).await;
        }
        for target in target.in_own_form().iter().chain([target]) {
            let find = Find { projection: projection.cloned(), ..self.query(target)?.into() };
            if let found @ Some(_) = call.first(find, self.intent(target)).await? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub(crate) async fn exists(
        &self,
        call: &Call<'_>,
        target: &Selection,
        condition: &Node,
    ) -> Result<bool> {
        call.for_writing().exists(self.query_with(target, condition)?).await
    }

    pub(crate) fn intent(&self, selection: &Selection) -> Intent {
        let unique = matches!(selection.key, Some(KeyKind::Id | KeyKind::Unique));
        if unique
            && !self.may_share(selection)
            && selection.collation.is_none()
            && selection.node.is_lowered()
        {
            Intent::Keyed
        } else {
            Intent::Other
        }
    }

    /// What calls that collide on the selection's one document queue for.
    pub(crate) fn target(&self, call: &Call<'_>, selection: &Selection) -> Option<Target> {
        let has_id = selection.node.equalities().any(|(path, _)| path == "_id");
        let parts = selection.node.equalities().filter(|(path, _)| !has_id || *path == "_id");
        let tenant = self.tenant.iter().flatten().filter(|_| !has_id);
        let mut key = Vec::new();
        for value in parts.map(|(_, value)| value).chain(tenant) {
            fingerprint(value.as_raw_bson_ref(), &mut key);
        }
        (has_id || selection.key.is_some()).then(|| call.target(&key))
    }

    /// The key of the document with this `_id`.
    pub(crate) fn id_key(&self, id: RawBson) -> Selection {
        let by_id =
            |key: &RawDocumentBuf| raw::entries(key).flatten().all(|(name, _)| name == "_id");
        let is_unique = self.schema.shard_key.as_ref().is_none_or(by_id);
        let mut selection = Selection::new(match self.schema.field("_id") {
            Some(field) => Node::key_part(field, id),
            None => Node::equal("_id", id),
        });
        selection.key = Some(if is_unique { KeyKind::Id } else { KeyKind::IdPerShard });
        selection
    }

    /// The key that a whole document has: its `_id` or, if its type has none, its natural key.
    pub(crate) fn key_of(&self, document: &RawDocument) -> Result<Selection> {
        if self.schema.field("_id").is_some() || raw::get(document, "_id")?.is_some() {
            return id_of(document).map(|id| self.id_key(id));
        }
        let key = self.schema.natural_key.as_ref().ok_or_else(|| {
            Error::invalid(
                "this type has no `_id`, so nothing tells which document is meant; declare a field \
                 `#[document(unique, set_on_insert)]`, or use `modify` or `upsert_document(..).by(key)`",
            )
        })?;
        let own =
            key.iter().filter(|field| field.role != FieldRole::Tenant || self.tenant.is_none());
        let parts = own.map(|field| {
            let value = raw::field_of(document.into(), field.name).map(Into::into);
            Node::key_part(field, value.or_else(|| field.default()).unwrap_or(RawBson::Null))
        });
        let mut selection = Selection::new(Node::all(parts));
        // Across tenants it has the document's own, which no declared key has.
        selection.key = self.check_has_tenant("").is_ok().then_some(KeyKind::Unique);
        Ok(selection)
    }

    /// Names a document that was read: by its `_id`, and by its shard key, without which another
    /// shard's document could answer to that `_id`. `spell` may narrow the key to one form.
    pub(crate) fn identity(
        &self,
        document: &RawDocument,
        spell: fn(Selection) -> Selection,
    ) -> Result<Selection> {
        let by_id = spell(self.key_of(document)?);
        let Some(shard_key) = &self.schema.shard_key else { return Ok(by_id) };
        let mut node = by_id.node;
        for (name, _) in raw::entries(shard_key).flatten() {
            // A shard key that serde fills in from a default may not be stored.
            let is_stored = self
                .schema
                .field(name)
                .is_some_and(|field| name != "_id" && !field.may_be_missing());
            if let Some(value) = raw::get(document, name)?.filter(|_| is_stored) {
                node = node.and(Node::equal(name.to_owned(), value));
            }
        }
        Ok(Selection::new(node))
    }

    /// The fields that tell one document from another. Two shards can each have one with the same
    /// `_id`.
    pub(crate) fn identity_fields(&self) -> Vec<String> {
        let shard_key = self.schema.shard_key.iter().flat_map(|key| raw::fields_of(key.into()));
        let others = shard_key.map(|(name, _)| name).filter(|name| *name != "_id");
        ["_id"].into_iter().chain(others).map(str::to_owned).collect()
    }

    /// Bytes that are equal for two stored documents only if they are the same one.
    pub(crate) fn identity_of(&self, document: &RawDocument) -> Vec<u8> {
        let mut bytes = Vec::new();
        fingerprint_fields(document, &self.identity_fields(), &mut bytes);
        bytes
    }

    /// Matches the documents that have these `_id`s.
    pub(crate) fn any_id(&self, ids: Vec<RawBson>) -> Node {
        match self.schema.field("_id") {
            Some(field) => Node::field(Route::to(field), Predicate::Key(ids)),
            None => Node::one_of("_id".into(), ids),
        }
    }

    pub(crate) fn now(&self) -> bson::DateTime {
        self.database.now()
    }
}

pub(crate) fn id_of(document: &RawDocument) -> Result<RawBson> {
    let id = raw::get(document, "_id")?.filter(|id| id.as_null().is_none());
    id.map(Into::into).ok_or_else(|| Error::invalid("the document has no `_id`"))
}

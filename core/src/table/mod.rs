//! A collection without its document type: what each verb does, in requests.

mod batch;
mod import;
mod key_order;
mod new_document;
mod numbering;
mod order;
mod prepared;
mod protect;
mod repeats;
mod replacement;
mod routing;
mod single;
mod stages;

use std::{fmt::Display, sync::Arc};

pub(crate) use batch::Job;
use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
pub(crate) use import::Import;
pub(crate) use key_order::KeyOrder;
pub(crate) use numbering::GivenNumbers;
use order::break_ties;
pub(crate) use order::{Test, is_same, same_collation, tests};
pub(crate) use prepared::{Done, may_be_lost_race, send, send_many};
pub(crate) use protect::Overwrite;
pub(crate) use repeats::Repeats;
pub use single::ONCE_WINDOW;
pub(crate) use single::{Effect, Single};

use crate::{
    backend::{Intent, Options, Query},
    database::{Call, Database},
    error::{Error, Result},
    model::Schema,
    query::{Edits, INC, KeyKind, Node, Order, SET, Selection, exactly, guard, render_all},
    shape::FieldRole,
    value::raw,
};

/// A repository without its document type. Scopes and stamps are applied here, for every verb.
pub(crate) struct Table {
    pub(crate) database: Database,
    pub(crate) collection: Arc<str>,
    pub(crate) schema: Arc<Schema>,
    /// The tenant that every operation is confined to.
    pub(crate) tenant: Option<Result<RawBson>>,
}

impl Table {
    pub(crate) fn call(&self, options: Options) -> Call<'_> {
        self.database.call(&self.collection, options).with_schema(&self.schema)
    }

    pub(crate) fn options(&self) -> Options {
        self.database.options
    }

    pub(crate) fn of_tenant(&self, tenant: Option<Result<RawBson>>) -> Self {
        let (collection, schema) = (self.collection.clone(), self.schema.clone());
        Self { database: self.database.clone(), collection, schema, tenant }
    }

    /// The tenant field's name, and the value that it must have.
    pub(crate) fn scope(&self) -> Result<Option<(&'static str, &RawBson)>> {
        let Some(tenant) = &self.tenant else { return Ok(None) };
        let tenant = tenant.as_ref().map_err(Error::clone)?;
        Ok(self.schema.kept(FieldRole::Tenant).map(|field| (field.name, tenant)))
    }

    /// Refuses `what` on the documents of all tenants.
    pub(crate) fn check_scoped(&self, what: &str) -> Result<()> {
        if self.tenant.is_none() && self.schema.kept(FieldRole::Tenant).is_some() {
            return Err(Error::invalid(format!(
                "{what} needs `.for_tenant(..)`, not `.all_tenants()`"
            )));
        }
        Ok(())
    }

    /// The condition that confines an operation to the tenant.
    pub(crate) fn confinement(&self, collated: bool) -> Result<Node> {
        let Some((name, tenant)) = self.scope()? else { return Ok(Node::Everything) };
        let equal = Node::equal(name, tenant.clone());
        // A collation could make another tenant's name equal to this one.
        Ok(if collated { equal.and(exact_texts(name, tenant.as_raw_bson_ref())) } else { equal })
    }

    /// Refuses a key that could name a document of each tenant.
    pub(crate) fn check_key(&self, selection: &Selection) -> Result<()> {
        match selection.key {
            Some(KeyKind::Unique) => self.check_scoped("a key that leaves out the tenant"),
            _ => Ok(()),
        }
    }

    pub(crate) fn query(&self, selection: &Selection) -> Result<Query> {
        self.query_with(selection, &Node::Everything)
    }

    /// Renders a selection and a further condition, within the tenant.
    pub(crate) fn query_with(&self, selection: &Selection, condition: &Node) -> Result<Query> {
        self.check_key(selection)?;
        let collation = selection.collation.clone();
        let filter = match (self.confinement(collation.is_some())?, condition) {
            (Node::Everything, Node::Everything) => selection.node.render()?,
            (confinement, _) => render_all(&[&confinement, &selection.node, condition], "")?,
        };
        Ok(Query { filter: self.guard(filter, collation.is_some())?, sort: None, collation })
    }

    /// Keeps the expressions of a filter away from other tenants' documents.
    pub(crate) fn guard(&self, filter: RawDocumentBuf, collated: bool) -> Result<RawDocumentBuf> {
        if self.tenant.is_none() || !guard::can_fail(&filter) {
            return Ok(filter);
        }
        guard::guarded(&filter, &self.confinement(collated)?.to_term().0?)
    }

    /// Renders the order of a typed query, completed so that its ties always come in one order.
    pub(crate) fn sort(&self, order: &Order, query: &Query) -> Result<Option<RawDocumentBuf>> {
        if order.keys.is_empty() {
            return order.render();
        }
        let mut order = order.clone();
        break_ties(&mut order, query, &self.schema.stored_indexes);
        order.render()
    }

    /// Reads what a write depends on: the first match, as it is on the primary.
    pub(crate) async fn stored(
        &self,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<Option<RawDocumentBuf>> {
        call.for_writing().first(self.query(target)?.into(), Self::intent(target)).await
    }

    pub(crate) async fn exists(
        &self,
        call: &Call<'_>,
        target: &Selection,
        condition: &Node,
    ) -> Result<bool> {
        call.for_writing().exists(self.query_with(target, condition)?).await
    }

    pub(crate) fn intent(selection: &Selection) -> Intent {
        let unique = matches!(selection.key, Some(KeyKind::Id | KeyKind::Unique));
        if unique && selection.collation.is_none() { Intent::Keyed } else { Intent::Other }
    }

    /// The key of the document with this `_id`.
    pub(crate) fn id_key(&self, id: RawBson) -> Selection {
        let by_id =
            |key: &RawDocumentBuf| raw::entries(key).flatten().all(|(name, _)| name == "_id");
        let is_unique = self.schema.shard_key.as_ref().is_none_or(by_id);
        let mut selection = Selection::new(Node::equal("_id", id));
        selection.key = Some(if is_unique { KeyKind::Id } else { KeyKind::IdPerShard });
        selection
    }

    /// Names a document that was read: by its `_id`, and by its shard key, without which another
    /// shard's document could answer to that `_id`.
    pub(crate) fn identity(&self, document: &RawDocument) -> Result<Selection> {
        let by_id = self.id_key(id_of(document)?);
        let Some(shard_key) = &self.schema.shard_key else { return Ok(by_id) };
        let mut node = by_id.node;
        for (name, _) in raw::entries(shard_key).flatten() {
            // A shard key that serde fills in from a default may not be stored.
            let is_stored =
                self.schema.fields.iter().any(|field| field.name == name && !field.may_be_missing);
            if let Some(value) = raw::get(document, name)?.filter(|_| is_stored) {
                node = node.and(Node::equal(name.to_owned(), value));
            }
        }
        Ok(Selection::new(node))
    }

    /// Refuses a document of another tenant.
    pub(crate) fn check_owner(&self, document: &RawDocument) -> Result<()> {
        match self.scope()? {
            Some((name, tenant)) if raw::get(document, name)? != Some(tenant.as_raw_bson_ref()) => {
                Err(Error::invalid(format!(
                    "the document's `{name}` is not this repository's tenant"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Refuses edits that reach the tenant field, as raw ones could.
    pub(crate) fn check_keeps_tenant(&self, edits: &Edits) -> Result<()> {
        match self.schema.kept(FieldRole::Tenant) {
            Some(field) if edits.touches(field.name) => {
                Err(Error::invalid(format!("the tenant field `{}` cannot be changed", field.name)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn now(&self) -> bson::DateTime {
        self.database.now()
    }

    /// Checks a user's edits, and makes them raise the version and refresh `updated_at`. Edits
    /// that change no stored document leave both alone.
    pub(crate) fn stamp(&self, edits: &mut Edits, upsert: bool) -> Result<()> {
        edits.check()?;
        self.check_keeps_tenant(edits)?;
        if edits.needs_upsert && !upsert {
            return Err(Error::invalid(
                "`set_on_insert` would do nothing, because this update is not an upsert",
            ));
        }
        if !edits.changes_stored() {
            return Ok(());
        }
        if let Some(version) = self.schema.kept(FieldRole::Version) {
            edits.push(INC, version.name, version.coerce(1)?);
        }
        if let Some(updated_at) = self.schema.kept(FieldRole::UpdatedAt) {
            edits.push(SET, updated_at.name, self.now());
        }
        Ok(())
    }

    /// Readies a whole document for storing: it has an `_id`, no empty timestamp, and the right
    /// owner.
    pub(crate) fn admit(&self, mut document: RawDocumentBuf) -> Result<RawDocumentBuf> {
        self.check_owner(&document)?;
        let mut stamps = None;
        for field in self.schema.all_kept() {
            let fills = matches!(
                field.role,
                FieldRole::GeneratedId | FieldRole::CreatedAt | FieldRole::UpdatedAt
            );
            if fills
                && raw::get(&document, field.name)?.is_none_or(|value| value.as_null().is_some())
            {
                let stamps = stamps.get_or_insert_with(|| self.initial_stamps(self.now()));
                let stamp = raw::get(stamps.as_ref().map_err(Error::clone)?, field.name)?;
                document = raw::with_field(&document, field.name, stamp)?;
            }
        }
        Ok(document)
    }

    /// What the library puts in the fields that it keeps, in a new document. The number of an
    /// `auto_increment` field is a placeholder.
    pub(crate) fn initial_stamps(&self, now: bson::DateTime) -> Result<RawDocumentBuf> {
        let mut stamps = RawDocumentBuf::new();
        for field in self.schema.all_kept() {
            let value = match field.role {
                FieldRole::GeneratedId => self.database.new_id().into(),
                FieldRole::CreatedAt | FieldRole::UpdatedAt => now.into(),
                FieldRole::Tenant => {
                    self.scope()?.map_or(RawBson::Null, |(_, tenant)| tenant.clone())
                }
                _ => field.coerce(1)?,
            };
            raw::put(&mut stamps, field.name, value.as_raw_bson_ref())?;
        }
        Ok(stamps)
    }
}

/// Matches where each string in the value is stored letter for letter, whatever the collation.
fn exact_texts(path: &str, value: RawBsonRef<'_>) -> Node {
    let inner = |name: &dyn Display, value| exact_texts(&format!("{path}.{name}"), value);
    match value {
        RawBsonRef::String(text) => exactly(path.to_owned(), text),
        RawBsonRef::Document(fields) => {
            let checked = raw::entries(fields).map(|field| {
                let (name, value) = field?;
                raw::check_name(name).map(|()| inner(&name, value))
            });
            checked.collect::<Result<_>>().map(Node::All).into()
        }
        RawBsonRef::Array(values) => {
            let values = raw::elements(values).flatten().enumerate();
            Node::All(values.map(|(at, value)| inner(&at, value)).collect())
        }
        _ => Node::Everything,
    }
}

pub(crate) fn id_of(document: &RawDocument) -> Result<RawBson> {
    let id = raw::get(document, "_id")?.filter(|id| id.as_null().is_none());
    id.map(Into::into).ok_or_else(|| Error::invalid("the document has no `_id`"))
}

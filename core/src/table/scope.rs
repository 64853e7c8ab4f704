//! Confines each operation to the repository's scope: its tenant, and the documents that are not
//! deleted.

use std::fmt::Display;

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{Action, Reach, Statement, Table};
use crate::{
    backend::Change,
    error::{Error, Result},
    query::{Edits, KeyKind, Node, Selection, Term, exactly, guard},
    shape::FieldRole,
    value::raw,
};

impl Table {
    /// Refuses a write that could reach past the tenant or change it. Its filter is confined when
    /// it is rendered.
    pub(super) fn confine(&self, write: &mut Statement) -> Result<()> {
        let Some(field) = self.schema.kept(FieldRole::Tenant) else { return Ok(()) };
        if write.reach == Reach::OneOrNew && !write.is_raw {
            self.check_has_tenant("an upsert")?;
        }
        match &mut write.action {
            Action::Insert(document)
            | Action::Overwrite(document)
            | Action::Save(document)
            | Action::Raw(Change::Replacement(document)) => self.check_owner(document),
            Action::Replace(document) if self.tenant.is_none() => {
                // Across tenants, a document may replace only one of its own tenant.
                self.query(&write.target)?;
                let owner = raw::get(document, field.name)?.map_or(RawBson::Null, Into::into);
                let own = owned_by(field.name, &owner, write.target.collation.is_some());
                write.target = write.target.with_node(write.target.node.clone().and(own));
                Ok(())
            }
            Action::Replace(document) => self.check_owner(document),
            Action::Update(edits) => self.check_keeps_tenant(edits),
            Action::Raw(Change::Pipeline(stages)) => {
                // Any stage could drop or change the tenant, so a last one puts it back.
                if let Some((name, tenant)) = self.own_tenant()? {
                    stages.push(
                        Term::object([(name, Term::literal(Ok(tenant.clone())))]).under("$set")?,
                    );
                }
                Ok(())
            }
            Action::Raw(Change::Operators { update, .. }) if self.tenant.is_some() => {
                let mut edits = Edits::default();
                edits.add_raw(update).and_then(|()| self.check_keeps_tenant(&edits))
            }
            _ => Ok(()),
        }
    }

    /// The tenant field's name, and the value that it must have.
    pub(crate) fn own_tenant(&self) -> Result<Option<(&'static str, &RawBson)>> {
        let Some(tenant) = &self.tenant else { return Ok(None) };
        let tenant = tenant.as_ref().map_err(Error::clone)?;
        Ok(self.schema.kept(FieldRole::Tenant).map(|field| (field.name, tenant)))
    }

    /// Refuses `what` on the documents of all tenants.
    pub(crate) fn check_has_tenant(&self, what: &str) -> Result<()> {
        if self.tenant.is_none() && self.schema.kept(FieldRole::Tenant).is_some() {
            return Err(Error::invalid(format!(
                "{what} needs `.for_tenant(..)`, not `.all_tenants()`"
            )));
        }
        Ok(())
    }

    /// Whether the collection can have documents that are outside the scope.
    pub(crate) fn is_confined(&self) -> bool {
        self.tenant.is_some() || self.visibility().is_some()
    }

    /// The condition that confines an operation to the scope.
    pub(crate) fn confinement(&self, collated: bool) -> Result<Node> {
        let owned = self.ownership(collated)?;
        Ok(match self.visibility() {
            Some(visible) if self.tenant.is_none() => visible,
            Some(visible) => owned.and(visible),
            None => owned,
        })
    }

    /// The condition that confines an operation to the tenant.
    pub(crate) fn ownership(&self, collated: bool) -> Result<Node> {
        Ok(self
            .own_tenant()?
            .map_or(Node::Everything, |(name, tenant)| owned_by(name, tenant, collated)))
    }

    /// Refuses a key that could name a document of each tenant.
    pub(crate) fn check_key(&self, selection: &Selection) -> Result<()> {
        match selection.key {
            Some(KeyKind::Unique) => self.check_has_tenant("a key that leaves out the tenant"),
            _ => Ok(()),
        }
    }

    /// Keeps the expressions of a filter away from the documents outside the scope.
    pub(crate) fn guard(&self, filter: RawDocumentBuf, collated: bool) -> Result<RawDocumentBuf> {
        if !self.is_confined() || !guard::can_fail(&filter) {
            return Ok(filter);
        }
        guard::guarded(&filter, &self.confinement(collated)?.to_term().bson?)
    }

    /// Refuses a document of another tenant.
    fn check_owner(&self, document: &RawDocument) -> Result<()> {
        match self.own_tenant()? {
            Some((name, tenant)) if raw::get(document, name)? != Some(tenant.as_raw_bson_ref()) => {
                Err(Error::invalid(format!(
                    "the document's `{name}` is not this repository's tenant"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Refuses edits that reach the tenant field, as raw ones could.
    fn check_keeps_tenant(&self, edits: &Edits) -> Result<()> {
        match self.schema.kept(FieldRole::Tenant) {
            Some(field) if edits.touches(field.name) => {
                Err(Error::invalid(format!("the tenant field `{}` cannot be changed", field.name)))
            }
            _ => Ok(()),
        }
    }
}

fn owned_by(name: &'static str, tenant: &RawBson, collated: bool) -> Node {
    let equal = Node::equal(name, tenant.clone());
    // A collation could make another tenant's name equal to this one.
    if collated { equal.and(exact_texts(name, tenant.as_raw_bson_ref())) } else { equal }
}

/// Matches where each string in the value is stored letter for letter, whatever the collation.
pub(super) fn exact_texts(path: &str, value: RawBsonRef<'_>) -> Node {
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

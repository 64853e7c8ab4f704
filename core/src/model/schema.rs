use std::collections::HashSet;

use bson::RawDocumentBuf;
use parking_lot::Mutex;

use super::{IndexDeclaration, IndexPart};
use crate::{
    backend::Index,
    error::{Error, Result},
    query::{IntoFilter, Node, without_conversions},
    shape::{FieldInfo, FieldRole},
};

/// Where a document keeps the ids of the operations that `.once` applied to it.
pub(crate) const ONCE_FIELD: &str = "_atomdoc_once";

/// A server that answers from an index alone gives null for a missing field. Asking for this one
/// too, which no index has, makes it read the document.
pub(crate) const UNINDEXED_FIELD: &str = "_atomdoc_unindexed";

/// All that the derive says about a document type.
#[derive(Default)]
#[doc(hidden)]
pub struct Declaration {
    pub fields: Vec<FieldInfo>,
    pub indexes: Vec<IndexDeclaration>,
    pub invariants: Vec<(&'static str, Node)>,
    pub shard_key: Vec<IndexPart>,
    /// The name of the counter behind `auto_increment`, if it is not the default one.
    pub counter: Option<&'static str>,
    pub counts_per_tenant: bool,
    pub watch: bool,
}

impl Declaration {
    pub fn invariant<D>(name: &'static str, filter: impl IntoFilter<D>) -> (&'static str, Node) {
        (name, filter.into_filter().selection.into_node())
    }
}

/// A declaration, rendered. An untyped collection has the empty one.
#[derive(Default)]
pub(crate) struct Schema {
    /// The top-level fields as they are stored.
    pub(crate) fields: Vec<FieldInfo>,
    pub(crate) indexes: Vec<Index>,
    pub(crate) invariants: Vec<(&'static str, RawDocumentBuf)>,
    pub(crate) shard_key: Option<RawDocumentBuf>,
    pub(crate) counter: Option<&'static str>,
    pub(crate) counts_per_tenant: bool,
    pub(crate) watch: bool,
    /// The invariant behind each clause of the stored validator, once the collection is open.
    pub(crate) clause_names: Vec<Option<&'static str>>,
    /// The encoded tenants whose counters have been moved past their stored numbers since opening.
    pub(crate) caught_up: Mutex<HashSet<Vec<u8>>>,
    /// The indexes that were stored when the collection was opened, declared or not.
    pub(crate) stored_indexes: Vec<Index>,
    /// The shard key, if a write to one document must have it in its filter.
    pub(crate) routing_key: Option<RawDocumentBuf>,
    /// The positions of the few fields that the library keeps, which every write looks for.
    kept: Vec<usize>,
}

impl Schema {
    pub(crate) fn new(declared: Declaration) -> Result<Self> {
        let fields = FieldInfo::as_stored(declared.fields);
        // `$inc` takes a missing version to 1, which a stale copy must not have already.
        let is_unsafe =
            |field: &&FieldInfo| field.role == FieldRole::Version && field.has_telling_default();
        if let Some(FieldInfo { name, .. }) = fields.iter().find(is_unsafe) {
            return Err(Error::invalid(format!(
                "the default of `{name}` must be 0, or `save` could miss a document's first \
                 update; give the field a bare `#[serde(default)]`"
            )));
        }
        let is_kept = |at: &usize| {
            use FieldRole::{Inc, Set, SetInc, WriteOnce};
            !matches!(fields[*at].role, Set | WriteOnce | Inc | SetInc)
        };
        let invariants = declared.invariants.into_iter().map(|(name, node)| {
            let in_rule = |error: Error| error.context(&format!("the invariant `{name}`"));
            let rule = node.render().and_then(|rule| without_conversions(&rule));
            Ok((name, rule.map_err(in_rule)?))
        });
        let shard_key = Some(declared.shard_key).filter(|parts| !parts.is_empty());
        Ok(Self {
            kept: (0..fields.len()).filter(is_kept).collect(),
            fields,
            indexes: declared
                .indexes
                .into_iter()
                .map(IndexDeclaration::render)
                .collect::<Result<_>>()?,
            invariants: invariants.collect::<Result<_>>()?,
            shard_key: shard_key.as_deref().map(IndexPart::render_key).transpose()?,
            counter: declared.counter,
            counts_per_tenant: declared.counts_per_tenant,
            watch: declared.watch,
            ..Self::default()
        })
    }

    /// The field that the library keeps in this role.
    pub(crate) fn kept(&self, role: FieldRole) -> Option<&FieldInfo> {
        self.all_kept().find(|field| field.role == role)
    }

    pub(crate) fn all_kept(&self) -> impl Iterator<Item = &FieldInfo> {
        self.kept.iter().map(|at| &self.fields[*at])
    }

    /// Names the invariant in a validator's refusal.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error.failed_clause().and_then(|clause| *self.clause_names.get(clause)?) {
            Some(rule) => error.breaking(rule),
            None => error,
        }
    }
}

use std::{collections::HashSet, sync::OnceLock};

use bson::{RawBsonRef, RawDocumentBuf};
use parking_lot::Mutex;

use super::{IndexDeclaration, IndexPart, Model};
use crate::{
    backend::{Index, Settings},
    error::{Error, Result},
    query::{Exact, IntoFilter, Node, format1, without_conversions},
    shape::{Describe, FieldInfo, FieldRole, Shape},
    value::raw,
};

/// All that the derive says about a document type.
#[derive(Default)]
#[doc(hidden)]
pub struct Declaration {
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

pub(crate) struct Invariant {
    pub(crate) name: &'static str,
    pub(crate) clause: RawDocumentBuf,
    /// The clause as format 1 rendered it.
    earlier: RawDocumentBuf,
}

impl Invariant {
    fn new((name, node): (&'static str, Node)) -> Result<Self> {
        let in_rule = |error: Error| error.context(&format!("the invariant `{name}`"));
        let render =
            |node: &Node| node.render().and_then(|it| without_conversions(&it)).map_err(in_rule);
        Ok(Self {
            name,
            clause: render(&Exact::UNCOLLATED.lower(&node))?,
            earlier: render(&format1::lower(&node))?,
        })
    }

    pub(crate) fn is_stored_as(&self, clause: &RawDocumentBuf) -> bool {
        *clause == self.clause || *clause == self.earlier
    }
}

/// The members of a validator that is an `$and`. Any other validator is one clause.
pub(crate) fn clauses(settings: &Settings) -> Vec<RawDocumentBuf> {
    let Some(validator) = &settings.validator else { return Vec::new() };
    match raw::entries(validator).flatten().collect::<Vec<_>>()[..] {
        [] => Vec::new(),
        [("$and", RawBsonRef::Array(clauses))] => raw::elements(clauses)
            .flatten()
            .filter_map(RawBsonRef::as_document)
            .map(ToOwned::to_owned)
            .collect(),
        _ => vec![validator.clone()],
    }
}

/// A declaration, rendered. An untyped collection has the empty one.
#[derive(Default)]
pub(crate) struct Schema {
    pub(crate) describe: Option<Describe>,
    /// Each index, with the partial filter that format 1 gave it.
    pub(crate) indexes: Vec<(Index, Option<RawDocumentBuf>)>,
    pub(crate) invariants: Vec<Invariant>,
    pub(crate) shard_key: Option<RawDocumentBuf>,
    pub(crate) counter: Option<&'static str>,
    pub(crate) counts_per_tenant: bool,
    pub(crate) watch: bool,
    /// The encoded tenants whose counters have been moved past their stored numbers since opening.
    pub(crate) caught_up: Mutex<HashSet<Vec<u8>>>,
    /// Set once the collection of older `once` ids is known to have its index.
    pub(crate) has_once_index: OnceLock<()>,
    /// The indexes that were stored when the collection was opened, declared or not.
    pub(crate) stored_indexes: Vec<Index>,
    /// The shard key, if a write to one document must have it in its filter.
    pub(crate) routing_key: Option<RawDocumentBuf>,
    /// The fields of each unique key of which one value can be stored in several ways.
    pub(crate) keys_of_several_forms: Vec<Vec<&'static FieldInfo>>,
    /// The few fields that the library keeps, which every write looks for.
    kept: Vec<&'static FieldInfo>,
}

impl Schema {
    pub(crate) fn of<D: Model>() -> Result<Self> {
        let (fields, declared) = (D::DESCRIBE().stored(), D::declaration());
        // This describes each nested struct now, so that a default which varies is seen to.
        Shape::Struct(D::DESCRIBE).all_fields().into_iter().try_for_each(check_field)?;
        let is_kept = |field: &&FieldInfo| {
            use FieldRole::{Inc, Set, SetInc, WriteOnce};
            !matches!(field.role, Set | WriteOnce | Inc | SetInc)
        };
        let shard_key = Some(declared.shard_key).filter(|parts| !parts.is_empty());
        let indexes: Vec<_> =
            declared.indexes.iter().map(IndexDeclaration::render).collect::<Result<_>>()?;
        let whole = indexes.iter().zip(&declared.indexes).filter(|(_, it)| it.partial.is_none());
        Ok(Self {
            describe: Some(D::DESCRIBE),
            keys_of_several_forms: keys_of_several_forms(fields, whole.map(|(it, _)| &it.0)),
            kept: fields.iter().filter(is_kept).collect(),
            indexes,
            invariants: declared
                .invariants
                .into_iter()
                .map(Invariant::new)
                .collect::<Result<_>>()?,
            shard_key: shard_key.as_deref().map(IndexPart::render_key).transpose()?,
            counter: declared.counter,
            counts_per_tenant: declared.counts_per_tenant,
            watch: declared.watch,
            ..Self::default()
        })
    }

    /// The top-level fields as they are stored.
    pub(crate) fn fields(&self) -> &'static [FieldInfo] {
        self.describe.map_or(&[], |describe| describe().stored())
    }

    pub(crate) fn field(&self, name: &str) -> Option<&'static FieldInfo> {
        self.describe?().field(name)
    }

    /// The field that the library keeps in this role.
    pub(crate) fn kept(&self, role: FieldRole) -> Option<&'static FieldInfo> {
        self.all_kept().find(|field| field.role == role)
    }

    pub(crate) fn all_kept(&self) -> impl Iterator<Item = &'static FieldInfo> {
        self.kept.iter().copied()
    }

    /// Names the invariant in a refusal by this validator.
    pub(crate) fn name_rule(&self, error: Error, validator: &Settings) -> Error {
        let clause = error.failed_clause().and_then(|at| clauses(validator).into_iter().nth(at));
        match clause.and_then(|clause| self.invariants.iter().find(|it| it.is_stored_as(&clause))) {
            Some(invariant) => error.breaking(invariant.name),
            None => error,
        }
    }
}

/// The rules that the derive cannot check, because they depend on a value or on an alias.
fn check_field(field: &FieldInfo) -> Result<()> {
    let problem = match field.role {
        // `$inc` takes a missing version to 1, which a stale copy must not have already.
        FieldRole::Version if field.non_null_default().is_some_and(|it| !raw::is_zero(&it)) => {
            "must have a default of 0, or `save` could miss a document's first update; give the field \
             a bare `#[serde(default)]`"
        }
        FieldRole::Tenant if field.may_be_missing() => {
            "cannot be optional, because every document has a tenant"
        }
        _ if field.is_flattened && field.shape.is_optional() => {
            "cannot be both flattened and an `Option`"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("`{}` {problem}", field.name)))
}

fn keys_of_several_forms<'a>(
    fields: &'static [FieldInfo],
    indexes: impl Iterator<Item = &'a Index>,
) -> Vec<Vec<&'static FieldInfo>> {
    // An index holds the elements of an array, whatever their order.
    let field = |name: &str| fields.iter().find(|it| it.name == name && !it.shape.may_be_array());
    let unique = indexes.filter(|index| index.unique);
    let unique = unique.map(|it| raw::entries(&it.key).flatten().map(|it| field(it.0)).collect());
    let has_several = |field: &&FieldInfo| {
        !field.shape.has_one_form() || field.name != "_id" && field.non_null_default().is_some()
    };
    let keys = unique.chain([field("_id").map(|id| vec![id])]).flatten();
    keys.filter(|key: &Vec<_>| key.iter().any(has_several)).collect()
}

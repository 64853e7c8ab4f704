use std::{
    any::{Any, TypeId},
    collections::HashSet,
    sync::OnceLock,
};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
use parking_lot::Mutex;

use super::{DeclaredIndex, ImplicitId, IndexDeclaration, IndexPart, Judged, Model, UniqueRule};
use crate::{
    backend::{CollectionKind, Index, Settings},
    check::{Path, StoresDate},
    error::{Error, Result},
    query::{Drifted, Exact, Field, IntoFilter, Node, format1, without_conversions},
    shape::{FieldInfo, FieldRole, Scalar, Shape, StructInfo},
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
    pub is_gapless: bool,
    /// The `Hook` of `on_change`. That type is in a later layer, so it cannot be named here.
    pub hook: Option<Box<dyn Any + Send + Sync>>,
    pub watch: bool,
    pub kind: CollectionKind,
}

impl Declaration {
    pub fn time_series<D, V, M: Path<Order: StoresDate<V, M>>>(
        time: Field<D, V, M>,
        meta: Option<&str>,
        granularity: &str,
        ttl_seconds: Option<u64>,
    ) -> CollectionKind {
        CollectionKind::TimeSeries {
            time: time.to_string(),
            meta: meta.map(str::to_owned),
            granularity: granularity.to_owned(),
            expire_after: ttl_seconds.map(std::time::Duration::from_secs),
        }
    }

    pub fn invariant<D>(name: &'static str, filter: impl IntoFilter<D>) -> (&'static str, Node) {
        (name, filter.into_filter().selection.into_node())
    }
}

pub(crate) struct Invariant {
    pub(crate) name: &'static str,
    pub(crate) clause: RawDocumentBuf,
    /// The clause as the first release rendered it.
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

/// What the library knows about an opened collection: its rendered [`Declaration`], and what was
/// found on the server. An untyped collection has the default one.
#[derive(Default)]
pub(crate) struct Schema {
    pub(crate) shape: Option<Shape>,
    pub(crate) indexes: Vec<DeclaredIndex>,
    pub(crate) invariants: Vec<Invariant>,
    pub(crate) shard_key: Option<RawDocumentBuf>,
    pub(crate) counter: Option<&'static str>,
    pub(crate) counts_per_tenant: bool,
    pub(crate) is_gapless: bool,
    pub(crate) hook: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) watch: bool,
    pub(crate) kind: CollectionKind,
    /// The encoded tenants whose counters have been moved past their stored numbers since opening.
    pub(crate) caught_up: Mutex<HashSet<Vec<u8>>>,
    /// Set once the collection of older `once` ids is known to have its index.
    pub(crate) has_once_index: OnceLock<()>,
    /// The indexes that were stored when the collection was opened, declared or not.
    pub(crate) stored_indexes: Vec<Index>,
    /// The unique indexes by their stored names. For one that the type declares, this has the
    /// declaration.
    pub(crate) unique_indexes: Vec<(String, Index)>,
    pub(crate) judged: Judged,
    /// Whether the server itself takes `undefined` for null.
    pub(crate) null_matches_undefined: bool,
    pub(crate) drifted: Drifted,
    /// The fields that opening searched for drift, each with its path.
    pub(crate) watched: Vec<(&'static FieldInfo, String)>,
    /// The shard key, if a write to one document must have it in its filter.
    pub(crate) routing_key: Option<RawDocumentBuf>,
    /// The unique keys, `_id` among them.
    pub(crate) rules: Vec<UniqueRule>,
    /// If the type has no `_id`: a unique key that never changes, and so names a whole document.
    pub(crate) natural_key: Option<Vec<&'static FieldInfo>>,
    /// The few fields that the library keeps, which every write looks for.
    kept: Vec<&'static FieldInfo>,
}

impl Schema {
    pub(crate) fn of<D: Model>() -> Result<Self> {
        let (shape, declared) = (D::shape(), D::declaration());
        // This also builds the description of each nested struct, which is when a default that
        // varies between calls is noticed.
        shape.all_fields().into_iter().try_for_each(check_field)?;
        check_id::<D>(&shape)?;
        shape.field("_id").map_or(Ok(()), |id| check_has_no_alias(&id.shape, "`_id`"))?;
        let is_kept = |field: &&FieldInfo| {
            use FieldRole::{Inc, Set, SetInc, Tag, WriteOnce};
            !matches!(field.role, Set | WriteOnce | Inc | SetInc | Tag)
        };
        // The derive has made sure that all variants keep the same fields.
        let kept = shape.structs().map(|info| Vec::from_iter(info.fields.iter().filter(is_kept)));
        let kept = kept.max_by_key(Vec::len).unwrap_or_default();
        let mark = kept.iter().find(|field| field.role == FieldRole::DeletedAt).map(|it| it.name);
        let shard_key = Some(declared.shard_key).filter(|parts| !parts.is_empty());
        let split = declared.indexes.into_iter().map(|index| index.of_live(mark).split());
        let declarations = split.collect::<Result<Vec<_>>>()?.concat();
        let indexes =
            declarations.iter().map(IndexDeclaration::render).collect::<Result<Vec<_>>>()?;
        let id = shape.field("_id");
        let natural_key = declarations.iter().find_map(IndexDeclaration::natural_key);
        let rules =
            declarations.iter().zip(&indexes).filter_map(|(it, own)| it.rule(&own.index.name));
        Ok(Self {
            natural_key: natural_key.filter(|_| id.is_none()),
            rules: rules.chain(id.and_then(UniqueRule::of_id)).collect(),
            kept,
            shape: Some(shape),
            indexes,
            invariants: declared
                .invariants
                .into_iter()
                .map(Invariant::new)
                .collect::<Result<_>>()?,
            shard_key: shard_key.as_deref().map(IndexPart::render_key).transpose()?,
            counter: declared.counter,
            counts_per_tenant: declared.counts_per_tenant,
            is_gapless: declared.is_gapless,
            hook: declared.hook,
            watch: declared.watch,
            kind: declared.kind,
            ..Self::default()
        })
    }

    pub(crate) fn field(&self, name: &str) -> Option<&'static FieldInfo> {
        self.shape.as_ref()?.field(name)
    }

    /// Remembers where a document that did not come from the type has drifted.
    pub(crate) fn notice_drift(&self, document: &RawDocument) {
        for (field, path) in &self.watched {
            if raw::get_path(document, path).is_ok_and(|stored| field.has_drifted(stored)) {
                self.drifted.note(path);
            }
        }
    }

    /// The struct that a document is stored as. For an enum that is its variant's.
    pub(crate) fn struct_of(&self, document: &RawDocument) -> Result<&'static StructInfo> {
        let info = self.shape.as_ref().and_then(|shape| shape.struct_of(document.into()));
        info.ok_or_else(|| Error::invalid("the document is of no variant that its type has"))
    }

    /// The field that the library keeps in this role.
    pub(crate) fn kept(&self, role: FieldRole) -> Option<&'static FieldInfo> {
        self.all_kept().find(|field| field.role == role)
    }

    pub(crate) fn all_kept(&self) -> impl Iterator<Item = &'static FieldInfo> {
        self.kept.iter().copied()
    }
}

/// The rules that the derive cannot check, because they depend on a value or on an alias.
fn check_field(field: &FieldInfo) -> Result<()> {
    let problem = match field.role {
        // `$inc` takes a missing version to 1. If the default were 1 too, a stale copy would pass
        // for the new version.
        FieldRole::Version if field.non_null_default().is_some_and(|it| !raw::is_zero(&it)) => {
            "must have a default of 0, or `save` could miss a document's first update; give the field \
             a bare `#[serde(default)]`"
        }
        FieldRole::Tenant if field.may_be_missing() => {
            "cannot be optional, because every document has a tenant"
        }
        FieldRole::DeletedAt if field.default() != Some(RawBson::Null) => {
            "must be an `Option` that is `None` where the field is missing; give it a bare \
             `#[serde(default)]`"
        }
        _ if field.is_flattened && field.shape.is_optional() => {
            "cannot be both flattened and an `Option`"
        }
        _ if field.is_flattened && field.shape.as_enum().is_some_and(|it| it.tag.is_none()) => {
            "is flattened, so its enum needs a `#[serde(tag = \"…\")]`, or no derive of atomdoc's"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("`{}` {problem}", field.name)))
}

/// Refuses an alias inside a value that an index holds whole.
pub(super) fn check_has_no_alias(shape: &Shape, place: &str) -> Result<()> {
    let aliased = shape.all_fields().into_iter().find(|field| !field.aliases.is_empty());
    aliased.map_or(Ok(()), |field| Err(no_alias(field.name, place)))
}

pub(super) fn no_alias(field: &str, place: &str) -> Error {
    Error::invalid(format!(
        "`{field}` cannot have an `alias`, because {place} would not hold under two names; rename the \
         stored field in a migration"
    ))
}

/// The derive cannot see an `_id` inside a flattened struct or a newtype variant.
fn check_id<D: Model>(shape: &Shape) -> Result<()> {
    let known =
        shape.as_enum().into_iter().flat_map(|info| &info.variants).filter(|it| !it.is_other);
    let ids = Vec::from_iter(
        shape.as_struct().into_iter().chain(known.map(|it| &it.stored)).map(|it| it.field("_id")),
    );
    let is_implicit = TypeId::of::<D::IdField>() == TypeId::of::<ImplicitId>();
    let fits = |id: &Option<&FieldInfo>| match (id, ids[0]) {
        (Some(id), Some(first)) => {
            id.type_id == first.type_id
                && (!is_implicit || id.shape.scalar() == Some(Scalar::ObjectId))
        }
        (id, first) => id.is_none() && first.is_none(),
    };
    match ids.iter().all(fits) {
        true => Ok(()),
        false => Err(Error::invalid(
            "`_id` must be of one type in every variant, and only an `ObjectId` can be inside a \
             flattened struct; make it a field of the document itself",
        )),
    }
}

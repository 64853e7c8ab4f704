mod declarable;
mod kinds;
mod rule;

use std::time::Duration;

use bson::{RawBson, RawDocumentBuf};

use self::kinds::Kind;
pub(crate) use self::{declarable::can_be_declared, rule::UniqueRule};
use super::schema::{check_has_no_alias, no_alias};
use crate::{
    backend::Index,
    check::{Path, StoresDate},
    error::{Error, Result},
    query::{Collation, Exact, Field, IntoFilter, Node, Route, Step, Way, format1},
    shape::{FieldInfo, FieldRole, Outside, Shape, Variants, any_but_null},
};

/// An index as the derive declares it.
#[derive(Clone)]
#[doc(hidden)]
pub struct IndexDeclaration {
    parts: Vec<IndexPart>,
    name: Option<&'static str>,
    unique: bool,
    partial: Option<Node>,
    /// The variants of the document that it covers, unless that is all of them.
    variants: Option<Variants>,
    /// The `deleted_at` field, if it leaves out the deleted documents.
    mark: Option<&'static str>,
    collation: Option<Collation>,
    expire_after: Option<Duration>,
    sparse: bool,
    hidden: bool,
    language: &'static str,
}

/// A declaration, rendered.
pub(crate) struct DeclaredIndex {
    pub(crate) index: Index,
    /// Other indexes that do its job: the one that format 1 made, and a sparse one, as Mongoose makes.
    pub(crate) equivalents: Vec<Index>,
    /// Whether it promises that some documents may share its key, so that no other unique index may
    /// have that key.
    pub(crate) frees_keys: bool,
}

#[derive(Clone)]
#[doc(hidden)]
pub struct IndexPart {
    route: Route,
    kind: Kind,
}

impl IndexPart {
    pub fn new<D, V, M: Path>(field: Field<D, V, M>, direction: i32) -> Self {
        Self { route: field.route(), kind: Kind::Ordered(direction) }
    }

    /// The `$type` test that leaves `None` out of a unique index, if the value can be `None`.
    /// Format 1 recognised an `Option` only where the field's type was written as one.
    fn present(&self, in_format_1: bool) -> Option<RawBson> {
        let way = self.route.way();
        let own =
            way.field().filter(|it| it.none().is_some() && (it.is_spelt_option || !in_format_1));
        let mut is_in_default = false;
        let may_lack = way.parents().any(|(parent, step)| {
            let (default, is_entry) =
                (parent.default(), matches!(parent.steps.last(), Some(Step::Key(_))));
            is_in_default = !step.enters_array() && (is_in_default || default.is_some());
            let needs_siblings = |field: &FieldInfo| {
                let mut siblings = field.owner.iter().flat_map(|owner| &owner().fields);
                siblings.any(|it| it.name != field.name && !it.may_be_missing())
            };
            match step.field() {
                _ if step.enters_array() || step.condition().is_some() => false,
                _ if parent.shape().is_optional() => true,
                Some(field) => is_entry || is_in_default && needs_siblings(field),
                None => default.is_some_and(|it| !parent.shape().is_empty_value(&it)),
            }
        });
        (own.is_some() || may_lack)
            .then(|| own.and_then(FieldInfo::index_type).unwrap_or_else(any_but_null))
    }
}

impl IndexDeclaration {
    pub fn new(parts: Vec<IndexPart>, unique: bool) -> Self {
        Self {
            parts,
            name: None,
            unique,
            partial: None,
            variants: None,
            mark: None,
            collation: None,
            expire_after: None,
            sparse: false,
            hidden: false,
            language: "english",
        }
    }

    pub fn expiring<D, V, M: Path>(field: Field<D, V, M>, seconds: u64) -> Self
    where
        M::Order: StoresDate<V, M>,
    {
        let expire_after = Some(Duration::from_secs(seconds));
        Self { expire_after, ..Self::new(vec![IndexPart::new(field, 1)], false) }
    }

    pub fn name(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub fn partial<D>(self, filter: impl IntoFilter<D>) -> Self {
        Self { partial: Some(filter.into_filter().selection.into_node()), ..self }
    }

    pub fn sparse(self, sparse: bool) -> Self {
        Self { sparse, ..self }
    }

    pub fn hidden(self, hidden: bool) -> Self {
        Self { hidden, ..self }
    }

    pub fn language(self, language: &'static str) -> Self {
        Self { language, ..self }
    }

    pub fn among(self, variants: Variants) -> Self {
        Self { variants: Some(variants), ..self }
    }

    pub fn collation(self, collation: Collation) -> Self {
        Self { collation: Some(collation), ..self }
    }

    /// Lets a deleted document free its keys. A drawn number is never used again, so it stays taken.
    pub(super) fn of_live(self, mark: Option<&'static str>) -> Self {
        let is_drawn = |part: &IndexPart| {
            part.route.way().field().is_some_and(|it| it.role == FieldRole::AutoIncrement)
        };
        Self { mark: mark.filter(|_| self.unique && !self.parts.iter().any(is_drawn)), ..self }
    }

    /// One index for each path that its fields can have. An externally tagged enum gives each
    /// variant its own, and an alias each name.
    pub(super) fn split(self) -> Result<Vec<Self>> {
        self.check_aliases()?;
        let mut parts = self.parts.iter().enumerate();
        if let Some((at, names)) =
            parts.find_map(|(at, it)| Some((at, it.route.way().under_each_name()?)))
        {
            let copies = names.into_iter().enumerate().map(|(place, (_, route))| {
                let mut copy = Self { name: self.name.filter(|_| place == 0), ..self.clone() };
                copy.parts[at].route = route;
                copy.split()
            });
            return Ok(copies.collect::<Result<Vec<_>>>()?.concat());
        }
        let Some(at) = self.parts.iter().position(|part| part.route.way().forks()) else {
            return Ok(vec![self]);
        };
        let way = self.parts[at].route.way();
        if self.unique
            || matches!(self.parts[at].kind, Kind::Text(_) | Kind::Geo)
            || self.name.is_some()
            || self.parts[at + 1..].iter().any(|it| it.route.way().forks())
        {
            return Err(Error::invalid(format!(
                "`{}` has another path in each variant, so no one index can hold it; give the enum a \
                 `#[serde(tag = \"…\")]`",
                way.field().map_or("", |field| field.name)
            )));
        }
        let branch = |route| {
            let mut branch = self.clone();
            branch.parts[at].route = route;
            branch
        };
        Ok(way.branches().into_iter().map(branch).collect())
    }

    fn check_aliases(&self) -> Result<()> {
        for part in self
            .parts
            .iter()
            .filter(|it| self.unique || matches!(it.kind, Kind::Text(_) | Kind::Geo))
        {
            let (way, place) = (
                part.route.way(),
                if self.unique { "a unique key" } else { "a text or geo index" },
            );
            if way.is_aliased() {
                return Err(no_alias(&way.label(), place));
            }
            check_has_no_alias(way.shape(), place)?;
        }
        let tested = self.partial.as_ref().and_then(aliased_in);
        tested.map_or(Ok(()), |field| Err(no_alias(&field, "the filter of an index")))
    }

    pub(crate) fn render(&self) -> Result<DeclaredIndex> {
        let key = IndexPart::render_key(&self.parts)?;
        let variants = self.variants.into_iter().flat_map(Variants::each);
        let variants = variants.map(|one| one.first().name.to_owned());
        let words = variants.map(Ok).chain(self.parts.iter().map(IndexPart::word));
        let words = words.collect::<Result<Vec<_>>>()?;
        let name = self.name.map_or_else(|| words.join("_"), str::to_owned);
        let in_index = |error: Error| error.context(&format!("the filter of the index `{name}`"));
        self.parts.iter().try_for_each(IndexPart::check_sees_defaults)?;
        self.check_is_not_per_element()?;
        self.check_can_leave_out_variants()?;
        let earlier_filter = self.filter(true).map_err(in_index)?;
        let index = Index {
            key,
            unique: self.unique,
            sparse: self.sparse,
            partial: self.filter(false).map_err(in_index)?,
            collation: self.collation.as_ref().map(Collation::render),
            expire_after: self.expire_after,
            options: self.options()?,
            name,
        };
        let frees_keys = self.unique
            && index.partial.is_some()
            && (self.partial.is_none() || self.mark.is_some());
        let sparse = self.leaves_out_only_missing().then(|| Index {
            sparse: true,
            partial: None,
            ..index.clone()
        });
        let equivalents = [Index { partial: earlier_filter, ..index.clone() }]
            .into_iter()
            .chain(sparse)
            .collect();
        Ok(DeclaredIndex { index, equivalents, frees_keys })
    }

    /// Whether it is the unique index of one `Option`, whose `None` is not stored.
    fn leaves_out_only_missing(&self) -> bool {
        let [part] = &self.parts[..] else { return false };
        let way = part.route.way();
        self.unique
            && (self.partial.is_none() && self.variants.is_none() && self.mark.is_none())
            && !way.is_conditional()
            && way.field().is_some_and(FieldInfo::omits_none)
    }

    fn filter(&self, in_format_1: bool) -> Result<Option<RawDocumentBuf>> {
        self.condition(in_format_1).map(|node| node.render()).transpose()
    }

    /// What a document must meet to be in the index, unless all are.
    fn condition(&self, in_format_1: bool) -> Option<Node> {
        let exact = Exact {
            is_collated: self.collation.is_some(),
            finds_drift: false,
            ..Exact::UNCOLLATED
        };
        let is_refused = |node: &Node| {
            matches!(
                node,
                Node::Not(_)
                    | Node::Viewed { .. }
                    | Node::Test { operand: RawBson::Boolean(false), operator: "$exists", .. }
            )
        };
        let declared = self.partial.as_ref().map(|filter| match exact.lower(filter) {
            lowered if in_format_1 || lowered.has(&is_refused) => format1::lower(filter),
            lowered => lowered.into_owned(),
        });
        // A sparse index would still collide on null, which is how `None` is stored.
        let present = self.parts.iter().filter(|_| self.unique).filter_map(|part| {
            Some(Node::test(part.route.way().dotted().ok()?, "$type", part.present(in_format_1)?))
        });
        // A variant without the field would collide on null too, or expire by a field of its own.
        let is_rule = self.unique || self.expire_after.is_some();
        let implied = self.parts.iter().filter(|_| is_rule).filter_map(|part| {
            let way = part.route.way();
            let is_covered = self.variants.is_some() && matches!(way.steps, [Step::Variant(_), _]);
            way.in_variants().filter(|_| !is_covered)
        });
        let variants = self.variants.map(Node::variant_in).into_iter().chain(implied);
        let live = self.mark.map(|name| Node::equal(name, RawBson::Null));
        let all = declared.into_iter().chain(variants).chain(present).chain(live);
        all.reduce(Node::and)
    }

    fn check_can_leave_out_variants(&self) -> Result<()> {
        let is_in_array = |way: &Way<'_>| {
            let array = way.steps.iter().position(Step::picks);
            array.is_some_and(|at| way.after(at).is_conditional())
        };
        match self
            .parts
            .iter()
            .map(|part| part.route.way())
            .find(is_in_array)
            .filter(|_| self.unique)
        {
            Some(way) => Err(Error::invalid(format!(
                "a unique index cannot leave out the elements whose variant has no `{}`, and those \
                 would collide; keep the values in a list of their own",
                way.label()
            ))),
            None => Ok(()),
        }
    }

    /// The compiler refuses the types of this kind that it knows.
    fn check_is_not_per_element(&self) -> Result<()> {
        let is_array = |way: &Way<'_>| {
            matches!(way.shape().present(), Shape::Tuple(_) | Shape::Opaque(Outside::Array))
        };
        match self.parts.iter().map(|part| part.route.way()).find(is_array).filter(|_| self.unique)
        {
            Some(way) => Err(Error::invalid(format!(
                "`{}` is stored as an array, so a unique index would keep each of its elements unique; \
                 store it as text or bytes, with `#[serde(with = \"…\")]`",
                way.label()
            ))),
            None => Ok(()),
        }
    }
}

/// The first path with an alias that the filter tests.
fn aliased_in(filter: &Node) -> Option<String> {
    match filter {
        Node::Field(test) if test.0.way().is_aliased() => Some(test.0.way().label()),
        other => other.members().iter().find_map(aliased_in),
    }
}

//! What an update needs where it goes into an enum, or overwrites one.

use std::borrow::Cow;

use bson::RawBson;

use super::{Edits, Guard, GuardKind, Operator, edits::Edit};
use crate::{
    query::{
        field::{Route, Step, Way},
        filter::{Exact, Node, View},
    },
    shape::{Shape, VariantInfo, Variants},
    value::raw,
};

impl Guard {
    /// Whether the key already tests the tag for a variant that this guard accepts. The guard is
    /// then dropped, because MongoDB refuses an upsert that tests the tag twice.
    pub(crate) fn is_implied_by(&self, key: &Node) -> bool {
        let passes = |(path, value): (&str, &RawBson)| {
            let tagged = raw::single(path, value.as_raw_bson_ref()).unwrap_or_default();
            let is_tag =
                self.failing.has(&|it| matches!(it, Node::Test { path: own, .. } if own == path));
            is_tag
                && Exact::UNCOLLATED.verdict(&self.failing, Some((&tagged).into())) == Some(false)
        };
        self.kind == GuardKind::Variant && key.equalities().any(passes)
    }

    /// Refuses a document unless the enum at the end of the way has one of the variants.
    fn variant(exact: Exact<'_>, way: Way<'_>, variants: Variants) -> Self {
        let (kind, subject) = match way.steps.is_empty() {
            true => (GuardKind::Variant, "the document".to_owned()),
            false => (GuardKind::Parent, format!("`{}`", way.own_name())),
        };
        let message =
            format!("the update needs {subject} to be of the variant {}", variants.names());
        Self { kind, failing: exact.about(way, Node::variant_in(variants).negated()), message }
    }
}

impl Way<'_> {
    /// Its label or, if it ends at a flattened field, that field's name.
    fn own_name(self) -> String {
        self.field().filter(|it| it.is_flattened).map_or_else(|| self.label(), |it| it.name.into())
    }
}

impl Edit {
    /// Keeps an enum from being overwritten with the variant that it has, if that has protected
    /// fields.
    fn protection(&self, exact: Exact<'_>) -> Option<Guard> {
        let way = self.route.way();
        let info = way.shape().as_enum()?;
        // If the path goes through an embedded `Document` type, nothing inside it is protected.
        let has_roles = way.steps.iter().filter_map(Step::field).all(|field| field.protects);
        let new = match &self.operator {
            Operator::Set(Some(new)) | Operator::Clear(Some(new)) => Some(new.clone()),
            Operator::Set(None) | Operator::Clear(None) => Some(way.default()?),
            Operator::SetOnInsert(_) => return None,
            _ => None,
        };
        let may_become = |variant: &VariantInfo| {
            let read = new.as_ref().map(|new| info.variant_of(new.as_raw_bson_ref()));
            read.is_none_or(|read| read.is_some_and(|it| it.name == variant.name))
        };
        let is_kept = |variant: &VariantInfo| variant.stored.protects() && may_become(variant);
        (has_roles && info.variants.iter().any(is_kept)).then(|| Guard {
            kind: GuardKind::Protected,
            failing: exact.about(way, Node::variant_among(info, is_kept)),
            message: format!(
                "`{}` already has this variant, whose write-once or `inc` fields would be \
                 overwritten; write its fields one by one",
                way.own_name()
            ),
        })
    }

    /// Keeps a flattened enum from being overwritten while its map has keys, which no operator can
    /// list.
    fn leftovers(&self, exact: Exact<'_>) -> Option<Guard> {
        let way = self.route.way();
        let info = way.shape().as_enum().filter(|_| self.sets_flattened())?;
        let holds_map =
            |variant: &VariantInfo| variant.stored.open_rest().is_some_and(|it| it.shape.is_map());
        let has_keys = || {
            let mut taken = way.sibling_names();
            taken.extend(way.dotted().is_ok_and(|it| it.is_empty()).then_some("_id"));
            add_names(way.shape(), &mut taken);
            Node::test("", "$size", 0_i64).viewed(View::Entries(taken)).negated()
        };
        info.variants.iter().any(holds_map).then(|| Guard {
            kind: GuardKind::Protected,
            failing: exact.about(way, Node::variant_among(info, holds_map).and(has_keys())),
            message: format!(
                "`{}` holds a map, whose old keys `set` would leave behind; write its keys one by \
                 one, or use `modify`",
                way.own_name()
            ),
        })
    }

    fn sets_flattened(&self) -> bool {
        matches!(self.operator, Operator::Set(_))
            && self.route.way().field().is_some_and(|it| it.is_flattened)
    }

    /// The same change as edits that each have one path.
    fn spread(&self) -> Vec<Self> {
        let branches = self.route.way().branches().into_iter();
        let (Operator::Set(Some(RawBson::Document(new))), true) =
            (&self.operator, self.sets_flattened())
        else {
            return branches.map(|route| Self { route, operator: self.operator.clone() }).collect();
        };
        // A flattened enum gets the fields of its new variant, and loses those of the others.
        let mut names = Vec::from_iter(raw::fields_of(new.into()).map(|(name, _)| name));
        add_names(self.route.way().shape(), &mut names);
        let edits = branches.flat_map(|route: Route| {
            names.iter().map(move |name| Self {
                route: route.clone().then(&[Step::Name((*name).to_owned().into())]),
                operator: Operator::Set(raw::field_of(new.into(), name).map(Into::into)),
            })
        });
        edits.collect()
    }
}

/// Adds the names that a flattened enum can store.
fn add_names(shape: &Shape, names: &mut Vec<&str>) {
    for info in shape.structs() {
        let new =
            Vec::from_iter(info.named().flat_map(|it| it.names()).filter(|it| !names.contains(it)));
        names.extend(new);
        info.open_enums().for_each(|inner| add_names(inner, names));
    }
}

impl Edits {
    pub(super) fn variant_guards(&self, exact: Exact<'_>) -> Vec<Guard> {
        // A whole document can take the place of one of any variant.
        let (root, asked) = (Route::ELEMENT, self.variant.filter(|_| !self.is_whole));
        let mut guards = Vec::from_iter(asked.map(|it| Guard::variant(exact, root.way(), it)));
        for edit in &self.list {
            let way = edit.route.way();
            for (parent, variants) in
                way.parents().filter_map(|(it, step)| Some((it, step.variants()?)))
            {
                let is_known = parent.steps.is_empty()
                    && (variants.are_all()
                        || self.variant.is_some_and(|it| variants.has(it.first())));
                if !is_known {
                    guards.push(Guard::variant(exact, parent, variants));
                }
            }
            guards.extend(edit.protection(exact).into_iter().chain(edit.leftovers(exact)));
        }
        guards
    }

    /// The same update, with one stored path for each edit. A field of an enum can have a different
    /// path in each variant.
    pub(super) fn spread(&self) -> Cow<'_, Self> {
        let forks = self.list.iter().any(|edit| edit.route.way().forks());
        if !forks && !self.list.iter().any(Edit::sets_flattened) {
            return Cow::Borrowed(self);
        }
        let mut spread = self.clone();
        spread.list = self.list.iter().flat_map(Edit::spread).collect();
        spread.needs_pipeline |= forks;
        Cow::Owned(spread)
    }

    /// Whether a document of this variant has each field that they write.
    pub(crate) fn suit(&self, variant: &VariantInfo) -> bool {
        let asked = self.list.iter().filter_map(|edit| edit.route.way().steps.first()?.variants());
        asked.chain(self.variant).all(|variants| variants.has(variant))
    }
}

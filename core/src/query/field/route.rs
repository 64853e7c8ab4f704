//! Paths at run time. A [`Route`] owns a list of [`Step`]s from a document to one of its values. A
//! [`Way`] borrows some of those steps, and answers questions about them.

use std::{any::Any, hash::RandomState, mem};

use bson::{RawBson, RawBsonRef};
use indexmap::IndexSet;

use crate::{
    check::{Link, Owned, Visit},
    error::{Error, Result},
    query::filter::{Dotted, Node},
    shape::{FieldInfo, NEW_FIELD, ONCE_FIELD, Scalar, Shape, StructInfo, UNKNOWN, Variants},
    value::raw,
};

#[derive(Clone)]
pub enum Step {
    /// A field of a struct. A flattened one adds nothing to a path.
    Field(&'static FieldInfo),
    /// Goes on only where an enum has one of these variants. It adds nothing to a path.
    Variant(Variants),
    /// A name that no struct declares.
    Name(Dotted),
    /// An entry of a map.
    Key(String),
    At(u32),
    Any,
    Each,
    Filtered(Box<Node>),
    /// The first element that meets a condition, which planning takes from the write's filter.
    Matched(Option<Box<Node>>),
    Invalid(Error),
}

/// A list of steps. With none, it stands for the array element that a filter is about.
#[derive(Clone)]
#[doc(hidden)]
pub enum Route {
    /// Needs no allocation.
    One([Step; 1]),
    Many(Vec<Step>),
}

/// Some steps of a route, and the shape of the value that they start from.
#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    start: &'static Shape,
    pub(crate) steps: &'a [Step],
}

impl Step {
    pub(crate) fn field(&self) -> Option<&'static FieldInfo> {
        if let Self::Field(field) = self { Some(field) } else { None }
    }

    pub(crate) fn is_flattened(&self) -> bool {
        self.field().is_some_and(|field| field.is_flattened)
    }

    /// Whether it adds nothing to the dotted path.
    pub(crate) fn is_silent(&self) -> bool {
        matches!(self, Self::Variant(_)) || self.is_flattened()
    }

    /// What it adds to a path, if it leads into a document.
    pub(crate) fn name(&self) -> Option<Dotted> {
        match self {
            Self::Name(name) => Some(name.clone()),
            Self::Key(key) => Some(key.clone().into()),
            _ => self.field().filter(|field| !field.is_flattened).map(|field| field.name.into()),
        }
    }

    /// Whether it goes into an array's elements without naming a position.
    pub(crate) fn picks(&self) -> bool {
        matches!(self, Self::Any | Self::Each | Self::Filtered(_) | Self::Matched(_))
    }

    pub(crate) fn enters_array(&self) -> bool {
        self.picks() || matches!(self, Self::At(_))
    }
}

impl Route {
    pub(crate) const ELEMENT: Self = Self::Many(Vec::new());

    pub(crate) fn to(field: &'static FieldInfo) -> Self {
        Self::One([Step::Field(field)])
    }

    fn push(&mut self, step: Step) {
        let step = match step {
            Step::Key(name) => {
                self.way().check_key(&name).map_or_else(Step::Invalid, |()| Step::Key(name))
            }
            step => step,
        };
        *self = match mem::replace(self, Self::ELEMENT) {
            Self::Many(steps) if steps.is_empty() => Self::One([step]),
            Self::Many(mut steps) => {
                steps.push(step);
                Self::Many(steps)
            }
            Self::One([first]) => Self::Many(vec![first, step]),
        };
    }

    /// A dotted path through documents, of which nothing else is known.
    pub(crate) fn path(path: impl Into<Dotted>) -> Self {
        let path = path.into();
        if !path.contains('.') {
            return Self::One([Step::Name(path)]);
        }
        Self::Many(path.split('.').map(|name| Step::Name(name.to_owned().into())).collect())
    }

    pub(crate) fn then(self, more: &[Step]) -> Self {
        Self::Many([self.way().steps, more].concat())
    }

    pub(crate) fn way(&self) -> Way<'_> {
        self.way_from(&UNKNOWN)
    }

    pub(crate) fn way_from(&self, start: &'static Shape) -> Way<'_> {
        let steps: &[Step] = match self {
            Self::One(one) => one,
            Self::Many(many) => many,
        };
        Way { start, steps }
    }

    pub(crate) fn steps_mut(&mut self) -> &mut [Step] {
        match self {
            Self::One(one) => one,
            Self::Many(many) => many,
        }
    }

    /// The route to the innermost array that `.any()` goes through, and on from its element.
    pub(crate) fn split_at_any(self) -> (Option<Self>, Self) {
        let steps = self.way().steps;
        match steps.iter().rposition(|step| matches!(step, Step::Any)) {
            Some(at) => {
                (Some(Self::Many(steps[..at].to_vec())), Self::Many(steps[at + 1..].to_vec()))
            }
            None => (None, self),
        }
    }
}

impl Visit for Route {
    fn link(&mut self, link: Link) {
        let step = match link {
            Link::Nothing => return,
            Link::Field(describe, at) => Step::Field(&describe().fields[at]),
            Link::Member(variants, at) => {
                self.push(Step::Variant(variants));
                return variants.first().way_to(at).for_each(|it| self.push(Step::Field(it)));
            }
            Link::Tag(variants) => {
                self.push(Step::Variant(variants));
                Step::Field(&variants.first().stored.fields[0])
            }
            Link::Name(name) => Step::Name(name.into()),
            Link::At(index) => Step::At(index),
            Link::Any => Step::Any,
            Link::Each => Step::Each,
            Link::Matched => Step::Matched(None),
        };
        self.push(step);
    }

    fn owned(&mut self, owned: &Owned) {
        if let Some(step) =
            owned.0.as_deref().and_then(<dyn Any + Send + Sync>::downcast_ref::<Step>)
        {
            self.push(step.clone());
        }
    }
}

impl<'a> Way<'a> {
    pub(crate) fn new(start: &'static Shape, steps: &'a [Step]) -> Self {
        Self { start, steps }
    }

    /// Another route from the same value.
    pub(crate) fn along(self, route: &Route) -> Way<'_> {
        route.way_from(self.start)
    }

    /// The first steps.
    pub(crate) fn up_to(self, count: usize) -> Self {
        Self { steps: &self.steps[..count], ..self }
    }

    /// The steps after the first ones.
    pub(crate) fn after(self, count: usize) -> Self {
        Self { start: self.up_to(count).shape(), steps: &self.steps[count..] }
    }

    /// Each step, with the way to the value that it is taken from.
    pub(crate) fn parents(self) -> impl Iterator<Item = (Self, &'a Step)> {
        self.steps.iter().enumerate().map(move |(at, step)| (self.up_to(at), step))
    }

    pub(crate) fn shape(self) -> &'static Shape {
        self.steps.iter().fold(self.start, |shape, step| match step {
            Step::Field(field) => &field.shape,
            Step::Variant(variants) => &variants.first().shape,
            Step::Name(_) | Step::Invalid(_) => &UNKNOWN,
            Step::At(index) => shape.item_at(*index as usize),
            _ => shape.item(),
        })
    }

    /// The field that it ends at.
    pub(crate) fn field(self) -> Option<&'static FieldInfo> {
        self.steps.last()?.field()
    }

    /// The path as a filter, a sort, an index or a projection names it.
    pub(crate) fn dotted(self) -> Result<Dotted> {
        self.dotted_with(|_| Ok(None))
    }

    /// The path, with what `pick` gives for each step that picks elements.
    pub(crate) fn dotted_with(
        self,
        mut pick: impl FnMut(&Step) -> Result<Option<Dotted>>,
    ) -> Result<Dotted> {
        let mut path = Dotted::Borrowed("");
        for step in self.steps {
            let part = match step {
                Step::Invalid(error) => return Err(error.clone()),
                Step::At(index) => Some(index.to_string().into()),
                _ if step.picks() => pick(step)?,
                _ => step.name(),
            };
            match part {
                Some(part) if path.is_empty() => path = part,
                Some(part) => path.to_mut().extend([".", &part]),
                None => {}
            }
        }
        Ok(path)
    }

    /// The path for a message. It leaves out the keys of maps, which are users' data.
    pub(crate) fn label(self) -> String {
        let names = self.steps.iter().filter(|step| !matches!(step, Step::Key(_)));
        Vec::from_iter(names.filter_map(Step::name)).join(".")
    }

    /// Whether it leads to a field that the document itself has, whatever its variant.
    pub(crate) fn is_top_level(self) -> bool {
        self.steps.iter().rev().skip(1).all(|step| step.is_silent() && step.condition().is_none())
    }

    /// Whether nothing, or null, may be stored where it leads.
    pub(crate) fn may_be_absent(self) -> bool {
        self.shape().is_optional()
            || self.parents().any(|(parent, step)| {
                parent.shape().is_optional()
                    || matches!(step, Step::Key(_) | Step::At(_))
                    || step.condition().is_some()
                    || step.field().is_some_and(|it| it.may_be_missing() && !it.is_flattened)
            })
    }

    /// What the value decodes to if it is missing from its parent, unless that is `None`.
    pub(crate) fn default(self) -> Option<RawBson> {
        self.field().filter(|field| !field.is_flattened)?.non_null_default()
    }

    /// Each part of the path that has a default, with the value at the end of the path when that
    /// part is missing.
    pub(crate) fn fallbacks(self) -> Vec<(Self, RawBson)> {
        let fallback = |count| {
            let (missing, rest) = (self.up_to(count), self.after(count));
            Some((missing, rest.within(missing.default()?)?))
        };
        (1..=self.steps.len()).filter_map(fallback).collect()
    }

    /// Follows the steps into an encoded value, and uses the default of any missing field.
    pub(crate) fn within(self, value: RawBson) -> Option<RawBson> {
        if self.forks() {
            return self
                .branches()
                .iter()
                .find_map(|branch| self.along(branch).within(value.clone()));
        }
        self.steps.iter().try_fold(value, |value, step| {
            let parent = value.as_raw_bson_ref();
            match step {
                Step::At(index) => raw::items_of(parent).nth(*index as usize).map(Into::into),
                _ if step.condition().is_some_and(|it| !it.include(parent)) => None,
                _ if step.is_silent() => Some(value),
                Step::Field(field) => field
                    .value_in(parent.as_document()?.into())
                    .map(Into::into)
                    .or_else(|| field.default()),
                _ => raw::field_of(parent, &step.name()?).map(Into::into),
            }
        })
    }

    /// Matches where the value is missing from a parent that is there.
    pub(crate) fn missing(self) -> Node {
        let absent = |path: Dotted| {
            let parent = path.rsplit_once('.').map(|(parent, _)| parent.to_owned());
            let parent = parent.or_else(|| self.start.is_optional().then(String::new));
            let absent = Node::test(path, "$exists", false);
            match parent {
                Some(parent) => Node::test(parent, "$type", "object").and(absent),
                None => absent,
            }
        };
        self.in_variants().into_iter().fold(self.dotted().map(absent).into(), Node::and)
    }

    /// The flattened fields that it ends in, innermost first, each with the struct around it.
    fn flattened(self) -> impl Iterator<Item = (&'static StructInfo, &'static FieldInfo)> {
        let steps = self.steps.iter().rev().filter(|step| !matches!(step, Step::Variant(_)));
        steps.map_while(|step| {
            let field = step.field().filter(|field| field.is_flattened)?;
            Some((field.owner?(), field))
        })
    }

    /// The names that the structs around a flattened field store beside its entries.
    pub(crate) fn sibling_names(self) -> Vec<&'static str> {
        let own = self.shape().as_struct().map(StructInfo::taken_names).unwrap_or_default();
        let around = Vec::from_iter(self.flattened()).into_iter().rev();
        let names =
            IndexSet::<_, RandomState>::from_iter(around.flat_map(|(it, _)| it.taken_names()));
        names.into_iter().filter(|name| *name == ONCE_FIELD || !own.contains(name)).collect()
    }

    /// Whether it is the document's own `_id`.
    pub(crate) fn is_id(self) -> bool {
        self.is_top_level() && self.field().is_some_and(|field| field.name == "_id")
    }

    /// Whether it ends at a `String` under `atomdoc::object_id`. If that is empty it is stored as null,
    /// and comes before every id.
    pub(crate) fn has_empty_id(self) -> bool {
        self.shape().scalar() == Some(Scalar::ObjectId)
            && !self.shape().is_optional()
            && self.field().is_some_and(|field| field.coerce(RawBsonRef::Null).is_ok())
    }

    /// A flattened map stores its entries among the struct's own fields. This refuses a key that is
    /// also the name of such a field, or of an enum's tag.
    pub(crate) fn check_key(self, name: &str) -> Result<()> {
        if self.flattened().next().is_none() {
            return Ok(());
        }
        let is_claimed = |other: &FieldInfo| {
            let is_known = other.shape.field(name).is_some();
            self.shape().is_map() && !other.shape.is_map() && (is_known || other.claims(name))
        };
        let is_own = |other: &&FieldInfo| self.flattened().any(|(_, own)| own.is_like(other));
        let mut others = self.flattened().flat_map(|(it, _)| it.open()).filter(|it| !is_own(it));
        if name == NEW_FIELD || self.sibling_names().contains(&name) || others.any(is_claimed) {
            return Err(raw::not_a_key(name));
        }
        Ok(())
    }
}

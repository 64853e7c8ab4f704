use std::borrow::Cow;

use bson::{RawBson, RawBsonRef};

use crate::{
    error::{Error, Result},
    query::filter::{Dotted, Node},
    shape::{FieldInfo, stored_names},
    value::raw,
};

/// The way from a document to one of its values, with what is known about each stop on it.
#[derive(Clone)]
pub(crate) struct Route {
    parents: Vec<Parent>,
    last: Step,
}

#[derive(Clone)]
struct Parent {
    step: Step,
    /// The BSON type that must be stored here before anything beneath it is written.
    must_be: Option<&'static str>,
    /// What it decodes to when it is missing.
    default: Option<RawBson>,
    /// Whether that comes from `default = "path"`, which may give another value each time.
    varies: bool,
}

#[derive(Clone)]
pub(crate) enum Step {
    Name(Cow<'static, str>),
    /// A flattened field, by its Rust name, and the fields of its struct. It adds nothing to a
    /// path.
    Flattened(&'static str, fn() -> Vec<FieldInfo>),
    At(u32),
    Any,
    Matched,
    Each,
    Filtered(Box<Node>),
    Invalid(Error),
}

/// A condition for a write, either on the document or on the element that `$` stands for.
#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) matched_in: Option<Dotted>,
    pub(crate) condition: Node,
}

impl Route {
    pub(crate) const fn new(last: Step) -> Self {
        Self { parents: Vec::new(), last }
    }

    pub(crate) fn named(path: impl Into<Dotted>) -> Self {
        Self::new(Step::Name(path.into()))
    }

    pub(crate) fn then(
        mut self,
        must_be: Option<&'static str>,
        (default, varies): (Option<RawBson>, bool),
        child: Self,
    ) -> Self {
        self.parents.push(Parent { step: self.last, must_be, default, varies });
        self.parents.extend(child.parents);
        Self { parents: self.parents, last: child.last }
    }

    /// The Rust name of the field, if it is flattened.
    pub(crate) fn flattened(&self) -> Option<&'static str> {
        if let Step::Flattened(label, _) = self.last { Some(label) } else { None }
    }

    /// The first name, if the route starts inside a flattened field.
    pub(crate) fn flattened_key(&self) -> Option<&str> {
        let is_flattened = |step: &&Step| matches!(step, Step::Flattened(..));
        self.steps().next().filter(is_flattened)?;
        match self.steps().find(|step| !is_flattened(step))? {
            Step::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The names that the structs around this flattened field store beside its entries.
    pub(crate) fn sibling_names(&self) -> Vec<&'static str> {
        let names = self.steps().rev().map_while(|step| match step {
            Step::Flattened(label, fields) => Some(stored_names(fields(), label)),
            _ => None,
        });
        names.flatten().collect()
    }

    /// The route of an entry of this flattened field.
    pub(crate) fn entry(&self, name: &str) -> Result<Self> {
        raw::check_name(name)?;
        Ok(self.clone().then(None, (None, false), Self::named(name.to_owned())))
    }

    fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.parents.iter().map(|parent| &parent.step).chain([&self.last])
    }

    /// The path as a sort, an index or a projection names it.
    pub(crate) fn dotted(&self) -> Result<Dotted> {
        self.dotted_with(|_| Ok(String::new()))
    }

    /// The path as an update names it. `identify` gives the name of an array filter.
    pub(crate) fn dotted_with(
        &self,
        mut identify: impl FnMut(&Node) -> Result<String>,
    ) -> Result<Dotted> {
        let mut path = Dotted::Borrowed("");
        for step in self.steps() {
            match step {
                Step::Matched => append(&mut path, "$".into()),
                Step::Each => append(&mut path, "$[]".into()),
                Step::Filtered(node) => append(&mut path, format!("$[{}]", identify(node)?).into()),
                other => other.extend(&mut path)?,
            }
        }
        Ok(path)
    }

    /// The paths of the arrays that `.any()` goes through, outermost first.
    pub(crate) fn arrays(&self) -> Result<Vec<Dotted>> {
        let (mut path, mut arrays) = (Dotted::Borrowed(""), Vec::new());
        for step in self.steps() {
            if matches!(step, Step::Any) {
                arrays.push(path.clone());
            }
            step.extend(&mut path)?;
        }
        Ok(arrays)
    }

    /// The way to the innermost array that `.any()` goes through, and the way on from its element.
    pub(crate) fn split_at_any(mut self) -> (Option<Self>, Self) {
        let any = self.steps().enumerate().filter(|(_, step)| matches!(step, Step::Any));
        let Some(at) = any.map(|(at, _)| at).last() else { return (None, self) };
        let inside = match at < self.parents.len() {
            true => Self { parents: self.parents.split_off(at + 1), last: self.last },
            false => Self::named(""),
        };
        self.parents.truncate(at);
        let array =
            self.parents.pop().map(|array| Self { parents: self.parents, last: array.step });
        (array, inside)
    }

    /// Undoes [`Route::split_at_any`] for a condition that starts from the element.
    pub(crate) fn within(array: Option<Self>, condition: Node) -> Node {
        match array {
            Some(array) => array.condition(|path| Node::element(path, condition)),
            None => condition,
        }
    }

    /// A condition on the value. `test` gets the path from the innermost array element.
    pub(crate) fn condition(&self, test: impl FnOnce(Dotted) -> Node) -> Node {
        match (&self.parents[..], &self.last) {
            ([], Step::Name(name)) => test(name.clone()),
            _ => self.guard(test).condition,
        }
    }

    pub(crate) fn guard(&self, test: impl FnOnce(Dotted) -> Node) -> Guard {
        guard_along(&self.steps().collect::<Vec<_>>(), test)
    }

    /// What must be stored for a write to this route to leave a document that decodes.
    pub(crate) fn guards(&self) -> Vec<Guard> {
        if self.parents.is_empty() {
            return Vec::new();
        }
        let steps: Vec<&Step> = self.steps().collect();
        let mut guards = Vec::new();
        for (at, step) in steps.iter().enumerate() {
            let way = &steps[..=at];
            if let Some(kind) = self.parents.get(at).and_then(|parent| parent.must_be) {
                guards.push(guard_along(way, |path| Node::test(path, "$type", kind)));
            } else if matches!(step, Step::At(_)) {
                guards.push(guard_along(way, |path| Node::test(path, "$exists", true)));
            } else if matches!(step, Step::Matched) {
                guards.push(guard_along(way, |_| Node::Everything));
            }
        }
        guards
    }

    /// Requires each parent whose default has more here than an operator would start from.
    pub(crate) fn guards_of_defaults(&self) -> impl Iterator<Item = Guard> {
        self.parents.iter().enumerate().filter_map(|(at, parent)| {
            let default = parent.default.as_ref()?;
            let steps: Vec<&Step> = self.steps().collect();
            descend(default, &steps[at + 1..]).filter(raw::is_telling)?;
            Some(guard_along(&steps[..=at], |path| Node::test(path, "$type", "object")))
        })
    }

    /// Each way in which the value can be missing and still decode, with what it decodes to.
    /// `own` is the default of the last step. Parents' defaults that vary count only if asked for.
    pub(crate) fn fallbacks(&self, own: Option<RawBson>, varying: bool) -> Vec<(Node, RawBson)> {
        if own.is_none() && self.parents.iter().all(|parent| parent.default.is_none()) {
            return Vec::new();
        }
        let steps: Vec<&Step> = self.steps().collect();
        let inherited = self.parents.iter().enumerate().map(|(at, parent)| {
            let default = parent.default.as_ref().filter(|_| varying || !parent.varies);
            default.and_then(|default| descend(default, &steps[at + 1..]))
        });
        let defaults = inherited.chain([own]).enumerate();
        defaults.filter_map(|(at, value)| Some((missing(&steps[..=at]), value?))).collect()
    }

    /// Matches where the value is missing from a parent that is there.
    pub(crate) fn missing(&self) -> Node {
        missing(&self.steps().collect::<Vec<_>>())
    }

    pub(crate) fn is_top_level(&self) -> bool {
        self.parents.iter().all(|parent| matches!(parent.step, Step::Flattened(..)))
    }

    pub(crate) fn has_optional_parent(&self) -> bool {
        self.parents.iter().any(|parent| parent.must_be.is_some())
    }

    pub(crate) fn enters_array(&self) -> bool {
        self.steps().any(|step| step.picks_elements() || matches!(step, Step::At(_)))
    }

    /// Whether finding the elements to write compares text.
    pub(crate) fn is_filtered(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Filtered(_)))
    }
}

impl Step {
    fn extend(&self, path: &mut Dotted) -> Result<()> {
        match self {
            Self::Name(name) => append(path, name.clone()),
            Self::At(index) => append(path, index.to_string().into()),
            Self::Invalid(error) => return Err(error.clone()),
            _ => {}
        }
        Ok(())
    }

    fn picks_elements(&self) -> bool {
        matches!(self, Self::Any | Self::Matched | Self::Each | Self::Filtered(_))
    }
}

fn append(path: &mut Dotted, part: Dotted) {
    if path.is_empty() {
        *path = part;
    } else if !part.is_empty() {
        path.to_mut().extend([".", &part]);
    }
}

/// Wraps a test of the last step in a condition for each array on the way to it.
fn guard_along(steps: &[&Step], test: impl FnOnce(Dotted) -> Node) -> Guard {
    let plain = |condition| Guard { matched_in: None, condition };
    let array_at = steps.iter().position(|step| step.picks_elements()).unwrap_or(steps.len());
    let mut path = Dotted::Borrowed("");
    if let Err(error) = steps[..array_at].iter().try_for_each(|step| step.extend(&mut path)) {
        return plain(Node::Invalid(error));
    }
    let Some((pick, rest)) = steps[array_at..].split_first() else { return plain(test(path)) };
    let inner = guard_along(rest, test);
    if inner.matched_in.is_some() {
        return plain(Node::Invalid(Error::invalid(
            "`matched()` works on the outermost array of a path only; use `filtered(..)` inside it",
        )));
    }
    let none_fails = |failing: Node| Node::element(path.clone(), failing).negated();
    match pick {
        Step::Matched => Guard { matched_in: Some(path), condition: inner.condition },
        Step::Each => plain(none_fails(inner.condition.negated())),
        Step::Filtered(picked) => plain(none_fails(picked.clone().and(inner.condition.negated()))),
        _ => plain(Node::element(path, inner.condition)),
    }
}

fn missing(steps: &[&Step]) -> Node {
    let absent = |path: Dotted| {
        let parent = path.rsplit_once('.').map(|(parent, _)| parent.to_owned());
        let absent = Node::test(path, "$exists", false);
        match parent {
            Some(parent) => Node::test(parent, "$type", "object").and(absent),
            None => absent,
        }
    };
    guard_along(steps, absent).condition
}

/// The part of a default value that the remaining steps lead to.
fn descend(value: &RawBson, steps: &[&Step]) -> Option<RawBson> {
    let mut value = value.as_raw_bson_ref();
    for step in steps {
        value = match (step, value) {
            (Step::Flattened(..), value) => value,
            (Step::Name(name), RawBsonRef::Document(document)) => document.get(name).ok()??,
            _ => return None,
        };
    }
    Some(value.into())
}

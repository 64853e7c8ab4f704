//! Renders an update as a pipeline. Unlike operators, a pipeline can start from a serde default,
//! skip a `None`, and compare values as Rust does.

use std::{
    collections::BTreeSet,
    hash::{Hash, RandomState},
};

use bson::RawDocumentBuf;
use indexmap::IndexMap;

use super::{Edits, Guard, Operator, edits::Edit};
use crate::{
    error::Result,
    query::{
        expression::{ROOT, THIS, Term},
        field::{Step, Way},
        filter::Dotted,
    },
    shape::{FieldInfo, NEW_FIELD},
    value::raw,
};

/// An edit, and how many of its steps have been taken.
#[derive(Clone, Copy)]
struct Branch<'a> {
    edit: &'a Edit,
    taken: usize,
}

/// What edits have in common that change an array's element together.
#[derive(PartialEq, Eq, Hash)]
enum Group {
    /// The encoded test that picks the element.
    Test(Option<Vec<u8>>),
    /// They go on into one array inside the element, so that each tests its elements as they are stored.
    InnerArray {
        names: Vec<Dotted>,
        /// The fields on the way that have an alias or a default. Another variant's field of the same
        /// name may be read differently.
        unusual: Vec<*const FieldInfo>,
    },
}

impl<'a> Branch<'a> {
    /// The next step that adds to the path, and the branch after it.
    fn next(self) -> Option<(&'a Step, Self)> {
        let rest = self.edit.route.way().steps.iter().zip(1..).skip(self.taken);
        let (step, taken) = rest.into_iter().find(|(step, _)| !step.is_silent())?;
        Some((step, Self { taken, ..self }))
    }

    fn steps_left(self) -> impl Iterator<Item = &'a Step> {
        self.edit.route.way().steps[self.taken..].iter()
    }

    fn enters_another_array(self) -> bool {
        self.steps_left().any(Step::enters_array)
    }

    /// The rest of its path, as far as the next array.
    fn steps_to_array(self) -> impl Iterator<Item = &'a Step> {
        self.steps_left().take_while(|step| !step.enters_array())
    }

    fn names_to_array(self) -> Vec<Dotted> {
        self.steps_to_array().filter_map(Step::name).collect()
    }

    fn group(self) -> Group {
        if !self.enters_another_array() {
            return Group::Test(self.is_picked().under("").map(RawDocumentBuf::into_bytes).ok());
        }
        let is_unusual = |it: &&FieldInfo| !it.aliases.is_empty() || it.may_be_missing();
        let unusual = self.steps_to_array().filter_map(Step::field).filter(is_unusual);
        Group::InnerArray {
            names: self.names_to_array(),
            unusual: unusual.map(std::ptr::from_ref).collect(),
        }
    }

    /// The steps into arrays that it has taken, outermost first.
    fn array_steps(self) -> impl Iterator<Item = &'a Step> {
        self.place().steps.iter().filter(|step| step.enters_array())
    }

    /// Whether it picks the element that is being visited in each of those arrays.
    fn is_picked(self) -> Term {
        let test = |(depth, step): (usize, &Step)| {
            let variable = |name| Term::word(format!("$${name}{depth}"));
            match step {
                Step::At(index) => {
                    Term::call("$eq", [variable("at"), Term::word(i64::from(*index))])
                }
                Step::Filtered(picked) => picked.term_about(&format!("$$element{depth}")),
                Step::Matched(_) => Term::call("$eq", [variable("at"), variable("first")]),
                _ => Term::word(true),
            }
        };
        joined("$and", self.array_steps().enumerate().map(test))
    }

    fn place(self) -> Way<'a> {
        self.edit.route.way().up_to(self.taken)
    }

    /// The aliases of the field that it has reached. A write removes them, so that the value is
    /// stored under only one name.
    fn aliases(self) -> &'static [&'static str] {
        self.place().field().map_or(&[], |field| field.aliases)
    }

    fn removes_field(self) -> bool {
        self.next().is_none()
            && matches!(
                self.edit.operator,
                Operator::Set(None) | Operator::Clear(None) | Operator::SetOnInsert(None)
            )
    }
}

impl Edits {
    /// All values are set in one stage, so that each reads the document as it was.
    pub(super) fn render_pipeline(&self, refusals: &[Guard]) -> Result<Vec<RawDocumentBuf>> {
        let branches = self.list.iter().map(|edit| Branch { edit, taken: 0 });
        let (on_insert, others): (Vec<_>, Vec<_>) =
            branches.partition(|it| it.edit.operator.is_on_insert());
        let (root, mut stages) = (|| Term::word(ROOT), Vec::new());
        if self.needs_upsert {
            let initial = self.initial.iter().map(|(name, value)| match *name {
                "" => Term::literal(Ok(value.clone())),
                name => Term::object([(name, Term::literal(Ok(value.clone())))]),
            });
            let start = Term::call(
                "$mergeObjects",
                [without(root(), NEW_FIELD)].into_iter().chain(initial),
            );
            let new = start.bind("new", |_| with_fields("$$new", on_insert));
            stages.push(
                Term::path(NEW_FIELD).has_type("null").choose(new, root()).under("$replaceWith")?,
            );
        }
        if !refusals.is_empty() {
            stages.push(
                Term::call("$add", refusals.iter().map(Guard::term))
                    .choose(Term::NULL, root())
                    .under("$replaceWith")?,
            );
        }
        let fields = by_name(others).into_iter().flat_map(|(name, branches)| {
            let (remove, aliases) = (|| Term::word("$$REMOVE"), branches[0].aliases());
            let value = match branches[0].removes_field() {
                true => remove(),
                false => updated(stored_in(ROOT, &name, aliases), branches),
            };
            aliases.iter().map(move |alias| (Dotted::from(*alias), remove())).chain([(name, value)])
        });
        stages.push(Term::object(fields).under("$set")?);
        Ok(stages)
    }
}

/// A field's value in `document`, under whichever name it has.
fn stored_in(document: &str, name: &str, aliases: &[&str]) -> Term {
    let others = aliases.iter().map(|alias| Term::reach(document, alias));
    others.fold(Term::reach(document, name), |own, other| {
        other.has_type("missing").choose(own, other)
    })
}

fn without(document: Term, name: &str) -> Term {
    Term::object([("field", Term::literal(Ok(name.into()))), ("input", document)])
        .apply("$unsetField")
}

fn joined(operator: &str, tests: impl Iterator<Item = Term>) -> Term {
    match <[Term; 1]>::try_from(Vec::from_iter(tests)) {
        Ok([only]) => only,
        Err(tests) => Term::call(operator, tests),
    }
}

/// Takes each branch's next step, and gathers those that then have one key.
fn gather<'a, K: Eq + Hash>(
    branches: Vec<Branch<'a>>,
    key: impl Fn(&Step, Branch<'a>) -> K,
) -> IndexMap<K, Vec<Branch<'a>>, RandomState> {
    let mut groups = IndexMap::<_, Vec<_>, _>::default();
    for (step, branch) in branches.into_iter().filter_map(Branch::next) {
        groups.entry(key(step, branch)).or_default().push(branch);
    }
    groups
}

fn by_name(branches: Vec<Branch<'_>>) -> Vec<(Dotted, Vec<Branch<'_>>)> {
    gather(branches, |step, _| step.name().unwrap_or_default()).into_iter().collect()
}

/// The new value at the place that all the branches have reached, given the value that is stored
/// there.
fn updated(stored: Term, branches: Vec<Branch<'_>>) -> Term {
    let (first, place) = (branches[0], branches[0].place());
    // An empty default is no different from a missing array, which then stays missing.
    let decoded = match place
        .default()
        .filter(|it| !raw::is_empty_array(it))
        .map(|default| Term::literal(Ok(default)))
    {
        Some(default) => stored.has_type("missing").choose(default, stored.clone()),
        None => stored.clone(),
    };
    let Some((step, _)) = first.next() else {
        return first.edit.operator.term(decoded, stored, place);
    };
    let name = format!("value{}", first.taken);
    // Of the variants that an externally tagged enum could have, only the stored one is written.
    let is_variant = matches!(place.steps, [.., Step::Variant(it), _] if it.info().tag.is_none());
    // An edit of an array's elements has nothing to write without the array, so it creates no parent.
    let creates = |it: &Branch<'_>| !it.edit.operator.removes() && !it.enters_another_array();
    decoded.bind(&name, |value| match step.enters_array() {
        true => value.is_array().choose(with_elements(value, branches), stored),
        false if is_variant || !branches.iter().any(creates) => {
            value.has_type("object").choose(with_fields(&format!("$${name}"), branches), stored)
        }
        false => with_fields(&format!("$${name}"), branches),
    })
}

/// `document` is a variable. If it is null or missing, the result has only the written fields.
fn with_fields(document: &str, branches: Vec<Branch<'_>>) -> Term {
    let named = by_name(branches);
    let aliases = Vec::from_iter(named.iter().flat_map(|(_, branches)| branches[0].aliases()));
    let (removed, written): (Vec<_>, Vec<_>) =
        named.into_iter().partition(|(_, branches)| branches[0].removes_field());
    let written = written.into_iter().map(|(name, branches)| {
        let value = updated(stored_in(document, &name, branches[0].aliases()), branches);
        (name, value)
    });
    let merged = Term::call("$mergeObjects", [Term::word(document), Term::object(written)]);
    removed
        .iter()
        .map(|(name, _)| &**name)
        .chain(aliases.into_iter().copied())
        .fold(merged, without)
}

fn with_elements(array: Term, branches: Vec<Branch<'_>>) -> Term {
    let depth = branches[0].array_steps().count();
    let [position, element, current, first] =
        ["at", "element", "current", "first"].map(|it| format!("{it}{depth}"));
    let variable = |name: &str| Term::word(format!("$${name}"));
    // Each array that the branches have come to by a position has its own condition.
    let matched = Vec::from_iter(branches.iter().filter_map(|branch| match branch.next() {
        Some((Step::Matched(Some(picked)), _)) => {
            let is_its_array = (depth > 0).then(|| branch.is_picked());
            Some(joined("$and", is_its_array.into_iter().chain([picked.term_about(THIS)])))
        }
        _ => None,
    }));
    // Edits that write the same places in an element exclude each other, so they share one `$switch`.
    let mut layers = Layers::default();
    for (group, branches) in gather(branches, |_, branch| branch.group()) {
        let is_picked = match group {
            Group::Test(_) => branches[0].is_picked(),
            Group::InnerArray { .. } => joined("$or", branches.iter().map(|it| it.is_picked())),
        };
        let places = BTreeSet::from_iter(branches.iter().map(|it| it.names_to_array()));
        layers.entry(places).or_default().push((is_picked, branches));
    }
    let checked = match clashes(&layers) {
        Some(clashes) => Guard::refusal(clashes, "two edits write the same part of one element")
            .choose(Term::NULL, variable(&element)),
        None => variable(&element),
    };
    let changed = layers.into_values().fold(checked, |so_far, mut layer| {
        so_far.bind(&current, |it| match layer.len() {
            1 => {
                let (is_picked, branches) = layer.remove(0);
                is_picked.choose(updated(it.clone(), branches), it)
            }
            _ => {
                let cases = layer
                    .into_iter()
                    .map(|(is_picked, branches)| (is_picked, updated(it.clone(), branches)));
                Term::switch(Vec::from_iter(cases), it)
            }
        })
    });
    let each = array.clone().at(variable(&position)).bind(&element, |_| changed);
    let all = array.clone().map_positions(&position, each);
    if matched.is_empty() {
        return all;
    }
    let matches = array.map(joined("$or", matched.into_iter()));
    Term::call("$indexOfArray", [matches, Term::word(true)]).bind(&first, |_| all)
}

/// The edits of an array's elements, by the places that they write in one. Each group comes with the
/// test of whether it picks the element.
type Layers<'a> = IndexMap<BTreeSet<Vec<Dotted>>, Vec<(Term, Vec<Branch<'a>>)>, RandomState>;

/// Whether two groups pick the element and write the same place in it, if any could. Operators refuse
/// that too. Each guard tests the stored value, so the second edit would be unguarded.
fn clashes(layers: &Layers<'_>) -> Option<Term> {
    let places = BTreeSet::from_iter(layers.keys().flatten());
    let tests = Vec::from_iter(places.into_iter().filter_map(|place| {
        let writing = layers.iter().filter(|(own, _)| own.iter().any(|it| place.starts_with(it)));
        let picks = Vec::from_iter(
            writing
                .flat_map(|(_, layer)| layer)
                .map(|(is_picked, _)| is_picked.clone().choose(Term::word(1), Term::word(0))),
        );
        (picks.len() > 1).then(|| Term::call("$gt", [Term::call("$add", picks), Term::word(1)]))
    }));
    (!tests.is_empty()).then(|| Term::call("$or", tests))
}

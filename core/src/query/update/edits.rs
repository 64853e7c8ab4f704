//! An update without its document type.

use std::fmt;

use bson::{RawBson, RawDocumentBuf};

use super::{Guard, array::Addition};
use crate::{
    backend::Change,
    error::{Error, Result},
    query::{
        expression::Term,
        field::{Route, Step, Way},
        filter::{Dotted, Exact, Node, Predicate},
    },
    shape::{Mark, ONCE_FIELD, Variants},
    value::raw,
};

#[derive(Clone, Default)]
pub(crate) struct Edits {
    pub(crate) list: Vec<Edit>,
    /// Values for the top-level fields of a document that an upsert creates. An edit overrides the
    /// part that it writes.
    pub(crate) initial: Vec<(&'static str, RawBson)>,
    /// Fields that a new document has, although no edit names them.
    pub(crate) provided: Vec<&'static str>,
    /// Whether they are for an upsert, as they must be once `set_on_insert` has been called.
    pub(crate) needs_upsert: bool,
    /// Whether the edits were made from a whole document, as by `save`. They may then write the
    /// key's fields too, and count as a change even if there are none.
    pub(crate) is_whole: bool,
    /// Set if operators would be wrong for a reason that no single edit shows.
    pub(crate) needs_pipeline: bool,
    /// The variant that a document must have, and that a new one gets.
    pub(crate) variant: Option<Variants>,
    /// The first error from building the update. It is reported when the update is sent.
    problem: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct Edit {
    pub(crate) route: Route,
    pub(crate) operator: Operator,
}

/// A change to a value, in terms of what Rust would do with it. In the first three, `None` removes
/// the field.
#[derive(Clone)]
pub(crate) enum Operator {
    Set(Option<RawBson>),
    SetOnInsert(Option<RawBson>),
    /// As `Set`, but it does nothing if the parent is absent. This is `unset`.
    Clear(Option<RawBson>),
    Add(RawBson),
    Withdraw {
        amount: RawBson,
        negated: RawBson,
    },
    Multiply(RawBson),
    Min(RawBson),
    Max(RawBson),
    CurrentDate,
    Push(Box<Addition>),
    AddToSet(Vec<RawBson>),
    Pop {
        last: bool,
    },
    PullAll(Vec<RawBson>),
    Pull(Node),
    Compute(Term),
    /// A user's own operator and operand, which only MongoDB understands.
    Raw(String, RawBson),
}

impl Operator {
    /// Whether it only removes things, and so does nothing to an absent value.
    pub(super) fn removes(&self) -> bool {
        match self {
            Self::Raw(name, _) => {
                matches!(&**name, "$unset" | "$pop" | "$pull" | "$pullAll" | "$rename")
            }
            _ => {
                matches!(self, Self::Clear(_) | Self::Pop { .. } | Self::PullAll(_) | Self::Pull(_))
            }
        }
    }

    pub(crate) fn is_on_insert(&self) -> bool {
        matches!(self, Self::SetOnInsert(_))
            || matches!(self, Self::Raw(name, _) if name == "$setOnInsert")
    }
}

impl Edit {
    /// The path, without what picks an array's elements.
    pub(crate) fn path(&self) -> Dotted {
        self.route.way().dotted().unwrap_or_default()
    }

    /// Whether a new document gets a value at the path.
    pub(crate) fn provides(&self) -> bool {
        !self.operator.removes()
    }

    fn has_step(&self, test: impl Fn(&Step) -> bool) -> bool {
        self.route.way().steps.iter().any(test)
    }
}

impl Edits {
    /// Runs a step that can fail, and keeps the first failure for when the update is sent.
    pub(crate) fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.problem.is_none() {
            self.problem = step(self).err();
        }
    }

    pub(crate) fn add(&mut self, route: Route, operator: Operator) {
        self.needs_upsert |= operator.is_on_insert();
        self.list.push(Edit { route, operator });
    }

    /// Records an id of `once`, and lets the oldest one go.
    pub(crate) fn remember(&mut self, id: RawBson, window: u16) {
        let addition =
            Addition { elements: vec![id], slice: Some(-i32::from(window)), ..Addition::default() };
        self.add(Route::path(ONCE_FIELD), Operator::Push(Box::new(addition)));
    }

    /// Whether a stored document can be changed, as opposed to only a new one being made.
    pub(crate) fn changes_stored(&self) -> bool {
        self.list.iter().any(|edit| !edit.operator.is_on_insert())
    }

    pub(crate) fn computes(&self) -> bool {
        self.list.iter().any(|edit| matches!(edit.operator, Operator::Compute(_)))
    }

    /// Whether a collation would change what the edits do.
    pub(crate) fn compares_text(&self) -> bool {
        use Operator::{Add, Clear, CurrentDate, Multiply, Set, SetOnInsert};
        self.list.iter().any(|edit| {
            !matches!(
                edit.operator,
                Set(_) | SetOnInsert(_) | Clear(_) | Add(_) | Multiply(_) | CurrentDate
            ) || edit.has_step(|step| matches!(step, Step::Filtered(_)))
        })
    }

    pub(crate) fn touches(&self, path: &str) -> bool {
        let overlaps =
            |written: &str| raw::is_within(written, path) || raw::is_within(path, written);
        self.list.iter().any(|edit| match &edit.operator {
            Operator::Raw(name, RawBson::String(to)) if name == "$rename" && overlaps(to) => true,
            _ => overlaps(&edit.path()),
        })
    }

    /// Reports what went wrong while the update was built.
    pub(crate) fn check(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), Err)
    }

    /// Turns the typed conditions on array elements into conditions on what is stored, which is
    /// called lowering. It also gives each `matched()` its condition, from the write's `filters`.
    pub(crate) fn lower(&mut self, exact: Exact<'_>, filters: &[&Node]) -> Result<()> {
        let has_index = self.list.iter().any(|edit| edit.has_step(|it| matches!(it, Step::At(_))));
        for edit in &mut self.list {
            for at in 0..edit.route.way().steps.len() {
                let array = edit.route.way().up_to(at);
                edit.route.steps_mut()[at] = match &edit.route.way().steps[at] {
                    Step::Filtered(picked) => {
                        Step::Filtered(exact.lower_for_items(array.shape(), picked).into())
                    }
                    Step::Matched(_) if !filters.is_empty() => {
                        let (picked, is_clear) = matched_in(exact, array, filters)?;
                        self.needs_pipeline |= !is_clear || has_index;
                        Step::Matched(Some(picked.into()))
                    }
                    _ => continue,
                };
            }
            let array = edit.route.way().shape();
            let is_plain = |values: &[RawBson]| {
                array.item().has_one_form() && !array.may_drift() && !values.iter().any(raw::is_nan)
            };
            edit.operator = match &edit.operator {
                Operator::Pull(condition) => {
                    Operator::Pull(exact.lower_for_items(array, condition))
                }
                Operator::PullAll(values) if !is_plain(values) => {
                    Operator::Pull(exact.item_among(array, values))
                }
                _ => continue,
            };
        }
        Ok(())
    }

    /// Renders the update as operators if those are right however the document is stored, and
    /// otherwise as a pipeline. `refusals` are guards that must make the update itself fail, which
    /// only a pipeline can do.
    pub(crate) fn render(&self, exact: Exact<'_>, refusals: &[Guard]) -> Result<Change> {
        self.check()?;
        let edits = self.spread();
        let (paths, array_filters) = edits.operator_paths()?;
        check_overlap(&paths)?;
        if refusals.is_empty() && !edits.takes_pipeline(exact) {
            return Ok(Change::Operators {
                update: edits.render_operators(&paths)?,
                array_filters,
            });
        }
        edits.render_pipeline(refusals).map(Change::Pipeline)
    }

    /// Whether the update must be sent as a pipeline. A raw operator cannot be part of one, so an
    /// update that has one stays with operators where it can. [`guards`](Self::guards) then refuses
    /// the documents that they would get wrong.
    pub(crate) fn takes_pipeline(&self, exact: Exact<'_>) -> bool {
        // Operators add a map's new keys in the order of their names.
        let adds_in_order = |edit: &&Edit| {
            let is_key = |(map, step): (Way<'_>, &Step)| {
                matches!(step, Step::Key(_)) && map.shape().is_marked(Mark::KeepsOrder)
            };
            edit.provides() && edit.route.way().parents().any(is_key)
        };
        self.needs_pipeline
            || self.list.len() > 1 && self.list.iter().filter(adds_in_order).count() > 1
            || self.list.iter().any(|edit| !edit.has_operator(exact))
            || !self.has_raw()
                && self.list.iter().any(|it| it.needs_stored_form() || it.trips_over_drift())
    }

    pub(crate) fn has_raw(&self) -> bool {
        self.list.iter().any(|edit| matches!(edit.operator, Operator::Raw(..)))
    }
}

/// Finds the filters' condition on the elements of an array. It also says whether `$` is sure to be
/// the first element that meets it: MongoDB takes `$` from whichever array it matched last.
fn matched_in(exact: Exact<'_>, array: Way<'_>, filters: &[&Node]) -> Result<(Node, bool)> {
    let path = array.dotted()?;
    if array.steps.iter().any(Step::picks) {
        return Err(Error::invalid(
            "`matched()` works on the outermost array of a path only; use `filtered(..)` inside it",
        ));
    }
    let (mut conditions, mut found, mut is_clear) = (Vec::new(), Vec::new(), true);
    filters.iter().for_each(|filter| filter.conjuncts(&mut conditions));
    for condition in conditions {
        let own = if let Node::Field(test) = condition {
            exact.on_elements(test.0.way(), &test.1)
        } else {
            None
        };
        match own.filter(|(own, _)| own.dotted().is_ok_and(|own| own == path)) {
            Some((_, picked)) => {
                let (lowered, mut parts) = (exact.lower(condition), Vec::new());
                lowered.conjuncts(&mut parts);
                // The parts before the last only test the variants of enums on the path.
                let tags = if array.is_conditional() { parts.len().saturating_sub(1) } else { 0 };
                is_clear &= matches!(parts[tags..], [Node::Element { .. }])
                    && parts[..tags].iter().all(|it| matches!(it, Node::Test { .. }));
                found.push(picked);
            }
            None => is_clear &= meets_no_array(condition),
        }
    }
    match (found.pop(), found.is_empty()) {
        (Some(picked), true) => Ok((picked, is_clear)),
        (Some(_), false) => Err(Error::invalid(format!(
            "`matched()` on `{path}` is ambiguous, because the filter has several conditions on its \
             elements; use `filtered(..)` instead"
        ))),
        (None, _) => Err(Error::invalid(format!(
            "`matched()` needs an `elem_match` or a `contains` on `{path}` in the filter"
        ))),
    }
}

fn meets_no_array(condition: &Node) -> bool {
    match condition {
        Node::Field(test) => {
            let (way, shape) = (test.0.way(), test.0.way().shape());
            !way.steps.iter().any(Step::enters_array)
                && (matches!(test.1, Predicate::Is(_))
                    || !shape.may_be_array() && shape.has_one_form())
        }
        Node::Test { operand, .. } => operand.as_array().is_none(),
        Node::All(members) | Node::Any(members) => members.iter().all(meets_no_array),
        other => matches!(other, Node::Not(_) | Node::Expression(_) | Node::Everything),
    }
}

fn check_overlap(paths: &[Dotted]) -> Result<()> {
    if paths.len() < 2 {
        return Ok(());
    }
    // In this order a path is followed at once by the paths beneath it.
    let mut paths: Vec<&str> = paths.iter().map(|path| &**path).collect();
    let rank = |byte| if byte == b'.' { 0 } else { byte };
    paths.sort_unstable_by(|a, b| a.bytes().map(rank).cmp(b.bytes().map(rank)));
    match paths.windows(2).find(|pair| raw::is_within(pair[1], pair[0])) {
        Some([path, again]) if path == again => {
            Err(Error::invalid(format!("this update writes `{path}` twice")))
        }
        Some([parent, child]) => {
            Err(Error::invalid(format!("this update writes both `{parent}` and `{child}`")))
        }
        _ => paths.windows(2).try_for_each(|pair| check_one_way_in(pair[0], pair[1])),
    }
}

/// MongoDB enters an array either at positions or by walking its elements, never both at once.
fn check_one_way_in(one: &str, other: &str) -> Result<()> {
    match one.split('.').zip(other.split('.')).find(|(a, b)| a != b) {
        Some((a, b)) if a.starts_with("$[") != b.starts_with("$[") => Err(Error::invalid(format!(
            "this update writes both `{one}` and `{other}`; `at` and `matched` cannot share an \
             array with `each` or `filtered`"
        ))),
        _ => Ok(()),
    }
}

impl fmt::Display for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (exact, mut edits) = (Exact::UNCOLLATED, self.clone());
        match edits.lower(exact, &[]).and_then(|()| edits.render(exact, &[])) {
            Ok(Change::Pipeline(stages)) => raw::show_stages(Ok(stages), f)?,
            Ok(Change::Operators { update, array_filters }) => {
                raw::show(Ok(update), f)?;
                for filter in array_filters {
                    f.write_str(" with array filter ")?;
                    raw::show(Ok(filter), f)?;
                }
            }
            other => return raw::show(other.map(|_| RawDocumentBuf::new()), f),
        }
        let guards = edits.guards(exact).into_iter().map(Guard::condition);
        let Some(condition) = guards.reduce(Node::and) else { return Ok(()) };
        f.write_str(" only if ")?;
        raw::show(condition.render(), f)
    }
}

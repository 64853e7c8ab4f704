use std::{borrow::Cow, fmt};

use bson::{RawBson, RawDocumentBuf};

use crate::{
    backend::Change,
    error::{Error, Result},
    query::{
        field::{Guard, Route},
        filter::{Dotted, Node},
    },
    value::raw,
};

pub(crate) const SET: &str = "$set";
pub(crate) const SET_ON_INSERT: &str = "$setOnInsert";
pub(crate) const UNSET: &str = "$unset";
pub(crate) const INC: &str = "$inc";

/// An update without its document type.
#[derive(Clone, Default)]
pub(crate) struct Edits {
    pub(crate) list: Vec<Edit>,
    /// What must hold for the edits to leave a sound document.
    pub(crate) guards: Vec<Guard>,
    /// Paths that got a value which serde leaves out, and flattened fields by their Rust names.
    pub(crate) provided: Vec<Dotted>,
    /// Whether `set_on_insert` was called, even with a value that serde leaves out.
    pub(crate) needs_upsert: bool,
    /// Whether a collation would change what the edits do.
    pub(crate) compares_text: bool,
    /// A path that goes through an array, which a pipeline could not write.
    pub(super) inside_array: Option<Dotted>,
    /// Each array filter, rendered under a fixed name so that equal ones are found, and its own.
    array_filters: Vec<(RawDocumentBuf, RawDocumentBuf)>,
    /// Building an update never fails; sending it does.
    problem: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct Edit {
    pub(crate) operator: Cow<'static, str>,
    pub(crate) path: Dotted,
    pub(crate) operand: RawBson,
}

impl Edit {
    /// Whether a new document gets a value at the path.
    pub(crate) fn provides(&self) -> bool {
        !matches!(&*self.operator, UNSET | "$pop" | "$pull" | "$pullAll" | "$rename")
    }
}

impl Edits {
    /// Runs a step that can fail, and keeps the first failure for when the update is sent.
    pub(crate) fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.problem.is_none() {
            self.problem = step(self).err();
        }
    }

    pub(crate) fn push(
        &mut self,
        operator: impl Into<Cow<'static, str>>,
        path: impl Into<Dotted>,
        operand: impl Into<RawBson>,
    ) {
        let edit = Edit { operator: operator.into(), path: path.into(), operand: operand.into() };
        self.compares_text |=
            !matches!(&*edit.operator, SET | SET_ON_INSERT | UNSET | INC | "$mul" | "$currentDate");
        self.list.push(edit);
    }

    /// Adds an edit along a route, with the route's guards and array filters.
    pub(crate) fn write(
        &mut self,
        operator: &'static str,
        route: &Route,
        operand: RawBson,
    ) -> Result<()> {
        let path = route.dotted_with(|picked| self.identify(picked))?;
        self.guards.extend(route.guards());
        self.compares_text |= route.is_filtered();
        if route.enters_array() {
            self.inside_array = Some(path.clone());
        }
        self.push(operator, path, operand);
        Ok(())
    }

    fn identify(&mut self, picked: &Node) -> Result<String> {
        let anonymous = picked.render_under("e")?;
        let known = self.array_filters.iter().position(|(other, _)| *other == anonymous);
        let name = format!("e{}", known.unwrap_or(self.array_filters.len()));
        if known.is_none() {
            self.array_filters.push((anonymous, picked.render_under(&name)?));
        }
        Ok(name)
    }

    /// Whether a stored document can be changed, as opposed to only a new one being made.
    pub(crate) fn changes_stored(&self) -> bool {
        self.list.iter().any(|edit| edit.operator != SET_ON_INSERT)
    }

    pub(crate) fn touches(&self, path: &str) -> bool {
        self.list.iter().any(|edit| {
            let renamed_to = edit.operand.as_str().filter(|_| edit.operator == "$rename");
            let mut written = [&*edit.path].into_iter().chain(renamed_to);
            written.any(|written| raw::is_within(written, path) || raw::is_within(path, written))
        })
    }

    /// Reports what went wrong while the update was built.
    pub(crate) fn check(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn render(&self) -> Result<Change> {
        if self.computes() {
            return self.render_pipeline().map(Change::Pipeline);
        }
        let update = self.render_operators()?;
        let array_filters = self.array_filters.iter().map(|(_, named)| named.clone()).collect();
        Ok(Change::Operators { update, array_filters })
    }

    fn render_operators(&self) -> Result<RawDocumentBuf> {
        self.check()?;
        self.check_overlap()?;
        let mut groups: Vec<(&str, RawDocumentBuf)> = Vec::new();
        for edit in &self.list {
            let known = groups.iter().position(|(operator, _)| *operator == edit.operator);
            let at = known.unwrap_or_else(|| {
                groups.push((&edit.operator, raw::with_room(96)));
                groups.len() - 1
            });
            raw::put(&mut groups[at].1, &edit.path, edit.operand.as_raw_bson_ref())?;
        }
        if groups.is_empty() {
            // An empty `$set` changes nothing and still reports what matched.
            groups.push((SET, RawDocumentBuf::new()));
        }
        let size = groups.iter().map(|(name, fields)| name.len() + fields.as_bytes().len() + 2);
        let mut update = raw::with_room(size.sum());
        groups.iter().try_for_each(|(operator, fields)| raw::put(&mut update, operator, fields))?;
        Ok(update)
    }

    pub(super) fn check_overlap(&self) -> Result<()> {
        if self.list.len() < 2 {
            return Ok(());
        }
        // In this order a path is followed at once by the paths beneath it.
        let mut paths: Vec<&str> = self.list.iter().map(|edit| &*edit.path).collect();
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
}

impl fmt::Display for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.computes() {
            true => raw::show_stages(self.render_pipeline(), f)?,
            false => raw::show(self.render_operators(), f)?,
        }
        for (_, filter) in &self.array_filters {
            f.write_str(" with array filter ")?;
            raw::show(Ok(filter.clone()), f)?;
        }
        let guards =
            self.guards.iter().filter(|guard| !matches!(guard.condition, Node::Everything));
        let guards = guards.cloned().map(|guard| match guard.matched_in {
            Some(array) => Node::element(array, guard.condition),
            None => guard.condition,
        });
        let Some(condition) = guards.reduce(Node::and) else { return Ok(()) };
        f.write_str(" only if ")?;
        raw::show(condition.render(), f)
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

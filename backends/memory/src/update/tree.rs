//! An update's operators, arranged by path. Conflicts between paths are found here.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;

use super::modifier::Modifier;
use crate::{
    expression::Context,
    query::Filter,
    values::{Doc, Value, path, utf8},
};

/// The modifiers of one update, in the order in which the server applies them.
#[derive(Default)]
pub struct Tree<'a> {
    /// Sorted by [`compare_paths`] once parsed, so a subtree is a run of leaves.
    pub leaves: Vec<Leaf<'a>>,
    /// Whether `$` and `$[]` are only names.
    pub is_literal: bool,
    array_filters: BTreeMap<Box<[u8]>, Filter>,
}

pub struct Leaf<'a> {
    pub path: &'a [u8],
    pub modifier: Modifier<'a>,
}

impl<'a> Tree<'a> {
    pub fn parse(
        update: Doc<'a>,
        array_filters: &[RawDocumentBuf],
        context: &Context,
    ) -> Result<Self> {
        let mut tree = Self::default();
        for filter in array_filters {
            tree.add_array_filter(Filter::parse_for_elements(filter.into(), context)?)?;
        }
        if update.is_empty() {
            return Err(Error::server(9, "an update needs at least one operator"));
        }
        // A conflict among the earlier paths is reported before a later mistake.
        let added = tree.add_operators(update, context);
        tree.arrange().and(added)?;
        tree.check_filters_are_used().map(|()| tree)
    }

    /// Sets each path to its value.
    pub fn of_values(values: impl Iterator<Item = (&'a [u8], Value<'a>)>) -> Result<Self> {
        let mut tree = Self { is_literal: true, ..Self::default() };
        for (path, value) in values {
            if path.is_empty() {
                return Err(Error::server(20, "an upsert cannot store an empty path"));
            }
            tree.leaves.push(Leaf { path, modifier: Modifier::Set(value) });
        }
        tree.arrange().map_err(|conflict| conflict.with_code(54))?;
        Ok(tree)
    }

    /// Whether `$[name]` selects the element.
    pub fn selects(&self, name: &[u8], element: Value<'_>) -> Result<bool> {
        self.array_filters.get(name).map_or(Ok(true), |filter| filter.matches_named(element))
    }

    fn check_filters_are_used(&self) -> Result<()> {
        if self.array_filters.is_empty() {
            return Ok(());
        }
        let parts = self.leaves.iter().flat_map(|leaf| path::parts(leaf.path));
        let used = BTreeSet::from_iter(parts.filter_map(identifier));
        match self.array_filters.keys().find(|name| !used.contains(&name[..])) {
            Some(name) => {
                Err(Error::server(9, format!("array filter `{}` is not used", utf8(name))))
            }
            None => Ok(()),
        }
    }

    fn add_operators(&mut self, update: Doc<'a>, context: &Context) -> Result<()> {
        for (operator, operands) in update.fields() {
            let parse = Modifier::parser(operator)?;
            let operands = operands.as_doc().ok_or_else(|| {
                Error::server(9, format!("`{operator}` needs a document of fields"))
            })?;
            for (path, operand) in operands.iter() {
                self.check_path(path)?;
                let modifier = parse(operand, context)?;
                let is_rename = matches!(modifier, Modifier::RenameAway);
                self.leaves.push(Leaf { path, modifier });
                if is_rename {
                    self.add_rename(path, operand)?;
                }
            }
        }
        Ok(())
    }

    fn add_array_filter(&mut self, filter: Filter) -> Result<()> {
        let mut names = filter.top_level_names();
        let name = names.next().filter(|first| names.all(|other| other == *first));
        let name: Box<[u8]> = name
            .ok_or_else(|| Error::server(9, "an array filter needs exactly one identifier"))?
            .into();
        drop(names);
        let starts_well = name.first().is_some_and(u8::is_ascii_lowercase);
        if !starts_well || !name.iter().all(u8::is_ascii_alphanumeric) {
            return Err(Error::server(2, format!("`{}` is not an identifier", utf8(&name))));
        }
        if self.array_filters.contains_key(&name) {
            return Err(Error::server(9, format!("two array filters are named `{}`", utf8(&name))));
        }
        self.array_filters.insert(name, filter);
        Ok(())
    }

    fn add_rename(&mut self, source: &'a [u8], target: Value<'a>) -> Result<()> {
        let target = target.as_str().ok_or_else(|| Error::server(2, "`$rename` needs a path"))?;
        let target = target.as_bytes();
        if target.contains(&0) {
            return Err(Error::server(9867600, "a path cannot contain a NUL byte"));
        }
        self.check_path(target)?;
        let is_dynamic = |path| path::parts(path).any(is_positional);
        if path::starts_with(source, target) || path::starts_with(target, source) {
            return Err(Error::server(2, "`$rename` needs two paths that do not overlap"));
        } else if is_dynamic(source) || is_dynamic(target) {
            return Err(Error::server(2, "`$rename` needs plain paths"));
        }
        self.leaves.push(Leaf { path: target, modifier: Modifier::RenameFrom(source) });
        Ok(())
    }

    fn check_path(&self, path: &[u8]) -> Result<()> {
        let refuse =
            |code, why| Err(Error::server(code, format!("the path `{}` {why}", utf8(path))));
        if path::parts(path).any(<[u8]>::is_empty) {
            return refuse(56, "has an empty part");
        } else if path.len() > 200 && path::parts(path).count() > 200 {
            return refuse(15, "has more than 200 parts");
        } else if !path.contains(&b'$') {
            return Ok(());
        }
        let mut names = path::parts(path).filter_map(identifier);
        if path::parts(path).filter(|part| *part == b"$").count() > 1 {
            refuse(2, "has more than one `$`")
        } else if is_positional(path::split(path).0) {
            refuse(2, "starts with a positional operator")
        } else if names.any(|name| !name.is_empty() && !self.array_filters.contains_key(name)) {
            refuse(2, "has an identifier with no array filter")
        } else {
            Ok(())
        }
    }

    /// Two paths conflict if one contains the other, or if only one takes a field for an array.
    fn arrange(&mut self) -> Result<()> {
        self.leaves.sort_by(|left, right| compare_paths(left.path, right.path));
        for pair in self.leaves.windows(2) {
            let mut parts = path::parts(pair[0].path).zip(path::parts(pair[1].path));
            let fork = parts.find(|(left, right)| left != right);
            if fork.is_none_or(|(a, b)| identifier(a).is_some() != identifier(b).is_some()) {
                return Err(conflict(pair[1].path));
            }
        }
        Ok(())
    }
}

pub fn conflict(path: &[u8]) -> Error {
    Error::server(40, format!("updating `{}` conflicts with another path", utf8(path)))
}

/// The name in `$[name]`, which is empty in `$[]`.
pub fn identifier(part: &[u8]) -> Option<&[u8]> {
    part.strip_prefix(b"$[")?.strip_suffix(b"]")
}

fn is_positional(part: &[u8]) -> bool {
    part == b"$" || identifier(part).is_some()
}

fn compare_paths(left: &[u8], right: &[u8]) -> Ordering {
    let mut right = path::parts(right);
    for part in path::parts(left) {
        match right.next().map_or(Ordering::Greater, |other| compare_names(part, other)) {
            Ordering::Equal => {}
            order => return order,
        }
    }
    if right.next().is_some() { Ordering::Less } else { Ordering::Equal }
}

/// The order of new fields: by bytes, but positions by value.
///
/// The server's own rule is circular for names such as `9`, `10` and `1a`. Here a name that starts
/// with a digit and is not a position follows the positions, unless it starts with 0.
pub fn compare_names(left: &[u8], right: &[u8]) -> Ordering {
    let class = |name: &[u8]| match name.first() {
        Some(b'1'..=b'9') if path::is_numeric(name) => (1, name.len()),
        Some(b'1'..) => (2, 0),
        _ => (0, 0),
    };
    (class(left), left).cmp(&(class(right), right))
}

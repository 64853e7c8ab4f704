//! Walks a document and an update's paths together, and writes the new document.

use std::borrow::Cow;

use atomdoc_core::{Error, Result};
use bson::{DateTime, RawDocumentBuf, spec::ElementType as Kind};
use smallvec::SmallVec;

use super::{
    modifier::Modifier,
    storable::{check_not_array, check_size, check_top_level_name, immutable_id},
    tree::{Leaf, Tree, compare_names, conflict, identifier},
};
use crate::{
    query::Filter,
    values::{Builder, Collation, Doc, OwnedValue, Position, Value, path, utf8},
};

/// How many nulls a write past the end of an array may add.
const MAX_PADDING: usize = 1_500_000;

/// One application of update operators to one document.
pub struct Rewrite<'a> {
    pub tree: &'a Tree<'a>,
    pub document: Doc<'a>,
    /// The filter that the document matched. There is none while an upsert inserts.
    pub matched: Option<&'a Filter>,
    pub collation: &'a Collation,
    pub now: DateTime,
}

/// What stands at a path.
#[derive(Clone, Copy)]
pub enum Slot<'a> {
    Present(Value<'a>),
    Missing,
    /// Nothing, and nothing can be put there, because a value on the way holds no such field.
    Blocked,
}

/// What becomes of a value.
pub enum Outcome {
    Keep,
    Set(OwnedValue),
    Remove,
}

/// A modifier, and what is left of its path.
#[derive(Clone, Copy)]
struct Pending<'a> {
    leaf: &'a Leaf<'a>,
    rest: Option<&'a [u8]>,
}

/// A field that some paths go to or through.
struct Target<'a> {
    name: Cow<'a, [u8]>,
    pending: SmallVec<[Pending<'a>; 1]>,
    slot: Slot<'a>,
    outcome: Outcome,
}

impl<'a> Rewrite<'a> {
    /// The new document, unless nothing changes.
    pub fn run(&self) -> Result<Option<RawDocumentBuf>> {
        let pending = self.tree.leaves.iter().map(|leaf| Pending { leaf, rest: Some(leaf.path) });
        let mut targets = self.targets(pending, Slot::Present(Value::document(self.document)))?;
        let mut size = 0;
        for target in &mut targets {
            self.settle(target, false, &mut size)?;
            check_top_level(target, self.matched.is_none())?;
        }
        Ok(write_document(self.document, &targets).map(Builder::finish))
    }

    /// A short update can ask for very large values, so their total `size` is checked as it grows.
    fn settle(&self, target: &mut Target<'a>, in_array: bool, size: &mut usize) -> Result<()> {
        target.outcome = self.value(&target.pending, target.slot, in_array)?;
        if let Outcome::Set(value) = &target.outcome {
            *size += value.view().bytes.len();
        }
        check_size(*size)
    }

    fn value(&self, pending: &[Pending<'a>], slot: Slot<'a>, in_array: bool) -> Result<Outcome> {
        let [first, others @ ..] = pending else { return Ok(Outcome::Keep) };
        let over_elements = |pending: &Pending<'_>| {
            pending
                .rest
                .map(|rest| !self.tree.is_literal && identifier(path::split(rest).0).is_some())
        };
        let form = over_elements(first);
        // Positional operators can bring together paths that were apart.
        if others.iter().any(|other| form.is_none() || over_elements(other) != form) {
            return Err(conflict(first.leaf.path));
        }
        match form {
            None => first.leaf.modifier.apply(first.leaf.path, slot, in_array, self),
            Some(true) => self.elements(pending, slot),
            Some(false) => self.fields(pending, slot, in_array),
        }
    }

    fn fields(&self, pending: &[Pending<'a>], slot: Slot<'a>, in_array: bool) -> Result<Outcome> {
        let existing = if let Slot::Present(value) = slot { Some(value) } else { None };
        let array = existing.and_then(Value::as_array);
        let mut targets = self.targets(pending.iter().copied(), slot)?;
        let mut size = 0;
        for target in &mut targets {
            self.settle(target, in_array || array.is_some(), &mut size)?;
        }
        match array {
            Some(elements) => Ok(built(Kind::Array, write_array(elements, &targets)?)),
            None => {
                let fields = existing.and_then(Value::as_doc).unwrap_or(Doc::EMPTY);
                Ok(built(Kind::EmbeddedDocument, write_document(fields, &targets)))
            }
        }
    }

    /// `$[]` and `$[name]`.
    fn elements(&self, pending: &[Pending<'a>], slot: Slot<'a>) -> Result<Outcome> {
        let Slot::Present(Value { kind: Kind::Array, bytes }) = slot else {
            let path = utf8(pending[0].leaf.path);
            return Err(Error::server(2, format!("`{path}` needs an array to update")));
        };
        let (mut output, mut is_changed) = (Builder::with_capacity(bytes.len()), false);
        let mut selected = Vec::new();
        for (position, element) in Doc::trusted(bytes).values().enumerate() {
            selected.clear();
            for Pending { leaf, rest } in pending {
                let (part, rest) = path::split(rest.unwrap_or_default());
                if self.tree.selects(identifier(part).unwrap_or_default(), element)? {
                    selected.push(Pending { leaf, rest });
                }
            }
            let outcome = self.value(&selected, Slot::Present(element), true)?;
            is_changed |= !matches!(outcome, Outcome::Keep);
            output.append(Position::new(position), outcome.of(element).unwrap_or(Value::NULL));
            check_size(output.size())?;
        }
        Ok(built(Kind::Array, is_changed.then_some(output)))
    }

    /// Groups the paths by their next part, in order, and looks each part up.
    fn targets(
        &self,
        pending: impl ExactSizeIterator<Item = Pending<'a>>,
        parent: Slot<'a>,
    ) -> Result<Vec<Target<'a>>> {
        let is_array = matches!(parent, Slot::Present(Value { kind: Kind::Array, .. }));
        let mut targets = Vec::with_capacity(pending.len());
        for Pending { leaf, rest } in pending {
            let (name, rest) = path::split(rest.unwrap_or_default());
            let name = match name {
                b"$" if !self.tree.is_literal => Cow::Owned(self.position()?),
                [b'0', _, ..] if is_array => {
                    index(name).map_or(name.into(), |at| Position::new(at).as_ref().to_vec().into())
                }
                _ => Cow::Borrowed(name),
            };
            let slot = match parent {
                Slot::Missing | Slot::Present(Value { kind: Kind::EmbeddedDocument, .. }) => {
                    Slot::Missing
                }
                _ if is_array && index(&name).is_some() => Slot::Missing,
                _ => Slot::Blocked,
            };
            let pending = [Pending { leaf, rest }].into();
            targets.push(Target { name, pending, slot, outcome: Outcome::Keep });
        }
        targets.sort_by(|left, right| compare_names(&left.name, &right.name));
        targets.dedup_by(|later, earlier| {
            let is_same = later.name == earlier.name;
            earlier.pending.extend(later.pending.iter().copied().filter(|_| is_same));
            is_same
        });
        if let Slot::Present(parent) = parent {
            for (name, value) in parent.as_container().unwrap_or(Doc::EMPTY).iter() {
                if let Some(at) = find(&targets, name)
                    && let Slot::Missing = targets[at].slot
                {
                    targets[at].slot = Slot::Present(value);
                }
            }
        }
        Ok(targets)
    }

    fn position(&self) -> Result<Vec<u8>> {
        let position = self.matched.map(|filter| filter.position(self.document)).transpose()?;
        let position = position.flatten().map(|at| Position::new(at).as_ref().to_vec());
        position.ok_or_else(|| Error::server(2, "`$` did not find the match needed in the filter"))
    }
}

impl Outcome {
    fn of<'a>(&'a self, old: Value<'a>) -> Option<Value<'a>> {
        match self {
            Self::Keep => Some(old),
            Self::Set(new) => Some(new.view()),
            Self::Remove => None,
        }
    }
}

fn check_top_level(target: &Target<'_>, is_insert: bool) -> Result<()> {
    let all = |is: fn(&Modifier<'_>) -> bool| target.pending.iter().all(|it| is(&it.leaf.modifier));
    match (&*target.name, target.slot, &target.outcome) {
        (_, _, Outcome::Keep) => Ok(()),
        // A renamed `_id` is refused at its target, after the checks there.
        (b"_id", Slot::Present(_), _) if all(|it| matches!(it, Modifier::RenameAway)) => Ok(()),
        (b"_id", Slot::Present(_), _) => Err(immutable_id()),
        (b"_id", _, Outcome::Set(id)) if all(|it| matches!(it, Modifier::Array(_))) => {
            check_not_array(id.view())
        }
        (name, _, Outcome::Set(_)) if !is_insert => check_top_level_name(name),
        _ => Ok(()),
    }
}

fn find(targets: &[Target<'_>], name: &[u8]) -> Option<usize> {
    match targets.len() {
        ..=8 => targets.iter().position(|target| *target.name == *name),
        _ => targets.binary_search_by(|target| compare_names(&target.name, name)).ok(),
    }
}

/// An update, unlike a filter, takes a position with leading zeros.
pub fn index(name: &[u8]) -> Option<usize> {
    path::is_numeric(name).then(|| utf8(name).parse().ok())?
}

fn built(kind: Kind, output: Option<Builder>) -> Outcome {
    output.map_or(Outcome::Keep, |output| Outcome::Set(output.into_value(kind)))
}

/// The values of the targets that did not exist, and do now.
fn additions<'a>(targets: &'a [Target<'_>]) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
    targets.iter().filter_map(|target| match (target.slot, &target.outcome) {
        (Slot::Missing, Outcome::Set(value)) => Some((&*target.name, value.view())),
        _ => None,
    })
}

/// Copies the fields with their outcomes, unless none has any. A removed one becomes `gap`.
fn write_existing(old: Doc<'_>, targets: &[Target<'_>], gap: Option<Value<'_>>) -> Option<Builder> {
    if targets.iter().all(|target| matches!(target.outcome, Outcome::Keep)) {
        return None;
    }
    let mut output = Builder::with_capacity(old.bytes().len() + 64);
    for (name, value) in old.iter() {
        // Of two fields with one name, only the first is the target.
        let target = find(targets, name).map(|at| &targets[at]).filter(
            |target| matches!(target.slot, Slot::Present(it) if std::ptr::eq(it.bytes, value.bytes)),
        );
        if let Some(value) = target.map_or(Some(value), |target| target.outcome.of(value)).or(gap) {
            output.append(name, value);
        }
    }
    Some(output)
}

fn write_document(old: Doc<'_>, targets: &[Target<'_>]) -> Option<Builder> {
    let mut output = write_existing(old, targets, None)?;
    additions(targets).for_each(|(name, value)| output.append(name, value));
    Some(output)
}

fn write_array(old: Doc<'_>, targets: &[Target<'_>]) -> Result<Option<Builder>> {
    let Some(mut output) = write_existing(old, targets, Some(Value::NULL)) else { return Ok(None) };
    let mut length = old.iter().count();
    for (name, value) in additions(targets) {
        let position = index(name).unwrap_or(length);
        if position.saturating_sub(length) > MAX_PADDING {
            return Err(Error::server(34, "cannot pad an array with more than 1,500,000 nulls"));
        }
        (length..position).for_each(|gap| output.append(Position::new(gap), Value::NULL));
        output.append(name, value);
        check_size(output.size())?;
        length = position + 1;
    }
    Ok(Some(output))
}

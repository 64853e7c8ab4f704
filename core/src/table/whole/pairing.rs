//! Tells which element of a list each element of its new version came from. Rust keeps no such
//! record.

use std::collections::{BTreeSet, HashMap, HashSet};

use bson::RawBsonRef;

use super::merge::Protected;
use crate::{
    shape::{FieldInfo, FieldRole, Mark, Shape, StructInfo},
    value::raw,
};

/// Past this many comparisons, elements are no longer paired by how alike they are.
const MOST_COMPARISONS: usize = 1_000_000;

struct Pairing<'a> {
    old: &'a [RawBsonRef<'a>],
    new: &'a [RawBsonRef<'a>],
    origins: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

/// For each new element, the position of the old one that it came from, if any.
///
/// Elements that are `protected` are told apart by those fields. It gives `None` if one of them
/// loses its match while another appears, which cannot be told from a change to it.
pub(super) fn origins<'a>(
    item: &Shape,
    old: &'a [RawBsonRef<'a>],
    new: &'a [RawBsonRef<'a>],
    protected: Option<Protected>,
) -> Option<Vec<Option<usize>>> {
    let mut pairing =
        Pairing { old, new, origins: vec![None; new.len()], is_taken: vec![false; old.len()] };
    let by_fields = |counts: fn(&FieldInfo) -> bool| {
        move |element: RawBsonRef<'_>| match item.struct_of(element) {
            Some(info) => {
                [variant_name(item, element), fingerprint_of(info, element, counts)].concat()
            }
            None => item.fingerprint(element),
        }
    };
    let has_structs = item.structs().next().is_some() && !item.is_marked(Mark::Protected);
    // `upsert_document` may bring stale values of `inc` fields, so those cannot tell which element
    // is which.
    if has_structs && protected == Some(Protected::KeepStored) {
        pairing.by(by_fields(|field| field.role != FieldRole::Inc && !field.protects));
    } else {
        pairing.by(|element| item.fingerprint(element));
    }
    match protected {
        Some(protected) if has_structs => {
            let is_write_once = |field: &FieldInfo| field.role == FieldRole::WriteOnce;
            let is_deep = |field: &FieldInfo| {
                item.as_enum().is_some()
                    && field.shape.structs().any(|it| it.stored().iter().any(is_write_once))
            };
            let has_write_once = item
                .structs()
                .flat_map(StructInfo::stored)
                .any(|it| is_write_once(it) || is_deep(it));
            if protected == Protected::Refuse || !has_write_once {
                pairing.by(by_fields(|field| !field.is_settable()));
            }
            if has_write_once {
                pairing.by(by_fields(is_write_once));
            }
            let (lost, added) = pairing.unpaired();
            // An enum may take another variant, and lose the protected fields of the one that it had.
            let variant = |element| variant_name(item, element);
            let lost = HashSet::<_>::from_iter(lost.into_iter().map(|at| variant(old[at])));
            return added
                .into_iter()
                .all(|at| !lost.contains(&variant(new[at])))
                .then_some(pairing.origins);
        }
        // What is protected lies deeper, so the rest can only go by their order.
        Some(_) => pairing.by(|_| Vec::new()),
        None => {
            pairing.by_likeness();
            pairing.by_place();
        }
    }
    Some(pairing.origins)
}

fn variant_name(item: &Shape, element: RawBsonRef<'_>) -> Vec<u8> {
    let variant = item.as_enum().and_then(|info| info.variant_of(element));
    variant.map_or_else(Vec::new, |variant| [variant.name.as_bytes(), &[0]].concat())
}

/// The fingerprint of the fields that count, also inside required structs.
fn fingerprint_of(
    info: &StructInfo,
    element: RawBsonRef<'_>,
    counts: fn(&FieldInfo) -> bool,
) -> Vec<u8> {
    let part = |field: &FieldInfo| {
        let value = field.value_in(element);
        match (field.shape.as_struct(), value) {
            _ if counts(field) && !field.default_varies() => field.fingerprint(value),
            (Some(inner), Some(value)) if !field.may_be_missing() => {
                fingerprint_of(inner, value, counts)
            }
            _ => Vec::new(),
        }
    };
    info.named().flat_map(part).chain([u8::from(element == RawBsonRef::Null)]).collect()
}

impl Pairing<'_> {
    fn unpaired(&self) -> (Vec<usize>, Vec<usize>) {
        let old = (0..self.old.len()).filter(|at| !self.is_taken[*at]);
        (old.collect(), (0..self.new.len()).filter(|at| self.origins[*at].is_none()).collect())
    }

    fn pair(&mut self, old: usize, new: usize) {
        (self.is_taken[old], self.origins[new]) = (true, Some(old));
    }

    /// Pairs elements with equal keys: those that are in the same place first, and then in order.
    fn by(&mut self, key: impl Fn(RawBsonRef<'_>) -> Vec<u8>) {
        let (old, new) = self.unpaired();
        let mut by_key = HashMap::<_, BTreeSet<_>>::new();
        old.into_iter().for_each(|at| _ = by_key.entry(key(self.old[at])).or_default().insert(at));
        let mut moved = Vec::new();
        for (at, key) in Vec::from_iter(new.into_iter().map(|at| (at, key(self.new[at])))) {
            let stays = self.old.len() == self.new.len()
                && by_key.get_mut(&key).is_some_and(|it| it.remove(&at));
            if stays { self.pair(at, at) } else { moved.push((at, key)) }
        }
        for (at, key) in moved {
            if let Some(old) = by_key.get_mut(&key).and_then(BTreeSet::pop_first) {
                self.pair(old, at);
            }
        }
    }

    /// Pairs documents that have most of their fields in common, the most alike first.
    fn by_likeness(&mut self) {
        let (old, new) = self.unpaired();
        if old.len().saturating_mul(new.len()) > MOST_COMPARISONS {
            return;
        }
        let pairs = old.iter().flat_map(|old| new.iter().map(move |new| (*old, *new)));
        let likeness = pairs.filter_map(|(old, new)| {
            let fields = || raw::fields_of(self.new[new]);
            let common = fields()
                .filter(|(name, value)| raw::field_of(self.old[old], name) == Some(*value))
                .count();
            (2 * common > fields().count())
                .then(|| (std::cmp::Reverse(common), old.abs_diff(new), old, new))
        });
        for (.., old, new) in BTreeSet::from_iter(likeness) {
            if !self.is_taken[old] && self.origins[new].is_none() {
                self.pair(old, new);
            }
        }
    }

    /// Pairs the elements that come right after a pair, or first in the list.
    fn by_place(&mut self) {
        let mut next = Some(0);
        for at in 0..self.new.len() {
            if let (None, Some(old)) =
                (self.origins[at], next.filter(|it| self.is_taken.get(*it) == Some(&false)))
            {
                self.pair(old, at);
            }
            next = self.origins[at].map(|old| old + 1);
        }
    }
}

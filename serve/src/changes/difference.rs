//! The `updateDescription` of an event, worked out from the document before and after.
//!
//! MongoDB describes what the update said, so it may name a whole embedded document where this
//! names the fields in it that differ. Applied to the old document, both give the new one.

use std::collections::{HashMap, HashSet};

use bson::{RawArrayBuf, RawBsonRef, RawDocument, RawDocumentBuf, raw::CString, rawdoc};

use crate::arguments::fields;

pub fn describe_update(before: &RawDocument, after: &RawDocument) -> RawDocumentBuf {
    let mut difference = Difference::default();
    difference.compare("", before, after);
    let Difference { updated, removed } = difference;
    rawdoc! { "updatedFields": updated, "removedFields": removed, "truncatedArrays": [] }
}

#[derive(Default)]
struct Difference {
    updated: RawDocumentBuf,
    removed: RawArrayBuf,
}

impl Difference {
    fn compare(&mut self, prefix: &str, before: &RawDocument, after: &RawDocument) {
        let mut unmatched: HashMap<_, _> = fields(before).collect();
        for (name, new) in fields(after) {
            let old = unmatched.remove(name);
            if old.is_some_and(|old| is_same(old, new)) {
                continue;
            }
            let path = format!("{prefix}{name}");
            if let Some((old, new)) = old.and_then(|old| containers(old, new)) {
                self.compare(&format!("{path}."), old, new);
            } else if let Ok(path) = CString::try_from(path) {
                self.updated.append(path, new);
            }
        }
        for (name, _) in fields(before).filter(|(name, _)| unmatched.contains_key(name)) {
            self.removed.push(format!("{prefix}{name}"));
        }
    }
}

fn is_same(old: RawBsonRef<'_>, new: RawBsonRef<'_>) -> bool {
    match old.as_f64().zip(new.as_f64()) {
        Some((old, new)) => old.to_bits() == new.to_bits(),
        None => old == new,
    }
}

/// Both values as documents, if setting and removing paths in the old one gives the new one.
fn containers<'a>(
    old: RawBsonRef<'a>,
    new: RawBsonRef<'a>,
) -> Option<(&'a RawDocument, &'a RawDocument)> {
    let names = |document| fields(document).map(|(name, _)| name);
    match (old, new) {
        (RawBsonRef::Document(old), RawBsonRef::Document(new)) => {
            let has_paths = !names(old).chain(names(new)).any(|name| name.contains('.'));
            // A path that is set keeps its place, and a new one comes last.
            let remaining = HashSet::<_>::from_iter(names(new));
            let kept = names(old).filter(|name| remaining.contains(name));
            let keeps_order = kept.zip(names(new)).all(|(old, new)| old == new);
            (has_paths && keeps_order).then_some((old, new))
        }
        (RawBsonRef::Array(old), RawBsonRef::Array(new)) => {
            let (old, new) = (old.as_bytes(), new.as_bytes());
            let (old, new) =
                RawDocument::from_bytes(old).ok().zip(RawDocument::from_bytes(new).ok())?;
            let keeps_start = fields(old).zip(fields(new)).all(|(old, new)| is_same(old.1, new.1));
            let (had, has) = (names(old).count(), names(new).count());
            (had == has || (1..has).contains(&had) && keeps_start).then_some((old, new))
        }
        _ => None,
    }
}

//! Finds the few alternatives of a large `$or` that a document could meet.

use std::collections::HashMap;

use bson::spec::ElementType as Kind;

use super::{Node, Path, Test};
use crate::values::{Collation, Doc, Key, Value, path};

/// Up to this many alternatives are quicker to test one by one.
const FEW: usize = 16;

/// The positions of the alternatives, each filed under the one of its equalities that is rarest.
pub struct Sieve {
    filed: Vec<(Path, HashMap<Key, Vec<usize>>)>,
    /// Those with no equality to go by.
    others: Vec<usize>,
}

impl Sieve {
    pub(super) fn new(alternatives: &[Node], collation: &Collation) -> Option<Self> {
        if alternatives.len() <= FEW {
            return None;
        }
        let equalities = Vec::from_iter(alternatives.iter().map(|it| equalities(it, collation)));
        let mut counts: HashMap<_, usize> = HashMap::new();
        equalities.iter().flatten().for_each(|it| *counts.entry(it).or_default() += 1);
        let (mut filed, mut others) = (indexmap::IndexMap::<_, HashMap<_, Vec<_>>>::new(), vec![]);
        for (at, own) in equalities.iter().enumerate() {
            match own.iter().min_by_key(|equality| counts[equality]) {
                Some((path, key)) => {
                    let by_key = filed.entry(Path::from(*path)).or_default();
                    by_key.entry(key.clone()).or_default().push(at);
                }
                None => others.push(at),
            }
        }
        Some(Self { filed: filed.into_iter().collect(), others })
    }

    /// The positions of the alternatives that may hold, in order.
    pub(super) fn candidates(&self, document: Doc<'_>, collation: &Collation) -> Vec<usize> {
        let mut found = self.others.clone();
        for (path, positions) in &self.filed {
            path::each_reachable(Value::document(document), Some(path), &mut |value| {
                found.extend(positions.get(&Key::of(value, collation)).into_iter().flatten());
            });
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// An equality with null is left out, because it also holds where the path finds no value.
fn equalities<'a>(node: &'a Node, collation: &Collation) -> Vec<(&'a [u8], Key)> {
    let equality = |(path, test): (&'a [u8], &Test)| match test {
        Test::Equal(value) if value.view().kind != Kind::Null && !path.ends_with(b".") => {
            Some((path, Key::of(value.view(), collation)))
        }
        _ => None,
    };
    node.fields().filter_map(equality).collect()
}

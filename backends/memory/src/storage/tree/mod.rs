//! A B+ tree whose clones share every node that neither has changed.

#[cfg(feature = "file")]
mod unshared;

use std::{slice, sync::Arc};

use arrayvec::ArrayVec;
use smallvec::SmallVec;

/// The most entries or children in a node. Nodes are never merged, only dropped when empty.
const WIDTH: usize = 32;

/// An ordered map that clones in constant time.
#[derive(Clone)]
pub struct Tree<K, V> {
    root: Arc<Node<K, V>>,
    len: usize,
}

#[derive(Clone)]
enum Node<K, V> {
    Leaf(Items<(K, V)>),
    /// Each child has a key that is above the previous child's keys, and not above any of its own.
    /// The first key is never compared.
    Branch(Items<Child<K, V>>),
}

/// Held within the node, which saves a cache miss at each level.
type Items<T> = ArrayVec<T, WIDTH>;

type Child<K, V> = (K, Arc<Node<K, V>>);

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub fn new() -> Self {
        Self { root: Arc::new(Node::Leaf(Items::new())), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        let mut node = &*self.root;
        loop {
            match node {
                Node::Branch(children) => node = &children[child_for(children, key)].1,
                Node::Leaf(entries) => return search(entries, key).ok().map(|at| &entries[at].1),
            }
        }
    }

    /// As [`Tree::get`], but quicker for a key past the last, which is where most new keys go.
    pub fn contains(&self, key: &K) -> bool {
        let mut node = &*self.root;
        while let Node::Branch(children) = node {
            node = &children[children.len() - 1].1;
        }
        let is_within =
            matches!(node, Node::Leaf(it) if it.last().is_some_and(|(last, _)| key <= last));
        is_within && self.get(key).is_some()
    }

    /// Adds the entry, or replaces its value.
    pub fn insert(&mut self, key: K, value: V) {
        if let Some(right) = Arc::make_mut(&mut self.root).insert(key, value, true, &mut self.len) {
            let left = (right.0.clone(), self.root.clone());
            self.root = Arc::new(Node::Branch(Items::from_iter([left, right])));
        }
    }

    pub fn remove(&mut self, key: &K) {
        Arc::make_mut(&mut self.root).remove(key, &mut self.len);
        while let Node::Branch(children) = &*self.root
            && let [(_, only)] = &children[..]
        {
            self.root = only.clone();
        }
    }

    /// The entries from `start` on, in order.
    pub fn iter_from(&self, start: &K) -> Iter<'_, K, V> {
        let (mut node, mut above) = (&*self.root, SmallVec::new());
        loop {
            match node {
                Node::Branch(children) => {
                    let at = child_for(children, start);
                    above.push(children[at + 1..].iter());
                    node = &children[at].1;
                }
                Node::Leaf(entries) => {
                    let (Ok(at) | Err(at)) = search(entries, start);
                    return Iter { above, leaf: entries[at..].iter() };
                }
            }
        }
    }

    /// The last entry below `end`.
    pub fn last_before(&self, end: &K) -> Option<&(K, V)> {
        self.root.last_before(end)
    }
}

impl<V> Tree<u64, V> {
    /// As [`Tree::get`], but it guesses the place in the leaf. Consecutive keys save a cache miss.
    #[inline]
    pub fn get_numbered(&self, key: u64) -> Option<&V> {
        let (mut node, mut least) = (&*self.root, 0);
        loop {
            match node {
                Node::Branch(children) => {
                    let child = &children[child_for(children, &key)];
                    (least, node) = (child.0, &child.1);
                }
                Node::Leaf(entries) => {
                    return match entries.get(key.wrapping_sub(least) as usize) {
                        Some((guess, value)) if *guess == key => Some(value),
                        _ => search(entries, &key).ok().map(|at| &entries[at].1),
                    };
                }
            }
        }
    }
}

impl<K: Ord + Clone, V: Clone> Node<K, V> {
    /// Gives the new right sibling, if the node had to split.
    fn insert(&mut self, key: K, value: V, is_last: bool, len: &mut usize) -> Option<Child<K, V>> {
        match self {
            Self::Leaf(entries) => match search_from_end(entries, &key, is_last) {
                Ok(at) => {
                    entries[at].1 = value;
                    None
                }
                Err(at) => {
                    *len += 1;
                    insert_or_split(entries, (at, (key, value)), is_last, Self::Leaf)
                }
            },
            Self::Branch(children) => {
                let last = children.len() - 1;
                let is_past = is_last && children[last].0 <= key;
                let at = if is_past { last } else { child_for(children, &key) };
                let child = Arc::make_mut(&mut children[at].1);
                let sibling = child.insert(key, value, is_last && at == last, len)?;
                insert_or_split(children, (at + 1, sibling), is_last, Self::Branch)
            }
        }
    }

    /// Says whether the node is left empty.
    fn remove(&mut self, key: &K, len: &mut usize) -> bool {
        match self {
            Self::Leaf(entries) => search(entries, key).is_ok_and(|at| {
                *len -= 1;
                remove_leaves_empty(entries, at)
            }),
            Self::Branch(children) => {
                let at = child_for(children, key);
                Arc::make_mut(&mut children[at].1).remove(key, len)
                    && remove_leaves_empty(children, at)
            }
        }
    }

    fn last_before(&self, end: &K) -> Option<&(K, V)> {
        match self {
            Self::Leaf(entries) => entries[..entries.partition_point(|(key, _)| key < end)].last(),
            Self::Branch(children) => {
                let candidates = &children[..=child_for(children, end)];
                candidates.iter().rev().find_map(|(_, child)| child.last_before(end))
            }
        }
    }
}

/// As `partition_point`. Its probes do not depend on each other, so their cache misses overlap.
#[inline(always)]
fn count_leading<T>(items: &[T], holds: impl Fn(&T) -> bool) -> usize {
    const STRIDE: usize = 4;
    let start = STRIDE * items.chunks_exact(STRIDE).filter(|run| holds(&run[STRIDE - 1])).count();
    start + items[start..].iter().take(STRIDE - 1).filter(|item| holds(item)).count()
}

#[inline]
fn search<K: Ord, T>(items: &[(K, T)], key: &K) -> Result<usize, usize> {
    let at = count_leading(items, |(other, _)| other < key);
    if items.get(at).is_some_and(|(other, _)| other == key) { Ok(at) } else { Err(at) }
}

/// Ids and dates arrive in order, so the last node looks at its last key first.
#[inline]
fn search_from_end<K: Ord, T>(items: &[(K, T)], key: &K, is_last: bool) -> Result<usize, usize> {
    match items.last() {
        Some((last, _)) if is_last && last < key => Err(items.len()),
        _ => search(items, key),
    }
}

#[inline]
fn child_for<K: Ord, T>(children: &[(K, T)], key: &K) -> usize {
    count_leading(&children[1..], |(least, _)| least <= key)
}

/// Keys that arrive in order leave full nodes behind them, and any others split a node in half.
fn insert_or_split<K: Clone, T, N>(
    items: &mut Items<(K, T)>,
    (at, item): (usize, (K, T)),
    is_last: bool,
    node: impl Fn(Items<(K, T)>) -> N,
) -> Option<(K, Arc<N>)> {
    if items.len() < WIDTH {
        items.insert(at, item);
        return None;
    }
    let middle = if is_last && at == WIDTH { WIDTH } else { WIDTH / 2 };
    let mut right: Items<_> = items.drain(middle..).collect();
    match at.checked_sub(middle) {
        Some(at) => right.insert(at, item),
        None => items.insert(at, item),
    }
    Some((right[0].0.clone(), Arc::new(node(right))))
}

fn remove_leaves_empty<T>(items: &mut Items<T>, at: usize) -> bool {
    items.remove(at);
    items.is_empty()
}

pub struct Iter<'a, K, V> {
    /// The children still to visit, at each level.
    above: SmallVec<[slice::Iter<'a, Child<K, V>>; 6]>,
    leaf: slice::Iter<'a, (K, V)>,
}

impl<'a, K, V> Iter<'a, K, V> {
    /// The same entries, a leaf at a time.
    pub fn leaves(mut self) -> impl Iterator<Item = &'a [(K, V)]> {
        std::iter::from_fn(move || {
            while self.leaf.len() == 0 {
                self.advance()?;
            }
            Some(std::mem::take(&mut self.leaf).as_slice())
        })
    }

    /// Takes one step towards the next leaf.
    fn advance(&mut self) -> Option<()> {
        match self.above.last_mut()?.next().map(|(_, child)| &**child) {
            Some(Node::Branch(children)) => self.above.push(children.iter()),
            Some(Node::Leaf(entries)) => self.leaf = entries.iter(),
            None => drop(self.above.pop()),
        }
        Some(())
    }
}

impl<'a, K, V> Iterator for Iter<'a, K, V> {
    type Item = &'a (K, V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.leaf.next() {
                return Some(entry);
            }
            self.advance()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Tree;

    #[test]
    fn agrees_with_a_plain_map_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut tree, mut map) = (Tree::new(), BTreeMap::new());
        let mut snapshots = Vec::new();
        for step in 0..60_000u64 {
            // It grows at random, then in order, and is then emptied from the front.
            let (key, inserts) = match step {
                ..20_000 => (random.u64(..4_000), random.u8(..3) > 0),
                20_000..30_000 => (step, true),
                _ => (step - 30_000, false),
            };
            if inserts {
                tree.insert(key, step);
                map.insert(key, step);
            } else {
                tree.remove(&key);
                map.remove(&key);
            }
            let probe = random.u64(..key + 50);
            assert_eq!(tree.get(&probe), map.get(&probe));
            assert_eq!(tree.get_numbered(probe), map.get(&probe));
            let before = map.range(..probe).next_back().map(|(key, value)| (*key, *value));
            assert_eq!(tree.last_before(&probe).copied(), before);
            if step % 5_000 == 0 {
                snapshots.push((tree.clone(), map.clone(), probe));
            }
        }
        snapshots.push((tree, map, 0));
        for (tree, mut map, start) in snapshots {
            assert_eq!(tree.len(), map.len());
            assert!(tree.iter_from(&start).copied().eq(map.split_off(&start)));
        }
    }
}

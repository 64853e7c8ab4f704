//! Where two snapshots of a tree can differ, found without reading the rest.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Node, Tree};

impl<K, V> Tree<K, V> {
    /// The entries of each of two trees, without those in the nodes that both have.
    pub fn unshared<'a>(
        &'a self,
        other: &'a Self,
    ) -> (impl Iterator<Item = &'a (K, V)>, impl Iterator<Item = &'a (K, V)>) {
        let mut levels = [vec![&self.root], vec![&other.root]];
        loop {
            let [own, others] = levels
                .each_ref()
                .map(|level| FxHashSet::from_iter(level.iter().map(|node| Arc::as_ptr(node))));
            levels[0].retain(|node| !others.contains(&Arc::as_ptr(node)));
            levels[1].retain(|node| !own.contains(&Arc::as_ptr(node)));
            if levels.iter().flatten().all(|node| matches!(***node, Node::Leaf(_))) {
                break;
            }
            for level in &mut levels {
                for node in std::mem::take(level) {
                    match &**node {
                        Node::Branch(children) => level.extend(children.iter().map(|it| &it.1)),
                        Node::Leaf(_) => level.push(node),
                    }
                }
            }
        }
        let entries = |node: &'a Arc<Node<K, V>>| match &**node {
            Node::Leaf(entries) => &entries[..],
            Node::Branch(_) => &[],
        };
        levels.map(|leaves| leaves.into_iter().flat_map(entries)).into()
    }
}

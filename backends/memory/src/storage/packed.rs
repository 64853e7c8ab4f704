use std::{cmp::Ordering, sync::Arc};

use crate::values::Key;

const HEAD_BYTES: usize = 31;

/// A [`Key`] as an index keeps it. It orders the same, but mostly by comparing a few integers.
#[derive(Clone, PartialEq, Eq)]
pub struct PackedKey {
    /// The first bytes, padded with zeros, and then how many there are, or one more if it has a tail.
    head: [u64; 4],
    tail: Option<Arc<Box<[u8]>>>,
}

impl From<&Key> for PackedKey {
    #[inline]
    fn from(key: &Key) -> Self {
        let (head, tail) = key.bytes().split_at(key.bytes().len().min(HEAD_BYTES));
        let mut padded = [0; HEAD_BYTES + 1];
        padded[..head.len()].copy_from_slice(head);
        padded[HEAD_BYTES] = head.len() as u8 + u8::from(!tail.is_empty());
        Self {
            head: std::array::from_fn(|at| u64::from_be_bytes(padded.as_chunks().0[at])),
            tail: (!tail.is_empty()).then(|| Arc::new(tail.into())),
        }
    }
}

impl PackedKey {
    #[inline(always)]
    fn half(&self, at: usize) -> u128 {
        u128::from(self.head[2 * at]) << 64 | u128::from(self.head[2 * at + 1])
    }
}

impl Ord for PackedKey {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.half(0), self.half(1), &self.tail).cmp(&(other.half(0), other.half(1), &other.tail))
    }
}

impl PartialOrd for PackedKey {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    #[inline(always)]
    fn lt(&self, other: &Self) -> bool {
        match self.half(0) == other.half(0) {
            true => self.cmp(other).is_lt(),
            false => self.half(0) < other.half(0),
        }
    }

    #[inline(always)]
    fn le(&self, other: &Self) -> bool {
        !other.lt(self)
    }
}

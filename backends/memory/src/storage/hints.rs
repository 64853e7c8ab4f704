//! Where keys of a unique index were last found.
//!
//! A walk down a large index waits for memory several times, and a hint once. A hint may be stale
//! or another key's, so whoever follows it checks the record. That is why snapshots can share the
//! hints, and why no write has to keep them up.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustc_hash::FxBuildHasher;

use super::RecordId;
use crate::values::Key;

/// A smaller index stays in the processor's cache, and needs no hints.
const FEWEST_KEYS: usize = 1024;

/// How many slots a key may be in.
const WAYS: usize = 4;

/// A slot has a record id in these bits, and part of its key's hash in the others.
const ID_BITS: u64 = (1 << 48) - 1;

#[derive(Clone, Default)]
pub struct Hints(Option<Arc<Vec<AtomicU64>>>);

/// The slots of one key.
pub struct Hint<'a> {
    slots: &'a [AtomicU64],
    hash: u64,
}

impl Hints {
    /// Starts afresh with a larger table when the keys could fill half of this one.
    pub fn make_room(&mut self, keys: usize) {
        if keys > self.0.as_ref().map_or(FEWEST_KEYS, |slots| slots.len() / 2) {
            let zeroed = vec![0; keys.next_power_of_two() * 2];
            self.0 = Some(Arc::new(zeroed.into_iter().map(AtomicU64::new).collect()));
        }
    }

    #[inline]
    pub fn of(&self, key: &Key) -> Option<Hint<'_>> {
        let (slots, hash) = (self.0.as_ref()?, FxBuildHasher.hash_one(key.bytes()));
        let first = (hash as usize).wrapping_mul(WAYS) & (slots.len() - 1);
        Some(Hint { slots: &slots[first..first + WAYS], hash })
    }
}

impl Hint<'_> {
    #[inline]
    pub fn get(&self) -> Option<RecordId> {
        let mut slots = self.slots.iter().map(|slot| slot.load(Relaxed));
        slots.find(|slot| self.owns(*slot)).map(|slot| slot & ID_BITS)
    }

    /// Takes the key's own slot, or else a free one, or else any.
    pub fn set(&self, id: RecordId) {
        let is_available = |slot: u64| slot == 0 || self.owns(slot);
        let slot = self.slots.iter().find(|slot| is_available(slot.load(Relaxed)));
        let slot = slot.unwrap_or(&self.slots[id as usize % WAYS]);
        slot.store(self.hash & !ID_BITS | id & ID_BITS, Relaxed);
    }

    fn owns(&self, slot: u64) -> bool {
        (slot ^ self.hash) & !ID_BITS == 0
    }
}

//! Who holds each record and unique key, and when each was last written.

use std::collections::{BTreeMap, VecDeque};

use super::TransactionId;
use crate::{storage::RecordId, values::Key};

/// What two writers cannot both change. Each starts with its collection's epoch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Record(u64, RecordId),
    /// With the position of the index.
    Key(u64, usize, Key),
}

/// Empty while no transaction is open.
#[derive(Default)]
pub struct Claims {
    held: BTreeMap<Claim, TransactionId>,
    written: BTreeMap<Claim, u64>,
    /// Every write to `written`, oldest first, so that it can be forgotten.
    history: VecDeque<(u64, Claim)>,
}

impl Claims {
    /// Whether this transaction, or a write outside any, may write it now.
    pub fn is_free(&self, claim: &Claim, writer: Option<TransactionId>) -> bool {
        match self.held.get(claim) {
            Some(holder) => Some(*holder) == writer,
            None => writer.is_none_or(|id| self.written.get(claim).is_none_or(|at| *at < id)),
        }
    }

    /// Says whether the transaction did not hold it already.
    pub fn hold(&mut self, claim: Claim, holder: TransactionId) -> bool {
        self.held.insert(claim, holder).is_none()
    }

    pub fn note_written(&mut self, claim: Claim, at: u64) {
        self.written.insert(claim.clone(), at);
        self.history.push_back((at, claim));
    }

    /// Ends a transaction, and forgets the writes that the `oldest` one left has seen.
    pub fn release(
        &mut self,
        claims: Vec<Claim>,
        written: Option<u64>,
        oldest: Option<TransactionId>,
    ) {
        let Some(oldest) = oldest else { return *self = Self::default() };
        for claim in claims {
            self.held.remove(&claim);
            if let Some(at) = written {
                self.note_written(claim, at);
            }
        }
        while let Some((at, claim)) = self.history.pop_front_if(|(at, _)| *at < oldest) {
            if self.written.get(&claim) == Some(&at) {
                self.written.remove(&claim);
            }
        }
    }
}

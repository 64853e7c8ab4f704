use bson::RawBson;

use super::Error;

/// What a batch of writes did. A refused write adds nothing to the counts, even an update of many
/// documents that stopped half-way.
#[derive(Debug, Clone, Default)]
pub struct WriteReport {
    /// Documents stored by inserts.
    pub inserted: u64,
    /// Documents that updates found. An upsert that inserts finds none.
    pub matched: u64,
    /// Documents that updates changed.
    pub modified: u64,
    /// Documents removed.
    pub deleted: u64,
    /// The position of each upsert that inserted, in order, with the new `_id`.
    pub upserted: Vec<(usize, RawBson)>,
    /// The position of each write that was refused, in order, with the reason.
    pub errors: Vec<(usize, Error)>,
}

impl WriteReport {
    /// Adds the report of a later batch, whose first write has the position `offset`.
    pub fn absorb(&mut self, later: Self, offset: usize) {
        self.inserted += later.inserted;
        self.matched += later.matched;
        self.modified += later.modified;
        self.deleted += later.deleted;
        self.upserted.extend(later.upserted.into_iter().map(|(at, id)| (at + offset, id)));
        self.errors.extend(later.errors.into_iter().map(|(at, error)| (at + offset, error)));
    }
}

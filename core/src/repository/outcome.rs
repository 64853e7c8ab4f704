use crate::{
    error::{Error, Result},
    model::{Model, decode_id},
    table::Done,
};

/// What an update or a replacement did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    /// How many documents it found.
    pub matched: u64,
    /// How many of them it changed.
    pub modified: u64,
    /// Whether `.once(..)` found its id on the document, and so did nothing.
    pub already_applied: bool,
}

impl Updated {
    pub(super) fn new(done: Done) -> Self {
        let matched = done.report.matched + u64::from(done.already_applied);
        Self { matched, modified: done.report.modified, already_applied: done.already_applied }
    }

    /// Fails with [`NotFound`](crate::ErrorKind::NotFound) if nothing matched.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let updated = users.update_one(User::by_id(99), User::update().set(User::AGE, 1)).await?;
    /// assert_eq!(updated.require_match().unwrap_err().kind(), ErrorKind::NotFound);
    /// # });
    /// ```
    pub fn require_match(self) -> Result<Self> {
        if self.matched == 0 { Err(Error::not_found()) } else { Ok(self) }
    }
}

/// What a delete did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deleted {
    /// How many documents it removed.
    pub deleted: u64,
}

impl Deleted {
    pub(super) fn new(done: Done) -> Self {
        Self { deleted: done.report.deleted }
    }

    /// Fails with [`NotFound`](crate::ErrorKind::NotFound) if nothing matched.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let deleted = users.delete_one(User::by_id(99)).await?;
    /// assert_eq!(deleted.require_match().unwrap_err().kind(), ErrorKind::NotFound);
    /// # });
    /// ```
    pub fn require_match(self) -> Result<Self> {
        if self.deleted == 0 { Err(Error::not_found()) } else { Ok(self) }
    }
}

/// What an upsert did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upserted<Id> {
    /// The `_id` of the new document, if it inserted one.
    pub inserted_id: Option<Id>,
    /// Whether it changed a document that was there.
    pub modified: bool,
    /// Whether `.once(..)` found its id on the document, and so did nothing.
    pub already_applied: bool,
}

impl<Id> Upserted<Id> {
    pub(super) fn new<D: Model<Id = Id>>(done: Done) -> Result<Self> {
        let Done { report, already_applied, .. } = done;
        let inserted_id = typed_ids::<D>(&report.upserted)?.pop().map(|(_, id)| id);
        Ok(Self { inserted_id, modified: report.modified > 0, already_applied })
    }

    /// Whether it inserted a new document.
    pub fn inserted(&self) -> bool {
        self.inserted_id.is_some()
    }
}

/// What a bulk write did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkOutcome<Id> {
    /// The position of each `insert_one` and `create`, with the document's `_id`.
    pub inserted: Vec<(usize, Id)>,
    /// The position of each upsert that inserted, with the new `_id`.
    pub upserted: Vec<(usize, Id)>,
    /// How many documents the updates and the other upserts found.
    pub matched: u64,
    /// How many of them they changed.
    pub modified: u64,
    /// How many documents were removed.
    pub deleted: u64,
    /// The position of each write that `.once(..)` passed over.
    pub already_applied: Vec<usize>,
}

pub(super) fn typed_ids<D: Model>(ids: &[(usize, bson::RawBson)]) -> Result<Vec<(usize, D::Id)>> {
    ids.iter().map(|(at, id)| Ok((*at, decode_id::<D>(id)?))).collect()
}

use atomdoc_core::backend::{Operation, Write};

/// A class of operations, for aiming a [`Fault`](super::Fault) or searching a [`Log`](super::Log).
///
/// A batch is in the class of each of its writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// A find, count, distinct or aggregation, or the start of a watch.
    Read,
    /// An insert, an update or a delete.
    Write,
    /// An insert.
    Insert,
    /// An update, a replacement, an upsert or a counter's draw, also as `find_one_and_…`.
    Update,
    /// A delete, also as `find_one_and_delete`.
    Delete,
    /// The commit of a transaction, which belongs to no collection.
    Commit,
}

impl Op {
    pub(super) fn includes(self, operation: &Operation) -> bool {
        match operation {
            Operation::Aggregate { .. } if operation.is_write() => self == Self::Write,
            Operation::Find(_)
            | Operation::Count(_)
            | Operation::Distinct { .. }
            | Operation::Aggregate { .. }
            | Operation::Watch { .. }
            | Operation::History { .. } => self == Self::Read,
            Operation::Write { writes, .. } => writes.iter().any(|write| {
                self.covers(match write {
                    Write::Insert(_) => Self::Insert,
                    Write::Update { .. } => Self::Update,
                    Write::Delete { .. } => Self::Delete,
                })
            }),
            Operation::FindAndModify(write) => {
                self.covers(if write.change.is_some() { Self::Update } else { Self::Delete })
            }
            Operation::Commit => self == Self::Commit,
            _ => false,
        }
    }

    fn covers(self, write: Self) -> bool {
        self == write || self == Self::Write
    }
}

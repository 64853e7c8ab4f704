//! Reads a catalog from a file, keeps the file up with it, and says what a failure has left.

use std::io::ErrorKind::{FileTooLarge, InvalidData, QuotaExceeded, StorageFull, UnexpectedEof};

use atomdoc_core::{Error, ErrorKind, Result};
use redb::{Builder, Database, ReadableDatabase, StorageBackend, StorageError};

use super::{
    disk::Disk,
    location::refusal,
    tables::{self, Contents, Failure},
};
use crate::storage::Catalog;

/// The engine has every document, so redb needs to remember only the way to them.
const CACHE_BYTES: usize = 16 << 20;

const OUT_OF_DISK_SPACE: i32 = 14031;

pub struct Store {
    disk: Disk,
    /// For messages.
    name: String,
    /// Opened by the first write, and again after each failure.
    writer: Option<Database>,
    /// What the file has, unless a failure has left that in doubt.
    stored: Option<Catalog>,
    /// The number of the last commit that was tried.
    commit: u64,
}

impl Store {
    /// Checks every page and loads the contents. It writes nothing.
    pub fn open(disk: Disk, name: String) -> Result<(Self, Contents)> {
        let contents = guarded(|| match disk.is_blank().map_err(StorageError::from)? {
            true => Ok(Contents::default()),
            false => tables::load(&inspect(&disk)?.begin_read()?),
        });
        let contents = contents.map_err(unreadable)?;
        let (stored, commit) = (Some(contents.catalog.clone()), contents.commit);
        Ok((Self { disk, name, writer: None, stored, commit }, contents))
    }

    /// Stores the catalog whole or not at all.
    pub fn save(&mut self, catalog: &Catalog) -> Result<()> {
        if self.stored.as_ref().is_some_and(|stored| stored.is(catalog)) {
            return Ok(());
        }
        self.commit += 1;
        let Err(failure) = guarded(|| self.write(catalog)) else {
            self.stored = Some(catalog.clone());
            return Ok(());
        };
        let message = format!("cannot write to {}: {failure}", self.name);
        if guarded(|| self.may_have_committed()).unwrap_or(true) {
            self.stored = None;
            return Err(Error::new(ErrorKind::OutcomeUnknown, message).lasting());
        }
        Err(match io_kind(&failure) {
            Some(StorageFull | QuotaExceeded | FileTooLarge) => {
                Error::server(OUT_OF_DISK_SPACE, message)
            }
            _ => Error::new(ErrorKind::Server, message),
        })
    }

    fn write(&mut self, catalog: &Catalog) -> Result<(), Failure> {
        let writer = self.writer.take().map_or_else(|| self.open_writer(), Ok)?;
        let mut transaction = writer.begin_write()?;
        // With one phase, damage to the last commit would pass for a crash in the middle of it.
        transaction.set_two_phase_commit(true);
        tables::save(&transaction, self.stored.as_ref(), catalog, self.commit)?;
        transaction.commit()?;
        self.writer = Some(writer);
        Ok(())
    }

    fn open_writer(&self) -> Result<Database, Failure> {
        if self.disk.is_blank().map_err(StorageError::from)? {
            let draft = self.disk.draft(0);
            let new = builder().create_with_backend(draft.clone())?;
            let transaction = new.begin_write()?;
            tables::save(&transaction, None, &Catalog::default(), 0)?;
            transaction.commit()?;
            new.close()?;
            self.disk.create(&draft).map_err(StorageError::from)?;
        }
        Ok(builder().create_with_backend(self.disk.clone())?)
    }

    fn may_have_committed(&self) -> Result<bool, Failure> {
        Ok(!self.disk.is_blank().map_err(StorageError::from)?
            && tables::last_commit(&inspect(&self.disk)?.begin_read()?)? == self.commit)
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// The file as a recovery from a crash would leave it.
fn inspect(disk: &Disk) -> Result<Database, Failure> {
    let draft = disk.draft(disk.len().map_err(StorageError::from)?);
    Ok(builder().set_check_integrity_on_open(true).create_with_backend(draft)?)
}

/// redb can panic on a file that changes under it, and callers wait for an answer.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Failure::damage("its pages do not fit together")))
}

fn io_kind(failure: &Failure) -> Option<std::io::ErrorKind> {
    match failure {
        Failure::Storage(redb::Error::Io(error)) => Some(error.kind()),
        _ => None,
    }
}

fn unreadable(failure: Failure) -> Error {
    match (io_kind(&failure), failure) {
        (Some(InvalidData), _) | (_, Failure::Foreign) => refusal(Failure::Foreign.to_string()),
        (_, newer @ Failure::Format(_)) => Error::new(ErrorKind::Unsupported, newer.to_string()),
        (None | Some(UnexpectedEof), damage) => refusal(format!("it is damaged: {damage}")),
        (_, failure) => Error::new(ErrorKind::Connection, failure.to_string()),
    }
}

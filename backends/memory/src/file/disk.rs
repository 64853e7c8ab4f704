//! The bytes under redb.
//!
//! redb writes to a file whenever it opens one, and must open it again after any failure. So it
//! is only lent the file, which stays locked in between, and it reads through a [`Draft`].

use std::{io, sync::Arc};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

type Result<T> = std::result::Result<T, BackendError>;

/// Starts a file until the rest of its first contents are written.
const UNFINISHED: &[u8] = b"an atomdoc file that is still being created\n";

/// The most bytes that a disk writes whole or not at all.
const SECTOR: usize = 512;

/// A locked file. Dropping the last clone unlocks it.
#[derive(Debug, Clone)]
pub struct Disk {
    file: Arc<Locked>,
    syncs: bool,
}

#[derive(Debug)]
struct Locked(Box<dyn StorageBackend>);

impl Drop for Locked {
    fn drop(&mut self) {
        _ = self.0.close();
    }
}

impl Disk {
    pub fn new(file: impl StorageBackend, syncs: bool) -> Self {
        Self { file: Arc::new(Locked(Box::new(file))), syncs }
    }

    /// Whether it is empty, or its creation was cut short.
    pub fn is_blank(&self) -> Result<bool> {
        let (len, mut start) = (self.len()?, [0; UNFINISHED.len()]);
        if len >= start.len() as u64 {
            self.read(0, &mut start)?;
        }
        Ok(len == 0 || start == UNFINISHED)
    }

    /// Gives a blank file the contents of the draft. It stays blank until all of them are there.
    pub fn create(&self, draft: &Draft) -> Result<()> {
        let mut image = vec![0; draft.len()? as usize];
        draft.read(0, &mut image)?;
        let (start, rest) = image.split_at(SECTOR);
        for (offset, part) in [(0, UNFINISHED), (SECTOR as u64, rest), (0, start)] {
            self.write(offset, part)?;
            self.sync_data()?;
        }
        Ok(())
    }

    /// A draft that starts with the first `len` bytes of the file.
    pub fn draft(&self, len: u64) -> Draft {
        let changes = Changes { len, kept: len, writes: Vec::new() };
        Draft { disk: self.clone(), changes: Arc::new(changes.into()) }
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64> {
        self.file.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.file.0.set_len(len)
    }

    fn sync_data(&self) -> Result<()> {
        if self.syncs { self.file.0.sync_data() } else { Ok(()) }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.file.0.write(offset, data)
    }
}

/// The file with a few changes that never reach it. Clones share them.
#[derive(Debug, Clone)]
pub struct Draft {
    disk: Disk,
    changes: Arc<Mutex<Changes>>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How many of the file's own bytes were never cut off.
    kept: u64,
    /// Each with its offset, the oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

impl StorageBackend for Draft {
    fn len(&self) -> Result<u64> {
        Ok(self.changes.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (changes, end) = (self.changes.lock(), offset.saturating_add(out.len() as u64));
        if end > changes.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (kept, added) = out.split_at_mut(changes.kept.min(end).saturating_sub(offset) as usize);
        if !kept.is_empty() {
            self.disk.read(offset, kept)?;
        }
        added.fill(0);
        for (start, data) in &changes.writes {
            let (from, to) = (offset.max(*start), end.min(start + data.len() as u64));
            if from < to {
                let within = |first: u64| (from - first) as usize..(to - first) as usize;
                out[within(offset)].copy_from_slice(&data[within(*start)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<()> {
        let changes = &mut *self.changes.lock();
        (changes.len, changes.kept) = (len, changes.kept.min(len));
        for (start, data) in &mut changes.writes {
            data.truncate(len.saturating_sub(*start) as usize);
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<()> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.changes.lock().writes.push((offset, data.to_vec()));
        Ok(())
    }
}

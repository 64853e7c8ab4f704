//! Databases in real files.

mod keeping;
mod opening;
#[cfg(unix)]
mod processes;

use std::{fs, path::PathBuf};

use atomdoc_core::Error;
use atomdoc_memory::Memory;
use tempfile::TempDir;

use crate::support::Db;

/// A file in a folder that is removed afterwards.
struct Place {
    folder: TempDir,
    path: PathBuf,
}

impl Place {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("dev.db"), folder }
    }

    fn url(&self) -> String {
        format!("file://{}?sync=false", self.path.display())
    }

    async fn open(&self) -> Db {
        open(&self.url()).await
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    /// The error of opening, which must leave the file as it is.
    async fn refusal(&self) -> Error {
        let before = self.bytes();
        let error = Memory::open(&self.url()).await.unwrap_err();
        assert!(self.bytes() == before, "the file changed");
        error
    }
}

async fn open(url: &str) -> Db {
    Db { memory: Memory::open(url).await.unwrap(), ..Db::new() }
}

//! From a URL to a locked file.

use std::{
    fs::{self, File},
    io,
    ops::Bound::Unbounded,
    path::{self, PathBuf},
};

use atomdoc_core::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use redb::{StorageBackend, backends::FileBackend};

use super::disk::Disk;

const IN_USE: &str = "it is open already, in this process or another; clone that handle, or share \
                      the file between processes with `atomdoc serve`";

#[derive(Debug, PartialEq)]
pub struct Location {
    /// Absolute, so that a message shows where a relative one led.
    pub path: PathBuf,
    pub syncs: bool,
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("file://").ok_or_else(|| refusal("expected `file://`"))?;
        let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
        let syncs = match options {
            "" | "sync=true" => true,
            "sync=false" => false,
            _ => {
                return Err(refusal(
                    "the one option of `file://` is `sync=false`; write a `?` in the path as `%3F`",
                ));
            }
        };
        let path = path.strip_prefix("localhost").filter(|it| it.starts_with('/')).unwrap_or(path);
        let has_drive = |rest: &&str| cfg!(windows) && rest.get(1..2) == Some(":");
        let path = percent_decode_str(path.strip_prefix('/').filter(has_drive).unwrap_or(path));
        let path = path
            .decode_utf8()
            .map_err(|_| refusal("the path's escapes are not UTF-8; write a `%` as `%25`"))?;
        if path.is_empty() {
            return Err(refusal("`file://` needs a path, as in `file://dev.db`"));
        }
        Ok(Self { path: path::absolute(&*path).map_err(unusable)?, syncs })
    }

    pub fn open(&self) -> Result<Disk> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let is_new = match fs::metadata(&self.path) {
            Ok(it) if it.is_dir() => return Err(refusal("it is a folder; name a file in it")),
            Ok(it) if !it.is_file() => return Err(refusal("it is not a regular file")),
            Ok(it) if it.permissions().readonly() => return Err(refusal("it is read-only")),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !folder.exists() => {
                return Err(refusal(format!("the folder `{}` does not exist", folder.display())));
            }
            found => found.is_err(),
        };
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).truncate(false).open(&self.path);
        let file = FileBackend::new(file.map_err(unusable)?);
        if !file.try_lock_range(Unbounded, Unbounded).map_err(unusable)? {
            return Err(Error::new(ErrorKind::Connection, IN_USE));
        }
        if is_new && self.syncs {
            // Makes the new name last. Some systems cannot sync a folder, and need not.
            _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(Disk::new(file, self.syncs))
    }
}

pub fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    refusal(error.to_string()).with_source(error)
}

#[cfg(all(test, unix))]
mod tests {
    use super::Location;

    #[test]
    fn a_url_gives_its_path() {
        let here = std::env::current_dir().unwrap();
        for (url, path, syncs) in [
            ("file://dev.db", "dev.db", true),
            ("file://./data/dev.db?sync=false", "data/dev.db", false),
            ("file://../dev.db?sync=true", "../dev.db", true),
            ("file:///var/dev.db", "/var/dev.db", true),
            ("file://localhost/var/dev.db", "/var/dev.db", true),
            ("file://localhost.db", "localhost.db", true),
            ("file://my data/caf%C3%A9%20%3F#1.db", "my data/café ?#1.db", true),
            ("file://100%.db", "100%.db", true),
        ] {
            assert_eq!(Location::parse(url).unwrap(), Location { path: here.join(path), syncs });
        }
    }
}

//! `file://`: the engine with its commits on disk.
//!
//! Opening loads the whole file. From then on one thread stores what has changed between the
//! catalog that the file has and the one that is committed; see `transactions/staging.rs`.

mod description;
mod disk;
mod location;
mod store;
mod tables;
#[cfg(test)]
mod tests;

use std::{
    panic::resume_unwind,
    path::PathBuf,
    sync::{Arc, mpsc::Receiver},
};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Environment, System},
};
use parking_lot::RwLock;

use self::{disk::Disk, location::Location, store::Store};
use crate::{Memory, engine::Engine, transactions::State};

impl Memory {
    /// Opens the database that a `file://` URL names, and creates the file if it is missing.
    ///
    /// The file is locked until the database is closed, or its last handle is dropped.
    pub async fn open(url: &str) -> Result<Self> {
        let location = Location::parse(url)?;
        let opening = tokio::task::spawn_blocking(move || {
            let name = format!("`{}`", location.path.display());
            let opened = location.open().and_then(|disk| Self::on_disk(disk, name.clone()));
            opened.map_err(|error| error.context(&format!("cannot open {name}")))
        });
        opening.await.unwrap_or_else(|ended| match ended.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(Error::new(ErrorKind::Connection, "the runtime is shutting down")),
        })
    }

    /// The file that a `file://` URL names.
    #[doc(hidden)]
    pub fn path_of(url: &str) -> Result<PathBuf> {
        Location::parse(url).map(|location| location.path)
    }

    fn on_disk(disk: Disk, name: String) -> Result<Self> {
        let (store, contents) = Store::open(disk, name)?;
        let (state, alarms) = State::staged(contents.catalog, contents.sequence, System.random());
        let engine = Engine::new(state, Arc::new(System));
        engine.kept_by(move |state| keep(store, state, &alarms)).map(Self::of)
    }
}

/// Stores one batch after another, until the database closes.
fn keep(mut store: Store, state: &RwLock<State>, alarms: &Receiver<()>) {
    let batches = alarms.iter().map_while(|()| state.write().take_batch());
    for batch in batches {
        let (outcome, is_last) = (store.save(&batch.catalog), batch.is_last);
        state.write().settle(batch, outcome);
        if is_last {
            break;
        }
    }
    drop(store);
    state.read().note_closed();
}

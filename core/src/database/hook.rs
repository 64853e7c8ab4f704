//! Runs an `on_change` hook, and knows which hooks the current future is in.

use std::sync::Arc;

use bson::{DateTime, RawDocumentBuf};
use futures_util::future::BoxFuture;

use super::Database;
use crate::error::{Error, ErrorKind, Result};

/// How many hooks may be inside one another.
const MAX_DEPTH: usize = 16;

/// One stored document before a write and after it.
#[derive(Clone)]
#[doc(hidden)]
pub struct Images {
    pub(crate) before: Option<RawDocumentBuf>,
    pub(crate) after: Option<RawDocumentBuf>,
}

/// A model's hook without its document type.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Hook(pub fn(Database, Images) -> BoxFuture<'static, Result<()>>);

#[derive(Clone, Default)]
struct Running {
    /// The collections whose hooks are running, the outermost first.
    chain: Vec<Arc<str>>,
    deleted_at: Option<DateTime>,
}

// A task-local, because a hook may write through any handle.
tokio::task_local! {
    static RUNNING: Running;
}

/// The time of the soft delete whose hook the current future is in.
pub(super) fn deleted_at() -> Option<DateTime> {
    RUNNING.try_with(|running| running.deleted_at).ok().flatten()
}

impl Hook {
    pub(crate) fn is_running() -> bool {
        RUNNING.try_with(|_| ()).is_ok()
    }

    /// `deleted_at` is given if the change is a soft delete.
    pub(crate) async fn run(
        self,
        database: &Database,
        collection: &Arc<str>,
        change: Images,
        deleted_at: Option<DateTime>,
    ) -> Result<()> {
        let mut running = RUNNING.try_with(Running::clone).unwrap_or_default();
        running.chain.push(collection.clone());
        running.deleted_at = running.deleted_at.or(deleted_at);
        if running.chain.len() > MAX_DEPTH {
            let chain = running.chain.join(" > ");
            let message = format!("hooks are nested more than {MAX_DEPTH} deep: {chain}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let is_outermost = running.chain.len() == 1;
        let ended = RUNNING.scope(running, self.0(database.clone(), change)).await;
        ended.map_err(|error| match is_outermost {
            true => error.context(&format!("the hook of `{collection}`")).lasting(),
            false => error.lasting(),
        })
    }
}

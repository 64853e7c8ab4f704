//! Writes to a type with an `on_change` hook. Each runs in a transaction, reads the documents that it
//! changes, and then gives them to the hook.

use std::{mem, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{
    Table, is_marked,
    observing::{Observed, too_large},
};
use crate::{
    database::{Call, Database, Hook, Images},
    error::{Error, ErrorKind, Result},
    model::Schema,
    shape::{FieldRole, ONCE_FIELD},
    value::raw,
};

/// The server's code for a transaction that does not fit its cache.
const TOO_LARGE_FOR_CACHE: i32 = 388;

#[derive(Clone)]
pub(super) enum Hooked {
    No,
    Yes(Hook),
    /// The table is the copy that one attempt at a call writes through.
    Observing(Arc<Mutex<Observed>>),
}

impl Hooked {
    pub(super) fn of(schema: &Schema) -> Self {
        schema
            .hook
            .as_ref()
            .and_then(|hook| hook.downcast_ref())
            .map_or(Self::No, |it| Self::Yes(*it))
    }
}

impl Table {
    pub(crate) fn without_hook(&self) -> Self {
        Self { hooked: Hooked::No, ..self.clone() }
    }

    /// Does the work through the table that it is given, and then runs the hook for each document that
    /// it changed. Both are in the call's transaction, or else in a new one.
    pub(super) fn with_hook<'a, T: Send + 'static>(
        &'a self,
        hook: Hook,
        call: &Call<'_>,
        work: impl FnOnce(Self) -> BoxFuture<'static, Result<T>> + Clone + Send + Sync + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        let (database, is_joined) = (call.for_writing().handle(), call.joined.is_some());
        Box::pin(async move {
            let database = &database;
            if is_joined {
                return self.attempt(hook, database, work).await;
            }
            let committed = database.transaction(move || self.attempt(hook, database, work)).await;
            committed.map_err(|error| {
                let has_outgrown = error.is_outlived() || error.code() == Some(TOO_LARGE_FOR_CACHE);
                if has_outgrown { too_large().with_source(error) } else { error.rolled_back() }
            })
        })
    }

    async fn attempt<T: Send + 'static>(
        &self,
        hook: Hook,
        database: &Database,
        work: impl FnOnce(Self) -> BoxFuture<'static, Result<T>>,
    ) -> Result<T> {
        let joined = self.call(database.options).joined;
        let joined = joined
            .ok_or_else(|| Error::new(ErrorKind::Transaction, "a hook needs a transaction"))?;
        let observed = Arc::<Mutex<Observed>>::default();
        let hooked = Hooked::Observing(observed.clone());
        let value =
            joined.alone(work(Self { database: database.clone(), hooked, ..self.clone() })).await?;
        let changes = mem::take(&mut observed.lock().changes);
        let hooks = async {
            for change in changes.into_iter().filter(|change| self.is_news(change)) {
                let deleted_at = self.time_of_marking(&change);
                let ended = hook.run(database, &self.collection, change, deleted_at).await;
                ended.inspect_err(|error| joined.fail(error))?;
            }
            Ok(value)
        };
        joined.join("a write was dropped or timed out before its hook had finished", hooks).await
    }

    /// Inside a hook, new stamps alone are no news. Otherwise a hook that sets a field of its own
    /// document would never end.
    fn is_news(&self, change: &Images) -> bool {
        let (Some(before), Some(after)) = (&change.before, &change.after) else { return true };
        let stamps = [FieldRole::Version, FieldRole::UpdatedAt].map(|role| self.schema.kept(role));
        let stamps = stamps.map(|field| field.filter(|_| Hook::is_running()).map(|it| it.name));
        let counts = |(name, _): &(&str, _)| *name != ONCE_FIELD && !stamps.contains(&Some(name));
        raw::fields_of(before.into()).filter(counts).ne(raw::fields_of(after.into()).filter(counts))
    }

    fn time_of_marking(&self, change: &Images) -> Option<bson::DateTime> {
        let (before, after) = (change.before.as_ref()?, change.after.as_ref()?);
        let mark = self.mark().filter(|mark| !is_marked(before, Some(mark)))?;
        after.get_datetime(mark.name).ok()
    }
}

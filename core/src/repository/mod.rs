//! Repositories. Each verb has a file with its entry method, its builder and its execution; what
//! they share (`table`, `single`, `prepared`, `batch`) knows no document type.

mod aggregate;
mod bulk;
mod change;
mod count;
mod delete;
mod deleted;
mod distinct;
mod find;
mod find_one_and;
mod insert;
mod load;
mod many_keys;
mod outcome;
mod page;
mod ranking;
mod raw;
mod save;
mod series;
mod stream;
mod update;
mod watch;

use std::{any::Any, fmt, marker::PhantomData, sync::Arc};

pub use aggregate::{Aggregate, Gaps, Group, Joined, Project, Window, left, right};
pub use bulk::Bulk;
pub use change::Change;
pub use count::{Count, Exists};
pub use delete::{DeleteMany, DeleteOne};
pub use distinct::Distinct;
pub use find::{Find, FindOne};
pub use find_one_and::FindOneAnd;
pub use insert::{Create, InsertMany, InsertOne};
pub use load::Load;
pub use outcome::{BulkOutcome, Deleted, Updated, Upserted};
pub use page::{CountedPage, FindPage, Numbered, NumberedPage, Page, PageCursor, Paged, WithTotal};
pub use ranking::{ByDistance, ByScore, Near, Ranking, Scored};
pub use raw::{Raw, RawAggregate, RawFindOneAnd, RawUpdate, RawWrite};
pub use save::{Modification, Modify, Save};
pub use series::Series;
pub use stream::Stream;
pub use update::{ReplaceOne, UpdateMany, UpdateOne, Upsert, UpsertDocument};
pub use watch::{Changes, Event, ResumeToken, Watch};

use crate::{
    check::Operand,
    database::Database,
    model::{Opened, Tenanted},
    table::Table,
};

/// The typed collection of `D`. Clones are cheap.
///
/// Each method takes its required arguments and gives a builder; options are chained, and
/// `.await` runs it.
pub struct Repository<D> {
    pub(crate) table: Arc<Table>,
    document: PhantomData<fn(D) -> D>,
}

impl<D> Repository<D> {
    pub(crate) fn new(table: impl Into<Arc<Table>>) -> Self {
        Self { table: table.into(), document: PhantomData }
    }

    /// The database that holds the collection.
    pub fn database(&self) -> &Database {
        &self.table.database
    }

    /// The name of the collection.
    pub fn collection(&self) -> &str {
        &self.table.collection
    }

    /// This repository with a value attached for its hooks, as by [`Database::with_context`].
    #[must_use]
    pub fn with_context(&self, value: impl Any + Send + Sync) -> Self {
        let mut table = Table::clone(&self.table);
        table.database = table.database.with_context(value);
        Self::new(table)
    }
}

/// The collection of a type with a tenant field. It must be told whose documents are meant.
pub struct Tenants<D, Handle = Repository<D>>(Repository<D>, PhantomData<fn() -> Handle>);

impl<D: Tenanted, Handle: From<Opened>> Tenants<D, Handle> {
    /// The documents of one tenant. No call through it can read or write another's.
    pub fn for_tenant(&self, tenant: impl Operand<D::Tenant>) -> Handle {
        Opened(Arc::new(self.0.table.of_tenant(Some(tenant.lend(D::encode_tenant))))).into()
    }

    /// The documents of every tenant. Calls that need to know the tenant are refused: `create`,
    /// upserts, and keys other than `by_id`.
    pub fn all_tenants(&self) -> Handle {
        Opened(self.0.table.clone()).into()
    }

    /// This collection with a value attached for its hooks, as by [`Database::with_context`].
    #[must_use]
    pub fn with_context(&self, value: impl Any + Send + Sync) -> Self {
        Self(self.0.with_context(value), PhantomData)
    }
}

#[doc(hidden)]
impl<D> From<Opened> for Repository<D> {
    fn from(opened: Opened) -> Self {
        Self::new(opened.0.downcast::<Table>().expect("only a table is ever opened"))
    }
}

#[doc(hidden)]
impl<D, Handle> From<Opened> for Tenants<D, Handle> {
    fn from(opened: Opened) -> Self {
        Self(opened.into(), PhantomData)
    }
}

impl<D> Clone for Repository<D> {
    fn clone(&self) -> Self {
        Self::new(self.table.clone())
    }
}

impl<D, Handle> Clone for Tenants<D, Handle> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<D> fmt::Debug for Repository<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repository").field("collection", &self.collection()).finish_non_exhaustive()
    }
}

impl<D, Handle> fmt::Debug for Tenants<D, Handle> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenants").field("collection", &self.0.collection()).finish_non_exhaustive()
    }
}

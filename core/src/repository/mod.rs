//! The typed reads and writes. Each verb has a file with its entry method and its builder. The work
//! that needs no document type is in `table`.

mod aggregate;
mod bulk;
mod change;
mod count;
mod delete;
mod deleted;
mod distinct;
mod fetch;
mod find;
mod find_one;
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
pub use find::Find;
pub use find_one::FindOne;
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

/// The collection of the document type `D`. [`Database::repository`] opens one. Clones are cheap.
///
/// A method takes the required arguments and gives a builder. Chain options on the builder, and
/// `.await` it to run the call. Nothing is sent before that.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// # users(&db).await?;
/// let users = db.repository::<User>().await?;
/// let adults = users.find(User::AGE.gte(18)).sort(User::NAME.asc()).limit(10).await?;
/// assert_eq!(names(&adults), ["Ada", "Cy"]);
/// # });
/// ```
///
/// The examples use the models and the data in [`sample`](crate::sample). A *key* is a filter that
/// names at most one document, such as `User::by_id(1)` or, for a unique field,
/// `User::by_email(..)`.
///
/// # Errors
/// Each method lists its own errors. Any call can also fail with one of these
/// [kinds](crate::ErrorKind):
///
/// | Kind | Cause | Was the write applied? |
/// |---|---|---|
/// | `InvalidInput` | A value, a filter or an update cannot be sent | No |
/// | `Limit` | A document, a filter or a number is too large | No |
/// | `Connection`, `Authentication`, `Overloaded`, `Timeout` | The server was not reached, or did not run the call | No |
/// | `OutcomeUnknown` | The connection broke, or the time ran out, during a write | Perhaps |
/// | `WriteConflict`, `Transaction` | The caller's transaction collided with another, or has ended | No |
/// | `Hook` | The type's `on_change` function failed | No |
/// | `Unsupported` | The backend lacks an operator | No |
/// | `Server` | Any other refusal, such as a division by zero | No |
///
/// A call that writes several documents can fail after it has written some.
/// [`Error::is_partial`](crate::Error::is_partial) and [`Error::report`](crate::Error::report) tell
/// when that happened.
pub struct Repository<D> {
    pub(crate) table: Arc<Table>,
    document: PhantomData<fn(D) -> D>,
}

impl<D> Repository<D> {
    pub(crate) fn new(table: impl Into<Arc<Table>>) -> Self {
        Self { table: table.into(), document: PhantomData }
    }

    /// The database that holds the collection.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.database().counter("tickets").next().await?, 1);
    /// # });
    /// ```
    pub fn database(&self) -> &Database {
        &self.table.database
    }

    /// The name of the collection.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.collection(), "users");
    /// # });
    /// ```
    pub fn collection(&self) -> &str {
        &self.table.collection
    }

    /// This repository with a value attached, such as the acting user. The type's `on_change` hook
    /// reads the value with [`Database::context`].
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// struct Actor(&'static str);
    ///
    /// let users = users.with_context(Actor("root"));
    /// assert_eq!(users.database().context::<Actor>().unwrap().0, "root");
    /// # });
    /// ```
    #[must_use]
    pub fn with_context(&self, value: impl Any + Send + Sync) -> Self {
        let mut table = Table::clone(&self.table);
        table.database = table.database.with_context(value);
        Self::new(table)
    }
}

/// The collection of a type with a `#[document(tenant)]` field.
///
/// It has no reads or writes of its own. Call [`for_tenant`](Self::for_tenant) or
/// [`all_tenants`](Self::all_tenants) to get a [`Repository`], so that no query can forget its
/// tenant.
pub struct Tenants<D, Handle = Repository<D>>(Repository<D>, PhantomData<fn() -> Handle>);

impl<D: Tenanted, Handle: From<Opened>> Tenants<D, Handle> {
    /// The documents of one tenant. No call through it can read or write another's.
    ///
    /// It sends no request, so call it as often as you like. Writing another tenant's document
    /// through it fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(invoices => {
    /// let zenith = invoices.for_tenant("zenith");
    /// let invoice = zenith.create(NewInvoice { cents: 250 }).await?;
    /// assert_eq!(invoice.org, "zenith");
    ///
    /// // Acme has an invoice of 990 cents, which Zenith cannot see.
    /// assert!(!zenith.exists(Invoice::CENTS.eq(990)).await?);
    /// # });
    /// ```
    pub fn for_tenant(&self, tenant: impl Operand<D::Tenant>) -> Handle {
        Opened(Arc::new(self.0.table.of_tenant(Some(tenant.lend(D::encode_tenant))))).into()
    }

    /// The documents of every tenant, for reports and maintenance.
    ///
    /// Calls that need to know the tenant fail with `InvalidInput`: `create`, upserts, and calls
    /// with a key other than `by_id`.
    ///
    /// ```
    /// # atomdoc_sample::example!(invoices => {
    /// // Acme has two invoices, and Zenith has one.
    /// assert_eq!(invoices.all_tenants().count(Filter::all()).await?, 3);
    /// # });
    /// ```
    pub fn all_tenants(&self) -> Handle {
        Opened(self.0.table.clone()).into()
    }

    /// This collection with a value attached, such as the acting user. The type's `on_change` hook
    /// reads the value with [`Database::context`].
    ///
    /// ```
    /// # atomdoc_sample::example!(invoices => {
    /// struct Actor(&'static str);
    ///
    /// let acme = invoices.with_context(Actor("root")).for_tenant("acme");
    /// assert_eq!(acme.database().context::<Actor>().unwrap().0, "root");
    /// # });
    /// ```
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

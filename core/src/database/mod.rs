//! A handle on one database, and the path that every request takes to its backend.

mod attempt;
mod backoff;
mod call;
mod context;
mod counter;
mod hook;
mod outline;
mod sibling;
mod trace;
mod transaction;
mod turns;

use std::{any::Any, fmt, sync::Arc};

pub(crate) use attempt::Joinable;
pub(crate) use backoff::Backoff;
use bson::{DateTime, oid::ObjectId};
pub(crate) use call::Call;
pub use counter::{Counter, CounterCall};
pub use hook::{Hook, Images};
use parking_lot::Mutex;
pub(crate) use turns::{Moment, Target, Turn};

use crate::{
    backend::{Backend, Operation, Options},
    error::Result,
};

/// A handle on one database. `atomdoc::connect` gives one. Clones are cheap, and share its
/// connections or its memory.
///
/// Options such as [`timeout`](Self::timeout) hold for every call through the handle that they
/// give.
///
/// ```
/// # atomdoc_sample::example!(=> {
/// use std::time::Duration;
///
/// let db = atomdoc::connect("memory://").await?.timeout(Duration::from_secs(5));
/// let users = db.repository::<User>().await?;
/// assert_eq!(users.count(Filter::all()).await?, 0);
/// # });
/// ```
///
/// The examples use the models and the data in [`sample`](crate::sample).
#[derive(Clone)]
pub struct Database {
    backend: Arc<dyn Backend>,
    pub(crate) options: Options,
    counters: counter::Layout,
    context: Option<Arc<context::Attached>>,
    /// The collections that this handle, its clones and its siblings have opened.
    opened: Arc<sibling::Opened>,
    turns: Arc<turns::Turns>,
    is_sibling: bool,
    attachment: Arc<Mutex<Option<Box<dyn Any + Send>>>>,
}

impl Database {
    /// A handle on any backend, such as a wrapper of your own.
    ///
    /// ```
    /// # atomdoc_sample::example!(=> {
    /// let db = Database::new(atomdoc::memory::Memory::new());
    /// assert_eq!(db.counter("tickets").next().await?, 1);
    /// # });
    /// ```
    pub fn new(backend: impl Backend) -> Self {
        Self::shared(Arc::new(backend))
    }

    /// A handle on a backend that is in use elsewhere too.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let other = Database::shared(db.backend().clone());
    /// db.counter("tickets").next().await?;
    /// assert_eq!(other.counter("tickets").current().await?, 1);
    /// # });
    /// ```
    pub fn shared(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            options: Options::default(),
            counters: counter::Layout::default(),
            context: None,
            opened: Arc::default(),
            turns: Arc::default(),
            is_sibling: false,
            attachment: Arc::default(),
        }
    }

    /// The backend, for wrapping it.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    /// A value that is made once, and lives as long as this handle and its clones.
    /// `atomdoc::Driver` uses it to keep the driver's client for a database in memory.
    #[doc(hidden)]
    pub fn attachment<T: Any + Clone + Send>(&self, make: impl FnOnce() -> Option<T>) -> Option<T> {
        let mut attachment = self.attachment.lock();
        if attachment.is_none() {
            *attachment = Some(Box::new(make()?));
        }
        attachment.as_ref()?.downcast_ref().cloned()
    }

    /// The database's name.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.sibling("acme").name(), "acme");
    /// # });
    /// ```
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// The current time. Unlike `DateTime::now()`, it follows a test's clock.
    ///
    /// In the hook of a soft delete, it is the time that the delete put in `deleted_at`.
    ///
    /// ```
    /// # atomdoc_sample::example!(=> {
    /// let db = atomdoc::testing::TestDb::new();
    /// db.clock().set(DateTime::from_millis(1000));
    /// assert_eq!(db.now(), DateTime::from_millis(1000));
    /// # });
    /// ```
    pub fn now(&self) -> DateTime {
        hook::deleted_at().unwrap_or_else(|| self.environment().now())
    }

    /// A new id. Unlike `ObjectId::new()`, it is the same each time that a test's seed is replayed.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_ne!(db.new_id(), db.new_id());
    /// # });
    /// ```
    pub fn new_id(&self) -> ObjectId {
        self.environment().new_id()
    }

    /// Deletes the database, with every collection and index in it.
    ///
    /// ```
    /// # atomdoc_sample::example!(db, users => {
    /// db.drop_database().await?;
    /// assert_eq!(users.count(Filter::all()).await?, 0);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors).
    pub async fn drop_database(&self) -> Result<()> {
        self.call("", self.options).alter(&Operation::DropDatabase).await
    }

    /// Rolls back the open transactions, and closes the connections. It cannot fail. Later calls
    /// through this handle or its clones fail with [`Connection`](crate::ErrorKind::Connection).
    ///
    /// Call it before the process exits. Otherwise a server keeps the documents of an unfinished
    /// transaction locked for a minute. A client that was given to `from_driver` stays open.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// db.close().await;
    /// let error = db.counter("tickets").next().await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Connection);
    /// # });
    /// ```
    pub async fn close(&self) {
        // Nothing is left to do if the server cannot be reached: it frees the documents itself.
        _ = self.call("", Options::default()).outside().run(&Operation::Close).await;
    }
}

options!([] Database);

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("name", &self.name()).finish_non_exhaustive()
    }
}

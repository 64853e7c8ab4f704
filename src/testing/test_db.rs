use std::{fmt, ops::Deref};

use atomdoc_core::Database;
use atomdoc_memory::Memory;

use super::{Clock, Fault, Log, simulator::Simulator, world::World};

/// A memory database whose clock, failures and log a test controls. Clones share it.
///
/// It dereferences to its [`Database`], so you can pass `&db` wherever a `&Database` is wanted.
///
/// ```
/// use atomdoc::testing::TestDb;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> atomdoc::Result<()> {
/// let db = TestDb::new();
/// assert_eq!(db.counter("tickets").next().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct TestDb {
    database: Database,
    pub(super) simulator: Simulator,
}

impl TestDb {
    /// An empty database, with the seed 0.
    pub fn new() -> Self {
        Self::with_seed(0)
    }

    /// An empty database. The seed decides where a [`Fault::chance`] strikes.
    pub fn with_seed(seed: u64) -> Self {
        Self::of(&Memory::new(), World::new(seed))
    }

    pub(super) fn of(data: &Memory, world: World) -> Self {
        let simulator = Simulator::new(data, world);
        Self { database: Database::new(simulator.clone()), simulator }
    }

    /// An owned handle, for the code under test.
    pub fn database(&self) -> Database {
        self.database.clone()
    }

    /// An independent copy of the committed data, the indexes and the clock, made in constant time.
    /// It includes the sibling databases, and starts with no faults and an empty log.
    ///
    /// ```
    /// # use atomdoc::{bson::doc, prelude::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> atomdoc::Result<()> {
    /// let seeded = TestDb::new();
    /// seeded.counter("tickets").advance_to(100).await?;
    /// assert_eq!(seeded.fork().counter("tickets").next().await?, 101);
    /// assert_eq!(seeded.fork().counter("tickets").next().await?, 101);
    /// # Ok(()) }
    /// ```
    pub fn fork(&self) -> Self {
        Self::of(&self.simulator.memory, self.simulator.world.fork())
    }

    /// The database's clock.
    ///
    /// ```
    /// # use atomdoc::{bson::doc, prelude::*, testing::*};
    /// let db = TestDb::new();
    /// db.clock().advance(std::time::Duration::from_secs(3600));
    /// assert_eq!(db.now().try_to_rfc3339_string().unwrap(), "2025-01-01T01:00:00Z");
    /// ```
    pub fn clock(&self) -> Clock {
        Clock(self.simulator.clone())
    }

    /// Makes something go wrong for later calls. If several faults would fail one operation, the
    /// one that was injected first does.
    ///
    /// ```
    /// # use atomdoc::{bson::doc, prelude::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> atomdoc::Result<()> {
    /// let db = TestDb::new();
    /// db.inject(Fault::lose_reply().on("events").only(Op::Insert));
    ///
    /// let error = db.raw("events").insert_one(doc! { "kind": "login" }).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    /// assert_eq!(db.raw("events").count(doc! {}).await?, 1); // It was applied all the same.
    /// # Ok(()) }
    /// ```
    pub fn inject(&self, fault: Fault) {
        self.simulator.faults.lock().push(fault);
    }

    /// Removes every fault.
    pub fn heal(&self) {
        self.simulator.faults.lock().clear();
    }

    /// The requests that the database has been sent so far.
    ///
    /// ```
    /// # use atomdoc::{bson::doc, prelude::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> atomdoc::Result<()> {
    /// let db = TestDb::new();
    /// db.raw("events").insert_one(doc! { "kind": "login" }).await?;
    /// db.raw("events").count(doc! { "kind": "login" }).await?;
    ///
    /// assert_eq!(db.log().on("events").only(Op::Read).len(), 1);
    /// assert_eq!(db.log().scans().len(), 1); // `kind` has no index.
    /// # Ok(()) }
    /// ```
    pub fn log(&self) -> Log {
        self.simulator.recorder.lock().log()
    }

    /// Gives the [`log`](Self::log), and empties it.
    pub fn take_log(&self) -> Log {
        self.simulator.recorder.lock().take()
    }
}

impl Default for TestDb {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for TestDb {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl fmt::Debug for TestDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestDb").finish_non_exhaustive()
    }
}

use std::{fmt, ops::Deref};

use atomdoc_core::Database;
use atomdoc_memory::Memory;

use super::{Clock, Fault, Log, simulator::Simulator, world::World};

/// A memory database under a test's control. Clones share it.
///
/// It dereferences to its [`Database`], so `&db` serves wherever one is borrowed.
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

    /// An independent copy of the committed data, the indexes and the clock, made in constant
    /// time. It has the siblings' data too, and starts with no faults and an empty log.
    pub fn fork(&self) -> Self {
        Self::of(&self.simulator.memory, self.simulator.world.fork())
    }

    /// The database's clock.
    pub fn clock(&self) -> Clock {
        Clock(self.simulator.clone())
    }

    /// Adds a fault. If several would fail one operation, the earliest does.
    pub fn inject(&self, fault: Fault) {
        self.simulator.faults.lock().push(fault);
    }

    /// Removes every fault.
    pub fn heal(&self) {
        self.simulator.faults.lock().clear();
    }

    /// The operations so far.
    pub fn log(&self) -> Log {
        self.simulator.recorder.lock().log()
    }

    /// The operations so far. The log then starts anew.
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

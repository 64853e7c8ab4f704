use std::time::Duration;

/// The options of a database handle, or of one call.
///
/// An option that is `None` is taken from the URL, or else from the server's defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Who must have a write before it is acknowledged.
    pub write_concern: Option<WriteConcern>,
    /// Which writes a read may see.
    pub read_concern: Option<ReadConcern>,
    /// Which member serves a read.
    pub read_preference: Option<ReadPreference>,
    /// How long a call may take.
    pub timeout: Option<Duration>,
    /// Which concurrent calls may share one request to the server.
    pub combining: Option<Combining>,
}

/// Which calls that wait at the same moment may share one request to the server.
///
/// Each caller gets the result or the error that it would have got alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combining {
    /// Every call is its own request.
    Off,
    /// Gets, inserts, counter draws, and updates and upserts by key.
    #[default]
    Standard,
    /// The same as `Standard`. It remains for programs that name it.
    WithUpdates,
}

/// Who must have a write before it is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WriteConcern {
    /// Most members, so that the write survives a failover.
    Majority,
    /// This many members. Zero is refused, because it would hide every error.
    Nodes(u32),
    /// The primary's on-disk journal.
    Journaled,
}

/// Which writes a read may see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadConcern {
    /// All that the member has, even what a failover could roll back.
    Local,
    /// Only what most members have.
    Majority,
    /// Every write that was acknowledged by a majority before the read began.
    Linearizable,
    /// What most members had at one moment.
    Snapshot,
}

/// Which member of a replica set serves a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadPreference {
    /// The primary, so that a task reads its own writes.
    Primary,
    /// The primary, or a secondary while there is none.
    PrimaryPreferred,
    /// A secondary, which may lag.
    Secondary,
    /// A secondary, or the primary while there is none.
    SecondaryPreferred,
    /// Whichever member answers fastest.
    Nearest,
}

//! What can go wrong between an application and its server, and the error that each event gives.

use std::time::Duration;

use atomdoc_core::{
    Error, ErrorKind,
    backend::{Operation, Request, Write},
};

use super::{Op, world::World};

/// A failure between the application and its server, for [`TestDb::inject`](super::TestDb::inject).
///
/// By default it strikes once, at the next operation that it applies to. The call gets the error
/// that the MongoDB backend gives when the driver's own retry has failed too. Inside a transaction,
/// the body then runs again.
///
/// ```
/// # use atomdoc::{bson::doc, prelude::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> atomdoc::Result<()> {
/// let db = TestDb::new();
/// db.inject(Fault::unreachable().skip(1).times(2));
///
/// let tickets = db.counter("tickets");
/// assert_eq!(tickets.next().await?, 1);
/// assert_eq!(tickets.next().await.unwrap_err().kind(), ErrorKind::Connection);
/// assert_eq!(tickets.next().await.unwrap_err().kind(), ErrorKind::Connection);
/// assert_eq!(tickets.next().await?, 2);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    event: Event,
    collection: Option<String>,
    op: Option<Op>,
    skip: u64,
    times: Option<u64>,
    chance: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Event {
    Unreachable,
    LostRequest,
    LostReply,
    Interruption(u64),
    Conflict,
    Delay(Duration),
}

impl Fault {
    /// No server can be reached. Nothing is applied, and the error is `Connection`; a commit's is
    /// `OutcomeUnknown`.
    pub fn unreachable() -> Self {
        Self::new(Event::Unreachable)
    }

    /// The connection breaks before the server applies the operation. The caller cannot know
    /// that, so a write fails with `OutcomeUnknown`, and a read with `Connection`.
    pub fn lose_request() -> Self {
        Self::new(Event::LostRequest)
    }

    /// The server applies the operation, and then the connection breaks. A write fails with
    /// `OutcomeUnknown`, and a read with `Connection`.
    pub fn lose_reply() -> Self {
        Self::new(Event::LostReply)
    }

    /// The server kills an `update_many` or a `delete_many` that has changed this many documents
    /// and has more to do. Those stay changed, and the error is `OutcomeUnknown`.
    pub fn interrupt_after(documents: u64) -> Self {
        Self::new(Event::Interruption(documents))
    }

    /// An operation in a transaction, or its commit, meets a transient `WriteConflict`.
    pub fn conflict() -> Self {
        Self::new(Event::Conflict)
    }

    /// The operation reaches the server this much later, on tokio's clock. A write is applied
    /// even if its caller has timed out by then.
    pub fn delay(by: Duration) -> Self {
        Self::new(Event::Delay(by))
    }

    /// Strikes only this collection.
    pub fn on(self, collection: &str) -> Self {
        Self { collection: Some(collection.to_owned()), ..self }
    }

    /// Strikes only this class of operations.
    pub fn only(self, op: Op) -> Self {
        Self { op: Some(op), ..self }
    }

    /// Lets this many operations through before it strikes.
    pub fn skip(self, operations: u64) -> Self {
        Self { skip: operations, ..self }
    }

    /// Strikes at most this many times.
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Strikes each operation with this probability. The database's seed decides which, so a run
    /// can be replayed. It keeps striking, unless [`times`](Self::times) sets a limit.
    ///
    /// # Panics
    /// If the probability is not between 0 and 1.
    #[track_caller]
    pub fn chance(self, probability: f64) -> Self {
        assert!((0.0..=1.0).contains(&probability), "a chance must be between 0 and 1");
        Self { chance: Some(probability), ..self }
    }

    fn new(event: Event) -> Self {
        Self { event, collection: None, op: None, skip: 0, times: None, chance: None }
    }

    /// Counts the request, and gives the event if it is struck.
    pub(super) fn strike(&mut self, request: &Request<'_>, world: &World) -> Option<Event> {
        let left = self.times.unwrap_or(if self.chance.is_some() { u64::MAX } else { 1 });
        let is_target = self.event.can_befall(request)
            && self.collection.as_ref().is_none_or(|name| name == request.collection)
            && self.op.is_none_or(|op| op.includes(request.operation));
        if left == 0 || !is_target {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        if self.chance.is_some_and(|chance| world.random().f64() >= chance) {
            return None;
        }
        self.times = Some(left - 1);
        Some(self.event)
    }
}

pub(super) const INTERRUPTED: i32 = 11601;

impl Event {
    fn can_befall(self, request: &Request<'_>) -> bool {
        match (self, request.operation) {
            // `Begin` sends nothing, and the MongoDB backend reports no failure of the other two.
            (_, Operation::Begin | Operation::Abort | Operation::Close) => false,
            (Self::Interruption(_), Operation::Write { writes, .. }) => writes.iter().any(is_many),
            (Self::Interruption(_), _) => false,
            (Self::Conflict, _) => request.transaction.is_some(),
            _ => true,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::LostRequest => "request lost",
            Self::LostReply => "reply lost",
            Self::Interruption(_) => "interrupted",
            Self::Conflict => "conflict",
            Self::Delay(_) => "delayed",
        }
    }

    pub(super) fn error(self, request: &Request<'_>) -> Error {
        let message = format!("injected fault: {}", self.name());
        let is_commit = *request.operation == Operation::Commit;
        let is_inside = request.transaction.is_some() && !is_commit;
        let may_have_written = request.operation.is_write() && self != Self::Unreachable;
        match self {
            Self::Conflict => Error::server(112, message).transient(),
            Self::Interruption(_) if is_inside => Error::server(INTERRUPTED, message).transient(),
            Self::Interruption(_) => {
                Error::new(ErrorKind::OutcomeUnknown, message).with_code(INTERRUPTED)
            }
            _ if is_inside => Error::new(ErrorKind::Connection, message).transient(),
            _ if is_commit || may_have_written => Error::new(ErrorKind::OutcomeUnknown, message),
            _ => Error::new(ErrorKind::Connection, message),
        }
    }
}

pub(super) fn is_many(write: &Write) -> bool {
    matches!(write, Write::Update { many: true, .. } | Write::Delete { many: true, .. })
}

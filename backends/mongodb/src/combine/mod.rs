//! Calls that wait at the same moment share one request, and none of them can tell.
//!
//! Calls of one [`Kind`] with the same database, collection, options and shape share a lane. While few are
//! in flight there, a call goes alone. Otherwise it queues, and a task of the lane's sends whatever
//! has queued each time its previous request returns, or is overdue. So:
//!
//! - No call joins a request that is already sent, and nothing waits for a timer.
//! - The queue never waits for a caller, who may be cancelled or never polled again.
//! - Inserts and updates share a [trial](crate::trial), so none waits for another's document.
//! - Whenever a shared request cannot give a call its exact answer, the call goes alone.

mod draw;
mod get;
mod increment;
mod insert;
mod lanes;
mod together;
mod update;

use std::hash::Hash;

use atomdoc_core::{
    Combining, ErrorKind, Result,
    backend::{Intent, Operation, Reply, Write},
};
use bson::{RawBsonRef, RawDocument, raw::CStr};

use self::{
    draw::Draw, get::Get, increment::Increment, insert::Insert, lanes::Lanes, update::Update,
};
use crate::{call::Call, errors::found_no_server, request::execute_alone};

/// A larger call gains little from sharing. With [`MAX_BATCH`] this keeps a request under 16 MiB.
const MAX_CALL_BYTES: usize = 32 * 1024;

/// The most calls in one request.
const MAX_BATCH: usize = 256;

/// A call's answer, or `None` if nothing was done for it and it must go alone.
type Answer = Option<Result<Reply>>;

/// One kind of call that can share a request.
trait Kind: Sized + Send + Sync + 'static {
    /// What calls must have in common, besides the collection and the options.
    type Shape: Clone + Eq + Hash + Send + Sync;
    /// What a queued call brings to the request.
    type Part: Send;

    /// Calls go alone until this many are waiting.
    const ALONE: usize;
    /// How many shared requests may be in flight, for reads unless the server is far away.
    const SHARED: usize;
    const WRITES: bool;

    fn lanes(combiners: &Combiners) -> &Lanes<Self>;

    /// The operation's shape, or `None` if it cannot share. Every call pays for this, so it is cheap.
    ///
    /// Only a call that queues goes on to make its part, which is `None` if it cannot share after all.
    fn parse(operation: &Operation) -> Option<(Self::Shape, impl FnOnce() -> Option<Self::Part>)>;

    /// Sends the parts, and gives an answer for each, in order.
    fn send(
        call: Call<'_>,
        shape: &Self::Shape,
        parts: Vec<Self::Part>,
    ) -> impl Future<Output = Result<Vec<Answer>>> + Send;
}

#[derive(Default)]
pub struct Combiners {
    gets: Lanes<Get>,
    inserts: Lanes<Insert>,
    draws: Lanes<Draw>,
    increments: Lanes<Increment>,
    updates: Lanes<Update>,
}

/// Runs an operation, with others if it can.
pub async fn execute(call: Call<'_>, operation: &Operation, intent: Intent) -> Result<Reply> {
    let may_share = call.session.is_none() && call.options.combining != Some(Combining::Off);
    let mut first = match (operation, intent) {
        _ if !may_share => None,
        (Operation::Find(_), Intent::Keyed) => lanes::enter::<Get>(call, operation),
        (_, Intent::Draw) => lanes::enter::<Draw>(call, operation),
        (_, Intent::Increment) => lanes::enter::<Increment>(call, operation),
        (Operation::Write { writes, .. }, Intent::Other) if let [Write::Insert(_)] = writes[..] => {
            lanes::enter::<Insert>(call, operation)
        }
        _ => None,
    };
    if let Some(reply) = lanes::answer_at(&mut first).await {
        return reply;
    }
    // An increment that merges with no other is an update like any.
    let is_update = operation.is_write() && matches!(intent, Intent::Keyed | Intent::Increment);
    let mut second =
        (may_share && is_update).then(|| lanes::enter::<Update>(call, operation)).flatten();
    if let Some(reply) = lanes::answer_at(&mut second).await {
        return reply;
    }
    execute_alone(call, operation, intent).await
}

fn only_field(document: &RawDocument) -> Option<(&CStr, RawBsonRef<'_>)> {
    let mut fields = document.iter();
    fields.next()?.ok().filter(|_| fields.next().is_none())
}

/// The answer for every call of a shared request that failed as a whole.
fn share_failure(error: &atomdoc_core::Error) -> Answer {
    match error.kind() {
        // Each would have met this alone. A write in doubt must also never be repeated.
        ErrorKind::OutcomeUnknown | ErrorKind::Overloaded => Some(Err(error.clone())),
        ErrorKind::Connection if !error.is_transient() || found_no_server(error) => {
            Some(Err(error.clone()))
        }
        // Nothing was done, and one call alone may be to blame.
        _ => None,
    }
}

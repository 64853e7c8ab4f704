//! Keyed updates share one `bulkWrite`, the only command that counts for each apart.

use atomdoc_core::{
    Result,
    backend::{Operation, Write},
};

use super::{Answer, Combiners, Kind, Lanes, together};
use crate::call::Call;

pub struct Update;

impl Kind for Update {
    type Shape = ();
    type Part = Write;

    // The server runs a batch on one thread, so a few updates are quicker side by side.
    const ALONE: usize = 8;
    // Two trials would often want the same document, and one would fail as a whole.
    const SHARED: usize = 1;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.updates
    }

    fn parse(operation: &Operation) -> Option<((), impl FnOnce() -> Option<Write>)> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [write @ Write::Update { many: false, .. }] = &writes[..] else { return None };
        Some(((), || together::part(write)))
    }

    async fn send(call: Call<'_>, (): &(), writes: Vec<Write>) -> Result<Vec<Answer>> {
        let deployment = call.deployment().await?;
        if !deployment.has_bulk_write() || !deployment.has_transactions() {
            return Ok(writes.iter().map(|_| None).collect());
        }
        together::send(call, writes).await
    }
}

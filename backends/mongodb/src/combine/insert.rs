//! Inserts share one `insert`.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Operation, Reply, Write},
};

use super::{Answer, Combiners, Kind, Lanes, together};
use crate::{
    call::Call,
    write::{self, mixed::Reports},
};

pub struct Insert;

impl Kind for Insert {
    type Shape = ();
    type Part = Write;

    const ALONE: usize = 2;
    const SHARED: usize = 2;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.inserts
    }

    fn parse(operation: &Operation) -> Option<((), impl FnOnce() -> Option<Write>)> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [write @ Write::Insert(_)] = &writes[..] else { return None };
        Some(((), || together::part(write)))
    }

    async fn send(call: Call<'_>, (): &(), writes: Vec<Write>) -> Result<Vec<Answer>> {
        if call.deployment().await?.has_transactions() {
            return together::send(call, writes).await;
        }
        // Without transactions no key is ever held.
        let Reports(reports) =
            together::each_insert(write::write(call, &writes, false).await?, writes.len());
        let answers = reports.into_iter().map(|report| {
            // In a reply with very long messages, the server leaves the later ones out.
            let lacks_index = |(_, error): &(_, Error)| {
                error.kind() == ErrorKind::DuplicateKey && error.index().is_none()
            };
            (!report.errors.iter().any(lacks_index)).then_some(Ok(Reply::Written(report)))
        });
        Ok(answers.collect())
    }
}

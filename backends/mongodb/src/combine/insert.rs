//! Inserts share one unordered `insert`.

use atomdoc_core::{
    Result,
    backend::{Operation, Reply, Write, WriteReport},
};
use bson::RawDocumentBuf;

use super::{Answer, Combiners, Kind, Lanes, MAX_CALL_BYTES};
use crate::{
    call::Call,
    write::{check, retryable, with_id},
};

pub struct Insert;

impl Kind for Insert {
    type Shape = ();
    type Part = RawDocumentBuf;

    const ALONE: usize = 2;
    const SHARED: usize = 2;
    const WRITES: bool = true;

    fn lanes(combiners: &Combiners) -> &Lanes<Self> {
        &combiners.inserts
    }

    fn shape(_: &Operation) -> Option<()> {
        Some(())
    }

    fn part(_: Call<'_>, operation: &Operation) -> Option<RawDocumentBuf> {
        let Operation::Write { writes, .. } = operation else { return None };
        let [write @ Write::Insert(document)] = &writes[..] else { return None };
        (check(write).ok()? <= MAX_CALL_BYTES).then(|| with_id(document).into_owned())
    }

    async fn send(call: Call<'_>, (): &(), documents: Vec<RawDocumentBuf>) -> Result<Vec<Answer>> {
        let answer = |report| Some(Ok(Reply::Written(report)));
        let inserted = |_| answer(WriteReport { inserted: 1, ..WriteReport::default() });
        let mut answers: Vec<_> = documents.iter().map(inserted).collect();
        for (position, error) in retryable::insert(call, documents, false).await?.errors {
            answers[position] = super::refusal(error);
        }
        Ok(answers)
    }
}

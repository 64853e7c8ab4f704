//! Reads a whole collection, to find what does not decode and what has drifted.

mod repair;
mod report;

use std::{marker::PhantomData, sync::Arc};

use bson::{RawBson, RawDocument, RawDocumentBuf, UuidRepresentation};
use futures_util::TryStreamExt;
pub use repair::Repair;
pub use report::{AuditReport, Finding, Problem};

use crate::{
    backend::{Cursor, Operation, Options, Query},
    database::{Call, Database},
    error::Result,
    model::{Model, decode_as_stored},
    shape::{Fate, Shape, Survey},
    value::{Notes, encode_document},
};

/// After this many documents, progress is reported and a repair writes.
const STEP: usize = 1_000;

impl Database {
    /// Reads every document of `D`, of every tenant and deleted or not, and changes nothing. Awaiting
    /// gives an [`AuditReport`]. The collection need not be open, and a timeout covers only its start.
    pub fn audit<D: Model>(&self) -> Audit<D> {
        let scan = Scan {
            database: self.clone(),
            options: self.options,
            collection: D::COLLECTION.into(),
            shape: D::shape(),
            decode: |document| {
                let again = encode_document(&decode_as_stored::<D>(document)?, &Notes::default());
                Ok(again.is_ok_and(|again| again.as_bytes() == document.as_bytes()))
            },
            uuids: None,
        };
        Audit { scan, progress: Box::new(|_| ()), document: PhantomData }
    }
}

/// A call of [`Database::audit`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Audit<D> {
    scan: Scan,
    progress: Box<dyn FnMut(&AuditReport) + Send>,
    document: PhantomData<fn() -> D>,
}

/// Gives a builder the options of an [`Audit`], which is the field in brackets.
macro_rules! scan_options {
    ($type:ident [$($audit:tt)*]) => {
        impl<D> $type<D> {
            /// Looks at this collection instead of the declared one.
            pub fn collection(mut self, name: &str) -> Self {
                self$($audit)*.scan.collection = name.into();
                self
            }

            /// Gives the byte order of the UUIDs that are stored as binary of subtype 3. Without it they
            /// are undecodable.
            pub fn legacy_uuids(mut self, order: bson::UuidRepresentation) -> Self {
                self$($audit)*.scan.uuids = Some(order);
                self
            }

            /// Shows the report so far to this function, at least once for each 1,000 documents.
            pub fn progress(mut self, show: impl FnMut(&AuditReport) + Send + 'static) -> Self {
                self$($audit)*.progress = Box::new(show);
                self
            }
        }
    };
}

use scan_options;

scan_options!(Audit []);

action!([D: Model] Audit<D> [scan.options] => AuditReport, |Audit { scan, mut progress, .. }| {
    let (mut report, mut cursor) = (AuditReport::default(), scan.open(None).await?);
    while let Some(batch) = next_batch(&mut cursor).await? {
        for step in batch.chunks(STEP) {
            step.iter().for_each(|document| _ = scan.count(document, &mut report));
            progress(&report);
        }
    }
    Ok(report)
});

/// An audit without its document type.
struct Scan {
    database: Database,
    options: Options,
    collection: Arc<str>,
    shape: Shape,
    /// Tells whether the value encodes to the same bytes again.
    decode: fn(&RawDocument) -> Result<bool>,
    uuids: Option<UuidRepresentation>,
}

/// What one document is.
enum Verdict {
    Sound,
    /// With the document as atomdoc would store it.
    Drifted(RawDocumentBuf),
    Undecodable,
}

async fn next_batch(cursor: &mut Cursor) -> Result<Option<Vec<RawDocumentBuf>>> {
    match &mut cursor.rest {
        _ if !cursor.first.is_empty() => Ok(Some(std::mem::take(&mut cursor.first))),
        Some(rest) => rest.try_next().await,
        None => Ok(None),
    }
}

impl Scan {
    fn call(&self) -> Call<'_> {
        self.database.call(&self.collection, self.options)
    }

    async fn open(&self, sort: Option<RawDocumentBuf>) -> Result<Cursor> {
        let find = Operation::Find(Query { sort, ..Query::default() }.into());
        self.call().outside().run(&find).await?.into_documents()
    }

    fn judge(&self, document: &RawDocument) -> (Verdict, Vec<crate::shape::Finding>) {
        let decoded = (self.decode)(document);
        if let Ok(true) = decoded {
            return (Verdict::Sound, Vec::new());
        }
        let mut survey = Survey::thorough(self.uuids);
        let mended = match survey.mend(&self.shape, document.into()) {
            Some(RawBson::Document(mended)) => Some(mended),
            _ => None,
        };
        let (mut findings, own) = (survey.findings, mended.as_deref().unwrap_or(document));
        if findings.iter().all(|it| it.fate != Fate::Undecodable) {
            match mended.as_deref().map_or(decoded, self.decode) {
                Ok(_) => return (mended.map_or(Verdict::Sound, Verdict::Drifted), findings),
                Err(error) => findings = self.shape.faults(own, &error),
            }
        }
        findings.retain(|it| it.fate == Fate::Undecodable);
        (Verdict::Undecodable, findings)
    }

    fn count(&self, document: &RawDocument, report: &mut AuditReport) -> Verdict {
        let (verdict, findings) = self.judge(document);
        report.checked += 1;
        match verdict {
            Verdict::Sound => return verdict,
            Verdict::Drifted(_) => report.drifted += 1,
            Verdict::Undecodable => report.undecodable += 1,
        }
        let problem = |fate| match fate {
            Fate::Found => Problem::Drifted,
            Fate::Refused => Problem::Unreadable,
            Fate::Undecodable => Problem::Undecodable,
        };
        report.add(
            document,
            findings.into_iter().map(|it| (it.label, problem(it.fate), it.stored)).collect(),
        );
        verdict
    }
}

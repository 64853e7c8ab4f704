//! Reads a whole collection, to find what does not decode and what has drifted.

mod judge;
mod repair;
mod report;

use std::{marker::PhantomData, sync::Arc};

use bson::RawDocumentBuf;
use futures_util::TryStreamExt;
pub use repair::Repair;
pub use report::{AuditReport, Finding, Problem};

use self::judge::Judge;
use crate::{
    backend::{Cursor, Operation, Options, Query},
    database::{Call, Database},
    error::Result,
    model::Model,
};

/// After this many documents, progress is reported and a repair writes.
const STEP: usize = 1_000;

/// An audit gathers this much before it judges, so that its threads are worth starting.
const BYTES_AT_ONCE: usize = 2 << 20;

impl Database {
    /// Reads every document of `D`, of every tenant and deleted or not, and changes nothing. Awaiting
    /// gives an [`AuditReport`]. The collection need not be open, and a timeout covers only its start.
    ///
    /// ```
    /// # atomdoc_sample::example!(db, users => {
    /// use atomdoc::bson::doc;
    ///
    /// // JavaScript stores a whole number as a double.
    /// users.raw().update_one(doc! { "_id": 1 }, doc! { "$set": { "age": 36.0 } }).await?;
    /// let report = db.audit::<User>().await?;
    /// assert_eq!((report.checked, report.drifted, report.undecodable), (3, 1, 0));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors). A document that does not decode is no error,
    /// and is counted in the report.
    pub fn audit<D: Model>(&self) -> Audit<D> {
        let scan = Scan {
            database: self.clone(),
            options: self.options,
            collection: D::COLLECTION.into(),
            judge: Judge::of::<D>(),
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
                self$($audit)*.scan.judge.uuids = Some(order);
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
    let (mut report, mut batches) = (AuditReport::default(), scan.open(None).await?.into_batches());
    let (mut documents, mut bytes, mut has_more) = (Vec::new(), 0, true);
    while has_more {
        let batch = batches.try_next().await?;
        has_more = batch.is_some();
        bytes += batch.iter().flatten().map(|it| it.as_bytes().len()).sum::<usize>();
        documents.extend(batch.into_iter().flatten());
        if has_more && bytes < BYTES_AT_ONCE {
            continue;
        }
        let judged = scan.judge.judge_all(&documents);
        for (document, (verdict, findings)) in documents.drain(..).zip(judged) {
            report.count(&document, &verdict, findings);
            if report.checked.is_multiple_of(STEP as u64) {
                progress(&report);
            }
        }
        bytes = 0;
    }
    progress(&report);
    Ok(report)
});

/// An audit without its document type.
struct Scan {
    database: Database,
    options: Options,
    collection: Arc<str>,
    judge: Judge,
}

impl Scan {
    fn call(&self) -> Call<'_> {
        self.database.call(&self.collection, self.options)
    }

    async fn open(&self, sort: Option<RawDocumentBuf>) -> Result<Cursor> {
        let find = Operation::Find(Query { sort, ..Query::default() }.into());
        self.call().outside().run(&find).await?.into_documents()
    }
}

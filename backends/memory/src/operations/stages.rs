//! A pipeline for documents that are in no collection, such as change events.

use atomdoc_core::Result;
use bson::{DateTime, RawDocumentBuf};

use super::{check_all, context};
use crate::{pipeline::Pipeline, storage::Database};

/// Parsed aggregation stages.
pub struct Stages(Pipeline);

impl Stages {
    /// Refuses what an aggregation would.
    pub fn parse(
        stages: &[RawDocumentBuf],
        collation: Option<&RawDocumentBuf>,
        now: DateTime,
    ) -> Result<Self> {
        check_all(stages, 2)?;
        Pipeline::parse(stages, &context(collation, now)?).map(Self)
    }

    /// The documents must be sound BSON. They and the results may be larger than 16 MiB.
    pub fn run(&self, documents: Vec<RawDocumentBuf>) -> Result<Vec<RawDocumentBuf>> {
        self.0.run_on(documents, &Database::default())
    }
}

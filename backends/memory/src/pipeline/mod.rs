//! Aggregation pipelines, which are refused as unsupported.

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;

use crate::{
    expression::Context,
    query::{Filter, Sort},
    values::{Collation, Doc, Stored},
};

pub trait Source {
    fn find(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: Option<&Sort>,
        limit: Option<usize>,
    ) -> Result<Vec<Stored>>;
    fn has_index(&self, collection: &str, path: &str, collation: &Collation) -> bool;
}

pub enum Pipeline {}
pub type UpdatePipeline = Pipeline;

impl Pipeline {
    pub fn parse(_: &[RawDocumentBuf], _: &Context) -> Result<Self> {
        Err(Error::unsupported("pipeline"))
    }

    pub fn run(&self, _: &str, _: &dyn Source) -> Result<Vec<RawDocumentBuf>> {
        match *self {}
    }

    pub fn apply(&self, _: Doc<'_>) -> Result<RawDocumentBuf> {
        match *self {}
    }
}

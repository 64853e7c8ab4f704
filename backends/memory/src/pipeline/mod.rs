//! Aggregation pipelines, and the pipelines that update a document.
//!
//! `parse` gives stages and reorders them as the server does. `run` streams documents through the
//! steps up to each barrier, a stage that must see them all, so only barriers hold many.

mod accumulator;
mod axis;
mod bucket_auto;
mod densify;
mod destination;
mod engine;
mod fill;
mod geo_near;
mod granularity;
mod graph;
mod group;
mod join;
mod lookup;
mod needs;
mod operands;
mod parse;
mod place;
mod redact;
mod reshape;
mod run;
mod unwind;
mod window;

use atomdoc_core::{Error, Result, backend::MAX_DOCUMENT_BYTES};
use bson::RawDocumentBuf;

use self::{
    bucket_auto::BucketAuto, densify::Densify, geo_near::GeoNear, graph::GraphLookup, group::Group,
    lookup::Lookup, place::Place, redact::Redact, reshape::Reshape, run::Run, unwind::Unwind,
    window::Window,
};
pub(crate) use self::{
    destination::{Destination, Merge, Unmatched},
    engine::counting_engine,
};
use crate::{
    expression::{Context, Expression},
    query::{Filter, Sort},
    values::{Collation, Doc, Stored},
};

/// The collections that a pipeline reads. One that is missing is empty.
pub(crate) trait Source {
    fn find(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: Option<&Sort>,
        limit: usize,
    ) -> Result<Vec<Stored>>;

    fn count(&self, collection: &str, filter: Option<&Filter>, limit: usize) -> Result<usize>;

    /// At least the oldest match for each value of the sort's one field.
    fn one_of_each(
        &self,
        collection: &str,
        filter: Option<&Filter>,
        sort: &Sort,
    ) -> Result<Vec<Stored>>;

    /// Whether an index would serve an equality on the path.
    fn has_index(&self, collection: &str, path: &str, collation: &Collation) -> bool;
}

pub(crate) struct Pipeline {
    stages: Vec<Stage>,
}

enum Stage {
    Step(Step),
    Barrier(Barrier),
}

/// A stage that takes one document at a time.
enum Step {
    Match(Filter),
    Reshape(Reshape),
    Skip(usize),
    Limit(usize),
    GeoNear(GeoNear),
    Unwind(Unwind),
    Redact(Redact),
    Lookup(Box<Lookup>),
    GraphLookup(Box<GraphLookup>),
}

/// A stage that gives nothing until it has seen every document.
enum Barrier {
    Sort(Sort),
    Group(Group),
    BucketAuto(BucketAuto),
    Window(Box<Window>),
    Densify(Densify),
    Sample(usize),
    /// The first stage of a pipeline that reads no collection.
    Documents(Expression),
    Count(String),
    Facet(Vec<(String, Pipeline)>),
    Union(String, Pipeline),
}

impl Pipeline {
    pub fn parse(stages: &[RawDocumentBuf], context: &Context) -> Result<Self> {
        let stages: Vec<_> = stages.iter().map(Doc::from).collect();
        context.syntax_first(|context| parse::pipeline(&stages, context, Place::TOP))
    }

    pub fn run(&self, collection: &str, source: &dyn Source) -> Result<Vec<RawDocumentBuf>> {
        /// A reply may pass the limit on stored documents by this much.
        const HEADROOM: usize = 16 * 1024;

        let results = Run::new(source).collection(self, collection)?;
        let finish = |row: Row| match row.doc().bytes().len() {
            size if size > MAX_DOCUMENT_BYTES + HEADROOM => {
                Err(Error::server(10334, format!("a result of {size} bytes is too large")))
            }
            _ => Ok(row.into_buf()),
        };
        results.into_iter().map(finish).collect()
    }

    /// Reads these documents in place of a collection.
    pub fn run_on(
        &self,
        documents: Vec<RawDocumentBuf>,
        source: &dyn Source,
    ) -> Result<Vec<RawDocumentBuf>> {
        let rows = documents.into_iter().map(Row::Built).collect();
        Ok(Run::new(source).stages(&self.stages, rows)?.into_iter().map(Row::into_buf).collect())
    }
}

/// The stages of an update, each of which turns one document into one.
pub(crate) struct UpdatePipeline(Vec<Reshape>);

impl UpdatePipeline {
    pub fn parse(stages: &[RawDocumentBuf], context: &Context) -> Result<Self> {
        let stages: Vec<_> = stages.iter().map(Doc::from).collect();
        parse::update(&stages, &context.without_folding()).map(Self)
    }

    pub fn apply(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        let Some((first, rest)) = self.0.split_first() else { return Ok(document.to_buf()) };
        rest.iter().try_fold(first.apply(document)?, |so_far, next| next.apply(Doc::from(&so_far)))
    }
}

/// A document on its way through a pipeline.
#[derive(Clone)]
enum Row {
    Stored(Stored),
    Built(RawDocumentBuf),
}

impl Row {
    fn doc(&self) -> Doc<'_> {
        match self {
            Self::Stored(document) => document.doc(),
            Self::Built(document) => document.into(),
        }
    }

    fn into_buf(self) -> RawDocumentBuf {
        match self {
            Self::Stored(document) => document.doc().to_buf(),
            Self::Built(document) => document,
        }
    }
}

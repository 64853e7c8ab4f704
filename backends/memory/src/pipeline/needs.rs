//! Which fields the rest of a pipeline reads, so that `$unwind` need not copy the others and a count
//! needs no documents.

use std::collections::BTreeMap;

use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::{Barrier, Stage, Step};
use crate::values::{Builder, Doc, path};

/// What is read of one value.
#[derive(Default)]
pub(super) struct Needs {
    is_whole: bool,
    fields: BTreeMap<Box<[u8]>, Needs>,
}

impl Needs {
    /// What the stages read of their input. `None` if that may be all of it.
    pub fn of(stages: &[Stage]) -> Option<Self> {
        let mut paths = Vec::new();
        for stage in stages {
            match stage {
                Stage::Step(Step::Match(it)) if it.tests_only_paths() => paths.extend(it.paths()),
                Stage::Step(Step::Skip(_) | Step::Limit(_)) => {}
                Stage::Step(Step::Unwind(unwind)) => paths.push(unwind.path()),
                Stage::Barrier(Barrier::Sort(sort)) => paths.extend(sort.paths()),
                Stage::Barrier(Barrier::Count(_)) => return Self::at(paths),
                Stage::Barrier(Barrier::Group(it)) => {
                    return Self::at([paths, it.paths()].concat());
                }
                _ => break,
            }
        }
        None
    }

    fn at(paths: Vec<&[u8]>) -> Option<Self> {
        /// Dropping the tree recurses, and a filter's path may be of any length.
        const MAX_PARTS: usize = 32;

        let mut all = Self::default();
        for path in paths {
            let parts = path::parts(Some(path).filter(|path| !path.is_empty())?).take(MAX_PARTS);
            let last = parts.fold(&mut all, |it, name| it.fields.entry(name.into()).or_default());
            last.is_whole = true;
        }
        Some(all)
    }

    /// Whether only the number of documents matters.
    pub fn is_nothing(&self) -> bool {
        self.fields.is_empty()
    }

    /// A copy without the fields that are not read. An array is kept whole.
    pub fn keep(&self, document: Doc<'_>) -> RawDocumentBuf {
        let mut kept = Builder::new();
        self.copy(document, &mut kept);
        kept.finish()
    }

    fn copy(&self, document: Doc<'_>, kept: &mut Builder) {
        for (name, value) in document.iter() {
            match (self.fields.get(name), value.as_doc()) {
                (Some(needs), Some(fields)) if !needs.is_whole => {
                    let nested = kept.open(name, Kind::EmbeddedDocument);
                    needs.copy(fields, kept);
                    kept.close(nested);
                }
                (Some(_), _) => kept.append(name, value),
                (None, _) => {}
            }
        }
    }
}

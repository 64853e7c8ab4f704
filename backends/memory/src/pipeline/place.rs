//! Where a pipeline stands, which decides the stages that it may have.

use atomdoc_core::{Error, Result};

const MAX_NESTING: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub nesting: usize,
    pub in_facet: bool,
    /// Whether it may start with `$documents`.
    pub lacks_collection: bool,
    /// The error code for `$out` and `$merge`. A valid, final one is taken off before parsing.
    pub no_writing: i32,
    /// Whether a server picks an engine for it. Otherwise it is classic.
    pub picks_engine: bool,
}

impl Place {
    pub const TOP: Self = Self {
        nesting: 0,
        in_facet: false,
        lacks_collection: false,
        no_writing: 40601,
        picks_engine: true,
    };
    /// For parsing a `$lookup` pipeline again for each document. Its place was checked at first.
    pub const JOINED: Self = Self { lacks_collection: true, picks_engine: false, ..Self::TOP };

    pub fn nested(self, collection: &str, no_writing: i32) -> Result<Self> {
        match self.nesting {
            MAX_NESTING => Err(Error::server(232, "pipelines are nested more than 20 deep")),
            nesting => Ok(Self {
                nesting: nesting + 1,
                lacks_collection: collection.is_empty(),
                no_writing,
                ..self
            }),
        }
    }
}

//! What expressions are parsed against.

use std::sync::Arc;

use atomdoc_core::{Error, Result};
use bson::DateTime;

use super::{Engine, Node};
use crate::{
    query::Lead,
    values::{Collation, OwnedValue, Value},
};

/// What holds for the whole of one operation.
#[derive(Clone)]
pub(crate) struct Context {
    pub collation: Collation,
    pub now: DateTime,
    /// `distinct` has no `$$NOW`.
    pub hides_now: bool,
    /// Only the filter of a find, a write or `distinct` may search by distance.
    pub allows_near: bool,
    pub engine: Engine,
    pub measured: Measured,
    pub(super) variables: Vec<(String, Node)>,
    pub(super) folds: bool,
}

/// What `$meta` can tell of a document. A score is worked out from the stored document when it is
/// asked for.
#[derive(Clone)]
pub(crate) enum Measured {
    No,
    By(Arc<Lead>),
    /// A stage has changed the documents that were measured.
    NoLonger,
}

impl Context {
    /// What answers `{$meta: name}`.
    pub fn meta(&self, name: Value<'_>) -> Result<Arc<Lead>> {
        let name = name.as_str().ok_or_else(|| Error::server(17307, "`$meta` takes a string"))?;
        match (name, &self.measured) {
            ("textScore", Measured::By(lead)) if matches!(**lead, Lead::Text(_)) => {
                Ok(lead.clone())
            }
            ("geoNearDistance", Measured::By(lead)) if matches!(**lead, Lead::Near(_)) => {
                Ok(lead.clone())
            }
            ("textScore" | "geoNearDistance", Measured::No | Measured::By(_)) => {
                Err(Error::server(40218, format!("nothing has given the documents a `{name}`")))
            }
            _ => Err(Error::unsupported("$meta")),
        }
    }

    pub fn new(collation: Collation, now: DateTime) -> Self {
        Self {
            collation,
            now,
            hides_now: false,
            allows_near: true,
            engine: Engine::Classic,
            measured: Measured::No,
            variables: Vec::new(),
            folds: true,
        }
    }

    /// Makes `$$name` a constant in what is parsed from now on.
    pub fn bind(&mut self, name: &str, value: Option<Value<'_>>) {
        self.define(name, Node::Constant(value.map(OwnedValue::from)));
    }

    /// Lets `$$name` parse before its value is known.
    pub fn declare(&mut self, name: &str) {
        self.define(name, Node::Absent);
    }

    /// Runs a parser so that its errors come in the server's order: those of syntax, wherever they
    /// are, before those of constant operands.
    pub fn syntax_first<T>(&self, parse: impl Fn(&Self) -> Result<T>) -> Result<T> {
        parse(self).map_err(|error| match self.folds {
            true => parse(&self.without_folding()).err().unwrap_or(error),
            false => error,
        })
    }

    /// The context for an update's stages, which the server runs without folding their constants.
    pub fn without_folding(&self) -> Self {
        Self { folds: false, ..self.clone() }
    }

    pub fn without_near(&self) -> Self {
        Self { allows_near: false, ..self.clone() }
    }

    pub fn on(&self, engine: Engine) -> Self {
        Self { engine, ..self.clone() }
    }

    fn define(&mut self, name: &str, value: Node) {
        self.variables.push((name.to_owned(), value));
    }
}

//! What expressions are parsed against.

use atomdoc_core::Result;
use bson::DateTime;

use super::{Engine, Node};
use crate::values::{Collation, OwnedValue, Value};

/// What holds for the whole of one operation.
#[derive(Clone)]
pub(crate) struct Context {
    pub collation: Collation,
    pub now: DateTime,
    pub engine: Engine,
    pub(super) variables: Vec<(String, Node)>,
    pub(super) folds: bool,
}

impl Context {
    pub fn new(collation: Collation, now: DateTime) -> Self {
        Self { collation, now, engine: Engine::Classic, variables: Vec::new(), folds: true }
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

    pub fn on(&self, engine: Engine) -> Self {
        Self { engine, ..self.clone() }
    }

    fn define(&mut self, name: &str, value: Node) {
        self.variables.push((name.to_owned(), value));
    }
}

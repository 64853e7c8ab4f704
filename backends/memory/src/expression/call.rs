//! What an operator is, and how it reads its operands.

use std::{collections::HashMap, fmt::Display};

use atomdoc_core::{Error, Result};

use super::{Evaluated, Frame, Node, Scope, parse::Parser, positions::Positions, slot_based::Rule};
use crate::values::{Collation, Doc, ElementOrder, Key, Number, Regex, Value};

pub(super) type Outcome<'a> = Result<Evaluated<'a>>;
type Evaluate = for<'a> fn(Args<'a>) -> Outcome<'a>;
type Prepare = fn(Args<'_>) -> Result<Prepared>;

/// Takes the value of an operand, or ends the operator with null if it is null or missing.
macro_rules! or_null {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok($crate::expression::Evaluated::NULL),
        }
    };
}
pub(super) use or_null;

pub(super) struct Operator {
    pub name: &'static str,
    pub signature: Signature,
    pub folding: Folding,
    /// Checks the constant operands of a call that is not constant as a whole.
    pub prepare: Option<Prepare>,
    pub evaluate: Evaluate,
}

impl Operator {
    pub const fn new(name: &'static str, signature: Signature, evaluate: Evaluate) -> Self {
        Self { name, signature, folding: Folding::Whole, prepare: None, evaluate }
    }

    pub const fn folding(self, folding: Folding) -> Self {
        Self { folding, ..self }
    }

    pub const fn prepare(self, prepare: Prepare) -> Self {
        Self { prepare: Some(prepare), ..self }
    }
}

/// How the operands are written.
#[derive(Clone, Copy)]
pub(super) enum Signature {
    Any,
    Exactly(usize),
    Between(usize, usize),
    /// Two or more, or else this error code.
    Several(i32),
    Named(Named),
    Custom(fn(&mut Parser<'_>, Value<'_>) -> Result<Vec<Node>>),
}

/// Operands given by name, with the error codes for each way to get them wrong.
#[derive(Clone, Copy)]
pub(crate) struct Named {
    pub not_object: i32,
    pub unknown: i32,
    pub required: &'static [(&'static str, i32)],
    pub optional: &'static [&'static str],
}

impl Named {
    pub const fn new(
        (not_object, unknown): (i32, i32),
        required: &'static [(&'static str, i32)],
        optional: &'static [&'static str],
    ) -> Self {
        Self { not_object, unknown, required, optional }
    }

    /// The operands in the order in which they are declared.
    pub fn split<'a>(self, spec: Value<'a>) -> Result<Vec<Option<Value<'a>>>> {
        let names = || self.required.iter().map(|(name, _)| name).chain(self.optional);
        let spec = spec.as_doc().ok_or_else(|| {
            Error::server(self.not_object, "an operator needs a document of named operands")
        })?;
        let mut operands = vec![None; names().count()];
        for (name, value) in spec.fields() {
            let unknown = || Error::server(self.unknown, format!("unknown operand `{name}`"));
            operands[names().position(|known| *known == name).ok_or_else(unknown)?] = Some(value);
        }
        match self.required.iter().zip(&operands).find(|(_, operand)| operand.is_none()) {
            Some(((name, code), _)) => Err(Error::server(*code, format!("`{name}` is required"))),
            None => Ok(operands),
        }
    }
}

/// What the server folds before it reads a document. This decides which errors arise, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Folding {
    /// Nothing, not even within the operands.
    Nothing,
    /// Each operand, but never the call.
    Operands,
    /// The call, if all its operands are constant.
    Whole,
    /// Also the constants that lead the operands.
    Leading,
    /// Also each run of constants.
    Runs,
    /// Also all the constants together, which then come last.
    Gathered,
    /// As `Gathered`, and a constant of this truth decides the result.
    DecidedBy(bool),
    /// The operands are variables, then a body. Constant and unused variables are removed.
    Bindings,
    /// The operands are tests and results in turn, then a default. A constant test is resolved.
    Branches,
}

/// What an operator worked out from its constant operands.
#[derive(Clone)]
pub(super) enum Prepared {
    Nothing,
    /// The result is null whatever the other operands are.
    Null,
    Regex(Regex),
    Order(ElementOrder),
    /// The first position of each value in a constant array.
    Positions(HashMap<Key, usize>),
}

#[derive(Clone)]
pub(super) struct Call {
    pub operator: &'static Operator,
    pub operands: Vec<Node>,
    /// How many enclosing operators bind variables.
    pub depth: usize,
    pub prepared: Prepared,
    pub slot_based: Option<&'static Rule>,
}

/// The operands of a running call. Each is evaluated when it is asked for.
#[derive(Clone, Copy)]
pub(super) struct Args<'a> {
    pub call: &'a Call,
    pub scope: Scope<'a>,
    /// The values of the first operands, if those were evaluated beforehand.
    pub known: &'a [Evaluated<'a>],
    count: usize,
}

impl<'a> Args<'a> {
    pub fn new(call: &'a Call, scope: Scope<'a>) -> Self {
        Self { call, scope, known: &[], count: call.operands.len() }
    }

    /// The same call, with the values of its first operands.
    pub fn knowing(self, known: &'a [Evaluated<'a>]) -> Self {
        Self { known, ..self }
    }

    /// The same operator, on only these values.
    pub fn only(self, known: &'a [Evaluated<'a>]) -> Self {
        Self { known, count: known.len(), ..self }
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub fn collation(self) -> &'a Collation {
        self.scope.collation
    }

    /// An operand, which is missing if it was left out.
    pub fn get(self, at: usize) -> Outcome<'a> {
        match (self.known.get(at), self.call.operands.get(at)) {
            (Some(known), _) => Ok(known.get().into()),
            (_, Some(node)) => node.evaluate(self.scope),
            _ => Ok(Evaluated::Missing),
        }
    }

    /// An operand, or `None` if it was left out.
    pub fn optional(self, at: usize) -> Result<Option<Evaluated<'a>>> {
        self.has(at).then(|| self.get(at)).transpose()
    }

    /// An operand, unless it is null or missing.
    #[inline(always)]
    pub fn present(self, at: usize) -> Result<Option<Evaluated<'a>>> {
        let value = self.get(at)?;
        Ok(value.present().is_some().then_some(value))
    }

    pub fn has(self, at: usize) -> bool {
        !matches!(self.call.operands.get(at), None | Some(Node::Absent))
    }

    pub fn is_constant(self, at: usize) -> bool {
        matches!(self.call.operands.get(at), Some(Node::Constant(_)))
    }

    pub fn pair(self) -> Result<(Evaluated<'a>, Evaluated<'a>)> {
        Ok((self.get(0)?, self.get(1)?))
    }

    pub fn each(self) -> impl Iterator<Item = Outcome<'a>> {
        (0..self.count).map(move |at| self.get(at))
    }

    /// Evaluates an operand with the operator's variables bound to `values`. A loop passes the same
    /// `lasting` each time.
    pub fn with<T>(
        self,
        at: usize,
        values: &[Option<Value<'_>>],
        lasting: &Positions,
        read: impl FnOnce(Evaluated<'_>) -> T,
    ) -> Result<T> {
        let (depth, outer) = (self.call.depth, self.scope.locals);
        let frame = Frame { depth, values, outer, own: Positions::default(), lasting };
        self.call.operands[at].evaluate(Scope { locals: Some(&frame), ..self.scope }).map(read)
    }

    /// An error that reads "`$operator` needs ...".
    pub fn needs(self, code: i32, what: impl Display) -> Error {
        Error::server(code, format!("`{}` needs {what}", self.call.operator.name))
    }

    /// Refuses one use of the operator, such as "of a decimal".
    pub fn unsupported(self, usage: &str) -> Error {
        Error::unsupported(&format!("{} {usage}", self.call.operator.name))
    }

    pub fn array<'v>(self, value: &'v Evaluated<'_>, code: i32) -> Result<Doc<'v>> {
        self.typed(value, Value::as_array, code, "an array")
    }

    /// The cache of positions for `value`, the first operand. A computed array has none.
    pub fn positions(self, value: &Evaluated<'_>) -> Option<&'a Positions> {
        let is_borrowed = matches!(value, Evaluated::Borrowed(_));
        self.scope.positions(self.call.operands.first().filter(|_| is_borrowed)?)
    }

    pub fn object<'v>(self, value: &'v Evaluated<'_>, code: i32) -> Result<Doc<'v>> {
        self.typed(value, Value::as_doc, code, "an object")
    }

    pub fn string<'v>(self, value: &'v Evaluated<'_>, code: i32) -> Result<&'v str> {
        self.typed(value, Value::as_str, code, "a string")
    }

    pub fn number(self, value: &Evaluated<'_>, code: i32) -> Result<Number> {
        self.typed(value, Value::as_number, code, "a number")
    }

    /// A whole number that fits an int. The codes are for another type, and for another number.
    pub fn int(self, value: &Evaluated<'_>, (no_number, no_int): (i32, i32)) -> Result<i32> {
        let int = self.number(value, no_number)?.exact_i32();
        int.ok_or_else(|| self.needs(no_int, "a whole number of 32 bits"))
    }

    /// As [`Args::int`], with a third code for a negative number.
    pub fn index(self, value: &Evaluated<'_>, codes: (i32, i32, i32)) -> Result<usize> {
        let int = self.int(value, (codes.0, codes.1))?;
        usize::try_from(int).map_err(|_| self.needs(codes.2, "a number that is not negative"))
    }

    pub fn typed<'v, T>(
        self,
        value: &'v Evaluated<'_>,
        read: impl FnOnce(Value<'v>) -> Option<T>,
        code: i32,
        what: &str,
    ) -> Result<T> {
        let wrong = || self.needs(code, format_args!("{what}, but got {}", value.type_name()));
        value.get().and_then(read).ok_or_else(wrong)
    }
}

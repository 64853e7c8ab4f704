//! Aggregation expressions: parsed once, folded where constant, evaluated for each document.
//!
//! `parse` builds the tree and `fold` simplifies it, which is where MongoDB reports the errors of
//! constant operands. Each family of operators is a file that opens with its table.

mod arithmetic;
mod array;
mod call;
mod context;
mod convert;
mod date;
mod evaluated;
mod fold;
mod iteration;
mod logic;
mod math;
mod object;
mod parse;
mod pattern;
mod percentile;
mod positions;
mod random;
mod set;
mod slot_based;
mod string;
pub(crate) mod summary;
mod text;

use std::sync::Arc;

use atomdoc_core::Result;

pub(crate) use self::{
    array::count_operand,
    call::Named,
    context::{Context, Measured},
    date::Unit,
    evaluated::{ArrayBuilder, Evaluated, check_depth, check_size},
    object::Merged,
    parse::{check_field_name, check_variable_name},
    percentile::Percentiles,
    slot_based::Engine,
};
use self::{
    call::{Args, Call, Operator, Prepared},
    positions::Positions,
    slot_based::Rule,
};
use crate::{
    current::check_time,
    query::Lead,
    values::{Builder, Collation, Doc, OwnedValue, Value, path},
};

/// An expression, ready to evaluate.
#[derive(Clone)]
pub(crate) struct Expression {
    root: Node,
    collation: Collation,
    engine: Engine,
}

impl Expression {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        Self::new(parse::Parser::new(context).operand(spec)?, context)
    }

    /// An expression that reads a path. The path is not validated.
    pub fn field(path: &str, context: &Context) -> Result<Self> {
        Self::new(parse::Parser::new(context).current(path)?, context)
    }

    /// Parses with `$$CURRENT` as a variable, for [`Expression::evaluate_for_part`] to bind.
    pub fn parse_for_parts(spec: Value<'_>, context: &Context) -> Result<Self> {
        Self::new(parse::Parser::new(context).scoped(&["CURRENT"], Some(spec))?, context)
    }

    fn new(root: Node, context: &Context) -> Result<Self> {
        let parsed = Self { root, collation: context.collation.clone(), engine: context.engine };
        if context.folds { parsed.folded() } else { Ok(parsed) }
    }

    pub fn evaluate<'a>(&'a self, document: Doc<'a>) -> Result<Evaluated<'a>> {
        // Reading the clock would cost more than evaluating a path or a constant.
        if !matches!(self.root, Node::Path(..) | Node::Constant(_)) {
            check_time()?;
        }
        self.root.evaluate(self.scope(document))
    }

    /// The value with a part of the document as `$$CURRENT`.
    pub fn evaluate_for_part(&self, document: Doc<'_>, part: Value<'_>) -> Result<Evaluated<'_>> {
        check_time()?;
        let (values, own, lasting) = (&[Some(part)], Positions::default(), &Positions::default());
        let frame = Frame { depth: 0, values, outer: None, own, lasting };
        let scope = Scope { locals: Some(&frame), ..self.scope(document) };
        self.root.evaluate(scope).map(Evaluated::detach)
    }

    fn scope<'a>(&'a self, document: Doc<'a>) -> Scope<'a> {
        Scope { document, locals: None, collation: &self.collation, engine: self.engine }
    }

    pub fn is_true(&self, document: Doc<'_>) -> Result<bool> {
        Ok(self.evaluate(document)?.is_true())
    }

    /// The expression with its constants folded, whatever the context that parsed it.
    pub fn folded(mut self) -> Result<Self> {
        self.root.fold(&self.collation)?;
        Ok(self)
    }

    /// The value, possibly missing, if it is the same for every document.
    pub fn as_constant(&self) -> Option<Option<Value<'_>>> {
        self.root.as_constant()
    }

    /// The path, if the expression only reads a field of the document.
    pub fn as_path(&self) -> Option<&[u8]> {
        match &self.root {
            Node::Path(Variable::Root, path) if !path.is_empty() => Some(path),
            _ => None,
        }
    }

    /// The paths that it reads in the document. An empty one is the whole.
    pub fn paths(&self) -> Vec<&[u8]> {
        let paths = self.nodes().filter_map(|node| match node {
            Node::Path(Variable::Root, path) => Some(&**path),
            Node::Measure(_) => Some(&[]),
            _ => None,
        });
        paths.collect()
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        let mut unread = vec![&self.root];
        std::iter::from_fn(move || {
            let node = unread.pop()?;
            match node {
                Node::Array(elements) => unread.extend(elements),
                Node::Object(fields) => unread.extend(fields.iter().map(|(_, field)| field)),
                Node::Call(call) => unread.extend(&call.operands),
                Node::Absent | Node::Constant(_) | Node::Path(..) | Node::Measure(_) => {}
            }
            Some(node)
        })
    }
}

#[derive(Clone)]
enum Node {
    /// An optional operand that was left out.
    Absent,
    Constant(Option<OwnedValue>),
    /// A variable, and a dotted path into it, which may be empty.
    Path(Variable, Box<[u8]>),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
    Call(Box<Call>),
    /// `$meta`.
    Measure(Arc<Lead>),
}

#[derive(Clone, Copy)]
enum Variable {
    Root,
    /// The value in a slot of the frame at this depth.
    Local {
        depth: usize,
        slot: usize,
    },
}

/// What an expression can see.
#[derive(Clone, Copy)]
struct Scope<'a> {
    document: Doc<'a>,
    locals: Option<&'a Frame<'a>>,
    collation: &'a Collation,
    engine: Engine,
}

/// The variables that one operator binds.
struct Frame<'a> {
    depth: usize,
    values: &'a [Option<Value<'a>>],
    outer: Option<&'a Frame<'a>>,
    /// Caches the element positions of arrays within `values`.
    own: Positions,
    /// The same for arrays in the document or in constants. All rounds of a loop share it.
    lasting: &'a Positions,
}

impl<'a> Scope<'a> {
    fn variable(self, variable: Variable) -> Option<Value<'a>> {
        match variable {
            Variable::Root => Some(Value::document(self.document)),
            Variable::Local { depth, slot } => self.frame(depth)?.values[slot],
        }
    }

    /// The cache for an array that the node borrows. It is keyed by address, so it must not outlive
    /// the array.
    fn positions(self, node: &Node) -> Option<&'a Positions> {
        match node {
            Node::Path(Variable::Local { depth, .. }, _) => Some(&self.frame(*depth)?.own),
            Node::Path(Variable::Root, _) | Node::Constant(_) => {
                Some(self.frames().last()?.lasting)
            }
            _ => None,
        }
    }

    fn frame(self, depth: usize) -> Option<&'a Frame<'a>> {
        self.frames().find(|frame| frame.depth == depth)
    }

    fn frames(self) -> impl Iterator<Item = &'a Frame<'a>> {
        std::iter::successors(self.locals, |frame| frame.outer)
    }
}

impl Node {
    fn call(operator: &'static Operator, operands: Vec<Self>, depth: usize) -> Self {
        let slot_based = Rule::of(operator.name);
        Self::Call(Box::new(Call {
            operator,
            operands,
            depth,
            prepared: Prepared::Nothing,
            slot_based,
        }))
    }

    fn evaluate<'a>(&'a self, scope: Scope<'a>) -> Result<Evaluated<'a>> {
        match self {
            Self::Absent => Ok(Evaluated::Missing),
            Self::Constant(value) => Ok(value.as_ref().map(OwnedValue::view).into()),
            Self::Path(variable, path) => follow(scope.variable(*variable), path),
            Self::Array(elements) => evaluate_array(elements, scope),
            Self::Object(fields) => evaluate_object(fields, scope),
            Self::Measure(lead) => Ok(lead.measure(scope.document)?.into()),
            Self::Call(call) => match (scope.engine, call.slot_based) {
                (Engine::SlotBased, Some(rule)) => rule.evaluate(Args::new(call, scope)),
                _ => (call.operator.evaluate)(Args::new(call, scope)),
            },
        }
    }

    fn as_constant(&self) -> Option<Option<Value<'_>>> {
        match self {
            Self::Constant(value) => Some(value.as_ref().map(OwnedValue::view)),
            _ => None,
        }
    }
}

fn evaluate_array<'a>(elements: &[Node], scope: Scope<'_>) -> Result<Evaluated<'a>> {
    let mut array = ArrayBuilder::new();
    for element in elements {
        array.push(element.evaluate(scope)?.or_null())?;
    }
    Ok(array.finish())
}

fn evaluate_object<'a>(fields: &[(String, Node)], scope: Scope<'_>) -> Result<Evaluated<'a>> {
    let mut object = Builder::new();
    for (name, field) in fields {
        if let Some(value) = field.evaluate(scope)?.get() {
            object.append(name, value);
            check_size(object.size())?;
        }
    }
    Ok(object.finish().into())
}

/// The value at a path. An array on the way gives an array of what its documents hold.
fn follow<'a>(mut value: Option<Value<'a>>, mut rest: &[u8]) -> Result<Evaluated<'a>> {
    while let Some(current) = value.filter(|_| !rest.is_empty()) {
        if let Some(elements) = current.as_array() {
            let mut found = ArrayBuilder::new();
            for element in elements.values().filter(|element| element.as_doc().is_some()) {
                if let Some(value) = follow(Some(element), rest)?.get() {
                    found.push(value)?;
                }
            }
            return Ok(found.finish());
        }
        let (name, tail) = path::split(rest);
        value = current.as_doc().and_then(|document| document.get(name));
        rest = tail.unwrap_or_default();
    }
    Ok(value.into())
}

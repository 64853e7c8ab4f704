//! From BSON to a tree of nodes.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use atomdoc_core::{Error, Result};

use super::{
    Context, Node, Variable, arithmetic, array,
    call::{Operator, Signature},
    check_size, convert, date, follow, iteration, logic, math, object, pattern, percentile, random,
    set, string, summary,
};
use crate::values::{Doc, OwnedValue, Value, path};

static OPERATORS: LazyLock<HashMap<&str, &Operator>> = LazyLock::new(|| {
    let families = [
        arithmetic::OPERATORS,
        array::OPERATORS,
        convert::OPERATORS,
        date::OPERATORS,
        iteration::OPERATORS,
        logic::OPERATORS,
        math::OPERATORS,
        object::OPERATORS,
        pattern::OPERATORS,
        percentile::OPERATORS,
        random::OPERATORS,
        set::OPERATORS,
        string::OPERATORS,
        summary::OPERATORS,
    ];
    families.into_iter().flatten().map(|operator| (operator.name, operator)).collect()
});

/// The operators that MongoDB has and this engine lacks.
const UNSUPPORTED: &str = "$bottom $bottomN $createObjectId $createUUID $currentDate \
    $deserializeEJSON $encStrContains $encStrEndsWith $encStrNormalizedEq $encStrStartsWith \
    $function $hash $hexHash $serializeEJSON $sigmoid \
    $similarityCosine $similarityDotProduct $similarityEuclidean $subtype $toArray \
    $toHashedIndexKey $toObject $top $topN";

pub(super) struct Parser<'a> {
    context: &'a Context,
    /// The names that the enclosing operators bind, outermost first.
    frames: Vec<Vec<String>>,
    /// Each use of a pipeline's variable is a copy of its value. This is their size so far.
    copied: Cell<usize>,
}

impl<'a> Parser<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, frames: Vec::new(), copied: Cell::new(0) }
    }

    pub fn operand(&mut self, spec: Value<'_>) -> Result<Node> {
        if let Some(document) = spec.as_doc() {
            self.document(document)
        } else if let Some(elements) = spec.as_array() {
            self.operands(elements).map(Node::Array)
        } else if let Some(reference) = spec.as_str().and_then(|text| text.strip_prefix('$')) {
            self.reference(reference)
        } else {
            Ok(Node::Constant(Some(spec.into())))
        }
    }

    pub fn optional(&mut self, spec: Option<Value<'_>>) -> Result<Node> {
        spec.map_or(Ok(Node::Absent), |spec| self.operand(spec))
    }

    /// An operand that can use the given variables.
    pub fn scoped(&mut self, names: &[&str], spec: Option<Value<'_>>) -> Result<Node> {
        self.frames.push(names.iter().map(|&name| name.to_owned()).collect());
        let node = self.optional(spec);
        self.frames.pop();
        node
    }

    pub fn operands(&mut self, specs: Doc<'_>) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for spec in specs.values() {
            nodes.push(self.operand(spec)?);
        }
        Ok(nodes)
    }

    pub fn arguments(&mut self, signature: Signature, spec: Value<'_>) -> Result<Vec<Node>> {
        let (allowed, code) = match signature {
            Signature::Custom(parse) => return parse(self, spec),
            Signature::Named(named) => {
                return named.split(spec)?.into_iter().map(|spec| self.optional(spec)).collect();
            }
            Signature::Any => (0..=usize::MAX, 0),
            Signature::Exactly(count) => (count..=count, 16020),
            Signature::Between(least, most) => (least..=most, 28667),
            Signature::Several(code) => (2..=usize::MAX, code),
        };
        let nodes = match spec.as_array() {
            Some(specs) => self.operands(specs)?,
            None => vec![self.operand(spec)?],
        };
        match allowed.contains(&nodes.len()) {
            true => Ok(nodes),
            false => Err(Error::server(code, "an operator has the wrong number of operands")),
        }
    }

    /// A path into `$$CURRENT`.
    pub fn current(&self, path: &str) -> Result<Node> {
        self.variable("CURRENT", path)
    }

    fn document(&mut self, document: Doc<'_>) -> Result<Node> {
        match document.first() {
            Some((name, spec)) if name.starts_with('$') => match document.iter().nth(1) {
                None => self.call(name, spec),
                Some(_) => Err(Error::server(15983, format!("`{name}` must be the only field"))),
            },
            _ => self.object(document),
        }
    }

    fn object(&mut self, document: Doc<'_>) -> Result<Node> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        for (name, spec) in document.fields() {
            check_field_name(name)?;
            if !names.insert(name) {
                return Err(Error::server(16406, format!("the field `{name}` is given twice")));
            }
            fields.push((name.to_owned(), self.operand(spec)?));
        }
        Ok(Node::Object(fields))
    }

    fn call(&mut self, name: &str, spec: Value<'_>) -> Result<Node> {
        if matches!(name, "$literal" | "$const") {
            return Ok(Node::Constant(Some(spec.into())));
        } else if name == "$meta" {
            return self.context.meta(spec).map(Node::Measure);
        }
        let operator = *OPERATORS.get(name).ok_or_else(|| unknown_operator(name))?;
        let operands = self.arguments(operator.signature, spec)?;
        Ok(Node::call(operator, operands, self.frames.len()))
    }

    /// A field path or a variable, after its first `$`.
    fn reference(&self, reference: &str) -> Result<Node> {
        if reference.is_empty() {
            return Err(Error::server(16872, "`$` by itself is not a field path"));
        }
        let Some(variable) = reference.strip_prefix('$') else {
            path::check(&format!("CURRENT.{reference}"))?;
            return self.current(reference);
        };
        let (name, rest) = variable.split_once('.').unwrap_or((variable, ""));
        check_name(name, |first| first.is_ascii_alphabetic())?;
        let node = self.variable(name, rest)?;
        path::check(variable)?;
        Ok(node)
    }

    fn variable(&self, name: &str, path: &str) -> Result<Node> {
        let at = |variable| Node::Path(variable, path.as_bytes().into());
        let constant = |value: Option<Value<'_>>| {
            let value = follow(value, path.as_bytes())?;
            self.copied.update(|bytes| bytes + value.or_null().bytes.len());
            check_size(self.copied.get()).map(|()| Node::Constant(value.into_owned()))
        };
        for (depth, frame) in self.frames.iter().enumerate().rev() {
            if let Some(slot) = frame.iter().rposition(|bound| bound == name) {
                return Ok(at(Variable::Local { depth, slot }));
            }
        }
        if let Some((_, bound)) = self.context.variables.iter().rfind(|(bound, _)| bound == name) {
            // A variable that is only declared must not fold, and is never evaluated.
            return bound.as_constant().map_or(Ok(at(Variable::Root)), constant);
        }
        match name {
            "ROOT" | "CURRENT" => Ok(at(Variable::Root)),
            "REMOVE" => constant(None),
            "NOW" if self.context.hides_now => {
                Err(Error::server(51144, "`$$NOW` is not available here"))
            }
            "NOW" => constant(Some(OwnedValue::from(self.context.now).view())),
            "CLUSTER_TIME" | "USER_ROLES" | "SEARCH_META" | "JS_SCOPE" | "IS_MR" => {
                Err(Error::unsupported(&format!("$${name}")))
            }
            _ => Err(Error::server(17276, format!("the variable `{name}` is not defined"))),
        }
    }
}

fn unknown_operator(name: &str) -> Error {
    if UNSUPPORTED.split(' ').any(|known| known == name) || name.starts_with("$_internal") {
        return Error::unsupported(name);
    }
    Error::server(168, format!("`{name}` is not an expression operator"))
}

pub(crate) fn check_field_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::server(15998, "a field name may not be empty"));
    }
    if !name.starts_with('$') && name.contains('.') {
        return Err(Error::server(16412, format!("the field name `{name}` may not hold a `.`")));
    }
    path::check(name)
}

/// Refuses a name that a user may not give to a variable.
pub(crate) fn check_variable_name(name: &str) -> Result<()> {
    check_name(name, |first| first.is_ascii_lowercase() || name == "CURRENT")
}

fn check_name(name: &str, may_start: impl Fn(char) -> bool) -> Result<()> {
    let may_follow = |next: char| next.is_ascii_alphanumeric() || next == '_' || !next.is_ascii();
    let starts = name.starts_with(|first: char| may_start(first) || !first.is_ascii());
    match starts && name.chars().all(may_follow) {
        true => Ok(()),
        false => Err(Error::server(9, format!("`{name}` is not a valid variable name"))),
    }
}

//! Constant folding, as far as the server takes it and no further.

use std::mem;

use atomdoc_core::{Error, Result};

use super::{
    Engine, Node, Scope, Variable,
    call::{Args, Call, Folding, Operator, Prepared},
    check_size, follow,
};
use crate::values::{Collation, Doc, Value};

const MAX_COPIED_BYTES: usize = 64 * 1024;

fn no_document(collation: &Collation) -> Scope<'_> {
    Scope { document: Doc::EMPTY, locals: None, collation, engine: Engine::Classic }
}

impl Node {
    pub(super) fn fold(&mut self, collation: &Collation) -> Result<()> {
        let is_constant = match self {
            Self::Absent | Self::Constant(_) | Self::Path(..) | Self::Measure(_) => false,
            Self::Array(elements) => fold_all(elements.iter_mut(), collation)?,
            Self::Object(fields) => fold_all(fields.iter_mut().map(|(_, node)| node), collation)?,
            Self::Call(call) => {
                let (replacement, is_constant) = match call.operator.folding {
                    Folding::Branches => (call.fold_branches(collation)?, false),
                    Folding::Bindings => (call.fold_bindings(collation)?, false),
                    _ => (None, call.fold(collation)?),
                };
                let is_null = matches!(call.prepared, Prepared::Null);
                let null = is_null.then(|| Self::Constant(Some(Value::NULL.into())));
                if let Some(replacement) = replacement.or(null) {
                    *self = replacement;
                }
                is_constant
            }
        };
        if is_constant {
            *self = self.computed(collation)?;
        }
        Ok(())
    }

    /// Visits each use of a variable of the frame at this depth.
    fn each_use(
        &mut self,
        frame: usize,
        visit: &mut dyn FnMut(usize, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let each = |node: &mut Self| node.each_use(frame, visit);
        match self {
            &mut Self::Path(Variable::Local { depth, slot }, _) if depth == frame => {
                visit(slot, self)
            }
            Self::Absent | Self::Constant(_) | Self::Path(..) | Self::Measure(_) => Ok(()),
            Self::Array(elements) => elements.iter_mut().try_for_each(each),
            Self::Object(fields) => fields.iter_mut().map(|(_, node)| node).try_for_each(each),
            Self::Call(call) => call.operands.iter_mut().try_for_each(each),
        }
    }

    fn computed(&self, collation: &Collation) -> Result<Self> {
        Ok(Self::Constant(self.evaluate(no_document(collation))?.into_owned()))
    }

    fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Absent)
    }

    fn truth(&self) -> Option<bool> {
        self.as_constant().map(|value| value.is_some_and(Value::is_truthy))
    }
}

/// Folds each node, and says whether all are now constant.
fn fold_all<'a>(nodes: impl Iterator<Item = &'a mut Node>, collation: &Collation) -> Result<bool> {
    let (mut all_constant, mut bytes) = (true, 0);
    for node in nodes {
        node.fold(collation)?;
        all_constant &= node.is_constant();
        bytes += node.as_constant().flatten().map_or(0, |value| value.bytes.len());
        check_size(bytes)?;
    }
    Ok(all_constant)
}

impl Call {
    /// Says whether the call is now constant.
    fn fold(&mut self, collation: &Collation) -> Result<bool> {
        let folding = self.operator.folding;
        if folding == Folding::Nothing {
            return Ok(false);
        }
        let all_constant = fold_all(self.operands.iter_mut(), collation)?;
        if let Some(prepare) = self.operator.prepare {
            self.prepared = prepare(Args::new(self, no_document(collation)))?;
        }
        if all_constant || matches!(folding, Folding::Operands | Folding::Whole) {
            return Ok(all_constant && folding != Folding::Operands);
        }
        if self.operands.len() > 1 {
            self.merge_constants(collation)?;
        }
        let last = self.operands.last().and_then(Node::truth);
        let is_decided = last.is_some_and(|truth| folding == Folding::DecidedBy(truth));
        if is_decided {
            self.operands.drain(..self.operands.len() - 1);
        }
        Ok(is_decided)
    }

    fn merge_constants(&mut self, collation: &Collation) -> Result<()> {
        let operator = self.operator;
        let mut pending = mem::take(&mut self.operands);
        pending.reverse();
        let mut constants = Vec::new();
        while let Some(operand) = pending.pop() {
            match (operand, operator.folding) {
                (constant @ Node::Constant(_), _) => constants.push(constant),
                (operand, Folding::Leading) => {
                    self.operands.extend(merged(operator, &mut constants, collation)?);
                    self.operands.push(operand);
                    self.operands.extend(pending.drain(..).rev());
                }
                (Node::Call(inner), _)
                    if inner.operator.name == operator.name && inner.operands.len() > 1 =>
                {
                    pending.extend(inner.operands.into_iter().rev());
                }
                (operand, Folding::Runs) => {
                    self.operands.extend(merged(operator, &mut constants, collation)?);
                    self.operands.push(operand);
                }
                (operand, _) => self.operands.push(operand),
            }
        }
        self.operands.extend(merged(operator, &mut constants, collation)?);
        Ok(())
    }

    /// Inlines constant variables and drops unused ones. Gives the body if no variable is left.
    fn fold_bindings(&mut self, collation: &Collation) -> Result<Option<Node>> {
        let mut body = self.operands.pop().unwrap_or(Node::Absent);
        fold_all(self.operands.iter_mut(), collation)?;
        // Each use becomes a copy, so a large value stays a variable.
        let mut copied = 0;
        body.each_use(self.depth, &mut |slot, usage| {
            if let (Some(value), Node::Path(_, path)) = (self.operands[slot].as_constant(), &usage)
            {
                let value = follow(value, path)?;
                copied += value.or_null().bytes.len();
                if copied <= MAX_COPIED_BYTES {
                    *usage = Node::Constant(value.into_owned());
                }
            }
            Ok(())
        })?;
        body.fold(collation)?;
        let mut used = vec![Node::Absent; self.operands.len()];
        body.each_use(self.depth, &mut |slot, _| {
            if matches!(used[slot], Node::Absent) {
                mem::swap(&mut used[slot], &mut self.operands[slot]);
            }
            Ok(())
        })?;
        if used.iter().all(|variable| matches!(variable, Node::Absent)) {
            return Ok(Some(body));
        }
        used.push(body);
        self.operands = used;
        Ok(None)
    }

    /// Drops the branches that cannot be taken. Gives the result if no test is left.
    fn fold_branches(&mut self, collation: &Collation) -> Result<Option<Node>> {
        let mut default = self.operands.pop().unwrap_or(Node::Absent);
        let mut branches = mem::take(&mut self.operands).into_iter();
        // `$cond` folds both results whatever its test is. `$switch` folds only its default and the
        // results that it can reach.
        let folds_all = self.operator.name == "$cond";
        if !folds_all {
            default.fold(collation)?;
        }
        while let (Some(mut test), Some(mut result)) = (branches.next(), branches.next()) {
            test.fold(collation)?;
            if folds_all {
                fold_all([&mut result, &mut default].into_iter(), collation)?;
            } else if test.truth() != Some(false) {
                result.fold(collation)?;
            }
            match test.truth() {
                None => self.operands.extend([test, result]),
                Some(false) => {}
                Some(true) if self.operands.is_empty() => return Ok(Some(result)),
                Some(true) => {
                    self.operands.push(result);
                    return Ok(None);
                }
            }
        }
        match default {
            Node::Absent if self.operands.is_empty() => {
                Err(Error::server(40069, "no branch of `$switch` can match, and it has no default"))
            }
            _ if self.operands.is_empty() => Ok(Some(default)),
            _ => {
                self.operands.push(default);
                Ok(None)
            }
        }
    }
}

/// Takes the constants, and gives the operator's result on them if there are several.
fn merged(
    operator: &'static Operator,
    constants: &mut Vec<Node>,
    collation: &Collation,
) -> Result<Option<Node>> {
    if constants.len() < 2 {
        return Ok(constants.pop());
    }
    Node::call(operator, mem::take(constants), 0).computed(collation).map(Some)
}

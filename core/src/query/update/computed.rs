//! Computed fields. An update that has one is sent as a pipeline, its other operators included.

use bson::{RawBson, RawDocument, RawDocumentBuf};

use super::{Edits, INC, SET, UNSET, Update, edits::Edit};
use crate::{
    check::{Accepts, Decreasing, SameDocument, Settable, State, ThroughNoArray},
    error::{Error, Result},
    query::{
        expression::{Computable, Fills, Term},
        field::Field,
    },
    value::raw,
};

/// The operator of an edit whose operand is an expression. No raw operator can have this name.
const COMPUTE: &str = "compute";

impl<D, S: State> Update<D, S> {
    /// Sets a field to an expression, which reads the document as it was before the update:
    /// `.compute(Order::TOTAL, Order::SUBTOTAL + Order::TAX)`.
    ///
    /// It needs a stored document, so an upsert refuses it. The same update cannot write inside an
    /// array, remove elements from one, or push with a position or a sort.
    #[doc(alias = "pipeline")]
    pub fn compute<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fills<D, V, M>,
    ) -> Update<D, Decreasing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Place: ThroughNoArray<M>,
        (M::Form, M::Order): Computable<M>,
        S: Accepts<M>,
    {
        self.then(|edits| edits.write(COMPUTE, &field.route, value.expr().value.stored().0?))
    }
}

impl Edits {
    pub(crate) fn computes(&self) -> bool {
        self.list.iter().any(|edit| edit.operator == COMPUTE)
    }

    /// All values are set in one stage, so that each reads the document as it was.
    pub(super) fn render_pipeline(&self) -> Result<Vec<RawDocumentBuf>> {
        self.check()?;
        self.check_overlap()?;
        if let Some(path) = &self.inside_array {
            return Err(cannot_mix(&format!("a write to `{path}`, inside an array")));
        }
        let (unset, set): (Vec<_>, Vec<_>) =
            self.list.iter().partition(|edit| edit.operator == UNSET);
        let set = set.iter().map(|edit| (&edit.path, Term(edit.new_value())));
        let mut stages = vec![Term::object(set).under(SET)?];
        if !unset.is_empty() {
            stages.push(Term::list(unset.iter().map(|edit| Term::word(&*edit.path))).under(UNSET)?);
        }
        Ok(stages)
    }
}

impl Edit {
    /// What the operator would leave at the path, as an expression.
    fn new_value(&self) -> Result<RawBson> {
        let (old, operand) = (Term::path(&self.path), Term::literal(Ok(self.operand.clone())));
        let refusal = || cannot_mix(&format!("this `{}` of `{}`", self.operator, self.path));
        let new = match (&*self.operator, &self.operand) {
            (COMPUTE, expression) => Term::word(expression.clone()),
            (SET, _) => operand,
            (operator @ (INC | "$mul"), amount) => {
                let operator = if operator == INC { "$add" } else { "$multiply" };
                let result = Term::call(operator, [old.or(Term::word(0)), operand]);
                // Where the operator refuses to overflow, the expression goes on with a double.
                if amount.as_i64().is_some() { result.apply("$toLong") } else { result }
            }
            (operator @ ("$min" | "$max"), _) => Term::call(operator, [old, operand]),
            ("$currentDate", RawBson::Boolean(_)) => Term::word("$$NOW"),
            (operator @ ("$push" | "$addToSet"), RawBson::Document(modifiers)) => {
                extended(old, modifiers, operator == "$addToSet").ok_or_else(refusal)?
            }
            _ => return Err(refusal()),
        };
        new.0
    }
}

/// The array with the elements of `$each` at its end, cut to `$slice`. `None` for other modifiers.
fn extended(array: Term, modifiers: &RawDocument, as_set: bool) -> Option<Term> {
    let append = |array, more| Term::call("$concatArrays", [array, more]);
    let start = array.or(Term::list([]));
    raw::entries(modifiers).try_fold(start, |array, modifier| match modifier.ok()? {
        ("$each", elements) if as_set => {
            let (so_far, element) = (Term::word("$$value"), Term::word("$$this"));
            let known = Term::call("$in", [element.clone(), so_far.clone()]);
            let step = known.choose(so_far.clone(), append(so_far, Term::list([element])));
            let input = Term::literal(Ok(elements.into()));
            let fold = [("input", input), ("initialValue", array), ("in", step)];
            Some(Term::object(fold).apply("$reduce"))
        }
        ("$each", elements) => Some(append(array, Term::literal(Ok(elements.into())))),
        ("$slice", count) => Some(Term::call("$slice", [array, Term::word(count)])),
        _ => None,
    })
}

fn cannot_mix(what: &str) -> Error {
    Error::invalid(format!(
        "an update with `compute` cannot also have {what}; make two updates in a transaction"
    ))
}

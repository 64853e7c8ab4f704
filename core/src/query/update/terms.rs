//! What each operator makes of a value, as an expression for a [pipeline](super::pipeline).

use std::collections::HashSet;

use bson::RawBson;

use super::{Operator, array::Addition};
use crate::{
    error::Error,
    query::{
        expression::{THIS, Term, Width},
        field::Way,
    },
    shape::Shape,
    value::raw,
};

impl Operator {
    /// The new value. `decoded` is the `stored` one or its default.
    pub(super) fn term(&self, decoded: Term, stored: Term, place: Way<'_>) -> Term {
        let (shape, literal) = (place.shape(), |value: &RawBson| Term::literal(Ok(value.clone())));
        let arithmetic =
            |operator, operand: &RawBson| {
                let start = decoded.clone().or(Term::word(0));
                match Width::new(format!("`{}`", place.label()), shape) {
                    Some(width) if operand.as_i64().is_some() => width.without_overflow(
                        Term::call(operator, [start.apply("$toLong"), literal(operand)]),
                    ),
                    Some(width) if shape.is_float() => width
                        .carry(Term::call(operator, [start.canonical(shape), literal(operand)])),
                    _ => Term::call(operator, [start, literal(operand)]),
                }
            };
        let comparable =
            || if shape.holds_ids() { decoded.clone().canonical(shape) } else { decoded.clone() };
        let shrunk = |shrink: &dyn Fn(Term) -> Term| {
            decoded
                .clone()
                .bind("array", |array| array.is_array().choose(shrink(array), stored.clone()))
        };
        match self {
            Self::Set(value) | Self::SetOnInsert(value) | Self::Clear(value) => {
                value.as_ref().map_or(Term::NULL, literal)
            }
            Self::Compute(term) => term.clone(),
            Self::CurrentDate => Term::word("$$NOW"),
            Self::Add(amount) | Self::Withdraw { negated: amount, .. } => {
                arithmetic("$add", amount)
            }
            Self::Multiply(factor) => arithmetic("$multiply", factor),
            Self::Min(value) if raw::is_nan(value) => decoded.or(literal(value)),
            Self::Min(value) if shape.is_float() => decoded
                .is_above_nan()
                .choose(Term::call("$min", [decoded, literal(value)]), literal(value)),
            // `$min` passes over null.
            Self::Min(value) if place.has_empty_id() => {
                let is_default = place.field().is_some_and(|it| it.may_be_missing());
                let lacks =
                    if is_default { Term::word(false) } else { decoded.has_type("missing") };
                lacks.choose(literal(value), comparable().or(Term::NULL)).bind("own", |own| {
                    Term::call("$lte", [own.clone(), literal(value)]).choose(own, literal(value))
                })
            }
            Self::Min(value) => Term::call("$min", [comparable(), literal(value)]),
            Self::Max(value) => Term::call("$max", [comparable(), literal(value)]),
            Self::Push(addition) => addition.term(decoded.or(Term::list([]))),
            Self::AddToSet(elements) => {
                with_new(decoded.or(Term::list([])), elements, shape.item())
            }
            Self::Pop { last } => shrunk(&|array| {
                let array = if let Shape::Set(_) = shape.present() {
                    array.canonical(shape)
                } else {
                    array
                };
                array.bind("array", |array| {
                    let left =
                        Term::call("$subtract", [array.clone().apply("$size"), Term::word(1)]);
                    let count =
                        Term::call("$multiply", [left, Term::word(if *last { 1 } else { -1 })]);
                    Term::call("$slice", [array, count])
                })
            }),
            Self::PullAll(elements) => shrunk(&|array| {
                let is_pulled = Term::call(
                    "$in",
                    [Term::word(THIS), literal(&raw::array(elements.iter().cloned()))],
                );
                array.filter(Term::call("$not", [is_pulled]))
            }),
            Self::Pull(condition) => {
                shrunk(&|array| array.filter(Term::call("$not", [condition.term_about(THIS)])))
            }
            Self::Raw(name, _) => Term::new(Err(Error::invalid(format!(
                "this update is sent as a pipeline, which cannot have the raw `{name}` of `{}`; make two \
                 updates in a transaction",
                place.label()
            )))),
        }
    }
}

/// The array, followed by those of the elements that it does not have.
fn with_new(array: Term, elements: &[RawBson], item: &Shape) -> Term {
    let mut seen = HashSet::new();
    let distinct = elements
        .iter()
        .filter(|it| raw::is_nan(it) || seen.insert(item.fingerprint(it.as_raw_bson_ref())));
    let elements = Term::literal(Ok(raw::array(distinct.cloned())));
    let this = || Term::word(THIS).canonical(item);
    array.bind("array", |array| {
        let new = array.clone().map(this()).bind("known", |known| {
            let is_nan = Term::call("$eq", [Term::word(THIS), Term::word(f64::NAN)]);
            elements.filter(Term::call(
                "$or",
                [is_nan, Term::call("$not", [Term::call("$in", [this(), known])])],
            ))
        });
        Term::call("$concatArrays", [array, new])
    })
}

impl Addition {
    fn term(&self, array: Term) -> Term {
        let elements = Term::literal(Ok(raw::array(self.elements.iter().cloned())));
        let mut array = match self.position {
            None => Term::call("$concatArrays", [array, elements]),
            Some(position) => array.bind("array", |array| {
                let size = array.clone().apply("$size");
                let from_end = Term::call(
                    "$max",
                    [Term::call("$add", [size.clone(), Term::word(position)]), Term::word(0)],
                );
                let at = if position < 0 { from_end } else { Term::word(position) };
                let after = Term::call(
                    "$slice",
                    [array.clone(), at.clone(), Term::call("$add", [size, Term::word(1)])],
                );
                Term::call("$concatArrays", [Term::call("$slice", [array, at]), elements, after])
            }),
        };
        if !self.order.keys.is_empty() {
            array = array.bind("array", |array| self.sorted(array));
        }
        self.slice
            .into_iter()
            .fold(array, |array, count| Term::call("$slice", [array, Term::word(count)]))
    }

    /// Each element goes with its keys and its position, which keeps ties in their order.
    fn sorted(&self, array: Term) -> Term {
        let keys = self.order.keys.iter().enumerate().map(|(at, key)| (format!("key{at}"), key));
        let directions = keys
            .clone()
            .map(|(name, (_, descends))| (name, Term::word(if *descends { -1 } else { 1 })));
        let by = Term::object(directions.chain([("at".to_owned(), Term::word(1))]));
        let order = self.order.clone().keeping_ties();
        let keys = keys.map(|(name, (path, _))| (name, order.key_term(path, "$$element")));
        let row = Term::object(
            keys.chain(["at", "element"].map(|it| (it.to_owned(), Term::word(format!("$${it}"))))),
        );
        let rows = array
            .clone()
            .map_positions("at", array.at(Term::word("$$at")).bind("element", |_| row));
        Term::object([("input", rows), ("sortBy", by)])
            .apply("$sortArray")
            .map(Term::word("$$this.element"))
    }
}

//! Guards: conditions that are added to an update's filter, so that it is never applied to a
//! document where it would go wrong.

use bson::{RawBson, RawDocumentBuf};

use super::{Edits, Operator, edits::Edit};
use crate::{
    error::{Error, ErrorKind},
    query::{
        expression::{ROOT, Term},
        field::{Step, Way},
        filter::{Exact, Node, View},
    },
    shape::{FieldRole, Range, Scalar},
    value::raw,
};

#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) kind: GuardKind,
    /// Matches the documents that the guard refuses.
    pub(crate) failing: Node,
    /// What its error says.
    pub(super) message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GuardKind {
    /// The caller asked for it, by `dec`. It needs a stored document.
    Asked,
    /// A parent must be there, in a variant that has the field, so it needs a stored document.
    Parent,
    /// A number must stay within its type. It needs no stored document.
    Range,
    /// The document itself must be of a certain variant. An upsert creates that variant.
    Variant,
    /// `set` must not overwrite an enum with the variant that it has, if that has protected fields.
    /// It does not apply to a new document.
    Protected,
}

impl GuardKind {
    pub(crate) fn needs_stored(self) -> bool {
        matches!(self, Self::Asked | Self::Parent)
    }
}

/// A guard in a pipeline fails by causing a server error that quotes its message. This marks the
/// start and the end of the message there.
const MARK: &str = "|atomdoc|";

impl Guard {
    fn new(kind: GuardKind, way: Way<'_>, failing: Node) -> Self {
        let field = way.label();
        let message = match kind {
            GuardKind::Asked => format!("`{field}` holds less than the amount to subtract"),
            GuardKind::Range => {
                format!(
                    "the result would not fit the type of `{field}`; give the field a wider one"
                )
            }
            _ => format!(
                "`{field}` is `None` or not there, so nothing can be written in it; set it whole"
            ),
        };
        Self { kind, failing, message }
    }

    pub(crate) fn condition(self) -> Node {
        self.failing.negated()
    }

    /// Whether a document with nothing but defaults may fail it.
    pub(crate) fn may_refuse_new(&self, exact: Exact<'_>) -> bool {
        exact.verdict(&self.failing, Some((&RawDocumentBuf::new()).into())) != Some(false)
    }

    pub(crate) fn error(&self) -> Error {
        Error::new(ErrorKind::PreconditionFailed, self.message.clone())
    }

    /// An expression that is zero if the guard holds. Otherwise it fails the operation, with an
    /// error that [`explain`](Self::explain) recognises.
    pub(super) fn term(&self) -> Term {
        Self::refusal(self.failing.term_about(ROOT), &self.message)
    }

    /// As [`term`](Self::term), for any condition and message.
    pub(super) fn refusal(fails: Term, message: &str) -> Term {
        Term::word(0).checked(fails, &[MARK, message, MARK].concat(), "$toInt")
    }

    /// Gives the guard's own error, if this is the server's for a pipeline that a guard stopped.
    pub(crate) fn explain(error: Error) -> Error {
        match error.message().split(MARK).nth(1).filter(|_| error.code().is_some()) {
            Some(message) => Error::new(ErrorKind::PreconditionFailed, message),
            None => error,
        }
    }
}

impl Edits {
    /// The guards of this update. Call [`lower`](Self::lower) first.
    pub(crate) fn guards(&self, exact: Exact<'_>) -> Vec<Guard> {
        let (mut guards, has_raw) = (self.variant_guards(exact), self.has_raw());
        for edit in &self.list {
            let way = edit.route.way();
            let mut add = |kind, way: Way<'_>, failing| guards.push(Guard::new(kind, way, failing));
            for (at, (parent, step)) in way.parents().enumerate() {
                let is_entry =
                    matches!((parent.steps.last(), step), (Some(Step::Key(_)), Step::Field(..)));
                let makes_half = !step.enters_array()
                    && step.variants().is_none()
                    && (parent.shape().is_optional() || is_entry);
                if let Step::At(_) = step {
                    let element = way.up_to(at + 1);
                    add(
                        GuardKind::Parent,
                        element,
                        exact.about(element, Node::test("", "$exists", false)),
                    );
                } else if makes_half && !edit.operator.removes() {
                    add(GuardKind::Parent, parent, exact.about(parent, exact.nothing(parent)));
                }
            }
            if has_raw && edit.needs_stored_form() {
                add(GuardKind::Parent, way, edit.unstored(exact));
            }
            if let Operator::Withdraw { amount, .. } = &edit.operator {
                // A missing map entry counts as zero, so only zero can be subtracted from it.
                let too_little = match raw::is_zero(amount) {
                    true => Node::test("", "$lt", amount.clone()),
                    false => Node::test("", "$gte", amount.clone()).negated(),
                };
                add(GuardKind::Asked, way, exact.about(way, too_little));
            }
            // Only a path into a newtype leads to a number that is `None`.
            if matches!(edit.operator, Operator::Add(_) | Operator::Multiply(_))
                && way.shape().is_optional()
                && way.field().is_some_and(|field| field.role == FieldRole::Set)
            {
                add(GuardKind::Parent, way, exact.about(way, exact.nothing(way)));
            }
            if way.shape().scalar() == Some(Scalar::ShortDecimal)
                && let Some(inexact) = inexact(&edit.operator)
            {
                add(GuardKind::Range, way, exact.about(way, inexact));
            }
            // MongoDB itself refuses to go past 64 bits.
            if let Some(Scalar::Whole(range)) = way.shape().scalar()
                && (range.least, range.greatest, range.has_zero) != (i64::MIN, i64::MAX, true)
                && let Some(leaving) = leaving(range, &edit.operator)
            {
                add(GuardKind::Range, way, exact.about(way, leaving));
            }
        }
        guards
    }
}

impl Edit {
    /// Matches the documents in which a value that the operator needs is null or missing.
    fn unstored(&self, exact: Exact<'_>) -> Node {
        let way = self.route.way();
        let builds_on = way.steps.len()
            - usize::from(matches!(self.operator, Operator::Set(_) | Operator::Clear(_)));
        let places = (1..=builds_on).map(|count| way.up_to(count));
        let doubtful = places.filter(|it| it.shape().is_optional() || it.default().is_some());
        Node::any(doubtful.map(|it| exact.about_stored(it, exact.nothing(it))))
    }
}

/// Matches a decimal whose result would be rounded, or would not read back.
fn inexact(operator: &Operator) -> Option<Node> {
    let (operator, operand) = match operator {
        Operator::Add(amount) | Operator::Withdraw { negated: amount, .. } => ("$add", amount),
        Operator::Multiply(factor) => ("$multiply", factor),
        _ => return None,
    };
    Some(Node::equal("", false).viewed(View::IsExact { operator, operand: operand.clone() }))
}

/// Matches a number that the operator would take out of the range. The ends of `i64` are left out,
/// because MongoDB checks those itself.
fn leaving(range: Range, operator: &Operator) -> Option<Node> {
    let whole = |it: &RawBson| raw::whole_number(it.as_raw_bson_ref()).map(i128::from);
    let (least, greatest) = (i128::from(range.least), i128::from(range.greatest));
    // `from` and `to` are the least and the greatest stored number whose result is in range.
    // `to_zero` is the one whose result is zero.
    let ([from, to], to_zero, ends) = match operator {
        Operator::Add(amount) | Operator::Withdraw { negated: amount, .. } => {
            let amount = whole(amount)?;
            // The guard of `dec` keeps the number from going below zero.
            let is_floored = matches!(operator, Operator::Withdraw { .. }) && least <= 0;
            (
                [if is_floored { least } else { least - amount }, greatest - amount],
                -amount,
                [least, greatest],
            )
        }
        Operator::Multiply(factor) => {
            let factor = whole(factor).filter(|factor| *factor != 0)?;
            let ends = if factor > 0 { [least, greatest] } else { [greatest, least] };
            let [low, high] = ends.map(|end| end * factor.signum());
            ([-(-low).div_euclid(factor.abs()), high.div_euclid(factor.abs())], 0, ends)
        }
        _ => return None,
    };
    let is_ours = |end: i128| end != i64::MIN.into() && end != i64::MAX.into();
    let test = |operator, bound: i128| {
        Node::test("", operator, bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    };
    let tests = [
        (from > least && is_ours(ends[0])).then(|| test("$lt", from)),
        (to < greatest && is_ours(ends[1])).then(|| test("$gt", to)),
        (!range.has_zero && (least..=greatest).contains(&to_zero) && to_zero != 0)
            .then(|| test("$eq", to_zero)),
        // A missing entry starts from zero.
        (!range.has_zero && to_zero == 0).then(|| Node::equal("", RawBson::Null)),
    ];
    tests.into_iter().flatten().reduce(Node::or)
}

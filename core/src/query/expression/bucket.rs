//! Puts a value into one of several ranges.

use std::sync::Arc;

use bson::RawBson;

use super::{Encoder, Expr, Term, Value, rules::optional};
use crate::{error::Error, query::filter::past_rounding, value::Notes};

pub(super) fn bucket<D, V: 'static, B: PartialOrd + Clone + 'static, F, O>(
    Expr { value, encode, .. }: Expr<D, V, F, O>,
    boundaries: Vec<B>,
    widen: fn(B) -> V,
) -> Expr<D, Option<B>, F, O> {
    let encode: Encoder<B> = Arc::new(move |it, notes| encode(&widen(it.clone()), notes));
    let shape = value.shape;
    // NaN and `None` are in no order, even by themselves.
    let is_value = |it: &B| {
        it.partial_cmp(it).is_some() && !matches!(encode(it, &Notes::default()), Ok(RawBson::Null))
    };
    let term = if boundaries.first().is_some_and(is_value) && boundaries.is_sorted_by(B::lt) {
        value.ordered().bind("value", |value| {
            let cases = boundaries.iter().rev().map(|it| case(value.clone(), it, &encode));
            Term::switch(cases, Term::NULL)
        })
    } else {
        Term::new(Err(Error::invalid(
            "`bucket` needs one or more boundaries, each greater than the one before it, and none \
             of them NaN or `None`",
        )))
    };
    Expr::new(Value { nullable: true, shape, ..term.into() }, optional(encode))
}

/// Null and NaN order before every boundary, so they meet no case.
fn case<B>(value: Term, boundary: &B, encode: &Encoder<B>) -> (Term, Term) {
    let notes = Notes::default();
    let boundary = Term::literal(encode(boundary, &notes));
    let reaches = if notes.is_rounded.get() { past_rounding("$gte") } else { "$gte" };
    (Term::call(reaches, [value, boundary.clone()]), boundary)
}

//! Checks that a result fits a `rust_decimal::Decimal`, which has 96 bits and at most 28 decimal
//! places. MongoDB's decimals have 34 digits, and it rounds them silently.

use std::sync::LazyLock;

use bson::RawBson;

use super::{THIS, Term};
use crate::value::raw;

/// The greatest such decimal with no places, with one, and so on.
static GREATEST: LazyLock<RawBson> = LazyLock::new(|| {
    raw::array((0..=28).map(|places| raw::decimal(&format!("{}E-{places}", (1_u128 << 96) - 1))))
});

/// Whether the sum or the product of two numbers is such a decimal, and no sum has been rounded.
pub(super) fn is_short_decimal(operator: &str, a: Term, b: Term) -> Term {
    let equal = |a, b| Term::call("$eq", [a, b]);
    let result = Term::call(operator, [a.clone(), b.clone()]);
    result.bind("result", |result| {
        let limits = result.clone().apply("$abs").bind("size", |size| {
            Term::literal(Ok(GREATEST.clone())).filter(Term::call("$lte", [size, Term::word(THIS)]))
        });
        let fits = Term::call("$subtract", [limits.apply("$size"), Term::word(1)]).bind(
            "places",
            |places| {
                let cut = Term::call("$trunc", [result.clone(), places.clone()]);
                Term::call(
                    "$and",
                    [Term::call("$gte", [places, Term::word(0)]), equal(cut, result.clone())],
                )
            },
        );
        let without = |part: &Term| Term::call("$subtract", [result.clone(), part.clone()]);
        let adds_up = [equal(without(&a), b.clone()), equal(without(&b), a.clone())];
        Term::call(
            "$and",
            [fits].into_iter().chain(adds_up.into_iter().filter(|_| operator == "$add")),
        )
    })
}

impl Term {
    /// Whether this sum of numbers that are not negative fills all 34 digits. If it does not, no
    /// sum of those numbers, with whatever signs, has been rounded.
    pub(crate) fn may_be_rounded(self) -> Self {
        let digits = self.apply("$toString").apply("$strLenBytes");
        Self::call("$gt", [digits, Self::word(34)])
    }
}

//! The checks that run before an operator. An operand that was left out passes them all.

use std::ops::RangeBounds;

use crate::{
    expression::{
        Evaluated,
        call::{Args, Outcome},
    },
    values::Value,
};

/// `Err` ends the operator early, with either a value or an error.
pub(super) type Check = Result<(), Outcome<'static>>;

/// What an operand must be, in words and as a test. A missing one is tested as undefined.
pub(super) type Need = (&'static str, fn(Value<'_>) -> bool);

#[derive(Clone, Copy)]
pub(super) struct Operands<'a>(pub Args<'a>);

impl<'a> Operands<'a> {
    pub fn at(self, positions: impl RangeBounds<usize>) -> impl Iterator<Item = &'a Evaluated<'a>> {
        let is_wanted = move |at: &usize| positions.contains(at) && self.0.has(*at);
        (0..self.0.known.len()).filter(is_wanted).map(move |at| &self.0.known[at])
    }

    pub fn is(self, at: usize, (_, test): Need) -> bool {
        self.at(at..=at).all(|operand| test(operand.comparable()))
    }

    /// Gives null if any of these operands is null or missing.
    pub fn null(self, positions: impl RangeBounds<usize>) -> Check {
        gives(self.at(positions).any(|operand| operand.present().is_none()), Evaluated::NULL)
    }

    /// Makes the result missing if the operand is.
    pub fn missing(self, at: usize) -> Check {
        gives(self.at(at..=at).any(|operand| operand.get().is_none()), Evaluated::Missing)
    }

    pub fn need(self, at: usize, need: Need, code: i32) -> Check {
        self.refuse(!self.is(at, need), need.0, code)
    }

    pub fn need_all(self, need: Need, code: i32) -> Check {
        (0..self.0.count()).try_for_each(|at| self.need(at, need, code))
    }

    pub fn refuse(self, applies: bool, needed: &str, code: i32) -> Check {
        if applies { Err(Err(self.0.needs(code, needed))) } else { Ok(()) }
    }
}

pub(super) fn gives(applies: bool, result: Evaluated<'static>) -> Check {
    if applies { Err(Ok(result)) } else { Ok(()) }
}

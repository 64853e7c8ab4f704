//! MongoDB's second engine, which runs most groups.
//!
//! It computes what the classic one does, but gets there differently: it evaluates every operand,
//! checks them in an order of its own, and fails with codes of its own. `rules` lists that for each
//! operator, and the classic operator then does the work.

mod operands;
mod rules;

use std::{collections::HashMap, sync::LazyLock};

use atomdoc_core::Result;
use smallvec::SmallVec;

use self::operands::{Check, Operands};
use super::{
    Evaluated,
    call::{Args, Outcome},
};

/// Which of its engines a server would run an expression on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    Classic,
    SlotBased,
}

impl Engine {
    /// Whether this expression operator keeps a whole query on the classic engine.
    pub fn is_only_classic(operator: &str) -> bool {
        rules::ONLY_CLASSIC.split(' ').any(|name| name == operator)
    }
}

/// How some operators depart from their classic forms.
pub(super) struct Rule {
    names: &'static str,
    /// How many operands are evaluated beforehand. The others wait until they are needed.
    eager: usize,
    check: fn(Operands<'_>) -> Check,
    /// Whether it combines two operands at a time, from the left.
    is_pairwise: bool,
    /// Classic error codes, each with its replacement.
    codes: &'static [(i32, i32)],
}

impl Rule {
    const fn new(names: &'static str, codes: &'static [(i32, i32)]) -> Self {
        Self { names, eager: usize::MAX, check: |_| Ok(()), is_pairwise: false, codes }
    }

    const fn checking(self, check: fn(Operands<'_>) -> Check) -> Self {
        Self { check, ..self }
    }

    const fn eager(self, eager: usize) -> Self {
        Self { eager, ..self }
    }

    const fn pairwise(self) -> Self {
        Self { is_pairwise: true, ..self }
    }

    pub fn of(operator: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Rule>> = LazyLock::new(|| {
            let named = |rule: &'static Rule| rule.names.split(' ').map(move |name| (name, rule));
            rules::RULES.iter().flat_map(named).collect()
        });
        BY_NAME.get(operator).copied()
    }

    pub fn evaluate<'a>(&self, args: Args<'a>) -> Outcome<'a> {
        let known = args.each().take(self.eager).collect::<Result<SmallVec<[_; 3]>>>()?;
        let args = args.knowing(&known);
        if let Err(verdict) = (self.check)(Operands(args)) {
            return verdict;
        }
        let result = match known.split_first().filter(|_| self.is_pairwise) {
            Some((first, rest)) => rest.iter().try_fold(first.clone(), |so_far, next| {
                let pair = [so_far, next.clone()];
                (args.call.operator.evaluate)(args.only(&pair)).map(Evaluated::detach)
            }),
            None => (args.call.operator.evaluate)(args),
        };
        result.map(Evaluated::detach).map_err(|error| {
            match self.codes.iter().find(|(classic, _)| error.code() == Some(*classic)) {
                Some((_, own)) => error.with_code(*own),
                None => error,
            }
        })
    }
}

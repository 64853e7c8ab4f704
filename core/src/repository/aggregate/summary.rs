//! How one field is computed from the rows of a group or a window.

use super::{at_least_one, output::Fields, sort::SortBy};
use crate::{
    check::Path,
    error::{Error, Result},
    query::{AsNumber, Field, Number, Order, THIS, Term, Value, Width},
};

/// One accumulator, such as a `$sum`, and the name that its result gets.
pub(super) struct Accumulator {
    pub(super) name: String,
    pub(super) operator: Operator,
    pub(super) input: Term,
}

pub(super) enum Operator {
    Plain(&'static str),
    Percentile(f64),
    Top(u64, Order),
}

impl Accumulator {
    /// The operator's name and its operand.
    pub(super) fn call(&self, input: Term) -> (&'static str, Term) {
        match &self.operator {
            Operator::Plain(name) => (name, input),
            Operator::Percentile(share) => {
                let (shares, method) =
                    (Term::list([Term::word(*share)]), Term::word("approximate"));
                ("$percentile", Term::object([("input", input), ("p", shares), ("method", method)]))
            }
            Operator::Top(count, order) => {
                let count = Term::new(at_least_one("top", *count).map(Into::into));
                let order = self.sort_by(order).directions;
                ("$topN", Term::object([("n", count), ("sortBy", order), ("output", input)]))
            }
        }
    }

    pub(super) fn of(&self, input: Term) -> Term {
        let (operator, operand) = self.call(input);
        operand.apply(operator)
    }

    /// The keys that it needs beside each row.
    pub(super) fn sort_keys(&self) -> Fields {
        match &self.operator {
            Operator::Top(_, order) => self.sort_by(order).keys,
            _ => Fields::new(),
        }
    }

    fn sort_by(&self, order: &Order) -> SortBy {
        SortBy::new(order, &format!("sort_{}_", self.name))
    }
}

/// A field of the result: the accumulators that it needs, and how its value is computed from them.
pub(super) struct Summary {
    pub(super) field: String,
    pub(super) accumulators: Vec<Accumulator>,
    pub(super) value: Term,
}

impl Summary {
    pub(super) fn new(field: String, operator: Operator, input: Term) -> Self {
        // The prefix keeps a field that is stored as `_id` apart from the group's key.
        let name = format!("all_{field}");
        let value = match operator {
            Operator::Percentile(_) => Term::path(&name).apply("$first"),
            _ => Term::path(&name),
        };
        Self { field, value, accumulators: vec![Accumulator { name, operator, input }] }
    }

    fn map(self, finish: impl FnOnce(Term) -> Term) -> Self {
        Self { value: finish(self.value), ..self }
    }

    pub(super) fn failing(self, error: Error) -> Self {
        self.map(|_| Term::new(Err(error)))
    }

    fn fit<N: Number>(self) -> Self {
        match Width::of::<N>() {
            Ok(width) => self.map(|number| width.fit(number)),
            Err(error) => self.failing(error),
        }
    }

    /// A count or a rank. The library makes the inputs, so only the result's range needs a check.
    pub(super) fn count<R, V: Number, M: Path>(
        field: Field<R, V, M>,
        operator: &'static str,
        input: Term,
    ) -> Self {
        Self::new(field.to_string(), Operator::Plain(operator), input).fit::<V>()
    }

    pub(super) fn count_distinct<R, V: Number, M: Path>(field: Field<R, V, M>, of: Value) -> Self {
        // A null that is no `None` is an empty id.
        let counts_null = of.is_id() && !of.nullable;
        Self::new(field.to_string(), Operator::Plain("$addToSet"), of.key())
            .map(|all| if counts_null { all } else { all.filter(Term::word(THIS).is_present()) })
            .map(|all| all.apply("$size"))
            .fit::<V>()
    }

    pub(super) fn pick<R, V, M: Path>(
        field: Field<R, V, M>,
        operator: &'static str,
        value: Value,
    ) -> Self {
        let of = |input| Self::new(field.to_string(), Operator::Plain(operator), input);
        match operator {
            // An empty id is stored as null, which `$min` passes over unless it is in a list.
            "$min" if value.is_id() && !value.nullable => {
                let listed = value.ordered().bind("id", |id| Term::list([id]));
                return of(listed).map(|it| it.apply("$first"));
            }
            "$min" if value.is_float() => {}
            "$min" | "$max" => return of(value.ordered()),
            _ => return of(value.stored()),
        }
        // To MongoDB, NaN is the least number. Rust's `min` passes over it.
        let least =
            of(value.stored().bind("number", |it| it.is_above_nan().choose(it, Term::NULL)));
        match field.route().way().shape().is_optional() {
            true => least,
            false => least.map(|it| it.or(Term::word(f64::NAN))),
        }
    }

    pub(super) fn sum<R, V, M>(field: Field<R, V, M>, number: Value) -> Self
    where
        M: Path<Form: AsNumber<V, M, Number: Number>>,
    {
        let width = Width::new("", field.route().way().shape())
            .map_or_else(Width::of::<<M::Form as AsNumber<V, M>>::Number>, Ok);
        Self::of_numbers(field.to_string(), Operator::Plain("$sum"), number, width)
    }

    pub(super) fn avg<Mean: Number>(field: String, number: Value) -> Self {
        Self::of_numbers(field, Operator::Plain("$avg"), number, Width::of::<Mean>())
    }

    pub(super) fn percentile(field: String, share: f64, number: Value) -> Self {
        let width = match share {
            0.0..=1.0 => Width::of::<f64>(),
            _ => Err(Error::invalid(format!(
                "the percentile for `{field}` is {share}, but must be from 0 to 1, such as 0.95"
            ))),
        };
        // MongoDB leaves out NaN, and gives null if that is all there is.
        let rest = if number.nullable { Term::NULL } else { Term::word(f64::NAN) };
        Self::of_numbers(field, Operator::Percentile(share), number, width).map(|it| it.or(rest))
    }

    /// A sum, an average or a percentile. MongoDB silently skips values that are not numbers, and
    /// silently rounds. This adds checks that fail the call instead.
    fn of_numbers(field: String, operator: Operator, number: Value, width: Result<Width>) -> Self {
        let width = match width {
            Ok(width) => width.named(format!("`{field}`")),
            Err(error) => return Self::new(field, operator, number.term).failing(error),
        };
        let input = number.term.clone();
        let input = if width.is_decimal() { width.carry(input) } else { input };
        let mut summary = Self::new(field, operator, input.clone())
            .map(|result| width.fit(width.unless_rounded(result)));
        if width.is_short_decimal() {
            let size = summary.gather("size", "$sum", input.apply("$abs"));
            summary = summary
                .map(|it| it.checked(size.may_be_rounded(), &width.complaint(), "$toDecimal"));
        }
        if number.is_computed() {
            return summary;
        }
        // Every type but null sorts after the numbers, so `$max` finds any value that is not a
        // number.
        let stored = if number.nullable { number.term } else { number.term.or(Term::word("")) };
        let greatest = summary.gather("max", "$max", stored);
        let has_other = Term::call("$not", [greatest.or(Term::word(0)).has_type("number")]);
        let complaint = format!("a value for `{}` is missing or is no number", summary.field);
        let fails = Term::word(0).checked(has_other, &complaint, "$toInt");
        summary.map(|result| fails.choose(Term::NULL, result))
    }

    /// Gathers something more, to check the result with.
    fn gather(&mut self, prefix: &str, operator: &'static str, input: Term) -> Term {
        let name = format!("{prefix}_{}", self.field);
        let gathered = Term::path(&name);
        self.accumulators
            .insert(0, Accumulator { name, operator: Operator::Plain(operator), input });
        gathered
    }
}

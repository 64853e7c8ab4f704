//! Stages that make rows of the user's own struct, one field at a time.

use std::marker::PhantomData;

use super::{
    Aggregate,
    rules::{AllGiven, AveragesInto, SumsInto, Vacant, With},
};
use crate::{
    check::{Empty, List, Natural, Orders, Path, Plain, SameDocument, Written},
    error::Result,
    model::EmbeddedStruct,
    query::{Alike, AsNumber, Expression, Field, Fills, Number, NumberOf, Term, Value, Width},
    value::raw,
};

impl<T> Aggregate<T> {
    /// Makes one row of `R` for each group of rows. With no rows there is no group.
    #[doc(alias = "$group")]
    pub fn group<E, R, W>(self, group: Group<E, R, W>) -> Aggregate<R>
    where
        E: SameDocument<T>,
        R: EmbeddedStruct<Fields: AllGiven<W>>,
    {
        let key = if group.keys.is_empty() { Term::NULL } else { Term::object(group.keys) };
        let parts = [("_id".to_owned(), key)].into_iter().chain(group.accumulators);
        self.reshape([Term::object(parts).under("$group"), row(group.fields)])
    }

    /// Makes one row of `R` from each row.
    #[doc(alias = "$project")]
    pub fn project<E, R, W>(self, project: Project<E, R, W>) -> Aggregate<R>
    where
        E: SameDocument<T>,
        R: EmbeddedStruct<Fields: AllGiven<W>>,
    {
        self.reshape([row(project.fields)])
    }
}

/// Terms by name.
type Fields = Vec<(String, Term)>;

fn row(fields: Fields) -> Result<bson::RawDocumentBuf> {
    fields.iter().try_for_each(|(name, _)| raw::check_name(name))?;
    Term::object(fields).under("$replaceWith")
}

/// How [`Aggregate::project`] makes an `R`, which derives `Embedded`, from a `T`.
///
/// `W` records the fields so far, so that the compiler can refuse one given twice or left out.
#[must_use]
pub struct Project<T, R, W = Empty> {
    fields: Fields,
    types: PhantomData<fn(T, R, W)>,
}

impl<T, R> Project<T, R> {
    /// Starts with no field.
    #[expect(clippy::new_without_default, reason = "it is of no use until fields are chained")]
    pub fn new() -> Self {
        Self { fields: Vec::new(), types: PhantomData }
    }
}

impl<T, R, W: Written> Project<T, R, W> {
    /// Gives a field of the row the value of a field or an expression.
    pub fn set<V, M: Vacant<W>>(
        mut self,
        field: Field<R, V, M>,
        value: impl Fills<T, V, M>,
    ) -> Project<T, R, With<W, M>> {
        self.fields.push((field.to_string(), value.expr().value.stored()));
        Project { fields: self.fields, types: PhantomData }
    }
}

/// How [`Aggregate::group`] makes an `R`, which derives `Embedded`, from a group of `T`s. Each
/// method takes a field of `R` and then its input. Without [`by`](Self::by), all rows are one
/// group.
///
/// `W` records the fields so far, so that the compiler can refuse one given twice or left out.
#[must_use]
pub struct Group<T, R, W = Empty> {
    keys: Fields,
    accumulators: Fields,
    fields: Fields,
    types: PhantomData<fn(T, R, W)>,
}

impl<T, R> Group<T, R> {
    /// Starts with no field.
    #[expect(clippy::new_without_default, reason = "it is of no use until fields are chained")]
    pub fn new() -> Self {
        Self { keys: Vec::new(), accumulators: Vec::new(), fields: Vec::new(), types: PhantomData }
    }
}

impl<T, R, W: Written> Group<T, R, W> {
    fn recast<Next>(self) -> Group<T, R, Next> {
        let Self { keys, accumulators, fields, .. } = self;
        Group { keys, accumulators, fields, types: PhantomData }
    }

    fn accumulate<V, M: Path, Next>(
        mut self,
        field: Field<R, V, M>,
        accumulator: Term,
        finish: impl FnOnce(Term) -> Term,
    ) -> Group<T, R, Next> {
        // The prefix keeps a field that is stored as `_id` apart from the group's key.
        let name = format!("all_{field}");
        let value = finish(Term::path(&name));
        self.accumulators.push((name, accumulator));
        self.fields.push((field.to_string(), value));
        self.recast()
    }

    fn pick<V, M: Path, Next>(
        self,
        field: Field<R, V, M>,
        operator: &str,
        value: Value,
    ) -> Group<T, R, Next> {
        // To MongoDB, NaN is the least number. Rust's `min` passes over it.
        if operator == "$min" && value.is_float() {
            let (nan, is_optional) =
                (Term::word(f64::NAN), field.route().way().shape().is_optional());
            let number =
                value.stored().bind("number", |it| it.is_above_nan().choose(it, Term::NULL));
            return self.accumulate(field, number.apply(operator), |it| {
                if is_optional { it } else { it.or(nan) }
            });
        }
        self.accumulate(field, value.stored().apply(operator), |one| one)
    }

    /// A sum or an average. MongoDB's own leaves out what is no number, and rounds without saying
    /// so.
    fn summarize<V, M: Path, Next>(
        mut self,
        field: Field<R, V, M>,
        operator: &str,
        number: Value,
        width: Result<Width>,
    ) -> Group<T, R, Next> {
        let width = match width {
            Ok(width) => width.named(format!("`{field}`")),
            Err(error) => return self.accumulate(field, Term::new(Err(error)), |sum| sum),
        };
        // Every type but null orders after the numbers.
        let greatest = (!number.is_computed()).then(|| format!("max_{field}"));
        let stored = if number.nullable {
            number.term.clone()
        } else {
            number.term.clone().or(Term::word(""))
        };
        self.accumulators.extend(greatest.clone().map(|name| (name, stored.apply("$max"))));
        let complaint = format!("a value for `{field}` is missing or is no number");
        let input = if width.is_decimal() { width.carry(number.term) } else { number.term };
        let size = width.is_short_decimal().then(|| format!("size_{field}"));
        self.accumulators
            .extend(size.clone().map(|name| (name, input.clone().apply("$abs").apply("$sum"))));
        self.accumulate(field, input.apply(operator), |result| {
            let mut result = width.fit(width.unless_rounded(result));
            if let Some(size) = size {
                result = result.checked(
                    Term::path(&size).may_be_rounded(),
                    &width.complaint(),
                    "$toDecimal",
                );
            }
            let Some(greatest) = greatest.map(|name| Term::path(&name)) else { return result };
            let has_other = Term::call("$not", [greatest.or(Term::word(0)).has_type("number")]);
            Term::word(0).checked(has_other, &complaint, "$toInt").choose(Term::NULL, result)
        })
    }

    /// Groups by a value, which goes into this field. A further `by` splits the groups again.
    pub fn by<V, M: Vacant<W>>(
        mut self,
        field: Field<R, V, M>,
        key: impl Fills<T, V, M>,
    ) -> Group<T, R, With<W, M>> {
        // The keys come first in the row, where they break the ties of a later sort.
        let value = Term::path(&format!("_id.{field}"));
        self.fields.insert(self.keys.len(), (field.to_string(), value));
        self.keys.push((
            field.to_string(),
            key.expr().value.stored().canonical(field.route().way().shape()),
        ));
        self.recast()
    }

    /// Counts the rows.
    #[doc(alias = "$count")]
    pub fn count<V: Number, M>(self, field: Field<R, V, M>) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
    {
        self.accumulate(field, Term::word(1).apply("$sum"), fit::<V>)
    }

    /// Adds numbers up, leaving out `None`. The field may be wider than they are, and a sum that it
    /// cannot hold fails the call.
    #[doc(alias = "$sum")]
    pub fn sum<V, M, E>(self, field: Field<R, V, M>, number: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W, Form: AsNumber<V, M, Number: Number>>,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name>,
        NumberOf<E>: SumsInto<<M::Form as AsNumber<V, M>>::Number, M>,
    {
        let width = Width::new("", field.route().way().shape())
            .map_or_else(Width::of::<<M::Form as AsNumber<V, M>>::Number>, Ok);
        self.summarize(field, "$sum", number.expr().value, width)
    }

    /// Averages numbers, leaving out `None`. If all are `None`, so is the average.
    #[doc(alias = "$avg")]
    pub fn avg<V, M, E>(self, field: Field<R, V, M>, number: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: AveragesInto<V, M>>,
    {
        let width = Width::of::<<NumberOf<E> as AveragesInto<V, M>>::Mean>();
        self.summarize(field, "$avg", number.expr().value, width)
    }

    /// Collects the values, in the order of the rows. For whole rows, pass
    /// [`element()`](crate::element).
    #[doc(alias = "$push")]
    pub fn push<V, M, E>(self, field: Field<R, V, M>, value: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        V: List<M, Item = E::Value>,
        (E::Form, E::Order): Alike<(Natural, ()), E::Name>,
    {
        self.accumulate(field, value.expr().value.stored().apply("$push"), |all| all)
    }
}

/// Declares accumulators that pick one of the group's values.
macro_rules! picks {
    ($($(#[$doc:meta])* $name:ident $operator:literal $(where $order:ident)?;)*) => {
        impl<T, R, W: Written> Group<T, R, W> {$(
            $(#[$doc])*
            #[doc(alias = $operator)]
            pub fn $name<V, M, E>(self, field: Field<R, V, M>, value: E) -> Group<T, R, With<W, M>>
            where
                M: Vacant<W>,
                E: Fills<T, V, M>,
                $(E::Order: $order<E::Value, E::Name>)?
            {
                self.pick(field, $operator, value.expr().value)
            }
        )*}
    };
}

picks! {
    /// Takes the least value, leaving out `None` unless all are.
    min "$min" where Orders;
    /// Takes the greatest value, leaving out `None` unless all are.
    max "$max" where Orders;
    /// Takes the value of the group's first row. Sort before grouping to say which that is.
    first "$first";
    /// Takes the value of the group's last row. Sort before grouping to say which that is.
    last "$last";
}

fn fit<N: Number>(number: Term) -> Term {
    Width::of::<N>().map_or_else(|error| Term::new(Err(error)), |width| width.fit(number))
}

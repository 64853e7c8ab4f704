//! What a group of rows can be summed up into.

use std::marker::PhantomData;

use super::{
    output::Fields,
    rules::{AveragesInto, MeanOf, PercentileInto, SumsInto, Vacant, With},
    summary::{Accumulator, Operator, Summary},
};
use crate::{
    check::{Empty, List, Natural, Orders, Plain, SameDocument, Written},
    query::{Alike, AsNumber, Expression, Field, Fills, IntoSort, Number, NumberOf, Term},
};

/// How [`group`](super::Aggregate::group) makes an `R`, which derives `Embedded`, from a group of `T`s. Each
/// method takes a field of `R` and then its input. Without [`by`](Self::by), all rows are one
/// group.
///
/// `W` records the fields so far, so that the compiler can refuse one given twice or left out.
#[must_use]
pub struct Group<T, R, W = Empty> {
    pub(super) keys: Fields,
    pub(super) accumulators: Vec<Accumulator>,
    pub(super) fields: Fields,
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

    fn with<Next>(mut self, summary: Summary) -> Group<T, R, Next> {
        self.accumulators.extend(summary.accumulators);
        self.fields.push((summary.field, summary.value));
        self.recast()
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
        self.with(Summary::count(field, "$sum", Term::word(1)))
    }

    /// Counts the different values, leaving out `None`. Values that decode alike are one.
    #[doc(alias = "$addToSet")]
    pub fn count_distinct<V: Number, M, E>(
        self,
        field: Field<R, V, M>,
        value: E,
    ) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
    {
        self.with(Summary::count_distinct(field, value.expr().value))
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
        self.with(Summary::sum(field, number.expr().value))
    }

    /// Averages numbers, leaving out `None`. If all are `None`, so is the average.
    #[doc(alias = "$avg")]
    pub fn avg<V, M, E>(self, field: Field<R, V, M>, number: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: AveragesInto<V, M>>,
    {
        self.with(Summary::avg::<MeanOf<E, V, M>>(field.to_string(), number.expr().value))
    }

    /// Estimates the number that a share of the numbers is at or below, such as `0.95` for the 95th
    /// percentile, leaving out `None`. MongoDB's method is approximate.
    #[doc(alias = "$percentile")]
    pub fn percentile<V, M, E>(
        self,
        field: Field<R, V, M>,
        share: f64,
        number: E,
    ) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: PercentileInto<V, M>>,
    {
        self.with(Summary::percentile(field.to_string(), share, number.expr().value))
    }

    /// The approximate [`percentile`](Self::percentile) at `0.5`. Of two middle numbers it takes
    /// the lower one, not their average.
    #[doc(alias = "$median")]
    pub fn median<V, M, E>(self, field: Field<R, V, M>, number: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: PercentileInto<V, M>>,
    {
        self.percentile(field, 0.5, number)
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
        self.with(Summary::new(
            field.to_string(),
            Operator::Plain("$push"),
            value.expr().value.stored(),
        ))
    }

    /// Collects the values of the first `count` rows in an order. Ties are settled as in
    /// [`sort`](super::Aggregate::sort).
    #[doc(alias = "$topN", alias = "$bottomN")]
    pub fn top<V, M, E>(
        self,
        field: Field<R, V, M>,
        count: u64,
        sort: impl IntoSort<T>,
        value: E,
    ) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        V: List<M, Item = E::Value>,
        (E::Form, E::Order): Alike<(Natural, ()), E::Name>,
    {
        let operator = Operator::Top(count, sort.into_sort().order);
        self.with(Summary::new(field.to_string(), operator, value.expr().value.stored()))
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
                self.with(Summary::pick(field, $operator, value.expr().value))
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

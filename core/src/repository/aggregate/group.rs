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

/// Says how [`group`](super::Aggregate::group) makes one `R` from a group of `T`s. `R` is a struct
/// of yours that derives `Embedded`.
///
/// Each method takes a field of `R`, and then what to fill it from. Without [`by`](Self::by), all
/// the rows are one group. The examples fill the structs `Stat`, `Average` and `Amounts` of
/// [`sample`](crate::sample).
///
/// `W` lists the fields that are filled so far, so that the compiler can refuse one that is filled
/// twice or left out.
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
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada and Cy live in London, and Bo lives in Paris.
    /// let group = Group::new().by(Stat::NAME, User::ADDRESS.dot(Address::CITY)).count(Stat::VALUE);
    /// let cities = users.aggregate(Filter::all()).group(group).sort(Stat::NAME.asc()).await?;
    /// assert_eq!((&*cities[0].name, cities[0].value), ("London", 2));
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// let rows = orders.aggregate(Filter::all()).group(Group::new().count(Stat::VALUE)).await?;
    /// assert_eq!(rows[0].value, 3);
    /// # });
    /// ```
    #[doc(alias = "$count")]
    pub fn count<V: Number, M>(self, field: Field<R, V, M>) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
    {
        self.with(Summary::count(field, "$sum", Term::word(1)))
    }

    /// Counts the different values, leaving out `None`. Values that are equal in Rust count once,
    /// however they are stored.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Ada has two orders, and Bo has one.
    /// let buyers = Group::new().count_distinct(Stat::VALUE, Order::USER);
    /// assert_eq!(orders.aggregate(Filter::all()).group(buyers).await?[0].value, 2);
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let revenue = Group::new().sum(Stat::VALUE, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(revenue).await?[0].value, 90);
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let average = Group::new().avg(Average::VALUE, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(average).await?[0].value, 30.0);
    /// # });
    /// ```
    #[doc(alias = "$avg")]
    pub fn avg<V, M, E>(self, field: Field<R, V, M>, number: E) -> Group<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: AveragesInto<V, M>>,
    {
        self.with(Summary::avg::<MeanOf<E, V, M>>(field.to_string(), number.expr().value))
    }

    /// Estimates a percentile of the numbers, leaving out `None`. `share` is from 0 to 1, so `0.95`
    /// is the 95th percentile. MongoDB's method is approximate.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let high = Group::new().percentile(Average::VALUE, 0.95, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(high).await?[0].value, 50.0);
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let median = Group::new().median(Average::VALUE, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(median).await?[0].value, 30.0);
    /// # });
    /// ```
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
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// let totals = Group::new().push(Amounts::VALUES, Order::TOTAL);
    /// let rows = orders.aggregate(Filter::all()).sort(Order::ID.asc()).group(totals).await?;
    /// assert_eq!(rows[0].values, [30, 10, 50]);
    /// # });
    /// ```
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

    /// Collects the values of the first `count` rows in an order. Rows that tie always come in the
    /// same order.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let largest = Group::new().top(Amounts::VALUES, 2, Order::TOTAL.desc(), Order::ID);
    /// assert_eq!(orders.aggregate(Filter::all()).group(largest).await?[0].values, [3, 1]);
    /// # });
    /// ```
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
    /// Takes the least value, leaving out `None`. If all are `None`, so is the result.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let least = Group::new().min(Stat::VALUE, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(least).await?[0].value, 10);
    /// # });
    /// ```
    min "$min" where Orders;

    /// Takes the greatest value, leaving out `None`. If all are `None`, so is the result.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let most = Group::new().max(Stat::VALUE, Order::TOTAL);
    /// assert_eq!(orders.aggregate(Filter::all()).group(most).await?[0].value, 50);
    /// # });
    /// ```
    max "$max" where Orders;

    /// Takes the value of the group's first row. Sort before grouping to say which that is.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let by_id = orders.aggregate(Filter::all()).sort(Order::ID.asc());
    /// assert_eq!(by_id.group(Group::new().first(Stat::VALUE, Order::TOTAL)).await?[0].value, 30);
    /// # });
    /// ```
    first "$first";

    /// Takes the value of the group's last row. Sort before grouping to say which that is.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let by_id = orders.aggregate(Filter::all()).sort(Order::ID.asc());
    /// assert_eq!(by_id.group(Group::new().last(Stat::VALUE, Order::TOTAL)).await?[0].value, 50);
    /// # });
    /// ```
    last "$last";
}

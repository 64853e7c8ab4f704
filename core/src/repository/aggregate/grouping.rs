//! The stages that make one row of each group.

use bson::RawDocumentBuf;

use super::{
    Aggregate, Group, at_least_one,
    output::{Fields, row},
    rules::{AllGiven, Reads},
    sort::beside_row,
    summary::{Accumulator, Operator},
};
use crate::{
    check::{Orders, SameDocument},
    error::{Error, Result},
    model::Row,
    query::{Expression, Term},
};

impl<T> Aggregate<T> {
    /// Makes one row of `R` for each group of rows. [`Group`] says how. If there are no rows, there
    /// is no group.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// #[derive(Serialize, Deserialize, Embedded)]
    /// struct City {
    ///     name: String,
    ///     oldest: i32,
    /// }
    ///
    /// let city = User::ADDRESS.dot(Address::CITY);
    /// let group = Group::new().by(City::NAME, city).max(City::OLDEST, User::AGE);
    /// let cities = users.aggregate(Filter::all()).group(group).sort(City::NAME.asc()).await?;
    /// assert_eq!((&*cities[0].name, cities[0].oldest), ("London", 52));
    /// # });
    /// ```
    #[doc(alias = "$group")]
    pub fn group<E, R, W>(self, group: Group<E, R, W>) -> Aggregate<R>
    where
        W: Reads<E, T>,
        R: Row<Fields: AllGiven<W>>,
    {
        let key = if group.keys.is_empty() { Term::NULL } else { Term::object(group.keys) };
        let (before, key, outputs) = prepare(key, &group.accumulators);
        let stage = Term::object([("_id".to_owned(), key)].into_iter().chain(outputs));
        self.reshape(before.into_iter().chain([stage.under("$group"), row(group.fields)]))
    }

    /// Splits the rows by a value into at most `count` groups of about the same size. It makes one
    /// row of `R` for each group, from the least values up. Equal values stay together.
    ///
    /// Use the group's `min` and `max` to learn each range. A group with `by`, `first`, `last` or
    /// `push` fails with `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let lowest = Group::new().min(Stat::VALUE, Order::TOTAL);
    /// let bands = orders.aggregate(Filter::all()).auto_buckets(2, Order::TOTAL, lowest).await?;
    /// assert_eq!((bands[0].value, bands[1].value), (10, 50));
    /// # });
    /// ```
    #[doc(alias = "$bucketAuto")]
    pub fn auto_buckets<K, E, R, W>(self, count: u64, by: K, group: Group<E, R, W>) -> Aggregate<R>
    where
        K: Expression<Document: SameDocument<T>>,
        K::Order: Orders<K::Value, K::Name>,
        W: Reads<E, T>,
        R: Row<Fields: AllGiven<W>>,
    {
        let needs_order =
            |it: &Accumulator| matches!(it.operator, Operator::Plain("$first" | "$last" | "$push"));
        if !group.keys.is_empty() || group.accumulators.iter().any(needs_order) {
            return self.reshape([Err(Error::invalid(
                "the group of `auto_buckets` cannot have `by`, `first`, `last` or `push`; `min`, \
                 `max` and `top` pick values there",
            ))]);
        }
        let (before, key, outputs) = prepare(by.expr().value.ordered(), &group.accumulators);
        let count = Term::new(at_least_one("auto_buckets", count).map(Into::into));
        let stage =
            Term::object([("groupBy", key), ("buckets", count), ("output", Term::object(outputs))]);
        self.reshape(before.into_iter().chain([stage.under("$bucketAuto"), row(group.fields)]))
    }
}

/// `top` needs its sort keys computed in an earlier stage. This gives that stage if there is one,
/// and the group's key and accumulators, rewritten to read its output.
fn prepare(
    key: Term,
    accumulators: &[Accumulator],
) -> (Option<Result<RawDocumentBuf>>, Term, Fields) {
    let each = |term: fn(&Accumulator) -> Term| -> Fields {
        accumulators.iter().map(|it| (it.name.clone(), term(it))).collect()
    };
    let sort_keys = Fields::from_iter(accumulators.iter().flat_map(Accumulator::sort_keys));
    if sort_keys.is_empty() {
        return (None, key, each(|it| it.of(it.input.clone())));
    }
    // The sort keys go beside the row. Inside it, they would show up when `top` collects whole
    // rows.
    let values = [vec![("key".to_owned(), key)], each(|it| it.input.clone()), sort_keys].concat();
    (Some(beside_row(values)), Term::path("key"), each(|it| it.of(Term::path(&it.name))))
}

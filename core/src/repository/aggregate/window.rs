//! Values that each row gets from the rows before it.

use std::marker::PhantomData;

use bson::RawDocumentBuf;

use super::{
    Aggregate, Joined, at_least_one,
    join::{LEFT, RIGHT},
    output::{Fields, record},
    rules::{AllGiven, AveragesInto, MeanOf, Reads, SumsInto, Vacant, With},
    sort::{SortBy, beside_row},
    summary::{Accumulator, Summary},
};
use crate::{
    check::{Empty, Plain, SameDocument, Written},
    error::Result,
    model::Row,
    query::{AsNumber, Expression, Field, IntoSort, Number, NumberOf, Term},
};

const PARTITION: &str = "partition";
/// A row's number in its partition, and the sort keys of the row before it.
const POSITION: &str = "position";
const PREVIOUS: &str = "previous";

impl<T> Aggregate<T> {
    /// Pairs each row with an `R` that is computed from the rows before it, such as a running total
    /// or a rank. [`Window`] says how. The rows come in the window's order, one partition after
    /// another.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// #[derive(Serialize, Deserialize, Embedded)]
    /// struct Trend {
    ///     so_far: i64,
    /// }
    ///
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let window = Window::sorted_by(Order::ID.asc()).running_sum(Trend::SO_FAR, Order::TOTAL);
    /// let rows = orders.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!((rows[1].left.id, rows[1].right.so_far), (2, 40));
    /// # });
    /// ```
    #[doc(alias = "$setWindowFields")]
    pub fn window<E, R, W>(self, window: Window<E, R, W>) -> Aggregate<Joined<T, R>>
    where
        W: Reads<E, T>,
        R: Row<Fields: AllGiven<W>>,
    {
        self.reshape(window.plan.stages())
    }
}

/// Says how [`Aggregate::window`] makes an `R` for each `T`. `R` is a struct of yours that derives
/// `Embedded`.
///
/// Each method takes a field of `R`, and then what to fill it from. The examples fill the structs
/// `Stat` and `Average` of [`sample`](crate::sample).
///
/// `W` lists the fields that are filled so far, so that the compiler can refuse one that is filled
/// twice or left out.
#[must_use]
pub struct Window<T, R, W = Empty> {
    plan: Plan,
    types: PhantomData<fn(T, R, W)>,
}

/// A [`Window`] without its types.
struct Plan {
    order: SortBy,
    partition: Fields,
    /// Each accumulator, and how many rows it covers. `None` means all the rows up to the current
    /// one.
    accumulators: Vec<(Accumulator, Option<i32>)>,
    /// The accumulators that read [`POSITION`] and [`PREVIOUS`] instead of the row.
    ranks: Vec<Accumulator>,
    fields: Fields,
}

impl<T, R> Window<T, R> {
    /// Starts a window with the order of its rows. Rows that tie always come in the same order.
    pub fn sorted_by(sort: impl IntoSort<T>) -> Self {
        let plan = Plan {
            order: SortBy::new(&sort.into_sort().order, "sort"),
            partition: Vec::new(),
            accumulators: Vec::new(),
            ranks: Vec::new(),
            fields: Vec::new(),
        };
        Self { plan, types: PhantomData }
    }
}

impl<T, R, W: Written> Window<T, R, W> {
    fn with<Next>(mut self, summary: Summary, rows: Option<i32>) -> Window<T, R, Next> {
        self.plan.accumulators.extend(summary.accumulators.into_iter().map(|it| (it, rows)));
        self.giving(summary.field, summary.value)
    }

    fn giving<Next>(mut self, field: String, value: Term) -> Window<T, R, Next> {
        self.plan.fields.push((field, value));
        Window { plan: self.plan, types: PhantomData }
    }

    fn moving<Next>(self, summary: Summary, rows: Result<i32>) -> Window<T, R, Next> {
        match rows {
            Ok(rows) => self.with(summary, Some(rows)),
            Err(error) => self.with(summary.failing(error), None),
        }
    }

    /// Computes a rank, because MongoDB's `$rank` takes only one sort key. `operator` accumulates
    /// `first` for each row that does not tie with the one before it, and 0 for the others.
    fn ranking<V: Number, M: Plain, Next>(
        mut self,
        field: Field<R, V, M>,
        operator: &'static str,
        first: Term,
    ) -> Window<T, R, Next> {
        let ties = Term::call("$eq", [self.plan.keys(), Term::path(PREVIOUS)]);
        let summary = Summary::count(field, operator, ties.choose(Term::word(0), first));
        self.plan.ranks.extend(summary.accumulators);
        self.giving(summary.field, summary.value)
    }

    /// Splits the rows by a key into partitions, and starts again in each. A further `partition_by`
    /// splits them again.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Ada has orders 1 and 2, and Bo has order 3.
    /// let window = Window::sorted_by(Order::ID.asc()).partition_by(Order::USER);
    /// let rows = orders.aggregate(Filter::all()).window(window.row_number(Stat::VALUE)).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [1, 2, 1]);
    /// # });
    /// ```
    pub fn partition_by(mut self, key: impl Expression<Document: SameDocument<T>>) -> Self {
        let name = format!("key{}", self.plan.partition.len());
        self.plan.partition.push((name, key.expr().value.key()));
        self
    }

    /// Numbers the rows: 1, 2, 3, 4.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let window = Window::sorted_by(User::AGE.desc()).row_number(Stat::VALUE);
    /// let rows = users.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!((rows[0].left.age, rows[0].right.value), (52, 1));
    /// # });
    /// ```
    #[doc(alias = "$documentNumber")]
    pub fn row_number<V: Number, M>(self, field: Field<R, V, M>) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
    {
        self.with(Summary::count(field, "$sum", Term::word(1)), None)
    }

    /// Ranks the rows. Those that tie share a rank, and leave a gap: 1, 2, 2, 4.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada and Cy live in London, and Bo lives in Paris.
    /// let window = Window::sorted_by(User::ADDRESS.dot(Address::CITY).asc()).rank(Stat::VALUE);
    /// let rows = users.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [1, 1, 3]);
    /// # });
    /// ```
    #[doc(alias = "$rank")]
    pub fn rank<V: Number, M>(self, field: Field<R, V, M>) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
    {
        self.ranking(field, "$max", Term::path(POSITION))
    }

    /// Ranks the rows with no gaps: 1, 2, 2, 3.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada and Cy live in London, and Bo lives in Paris.
    /// let window = Window::sorted_by(User::ADDRESS.dot(Address::CITY).asc()).dense_rank(Stat::VALUE);
    /// let rows = users.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [1, 1, 2]);
    /// # });
    /// ```
    #[doc(alias = "$denseRank")]
    pub fn dense_rank<V: Number, M>(self, field: Field<R, V, M>) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
    {
        self.ranking(field, "$sum", Term::word(1))
    }

    /// Adds up the numbers of this row and all before it, as [`Group::sum`](super::Group::sum)
    /// does.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let window = Window::sorted_by(Order::ID.asc()).running_sum(Stat::VALUE, Order::TOTAL);
    /// let rows = orders.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [30, 40, 90]);
    /// # });
    /// ```
    #[doc(alias = "running_total")]
    pub fn running_sum<V, M, E>(self, field: Field<R, V, M>, number: E) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W, Form: AsNumber<V, M, Number: Number>>,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name>,
        NumberOf<E>: SumsInto<<M::Form as AsNumber<V, M>>::Number, M>,
    {
        self.with(Summary::sum(field, number.expr().value), None)
    }

    /// Adds up the numbers of the last `rows` rows, this one included.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let window = Window::sorted_by(Order::ID.asc()).moving_sum(Stat::VALUE, 2, Order::TOTAL);
    /// let rows = orders.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [30, 40, 60]);
    /// # });
    /// ```
    pub fn moving_sum<V, M, E>(
        self,
        field: Field<R, V, M>,
        rows: u64,
        number: E,
    ) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W, Form: AsNumber<V, M, Number: Number>>,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name>,
        NumberOf<E>: SumsInto<<M::Form as AsNumber<V, M>>::Number, M>,
    {
        self.moving(Summary::sum(field, number.expr().value), at_least_one("moving_sum", rows))
    }

    /// Averages the numbers of the last `rows` rows, this one included, as
    /// [`Group::avg`](super::Group::avg) does. The first rows average as many as there are.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let window = Window::sorted_by(Order::ID.asc()).moving_avg(Average::VALUE, 2, Order::TOTAL);
    /// let rows = orders.aggregate(Filter::all()).window(window).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.value)), [30.0, 20.0, 30.0]);
    /// # });
    /// ```
    pub fn moving_avg<V, M, E>(
        self,
        field: Field<R, V, M>,
        rows: u64,
        number: E,
    ) -> Window<T, R, With<W, M>>
    where
        M: Vacant<W> + Plain,
        E: Expression<Document: SameDocument<T>>,
        E::Form: AsNumber<E::Value, E::Name, Number: AveragesInto<V, M>>,
    {
        let summary = Summary::avg::<MeanOf<E, V, M>>(field.to_string(), number.expr().value);
        self.moving(summary, at_least_one("moving_avg", rows))
    }
}

impl Plan {
    fn keys(&self) -> Term {
        Term::list(self.order.keys.iter().map(|(name, _)| Term::path(name)))
    }

    fn stages(self) -> Vec<Result<RawDocumentBuf>> {
        let mut values = self.order.keys.clone();
        values.push((PARTITION.to_owned(), Term::object(self.partition.clone())));
        let (mut outputs, mut totals) = (Fields::new(), Fields::new());
        for (accumulator, rows) in &self.accumulators {
            let (name, input) = (&accumulator.name, Term::path(&accumulator.name));
            values.push((name.clone(), accumulator.input.clone()));
            // MongoDB updates a moving sum by subtracting the value that leaves, so the rounding
            // error of one large number would stay in it. The window's values are collected and
            // summed afresh instead.
            let call = if rows.is_some() {
                totals.push((name.clone(), accumulator.of(input.clone())));
                ("$push", input)
            } else {
                accumulator.call(input)
            };
            outputs.push((name.clone(), over(call, *rows)));
        }
        let rank = |it: &Accumulator| (it.name.clone(), over(it.call(it.input.clone()), None));
        outputs.extend(self.ranks.iter().map(rank));

        let mut stages = vec![beside_row(values)];
        stages.extend((!self.ranks.is_empty()).then(|| self.positions()));
        stages.push(self.stage(outputs));
        stages.extend((!totals.is_empty()).then(|| Term::object(totals).under("$set")));
        let pair = [(LEFT, Term::path(LEFT)), (RIGHT, record(self.fields))];
        stages.push(Term::object(pair).under("$replaceWith"));
        stages
    }

    fn positions(&self) -> Result<RawDocumentBuf> {
        let previous = Term::object([("output", self.keys()), ("by", Term::word(-1))]);
        self.stage(vec![
            (POSITION.to_owned(), over(("$sum", Term::word(1)), None)),
            (PREVIOUS.to_owned(), previous.apply("$shift")),
        ])
    }

    fn stage(&self, outputs: Fields) -> Result<RawDocumentBuf> {
        let partition =
            (!self.partition.is_empty()).then(|| ("partitionBy", Term::path(PARTITION)));
        let rest = [("sortBy", self.order.directions.clone()), ("output", Term::object(outputs))];
        Term::object(partition.into_iter().chain(rest)).under("$setWindowFields")
    }
}

/// An operator and its operand, over the rows that end at the current one.
fn over(call: (&str, Term), rows: Option<i32>) -> Term {
    let first = rows.map_or(Term::word("unbounded"), |rows| Term::word(1 - rows));
    Term::object([call, ("window", Term::list([first, Term::word(0)]).apply("documents"))])
}

//! Adds the rows that a series lacks.

use std::marker::PhantomData;

use bson::RawDocumentBuf;

use super::{
    Aggregate, at_least_one,
    join::LEFT,
    output::{Fields, record},
    rules::{AllGiven, NamesPeriod, Reads, Vacant, WholeNumber, With},
    sort::beside_row,
};
use crate::{
    check::{Empty, Fits, Path, Plain, Written},
    error::Result,
    model::Row,
    query::{Field, Period, ROOT, Term, Width},
};

/// A row's place in the series, as a number or a date.
const PLACE: &str = "place";
const PARTITION: &str = "partition";
/// The latest row that was not added.
const LATEST: &str = "latest";

impl<T> Aggregate<T> {
    /// Adds the rows that are missing from a series, such as the days on which nothing was sold. It
    /// fills in between the first row and the last, and gives all the rows in order.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // There are orders on 4 and 6 January.
    /// let per_day = Group::new().by(Stat::NAME, Order::PLACED_AT.day()).count(Stat::VALUE);
    /// let gaps = Gaps::days(Stat::NAME).set(Stat::VALUE, 0);
    /// let days = orders.aggregate(Filter::all()).group(per_day).fill_gaps(gaps).await?;
    /// assert_eq!((&*days[1].name, days[1].value), ("2027-01-05", 0));
    /// # });
    /// ```
    #[doc(alias = "$densify", alias = "$fill")]
    pub fn fill_gaps<E, W>(self, gaps: Gaps<E, W>) -> Self
    where
        W: Reads<E, T>,
        T: Row<Fields: AllGiven<W>>,
    {
        self.reshape(gaps.series.stages())
    }
}

/// Says which rows [`Aggregate::fill_gaps`] adds to a series of `T`s, and what their fields hold.
///
/// `W` lists the fields that are filled so far, so that the compiler can refuse one that is filled
/// twice or left out.
#[must_use]
pub struct Gaps<T, W = Empty> {
    series: Series,
    types: PhantomData<fn(T, W)>,
}

/// [`Gaps`] without their types.
struct Series {
    place: Term,
    step: Vec<(&'static str, Term)>,
    partition: Fields,
    /// The fields of an added row.
    fields: Fields,
}

/// Declares the start of a series for each [`Period`].
macro_rules! periods {
    ($($name:ident $period:ident $method:ident;)*) => {$(
        #[doc = concat!("A series of ", stringify!($name), ". The field holds the text that")]
        #[doc = concat!("`", stringify!($method), "()` or `", stringify!($method), "_in(zone)`")]
        /// gives. [`Aggregate::fill_gaps`] has an example.
        pub fn $name<V: NamesPeriod<M>, M>(field: Field<T, V, M>) -> Gaps<T, With<Empty, M>>
        where
            M: Vacant<Empty> + Plain,
        {
            Self::of_periods(field, Period::$period)
        }
    )*};
}

impl<T> Gaps<T> {
    periods! {
        hours Hour hour;
        days Day day;
        weeks Week week;
        months Month month;
    }

    /// A series of whole numbers, which goes up from its least by `step`.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// let total = Project::new().set(Stat::VALUE, Order::TOTAL);
    /// let totals = orders.aggregate(Filter::all()).project(total);
    /// let rows = totals.fill_gaps(Gaps::numbers(Stat::VALUE, 10)).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.value)), [10, 20, 30, 40, 50]);
    /// # });
    /// ```
    pub fn numbers<V: WholeNumber<M>, M>(
        field: Field<T, V, M>,
        step: u32,
    ) -> Gaps<T, With<Empty, M>>
    where
        M: Vacant<Empty> + Plain,
    {
        // As a long, so that a step cannot overflow a narrower type.
        let place = read(&field, ROOT).apply("$toLong");
        let step = at_least_one("Gaps::numbers", step.into()).map(|_| i64::from(step).into());
        let number = Width::of::<V>().and_then(|width| width.fit(Term::path(PLACE)).bson);
        Self::new(place, vec![("step", Term::new(step))]).giving(field, Term::new(number))
    }

    fn of_periods<V, M: Path, Next>(field: Field<T, V, M>, period: Period) -> Gaps<T, Next> {
        let step = vec![("step", Term::word(1)), ("unit", Term::word(period.unit()))];
        Self::new(period.start(read(&field, ROOT)), step)
            .giving(field, period.name(Term::path(PLACE), "UTC"))
    }

    fn new(place: Term, step: Vec<(&'static str, Term)>) -> Self {
        let series = Series { place, step, partition: Vec::new(), fields: Vec::new() };
        Self { series, types: PhantomData }
    }
}

impl<T, W: Written> Gaps<T, W> {
    fn giving<V, M: Path, Next>(mut self, field: Field<T, V, M>, value: Term) -> Gaps<T, Next> {
        self.series.fields.push((field.to_string(), value));
        Gaps { series: self.series, types: PhantomData }
    }

    /// Fills a separate series for each value of this field. The added rows get that value too, and
    /// the series come one after another.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// #[derive(Serialize, Deserialize, Embedded)]
    /// struct Spend {
    ///     user: Ref<User>,
    ///     total: i64,
    /// }
    ///
    /// // Ada's orders have the totals 10 and 30, and Bo's has 50.
    /// let spend = Project::new().set(Spend::USER, Order::USER).set(Spend::TOTAL, Order::TOTAL);
    /// let gaps = Gaps::numbers(Spend::TOTAL, 10).partition_by(Spend::USER);
    /// let rows = orders.aggregate(Filter::all()).project(spend).fill_gaps(gaps).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.total)), [10, 20, 30, 50]);
    /// # });
    /// ```
    pub fn partition_by<V, M: Vacant<W>>(mut self, field: Field<T, V, M>) -> Gaps<T, With<W, M>> {
        let key = read(&field, ROOT).canonical(field.route().way().shape());
        self.series.partition.push((field.to_string(), key));
        self.carry(field)
    }

    /// Gives a field of the added rows a constant, such as zero.
    pub fn set<V, M: Vacant<W>>(
        self,
        field: Field<T, V, M>,
        value: impl Fits<V, M>,
    ) -> Gaps<T, With<W, M>> {
        let value = Term::literal(field.slot().encode(value));
        self.giving(field, value)
    }

    /// Gives a field of the added rows the value that it has in the row before them.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // There are two orders on 4 January, and one on 6 January.
    /// let per_day = Group::new().by(Stat::NAME, Order::PLACED_AT.day()).count(Stat::VALUE);
    /// let gaps = Gaps::days(Stat::NAME).carry(Stat::VALUE);
    /// let days = orders.aggregate(Filter::all()).group(per_day).fill_gaps(gaps).await?;
    /// assert_eq!((&*days[1].name, days[1].value), ("2027-01-05", 2));
    /// # });
    /// ```
    #[doc(alias = "$locf")]
    pub fn carry<V, M: Vacant<W>>(self, field: Field<T, V, M>) -> Gaps<T, With<W, M>> {
        let value = Term::path(LATEST).bind(LATEST, |_| read(&field, &format!("$${LATEST}")));
        self.giving(field, value)
    }
}

fn read<T, V, M: Path>(field: &Field<T, V, M>, row: &str) -> Term {
    let route = field.route();
    route.way().decoded(row, route.way().shape().is_optional())
}

impl Series {
    fn stages(self) -> [Result<RawDocumentBuf>; 4] {
        let values = [
            (PLACE, self.place),
            (PARTITION, record(self.partition)),
            // `$fill` would carry a field's value past a later `None`, so it is given the whole row
            // to carry.
            (LATEST, Term::word(ROOT)),
        ];
        let partition = ("partitionByFields", Term::list([Term::word(PARTITION)]));
        let range =
            Term::object(self.step.into_iter().chain([("bounds", Term::word("partition"))]));
        let densify = [("field", Term::word(PLACE)), partition.clone(), ("range", range)];
        let order = Term::object([PLACE, LEFT].map(|name| (name, Term::word(1))));
        let carried = Term::word("locf").apply("method").apply(LATEST);
        [
            beside_row(values.map(|(name, value)| (name.to_owned(), value)).into()),
            Term::object(densify).under("$densify"),
            Term::object([partition, ("sortBy", order), ("output", carried)]).under("$fill"),
            Term::path(LEFT).or(record(self.fields)).under("$replaceWith"),
        ]
    }
}

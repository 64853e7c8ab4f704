//! What fields and expressions have in common.

use std::sync::Arc;

use super::{
    AsNumber, Encoder, Expr, Number, Period, Term, Value,
    bucket::bucket,
    calendar::{Calendar, calendar},
    rules::{Argument, Bounds, Dated},
};
use crate::{
    check::{ByType, IsText, List, Natural, Orders, StoredAsIs, StoresDate},
    value::encode_noting,
};

/// Declares the two methods of each [`Period`].
macro_rules! periods {
    ($($(#[$doc:meta])* $period:ident $name:ident $in_zone:ident;)*) => {$(
        $(#[$doc])*
        fn $name(self) -> Calendar<Self>
        where
            Self::Value: Dated,
            Self::Order: StoresDate<Self::Value, Self::Name>,
        {
            self.$in_zone("UTC")
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "),")]
        /// but in a time zone such as `Europe/Paris` or `+05:30`.
        #[doc(alias = "$dateToString")]
        fn $in_zone(self, zone: &str) -> Calendar<Self>
        where
            Self::Value: Dated,
            Self::Order: StoresDate<Self::Value, Self::Name>,
        {
            calendar(self, Period::$period, zone)
        }
    )*};
}

/// A [`Field`](crate::Field) or an [`Expr`]: something that has one value for each document.
///
/// A field has the value that it would have in Rust, so a missing field counts as its serde
/// default. A map's entry, and a field inside an `Option`, count as an `Option`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a field or an expression",
    note = "for a constant, use `Expr::literal(..)`"
)]
pub trait Expression: Sized {
    /// The type of the documents that it reads.
    type Document;
    /// The type of its result.
    type Value: 'static;
    #[doc(hidden)]
    type Form;
    #[doc(hidden)]
    type Order;
    /// What error messages call it.
    #[doc(hidden)]
    type Name;

    /// This field as an expression. Use it to compare two fields of one document.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Only order 1 is unpaid.
    /// assert_eq!(orders.find_one(Order::PAID.expr().lt(Order::TOTAL)).required().await?.id, 1);
    /// # });
    /// ```
    #[doc(alias = "$expr")]
    fn expr(self) -> Expr<Self::Document, Self::Value, Self::Form, Self::Order>;

    /// The value inside this `Option`, or else a field, an expression or a value.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Bo has no nickname.
    /// let shown = User::NICKNAME.unwrap_or(User::NAME);
    /// assert_eq!(users.count(shown.eq("Bo")).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$ifNull")]
    fn unwrap_or<T: Clone + 'static, How>(
        self,
        default: impl Argument<Self::Document, T, (Self::Form, Self::Order), How>,
    ) -> Expr<Self::Document, T, Self::Form, Self::Order>
    where
        Self: Expression<Value = Option<T>>,
    {
        let Expr { value, encode, .. } = self.expr();
        let encode: Encoder<T> = Arc::new(move |value, notes| encode(&Some(value.clone()), notes));
        let value = Value { nullable: false, ..value };
        Expr::new(value.either(default.into_value(&encode), Term::or), encode)
    }

    /// This number as another type. A cast to a whole number drops the fraction.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Bo is 17.
    /// assert_eq!(users.count((User::AGE.cast::<f64>() / 2.0).eq(8.5)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$convert")]
    fn cast<N: Number>(self) -> Expr<Self::Document, N>
    where
        Self::Form: AsNumber<Self::Value, Self::Name, Number: Number>,
    {
        Expr::number(|_| self.expr().value.term)
    }

    /// This text, followed by a field, an expression or a value. `None` counts as empty.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().compute(User::NAME, User::NAME.concat(" Lovelace"));
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.name, "Ada Lovelace");
    /// # });
    /// ```
    #[doc(alias = "$concat")]
    fn concat<How>(
        self,
        next: impl Argument<Self::Document, Option<String>, (Natural, ByType), How>,
    ) -> Expr<Self::Document, String>
    where
        Self::Value: IsText<Self::Name>,
        Self::Form: StoredAsIs<Self::Name>,
    {
        let next = next.into_value(&(Arc::new(encode_noting) as Encoder<_>));
        let text = |part: Value| match part.nullable {
            true if part.is_alias => part.term.clone().or(Term::word("")).replacing(part.term),
            true => part.term.or(Term::word("")),
            false => part.term,
        };
        Expr::plain(Term::call("$concat", [self.expr().value, next].map(text)))
    }

    /// How many elements this array has. `None` has none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.count(User::TAGS.length().gte(1_u32)).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$size")]
    fn length(self) -> Expr<Self::Document, u32>
    where
        Self::Value: List<Self::Name>,
        Self::Form: StoredAsIs<Self::Name>,
    {
        let Value { term, shape, .. } = self.expr().value;
        Expr::number(|_| term.without_repeats(shape).or(Term::list([])).apply("$size"))
    }

    /// The range that this value falls in, named by its lower boundary. Group by it to make a
    /// histogram.
    ///
    /// With `[0, 10, 50]`, 12 gives `Some(10)` and 99 gives `Some(50)`. `None`, NaN and a value
    /// below the first boundary give `None`. Boundaries that do not ascend fail with
    /// `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// #[derive(Serialize, Deserialize, Embedded)]
    /// struct Band {
    ///     from: Option<i32>,
    ///     users: u32,
    /// }
    ///
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let group = Group::new().by(Band::FROM, User::AGE.bucket([0, 18])).count(Band::USERS);
    /// let bands = users.aggregate(Filter::all()).group(group).sort(Band::FROM.asc()).await?;
    /// assert_eq!((bands[1].from, bands[1].users), (Some(18), 2));
    /// # });
    /// ```
    #[doc(alias = "$bucket", alias = "histogram")]
    fn bucket<B>(
        self,
        boundaries: impl IntoIterator<Item = B>,
    ) -> Expr<Self::Document, Option<B>, Self::Form, Self::Order>
    where
        B: Bounds<Self::Value, Self::Name> + PartialOrd + Clone + 'static,
        Self::Order: Orders<Self::Value, Self::Name>,
    {
        bucket(self.expr(), boundaries.into_iter().collect(), B::widen)
    }

    periods! {
        /// The hour of this date in UTC, as text that sorts by time.
        ///
        /// ```
        /// # atomdoc_sample::example!(orders => {
        /// // Order 1 was placed at 09:30 UTC.
        /// assert_eq!(orders.count(Order::PLACED_AT.hour().eq("2027-01-04T09:00")).await?, 1);
        /// # });
        /// ```
        Hour hour hour_in;

        /// The day of this date in UTC, as text that sorts by time.
        ///
        /// ```
        /// # atomdoc_sample::example!(orders => {
        /// // On 4 January there were orders at 09:30 and 23:30 UTC.
        /// assert_eq!(orders.count(Order::PLACED_AT.day().eq("2027-01-04")).await?, 2);
        /// let in_paris = Order::PLACED_AT.day_in("Europe/Paris");
        /// assert_eq!(orders.count(in_paris.eq("2027-01-04")).await?, 1);
        /// # });
        /// ```
        Day day day_in;

        /// The ISO week of this date in UTC, as text that sorts by time. A week starts on Monday.
        ///
        /// ```
        /// # atomdoc_sample::example!(orders => {
        /// // The three orders were placed from 4 to 6 January.
        /// assert_eq!(orders.count(Order::PLACED_AT.week().eq("2027-W01")).await?, 3);
        /// # });
        /// ```
        Week week week_in;

        /// The month of this date in UTC, as text that sorts by time.
        ///
        /// ```
        /// # atomdoc_sample::example!(orders => {
        /// // The three orders were placed from 4 to 6 January.
        /// assert_eq!(orders.count(Order::PLACED_AT.month().eq("2027-01")).await?, 3);
        /// # });
        /// ```
        Month month month_in;
    }
}

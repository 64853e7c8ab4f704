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
    ($($period:ident $name:ident $in_zone:ident $what:literal $example:literal;)*) => {$(
        #[doc = concat!("The ", $what, " of this date in UTC, as text such as `", $example, "`,")]
        /// which sorts by time.
        fn $name(self) -> Calendar<Self>
        where
            Self::Value: Dated,
            Self::Order: StoresDate<Self::Value, Self::Name>,
        {
            self.$in_zone("UTC")
        }

        #[doc = concat!("The ", $what, " of this date in a time zone,")]
        /// such as `Europe/Paris` or `+05:30`.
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

/// A [`Field`](crate::Field) or an [`Expr`]: something with one value for each document.
///
/// A field reads as it decodes, so a missing one is its default. A map's entry, and a field
/// beneath an `Option`, read as an `Option`.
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

    /// The expression itself. It compares two fields: `Order::PAID.expr().lt(Order::TOTAL)`.
    #[doc(alias = "$expr")]
    fn expr(self) -> Expr<Self::Document, Self::Value, Self::Form, Self::Order>;

    /// The value inside this `Option`, or else a field, an expression or a value.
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

    /// This number as another type. A whole number drops the fraction.
    #[doc(alias = "$convert")]
    fn cast<N: Number>(self) -> Expr<Self::Document, N>
    where
        Self::Form: AsNumber<Self::Value, Self::Name, Number: Number>,
    {
        Expr::number(|_| self.expr().value.term)
    }

    /// This text, followed by a field, an expression or a value. `None` counts as empty.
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
    #[doc(alias = "$size")]
    fn length(self) -> Expr<Self::Document, u32>
    where
        Self::Value: List<Self::Name>,
        Self::Form: StoredAsIs<Self::Name>,
    {
        let Value { term, shape, .. } = self.expr().value;
        Expr::number(|_| term.without_repeats(shape).or(Term::list([])).apply("$size"))
    }

    /// The greatest of the boundaries that this value has reached, to group by. With `[0, 10, 50]`,
    /// 12 gives `Some(10)` and 99 gives `Some(50)`. `None`, NaN and a value below the first
    /// boundary give `None`.
    ///
    /// Each boundary must be greater than the one before it.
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
        Hour hour hour_in "hour" "2027-01-31T13:00";
        Day day day_in "day" "2027-01-31";
        Week week week_in "ISO week, from Monday to Sunday," "2027-W04";
        Month month month_in "month" "2027-01";
    }
}

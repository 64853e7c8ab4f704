//! What the compiler checks about pipelines. Applications never name these traits.

use bson::Decimal128;

use crate::{
    check::{
        Bool, Declared, Digits, Free, Operand, Path, Plain, ThroughNoArray, Whole, Written, Yes,
    },
    model::{Model, Refers},
    query::{Alike, Arithmetic, Field, Number, NumberOf, OneValue, Route},
};

/// The list of filled fields `W`, with `M` added.
pub type With<W, M> = <<M as Path>::Number as Digits>::AddTo<W, Whole<Yes>>;

/// Holds if the type `E` that a stage reads is the row type `T`. It also infers `E` for a stage
/// that names no field. `Self` is the stage's list of fields, so that the compiler looks at the
/// stage first and gives this message.
#[diagnostic::on_unimplemented(
    message = "this stage reads the fields of `{E}`, but its rows are of type `{T}`",
    note = "after an unwind, a join or a window, reach fields with `left(..)` and `right(..)`"
)]
pub trait Reads<E, T> {}
#[diagnostic::do_not_recommend]
impl<W, T> Reads<T, T> for W {}

#[diagnostic::on_unimplemented(message = "this stage already gives `{F}` a value")]
pub trait GivenOnce<F> {}
#[diagnostic::do_not_recommend]
impl<F> GivenOnce<F> for Free {}

/// A top-level field that the list `W` does not have yet.
pub trait Vacant<W>: Path {}
impl<W: Written, M: Declared> Vacant<W> for M
where
    <<M as Path>::Number as Digits>::Clash<W>: GivenOnce<M>,
    <M as Path>::Form: OneValue<M>,
{
}

#[diagnostic::on_unimplemented(
    message = "this stage gives `{F}` no value",
    note = "give it one, or mark the field `#[serde(default)]`"
)]
pub trait Given<F>: Bool {}
#[diagnostic::do_not_recommend]
impl<F> Given<F> for Yes {}

/// Holds if the list `W` has each field of `Self`, which is a balanced tree of nested pairs.
pub trait AllGiven<W> {}
impl<W> AllGiven<W> for () {}
impl<W, A: AllGiven<W>, B: AllGiven<W>> AllGiven<W> for (A, B) {}
impl<W: Written, M: Path> AllGiven<W> for (M,) where
    <<M::Number as Digits>::Below<W> as Written>::Provided: Given<M>
{
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, which cannot hold a sum of `{Self}` values",
    note = "a sum takes numbers, or `Option`s of them, into a number that is at least as wide"
)]
pub trait SumsInto<V, F> {}
#[diagnostic::do_not_recommend]
impl<N: Number + Arithmetic<V, Output = V>, V, F> SumsInto<V, F> for N {}
#[diagnostic::do_not_recommend]
impl<N: SumsInto<V, F>, V, F> SumsInto<V, F> for Option<N> {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, which cannot hold an average of `{Self}` values",
    note = "an average of numbers is an `f64` or a `Decimal128`, and that of `Option`s is an \
            `Option` of one"
)]
pub trait AveragesInto<V, F> {
    type Mean: Number;
}

macro_rules! averages {
    ($($input:ty => $output:ty as $mean:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<N: Number, F> AveragesInto<$output, F> for $input {
            type Mean = $mean;
        }
    )*};
    ($($mean:ty),*) => {
        $(averages!(
            N => $mean as $mean,
            N => Option<$mean> as $mean,
            Option<N> => Option<$mean> as $mean
        );)*
    };
}

averages!(f64, Decimal128);

pub type MeanOf<E, V, M> = <NumberOf<E> as AveragesInto<V, M>>::Mean;

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, which cannot hold a percentile of `{Self}` values",
    note = "a percentile of numbers is an `f64`, and that of `Option`s is an `Option<f64>`"
)]
pub trait PercentileInto<V, F> {}
#[diagnostic::do_not_recommend]
impl<N: Number, F> PercentileInto<f64, F> for N {}
#[diagnostic::do_not_recommend]
impl<N: AveragesInto<Option<f64>, F>, F> PercentileInto<Option<f64>, F> for N {}

#[diagnostic::on_unimplemented(message = "`{F}` is a `{Self}`, not a whole number")]
pub trait WholeNumber<F>: Number {}
#[diagnostic::do_not_recommend]
impl<N: Number + Ord, F> WholeNumber<F> for N {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not the `String` that names an hour, a day, a week or a month",
    note = "group by `.hour()`, `.day()`, `.week()` or `.month()` first"
)]
pub trait NamesPeriod<F> {}
#[diagnostic::do_not_recommend]
impl<F> NamesPeriod<F> for String {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not join `{T}` to `{C}`",
    note = "pass a field of `{T}` that holds `Ref<{C}>`s, or a pair of fields of one type: `(own, \
            other)`",
    note = "in a pair, the second field may also hold `Ref`s to the first"
)]
pub trait On<T, C, How> {
    fn columns(self) -> Columns;
}

/// The row's field and the other document's, each with how many lists are around its references.
pub struct Columns {
    pub(super) own: (Route, usize),
    /// `None` for its `_id`.
    pub(super) other: (Option<Route>, usize),
}

pub struct ByReference;
pub struct ByValue;
pub struct ByBackReference;

#[diagnostic::do_not_recommend]
impl<T, C, V: Refers<Target = C>, M: Plain> On<T, C, ByReference> for Field<T, V, M>
where
    M::Place: ThroughNoArray<M>,
{
    fn columns(self) -> Columns {
        Columns { own: (self.route(), V::LISTS), other: (None, 0) }
    }
}

macro_rules! pairs {
    ($($how:ident $lists:expr, [$($bounds:tt)*];)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, C, V, W, M: Path, N: Path> On<T, C, $how> for (Field<T, V, M>, Field<C, W, N>)
        where
            M::Place: ThroughNoArray<M>,
            N::Place: ThroughNoArray<N>,
            $($bounds)*
        {
            fn columns(self) -> Columns {
                Columns { own: (self.0.route(), 0), other: (Some(self.1.route()), $lists) }
            }
        }
    )*};
}

pairs! {
    ByValue 0, [W: Operand<V>, (M::Form, M::Order): Alike<(N::Form, N::Order), M>];
    ByBackReference W::LISTS, [W: Refers<Target: Model<IdField = M::Last>>, N: Plain];
}

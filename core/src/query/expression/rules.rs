//! What the compiler checks about expressions. Applications never name these traits.

use std::{convert::identity, sync::Arc, time::SystemTime};

use bson::{DateTime, RawBson};

use super::{Encoder, Expression, Term, Value};
use crate::{
    check::{
        Custom, Date, DeclaredOrdered, Defaulted, Keyed, Natural, No, Operand, Optional, Path,
        Required, SameDocument, Yes,
    },
    shape::with::DATE,
    value::Notes,
};

/// The type of a field's expression. It is `Option<V>` if the field may be absent and `V` is not an
/// `Option` already.
pub trait Lift<V> {
    type Value: 'static;
    fn encoder(own: Encoder<V>) -> Encoder<Self::Value>;
    /// `value` is `None` where the document lacks the field, and `none` makes a `V` of that.
    fn lift(value: Option<V>, none: fn() -> Option<V>) -> Option<Self::Value>;
}

macro_rules! lifts {
    ($($case:ty),* => $value:ty, $encoder:expr, $lift:expr) => {$(
        impl<V: 'static> Lift<V> for $case {
            type Value = $value;
            fn encoder(own: Encoder<V>) -> Encoder<$value> {
                $encoder(own)
            }
            fn lift(value: Option<V>, none: fn() -> Option<V>) -> Option<$value> {
                $lift(value, none)
            }
        }
    )*};
}

lifts!((No, Required), (No, Defaulted), (No, Optional), (Yes, Optional) => V, identity, Option::or_else);
lifts!((Yes, Required), (Yes, Defaulted), (Yes, Keyed) => Option<V>, optional, |value, _| Some(value));

pub(super) fn optional<V: 'static>(own: Encoder<V>) -> Encoder<Option<V>> {
    Arc::new(move |value, notes| value.as_ref().map_or(Ok(RawBson::Null), |it| own(it, notes)))
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is flattened, so it is not one value",
    note = "use its fields one by one with `.dot(..)` or `.key(..)`"
)]
pub trait OneValue<F> {}
#[diagnostic::do_not_recommend]
impl<F> OneValue<F> for Natural {}
#[diagnostic::do_not_recommend]
impl<F, const MODULE: u64> OneValue<F> for Custom<MODULE> {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is stored in another form than the value that meets it here",
    note = "give both fields the same `#[serde(with = \"…\")]`, with the same path"
)]
pub trait Alike<Other, F> {}
#[diagnostic::do_not_recommend]
impl<A, B, F> Alike<(Natural, B), F> for (Natural, A) {}
#[diagnostic::do_not_recommend]
impl<F, const MODULE: u64> Alike<(Custom<MODULE>, Custom<MODULE>), F>
    for (Custom<MODULE>, Custom<MODULE>)
{
}
#[diagnostic::do_not_recommend]
impl<F, const MODULE: u64> Alike<(Custom<MODULE>, DeclaredOrdered), F>
    for (Custom<MODULE>, DeclaredOrdered)
{
}
// Whichever module stores a date, it is a BSON date.
#[diagnostic::do_not_recommend]
impl<F, const A: u64, const B: u64> Alike<(Custom<A>, Date), F> for (Custom<B>, Date) {}
#[diagnostic::do_not_recommend]
impl<F, const A: u64> Alike<(Custom<A>, Date), F> for (Custom<DATE>, Custom<DATE>) {}
#[diagnostic::do_not_recommend]
impl<F, const B: u64> Alike<(Custom<DATE>, Custom<DATE>), F> for (Custom<B>, Date) {}

/// A form in which a `V` takes part in arithmetic and sums, and the type that it has there.
#[diagnostic::on_unimplemented(
    message = "`{F}` is stored through `with`, `serialize_with` or `flatten`, so it is not known to be \
               a number",
    note = "of such fields, only one with `atomdoc::decimal` can be reckoned with"
)]
pub trait AsNumber<V, F> {
    type Number;
}

#[diagnostic::do_not_recommend]
impl<V, F> AsNumber<V, F> for Natural {
    type Number = V;
}

macro_rules! decimals {
    ($($own:ty => $stored:ty),*) => {$(
        #[cfg(feature = "decimal")]
        #[diagnostic::do_not_recommend]
        impl<F> AsNumber<$own, F> for Custom<{ crate::shape::with::DECIMAL }> {
            type Number = $stored;
        }
    )*};
}

decimals!(rust_decimal::Decimal => bson::Decimal128, Option<rust_decimal::Decimal> => Option<bson::Decimal128>);

pub type NumberOf<E> = <<E as Expression>::Form as AsNumber<
    <E as Expression>::Value,
    <E as Expression>::Name,
>>::Number;

#[diagnostic::on_unimplemented(
    message = "`{F}` is stored through `with` or `serialize_with`, so a computed value is not \
               known to fit it",
    note = "compute the value in Rust and use `.set(..)`"
)]
pub trait Computable<F> {}
#[diagnostic::do_not_recommend]
impl<O, F> Computable<F> for (Natural, O) {}
#[diagnostic::do_not_recommend]
impl<F, const MODULE: u64> Computable<F> for (Custom<MODULE>, Date) {}
#[diagnostic::do_not_recommend]
impl<F> Computable<F> for (Custom<DATE>, Custom<DATE>) {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, but this expression gives a `{Self}`",
    note = "`.cast::<T>()` converts a number, and `.unwrap_or(..)` takes a value out of an `Option`"
)]
pub trait Becomes<V, F> {}
#[diagnostic::do_not_recommend]
impl<V, F> Becomes<V, F> for V {}
#[diagnostic::do_not_recommend]
impl<V, F> Becomes<Option<V>, F> for V {}

/// An expression on `D` whose result the field `M`, of type `V`, can hold.
pub trait Fills<D, V, M>: Expression {}
impl<D, V, M: Path, E: Expression> Fills<D, V, M> for E
where
    E::Document: SameDocument<D>,
    E::Value: Becomes<V, M>,
    (E::Form, E::Order): Alike<(M::Form, M::Order), M>,
{
}

#[diagnostic::on_unimplemented(
    message = "expected a value of type `{V}`, or a field or an expression of `{D}` of that type, \
               not `{Self}`",
    note = "`.cast::<T>()` converts a number, and `.unwrap_or(..)` takes a value out of an \
            `Option`",
    note = "two fields must also have the same `#[serde(with = \"…\")]`, if any"
)]
pub trait Argument<D, V, Form, How> {
    fn into_value(self, encode: &Encoder<V>) -> Value;
}

pub struct Literal;
pub struct Computed;

#[diagnostic::do_not_recommend]
impl<D, V, Form, T: Operand<V>> Argument<D, V, Form, Literal> for T {
    fn into_value(self, encode: &Encoder<V>) -> Value {
        let notes = Notes::default();
        let stored = self.lend(|value| encode(value, &notes));
        let (nullable, is_rounded) = (matches!(stored, Ok(RawBson::Null)), notes.is_rounded.get());
        Value { nullable, is_rounded, ..Term::literal(stored).into() }
    }
}

#[diagnostic::do_not_recommend]
impl<D, V, Form, E: Expression<Document = D>> Argument<D, V, Form, Computed> for E
where
    E::Value: Becomes<V, ()>,
    (E::Form, E::Order): Alike<Form, ()>,
{
    fn into_value(self, _: &Encoder<V>) -> Value {
        self.expr().value
    }
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, so a `{Self}` cannot be a boundary of its buckets"
)]
pub trait Bounds<V, F> {
    fn widen(self) -> V;
}

#[diagnostic::do_not_recommend]
impl<V, F> Bounds<V, F> for V {
    fn widen(self) -> V {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<V, F> Bounds<Option<V>, F> for V {
    fn widen(self) -> Option<V> {
        Some(self)
    }
}

#[diagnostic::on_unimplemented(message = "a `{Self}` is not a date, so it has no day or month")]
pub trait Dated {
    /// A `String`, or an `Option` of one.
    type Text: serde::Serialize + 'static;
}

impl<T: Dated> Dated for Option<T> {
    type Text = Option<String>;
}

macro_rules! dated {
    ($($(#[$feature:meta])? $type:ty),*) => {$(
        $(#[$feature])?
        impl Dated for $type {
            type Text = String;
        }
    )*};
}

dated!(
    DateTime,
    SystemTime,
    #[cfg(feature = "chrono")]
    chrono::DateTime<chrono::Utc>,
    #[cfg(feature = "jiff")]
    jiff::Timestamp,
    #[cfg(feature = "time")]
    time::OffsetDateTime
);

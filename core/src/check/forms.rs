//! How a field is stored, and what that allows.

use serde::{Serialize, de::DeserializeOwned};

use super::{Bool, Numeric, Ordered, Tally};
use crate::shape::{
    Codec,
    with::{DATE, DECIMAL, Single, Through},
};

pub trait Form {
    /// The form of its elements or entries.
    type Inner: Form;
    /// The form that counts when its whole value is set. A flattened enum can be set whole, but a
    /// flattened struct cannot.
    type Whole<IsEnum: Bool>;
}

/// Stored as its type serializes.
pub struct Natural;
/// Stored as fields of the struct around it.
pub struct Flattened;
/// Stored through `with` or `serialize_with`. `MODULE` tells one module from another.
pub struct Custom<const MODULE: u64>;

impl Form for Natural {
    type Inner = Self;
    type Whole<IsEnum: Bool> = Self;
}
impl Form for Flattened {
    type Inner = Natural;
    type Whole<IsEnum: Bool> = IsEnum::Either<Natural, Self>;
}
impl<const MODULE: u64> Form for Custom<MODULE> {
    type Inner = Self;
    type Whole<IsEnum: Bool> = Self;
}

/// A form whose elements or entries, of type `V`, can be encoded one by one.
#[diagnostic::on_unimplemented(
    message = "`{F}` is stored through `with` or `serialize_with`, so its inside is unknown",
    label = "not allowed here",
    note = "compare it or set it whole"
)]
pub trait Encodes<V, F> {
    const CODEC: Codec<V>;
}

#[diagnostic::do_not_recommend]
impl<V: Serialize + DeserializeOwned + 'static, F> Encodes<V, F> for Natural {
    const CODEC: Codec<V> = Codec::PLAIN;
}
#[diagnostic::do_not_recommend]
impl<V: Serialize + DeserializeOwned + 'static, F> Encodes<V, F> for Flattened {
    const CODEC: Codec<V> = Codec::PLAIN;
}
#[diagnostic::do_not_recommend]
impl<V: Through<MODULE>, F, const MODULE: u64> Encodes<V, F> for Custom<MODULE> {
    const CODEC: Codec<V> = Codec::through::<MODULE>();
}

/// Its type says whether it orders.
pub struct ByType;
/// `#[document(ordered)]`.
pub struct DeclaredOrdered;
/// `#[document(date)]`.
pub struct Date;

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, whose stored form is not known to order",
    label = "MongoDB may order it otherwise than Rust does",
    note = "if the stored form does order, add `#[document(ordered)]` to the field, or `impl \
            atomdoc::Ordered` for a newtype",
    note = "for an enum, use `eq`, `is_in` or `is`; for an array, `.any()`; for a struct, `.dot(..)`"
)]
pub trait Orders<V, F> {}
#[diagnostic::do_not_recommend]
impl<V: Ordered, F> Orders<V, F> for ByType {}
#[diagnostic::do_not_recommend]
impl<V, F> Orders<V, F> for DeclaredOrdered {}
#[diagnostic::do_not_recommend]
impl<V, F> Orders<V, F> for Date {}
#[diagnostic::do_not_recommend]
impl<V: Single<MODULE>, F, const MODULE: u64> Orders<V, F> for Custom<MODULE> {}

/// Holds if values with the order `O` can be sorted. Each implementor has its own error message,
/// and the derive picks the most helpful one by the name of the field's type.
pub trait Advises<O, V, F> {}

pub struct General;
impl<O: Orders<V, F>, V, F> Advises<O, V, F> for General {}

macro_rules! advice {
    ($($advice:ident $rule:ident $message:literal $note:literal;)*) => {$(
        pub struct $advice;
        impl<O: $rule<V, F>, V, F> Advises<O, V, F> for $advice {}

        #[diagnostic::on_unimplemented(
            message = $message,
            label = "`{V}` is not known to order in MongoDB",
            note = $note,
            note = "if the stored form does order, add `#[document(ordered)]` to the field"
        )]
        pub trait $rule<V, F> {}
        #[diagnostic::do_not_recommend]
        impl<O: Orders<V, F>, V, F> $rule<V, F> for O {}
    )*};
}

advice! {
    ForDate OrdersByTime
    "`{F}` is not stored in a form that orders: add `#[serde(with = \"atomdoc::date\")]`"
    "serde stores a bare chrono, time or jiff value as a string or an array, which MongoDB does \
     not order by time";

    ForDecimal OrdersAsNumber
    "`{F}` is not stored in a form that orders: add `#[serde(with = \"atomdoc::decimal\")]`"
    "serde stores a bare `Decimal` as a string, and \"9\" orders after \"10\"; the module needs \
     atomdoc's feature `decimal`";

    ForUuid OrdersAsUuid
    "`{F}` is not known to be stored as a UUID: add `#[serde(with = \"atomdoc::uuid\")]`"
    "the module needs atomdoc's feature `uuid`, and changes the stored form";
}

#[diagnostic::on_unimplemented(
    message = "`{F}` is not stored as a date: use `bson::DateTime`, or add `#[serde(with = \
               \"atomdoc::date\")]`",
    label = "`{V}` is not stored as a BSON date",
    note = "if another `with` module stores a BSON date, add `#[document(date)]` to the field"
)]
pub trait StoresDate<V, F> {}
#[diagnostic::do_not_recommend]
impl<F> StoresDate<bson::DateTime, F> for ByType {}
#[diagnostic::do_not_recommend]
impl<F> StoresDate<Option<bson::DateTime>, F> for ByType {}
#[diagnostic::do_not_recommend]
impl<V, F> StoresDate<V, F> for Date {}
#[diagnostic::do_not_recommend]
impl<V: Single<DATE>, F> StoresDate<V, F> for Custom<DATE> {}

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{V}`, which MongoDB cannot add to",
    label = "not a 32-bit, 64-bit or decimal number",
    note = "for a newtype around such a number, add `impl atomdoc::Numeric for YourType {{}}`"
)]
pub trait StoresNumber<V, F> {}
#[diagnostic::do_not_recommend]
impl<V: Numeric, F> StoresNumber<V, F> for Natural {}
// `Tallies` has checked the field, and the operand is checked before it is sent.
#[diagnostic::do_not_recommend]
impl<V, F, const MODULE: u64> StoresNumber<V, F> for Custom<MODULE> {}

/// The form and the order of a field that can be `inc`.
#[diagnostic::on_unimplemented(
    message = "`{F}` cannot be an `inc` field, because it is a `{V}`",
    label = "not a 32-bit, 64-bit or decimal number, or a map or a list of them",
    note = "for a `Decimal`, add `#[serde(with = \"atomdoc::decimal\")]`",
    note = "for a newtype around a number, add `impl atomdoc::Numeric for YourType {{}}`",
    note = "if another `with` module stores it as a number, say so with `#[document(ordered)]`"
)]
pub trait Tallies<V, F> {}
#[diagnostic::do_not_recommend]
impl<V: Tally<Natural>, O, F> Tallies<V, F> for (Natural, O) {}
#[diagnostic::do_not_recommend]
impl<V: Tally<Natural>, O, F> Tallies<V, F> for (Flattened, O) {}
#[diagnostic::do_not_recommend]
impl<V, F, const MODULE: u64> Tallies<V, F> for (Custom<MODULE>, DeclaredOrdered) {}
#[diagnostic::do_not_recommend]
impl<V: Tally<Custom<DECIMAL>>, F> Tallies<V, F> for (Custom<DECIMAL>, Custom<DECIMAL>) {}

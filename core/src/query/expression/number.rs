//! Arithmetic that gives what its Rust type says, or fails.

use std::ops;

use bson::{Decimal128, RawBson};
use serde::{Serialize, de::DeserializeOwned};

use super::{Expr, Expression, Term, Value};
use crate::{
    check::{Numeric, SameDocument, StoredAsIs},
    error::{Error, Result},
    query::field::Field,
    value::{decode_value, encode_value},
};

#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not a number",
    note = "`.unwrap_or(..)` takes a number out of an `Option`",
    note = "for a newtype around a number, add `impl atomdoc::Numeric for YourType {{}}`"
)]
pub trait Number: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Numeric + Serialize + DeserializeOwned + 'static> Number for T {}
impl Number for i8 {}
impl Number for i16 {}
impl Number for u8 {}
impl Number for u16 {}

#[diagnostic::on_unimplemented(
    message = "there is no arithmetic between a `{Self}` and a `{Other}`",
    note = "`.cast::<T>()` converts a number, and `.unwrap_or(..)` takes one out of an `Option`"
)]
pub trait Arithmetic<Other> {
    /// The wider of the two.
    type Output: Number;
}

#[diagnostic::do_not_recommend]
impl<T: Number> Arithmetic<T> for T {
    type Output = T;
}

macro_rules! widen {
    ($($wide:ty: $($narrow:ty),*;)*) => { $($(widen!($wide, $narrow => $wide);)*)* };
    ($a:ty, $b:ty => $output:ty) => {
        widen!(@one $a, $b => $output);
        widen!(@one $b, $a => $output);
    };
    (@one $a:ty, $b:ty => $output:ty) => {
        #[diagnostic::do_not_recommend]
        impl Arithmetic<$b> for $a {
            type Output = $output;
        }
    };
}

widen!(i32, u32 => i64);
widen!(i32, u64 => i64);
widen! {
    i32: i8, i16, u8, u16;
    u32: u8, u16;
    u64: u8, u16, u32, usize;
    usize: u8, u16, u32;
    i64: i8, i16, i32, isize, u8, u16, u32, u64, usize;
    f64: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32;
    Decimal128: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize;
}

pub(super) fn decimal_one() -> RawBson {
    "1".parse::<Decimal128>().map_or(RawBson::Null, Into::into)
}

/// How a type of number is stored, and which values it has.
#[derive(Clone)]
pub(crate) struct Width {
    name: &'static str,
    conversion: &'static str,
    least: Option<i64>,
    greatest: Option<i64>,
}

impl Width {
    /// Asks serde, which also knows what is inside a newtype.
    pub(crate) fn of<N: Number>() -> Result<Self> {
        let name = std::any::type_name::<N>();
        let read = |number: RawBson| decode_value::<N>(number.as_raw_bson_ref()).ok();
        let one = read(1.into()).or_else(|| read(decimal_one()));
        let conversion = match one.as_ref().map(encode_value).transpose()? {
            Some(RawBson::Int32(_)) => "$toInt",
            Some(RawBson::Int64(_)) => "$toLong",
            Some(RawBson::Double(_)) => "$toDouble",
            Some(RawBson::Decimal128(_)) => "$toDecimal",
            _ => return Err(Error::invalid(format!("`{name}` is not stored as a number"))),
        };
        let mut width = Self { name, conversion, least: None, greatest: None };
        if width.is_whole() {
            let lacks = |number: i64| read(number.into()).is_none();
            width.least = [0, i8::MIN.into(), i16::MIN.into()].into_iter().find(|n| lacks(n - 1));
            let ends = [7, 8, 15, 16, 31, 32].map(|bits| (1 << bits) - 1);
            // `$toInt` itself refuses what is past an `i32`.
            width.greatest = ends.into_iter().find(|n| lacks(n + 1)).filter(|n| *n != ends[4]);
        }
        Ok(width)
    }

    fn is_whole(&self) -> bool {
        matches!(self.conversion, "$toInt" | "$toLong")
    }

    /// Converts a step on the way to a result. Whole numbers have 64 bits there, and past them
    /// MongoDB would go on with a double.
    fn carry(&self, number: Term) -> Term {
        number.apply(if self.is_whole() { "$toLong" } else { self.conversion })
    }

    /// Converts a result to what the type stores, and fails the operation if it has no such value.
    pub(crate) fn fit(&self, number: Term) -> Term {
        let bounds = [("$lt", self.least), ("$gt", self.greatest)];
        if bounds.iter().all(|(_, bound)| bound.is_none()) {
            return number.apply(self.conversion);
        }
        // No operator raises an error, but converting this text does, and the error quotes it.
        let complaint = Term::word(format!("a result is out of range for {}", self.name));
        let checked = number.bind("number", |number| {
            let past = bounds.into_iter().filter_map(|(operator, bound)| {
                Some(Term::call(operator, [number.clone().or(Term::word(0)), Term::word(bound?)]))
            });
            Term::call("$or", past).choose(complaint, number)
        });
        checked.apply(self.conversion)
    }
}

impl<D, N: Number> Expr<D, N> {
    pub(super) fn number(compute: impl FnOnce(&Width) -> Term) -> Self {
        Self::plain(match Width::of::<N>() {
            Ok(width) => {
                Value { width: Some(width.clone()), ..width.carry(compute(&width)).into() }
            }
            Err(error) => Term(Err(error)).into(),
        })
    }

    fn calculate(operator: &str, left: impl Expression, right: impl Expression) -> Self {
        let (left, right) = (left.expr().value.term, right.expr().value.term);
        Self::number(|width| {
            // A double has too few digits for a long; a decimal's quotient truncates exactly.
            let exact = operator == "$divide" && width.is_whole();
            Term::call(operator, [if exact { left.apply("$toDecimal") } else { left }, right])
        })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:literal;)*) => {$(
        operators!(@left $name $method $operator [D, V, M] Field<D, V, M>);
        operators!(@left $name $method $operator [D, V, F, O] Expr<D, V, F, O>);
    )*};
    (@left $name:ident $method:ident $operator:literal [$($generic:ident),*] $left:ty) => {
        operators!(@both $name $method $operator [$($generic),*, E, W, N] $left, Field<E, W, N>);
        operators!(
            @both $name $method $operator [$($generic),*, E, W, G, P] $left, Expr<E, W, G, P>
        );

        impl<$($generic),*> ops::$name<V> for $left
        where
            V: Number,
            Self: Expression<Value = V, Form: StoredAsIs<<Self as Expression>::Name>>,
        {
            type Output = Expr<D, V>;

            fn $method(self, literal: V) -> Expr<D, V> {
                Expr::calculate($operator, self, Expr::<D, V>::literal(literal))
            }
        }
    };
    (
        @both $name:ident $method:ident $operator:literal [$($generic:ident),*] $left:ty, $right:ty
    ) => {
        impl<$($generic),*> ops::$name<$right> for $left
        where
            E: SameDocument<D>,
            Self: Expression<Form: StoredAsIs<<Self as Expression>::Name>>,
            $right: Expression<Form: StoredAsIs<<$right as Expression>::Name>>,
            ValueOf<Self>: Arithmetic<ValueOf<$right>>,
        {
            type Output = Expr<D, <ValueOf<Self> as Arithmetic<ValueOf<$right>>>::Output>;

            fn $method(self, other: $right) -> Self::Output {
                Expr::calculate($operator, self, other)
            }
        }
    };
}

type ValueOf<E> = <E as Expression>::Value;

operators! {
    Add add "$add";
    Sub sub "$subtract";
    Mul mul "$multiply";
    Div div "$divide";
    Rem rem "$mod";
}

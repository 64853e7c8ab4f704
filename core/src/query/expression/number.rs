//! Arithmetic that gives what its Rust type says, or fails.

use std::{borrow::Cow, ops};

use bson::Decimal128;
use serde::{Serialize, de::DeserializeOwned};

use super::{AsNumber, Expr, Expression, NumberOf, Term, Value};
use crate::{
    check::{Numeric, Path, SameDocument, StoredAsIs},
    error::{Error, Result},
    query::field::Field,
    shape::{Scalar, Shape},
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

/// The variable of the check that whole numbers have not overflowed.
pub(super) const UNCHECKED: &str = "unchecked";

/// How a type of number is stored, and which values it has.
#[derive(Clone)]
pub(crate) struct Width {
    /// What an error calls the place of the result.
    name: Cow<'static, str>,
    scalar: Scalar,
}

impl Width {
    pub(crate) fn of<N: Number>() -> Result<Self> {
        let name = std::any::type_name::<N>();
        Self::new(name, &Shape::of_leaf::<N>())
            .ok_or_else(|| Error::invalid(format!("`{name}` is not stored as a number")))
    }

    pub(crate) fn new(name: impl Into<Cow<'static, str>>, shape: &Shape) -> Option<Self> {
        let scalar = shape.scalar().filter(|scalar| scalar.is_number())?;
        Some(Self { name: name.into(), scalar })
    }

    pub(crate) fn named(self, name: String) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.scalar, Scalar::Whole(_))
    }

    pub(crate) fn is_decimal(&self) -> bool {
        self.scalar.is_decimal()
    }

    pub(crate) fn is_short_decimal(&self) -> bool {
        self.scalar == Scalar::ShortDecimal
    }

    pub(super) fn is_float(&self) -> bool {
        matches!(self.scalar, Scalar::Single | Scalar::Double)
    }

    pub(crate) fn complaint(&self) -> String {
        format!("a result is out of range for {}", self.name)
    }

    /// Converts an intermediate result. Whole numbers are kept in 64 bits until the last step.
    pub(crate) fn carry(&self, number: Term) -> Term {
        match self.scalar {
            Scalar::Whole(_) => number.apply("$toLong"),
            Scalar::Decimal | Scalar::ShortDecimal => number.apply("$toDecimal"),
            Scalar::Single => {
                let double = number.apply("$toDouble");
                to_single(double.clone()).replacing(double)
            }
            _ => number.apply("$toDouble"),
        }
    }

    /// Fails the operation if a sum or a product of longs has overflowed. MongoDB turns such a
    /// result into a double.
    pub(crate) fn without_overflow(&self, number: Term) -> Term {
        number.bind(UNCHECKED, |it| {
            it.clone().checked(it.has_type("double"), &self.complaint(), "$toLong")
        })
    }

    /// Fails the operation if a sum of whole numbers may have lost digits. It is a double after an
    /// overflow, or if one of the numbers was stored as a double.
    pub(crate) fn unless_rounded(&self, sum: Term) -> Term {
        if !self.is_whole() {
            return sum;
        }
        let is_exact = Term::call(
            "$and",
            [
                Term::call(
                    "$lt",
                    [sum.clone().apply("$abs"), Term::word(1_i64 << f64::MANTISSA_DIGITS)],
                ),
                Term::call("$eq", [sum.clone().apply("$trunc"), sum.clone()]),
            ],
        );
        let fails =
            sum.has_type("double").choose(Term::call("$not", [is_exact]), Term::word(false));
        sum.checked(fails, &self.complaint(), "$toLong")
    }

    /// Converts a result to what the type stores, and fails the operation if it has no such value.
    pub(crate) fn fit(&self, number: Term) -> Term {
        let Scalar::Whole(range) = self.scalar else { return self.carry(number) };
        let outside = [
            ("$lt", Some(range.least).filter(|least| *least > i64::MIN)),
            ("$gt", Some(range.greatest).filter(|greatest| *greatest < i64::MAX)),
            ("$eq", Some(0).filter(|_| !range.has_zero)),
        ];
        if outside.iter().all(|(_, bound)| bound.is_none()) {
            return self.carry(number);
        }
        number.bind("number", |number| {
            let test = |(operator, bound): (_, Option<i64>)| {
                Some(Term::call(operator, [number.clone(), Term::word(bound?)]))
            };
            let fails = Term::call(
                "$and",
                [number.is_present(), Term::call("$or", outside.into_iter().filter_map(test))],
            );
            number.clone().checked(
                fails,
                &self.complaint(),
                if range.is_long { "$toLong" } else { "$toInt" },
            )
        })
    }
}

/// Rounds a double to the nearest `f32`, for which MongoDB has no operator.
fn to_single(double: Term) -> Term {
    let power = |exponent| 2_f64.powi(exponent);
    let with = |operator, a: &Term, b: f64| Term::call(operator, [a.clone(), Term::word(b)]);
    double.bind("double", |double| {
        let size = double.clone().apply("$abs");
        // Veltkamp's splitting keeps the 24 leading bits.
        let spread = with("$multiply", &double, power(29) + 1.0);
        let normal = Term::call(
            "$subtract",
            [spread.clone(), Term::call("$subtract", [spread, double.clone()])],
        );
        // Below that range, adding this leaves no bit finer than the least `f32`.
        let tiny =
            with("$subtract", &with("$subtract", &double, -1.5 * power(-97)), 1.5 * power(-97));
        let infinite = with("$multiply", &double, f64::INFINITY);
        let large = with("$lt", &size, power(128) - power(103)).choose(normal, infinite);
        with("$lt", &size, power(-126)).choose(tiny, large)
    })
}

impl<D, N: Number> Expr<D, N> {
    pub(super) fn number(compute: impl FnOnce(&Width) -> Term) -> Self {
        Self::with_width(|width| width.carry(compute(width)).into())
    }

    fn with_width(compute: impl FnOnce(&Width) -> Value) -> Self {
        Self::plain(match Width::of::<N>() {
            Ok(width) => Value { width: Some(width.clone()), ..compute(&width) },
            Err(error) => Term::new(Err(error)).into(),
        })
    }

    fn calculate(operator: &str, left: impl Expression, right: impl Expression) -> Self {
        let (left, right) = (left.expr().value, right.expr().value);
        Self::with_width(|width| {
            // Whole numbers are divided as decimals, because a double has too few digits for a
            // long.
            let divides = operator == "$divide" && width.is_whole();
            let first =
                if divides { left.term.clone().apply("$toDecimal") } else { left.term.clone() };
            let step = width.carry(Term::call(operator, [first, right.term.clone()]));
            if !width.is_whole() || matches!(operator, "$divide" | "$mod") {
                return step.into();
            }
            // Once a step has overflowed, every later one is a double, so one check serves them
            // all.
            let long = |it: Value| it.unchecked.unwrap_or_else(|| it.term.apply("$toLong"));
            let unchecked = Term::call(operator, [left, right].map(long));
            let term = width.without_overflow(unchecked.clone()).replacing(step);
            Value { unchecked: Some(unchecked), ..term.into() }
        })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:literal;)*) => {$(
        operators!(@left $name $method $operator [D, V, M: Path] Field<D, V, M>);
        operators!(@left $name $method $operator [D, V, F, O] Expr<D, V, F, O>);
    )*};
    (@left $name:ident $method:ident $operator:literal [$($generics:tt)*] $left:ty) => {
        operators!(@both $name $method $operator [$($generics)*, E, W, N: Path] $left, Field<E, W, N>);
        operators!(
            @both $name $method $operator [$($generics)*, E, W, G, P] $left, Expr<E, W, G, P>
        );

        impl<$($generics)*> ops::$name<V> for $left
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
        @both $name:ident $method:ident $operator:literal [$($generics:tt)*] $left:ty, $right:ty
    ) => {
        impl<$($generics)*> ops::$name<$right> for $left
        where
            E: SameDocument<D>,
            Self: Expression<Form: AsNumber<ValueOf<Self>, <Self as Expression>::Name>>,
            $right: Expression<Form: AsNumber<ValueOf<$right>, <$right as Expression>::Name>>,
            NumberOf<Self>: Arithmetic<NumberOf<$right>>,
        {
            type Output = Expr<D, <NumberOf<Self> as Arithmetic<NumberOf<$right>>>::Output>;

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

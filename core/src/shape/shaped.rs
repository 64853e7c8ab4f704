//! The types whose shape is known from a trait: embedded structs, containers and common leaves.

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque},
    marker::PhantomData,
    rc::Rc,
    sync::Arc,
};

use bson::{Bson, DateTime, Decimal128, Document, oid::ObjectId};
use indexmap::{IndexMap, IndexSet};

use super::{Mark, Shape, UNKNOWN};
use crate::logic::{Bool, Is, No, Or};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a type argument of a generic document",
    label = "its stored form is not known",
    note = "add `#[derive(Embedded)]` to it or, to keep its inside unknown, `atomdoc::leaf!(YourType);`",
    note = "in generic code, add the bound `{Self}: atomdoc::Embedded`"
)]
pub trait Shaped {
    /// Looks for protected fields inside the type, `N` structs deep.
    type Inspect<N: Depth>: Verdict;
    /// What that finds, as a type. Generic code cannot turn a constant into one.
    type Protects: Bool;
    /// Whether it is an enum with our derive, perhaps optional or boxed.
    type IsEnum: Bool;

    fn shape() -> Shape;
}

/// A type that holds values of one other type.
pub trait Container {
    type Inner;

    fn around(inner: Shape) -> Shape;
}

pub trait Verdict {
    const PROTECTS: bool;
}

/// How many more structs to look into. Counting down is what ends the search in a recursive type.
pub trait Depth {
    type Inspect<T: Shaped>: Verdict;
}

pub struct Bottom;
pub struct Above<N>(PhantomData<N>);

type Four<N> = Above<Above<Above<Above<N>>>>;
pub type Deep = Four<Four<Four<Four<Bottom>>>>;

impl<const PROTECTS: bool> Verdict for Is<PROTECTS> {
    const PROTECTS: bool = PROTECTS;
}

impl Depth for Bottom {
    type Inspect<T: Shaped> = No;
}

impl<N: Depth> Depth for Above<N> {
    type Inspect<T: Shaped> = T::Inspect<N>;
}

/// Lets a type of yours without a derive of ours be the argument of a generic document.
///
/// Such a value can be compared and set whole.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Colour(u8, u8, u8);
///
/// # use atomdoc_core as atomdoc;
/// atomdoc::leaf!(Colour);
/// ```
#[macro_export]
macro_rules! leaf {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::__private::Shaped for $type {
            type Inspect<N: $crate::__private::Depth> = $crate::__private::No;
            type Protects = $crate::__private::No;
            type IsEnum = $crate::__private::No;

            fn shape() -> $crate::__private::Shape {
                $crate::__private::Shape::of_leaf::<Self>()
            }
        }
    )*};
}

leaf!(
    (),
    bool,
    char,
    String,
    Box<str>,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    isize,
    u8,
    u16,
    u32,
    u64,
    usize
);
leaf!(ObjectId, DateTime, Decimal128, bson::Uuid, bson::Binary, Bson);
#[cfg(feature = "serde_json")]
leaf!(serde_json::Value);
#[cfg(feature = "uuid")]
leaf!(uuid::Uuid);

impl<T> Shaped for PhantomData<T> {
    type Inspect<N: Depth> = No;
    type Protects = No;
    type IsEnum = No;

    fn shape() -> Shape {
        UNKNOWN.clone()
    }
}

impl Shaped for Document {
    type Inspect<N: Depth> = No;
    type Protects = No;
    type IsEnum = No;

    fn shape() -> Shape {
        // A key such as `$oid` makes it read as another type.
        Shape::Map { values: UNKNOWN.clone().into(), has_text_keys: false }
    }
}

macro_rules! containers {
    ($around:expr, $is_enum:ty => $([$($generics:tt)*] $type:ty),*) => {$(
        impl<T, $($generics)*> Container for $type {
            type Inner = T;

            fn around(inner: Shape) -> Shape {
                $around(Box::new(inner))
            }
        }

        impl<T: Shaped, $($generics)*> Shaped for $type {
            type Inspect<N: Depth> = T::Inspect<N>;
            type Protects = T::Protects;
            type IsEnum = $is_enum;

            fn shape() -> Shape {
                Self::around(T::shape())
            }
        }
    )*};
}

containers!(|inner: Box<Shape>| *inner, T::IsEnum => [] Box<T>, [] Arc<T>, [] Rc<T>);
containers!(Shape::Optional, T::IsEnum => [] Option<T>);
containers!(Shape::List, No => [] Vec<T>, [] VecDeque<T>, [] LinkedList<T>, [] BinaryHeap<T>);
containers!(Shape::List, No => [] Box<[T]>, [] Arc<[T]>);
containers!(Shape::Set, No => [] BTreeSet<T>, [S] HashSet<T, S>);
containers!(|item| in_order(Shape::Set(item)), No => [S] IndexSet<T, S>);
containers!(|item: Box<Shape>| Shape::Tuple(vec![*item; LENGTH]), No => [const LENGTH: usize] [T; LENGTH]);
containers!(map::<K>, No => [K: 'static] BTreeMap<K, T>, [K: 'static, S] HashMap<K, T, S>);
containers!(|values| in_order(map::<K>(values)), No => [K: 'static, S] IndexMap<K, T, S>);

fn in_order(shape: Shape) -> Shape {
    Shape::Marked(Mark::KeepsOrder, shape.into())
}

fn map<K: 'static>(values: Box<Shape>) -> Shape {
    Shape::Map { values, has_text_keys: TypeId::of::<K>() == TypeId::of::<String>() }
}

macro_rules! any_protects {
    () => { No };
    ($first:ident $($rest:ident)*) => { Or<$first::Protects, any_protects!($($rest)*)> };
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Verdict, $($rest: Verdict),*> Verdict for ($first, $($rest),*) {
            const PROTECTS: bool = $first::PROTECTS $(|| $rest::PROTECTS)*;
        }

        impl<$first: Shaped, $($rest: Shaped),*> Shaped for ($first, $($rest),*) {
            type Inspect<N: Depth> = ($first::Inspect<N>, $($rest::Inspect<N>),*);
            type Protects = any_protects!($first $($rest)*);
            type IsEnum = No;

            fn shape() -> Shape {
                Shape::Tuple(vec![$first::shape(), $($rest::shape()),*])
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

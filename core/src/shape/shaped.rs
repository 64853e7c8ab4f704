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

use super::{Shape, UNKNOWN};

pub trait Shaped {
    /// Looks for protected fields inside the type, `N` structs deep.
    type Inspect<N: Depth>: Verdict;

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

impl Verdict for Bottom {
    const PROTECTS: bool = false;
}

impl Depth for Bottom {
    type Inspect<T: Shaped> = Bottom;
}

impl<N: Depth> Depth for Above<N> {
    type Inspect<T: Shaped> = T::Inspect<N>;
}

macro_rules! leaves {
    ($($type:ty),*) => {$(
        impl Shaped for $type {
            type Inspect<N: Depth> = Bottom;

            fn shape() -> Shape {
                Shape::of_leaf::<Self>()
            }
        }
    )*};
}

leaves!(bool, char, String, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
leaves!(ObjectId, DateTime, Decimal128, bson::Uuid, Bson);

impl Shaped for Document {
    type Inspect<N: Depth> = Bottom;

    fn shape() -> Shape {
        // A key such as `$oid` makes it read as another type.
        Shape::Map { values: UNKNOWN.clone().into(), has_text_keys: false }
    }
}

macro_rules! containers {
    ($around:expr => $([$($generics:tt)*] $type:ty),*) => {$(
        impl<T, $($generics)*> Container for $type {
            type Inner = T;

            fn around(inner: Shape) -> Shape {
                $around(Box::new(inner))
            }
        }

        impl<T: Shaped, $($generics)*> Shaped for $type {
            type Inspect<N: Depth> = T::Inspect<N>;

            fn shape() -> Shape {
                Self::around(T::shape())
            }
        }
    )*};
}

containers!(|inner: Box<Shape>| *inner => [] Box<T>, [] Arc<T>, [] Rc<T>);
containers!(Shape::Optional => [] Option<T>);
containers!(Shape::List => [] Vec<T>, [] VecDeque<T>, [] LinkedList<T>, [] BinaryHeap<T>);
containers!(Shape::List => [] Box<[T]>, [] Arc<[T]>);
containers!(Shape::Set => [] BTreeSet<T>, [S] HashSet<T, S>, [S] IndexSet<T, S>);
containers!(|item: Box<Shape>| Shape::Tuple(vec![*item; LENGTH]) => [const LENGTH: usize] [T; LENGTH]);
containers!(map::<K> => [K: 'static] BTreeMap<K, T>, [K: 'static, S] HashMap<K, T, S>);
containers!(map::<K> => [K: 'static, S] IndexMap<K, T, S>);

fn map<K: 'static>(values: Box<Shape>) -> Shape {
    Shape::Map { values, has_text_keys: TypeId::of::<K>() == TypeId::of::<String>() }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Verdict, $($rest: Verdict),*> Verdict for ($first, $($rest),*) {
            const PROTECTS: bool = $first::PROTECTS $(|| $rest::PROTECTS)*;
        }

        impl<$first: Shaped, $($rest: Shaped),*> Shaped for ($first, $($rest),*) {
            type Inspect<N: Depth> = ($first::Inspect<N>, $($rest::Inspect<N>),*);

            fn shape() -> Shape {
                Shape::Tuple(vec![$first::shape(), $($rest::shape()),*])
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

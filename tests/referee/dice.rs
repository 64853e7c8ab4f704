//! Random values from few enough that they often meet.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::Hash,
};

use indexmap::{IndexMap, IndexSet};

pub struct Dice {
    rng: fastrand::Rng,
    /// How deep filters nest.
    pub depth: usize,
}

pub trait Random: Sized {
    fn random(dice: &mut Dice) -> Self;
}

/// Evaluates one of the expressions.
macro_rules! pick {
    ($dice:ident: $($choice:expr),+ $(,)?) => {'picked: {
        let mut left = $dice.below([$(stringify!($choice)),+].len()) + 1;
        $(
            left -= 1;
            if left == 0 {
                break 'picked ($choice);
            }
        )+
        unreachable!()
    }};
}

/// Makes a type one of these values, or a struct of random fields.
macro_rules! random {
    ($type:ident { $($field:ident),* }) => {
        impl $crate::dice::Random for $type {
            fn random(dice: &mut $crate::dice::Dice) -> Self {
                Self { $($field: dice.any()),* }
            }
        }
    };
    ($type:ty, $dice:ident: $($choice:expr),+) => {
        impl $crate::dice::Random for $type {
            fn random($dice: &mut $crate::dice::Dice) -> Self {
                pick!($dice: $($choice),+)
            }
        }
    };
}

impl Dice {
    pub fn new(seed: u64, depth: usize) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), depth }
    }

    pub fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.rng.usize(..end)
    }

    pub fn any<T: Random>(&mut self) -> T {
        T::random(self)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.rng.shuffle(items);
    }

    /// One of the values that are stored, or a random one.
    pub fn near<T: Random + Clone>(&mut self, stored: impl IntoIterator<Item = T>) -> T {
        let (mut own, stored) = (Self::new(self.seed(), 0), Vec::from_iter(stored));
        stored.get(own.below(stored.len() * 3 / 2 + 1)).cloned().unwrap_or_else(|| own.any())
    }
}

random!(bool, dice: false, true);
random!(i64, dice: -1, 0, 0, 1, 2, 10);
random!(i32, dice: -2, -1, 0, 1, 2, 2, i32::MAX, i32::MIN, i32::MAX / 2 + 1);
random!(u32, dice: 0, 1, 1, 2, 3, u32::MAX, u32::MAX / 3);
random!(f32, dice: 0.0, 0.1, 0.2, -0.3, 1.5, 16_777_216.0, 1e-40, 3e38);
random!(f64, dice: 0.0, 0.5, -1.5, 2.0, f64::NAN);
random!(String, dice: "a".into(), "b".into(), "ab".into(), "0".into(), "1".into(), "member".into());

impl<T: Random> Random for Option<T> {
    fn random(dice: &mut Dice) -> Self {
        (dice.below(3) > 0).then(|| dice.any())
    }
}

impl<A: Random, B: Random> Random for (A, B) {
    fn random(dice: &mut Dice) -> Self {
        (dice.any(), dice.any())
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $type:ty: $item:ty),*) => {$(
        impl<$($generics)*> Random for $type {
            fn random(dice: &mut Dice) -> Self {
                (0..dice.below(4)).map(|_| dice.any::<$item>()).collect()
            }
        }
    )*};
}

collections!(
    [T: Random] Vec<T>: T,
    [T: Random + Ord] BTreeSet<T>: T,
    [T: Random + Eq + Hash] HashSet<T>: T,
    [T: Random + Eq + Hash] IndexSet<T>: T,
    [K: Random + Eq + Hash, T: Random] IndexMap<K, T>: (K, T),
    [T: Random] BTreeMap<String, T>: (String, T)
);

//! Typed ids of other documents.

use std::{
    cmp::Ordering,
    collections::{BTreeSet, HashSet, VecDeque},
    fmt,
    hash::{Hash, Hasher, RandomState},
};

use indexmap::IndexSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{IdField, Model};
use crate::{
    check::{Comparable, Dynamic, No, Ordered, Yes},
    query::{Filter, IntoFilter, IntoKey, Key},
    shape::{Depth, Shape, Shaped},
};

/// The id of a document of type `D`. It is stored, and written in JSON, exactly as that document's
/// `_id` is.
///
/// Use it as a key, or pass it to [`load`](crate::Repository::load) or
/// [`join`](crate::action::Aggregate::join). Nothing makes sure that the document exists.
///
/// ```
/// # atomdoc_sample::example!(users, orders => {
/// // `Order::user` is a `Ref<User>`.
/// let order = orders.get(Order::by_id(3)).required().await?;
/// let buyer = users.get(order.user).required().await?;
/// assert_eq!(Ref::to(&buyer), order.user);
/// # });
/// ```
pub struct Ref<D: Model>(D::Id);

impl<D: Model> Ref<D> {
    /// Refers to the document with this `_id`.
    pub const fn new(id: D::Id) -> Self {
        Self(id)
    }

    /// Refers to this document.
    pub fn to(document: &D) -> Self
    where
        D: Identified<Id: Clone>,
    {
        Self(document.stored_id().clone())
    }

    /// The document's `_id`.
    pub const fn id(&self) -> &D::Id {
        &self.0
    }

    /// The document's `_id`, by value.
    pub fn into_id(self) -> D::Id {
        self.0
    }
}

#[diagnostic::on_unimplemented(
    message = "a `{Self}` may have no `_id` field, or `None` in it, so there is no id to refer to",
    note = "use `Ref::new(id)`"
)]
#[doc(hidden)]
pub trait Identified: Model {
    fn stored_id(&self) -> &Self::Id;
}

/// The type of a field that holds references.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not a `Ref`, or an `Option` or a list of them"
)]
pub trait Refers {
    type Target: Model;
    /// How many lists are around each reference.
    const LISTS: usize = 0;
}

impl<D: Model> Refers for Ref<D> {
    type Target = D;
}

macro_rules! holders {
    ($lists:literal => $($holder:ty),*) => {$(
        impl<R: Refers> Refers for $holder {
            type Target = R::Target;
            const LISTS: usize = R::LISTS + $lists;
        }
    )*};
}

holders!(0 => Option<R>);
holders!(1 => Vec<R>, VecDeque<R>, BTreeSet<R>, HashSet<R>, IndexSet<R, RandomState>);

impl<D: Model<IdField: Comparable<D::Id>>> Ordered for Ref<D> {}

impl<D: Model> Shaped for Ref<D> {
    type Inspect<N: Depth> = No;
    type Protects = No;
    type IsEnum = No;

    fn shape() -> Shape {
        Shape::of_leaf::<Self>()
    }
}

macro_rules! keys {
    ($($reference:ty $(where $bound:ident)? => $id:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<D: Model $(<Id: $bound>)?> IntoKey<D> for $reference {
            type Fields = Dynamic;

            fn into_key(self) -> Key<D> {
                D::key($id(self))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<D: Model $(<Id: $bound>)?> IntoFilter<D> for $reference {
            type IsKey = Yes;

            fn into_filter(self) -> Filter<D> {
                self.into_key().into()
            }
        }
    )*};
}

keys! {
    Ref<D> => Ref::into_id;
    &Ref<D> where Clone => |reference: &Ref<D>| reference.0.clone();
}

impl<D: Model> Serialize for Ref<D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        D::IdField::serialize(&self.0, serializer)
    }
}

impl<'de, D: Model> Deserialize<'de> for Ref<D> {
    fn deserialize<S: Deserializer<'de>>(deserializer: S) -> Result<Self, S::Error> {
        D::IdField::deserialize(deserializer).map(Self)
    }
}

// Derives would ask for each trait of `D`, not of its id.
impl<D: Model<Id: Clone>> Clone for Ref<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D: Model<Id: Copy>> Copy for Ref<D> {}

impl<D: Model<Id: PartialEq>> PartialEq for Ref<D> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<D: Model<Id: Eq>> Eq for Ref<D> {}

impl<D: Model<Id: PartialOrd>> PartialOrd for Ref<D> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

impl<D: Model<Id: Ord>> Ord for Ref<D> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<D: Model<Id: Hash>> Hash for Ref<D> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<D: Model<Id: fmt::Debug>> fmt::Debug for Ref<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ref").field(&self.0).finish()
    }
}

impl<D: Model<Id: fmt::Display>> fmt::Display for Ref<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

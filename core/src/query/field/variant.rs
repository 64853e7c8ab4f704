//! The variants of an enum, and the filters that ask for one.

use std::{fmt, marker::PhantomData};

use super::{Field, Route};
use crate::{
    check::{Filterable, HasFields, Link, Nested, OfVariant, Path, SameDocument},
    query::filter::{Filter, Node, Predicate},
    shape::Variants,
};

/// A unit or struct variant of the enum `E`, such as `State::PLACED`.
///
/// The constant of a newtype variant is a [`Field`] instead, so that a path can go on into it.
pub struct Variant<E> {
    variants: Variants,
    of: PhantomData<fn() -> E>,
}

impl<E> Variant<E> {
    #[doc(hidden)]
    pub const fn new(variants: Variants) -> Self {
        Self { variants, of: PhantomData }
    }
}

/// The constant of a variant, of whichever kind.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the constant of a variant",
    note = "pass a constant such as `State::PLACED`; to compare with a whole value, use `eq`",
    note = "a variant in capitals, such as `V1`, has the constant `V1_VARIANT`"
)]
pub trait IntoVariant {
    /// The enum that it belongs to.
    type Enum;

    #[doc(hidden)]
    fn variants(self) -> Variants;
}

impl<E> IntoVariant for Variant<E> {
    type Enum = E;

    fn variants(self) -> Variants {
        self.variants
    }
}

impl<E, V, M: OfVariant> IntoVariant for Field<E, V, M> {
    type Enum = E;

    fn variants(self) -> Variants {
        let Link::Member(variants, _) = self.links else {
            unreachable!("the derive marks only a variant's own constant")
        };
        variants
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches where this enum has the variant, whatever its fields hold.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are shipped.
    /// assert_eq!(orders.count(Order::STATE.is(State::SHIPPED)).await?, 2);
    /// # });
    /// ```
    pub fn is<C: IntoVariant>(self, variant: C) -> Filter<D>
    where
        V: Nested<M>,
        C::Enum: SameDocument<V::Struct>,
        M: Filterable,
        M::Form: HasFields<M>,
    {
        Filter::new(Node::field(self.route(), Predicate::Is(variant.variants())))
    }
}

impl<D> Filter<D> {
    /// Matches the documents that have this variant, if the document type is an enum. In
    /// `elem_match`, it does the same for an array's elements.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// #[derive(Serialize, Deserialize, Document)]
    /// #[document(collection = "pets")]
    /// #[serde(tag = "kind")]
    /// enum Pet {
    ///     Cat { name: String },
    ///     Dog { name: String },
    /// }
    ///
    /// let pets = db.repository::<Pet>().await?;
    /// pets.insert_many([Pet::Cat { name: "Tom".into() }, Pet::Dog { name: "Rex".into() }]).await?;
    /// assert_eq!(pets.count(Filter::is(Pet::CAT)).await?, 1);
    /// # });
    /// ```
    pub fn is(variant: impl IntoVariant<Enum = D>) -> Self {
        Self::new(Node::field(Route::ELEMENT, Predicate::Is(variant.variants())))
    }
}

impl<E> Clone for Variant<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Variant<E> {}

/// Prints the name that the variant is stored by.
impl<E> fmt::Display for Variant<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.variants.first().name)
    }
}

debug_as_display!([E] Variant<E>);

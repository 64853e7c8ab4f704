use std::marker::PhantomData;

use super::{
    And, Bool, Digits, End, Form, General, Is, Link, Links, Loose, Mention, Natural, No, Or, Owned,
    Yes,
};

/// All that the compiler knows about where a [`Field`](crate::Field) points.
pub trait Path {
    type Links: Links;
    /// Its place in the trie of written paths.
    type Number: Digits;
    type Role: Role;
    type Form: Form;
    /// What decides whether its values can be sorted: [`ByType`](super::ByType), an attribute, or a
    /// `with` module.
    type Order;
    type Presence: Presence;
    /// Whether its value holds a write-once or `inc` field.
    type Protects: Bool;
    /// Whether its value is an enum with our derive, so that `set` can change the variant.
    type IsEnum: Bool;
    /// What to suggest if its values do not order.
    type Advice;
    type Place: Place;
    /// Whether a write to it needs a parent that may be missing.
    type NeedsParent: Bool;
    /// Whether it leads through something that a document may lack.
    type MayLack: Bool;
    /// The marker of its last step.
    type Last;
}

impl<P: Path> Mention for P {
    type Or<M: Mention> = P;
}

/// The marker that the derive emits for one field. Its name is what error messages show.
pub trait Declared {
    type Is: Path;
}

/// Implements [`Path`]: the facts in brackets are those of another path, and the rest are given.
macro_rules! path {
    ([$($generics:tt)*] $type:ty { like $like:ty: [$($same:ident)*], $($fact:ident = $value:ty;)* }) => {
        impl<$($generics)*> Path for $type {
            $(type $same = <$like as Path>::$same;)*
            $(type $fact = $value;)*
        }
    };
}

pub struct Spec<
    Number,
    Role,
    Form,
    Order,
    Presence,
    Protects,
    IsEnum = No,
    Advice = General,
    MayLack = No,
>(
    PhantomData<(Number, Role, Form, Order, Presence)>,
    PhantomData<(Protects, IsEnum, Advice, MayLack)>,
);

impl<N: Digits, R: Role, F: Form, O, P: Presence, G: Bool, E: Bool, A, L: Bool> Path
    for Spec<N, R, F, O, P, G, E, A, L>
{
    type Links = Link;
    type Number = N;
    type Role = R;
    type Form = F;
    type Order = O;
    type Presence = P;
    type Protects = G;
    type IsEnum = E;
    type Advice = A;
    type Place = Named;
    type NeedsParent = No;
    type MayLack = L;
    type Last = Self;
}

path!([M: Declared] M {
    like M::Is: [Number Role Form Order Presence Protects IsEnum Advice MayLack],
    Links = Link; Place = Named; NeedsParent = No; Last = M;
});

/// The value inside an `Option`.
pub struct Inside<P>(PhantomData<P>);

path!([P: Path] Inside<P> {
    like P: [Links Number Role Form Order Presence Protects IsEnum Advice Place Last],
    NeedsParent = Yes; MayLack = Yes;
});

/// The fields of an enum's stored variant.
pub struct InEnum<P>(PhantomData<P>);

path!([P: Path] InEnum<P> {
    like P: [Links Number Role Form Order Presence Protects IsEnum Advice Place MayLack Last],
    NeedsParent = Yes;
});

/// A document type that is stored inside another, where its fields have no roles.
pub struct Snapshot<P>(PhantomData<P>);

path!([P: Path] Snapshot<P> {
    like P: [Links Number Form Order Presence IsEnum Advice Place NeedsParent MayLack Last],
    Role = <P::Role as Role>::Over<NoRoles>; Protects = No;
});

/// A field of an embedded struct.
pub struct Dot<Parent, Child>(PhantomData<(Parent, Child)>);

path!([P: Path, C: Path] Dot<P, C> {
    like C: [Form Order Presence IsEnum Advice Last],
    Links = (P::Links, C::Links);
    Number = <P::Number as Digits>::Then<C::Number>;
    Role = <P::Role as Role>::Over<C::Role>;
    Protects = And<P::Protects, C::Protects>;
    Place = <P::Place as Place>::Then<C::Place>;
    NeedsParent = Or<Or<P::NeedsParent, C::NeedsParent>, <P::Presence as Presence>::MustExist>;
    MayLack = Or<P::MayLack, C::MayLack>;
});

/// An element of an array, reached as `How` says.
pub struct Element<Array, How>(PhantomData<(Array, How)>);

path!([P: Path, How: Pick] Element<P, How> {
    like P: [Role Order Protects Advice],
    Links = (P::Links, How::Link);
    Number = <P::Number as Digits>::Then<Loose>;
    Form = <P::Form as Form>::Inner;
    Place = <P::Place as Place>::Then<How::Place>;
    Presence = Required; IsEnum = No; NeedsParent = Yes; MayLack = Yes; Last = Self;
});

/// An entry of a map.
pub struct Entry<Map>(PhantomData<Map>);

path!([P: Path] Entry<P> {
    like P: [Role Order Protects Advice Place NeedsParent],
    Links = (P::Links, Owned);
    Number = <P::Number as Digits>::Then<Loose>;
    Form = <P::Form as Form>::Inner;
    Presence = Keyed; IsEnum = No; MayLack = Yes; Last = Self;
});

/// The marker of [`element()`](crate::element). It counts as protected because [`Dot`] is protected
/// only if both its parts are, so that `.dot(element())` leaves the answer to its parent.
pub struct Itself;

impl Declared for Itself {
    type Is = Spec<Loose, Set, Natural, super::ByType, Required, Yes>;
}

/// The left or the right part of a joined row.
pub struct Side;

impl Declared for Side {
    type Is = Spec<End, Set, Natural, super::ByType, Required, Yes>;
}

/// The marker of a variant, as opposed to that of a field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is a field, not a variant",
    note = "pass a variant's constant, such as `State::PLACED`"
)]
pub trait OfVariant: Declared {}

pub trait Role {
    /// The role of a child that is itself declared `R`.
    type Over<R: Role>: Role;
    /// What this role becomes inside a [`Snapshot`].
    type InSnapshot: Role;
}

macro_rules! roles {
    ($($(#[$doc:meta])* $role:ident: $over:ty, $in_snapshot:ty;)*) => {$(
        $(#[$doc])*
        pub struct $role;

        impl Role for $role {
            type Over<R: Role> = $over;
            type InSnapshot = $in_snapshot;
        }
    )*};
}

roles! {
    Set: R, NoRoles;
    WriteOnce: Self, NoRoles;
    Inc: Self, NoRoles;
    SetInc: Self, NoRoles;
    Kept: Self, NoRoles;
    /// The name of an enum's variant.
    Tag: Self, Self;
    /// As `Set`, but it also overrides the roles of the fields inside it.
    NoRoles: R::InSnapshot, Self;
}

pub trait Presence {
    type IsOption: Bool;
    /// Whether it must exist before a field inside it is written. Otherwise the write would create
    /// a struct with only that field.
    type MustExist: Bool;
}

pub struct Required;
pub struct Optional;
pub struct Defaulted;
/// A map's entry.
pub struct Keyed;

macro_rules! presences {
    ($($presence:ty: $is_option:ty, $must_exist:ty;)*) => {$(
        impl Presence for $presence {
            type IsOption = $is_option;
            type MustExist = $must_exist;
        }
    )*};
}

presences! {
    Required: No, No;
    Optional: Yes, Yes;
    Defaulted: No, No;
    Keyed: No, Yes;
}

/// The presence of a field whose type may be an alias of an `Option`.
pub type OptionalIf<const OPTION: bool, Otherwise> =
    <Is<OPTION> as Bool>::Either<Optional, Otherwise>;

/// How a path goes through arrays, which decides where it can be used.
pub trait Place {
    type Then<P: Place>: Place;
    type Reads: Bool;
    type Writes: Bool;
    type Indexes: Bool;
}

/// Through no array.
pub struct Named;
/// Through `.at(n)`.
pub struct At;
/// Through `.any()`.
pub struct Any;
/// Through `.matched()` or `.each()`.
pub struct Positional;
/// Through `.filtered(..)`.
pub struct Filtered;
pub struct Both<A, B>(PhantomData<(A, B)>);

impl Place for Named {
    type Then<P: Place> = P;
    type Reads = Yes;
    type Writes = Yes;
    type Indexes = No;
}
impl Place for At {
    type Then<P: Place> = Both<Self, P>;
    type Reads = Yes;
    type Writes = Yes;
    type Indexes = Yes;
}
impl Place for Any {
    type Then<P: Place> = Both<Self, P>;
    type Reads = Yes;
    type Writes = No;
    type Indexes = No;
}
impl Place for Positional {
    type Then<P: Place> = Both<Self, P>;
    type Reads = No;
    type Writes = Yes;
    type Indexes = No;
}

impl<A: Place, B: Place> Place for Both<A, B> {
    type Then<P: Place> = Both<Self, P>;
    type Reads = And<A::Reads, B::Reads>;
    type Writes = And<A::Writes, B::Writes>;
    type Indexes = Or<A::Indexes, B::Indexes>;
}

/// A way to reach the elements of an array.
pub trait Pick {
    type Link: Links;
    type Place: Place;
}

macro_rules! picks {
    ($($how:ty: $link:ty, $place:ty;)*) => {$(
        impl Pick for $how {
            type Link = $link;
            type Place = $place;
        }
    )*};
}

picks! {
    At: Link, At;
    Any: Link, Any;
    Positional: Link, Positional;
    Filtered: Owned, Positional;
}

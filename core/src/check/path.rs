use std::marker::PhantomData;

use super::{Bool, Digits, Is, Loose, No, Yes};

/// All that the compiler knows about where a [`Field`](crate::Field) points.
pub trait Path {
    /// Its place in the trie of written paths.
    type Number: Digits;
    type Role: Role;
    /// [`Natural`], [`Custom`] or [`Flattened`].
    type Form;
    /// [`ByType`], [`Unordered`], [`DeclaredOrdered`] or [`Date`].
    type Order;
    type Presence: Presence;
    /// Whether its value holds a write-once or `inc` field.
    type Protects: Bool;
    type Place: Place;
    /// Whether a write to it needs a parent that may be missing.
    type NeedsParent: Bool;
}

/// The marker that the derive emits for one field. Its name is what error messages show.
pub trait Declared {
    type Is: Path;
}

pub struct Spec<Number, Role, Form, Order, Presence, Protects>(
    PhantomData<(Number, Role, Form, Order, Presence, Protects)>,
);

impl<N: Digits, R: Role, F, O, P: Presence, G: Bool> Path for Spec<N, R, F, O, P, G> {
    type Number = N;
    type Role = R;
    type Form = F;
    type Order = O;
    type Presence = P;
    type Protects = G;
    type Place = Named;
    type NeedsParent = No;
}

impl<M: Declared> Path for M {
    type Number = <M::Is as Path>::Number;
    type Role = <M::Is as Path>::Role;
    type Form = <M::Is as Path>::Form;
    type Order = <M::Is as Path>::Order;
    type Presence = <M::Is as Path>::Presence;
    type Protects = <M::Is as Path>::Protects;
    type Place = Named;
    type NeedsParent = No;
}

/// The value inside an `Option`.
pub struct Inside<P>(PhantomData<P>);

impl<P: Path> Path for Inside<P> {
    type Number = P::Number;
    type Role = P::Role;
    type Form = P::Form;
    type Order = P::Order;
    type Presence = P::Presence;
    type Protects = P::Protects;
    type Place = P::Place;
    type NeedsParent = Yes;
}

/// A field of an embedded struct.
pub struct Dot<Parent, Child>(PhantomData<(Parent, Child)>);

impl<P: Path, C: Path> Path for Dot<P, C> {
    type Number = <P::Number as Digits>::Then<C::Number>;
    type Role = <P::Role as Role>::Over<C::Role>;
    type Form = C::Form;
    type Order = C::Order;
    type Presence = C::Presence;
    type Protects = And<P::Protects, C::Protects>;
    type Place = <P::Place as Place>::Then<C::Place>;
    type NeedsParent = Or<Or<P::NeedsParent, C::NeedsParent>, <P::Presence as Presence>::MustExist>;
}

/// An element of an array, reached as `How` says.
pub struct Element<Array, How>(PhantomData<(Array, How)>);

impl<P: Path, How: Place> Path for Element<P, How> {
    type Number = <P::Number as Digits>::Then<Loose>;
    type Role = P::Role;
    type Form = Natural;
    type Order = P::Order;
    type Presence = Required;
    type Protects = P::Protects;
    type Place = <P::Place as Place>::Then<How>;
    type NeedsParent = Yes;
}

/// An entry of a map.
pub struct Entry<Map>(PhantomData<Map>);

impl<P: Path> Path for Entry<P> {
    type Number = <P::Number as Digits>::Then<Loose>;
    type Role = P::Role;
    type Form = Natural;
    type Order = P::Order;
    type Presence = Keyed;
    type Protects = P::Protects;
    type Place = P::Place;
    type NeedsParent = P::NeedsParent;
}

/// The array element that a filter is about. It counts as protected, so that `.dot(element())` is
/// as protected as what comes before it.
pub struct Itself;

impl Declared for Itself {
    type Is = Spec<Loose, Set, Natural, ByType, Required, Yes>;
}

pub trait Role {
    /// The role of a child that is itself declared `R`.
    type Over<R: Role>: Role;
}

pub struct Set;
pub struct WriteOnce;
pub struct Inc;
pub struct SetInc;
pub struct Kept;

impl Role for Set {
    type Over<R: Role> = R;
}
impl Role for WriteOnce {
    type Over<R: Role> = Self;
}
impl Role for Inc {
    type Over<R: Role> = Self;
}
impl Role for SetInc {
    type Over<R: Role> = Self;
}
impl Role for Kept {
    type Over<R: Role> = Self;
}

/// Stored as its type serializes.
pub struct Natural;
/// Stored through `with` or `serialize_with`, so nothing is known about its inside.
/// `MODULE` tells one module from another.
pub struct Custom<const MODULE: u64>;
/// Stored as fields of the struct around it.
pub struct Flattened;

pub struct ByType;
pub struct Unordered;
pub struct DeclaredOrdered;
pub struct Date;

/// The order of a field whose `with` module may be `atomdoc::date`.
pub type DateIf<const DATE: bool> = <Is<DATE> as Bool>::Either<Date, Unordered>;

pub trait Presence {
    type IsOption: Bool;
    /// Whether a write beneath it would make half a value where it is absent.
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
pub type OptionalIf<const OPTION: bool, Otherwise> = <Is<OPTION> as Bool>::OptionalOr<Otherwise>;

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
/// Through `$`, `$[]` or `$[name]`.
pub struct Positional;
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

pub(super) type Or<A, B> = <A as Bool>::Or<B>;
type And<A, B> = <Or<<A as Bool>::Not, <B as Bool>::Not> as Bool>::Not;

impl<A: Place, B: Place> Place for Both<A, B> {
    type Then<P: Place> = Both<Self, P>;
    type Reads = And<A::Reads, B::Reads>;
    type Writes = And<A::Writes, B::Writes>;
    type Indexes = Or<A::Indexes, B::Indexes>;
}

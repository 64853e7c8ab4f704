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
    /// Whether the struct around it decodes with this field alone.
    type Suffices: Bool;
    type Place: Place;
    /// Whether a write to it needs a parent that may be missing.
    type NeedsParent: Bool;
    /// Whether it lies beneath a field that may be missing and stand for its default.
    type InDefault: Bool;
}

/// The marker that the derive emits for one field. Its name is what error messages show.
pub trait Declared {
    type Is: Path;
}

pub struct Spec<Number, Role, Form, Order, Presence, Protects, Suffices>(
    PhantomData<(Number, Role, Form, Order, Presence, Protects, Suffices)>,
);

impl<N: Digits, R: Role, F, O, P: Presence, G: Bool, S: Bool> Path for Spec<N, R, F, O, P, G, S> {
    type Number = N;
    type Role = R;
    type Form = F;
    type Order = O;
    type Presence = P;
    type Protects = G;
    type Suffices = S;
    type Place = Named;
    type NeedsParent = No;
    type InDefault = No;
}

impl<M: Declared> Path for M {
    type Number = <M::Is as Path>::Number;
    type Role = <M::Is as Path>::Role;
    type Form = <M::Is as Path>::Form;
    type Order = <M::Is as Path>::Order;
    type Presence = <M::Is as Path>::Presence;
    type Protects = <M::Is as Path>::Protects;
    type Suffices = <M::Is as Path>::Suffices;
    type Place = Named;
    type NeedsParent = No;
    type InDefault = No;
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
    type Suffices = P::Suffices;
    type Place = P::Place;
    type NeedsParent = Yes;
    type InDefault = No;
}

/// A field of an embedded struct.
pub struct Dot<Parent, Child>(PhantomData<(Parent, Child)>);

/// Whether a write to `C` could make half a struct where `P` is missing.
pub type MakesHalf<P, C> = Or<
    <<P as Path>::Presence as Presence>::MustExist<<C as Path>::Suffices>,
    And<<P as Path>::InDefault, <<C as Path>::Suffices as Bool>::Not>,
>;

impl<P: Path, C: Path> Path for Dot<P, C> {
    type Number = <P::Number as Digits>::Then<C::Number>;
    type Role = <P::Role as Role>::Over<C::Role>;
    type Form = C::Form;
    type Order = C::Order;
    type Presence = C::Presence;
    type Protects = C::Protects;
    type Suffices = And<P::Suffices, C::Suffices>;
    type Place = <P::Place as Place>::Then<C::Place>;
    type NeedsParent = Or<Or<P::NeedsParent, C::NeedsParent>, MakesHalf<P, C>>;
    type InDefault = Or<Or<P::InDefault, C::InDefault>, <P::Presence as Presence>::IsDefaulted>;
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
    type Suffices = P::Suffices;
    type Place = <P::Place as Place>::Then<How>;
    type NeedsParent = Yes;
    type InDefault = No;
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
    type Suffices = P::Suffices;
    type Place = P::Place;
    type NeedsParent = P::NeedsParent;
    type InDefault = No;
}

/// The array element that a filter is about.
pub struct Itself;

impl Declared for Itself {
    type Is = Spec<Loose, Set, Natural, ByType, Required, No, No>;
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
pub struct Custom;
/// Stored as fields of the struct around it.
pub struct Flattened;

pub struct ByType;
pub struct Unordered;
pub struct DeclaredOrdered;
pub struct Date;

/// The order of a field whose `with` module may be `atomdoc::date`.
pub type DateIf<const DATE: bool> = <Is<DATE> as DateOrNot>::Order;

pub trait DateOrNot {
    type Order;
}
impl DateOrNot for Yes {
    type Order = Date;
}
impl DateOrNot for No {
    type Order = Unordered;
}

pub trait Presence {
    type IsDefaulted: Bool;
    type MustExist<ChildSuffices: Bool>: Bool;
}

pub struct Required;
pub struct Optional;
pub struct Defaulted;
/// A map's entry.
pub struct Keyed;

impl Presence for Required {
    type IsDefaulted = No;
    type MustExist<ChildSuffices: Bool> = No;
}
impl Presence for Optional {
    type IsDefaulted = No;
    type MustExist<ChildSuffices: Bool> = Yes;
}
impl Presence for Defaulted {
    type IsDefaulted = Yes;
    type MustExist<ChildSuffices: Bool> = ChildSuffices::Not;
}
impl Presence for Keyed {
    type IsDefaulted = No;
    type MustExist<ChildSuffices: Bool> = Yes;
}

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

type Or<A, B> = <A as Bool>::Or<B>;
type And<A, B> = <Or<<A as Bool>::Not, <B as Bool>::Not> as Bool>::Not;

impl<A: Place, B: Place> Place for Both<A, B> {
    type Then<P: Place> = Both<Self, P>;
    type Reads = And<A::Reads, B::Reads>;
    type Writes = And<A::Writes, B::Writes>;
    type Indexes = Or<A::Indexes, B::Indexes>;
}

//! One trait for each mistake, whose message is the error that the user reads. The traits at the
//! end bundle them for method signatures.

use std::marker::PhantomData;

use super::*;
use crate::shape::Codec;

/// Declares a rule and the types that obey it.
macro_rules! rule {
    ($name:ident $(<$($parameter:ident),*>)? $message:literal $note:literal => $($holds:ty),*) => {
        #[diagnostic::on_unimplemented(
            message = $message, label = "not allowed here", note = $note
        )]
        pub trait $name $(<$($parameter),*>)? {}
        rule!(@holds $name [$($($parameter),*)?] $($holds),*);
    };
    (@holds $name:ident $parameters:tt $($holds:ty),*) => {
        $(rule!(@one $name $parameters $holds);)*
    };
    (@one $name:ident [$($parameter:ident),*] $holds:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($parameter),*> $name<$($parameter),*> for $holds {}
    };
}

rule!(SameDocument<D>
    "this belongs to `{Self}`, but the document here is `{D}`"
    "a field of an embedded struct is reached through its parent: `Parent::FIELD.dot(Child::FIELD)`"
    => D);

rule!(NotKept<F>
    "`{F}` is kept by the library, so it cannot be written by hand"
    "this holds for `version`, `created_at`, `updated_at`, `deleted_at`, `auto_increment` and \
     `tenant` fields"
    => Set, WriteOnce, Inc, SetInc, Tag, NoRoles);

rule!(NotTag<F>
    "`{F}` is the tag of an enum, so it cannot be written alone"
    "set the whole enum, which also replaces the variant's fields"
    => Set, WriteOnce, Inc, SetInc, Kept, NoRoles);

rule!(NotWriteOnce<F>
    "`{F}` is write-once, so an update cannot change it"
    "`_id` and `#[document(set_on_insert)]` fields get their value at creation: use \
     `.set_on_insert(..)` in an upsert"
    => Set, Inc, SetInc, Kept, Tag, NoRoles);

rule!(NotCounter<F>
    "`{F}` is an `inc` field, so it cannot be overwritten"
    "use `.inc(..)` or `.dec(..)`, or declare it `#[document(set, inc)]` to allow both"
    => Set, WriteOnce, SetInc, Kept, Tag, NoRoles);

rule!(Counts<F>
    "`{F}` is not declared `inc`, so it cannot be incremented or decremented"
    "declare it `#[document(inc)]`, or `#[document(set, inc)]` to allow `set` too"
    => Inc, SetInc);

rule!(Multiplies<F>
    "`{F}` is not declared `set, inc`, so it cannot be multiplied"
    "declare it `#[document(set, inc)]`"
    => SetInc);

rule!(ProtectsNothing<F>
    "`{F}` holds a write-once or `inc` field, so it cannot be overwritten whole"
    "write its fields one by one with `.dot(..)`, use `push` and `pull` for an array, or use `save`; \
     in generic code, add the bound `atomdoc::Unprotected`"
    => No);

rule!(NotFlattened<F>
    "`{F}` is flattened, so it cannot be overwritten whole"
    "write its fields one by one with `.dot(..)` or `.key(..)`"
    => Natural);
#[diagnostic::do_not_recommend]
impl<F, const MODULE: u64> NotFlattened<F> for Custom<MODULE> {}

rule!(HasFields<F>
    "`{F}` is stored through `with` or `serialize_with`, so its inside is unknown"
    "compare it or set it whole"
    => Natural, Flattened);

rule!(StoredAsIs<F>
    "`{F}` is stored through `with`, `serialize_with` or `flatten`, so it is not known to be text \
     or an array"
    "compare it or set it whole"
    => Natural);

rule!(MayBeMissing<F>
    "`{F}` is required, so it cannot be unset"
    "only an `Option`, a `#[serde(default)]` field or a map's entry can be missing"
    => Optional, Defaulted, Keyed);

rule!(NeverNull<F>
    "`min` cannot be used on `{F}`, because it is an `Option`"
    "MongoDB orders null below every value, so `None` would never be replaced"
    => Required, Defaulted, Keyed);

rule!(WrittenOnce<F>
    "this update already writes `{F}`"
    "MongoDB refuses two operators on one field"
    => Free, Overlap);

rule!(WrittenApart<F>
    "this update already writes a parent or a child of `{F}`"
    "MongoDB refuses an update that writes both a path and a path beneath it"
    => Free, Twice);

rule!(ForReading<F>
    "`{F}` is a positional path, which only an update can use"
    "in a filter, use `.any()` or `.elem_match(..)` instead of `.matched()`, `.each()` or \
     `.filtered(..)`"
    => Yes);

rule!(ForWriting<F>
    "`{F}` goes through `.any()`, which only a read can use"
    "in an update, use `.matched()`, `.each()`, `.filtered(..)` or `.at(n)`"
    => Yes);

rule!(NotIndexed<F>
    "`{F}` goes through `.at(n)`, which cannot be used here"
    "use `.any()` for all the elements"
    => No);

rule!(ThroughNoArray<F>
    "`{F}` goes through an array, so it is not one value"
    "use a field that is outside any array"
    => Named);

rule!(HasOperator
    "this update has no operator"
    "chain one, such as `.set(..)`, or start from `.dynamic()` if it is built at run time"
    => Yes);

rule!(NothingOnInsert
    "`set_on_insert` of `{Self}` would do nothing, because this update is not an upsert"
    "use `upsert` or `find_one_and_upsert`, or use `.set(..)`"
    => Nothing);

rule!(NothingOnStored
    "an upsert cannot make this write to `{Self}`, because it needs a stored document"
    "`dec`, `compute`, and writes through an `Option`, an enum, an array element or a map's entry, \
     belong in `update_one`"
    => Nothing);

rule!(Provided<F>
    "this upsert could create a document without the required field `{F}`"
    "add `.set(..)` or `.set_on_insert(..)` for it, or give the field a default"
    => Yes);

rule!(NotTheKey<F>
    "`{F}` is the key of this upsert, so the update cannot write it"
    "the key's value goes into the new document by itself"
    => Free);

rule!(EnforcedKey
    "`_id` is unique only within one shard of this collection, so it is no key for an upsert"
    "upsert by a `unique` key, which starts with the shard key"
    => Yes);

rule!(ByKey
    "this needs a key, not a filter"
    "use `by_id(..)`, or the `by_…` constructor of a `unique` index"
    => Yes);

rule!(NotAnArray<F>
    "`{F}` is stored as an array, so a unique index would keep each of its elements unique"
    "store it as text or bytes, with `#[serde(with = \"…\")]`"
    => No);
rule!(ReadsWhenMissing<F>
    "a document that leaves `{F}` out will not decode"
    "add `#[serde(default)]`"
    => Optional);
rule!(Replaceable<F>
    "a replacement would overwrite `{F}`, which is protected"
    "use `upsert_document`, `save` or an update, which respect each field's role"
    => Set, SetInc, No);

/// A path that a filter can test.
pub trait Filterable: Path {}
impl<M: Path> Filterable for M where <M::Place as Place>::Reads: ForReading<M> {}

/// A path whose values, of type `V`, order.
pub trait Comparable<V>: Path {}
impl<M: Path, V> Comparable<V> for M where M::Advice: Advises<M::Order, V, M> {}

/// A path that is stored as its type says, so that text and array operators fit it.
pub trait Plain: Path {}
impl<M: Path> Plain for M where M::Form: StoredAsIs<M> {}

/// A path to a list or a map whose parts, of type `V`, can be reached one by one.
pub trait Opens<V>: Path {
    const CODEC: Codec<V>;
}
impl<M: Path, V> Opens<V> for M
where
    M::Form: Encodes<V, M>,
{
    const CODEC: Codec<V> = M::Form::CODEC;
}

/// A path that operators other than `inc` may change.
pub trait Changeable: Path {}
impl<M: Path> Changeable for M where
    M::Role: NotKept<M> + NotTag<M> + NotWriteOnce<M> + NotCounter<M>
{
}

/// A path whose whole value an update can replace. An enum can always take another variant.
pub trait Settable: Path {}
impl<M: Changeable> Settable for M
where
    And<M::Protects, Not<M::IsEnum>>: ProtectsNothing<M>,
    <M::Form as Form>::Whole<M::IsEnum>: NotFlattened<M>,
{
}

/// A path that `inc` and `dec` accept.
pub trait Incrementable<V>: Path {}
impl<M: Path, V> Incrementable<V> for M
where
    M::Role: Counts<M>,
    M::Form: StoresNumber<V, M>,
{
}

type Clash<M, W> = <<M as Path>::Number as Digits>::Clash<W>;

/// An update that can take a write to `M`.
pub trait Accepts<M>: State {}
impl<S: State, M: Path> Accepts<M> for S
where
    Clash<M, S::Paths>: WrittenOnce<M> + WrittenApart<M>,
    <M::Place as Place>::Writes: ForWriting<M>,
{
}

/// An update that has an operator and no `set_on_insert`, as a write that is not an upsert needs.
pub trait Updates: State {}
impl<S: State> Updates for S
where
    S::Started: HasOperator,
    S::OnInsert: NothingOnInsert,
{
}

pub trait Unwritten<W> {}
impl<W> Unwritten<W> for () {}
impl<W> Unwritten<W> for Dynamic {}
impl<W> Unwritten<W> for PerShard {}
impl<W: Written, M: Path, Rest: Unwritten<W>> Unwritten<W> for (M, Rest) where
    Clash<M, W>: NotTheKey<M>
{
}

type ProvidedBy<M, W> = <<<M as Path>::Number as Digits>::Below<W> as Written>::Provided;

/// Holds if the key or the update gives each field of `Self`, which is a balanced tree of nested
/// pairs.
pub trait AllProvided<Key, W> {}
impl<Key, W> AllProvided<Key, W> for () {}
impl<Key, W, A: AllProvided<Key, W>, B: AllProvided<Key, W>> AllProvided<Key, W> for (A, B) {}
impl<Key: Written, W: Written, M: Path> AllProvided<Key, W> for (M,) where
    Or<Or<ProvidedBy<M, Key>, ProvidedBy<M, W>>, <M::Presence as Presence>::IsOption>: Provided<M>
{
}

/// The required `Fields` of a variant. They are required only if the key or the update names a
/// field of that variant.
pub struct InVariant<Number, Fields>(PhantomData<(Number, Fields)>);

type IsUntouched<N, W> = <<N as Digits>::Below<W> as Written>::IsEmpty;

impl<Key: Written, W: Written, N: Digits, Fields> AllProvided<Key, W> for InVariant<N, Fields> where
    <And<IsUntouched<N, Key>, IsUntouched<N, W>> as Bool>::Either<(), Fields>: AllProvided<Key, W>
{
}

/// Holds if a replacement may overwrite each field of `Self`, which is a tree as in
/// [`AllProvided`].
pub trait AllReplaceable {}
impl AllReplaceable for () {}
impl<A: AllReplaceable, B: AllReplaceable> AllReplaceable for (A, B) {}
impl<M: Path> AllReplaceable for (M,)
where
    M::Role: Replaceable<M>,
    M::Protects: Replaceable<M>,
{
}

use std::marker::PhantomData;

use super::{Bool, Mention, No, Nothing, Path, Yes};

/// A field's number in binary. A nested path is its parts' digits in order, so `address` is a
/// prefix of `address.city`.
pub trait Digits {
    type Then<N: Digits>: Digits;
    type Below<W: Written>: Written;
    /// [`Free`], [`Twice`] or [`Overlap`].
    type Clash<W: Written>;
    type AddTo<W: Written, Leaf: Written>: Written;
}

pub struct O<N>(PhantomData<N>);
pub struct I<N>(PhantomData<N>);
pub struct End;
/// Ends a path at an index, a map key or a positional step. The rest is checked before sending.
pub struct Loose;

impl<R: Digits> Digits for O<R> {
    type Then<N: Digits> = O<R::Then<N>>;
    type Below<W: Written> = R::Below<W::Left>;
    type Clash<W: Written> = R::Clash<W::Left>;
    type AddTo<W: Written, Leaf: Written> = Fork<R::AddTo<W::Left, Leaf>, W::Right>;
}

impl<R: Digits> Digits for I<R> {
    type Then<N: Digits> = I<R::Then<N>>;
    type Below<W: Written> = R::Below<W::Right>;
    type Clash<W: Written> = R::Clash<W::Right>;
    type AddTo<W: Written, Leaf: Written> = Fork<W::Left, R::AddTo<W::Right, Leaf>>;
}

impl Digits for End {
    type Then<N: Digits> = N;
    type Below<W: Written> = W;
    type Clash<W: Written> = W::ClashHere;
    type AddTo<W: Written, Leaf: Written> = Leaf;
}

impl Digits for Loose {
    type Then<N: Digits> = Loose;
    type Below<W: Written> = W;
    type Clash<W: Written> = W::ClashBeneath;
    type AddTo<W: Written, Leaf: Written> = Fork<W::Left, W::Right>;
}

pub struct Free;
pub struct Twice;
pub struct Overlap;

/// The paths that an update has written, as a trie. A list would overflow the compiler's
/// recursion limit before 100 fields.
pub trait Written {
    type Left: Written;
    type Right: Written;
    type ClashHere;
    type ClashBeneath;
    /// Whether a new document is sure to get a value here.
    type Provided: Bool;
    type IsEmpty: Bool;
    /// Whether the compiler knows the paths at all.
    type IsTracked: Bool;
}

pub struct Empty;
pub struct Fork<L, R>(PhantomData<(L, R)>);
/// A path whose whole value is written. `Provided` is `Yes` for `set`, which gives a new document a
/// value there, and `No` for `unset` and `pull`.
pub struct Whole<Provided>(PhantomData<Provided>);
/// Beneath something that is written whole.
pub struct Covered;

/// The state of an update or a key whose fields are checked before sending, not by the compiler.
#[derive(Debug, Clone, Copy)]
pub struct Dynamic;

impl Written for Empty {
    type Left = Empty;
    type Right = Empty;
    type ClashHere = Free;
    type ClashBeneath = Free;
    type Provided = No;
    type IsEmpty = Yes;
    type IsTracked = Yes;
}

impl<L: Written, R: Written> Written for Fork<L, R> {
    type Left = L;
    type Right = R;
    type ClashHere = Overlap;
    type ClashBeneath = Free;
    type Provided = No;
    type IsEmpty = No;
    type IsTracked = Yes;
}

impl<P: Bool> Written for Whole<P> {
    type Left = Covered;
    type Right = Covered;
    type ClashHere = Twice;
    type ClashBeneath = Overlap;
    type Provided = P;
    type IsEmpty = No;
    type IsTracked = Yes;
}

impl Written for Covered {
    type Left = Covered;
    type Right = Covered;
    type ClashHere = Overlap;
    type ClashBeneath = Overlap;
    type Provided = No;
    type IsEmpty = No;
    type IsTracked = Yes;
}

impl Written for Dynamic {
    type Left = Dynamic;
    type Right = Dynamic;
    type ClashHere = Free;
    type ClashBeneath = Free;
    type Provided = Yes;
    type IsEmpty = Yes;
    type IsTracked = No;
}

/// What the compiler knows about an [`Update`](crate::Update) so far.
pub trait State {
    type Paths: Written;
    type Started: Bool;
    /// The first field under `set_on_insert`, which only an upsert can use.
    type OnInsert: Mention;
    /// The first write that needs a stored document, which an upsert cannot use.
    type OnStored: Mention;
    type After<M: Path, Provided: Bool, OnInsert: Mention, OnStored: Mention>: State;
    /// After writes whose paths are checked only before sending.
    type Begun: State;
}

/// An update with no operator yet.
pub struct Start;
pub struct Chain<Paths, OnInsert, OnStored>(PhantomData<(Paths, OnInsert, OnStored)>);

type Add<M, W, P> = <<M as Path>::Number as Digits>::AddTo<W, Whole<P>>;

impl State for Start {
    type Paths = Empty;
    type Started = No;
    type OnInsert = Nothing;
    type OnStored = Nothing;
    type After<M: Path, P: Bool, A: Mention, B: Mention> = Chain<Add<M, Empty, P>, A, B>;
    type Begun = Chain<Empty, Nothing, Nothing>;
}

impl<W: Written, X: Mention, Y: Mention> State for Chain<W, X, Y> {
    type Paths = W;
    type Started = Yes;
    type OnInsert = X;
    type OnStored = Y;
    type After<M: Path, P: Bool, A: Mention, B: Mention> = Chain<Add<M, W, P>, X::Or<A>, Y::Or<B>>;
    type Begun = Self;
}

impl State for Dynamic {
    type Paths = Dynamic;
    type Started = Yes;
    type OnInsert = Nothing;
    type OnStored = Nothing;
    type After<M: Path, P: Bool, A: Mention, B: Mention> = Dynamic;
    type Begun = Self;
}

type IfNeedsParent<M> = <<M as Path>::NeedsParent as Bool>::Then<M>;

pub type Providing<S, M> = <S as State>::After<M, Yes, Nothing, IfNeedsParent<M>>;
pub type Touching<S, M> = <S as State>::After<M, No, Nothing, IfNeedsParent<M>>;
pub type Inserting<S, M> = <S as State>::After<M, Yes, M, IfNeedsParent<M>>;
pub type Decreasing<S, M> = <S as State>::After<M, No, Nothing, M>;

/// The fields of a [`Key`](crate::Key), as nested pairs that end in `()`.
pub trait KeyFields {
    type Paths: Written;
    type Enforced: Bool;
}

/// The `_id` of a collection that is sharded by other fields.
pub struct PerShard;

impl KeyFields for () {
    type Paths = Empty;
    type Enforced = Yes;
}

impl<M: Path, Rest: KeyFields> KeyFields for (M, Rest) {
    type Paths = Add<M, Rest::Paths, Yes>;
    type Enforced = Yes;
}

impl KeyFields for Dynamic {
    type Paths = Dynamic;
    type Enforced = Yes;
}

impl KeyFields for PerShard {
    type Paths = Dynamic;
    type Enforced = No;
}

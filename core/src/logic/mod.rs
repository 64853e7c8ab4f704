//! Booleans as types, so that the compiler can compute with them.

pub struct Is<const VALUE: bool>;
pub type Yes = Is<true>;
pub type No = Is<false>;

pub trait Bool {
    const VALUE: bool;
    type Not: Bool;
    type Or<B: Bool>: Bool;
    type Then<M: Mention>: Mention;
    type Either<IfYes, IfNo>;
}

impl Bool for Yes {
    const VALUE: bool = true;
    type Not = No;
    type Or<B: Bool> = Yes;
    type Then<M: Mention> = M;
    type Either<IfYes, IfNo> = IfYes;
}

impl Bool for No {
    const VALUE: bool = false;
    type Not = Yes;
    type Or<B: Bool> = B;
    type Then<M: Mention> = Nothing;
    type Either<IfYes, IfNo> = IfNo;
}

pub type Not<A> = <A as Bool>::Not;
pub type Or<A, B> = <A as Bool>::Or<B>;
pub type And<A, B> = Not<Or<Not<A>, Not<B>>>;

/// Either a path or [`Nothing`]. It works as a flag that remembers which field set it, so that an
/// error message can name that field.
pub trait Mention {
    type Or<M: Mention>: Mention;
}

pub struct Nothing;

impl Mention for Nothing {
    type Or<M: Mention> = M;
}

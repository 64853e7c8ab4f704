//! Equality, ranges and sorts. They agree with decoding: a missing field counts as its default.

use super::Field;
use crate::{
    check::{Comparable, Filterable, Fits, Keyed, Path, ThroughNoArray},
    error::Result,
    query::filter::{Filter, Node, Operands, Order, Predicate, Sort},
    value::Notes,
};

impl<D, V, M> Field<D, V, M> {
    pub(super) fn test(&self, predicate: Result<Predicate>) -> Node {
        predicate.map(|predicate| Node::field(self.route.clone(), predicate)).into()
    }

    /// Encodes operands. One that holds a date finer than a millisecond equals nothing that is
    /// stored.
    pub(super) fn operands(
        &self,
        operands: impl IntoIterator<Item = impl Fits<V, M>>,
    ) -> Result<Operands> {
        let mut all = Operands::default();
        for operand in operands {
            let notes = Notes::default();
            let value = operand.lend(|value| {
                all.has_omitted |= self.codec.omits(value);
                (self.codec.encode)(value, &notes)
            })?;
            (if notes.is_rounded.get() { &mut all.rounded } else { &mut all.exact }).push(value);
        }
        Ok(all)
    }

    /// This field's part of a key.
    #[doc(hidden)]
    pub fn key_part(&self, value: impl Fits<V, M>) -> Node {
        match (self.encode(value), self.way().field()) {
            (Ok(value), Some(field)) => Node::key_part(field, value),
            (value, _) => self.test(value.map(|value| Predicate::Key(vec![value]))),
        }
    }

    fn range(self, operator: &'static str, bound: impl Fits<V, M>) -> Filter<D> {
        let notes = Notes::default();
        let bound = bound.lend(|bound| (self.codec.encode)(bound, &notes));
        let is_rounded = notes.is_rounded.get();
        Filter::new(self.test(bound.map(|bound| Predicate::Range { operator, bound, is_rounded })))
    }

    fn sort(self, descends: bool) -> Sort<D> {
        Sort::new(Order::by(self.route, descends))
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches where the value equals this one. The value is always a literal.
    ///
    /// Structs, sets and maps are compared as Rust compares them, however they are stored.
    #[doc(alias = "$eq")]
    pub fn eq(self, value: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable,
    {
        self.is_in([value])
    }

    /// Matches where the value differs from this one.
    #[doc(alias = "$ne")]
    pub fn ne(self, value: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable,
    {
        self.not_in([value])
    }

    /// Matches where the value is one of these. With no values it matches nothing.
    #[doc(alias = "$in")]
    pub fn is_in(self, values: impl IntoIterator<Item = impl Fits<V, M>>) -> Filter<D>
    where
        M: Filterable,
    {
        Filter::new(self.test(self.operands(values).map(Predicate::OneOf)))
    }

    /// Matches where the value is none of these.
    #[doc(alias = "$nin")]
    pub fn not_in(self, values: impl IntoIterator<Item = impl Fits<V, M>>) -> Filter<D>
    where
        M: Filterable,
    {
        let values = self.operands(values).map(|values| Operands { is_negated: true, ..values });
        // Through `.any()`, this asks for one element that differs, not for none that is equal.
        let (array, inside) = self.route.split_at_any();
        let equal = Self::at_route(inside, self.codec).test(values.map(Predicate::OneOf));
        Filter::new(equal.negated().of_an_element(array))
    }

    /// Matches where the value is greater than this one.
    #[doc(alias = "$gt")]
    pub fn gt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$gt", bound)
    }

    /// Matches where the value is this one or greater.
    #[doc(alias = "$gte")]
    pub fn gte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$gte", bound)
    }

    /// Matches where the value is less than this one. `None` is in no range.
    #[doc(alias = "$lt")]
    pub fn lt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$lt", bound)
    }

    /// Matches where the value is this one or less. `None` is in no range.
    #[doc(alias = "$lte")]
    pub fn lte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$lte", bound)
    }

    /// Matches where this map has the entry.
    #[doc(alias = "$exists")]
    pub fn exists(self) -> Filter<D>
    where
        M: Filterable<Presence = Keyed>,
    {
        Filter::new(self.test(Ok(Predicate::Exists)))
    }

    /// Sorts from the least value up. `None` comes first, and a missing field counts as its
    /// default.
    pub fn asc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        self.sort(false)
    }

    /// Sorts from the greatest value down.
    pub fn desc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        self.sort(true)
    }
}

impl<D, T, M: Path> Field<D, Option<T>, M> {
    /// Matches where the value is null or missing.
    #[doc(alias = "$exists")]
    pub fn is_none(self) -> Filter<D>
    where
        M: Filterable,
    {
        self.eq(None::<T>)
    }

    /// Matches where the value is there and not null.
    #[doc(alias = "$exists")]
    pub fn is_some(self) -> Filter<D>
    where
        M: Filterable,
    {
        self.ne(None::<T>)
    }
}

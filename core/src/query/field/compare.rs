//! Equality, ranges and sorts. They agree with decoding: a missing field counts as its default.

use std::cmp::Ordering;

use bson::RawBson;

use super::{Field, Route};
use crate::{
    check::{Comparable, Filterable, Fits, Keyed, Path, ThroughNoArray},
    error::{Error, Result},
    query::filter::{Dotted, Filter, Node, Sort},
    value::raw,
};

impl<D, V, M> Field<D, V, M> {
    /// Tests the stored value, and also matches where it is missing if `holds` for its default.
    pub(super) fn matching(
        &self,
        test: impl FnOnce(Dotted) -> Node,
        holds: impl Fn(&RawBson) -> bool,
    ) -> Node {
        let fallbacks = self.route.fallbacks(self.codec.constant(), false).into_iter();
        let missing = fallbacks.filter(|(_, default)| holds(default)).map(|(missing, _)| missing);
        missing.fold(self.route.condition(test), Node::or)
    }

    fn one_of(&self, operands: impl IntoIterator<Item = impl Fits<V, M>>) -> Result<Node> {
        let (mut values, mut omitted) = (Vec::new(), false);
        for operand in operands {
            values.push(operand.lend(|value| {
                omitted |= self.codec.omits(value);
                (self.codec.encode)(value)
            })?);
        }
        if self.route.flattened().is_some() {
            let entries = values.iter().map(|value| self.has_entries_of(value));
            return entries.collect::<Result<_>>().map(Node::Any);
        }
        let default = self.codec.constant();
        let has_null = values.contains(&RawBson::Null);
        let has_default = omitted || default.as_ref().is_some_and(|value| values.contains(value));
        if has_null && !has_default && default.is_some() {
            // MongoDB's null matches a missing field too, which here decodes to something else.
            values.retain(|value| *value != RawBson::Null);
            let null = |path: Dotted| Node::test(path, "$type", "null");
            return Ok(self
                .route
                .condition(|path| Node::one_of(path.clone(), values).or(null(path))));
        }
        if self.route.is_top_level() && (has_null || !has_default || self.codec.none.is_none()) {
            // One `$in` lets an index serve a sort as well, which an `$or` would not.
            values.extend((has_default && !has_null).then_some(RawBson::Null));
            let all_in_index = !has_null && !has_default;
            return Ok(self.route.condition(|path| {
                let node = Node::one_of(path.clone(), values);
                if all_in_index { self.with_index_type(path, node) } else { node }
            }));
        }
        let holds = |value: &RawBson| *value != RawBson::Null && values.contains(value);
        let node = self.matching(|path| Node::one_of(path, values.clone()), holds);
        let already = has_null || default.is_some_and(|default| holds(&default));
        Ok(if omitted && !already { node.or(self.route.missing()) } else { node })
    }

    fn has_entries_of(&self, value: &RawBson) -> Result<Node> {
        let Some(entries) = value.as_document().filter(|entries| !entries.is_empty()) else {
            return Err(Error::invalid("a flattened value with no fields cannot be compared"));
        };
        let equal = raw::entries(entries).map(|entry| {
            let (name, value) = entry?;
            Ok(self.route.entry(name)?.condition(|path| Node::equal(path, value)))
        });
        equal.collect::<Result<_>>().map(Node::All)
    }

    fn with_index_type(&self, path: Dotted, node: Node) -> Node {
        match self.codec.index_type {
            Some(index_type) => node.and(Node::test(path, "$type", index_type())),
            None => node,
        }
    }

    /// This field's part of a key.
    #[doc(hidden)]
    pub fn key_part(&self, value: impl Fits<V, M>) -> Node {
        let part = |value| {
            self.route
                .condition(|path| self.with_index_type(path.clone(), Node::equal(path, value)))
        };
        self.encode(value).map(part).into()
    }

    fn range(
        self,
        operator: &'static str,
        bound: impl Fits<V, M>,
        accepts: fn(Ordering) -> bool,
    ) -> Filter<D> {
        Filter::new(self.encode(bound).map(|bound| {
            let holds = |default: &RawBson| raw::order(default, &bound).is_some_and(accepts);
            self.matching(|path| Node::test(path, operator, bound.clone()), holds)
        }))
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches where the value equals this one. The value is always a literal.
    ///
    /// A flattened value matches where each field that it stores is equal. Any other struct is
    /// compared as it is stored, so one that lacks a `None` or a default does not match: compare
    /// its fields instead.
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
        Filter::new(self.one_of(values))
    }

    /// Matches where the value is none of these.
    #[doc(alias = "$nin")]
    pub fn not_in(mut self, values: impl IntoIterator<Item = impl Fits<V, M>>) -> Filter<D>
    where
        M: Filterable,
    {
        self.codec.index_type = None;
        // Through `.any()`, this asks for one element that differs, not for none that is equal.
        let (array, inside) = self.route.split_at_any();
        let equal = Node::from(Self::at_route(inside, self.codec).one_of(values));
        Filter::new(Route::within(array, equal.negated()))
    }

    /// Matches where the value is greater than this one.
    #[doc(alias = "$gt")]
    pub fn gt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$gt", bound, Ordering::is_gt)
    }

    /// Matches where the value is this one or greater.
    #[doc(alias = "$gte")]
    pub fn gte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$gte", bound, Ordering::is_ge)
    }

    /// Matches where the value is less than this one. `None` is in no range.
    #[doc(alias = "$lt")]
    pub fn lt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$lt", bound, Ordering::is_lt)
    }

    /// Matches where the value is this one or less. `None` is in no range.
    #[doc(alias = "$lte")]
    pub fn lte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        self.range("$lte", bound, Ordering::is_le)
    }

    /// Matches where this map has the entry.
    #[doc(alias = "$exists")]
    pub fn exists(self) -> Filter<D>
    where
        M: Filterable<Presence = Keyed>,
    {
        Filter::new(self.matching(|path| Node::test(path, "$exists", true), |_| true))
    }

    /// Sorts from the least value up. `None` and missing values come first.
    pub fn asc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        Sort::new(self.route.dotted().map(|path| vec![(path, false)]))
    }

    /// Sorts from the greatest value down.
    pub fn desc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        Sort::new(self.route.dotted().map(|path| vec![(path, true)]))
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

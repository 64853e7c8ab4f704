//! Filters on arrays, and paths to their elements.

use std::collections::{BTreeSet, HashSet, VecDeque};

use serde::{Serialize, de::DeserializeOwned};

use super::{Field, Route, Step};
use crate::{
    check::{
        Any, At, Element, Filterable, Fits, List, Operand, Path, Plain, Positional, Sequence, Text,
    },
    query::filter::{Filter, IntoFilter, Node, Predicate},
    shape::Codec,
};

/// The field for the elements of `V`, reached as `How` says.
type Elements<D, V, M, How> = Field<D, <V as List>::Item, Element<M, How>>;

impl<D, V: List, M> Field<D, V, M> {
    fn holding_any(&self, values: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Node {
        let elements = Field::<(), V::Item, M>::at_route(Route::ELEMENT, Codec::PLAIN);
        self.test(elements.operands(values).map(Predicate::Holds))
    }

    pub(crate) fn pick<How>(self, step: Step) -> Elements<D, V, M, How> {
        self.descend(&[step], Codec::PLAIN)
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches an array that has this element, or text that holds this text.
    pub fn contains<N>(self, needle: N) -> Filter<D>
    where
        V: Contains<N>,
        M: Filterable + Plain,
    {
        V::filter(self, needle)
    }

    /// Matches an array that has at least one of these elements.
    pub fn contains_any(self, values: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Filter<D>
    where
        V: List,
        M: Filterable + Plain,
    {
        Filter::new(self.holding_any(values))
    }

    /// Matches an array that has all of these elements. With none it matches nothing.
    #[doc(alias = "$all")]
    pub fn contains_all(self, values: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Filter<D>
    where
        V: List,
        M: Filterable + Plain,
    {
        let (array, inside) = self.route.split_at_any();
        let field = Self::at_route(inside, self.codec);
        let all = values.into_iter().map(|value| field.holding_any([value])).reduce(Node::and);
        Filter::new(all.unwrap_or(Node::NOTHING).of_an_element(array))
    }

    /// Matches an array of this length.
    #[doc(alias = "$size")]
    pub fn size(self, length: u32) -> Filter<D>
    where
        V: List,
        M: Filterable + Plain,
    {
        Filter::new(self.test(Ok(Predicate::Size(length))))
    }

    /// Matches an array with one element that meets the whole filter. For plain values, build the
    /// filter from [`element()`](crate::element).
    #[doc(alias = "$elemMatch")]
    pub fn elem_match(self, filter: impl IntoFilter<V::Item>) -> Filter<D>
    where
        V: List,
        M: Filterable + Plain,
    {
        let condition = filter.into_filter().selection.into_node();
        Filter::new(condition.of_an_element(Some(self.route)))
    }

    /// Any one element, for a filter or `distinct`: `Post::TAGS.any().starts_with("rust")`.
    pub fn any(self) -> Elements<D, V, M, Any>
    where
        V: List,
        M: Plain,
    {
        self.pick(Step::Any)
    }

    /// The element at this index. A write to it requires it to exist.
    pub fn at(self, index: u32) -> Elements<D, V, M, At>
    where
        V: List + Sequence,
        M: Plain,
    {
        self.pick(Step::At(index))
    }

    /// In an update, the first element that the filter's `elem_match` or `contains` found.
    #[doc(alias = "$")]
    pub fn matched(self) -> Elements<D, V, M, Positional>
    where
        V: List,
        M: Plain,
    {
        self.pick(Step::Matched(None))
    }

    /// In an update, every element.
    #[doc(alias = "$[]")]
    pub fn each(self) -> Elements<D, V, M, Positional>
    where
        V: List,
        M: Plain,
    {
        self.pick(Step::Each)
    }

    /// In an update, every element that meets this filter.
    #[doc(alias = "arrayFilters")]
    pub fn filtered(self, filter: impl IntoFilter<V::Item>) -> Elements<D, V, M, Positional>
    where
        V: List,
        M: Plain,
    {
        let selection = filter.into_filter().selection;
        let picked = selection.check_not_empty().map(|()| Box::new(selection.into_node()));
        self.pick(picked.map_or_else(Step::Invalid, Step::Filtered))
    }
}

/// Text or an array, in which `contains` can look for an `N`.
#[diagnostic::on_unimplemented(
    message = "`contains` cannot look for a `{N}` in a `{Self}`",
    note = "it finds text in text, or an element in an array"
)]
pub trait Contains<N>: Sized {
    fn filter<D, M>(field: Field<D, Self, M>, needle: N) -> Filter<D>;
}

#[diagnostic::do_not_recommend]
impl<V: Text, N: AsRef<str>> Contains<N> for V {
    fn filter<D, M>(field: Field<D, V, M>, part: N) -> Filter<D> {
        let part = part.as_ref();
        field.text(["", part, ""], "", |text, part| text.contains(part))
    }
}

macro_rules! lists_contain {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        lists_contain!(@one [$($generics)*] $list);
        lists_contain!(@one [$($generics)*] Option<$list>);
    )*};
    (@one [$($generics:tt)*] $list:ty) => {
        #[diagnostic::do_not_recommend]
        impl<T: Serialize + DeserializeOwned + 'static, N: Operand<T>, $($generics)*> Contains<N> for $list {
            fn filter<D, M>(field: Field<D, Self, M>, element: N) -> Filter<D> {
                Filter::new(field.holding_any([element]))
            }
        }
    };
}

lists_contain!([] Vec<T>, [] VecDeque<T>, [] BTreeSet<T>, [S] HashSet<T, S>);

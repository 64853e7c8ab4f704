//! Filters on arrays, and paths to their elements.

use super::{Field, Slot, Step, owned};
use crate::{
    check::{
        Any, At, Element, Filterable, Filtered, Fits, Link, List, Opens, Operand, Path, Plain,
        Positional, Sequence, Text,
    },
    query::filter::{Filter, IntoFilter, Node, Predicate},
    shape::Codec,
};

impl<V, M> Slot<V, M> {
    fn holding_any<T>(
        &self,
        item: Codec<T>,
        values: impl IntoIterator<Item = impl Fits<T, M>>,
    ) -> Node {
        self.test(self.items(item).operands(values).map(Predicate::Holds))
    }
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches an array that has this element, or text that holds this text.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.count(User::TAGS.contains("rust")).await?, 2);
    /// assert_eq!(users.count(User::EMAIL.contains("bo@")).await?, 1);
    /// # });
    /// ```
    pub fn contains<N, How>(self, needle: N) -> Filter<D>
    where
        V: Contains<N, M, How>,
        M: Filterable,
    {
        V::filter(self, needle)
    }

    /// Matches an array that has at least one of these elements.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.count(User::TAGS.contains_any(["admin", "rust"])).await?, 2);
    /// # });
    /// ```
    pub fn contains_any(self, values: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Filter<D>
    where
        V: List<M>,
        M: Filterable + Opens<V::Item>,
    {
        Filter::new(self.slot().holding_any(M::CODEC, values))
    }

    /// Matches an array that has all of these elements. An empty list matches nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.count(User::TAGS.contains_all(["admin", "rust"])).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$all")]
    pub fn contains_all(self, values: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Filter<D>
    where
        V: List<M>,
        M: Filterable + Opens<V::Item>,
    {
        let (array, inside) = self.route().split_at_any();
        let slot = Slot::new(inside, self.codec);
        let all =
            values.into_iter().map(|value| slot.holding_any(M::CODEC, [value])).reduce(Node::and);
        Filter::new(all.unwrap_or(Node::NOTHING).of_an_element(array))
    }

    /// Matches an array of this length.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.find_one(User::TAGS.size(0)).required().await?.name, "Cy");
    /// # });
    /// ```
    #[doc(alias = "$size")]
    pub fn size(self, length: u32) -> Filter<D>
    where
        V: List<M>,
        M: Filterable + Opens<V::Item>,
    {
        Filter::new(self.slot().test(Ok(Predicate::Size(length))))
    }

    /// Matches an array in which some single element meets the whole filter. For an array of plain
    /// values, build the filter from [`element()`](crate::element).
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two orders have tea, but only one has more than 1.
    /// let lots_of_tea = Line::SKU.eq("tea") & Line::QUANTITY.gt(1);
    /// assert_eq!(orders.count(Order::LINES.elem_match(lots_of_tea)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$elemMatch")]
    pub fn elem_match(self, filter: impl IntoFilter<V::Item>) -> Filter<D>
    where
        V: List<M>,
        M: Filterable + Plain,
    {
        let condition = filter.into_filter().selection.into_node();
        Filter::new(condition.of_an_element(Some(self.route())))
    }

    /// Any element of this array, for a filter, an index or `distinct`. Two conditions through
    /// `any` may be met by different elements. To ask both of one element, use
    /// [`elem_match`](Self::elem_match).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.count(User::TAGS.any().starts_with("ad")).await?, 1);
    /// # });
    /// ```
    pub const fn any<T>(self) -> Field<D, T, Element<M, Any>>
    where
        V: List<M, Item = T>,
        M: Opens<T>,
    {
        self.then(Link::Any, M::CODEC)
    }

    /// The element at this index, counted from 0. A write to an element that does not exist fails
    /// with `PreconditionFailed`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`, Bo has `rust`, and Cy has none.
    /// assert_eq!(users.find_one(User::TAGS.at(0).eq("rust")).required().await?.name, "Bo");
    /// # });
    /// ```
    pub const fn at<T>(self, index: u32) -> Field<D, T, Element<M, At>>
    where
        V: List<M, Item = T> + Sequence<M>,
        M: Opens<T>,
    {
        self.then(Link::At(index), M::CODEC)
    }

    /// In an update, the first element that the filter's `elem_match` or `contains` found.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has two lines: 2 of tea, and 1 cup.
    /// let has_cup = Order::LINES.elem_match(Line::SKU.eq("cup"));
    /// let update = Order::update().inc(Order::LINES.matched().dot(Line::QUANTITY), 5);
    /// let order = orders.find_one_and_update(has_cup, update).required().await?;
    /// assert_eq!((order.lines[0].quantity, order.lines[1].quantity), (2, 6));
    /// # });
    /// ```
    #[doc(alias = "$")]
    pub const fn matched<T>(self) -> Field<D, T, Element<M, Positional>>
    where
        V: List<M, Item = T>,
        M: Opens<T>,
    {
        self.then(Link::Matched, M::CODEC)
    }

    /// In an update, every element.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has two lines: 2 of tea, and 1 cup.
    /// let update = Order::update().inc(Order::LINES.each().dot(Line::QUANTITY), 10);
    /// let order = orders.find_one_and_update(Order::by_id(1), update).required().await?;
    /// assert_eq!((order.lines[0].quantity, order.lines[1].quantity), (12, 11));
    /// # });
    /// ```
    #[doc(alias = "$[]")]
    pub const fn each<T>(self) -> Field<D, T, Element<M, Positional>>
    where
        V: List<M, Item = T>,
        M: Opens<T>,
    {
        self.then(Link::Each, M::CODEC)
    }

    /// In an update, every element that meets this filter.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has two lines: 2 of tea, and 1 cup.
    /// let tea = Order::LINES.filtered(Line::SKU.eq("tea"));
    /// let update = Order::update().inc(tea.dot(Line::QUANTITY), 10);
    /// let order = orders.find_one_and_update(Order::by_id(1), update).required().await?;
    /// assert_eq!((order.lines[0].quantity, order.lines[1].quantity), (12, 1));
    /// # });
    /// ```
    #[doc(alias = "arrayFilters")]
    pub fn filtered<T>(self, filter: impl IntoFilter<T>) -> Field<D, T, Element<M, Filtered>>
    where
        V: List<M, Item = T>,
        M: Plain + Opens<T>,
    {
        let selection = filter.into_filter().selection;
        let picked = selection.check_not_empty().map(|()| Box::new(selection.into_node()));
        self.then(owned(picked.map(Step::Filtered)), M::CODEC)
    }
}

/// Text or an array, in which `contains` can look for an `N`. `How` says which of the two.
#[diagnostic::on_unimplemented(
    message = "`contains` cannot look for a `{N}` in `{M}`, which is a `{Self}`",
    note = "it finds text in text, or an element in an array",
    note = "a field with `with` has neither, unless that is one of atomdoc's modules on an array"
)]
pub trait Contains<N, M: Path, How>: Sized {
    fn filter<D>(field: Field<D, Self, M>, needle: N) -> Filter<D>;
}

pub struct InText;
pub struct InArray;

#[diagnostic::do_not_recommend]
impl<V: Text, N: AsRef<str>, M: Plain> Contains<N, M, InText> for V {
    fn filter<D>(field: Field<D, V, M>, part: N) -> Filter<D> {
        field.text(["", part.as_ref(), ""], "", |text, part| text.contains(part))
    }
}

#[diagnostic::do_not_recommend]
impl<V: List<M>, N: Operand<V::Item>, M: Opens<V::Item>> Contains<N, M, InArray> for V {
    fn filter<D>(field: Field<D, V, M>, element: N) -> Filter<D> {
        Filter::new(field.slot().holding_any(M::CODEC, [element]))
    }
}

//! Array operators. They add and remove whole elements, so the roles inside one do not matter.

use std::marker::PhantomData;

use bson::RawBson;
use serde::Serialize;

use super::{Operator, Update};
use crate::{
    check::{
        Accepts, Changeable, Fits, HasEnds, List, Opens, Operand, Plain, Providing, SameDocument,
        Sequence, State, Touching,
    },
    error::Result,
    query::{
        field::{Field, Slot},
        filter::{IntoFilter, IntoSort, Order},
    },
    shape::Shape,
    value::{Notes, encode_noting},
};

/// Declares operators that all take an array field under the same rules.
macro_rules! array_operators {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($field:ident $(, $argument:ident: $type:ty)?) -> $state:ident
        $(where $bound:ident)? $(, $form:ident)? { $alias:literal: $operator:expr }
    )*) => {
        impl<D, S: State> Update<D, S> {$(
            $(#[$attribute])*
            #[doc(alias = $alias)]
            pub fn $name<E, V, M>(
                self,
                $field: Field<E, V, M>,
                $($argument: $type)?
            ) -> Update<D, $state<S, M>>
            where
                E: SameDocument<D>,
                V: List<M> $(+ $bound<M>)?,
                M: Changeable + Opens<V::Item> $(+ $form)?,
                S: Accepts<M>,
            {
                let array = $field.slot();
                #[allow(unused_variables, reason = "some operators take no element")]
                let $field = array.items(M::CODEC);
                let operator = $operator;
                self.edit(array.route, operator)
            }
        )*}
    };
}

array_operators! {
    /// Appends an element to a list, or inserts it into a set. A list that is `None` becomes a list
    /// of one.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().push(User::TAGS, "chess");
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin", "rust", "chess"]);
    /// # });
    /// ```
    fn push(field, element: impl Fits<V::Item, M>) -> Providing { "$push": field.pushing([element]) }

    /// Appends several elements.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().push_each(User::TAGS, ["chess", "go"]);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin", "rust", "chess", "go"]);
    /// # });
    /// ```
    fn push_each(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$push": field.pushing(elements)
    }

    /// Adds elements at a position, or sorts or trims the array as it adds them. [`Push`] says how.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let newest_two = Push::each(["chess"]).position(0).slice(2);
    /// let update = User::update().push_with(User::TAGS, newest_two);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["chess", "admin"]);
    /// # });
    /// ```
    fn push_with(field, push: Push<V::Item>) -> Providing where Sequence, Plain {
        "$push": push.checked_by(&field)
    }

    /// Appends an element unless the array has it.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().add_to_set(User::TAGS, "rust");
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin", "rust"]);
    /// # });
    /// ```
    fn add_to_set(field, element: impl Fits<V::Item, M>) -> Providing {
        "$addToSet": field.store_all([element]).map(Operator::AddToSet)
    }

    /// Appends those of the elements that the array does not have.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().add_each_to_set(User::TAGS, ["rust", "chess"]);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin", "rust", "chess"]);
    /// # });
    /// ```
    fn add_each_to_set(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$addToSet": field.store_all(elements).map(Operator::AddToSet)
    }

    /// Removes the first element.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().pop_first(User::TAGS);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["rust"]);
    /// # });
    /// ```
    fn pop_first(field) -> Touching where HasEnds { "$pop": Ok(Operator::Pop { last: false }) }

    /// Removes the last element.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().pop_last(User::TAGS);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin"]);
    /// # });
    /// ```
    fn pop_last(field) -> Touching where HasEnds { "$pop": Ok(Operator::Pop { last: true }) }

    /// Removes every element that equals this one. A list that is `None` stays so.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().pull(User::TAGS, "admin");
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["rust"]);
    /// # });
    /// ```
    #[doc(alias = "$pull")]
    fn pull(field, element: impl Fits<V::Item, M>) -> Touching {
        "$pullAll": field.encode_all([element]).map(Operator::PullAll)
    }

    /// Removes every element that equals one of these.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().pull_all(User::TAGS, ["admin", "chess"]);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["rust"]);
    /// # });
    /// ```
    fn pull_all(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Touching {
        "$pullAll": field.encode_all(elements).map(Operator::PullAll)
    }

    /// Removes every element that meets the filter.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has two lines: 2 of tea, and 1 cup.
    /// let update = Order::update().pull_where(Order::LINES, Line::QUANTITY.lt(2));
    /// let order = orders.find_one_and_update(Order::by_id(1), update).required().await?;
    /// assert_eq!((order.lines.len(), &*order.lines[0].sku), (1, "tea"));
    /// # });
    /// ```
    fn pull_where(field, filter: impl IntoFilter<V::Item>) -> Touching, Plain { "$pull": pulling(filter) }
}

/// These are for the slot of an array's elements.
impl<T, M> Slot<T, M> {
    fn store_all(
        &self,
        elements: impl IntoIterator<Item = impl Fits<T, M>>,
    ) -> Result<Vec<RawBson>> {
        elements.into_iter().map(|element| element.lend(|element| self.store(element))).collect()
    }

    fn encode_all(
        &self,
        elements: impl IntoIterator<Item = impl Fits<T, M>>,
    ) -> Result<Vec<RawBson>> {
        elements.into_iter().map(|element| self.encode(element)).collect()
    }

    fn pushing(&self, elements: impl IntoIterator<Item = impl Fits<T, M>>) -> Result<Operator> {
        let (elements, way) = (self.store_all(elements)?, self.way());
        Ok(match way.up_to(way.steps.len() - 1).shape().present() {
            Shape::Set(_) => Operator::AddToSet(elements),
            _ => Operator::Push(Box::new(Addition { elements, ..Addition::default() })),
        })
    }
}

fn pulling<T>(filter: impl IntoFilter<T>) -> Result<Operator> {
    let selection = filter.into_filter().selection;
    selection.check_not_empty().map(|()| Operator::Pull(selection.into_node()))
}

/// A [`Push`] without its type.
#[derive(Clone, Default)]
pub(crate) struct Addition {
    pub(super) elements: Vec<RawBson>,
    pub(super) position: Option<i32>,
    pub(super) order: Order,
    pub(super) slice: Option<i32>,
}

/// Elements for [`Update::push_with`], and what to do to the array. MongoDB inserts, then sorts,
/// then slices.
#[must_use]
pub struct Push<T> {
    elements: Result<Vec<(RawBson, Notes)>>,
    addition: Addition,
    element: PhantomData<fn(T)>,
}

impl<T: Serialize> Push<T> {
    /// Adds these elements.
    #[doc(alias = "$each")]
    pub fn each(elements: impl IntoIterator<Item = impl Operand<T>>) -> Self {
        let encode = |element: &T| {
            let notes = Notes::default();
            encode_noting(element, &notes).map(|encoded| (encoded, notes))
        };
        let elements = elements.into_iter().map(|element| element.lend(encode)).collect();
        Self { elements, addition: Addition::default(), element: PhantomData }
    }

    /// Inserts them at this index. A negative one counts from the end.
    #[doc(alias = "$position")]
    pub fn position(mut self, index: i32) -> Self {
        self.addition.position = Some(index);
        self
    }

    /// Sorts the array by fields of its elements, or by [`element()`](crate::element). Elements
    /// that tie keep their order.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada has the tags `admin` and `rust`.
    /// let update = User::update().push_with(User::TAGS, Push::each(["chess"]).sort(element().asc()));
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.tags, ["admin", "chess", "rust"]);
    /// # });
    /// ```
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<T>) -> Self {
        self.addition.order.extend(sort.into_sort().order);
        self
    }

    /// Keeps the first `count` elements or, if it is negative, the last.
    #[doc(alias = "$slice")]
    pub fn slice(mut self, count: i32) -> Self {
        self.addition.slice = Some(count);
        self
    }
}

impl<T> Push<T> {
    fn checked_by<M>(self, items: &Slot<T, M>) -> Result<Operator> {
        let elements =
            self.elements?.into_iter().map(|(it, notes)| items.check_readable(it, &notes));
        Ok(Operator::Push(Box::new(Addition {
            elements: elements.collect::<Result<_>>()?,
            order: self.addition.order.of_elements(&items.route),
            ..self.addition
        })))
    }
}

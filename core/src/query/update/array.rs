//! Array operators. They add and remove whole elements, so the roles inside one do not matter.

use std::marker::PhantomData;

use bson::{RawBson, RawDocumentBuf, rawdoc};
use serde::Serialize;

use super::Update;
use crate::{
    check::{
        Accepts, Changeable, Fits, List, Operand, Plain, Providing, SameDocument, State, Touching,
    },
    error::Result,
    query::{
        field::Field,
        filter::{IntoFilter, IntoSort, Order},
    },
    value::{encode_value, raw},
};

impl<D, S: State> Update<D, S> {
    fn on_array<E, V: List, M, Next>(
        self,
        operator: &'static str,
        field: &Field<E, V, M>,
        operand: Result<impl Into<RawBson>>,
    ) -> Update<D, Next> {
        self.then(|edits| field.build_on(operator, operand?.into(), ("array", V::OPTIONAL), edits))
    }
}

/// Declares operators that all take an array field under the same rules.
macro_rules! array_operators {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($($argument:ident: $type:ty)?) -> $state:ident {
            $operator:literal: $operand:expr
        }
    )*) => {
        impl<D, S: State> Update<D, S> {$(
            $(#[$attribute])*
            #[doc(alias = $operator)]
            pub fn $name<E, V, M>(
                self,
                field: Field<E, V, M>,
                $($argument: $type)?
            ) -> Update<D, $state<S, V::Through<M>>>
            where
                E: SameDocument<D>,
                V: List,
                M: Changeable + Plain,
                S: Accepts<M>,
            {
                self.on_array($operator, &field, $operand)
            }
        )*}
    };
}

array_operators! {
    /// Appends an element.
    fn push(element: impl Fits<V::Item, M>) -> Providing { "$push": each([element]) }

    /// Appends several elements.
    fn push_each(elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$push": each(elements)
    }

    /// Adds elements at a position, or sorts or trims the array as it adds them.
    fn push_with(push: Push<V::Item>) -> Providing { "$push": push.render() }

    /// Appends an element unless the array has it.
    fn add_to_set(element: impl Fits<V::Item, M>) -> Providing { "$addToSet": each([element]) }

    /// Appends those of the elements that the array does not have.
    fn add_each_to_set(elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$addToSet": each(elements)
    }

    /// Removes the first element.
    fn pop_first() -> Touching { "$pop": Ok(-1) }

    /// Removes the last element.
    fn pop_last() -> Touching { "$pop": Ok(1) }

    // `$pull` would read a struct as a filter, and remove elements that only resemble it.
    /// Removes every element that equals this one.
    #[doc(alias = "$pull")]
    fn pull(element: impl Fits<V::Item, M>) -> Touching { "$pullAll": encode_all([element]) }

    /// Removes every element that equals one of these.
    fn pull_all(elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Touching {
        "$pullAll": encode_all(elements)
    }

    /// Removes every element that meets the filter.
    fn pull_where(filter: impl IntoFilter<V::Item>) -> Touching { "$pull": pulled(filter) }
}

fn encode_all<T: Serialize, M>(
    elements: impl IntoIterator<Item = impl Fits<T, M>>,
) -> Result<RawBson> {
    let encoded = elements.into_iter().map(|element| element.lend(encode_value));
    encoded.collect::<Result<Vec<_>>>().map(raw::array)
}

/// Under `$each`, an element is never read as a modifier.
fn each<T: Serialize, M>(
    elements: impl IntoIterator<Item = impl Fits<T, M>>,
) -> Result<RawDocumentBuf> {
    Ok(rawdoc! { "$each": encode_all(elements)? })
}

fn pulled<T>(filter: impl IntoFilter<T>) -> Result<RawDocumentBuf> {
    let selection = filter.into_filter().selection;
    selection.check_not_empty()?;
    selection.into_node().render_for_pull()
}

/// Elements for [`Update::push_with`], and what to do to the array. MongoDB inserts, then sorts,
/// then slices.
#[must_use]
pub struct Push<T> {
    modifiers: Result<RawDocumentBuf>,
    position: Option<i32>,
    order: Order,
    slice: Option<i32>,
    element: PhantomData<fn(T)>,
}

impl<T: Serialize> Push<T> {
    /// Adds these elements.
    #[doc(alias = "$each")]
    pub fn each(elements: impl IntoIterator<Item = impl Operand<T>>) -> Self {
        let (modifiers, order) = (each::<T, ()>(elements), Order::default());
        Self { modifiers, position: None, order, slice: None, element: PhantomData }
    }

    /// Inserts them at this index. A negative one counts from the end.
    #[doc(alias = "$position")]
    pub fn position(self, index: i32) -> Self {
        Self { position: Some(index), ..self }
    }

    /// Sorts the array by fields of its elements, or by [`element()`](crate::element).
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<T>) -> Self {
        self.order.extend(sort.into_sort().order);
        self
    }

    /// Keeps the first `count` elements or, if it is negative, the last.
    #[doc(alias = "$slice")]
    pub fn slice(self, count: i32) -> Self {
        Self { slice: Some(count), ..self }
    }

    fn render(self) -> Result<RawDocumentBuf> {
        let mut modifiers = self.modifiers?;
        if let Some(position) = self.position {
            raw::put(&mut modifiers, "$position", position)?;
        }
        if let Some(order) = self.order.render()? {
            raw::put(&mut modifiers, "$sort", raw::get(&order, "")?.unwrap_or((&order).into()))?;
        }
        if let Some(slice) = self.slice {
            raw::put(&mut modifiers, "$slice", slice)?;
        }
        Ok(modifiers)
    }
}

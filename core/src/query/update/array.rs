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
    /// Appends an element, or inserts it into a set. A list that is `None` is started.
    fn push(field, element: impl Fits<V::Item, M>) -> Providing { "$push": field.pushing([element]) }

    /// Appends several elements.
    fn push_each(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$push": field.pushing(elements)
    }

    /// Adds elements at a position, or sorts or trims the array as it adds them.
    fn push_with(field, push: Push<V::Item>) -> Providing where Sequence, Plain {
        "$push": push.checked_by(&field)
    }

    /// Appends an element unless the array has it.
    fn add_to_set(field, element: impl Fits<V::Item, M>) -> Providing {
        "$addToSet": field.store_all([element]).map(Operator::AddToSet)
    }

    /// Appends those of the elements that the array does not have.
    fn add_each_to_set(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Providing {
        "$addToSet": field.store_all(elements).map(Operator::AddToSet)
    }

    /// Removes the first element.
    fn pop_first(field) -> Touching where HasEnds { "$pop": Ok(Operator::Pop { last: false }) }

    /// Removes the last element.
    fn pop_last(field) -> Touching where HasEnds { "$pop": Ok(Operator::Pop { last: true }) }

    /// Removes every element that equals this one. A list that is `None` stays so.
    #[doc(alias = "$pull")]
    fn pull(field, element: impl Fits<V::Item, M>) -> Touching {
        "$pullAll": field.encode_all([element]).map(Operator::PullAll)
    }

    /// Removes every element that equals one of these.
    fn pull_all(field, elements: impl IntoIterator<Item = impl Fits<V::Item, M>>) -> Touching {
        "$pullAll": field.encode_all(elements).map(Operator::PullAll)
    }

    /// Removes every element that meets the filter.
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
            ..self.addition
        })))
    }
}

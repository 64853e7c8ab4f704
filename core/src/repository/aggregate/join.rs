//! Stages that pair a row with something else: an element of its array, or other documents.

use bson::RawDocumentBuf;
use serde::{Deserialize, Serialize};

use super::{Aggregate, cleanup, lookup::lookup_stages, rules::On};
use crate::{
    check::{Dot, List, Path, SameDocument, Side, StoredAsIs},
    error::{Error, Result},
    model::Model,
    query::{Expression, Field, Term, Value},
    repository::Repository,
    shape::FieldRole,
    table::Table,
};

pub(super) const LEFT: &str = "left";
pub(super) const RIGHT: &str = "right";

/// A row after [`unwind`](Aggregate::unwind), [`lookup`](Aggregate::lookup),
/// [`join`](Aggregate::join) or [`window`](Aggregate::window). Later stages reach its fields
/// through [`left`] and [`right`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Joined<L, R> {
    /// The row as it was before the stage.
    pub left: L,
    /// What the stage paired it with.
    pub right: R,
}

/// A field on the left of a [`Joined`] row, which is the row as it was before the stage.
///
/// ```
/// # atomdoc_sample::example!(orders => {
/// // Order 1 has two lines: 2 of tea, and 1 cup.
/// let lines = orders.aggregate(Filter::all()).unwind(Order::LINES);
/// assert_eq!(lines.filter(left(Order::ID).eq(1)).await?.len(), 2);
/// # });
/// ```
pub const fn left<L, R, V, M: Path>(field: Field<L, V, M>) -> Field<Joined<L, R>, V, Dot<Side, M>> {
    field.beneath(LEFT)
}

/// A field on the right of a [`Joined`] row, which is the unwound element or the joined document.
/// For that value as a whole, pass [`element()`](crate::element).
///
/// ```
/// # atomdoc_sample::example!(users, orders => {
/// // Ada has two orders.
/// let rows = orders.aggregate(Filter::all()).join(&users, Order::USER);
/// assert_eq!(rows.filter(right(User::NAME).eq("Ada")).await?.len(), 2);
/// # });
/// ```
pub const fn right<L, R, V, M: Path>(
    field: Field<R, V, M>,
) -> Field<Joined<L, R>, V, Dot<Side, M>> {
    field.beneath(RIGHT)
}

type ItemOf<E> = <<E as Expression>::Value as List<<E as Expression>::Name>>::Item;

impl<T> Aggregate<T> {
    /// Makes one row for each element of an array. Each is a [`Joined`], with the old row on the
    /// `left` and the element on the `right`. A row whose array is empty is dropped.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has two lines: 2 of tea, and 1 cup.
    /// let lines = orders.aggregate(Order::by_id(1)).unwind(Order::LINES).await?;
    /// assert_eq!((lines.len(), lines[1].left.id, &*lines[1].right.sku), (2, 1, "cup"));
    /// # });
    /// ```
    #[doc(alias = "$unwind")]
    pub fn unwind<E>(self, array: E) -> Aggregate<Joined<T, ItemOf<E>>>
    where
        E: Expression<Document: SameDocument<T>, Value: List<<E as Expression>::Name>>,
        E::Form: StoredAsIs<E::Name>,
    {
        let Value { term, shape, .. } = array.expr().value;
        let pair = Term::object([(LEFT, Term::path("")), (RIGHT, term.without_repeats(shape))]);
        self.reshape([pair.under("$replaceWith"), unwind_right()])
    }

    /// Pairs each row with a `Vec` of the documents of another repository that belong to it.
    ///
    /// `on` says which those are. It is either a field of the row that holds [`Ref`](crate::Ref)s,
    /// or a pair of fields that must be equal, with the row's field first. `None` equals nothing. A
    /// list of references gives its documents in the list's order, with its repeats.
    ///
    /// ```
    /// # atomdoc_sample::example!(users, orders => {
    /// // Ada has two orders, Bo has one, and Cy has none.
    /// let by_name = users.aggregate(Filter::all()).sort(User::NAME.asc());
    /// let rows = by_name.lookup(&orders, (User::ID, Order::USER)).await?;
    /// assert_eq!(Vec::from_iter(rows.iter().map(|row| row.right.len())), [2, 1, 0]);
    /// # });
    /// ```
    ///
    /// The other repository keeps to its tenant, and hides deleted documents if it does so
    /// elsewhere.
    ///
    /// # Errors
    /// `InvalidInput` if the two repositories are not of one database, or if this one is for a
    /// tenant and the other has a tenant field but is not for the same tenant.
    #[doc(alias = "$lookup")]
    pub fn lookup<C: Model, How>(
        mut self,
        other: &Repository<C>,
        on: impl On<T, C, How>,
    ) -> Aggregate<Joined<T, Vec<C>>> {
        let is_collated = matches!(&self.pipeline.source, Ok(source) if source.collation.is_some());
        let stages = check_joinable(&self.pipeline.table, &other.table)
            .and_then(|()| lookup_stages(&other.table, on.columns(), is_collated, cleanup::<C>()));
        self.pipeline.joins_scope |= other.table.is_confined();
        self.reshape(
            stages.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect()),
        )
    }

    /// Makes one row for each document that [`lookup`](Self::lookup) would find. A row that has no
    /// such document is dropped.
    ///
    /// ```
    /// # atomdoc_sample::example!(users, orders => {
    /// let rows = orders.aggregate(Order::by_id(3)).join(&users, Order::USER).await?;
    /// assert_eq!((rows[0].left.total, &*rows[0].right.name), (50, "Bo"));
    /// # });
    /// ```
    pub fn join<C: Model, How>(
        self,
        other: &Repository<C>,
        on: impl On<T, C, How>,
    ) -> Aggregate<Joined<T, C>> {
        self.lookup(other, on).reshape([unwind_right()])
    }
}

fn unwind_right() -> Result<RawDocumentBuf> {
    Term::path(RIGHT).under("$unwind")
}

fn check_joinable(own: &Table, other: &Table) -> Result<()> {
    if !own.database.is_same(&other.database) {
        return Err(Error::invalid("a join needs two repositories of one database handle"));
    }
    let (tenant, others) =
        (own.own_tenant()?.map(|scope| scope.1), other.own_tenant()?.map(|scope| scope.1));
    if tenant.is_some() && other.schema.kept(FieldRole::Tenant).is_some() && others != tenant {
        return Err(Error::invalid(format!(
            "a join from one tenant's documents needs `{}` opened `.for_tenant(..)` with that \
             tenant",
            other.collection
        )));
    }
    Ok(())
}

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

/// A field of the row as it was before an unwind or a join: `left(Order::PLACED_AT)`.
pub const fn left<L, R, V, M: Path>(field: Field<L, V, M>) -> Field<Joined<L, R>, V, Dot<Side, M>> {
    field.beneath(LEFT)
}

/// A field of the unwound element or the joined document: `right(Line::SKU)`. For the value as a
/// whole, pass [`element()`](crate::element).
pub const fn right<L, R, V, M: Path>(
    field: Field<R, V, M>,
) -> Field<Joined<L, R>, V, Dot<Side, M>> {
    field.beneath(RIGHT)
}

type ItemOf<E> = <<E as Expression>::Value as List<<E as Expression>::Name>>::Item;

impl<T> Aggregate<T> {
    /// Makes one row for each element of an array. A row with no elements is dropped.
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

    /// Pairs each row with all the documents of another repository that belong to it, if any.
    ///
    /// `on` is a field of the row that holds [`Ref`](crate::Ref)s, or a pair of fields that must be
    /// equal, the row's first: `(Customer::ID, Order::CUSTOMER)`. `None` equals nothing.
    /// A list of references gives its documents in its own order, with its repeats.
    ///
    /// The other repository's scope holds: its tenant, and whether it hides deleted documents. If this pipeline has a tenant and the other type
    /// has a tenant field, it must be the same tenant.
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

    /// Makes one row for each document that [`lookup`](Self::lookup) would find. A row with none is
    /// dropped.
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

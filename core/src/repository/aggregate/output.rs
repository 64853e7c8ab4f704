//! Makes rows of the user's own struct, one field at a time.

use std::marker::PhantomData;

use bson::RawDocumentBuf;

use super::{
    Aggregate,
    rules::{AllGiven, Reads, Vacant, With},
};
use crate::{
    check::{Empty, Written},
    error::Result,
    model::Row,
    query::{Field, Fills, Term},
    value::raw,
};

impl<T> Aggregate<T> {
    /// Makes one row of `R` from each row. [`Project`] says how.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// #[derive(Serialize, Deserialize, Embedded)]
    /// struct Debt {
    ///     order: i64,
    ///     due: i64,
    /// }
    ///
    /// // Order 1 has a total of 30, and nothing is paid.
    /// let due = Order::TOTAL - Order::PAID;
    /// let debt = Project::new().set(Debt::ORDER, Order::ID).set(Debt::DUE, due);
    /// let debts = orders.aggregate(Order::by_id(1)).project(debt).await?;
    /// assert_eq!((debts[0].order, debts[0].due), (1, 30));
    /// # });
    /// ```
    #[doc(alias = "$project")]
    pub fn project<E, R, W>(self, project: Project<E, R, W>) -> Aggregate<R>
    where
        W: Reads<E, T>,
        R: Row<Fields: AllGiven<W>>,
    {
        self.reshape([row(project.fields)])
    }
}

/// Terms by name.
pub(super) type Fields = Vec<(String, Term)>;

/// Builds the user's struct. It refuses a field name that MongoDB would read as a path or an
/// operator.
pub(super) fn record(fields: Fields) -> Term {
    match fields.iter().try_for_each(|(name, _)| raw::check_name(name)) {
        Ok(()) => Term::object(fields),
        Err(error) => Term::new(Err(error)),
    }
}

pub(super) fn row(fields: Fields) -> Result<RawDocumentBuf> {
    record(fields).under("$replaceWith")
}

/// Says how [`Aggregate::project`] makes an `R` from a `T`. `R` is a struct of yours that derives
/// `Embedded`.
///
/// `W` lists the fields that are filled so far, so that the compiler can refuse one that is filled
/// twice or left out.
#[must_use]
pub struct Project<T, R, W = Empty> {
    fields: Fields,
    types: PhantomData<fn(T, R, W)>,
}

impl<T, R> Project<T, R> {
    /// Starts with no field.
    #[expect(clippy::new_without_default, reason = "it is of no use until fields are chained")]
    pub fn new() -> Self {
        Self { fields: Vec::new(), types: PhantomData }
    }
}

impl<T, R, W: Written> Project<T, R, W> {
    /// Gives a field of the row the value of a field or an expression.
    pub fn set<V, M: Vacant<W>>(
        mut self,
        field: Field<R, V, M>,
        value: impl Fills<T, V, M>,
    ) -> Project<T, R, With<W, M>> {
        self.fields.push((field.to_string(), value.expr().value.stored()));
        Project { fields: self.fields, types: PhantomData }
    }
}

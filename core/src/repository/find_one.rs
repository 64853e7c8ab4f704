use super::Find;
use crate::{
    backend::Plan,
    error::{Error, Result},
    model::Projection,
    query::IntoSort,
};

/// A call of [`get`](super::Repository::get) or [`find_one`](super::Repository::find_one), which reads a `T`.
#[must_use = "a call does nothing until it is awaited"]
pub struct FindOne<D, T> {
    pub(super) find: Find<D, T>,
}

impl<D, T> FindOne<D, T> {
    /// Takes the first match in this order.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let oldest = users.find_one(Filter::all()).sort(User::AGE.desc()).required().await?;
    /// assert_eq!(oldest.age, 52);
    /// # });
    /// ```
    pub fn sort(self, sort: impl IntoSort<D>) -> Self {
        Self { find: self.find.sort(sort) }
    }

    /// Leaves out this many matches, and takes the next.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let second = users.find_one(Filter::all()).sort(User::AGE.desc()).skip(1).await?;
    /// assert_eq!(second.unwrap().name, "Ada");
    /// # });
    /// ```
    pub fn skip(self, skip: u64) -> Self {
        Self { find: self.find.skip(skip) }
    }

    /// Reads only some fields, into a struct that derives `Projection`. See [`Find::select`].
    pub fn select<P: Projection<D>>(self) -> FindOne<D, P> {
        FindOne { find: self.find.select() }
    }

    /// Gives the document itself, and fails with [`NotFound`](crate::ErrorKind::NotFound) if there
    /// is none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.get(User::by_id(1)).required().await?.name, "Ada");
    ///
    /// let error = users.get(User::by_id(99)).required().await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::NotFound);
    /// # });
    /// ```
    pub async fn required(self) -> Result<T> {
        self.run().await?.ok_or_else(Error::not_found)
    }

    /// Runs the query, and says which indexes served it and how much it read.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let plan = users.get(User::by_email("ada@example.com")).explain().await?;
    /// assert_eq!(plan.indexes, ["email_1"]);
    /// # });
    /// ```
    pub async fn explain(self) -> Result<Plan> {
        self.find.limit(1).explain().await
    }

    async fn run(self) -> Result<Option<T>> {
        Ok(self.find.limit(1).run().await?.pop())
    }
}

action!([D: 'static, T: 'static] FindOne<D, T> [find.options] => Option<T>, |find| {
    find.run().await
});

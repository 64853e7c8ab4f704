use std::{borrow::Borrow, fmt};

use super::{
    Aggregate, Count, Create, DeleteMany, Exists, Find, FindOne, InsertMany, InsertOne, Repository,
};
use crate::{
    model::{Model, New, Opened},
    query::IntoFilter,
};

/// The collection of a type that is declared `time_series`.
///
/// Its documents are measurements. They can be added, read and deleted by a filter, but they have
/// no keys and cannot be changed.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "readings", time_series(time = at))]
/// struct Reading {
///     at: DateTime,
///     watts: i64,
/// }
///
/// let readings = db.repository::<Reading>().await?;
/// readings.insert_one(&Reading { at: db.now(), watts: 310 }).await?;
/// assert_eq!(readings.count(Reading::WATTS.gt(300)).await?, 1);
/// # });
/// ```
pub struct Series<D>(Repository<D>);

macro_rules! verbs {
    ($($verb:ident($name:ident: $type:ty) -> $call:ty;)*) => {$(
        #[doc = concat!("As [`Repository::", stringify!($verb), "`].")]
        pub fn $verb(&self, $name: $type) -> $call {
            self.0.$verb($name)
        }
    )*};
}

impl<D: Model> Series<D> {
    verbs! {
        insert_one(document: &D) -> InsertOne<D>;
        insert_many(documents: impl IntoIterator<Item = impl Borrow<D>>) -> InsertMany<D>;
        create(new: impl New<D>) -> Create<D>;
        find(filter: impl IntoFilter<D>) -> Find<D, D>;
        find_one(filter: impl IntoFilter<D>) -> FindOne<D, D>;
        count(filter: impl IntoFilter<D>) -> Count;
        exists(filter: impl IntoFilter<D>) -> Exists;
        aggregate(filter: impl IntoFilter<D>) -> Aggregate<D>;
        delete_many(filter: impl IntoFilter<D>) -> DeleteMany;
    }
}

#[doc(hidden)]
impl<D> From<Opened> for Series<D> {
    fn from(opened: Opened) -> Self {
        Self(opened.into())
    }
}

impl<D> Clone for Series<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D> fmt::Debug for Series<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Series").field("collection", &self.0.collection()).finish_non_exhaustive()
    }
}

use std::{
    borrow::Borrow,
    collections::{HashMap, HashSet},
    hash::Hash,
    iter,
};

use bson::RawBson;

use super::{Repository, many_keys::runs};
use crate::{
    backend::{Intent, Operation, Options},
    error::Result,
    model::{Model, Ref, decode_id, decode_model},
    query::Selection,
    table::id_of,
    value::encode_value,
};

impl<D: Model<Id: Eq + Hash>> Repository<D> {
    /// Reads the documents that any number of [`Ref`]s point to. Awaiting gives a `HashMap` from
    /// reference to document.
    ///
    /// A document that does not exist, or is another tenant's, has no entry. It takes one query,
    /// unless the ids are too many for one request.
    ///
    /// ```
    /// # atomdoc_sample::example!(users, orders => {
    /// let page = orders.find(Filter::all()).sort(Order::ID.asc()).await?;
    /// let buyers = users.load(page.iter().map(|order| order.user)).await?;
    /// assert_eq!(buyers[&page[0].user].name, "Ada");
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored document does
    /// not fit `D`.
    #[doc(alias = "populate")]
    pub fn load(&self, references: impl IntoIterator<Item = impl Borrow<Ref<D>>>) -> Load<D> {
        let references: Vec<_> = references.into_iter().collect();
        let mut seen = HashSet::new();
        let distinct = references.iter().map(Borrow::borrow).filter(|one| seen.insert(*one));
        let ids = distinct.map(encode_value::<Ref<D>>).collect();
        Load { repository: self.clone(), options: self.table.options(), ids }
    }
}

/// A call of [`Repository::load`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Load<D: Model> {
    repository: Repository<D>,
    options: Options,
    ids: Result<Vec<RawBson>>,
}

action!([D: Model<Id: Eq + Hash>] Load<D> => HashMap<Ref<D>, D>, |load| {
    let (table, ids, mut loaded) = (&load.repository.table, load.ids?, HashMap::new());
    let call = table.call(load.options);
    for run in runs(&ids, iter::once) {
        let query = table.query(&Selection::new(table.any_id(run.to_vec())))?;
        for document in call.documents(&Operation::Find(query.into()), Intent::Other).await? {
            let decoded = decode_model(&document)?;
            loaded.insert(Ref::new(decode_id::<D>(&id_of(&document)?)?), decoded);
        }
    }
    Ok(loaded)
});

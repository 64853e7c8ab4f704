use std::{
    borrow::Borrow,
    collections::{HashMap, HashSet},
    hash::Hash,
};

use bson::RawDocument;

use super::{Find, Repository};
use crate::{
    error::Result,
    model::{Model, Reader, Ref, decode_id, decode_model},
    query::Selection,
    table::id_of,
    value::encode_value,
};

impl<D: Model<Id: Eq + Hash>> Repository<D> {
    /// Reads the documents of many references in one query. Awaiting gives a `HashMap` from
    /// reference to document, without those that do not exist or are another tenant's.
    #[doc(alias = "populate")]
    pub fn load(&self, references: impl IntoIterator<Item = impl Borrow<Ref<D>>>) -> Load<D> {
        let references: Vec<_> = references.into_iter().collect();
        let mut seen = HashSet::new();
        let distinct = references.iter().map(Borrow::borrow).filter(|one| seen.insert(*one));
        let ids = distinct.map(encode_value::<Ref<D>>).collect::<Result<_>>();
        let selection = Selection::new(ids.map(|ids| self.table.any_id(ids)).into());
        let find = self.reading(selection, Reader { projection: None, decode: entry });
        Load { find: if references.is_empty() { find.limit(0) } else { find } }
    }
}

fn entry<D: Model>(document: &RawDocument) -> Result<(Ref<D>, D)> {
    Ok((Ref::new(decode_id::<D>(&id_of(document)?)?), decode_model(document)?))
}

/// A call of [`Repository::load`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Load<D: Model> {
    find: Find<D, (Ref<D>, D)>,
}

action!([D: Model<Id: Eq + Hash>] Load<D> [find.options] => HashMap<Ref<D>, D>, |load| {
    load.find.await.map(HashMap::from_iter)
});

use bson::{RawBsonRef, RawDocument};

use super::Table;
use crate::{
    error::{Error, Result},
    query::Order,
    shape::FieldRole,
    value::raw,
};

impl Table {
    /// Whether one index has every field of a projection, so that it may answer without the documents.
    pub(crate) fn is_in_one_index(&self, projection: Option<&RawDocument>) -> bool {
        let Some(projection) = projection else { return false };
        let wanted = || raw::fields_of(projection.into()).filter(|(path, _)| *path != "_id");
        self.schema.stored_indexes.iter().any(|index| {
            wanted().all(|(path, _)| raw::field_of((&index.key).into(), path).is_some())
        })
    }

    /// The name of the stored index that has these fields and every document. The tenant, which the
    /// library may have put in it, need not be named.
    pub(crate) fn index_with(&self, fields: &Order) -> Result<String> {
        let tenant = self.schema.kept(FieldRole::Tenant).map(|field| field.name);
        let parts = |key: &RawDocument, left_out: Option<&str>| {
            let parts = raw::fields_of(key.into()).filter(|(path, _)| Some(*path) != left_out);
            let part = |(path, kind): (&str, RawBsonRef<'_>)| {
                (path.to_owned(), raw::whole_number(kind).map(i64::signum))
            };
            Vec::from_iter(parts.map(part))
        };
        let wanted = parts(&fields.render()?.unwrap_or_default(), None);
        let whole =
            self.schema.stored_indexes.iter().filter(|index| {
                !index.sparse && index.partial.is_none() && index.options.is_empty()
            });
        let with = |left_out| whole.clone().find(|index| parts(&index.key, left_out) == wanted);
        with(None).or_else(|| with(tenant)).map(|index| index.name.clone()).ok_or_else(|| {
            Error::invalid(
                "a hint gives the fields and directions of a declared index that has every document; \
                 a partial, sparse or hidden one does not",
            )
        })
    }
}

//! The different values of a field.

use std::cmp::Ordering;

use bson::{RawBson, RawDocumentBuf, rawdoc};

use super::{Count, Repository};
use crate::{
    backend::{Intent, Operation, Query},
    check::{Filterable, NotFlattened, NotIndexed, Place, SameDocument},
    database::Call,
    error::Result,
    query::{Field, IntoFilter, Node, ROOT, Term},
    value::raw,
};

impl<D> Repository<D> {
    /// Finds the different values of a field among the documents that match. Awaiting gives a
    /// `Vec` of them, in MongoDB's order. For the elements of an array, pass `FIELD.any()`.
    pub fn distinct<E, V, M>(
        &self,
        field: Field<E, V, M>,
        filter: impl IntoFilter<D>,
    ) -> Distinct<V>
    where
        E: SameDocument<D>,
        M: Filterable,
        M::Form: NotFlattened<M>,
        <M::Place as Place>::Indexes: NotIndexed<M>,
    {
        Distinct { count: self.count(filter), field: field.erased() }
    }
}

/// A call of [`Repository::distinct`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Distinct<V> {
    count: Count,
    field: Field<(), V, ()>,
}

impl<V> Distinct<V> {
    /// The `distinct` command is quicker than a group. But it splits a value that is stored as an
    /// array, and drops the documents whose missing field stands for `None` or a default. On
    /// shards it also sees orphaned documents, and cannot run in a transaction.
    fn suits_command(&self, call: &Call<'_>, query: &Query) -> Result<bool> {
        Ok((self.field.codec.is_scalar)()
            && self.defaults().is_empty()
            && self.field.route.arrays()?.len() <= 1
            && query.collation.is_none()
            && call.scope.is_none()
            && self.count.table.schema.shard_key.is_none())
    }

    /// Each way in which the field can be missing from its document or array element, with what it
    /// then decodes to.
    fn defaults(&self) -> Vec<(Node, RawBson)> {
        let own = self.field.codec.constant().filter(|default| *default != RawBson::Null);
        self.field.route.clone().split_at_any().1.fallbacks(own, false)
    }

    /// `None` if the server cannot answer by the command, or if a value needs a group to show what
    /// is wrong.
    async fn by_command(&self, call: &Call<'_>, query: Query) -> Result<Option<Vec<V>>> {
        const TOO_LARGE: i32 = 17217;
        const NOT_IN_STABLE_API: i32 = 323;

        let path = self.field.route.dotted()?.into_owned();
        let stored = match call.run(&Operation::Distinct { path, query }).await {
            Err(error) if matches!(error.code(), Some(TOO_LARGE | NOT_IN_STABLE_API)) => {
                return Ok(None);
            }
            reply => reply?.into_values()?,
        };
        let keyed = |stored: &RawBson| {
            let value = self.field.decode(Some(stored.as_raw_bson_ref())).ok()?;
            Some(((self.field.codec.encode)(&value).ok()?, value))
        };
        let present = stored.iter().filter(|stored| **stored != RawBson::Null);
        Ok(present.map(keyed).collect::<Option<Vec<_>>>().map(|mut values| {
            values.sort_by(|(a, _), (b, _)| raw::order(a, b).unwrap_or(Ordering::Equal));
            values.into_iter().map(|(_, value)| value).collect()
        }))
    }

    async fn by_group(&self, call: &Call<'_>, query: Query) -> Result<Vec<V>> {
        let pipeline = self.pipeline(query.filter)?;
        let aggregate = Operation::Aggregate { pipeline, collation: query.collation };
        let groups = call.documents(&aggregate, Intent::Other).await?;
        let mut values = Vec::new();
        for group in groups {
            let stored = raw::get(&group, "_id")?;
            match self.field.decode(stored) {
                Ok(value) => values.push(value),
                // A document whose optional parent is `None` has no value here.
                Err(_) if stored.is_some_and(|stored| stored.as_null().is_some()) => {}
                Err(error) => return Err(error.in_field(&self.field.to_string(), &group)),
            }
        }
        Ok(values)
    }

    fn pipeline(&self, filter: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
        let route = &self.field.route;
        let arrays = Vec::from_iter(route.arrays()?.iter().map(|array| format!("${array}")));
        let subject = arrays.last().map_or(ROOT, String::as_str);
        let key = Term::path(&route.dotted()?).unless(self.defaults(), subject).0?;
        let mut pipeline = vec![rawdoc! { "$match": filter }];
        pipeline.extend(arrays.into_iter().map(|array| rawdoc! { "$unwind": array }));
        pipeline.extend([rawdoc! { "$group": { "_id": key } }, rawdoc! { "$sort": { "_id": 1 } }]);
        Ok(pipeline)
    }
}

action!([V: 'static] Distinct<V> [count.options] => Vec<V>, |distinct| {
    let Count { table, options, selection } = &distinct.count;
    let (call, query) = (table.call(*options), table.query(selection)?);
    if distinct.suits_command(&call, &query)?
        && let Some(values) = distinct.by_command(&call, query.clone()).await?
    {
        return Ok(values);
    }
    distinct.by_group(&call, query).await
});

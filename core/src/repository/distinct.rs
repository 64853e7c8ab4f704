//! The different values of a field.

use std::cmp::Ordering;

use bson::{RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use super::{Count, Repository};
use crate::{
    backend::{Intent, Operation, Query},
    check::{Filterable, NotFlattened, NotIndexed, Place, SameDocument},
    database::Call,
    error::Result,
    query::{Field, IntoFilter, ROOT, Slot, Step, Term},
    shape::Shape,
    value::raw,
};

impl<D> Repository<D> {
    /// Finds the different values of a field among the documents that match. Awaiting gives a
    /// `Vec` of them, in MongoDB's order. For the elements of an array, pass `FIELD.any()`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let cities = users.distinct(User::ADDRESS.dot(Address::CITY), Filter::all()).await?;
    /// assert_eq!(cities, ["London", "Paris"]);
    /// assert_eq!(users.distinct(User::TAGS.any(), Filter::all()).await?, ["admin", "rust"]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored value does not
    /// fit the field's type.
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
        Distinct { count: self.count(filter), field: Slot::new(field.route(), field.slot().codec) }
    }
}

/// A call of [`Repository::distinct`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Distinct<V> {
    count: Count,
    field: Slot<V, ()>,
}

impl<V> Distinct<V> {
    /// Whether the `distinct` command gives the right answer. It is quicker than a `$group`, but it
    /// splits a value that is stored as an array, and drops the documents whose missing field
    /// stands for `None` or a default. On shards it also sees orphaned documents, and cannot run in
    /// a transaction.
    fn suits_command(&self, call: &Call<'_>, query: &Query) -> bool {
        let way = self.field.way();
        let is_scalar = matches!(way.shape(), Shape::Scalar(scalar) if !scalar.is_decimal());
        let defaults = |count| way.up_to(count).default();
        is_scalar
            && !way.is_conditional()
            && !way.is_aliased()
            && !way.has_empty_id()
            && (1..=way.steps.len()).filter_map(defaults).all(|it| raw::is_empty_array(&it))
            && way.steps.iter().filter(|step| step.picks()).count() <= 1
            && query.collation.is_none()
            && call.joined.is_none()
            && self.count.table.schema.shard_key.is_none()
    }

    /// Gives `None` if the server refuses the command, or if a value does not decode. The caller
    /// then uses a `$group`, which can report that value's error.
    async fn by_command(&self, call: &Call<'_>, query: Query) -> Result<Option<Vec<V>>> {
        const TOO_LARGE: i32 = 17217;
        const NOT_IN_STABLE_API: i32 = 323;

        let path = self.field.way().dotted()?.into_owned();
        let stored = match call.run(&Operation::Distinct { path, query }).await {
            Err(error) if matches!(error.code(), Some(TOO_LARGE | NOT_IN_STABLE_API)) => {
                return Ok(None);
            }
            reply => reply?.into_values()?,
        };
        let keyed = |stored: &RawBson| {
            let value = self.field.decode(Some(stored.as_raw_bson_ref())).ok()?;
            Some((self.field.codec.encode(&value).ok()?, value))
        };
        let present = stored.iter().filter(|stored| **stored != RawBson::Null);
        Ok(present.map(keyed).collect::<Option<Vec<_>>>().map(|mut values| {
            values.sort_by(|(a, _), (b, _)| raw::order(a, b).unwrap_or(Ordering::Equal));
            values.dedup_by(|(a, _), (b, _)| a == b);
            values.into_iter().map(|(_, value)| value).collect()
        }))
    }

    async fn by_group(&self, call: &Call<'_>, query: Query) -> Result<Vec<V>> {
        let pipeline = self.pipeline(query.filter)?;
        let aggregate = Operation::Aggregate { pipeline, collation: query.collation };
        let groups = call.documents(&aggregate, Intent::Other).await?;
        let (mut values, mut has_null) = (Vec::new(), false);
        for group in groups {
            let mut stored = raw::get(&group, "_id")?;
            // The server groups null and `undefined` apart, but both read as `None`.
            if let Some(nothing @ (RawBsonRef::Null | RawBsonRef::Undefined)) = &mut stored {
                *nothing = RawBsonRef::Null;
                if std::mem::replace(&mut has_null, true) {
                    continue;
                }
            }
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
        let (mut way, mut subject) = (self.field.way(), ROOT);
        let mut pipeline = vec![rawdoc! { "$match": filter }];
        while let Some(at) = way.steps.iter().position(Step::picks) {
            let array = way.up_to(at).decoded(subject, true);
            pipeline.extend([
                Term::object([("item", array)]).under("$replaceWith")?,
                rawdoc! { "$unwind": "$item" },
            ]);
            (way, subject) = (way.after(at + 1), "$item");
        }
        let nullable = way.may_be_absent() && !way.fallbacks().is_empty();
        let key = way.decoded(subject, nullable).canonical(way.shape()).bson?;
        pipeline.extend([rawdoc! { "$group": { "_id": key } }, rawdoc! { "$sort": { "_id": 1 } }]);
        Ok(pipeline)
    }
}

action!([V: 'static] Distinct<V> [count.options] => Vec<V>, |distinct| {
    let Count { table, options, selection } = &distinct.count;
    let (call, query) = (table.call(*options), table.query(selection)?);
    if distinct.suits_command(&call, &query)
        && let Some(values) = distinct.by_command(&call, query.clone()).await?
    {
        return Ok(values);
    }
    distinct.by_group(&call, query).await
});

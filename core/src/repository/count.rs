//! Reads that give no documents: counts, existence and distinct values.

use std::sync::Arc;

use bson::{RawBson, RawDocumentBuf, rawdoc};

use super::{Repository, Table};
use crate::{
    Field, IntoFilter, Options, Result,
    backend::{Intent, Operation},
    check::{Filterable, NotFlattened, NotIndexed, Place, SameDocument},
    filter::Selection,
    value::raw,
};

impl<D> Repository<D> {
    /// Counts the documents that match. Awaiting gives the number.
    #[doc(alias = "countDocuments")]
    pub fn count(&self, filter: impl IntoFilter<D>) -> Count {
        Count {
            table: self.table.clone(),
            options: self.table.options(),
            selection: filter.into_filter().selection,
        }
    }

    /// Asks whether any document matches. Awaiting gives a `bool`.
    pub fn exists(&self, filter: impl IntoFilter<D>) -> Exists {
        Exists { count: self.count(filter) }
    }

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

/// A call of [`Repository::count`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Count {
    table: Arc<Table>,
    options: Options,
    selection: Selection,
}

action!([] Count => u64, |action| {
    let count = Operation::Count(action.table.query(&action.selection)?.into());
    action.table.call(action.options).run(&count).await?.into_count()
});

/// A call of [`Repository::exists`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Exists {
    count: Count,
}

action!([] Exists [count.options] => bool, |Exists { count }| {
    count.table.call(count.options).exists(count.table.query(&count.selection)?).await
});

/// A call of [`Repository::distinct`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Distinct<V> {
    count: Count,
    field: Field<(), V, ()>,
}

impl<V> Distinct<V> {
    /// The `distinct` command would split every value that is stored as an array, and drop the
    /// documents whose missing field stands for `None` or a default.
    fn pipeline(&self, filter: RawDocumentBuf) -> Result<Vec<RawDocumentBuf>> {
        let route = &self.field.route;
        let mut pipeline = vec![rawdoc! { "$match": filter }];
        pipeline
            .extend(route.arrays()?.iter().map(|array| rawdoc! { "$unwind": format!("${array}") }));
        let value = format!("${}", route.dotted()?);
        let default = self
            .field
            .codec
            .constant()
            .filter(|default| *default != RawBson::Null && route.is_top_level());
        let key: RawBson = match default {
            Some(default) => rawdoc! { "$ifNull": [value, { "$literal": default }] }.into(),
            None => value.into(),
        };
        pipeline.extend([rawdoc! { "$group": { "_id": key } }, rawdoc! { "$sort": { "_id": 1 } }]);
        Ok(pipeline)
    }
}

action!([V: 'static] Distinct<V> [count.options] => Vec<V>, |action| {
    let Count { table, options, selection } = &action.count;
    let query = table.query(selection)?;
    let pipeline = action.pipeline(query.filter)?;
    let aggregate = Operation::Aggregate { pipeline, collation: query.collation };
    let groups = table.call(*options).documents(&aggregate, Intent::Other).await?;
    let mut values = Vec::new();
    for group in groups {
        let stored = raw::get(&group, "_id")?;
        match action.field.decode(stored) {
            Ok(value) => values.push(value),
            // A document whose optional parent is `None` has no value here.
            Err(_) if stored.is_some_and(|stored| stored.as_null().is_some()) => {}
            Err(error) => return Err(error.in_field(&action.field.to_string(), &group)),
        }
    }
    Ok(values)
});

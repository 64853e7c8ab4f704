use std::time::Duration;

use bson::{RawBson, RawDocumentBuf};

use crate::{
    backend::Index,
    check::{AnyButNull, IndexType, Path, StoresDate},
    error::{Error, Result},
    query::{Collation, Dotted, Field, IntoFilter, Node},
    value::raw,
};

/// An index as the derive declares it.
#[doc(hidden)]
pub struct IndexDeclaration {
    parts: Vec<IndexPart>,
    name: Option<&'static str>,
    unique: bool,
    partial: Option<Node>,
    collation: Option<Collation>,
    expire_after: Option<Duration>,
}

#[doc(hidden)]
pub struct IndexPart {
    path: Result<Dotted>,
    direction: RawBson,
    /// If the value may be `None`: the `$type` of every other value.
    present: Option<RawBson>,
}

impl IndexPart {
    pub fn new<D, V, M>(field: Field<D, V, M>, direction: impl Into<RawBson>) -> Self {
        let optional = field.codec.none.is_some() || field.route.has_optional_parent();
        let any_type = <IndexType<()> as AnyButNull>::of;
        let present = optional.then(field.codec.index_type.unwrap_or(any_type));
        Self { path: field.route.dotted(), direction: direction.into(), present }
    }

    pub(crate) fn render_key(parts: &[Self]) -> Result<RawDocumentBuf> {
        let mut key = RawDocumentBuf::new();
        for part in parts {
            raw::put(&mut key, &part.path.clone()?, part.direction.as_raw_bson_ref())?;
        }
        Ok(key)
    }
}

impl IndexDeclaration {
    pub fn new(parts: Vec<IndexPart>, unique: bool) -> Self {
        Self { parts, name: None, unique, partial: None, collation: None, expire_after: None }
    }

    pub fn expiring<D, V, M: Path>(field: Field<D, V, M>, seconds: u64) -> Self
    where
        M::Order: StoresDate<V, M>,
    {
        let expire_after = Some(Duration::from_secs(seconds));
        Self { expire_after, ..Self::new(vec![IndexPart::new(field, 1)], false) }
    }

    pub fn name(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub fn partial<D>(self, filter: impl IntoFilter<D>) -> Self {
        Self { partial: Some(filter.into_filter().selection.into_node()), ..self }
    }

    pub fn collation(self, collation: Collation) -> Self {
        Self { collation: Some(collation), ..self }
    }

    pub(crate) fn render(self) -> Result<Index> {
        let key = IndexPart::render_key(&self.parts)?;
        let (mut words, mut conditions) = (Vec::new(), Vec::from_iter(self.partial));
        for part in self.parts {
            let path = part.path?;
            words.push(format!("{path}_{}", part.direction.as_i32().unwrap_or(1)));
            // A sparse index would still collide on null, which is how `None` is stored.
            let present = part.present.filter(|_| self.unique);
            conditions.extend(present.map(|kind| Node::test(path, "$type", kind)));
        }
        let name = self.name.map_or_else(|| words.join("_"), str::to_owned);
        let partial = conditions.into_iter().reduce(Node::and).map(|node| node.render());
        let in_index = |error: Error| error.context(&format!("the filter of the index `{name}`"));
        Ok(Index {
            key,
            unique: self.unique,
            sparse: false,
            partial: partial.transpose().map_err(in_index)?,
            collation: self.collation.as_ref().map(Collation::render),
            expire_after: self.expire_after,
            name,
        })
    }
}

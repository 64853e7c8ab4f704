//! Finds the matches of a filter that has a [`Lead`].

use atomdoc_core::{Error, Result};

use super::{
    Collection, RecordId,
    bounds::Span,
    cells::Cells,
    index::Index,
    kind::{Kind, name_key},
};
use crate::{
    geo::{Near, Space},
    query::{Filter, Lead, any},
    values::Stored,
};

impl Collection {
    /// The indexes that hold every match of the filter.
    fn usable<'c>(&'c self, filter: &Filter) -> impl Iterator<Item = &'c Index> {
        self.indexes.iter().filter(|index| index.definition.is_usable(filter.condition()))
    }

    /// The one path with a geo index, for a search that names none.
    fn only_place(&self) -> Result<&[u8]> {
        let paths_in = |wanted| {
            self.indexes.iter().filter_map(move |index| match &index.definition.kind {
                Kind::Places(space, paths) if *space == wanted && !index.definition.is_hidden => {
                    paths.first().map(|path| &**path)
                }
                _ => None,
            })
        };
        let [flat, round] = [Space::Plane, Space::Sphere].map(|it| Vec::from_iter(paths_in(it)));
        match if flat.is_empty() { &round[..] } else { &flat[..] } {
            [path] => Ok(path),
            _ => Err(Error::server(27, "`$geoNear` needs one geo index, or a `key`")),
        }
    }

    pub(super) fn index_for(&self, lead: &Lead, filter: &Filter) -> Result<&Index> {
        if let Lead::Near(near) = lead
            && near.path.get().is_none()
        {
            _ = near.path.set(self.only_place()?.into());
        }
        let is_given = |path: &[u8]| filter.equalities().any(|(own, _)| own == path);
        let serves = |index: &&Index| match (lead, &index.definition.kind) {
            (Lead::Text(_), Kind::Text(_, before)) => {
                index.definition.pattern.fields[..*before].iter().all(|it| is_given(&it.path))
            }
            (Lead::Near(near), Kind::Places(space, paths)) => {
                near.path.get().is_some_and(|it| paths.contains(it)) && measures(*space, near)
            }
            _ => false,
        };
        let is_text =
            |it: &Index| matches!(it.definition.kind, Kind::Text(..)) && !it.definition.is_hidden;
        self.usable(filter).find(serves).ok_or_else(|| match lead {
            Lead::Text(_) if !self.indexes.iter().any(is_text) => {
                Error::server(27, "`$text` needs a text index")
            }
            Lead::Text(_) => Error::server(291, "the text index cannot serve this filter"),
            Lead::Near(_) => Error::server(291, "no geo index can serve this search"),
        })
    }

    /// Visits the matches until `visit` has enough. Those of `$near` come nearest first.
    pub(super) fn follow<'c>(
        &'c self,
        lead: &Lead,
        filter: &Filter,
        mut visit: impl FnMut(RecordId, &'c Stored) -> Result<bool>,
    ) -> Result<()> {
        let index = self.index_for(lead, filter)?;
        match (lead, &index.definition.kind) {
            (Lead::Near(near), _) => Cells::new(index, near.path.get().map_or(&[], |it| it))
                .nearest(self, (near, filter), visit),
            (Lead::Text(search), Kind::Text(fields, _)) => {
                let spans = search
                    .terms_in(fields)
                    .iter()
                    .map(|it| Span::starting_with(name_key(it.as_bytes())));
                let mut ids = Vec::from_iter(spans.flat_map(|span| index.within(&span)));
                ids.sort();
                ids.dedup();
                let records =
                    ids.into_iter().filter_map(|id| Some((id, self.records.get_numbered(id)?)));
                let offer = |(id, it): (_, &'c Stored)| {
                    Ok(filter.matches(it.doc())? && search.accepts(it.doc())? && visit(id, it)?)
                };
                any(records, offer).map(drop)
            }
            (Lead::Text(_), _) => Ok(()),
        }
    }
}

/// Whether an index of that space can measure as the search does.
fn measures(space: Space, near: &Near) -> bool {
    match space {
        Space::Plane => !near.is_geojson,
        Space::Sphere => near.space == Space::Sphere,
    }
}

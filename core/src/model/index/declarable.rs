//! Which stored indexes a type could have asked for. A plan leaves the others alone, because they are
//! someone else's.

use std::any::TypeId;

use bson::{RawBsonRef, RawDocument};

use super::kinds::LANGUAGE_FIELD;
use crate::{
    backend::Index,
    geo::{LineString, Point, Polygon},
    shape::{FieldInfo, Shape},
    value::raw,
};

/// Whether a type of this shape could ask for the stored index. A field that the type lacks may have
/// been removed from it, and so counts as being of any type.
pub(crate) fn can_be_declared(index: &Index, shape: &Shape) -> bool {
    let key = || raw::fields_of((&index.key).into());
    let is_plain = |(name, value): (&str, RawBsonRef<'_>)| match name {
        "language_override" => value.as_str() == Some(LANGUAGE_FIELD),
        _ => matches!(name, "weights" | "default_language" | "hidden"),
    };
    let is_declarable = |(path, kind): (&str, RawBsonRef<'_>)| match kind.as_str() {
        Some("2dsphere") => is_searchable(index) && may_be_place(shape, path),
        Some("text") => is_searchable(index),
        Some(kind) => kind == "hashed",
        None => path != "$**",
    };
    let has_own_filter = |filter: &RawDocument| {
        !filter.is_empty()
            && (!index.unique || key().all(|it| leaves_out_none(filter, shape, it.0)))
    };
    raw::fields_of((&index.options).into()).all(is_plain)
        && !(index.sparse && index.unique)
        && index
            .expire_after
            .is_none_or(|_| index.partial.is_none() && key().all(|it| !it.0.contains('.')))
        && index.partial.as_deref().is_none_or(has_own_filter)
        && key().all(is_declarable)
}

/// A declared text or geo index serves every search, and has only one such part.
fn is_searchable(index: &Index) -> bool {
    let special = raw::fields_of((&index.key).into()).filter(|(_, kind)| kind.as_str().is_some());
    special.count() == 1
        && (!index.unique && index.partial.is_none() && index.collation.is_none())
        && raw::field_of((&index.options).into(), "hidden").is_none()
}

/// The fields that the type has along a path, the outermost first.
fn fields_along(shape: &Shape, path: &str) -> Vec<&'static FieldInfo> {
    let ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
    ends.map_while(|end| shape.field_at(&path[..end])).collect()
}

fn may_be_place(shape: &Shape, path: &str) -> bool {
    macro_rules! places {
        ($($type:ty),*) => { [$(TypeId::of::<$type>(), TypeId::of::<Option<$type>>()),*] };
    }
    match (shape.field_at(path), fields_along(shape, path).last()) {
        (Some(field), _) => places!(Point, LineString, Polygon).contains(&field.type_id),
        (None, parent) => parent.is_none_or(|it| it.shape.any(&|it| it.structs().next().is_some())),
    }
}

/// Whether the filter has the `$type` test that a declared unique index has where its path can be `None`.
fn leaves_out_none(filter: &RawDocument, shape: &Shape, path: &str) -> bool {
    if fields_along(shape, path).iter().all(|field| !field.shape.is_optional()) {
        return true;
    }
    let clauses = raw::field_of(filter.into(), "$and").into_iter().flat_map(raw::items_of);
    let mut tests = clauses.chain([filter.into()]).filter_map(|clause| raw::field_of(clause, path));
    let is_declared = |stored| shape.field_at(path).is_none_or(|field| field.is_type_test(stored));
    tests.any(|test| raw::field_of(test, "$type").is_some_and(is_declared))
}

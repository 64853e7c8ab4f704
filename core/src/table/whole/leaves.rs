//! Sets the known leaves of a document by their paths, which leaves any other field alone.

use bson::RawBsonRef;

use crate::{
    query::{Edits, Operator, Route},
    shape::{FieldInfo, Shape},
    value::raw,
};

/// Whether setting the leaves of this value could lose what is stored and the struct does not know,
/// or get past a role.
pub(super) fn needs_stored(field: &FieldInfo, value: Option<RawBsonRef<'_>>) -> bool {
    match (field.shape.as_struct(), value) {
        _ if !field.is_settable() => false,
        _ if field.is_flattened || field.protects && field.may_be_missing() => true,
        (Some(info), Some(value @ RawBsonRef::Document(stored))) => {
            // With no leaf to set, nothing would make the struct.
            stored.is_empty()
                || field.protects && field.shape.is_optional()
                || info
                    .stored()
                    .iter()
                    .any(|inner| needs_stored(inner, raw::field_of(value, inner.name)))
        }
        _ => field.protects || value.is_some_and(|value| may_hide_more(&field.shape, value)),
    }
}

/// Whether the stored value that decoded to this one could have held more.
fn may_hide_more(shape: &Shape, value: RawBsonRef<'_>) -> bool {
    match (shape.present(), value) {
        (Shape::Enum { other: Some(other), .. }, RawBsonRef::String(name)) => other == name,
        (Shape::Map { values, .. }, _) => {
            raw::fields_of(value).any(|(_, it)| may_hide_more(values, it))
        }
        (_, RawBsonRef::Array(_)) => {
            raw::items_of(value).enumerate().any(|(at, it)| may_hide_more(shape.item_at(at), it))
        }
        (_, value) => value.as_document().is_some(),
    }
}

/// Each leaf of a field's value, with the route to it. The value of a protected field is one leaf.
pub(super) fn leaves<'a>(
    field: &'static FieldInfo,
    route: Route,
    value: Option<RawBsonRef<'a>>,
    found: &mut impl FnMut(&'static FieldInfo, Route, Option<RawBsonRef<'a>>),
) {
    match (field.shape.as_struct(), value) {
        (Some(info), Some(value @ RawBsonRef::Document(_))) if field.is_settable() => {
            for inner in info.named() {
                let route = route.clone().then(Route::to(inner).way().steps);
                leaves(inner, route, raw::field_of(value, inner.name), found);
            }
        }
        _ => found(field, route, value),
    }
}

impl Edits {
    /// Sets a leaf by its path alone, so that its parents are made where there are none.
    pub(super) fn set_leaf(
        &mut self,
        field: &FieldInfo,
        route: &Route,
        value: Option<RawBsonRef<'_>>,
    ) {
        let way = route.way();
        self.needs_pipeline |= way.parents().any(|(parent, _)| parent.shape().is_optional());
        // A field that is never read has its default unless the program has given it a value.
        let is_unknown = !field.is_read && field.fingerprint(value) == field.fingerprint(None);
        let operator =
            if is_unknown || !field.is_settable() { Operator::SetOnInsert } else { Operator::Set };
        self.add(Route::path(way.dotted().unwrap_or_default()), operator(value.map(Into::into)));
    }
}

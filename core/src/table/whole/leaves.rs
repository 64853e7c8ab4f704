//! Sets the known leaves of a document by their paths, which leaves any other field alone.

use bson::RawBsonRef;

use crate::{
    query::{Edits, Operator, Route, Step},
    shape::{FieldInfo, Mark, Shape},
    value::raw,
};

/// Whether setting the leaves of this value could lose what is stored and the struct does not know,
/// or get past a role.
pub(super) fn needs_stored(field: &FieldInfo, value: Option<RawBsonRef<'_>>) -> bool {
    value_needs_stored(field, value, true)
}

/// `has_roles` is false inside a snapshot, where the roles of fields do not count.
fn value_needs_stored(field: &FieldInfo, value: Option<RawBsonRef<'_>>, has_roles: bool) -> bool {
    let protects = has_roles && field.protects;
    match (field.shape.as_struct(), value) {
        _ if has_roles && !field.is_settable() => false,
        _ if field.is_flattened
            || !field.aliases.is_empty()
            || protects && field.may_be_missing() =>
        {
            true
        }
        _ if protects && field.shape.is_marked(Mark::Protected) => true,
        (Some(info), Some(value @ RawBsonRef::Document(stored))) => {
            let inner =
                |it: &FieldInfo| value_needs_stored(it, raw::field_of(value, it.name), protects);
            // With no leaf to set, nothing would make the struct.
            stored.is_empty()
                || protects && field.shape.is_optional()
                || info.stored().iter().any(inner)
        }
        (_, Some(value)) => protects || may_hide_more(&field.shape, value),
        // Serde has left out a value that the stored one may have decoded to.
        (_, None) => {
            protects
                || field
                    .default()
                    .is_some_and(|it| may_hide_more(&field.shape, it.as_raw_bson_ref()))
        }
    }
}

/// Whether the stored value that decoded to this one could have held more.
fn may_hide_more(shape: &Shape, value: RawBsonRef<'_>) -> bool {
    match (shape.present(), value) {
        _ if shape.reads_as_other(value) => true,
        (Shape::Map { values, .. }, _) => {
            raw::fields_of(value).any(|(_, it)| may_hide_more(values, it))
        }
        (_, RawBsonRef::Array(_)) => {
            raw::items_of(value).enumerate().any(|(at, it)| may_hide_more(shape.item_at(at), it))
        }
        (_, value) => value.as_document().is_some(),
    }
}

/// A value that is written whole. The value of a protected field is one leaf.
pub(super) struct Leaf<'a> {
    pub(super) field: &'static FieldInfo,
    pub(super) route: Route,
    pub(super) value: Option<RawBsonRef<'a>>,
    pub(super) is_settable: bool,
}

/// Each leaf of the value of a document's field.
pub(super) fn leaves<'a>(
    field: &'static FieldInfo,
    value: Option<RawBsonRef<'a>>,
    found: &mut impl FnMut(Leaf<'a>),
) {
    Leaf { field, route: Route::to(field), value, is_settable: field.is_settable() }
        .split(true, found);
}

impl<'a> Leaf<'a> {
    fn split(self, has_roles: bool, found: &mut impl FnMut(Self)) {
        let (Some(info), Some(value @ RawBsonRef::Document(_)), true) =
            (self.field.shape.as_struct(), self.value, self.is_settable)
        else {
            return found(self);
        };
        let has_roles = has_roles && self.field.protects;
        for field in info.named() {
            let route = self.route.clone().then(&[Step::Field(field)]);
            let (value, is_settable) =
                (raw::field_of(value, field.name), !has_roles || field.is_settable());
            Self { field, route, value, is_settable }.split(has_roles, found);
        }
    }
}

impl Edits {
    /// Sets a leaf by its path alone, so that its parents are made where there are none.
    pub(super) fn set_leaf(&mut self, Leaf { field, route, value, is_settable }: Leaf<'_>) {
        let way = route.way();
        self.needs_pipeline |= way.parents().any(|(parent, _)| parent.shape().is_optional());
        // A field that is never read has its default unless the program has given it a value.
        let is_unknown = !field.is_read && field.fingerprint(value) == field.fingerprint(None);
        let operator =
            if is_unknown || !is_settable { Operator::SetOnInsert } else { Operator::Set };
        self.add(Route::path(way.dotted().unwrap_or_default()), operator(value.map(Into::into)));
    }
}

//! Sort keys that MongoDB puts in the wrong place where another program stored them in another form.

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::Dotted;
use crate::{
    error::Error,
    query::field::Route,
    shape::{Scalar, Shape},
    value::raw,
};

/// The other form that a sort key can have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// An `ObjectId` as hex text, which sorts before every real one.
    Text,
    /// `None` as `undefined`, which sorts before null instead of tying with it.
    Undefined,
    /// An `f32` with a double's digits, which does not tie with the same `f32`.
    Double,
}

#[derive(Clone)]
pub(crate) struct DriftingKey {
    pub(crate) path: Dotted,
    pub(crate) route: Route,
    pub(crate) form: Form,
}

impl Form {
    /// Those that a value of this shape can have.
    pub(super) fn of(shape: &Shape) -> impl Iterator<Item = Self> + use<> {
        let scalar = match shape.scalar() {
            Some(Scalar::ObjectId) => Some(Self::Text),
            Some(Scalar::Single) => Some(Self::Double),
            _ => None,
        };
        scalar.into_iter().chain(shape.is_optional().then_some(Self::Undefined))
    }

    /// Whether the value has this form, or else the one that atomdoc stores in its place. `None` if it
    /// has neither.
    pub(crate) fn has_drifted(self, value: Option<RawBsonRef<'_>>) -> Option<bool> {
        match (self, value.unwrap_or(RawBsonRef::Null)) {
            (Self::Text, RawBsonRef::String(_)) | (Self::Undefined, RawBsonRef::Undefined) => {
                Some(true)
            }
            (Self::Text, RawBsonRef::ObjectId(_)) | (Self::Undefined, RawBsonRef::Null) => {
                Some(false)
            }
            _ => None,
        }
    }
}

impl DriftingKey {
    /// As [`Form::has_drifted`], for the key's value in a row.
    pub(crate) fn has_drifted_in(&self, row: &RawDocument) -> Option<bool> {
        self.form.has_drifted(raw::get_path(row, &self.path).ok()?)
    }

    /// The first of some sorted rows that may be in the wrong place.
    pub(crate) fn suspect<'a>(&self, rows: &'a [RawDocumentBuf]) -> Option<&'a RawDocumentBuf> {
        if self.form != Form::Double {
            return rows.iter().find(|row| self.has_drifted_in(row) == Some(true));
        }
        // Rounding keeps the order of doubles, so only those that round to one `f32` are wrong.
        let number = |row| raw::get_path(row, &self.path).ok()??.as_f64();
        let should_tie = |pair: &&'a [RawDocumentBuf]| {
            number(&pair[0])
                .zip(number(&pair[1]))
                .is_some_and(|(a, b)| a != b && a as f32 == b as f32)
        };
        rows.windows(2).find(should_tie).map(|pair| &pair[1])
    }

    /// A stored value in atomdoc's own form.
    pub(crate) fn mended(&self, stored: &RawBson) -> RawBson {
        let own = self.route.way().shape().own_form(stored.as_raw_bson_ref());
        own.unwrap_or_else(|| stored.clone())
    }

    /// The error for a row that turns up after rows which it should have come before.
    pub(crate) fn misplaced(&self, row: &RawDocument) -> Error {
        let stored = match self.form {
            Form::Text => "a string",
            Form::Undefined => "undefined",
            Form::Double => "a double with more digits than an `f32`",
        };
        let message = format!(
            "some documents have {stored} in this sort key, so the rows so far may be out of order; \
             read again from the start, and run `db.repair` to convert them"
        );
        Error::decode(&self.path, &message, row)
    }
}

//! Makes sure that what is about to be stored reads back as the value that it came from.

use bson::{RawBson, RawBsonRef, RawDocumentBuf};

use super::{FieldInfo, Shape};
use crate::{
    error::{Error, ErrorKind, Result},
    value::{Notes, raw},
};

/// What a value needs before it can be stored.
#[derive(Clone, Copy, Default)]
pub(crate) struct Care {
    /// Its type can write what it cannot read, such as an IP address in a tagged enum.
    may_not_decode: bool,
    /// A key of a flattened map inside it could read back as a field.
    has_flattened: bool,
    /// A `None` inside it is left out, and would read back as a default that is not `None`.
    pub(crate) loses_none: bool,
}

impl Care {
    fn of(shape: &Shape) -> Self {
        let is_doubtful = |shape: &Shape| match shape {
            Shape::Map { has_text_keys, .. } => !has_text_keys,
            other => matches!(other, Shape::Variants(_) | Shape::Enum { .. } | Shape::Opaque(_)),
        };
        let fields = shape.all_fields();
        let has_flattened = fields.iter().any(|field| field.is_flattened);
        let mut shapes = fields.iter().map(|field| &field.shape).chain([shape]);
        Self {
            may_not_decode: has_flattened || shapes.any(|shape| shape.any(&is_doubtful)),
            has_flattened,
            loses_none: fields.iter().any(|field| field.lost_none().is_some()),
        }
    }

    /// Gives the value to store for one that was just encoded, or refuses it. `read` decodes a
    /// value and, if it is given notes, encodes it again into them.
    pub(crate) fn apply(
        self,
        shape: &Shape,
        (value, notes): (RawBson, &Notes),
        read: impl Fn(RawBsonRef<'_>, Option<&Notes>) -> Result<()>,
    ) -> Result<RawBson> {
        let value = shape.keeping_nones(value, || self)?;
        if !self.may_not_decode || !shape.is_in_doubt(value.as_raw_bson_ref()) {
            return Ok(value);
        }
        let again = Notes::default();
        match read(value.as_raw_bson_ref(), self.has_flattened.then_some(&again)) {
            Err(error) if error.kind() == ErrorKind::Decode => Err(error.unreadable()),
            Ok(()) if self.has_flattened && again.keys.get() < notes.keys.get() => {
                Err(Error::invalid("a key of a flattened map is the name of a field beside it"))
            }
            _ => Ok(value),
        }
    }
}

impl FieldInfo {
    pub(crate) fn care(&self) -> Care {
        *self.care.get_or_init(|| Care::of(&self.shape))
    }

    fn lost_none(&self) -> Option<RawBson> {
        let none = self.none().filter(|none| none.is_omitted && self.is_read)?.value;
        self.first_default.as_ref().is_some_and(|default| *default != none).then_some(none)
    }

    /// Whether a flattened enum, or a flattened struct with no derive, reads the field of this
    /// name. Only its `Deserialize` knows, so this looks whether such a field changes what it says.
    pub(crate) fn claims(&self, name: &str) -> bool {
        let outcome = |fields: &[(&str, RawBsonRef<'_>)]| {
            let document = raw::document(fields.iter().copied()).unwrap_or_default();
            self.coerce(&document).map_err(|error| error.to_string())
        };
        let quoted = |fields: &[(&str, RawBsonRef<'_>)], after: &str| {
            let message = outcome(fields).err().unwrap_or_default();
            let list = message.split_once(after).map_or("", |(_, list)| list);
            Vec::from_iter(list.split('`').skip(1).step_by(2).map(str::to_owned))
        };
        let probe = (name, RawBsonRef::MinKey);
        outcome(&[probe]) != outcome(&[])
            || quoted(&[], "missing field").first().is_some_and(|tag| {
                quoted(&[(tag, "".into())], ", expected").iter().any(|variant| {
                    let tagged = (tag.as_str(), variant.as_str().into());
                    outcome(&[tagged, probe]) != outcome(&[tagged])
                })
            })
    }
}

impl Shape {
    /// What a whole document of this shape needs before it can be stored.
    pub(crate) fn care(&self) -> Care {
        let known =
            self.as_struct().map(|info| &info.care).or(self.as_enum().map(|info| &info.care));
        known.map_or_else(|| Care::of(self), |known| *known.get_or_init(|| Care::of(self)))
    }

    /// Whether the value has a part that has to be decoded to know that it reads back.
    fn is_in_doubt(&self, value: RawBsonRef<'_>) -> bool {
        match self.present() {
            Self::Struct(describe) => {
                let in_doubt = |field: &FieldInfo| {
                    field.care().may_not_decode
                        && raw::field_of(value, field.name)
                            .is_some_and(|it| field.shape.is_in_doubt(it))
                };
                describe().fields.iter().any(|field| field.is_flattened || in_doubt(field))
            }
            Self::List(item) | Self::Set(item) => {
                raw::items_of(value).any(|it| item.is_in_doubt(it))
            }
            Self::Map { values, has_text_keys: true } => {
                raw::fields_of(value).any(|(_, it)| values.is_in_doubt(it))
            }
            // Serde writes a variant that has `skip_deserializing`.
            Self::Variants(describe) if value.as_str().is_some() => {
                (describe().reads)(value).is_err()
            }
            Self::Enum { names, .. } if let Some(name) = value.as_str() => !names.contains(&name),
            _ => matches!(value, RawBsonRef::Document(_) | RawBsonRef::Array(_)),
        }
    }

    /// A value that was just encoded, in a form that reads back as itself.
    pub(crate) fn keeping_nones(&self, value: RawBson, care: impl Fn() -> Care) -> Result<RawBson> {
        match value {
            RawBson::Document(_) | RawBson::Array(_) if care().loses_none => {
                self.with_nones(value.as_raw_bson_ref())
            }
            _ => Ok(value),
        }
    }

    /// The value, with each `None` that would be lost written out.
    pub(super) fn with_nones(&self, value: RawBsonRef<'_>) -> Result<RawBson> {
        if let RawBsonRef::Array(_) = value {
            let items =
                raw::items_of(value).enumerate().map(|(at, it)| self.item_at(at).with_nones(it));
            return items.collect::<Result<Vec<_>>>().map(raw::array);
        }
        let RawBsonRef::Document(_) = value else { return Ok(value.into()) };
        let (fields, mut document) = (self.fields_in(value), RawDocumentBuf::new());
        for (name, inner) in raw::fields_of(value) {
            let shape =
                fields.iter().find(|it| it.name == name).map_or(self.item(), |it| &it.shape);
            raw::put(&mut document, name, shape.with_nones(inner)?.as_raw_bson_ref())?;
        }
        for field in fields {
            if let (None, Some(none)) = (raw::field_of(value, field.name), field.lost_none()) {
                raw::put(&mut document, field.name, none.as_raw_bson_ref())?;
            }
        }
        Ok(document.into())
    }
}

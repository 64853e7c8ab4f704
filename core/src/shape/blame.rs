//! Reads a stored value, or else says which field is at fault, what it holds and what to do.

use bson::{Bson, RawBson, RawBsonRef, RawDocument, spec::BinarySubtype};

use super::{Fate, FieldInfo, Finding, Scalar, Shape, Survey, survey::Part};
use crate::{
    error::{Error, Result},
    value::raw,
};

impl Shape {
    /// Decodes a document, with its drift mended, unless filters would miss some of that.
    pub(crate) fn read<T>(
        &self,
        document: &RawDocument,
        decode: impl FnOnce(&RawDocument) -> Result<T>,
    ) -> Result<T> {
        let mut survey = Survey::default();
        let mended = survey.mend(self, document.into());
        survey.findings.first().map_or(Ok(()), |refused| Err(refused.error(document)))?;
        let mended = mended.as_ref().and_then(RawBson::as_document).unwrap_or(document);
        decode(mended).map_err(|error| self.faults(mended, &error)[0].error(document))
    }

    /// The fields for which decoding has failed with this error. There is at least one.
    pub(crate) fn faults(&self, document: &RawDocument, error: &Error) -> Vec<Finding> {
        let mut survey = Survey::default();
        survey.blame(self, document.into());
        if survey.findings.is_empty() {
            survey.note(Fate::Undecodable, "what its type refuses".into(), reason(error));
            survey.findings[0].path = error.path().unwrap_or_default().to_owned();
        }
        survey.findings
    }
}

impl FieldInfo {
    /// As [`Shape::read`], for the one field that a document has for it.
    pub(crate) fn read<T>(
        &'static self,
        document: &RawDocument,
        stored: Option<RawBsonRef<'_>>,
        decode: impl FnOnce(Option<RawBsonRef<'_>>) -> Result<T>,
    ) -> Result<T> {
        let mut survey = Survey::default();
        let mended = stored
            .and_then(|it| survey.within(Part::Field(self), |s| s.field(self, self.name, it)));
        survey.findings.first().map_or(Ok(()), |refused| Err(refused.error(document)))?;
        let value =
            mended.as_ref().map_or(stored, |new| new.as_ref().map(RawBson::as_raw_bson_ref));
        decode(value).map_err(|error| {
            let mut survey = Survey::default();
            survey.blame_field(self, value);
            survey
                .findings
                .first()
                .map_or_else(|| error.in_field(self.name, document), |it| it.error(document))
        })
    }
}

impl<'a> Survey<'a> {
    /// Notes the innermost fields that do not decode by themselves.
    fn blame(&mut self, shape: &Shape, value: RawBsonRef<'a>) {
        let tag = shape.as_enum().filter(|it| it.variant_of(value).is_none()).and_then(|it| it.tag);
        // Other stored values stay out of messages, but a variant's name is part of some program's source.
        if let Some(name) = tag.and_then(|tag| raw::field_of(value, tag)?.as_str()) {
            let cure = "add that to the enum, or one with `#[serde(other)]`";
            return self.note(Fate::Undecodable, format!("the unknown variant `{name:.80}`"), cure);
        }
        if let Some(info) = shape.struct_of(value) {
            info.named()
                .filter(|it| it.is_read)
                .for_each(|it| self.blame_field(it, it.value_in(value)));
            info.open_enums().for_each(|inner| self.blame(inner, value));
        } else if shape.any(&|inner| inner.structs().next().is_some())
            && shape.structs().next().is_none()
        {
            for (at, item) in raw::items_of(value).enumerate() {
                self.within(Part::At(at), |survey| survey.blame(shape.item_at(at), item));
            }
            for (key, item) in raw::fields_of(value) {
                self.within(Part::Key(key), |survey| survey.blame(shape.item(), item));
            }
        }
    }

    fn blame_field(&mut self, field: &'static FieldInfo, stored: Option<RawBsonRef<'a>>) {
        self.within(Part::Field(field), |survey| {
            let Some(stored) = stored else {
                let cure = "make the field an `Option`, or give it `#[serde(default)]`";
                return (!field.may_be_missing())
                    .then(|| survey.note(Fate::Undecodable, "nothing".into(), cure));
            };
            let before = survey.findings.len();
            survey.blame(&field.shape, stored);
            let error =
                (survey.findings.len() == before).then(|| field.coerce(stored).err()).flatten()?;
            let inside = error.path()?.strip_prefix('v').unwrap_or_default();
            let culprit = reach(stored, inside);
            let noun = culprit.map_or_else(|| "nothing".to_owned(), noun);
            survey.note(Fate::Undecodable, noun, &cure(&field.shape, culprit, &error));
            survey.findings.get_mut(before).map(|finding| finding.path.push_str(inside))
        });
    }
}

/// The value at a path such as `.a[1]`.
fn reach<'a>(value: RawBsonRef<'a>, path: &str) -> Option<RawBsonRef<'a>> {
    path.split(['.', '[']).skip(1).try_fold(value, |parent, part| match part.strip_suffix(']') {
        Some(position) => raw::items_of(parent).nth(position.parse().ok()?),
        // Serde also names the `$oid` or the `$date` that it is shown for such a value.
        None if parent.as_document().is_none() => Some(parent),
        None => raw::field_of(parent, part),
    })
}

/// Serde's own words.
fn reason(error: &Error) -> &str {
    error.message().rsplit("Message: ").next().unwrap_or_default()
}

fn cure(shape: &Shape, stored: Option<RawBsonRef<'_>>, error: &Error) -> String {
    let is_whole = shape.any(&|it| matches!(it, Shape::Scalar(Scalar::Whole(_))));
    let with = |own: &str, module: &str| {
        format!("make the field {own}, or give it `#[serde(with = \"atomdoc::{module}\")]`")
    };
    match stored {
        Some(RawBsonRef::ObjectId(_)) => with("an `ObjectId`", "object_id"),
        Some(RawBsonRef::DateTime(_)) => with("a `bson::DateTime`", "date"),
        Some(RawBsonRef::Decimal128(_)) => with("a `bson::Decimal128`", "decimal"),
        Some(RawBsonRef::Binary(it)) if it.subtype == BinarySubtype::Uuid => with("a `bson::Uuid`", "uuid"),
        Some(RawBsonRef::Binary(it)) if it.subtype == BinarySubtype::UuidOld => {
            "that has three byte orders, so run `db.repair` with the right one in `.legacy_uuids(..)`".into()
        }
        Some(RawBsonRef::Null | RawBsonRef::Undefined) => "make the field an `Option`".into(),
        Some(RawBsonRef::Double(_)) if is_whole => {
            "make the field an `f64`; only a whole double below 2^53 reads as an integer".into()
        }
        _ => format!(
            "{}; change the type or the stored value, which `repair` leaves alone and `db.audit` lists",
            reason(error)
        ),
    }
}

/// A value's BSON type, for a message.
pub(super) fn noun(value: RawBsonRef<'_>) -> String {
    match value {
        RawBsonRef::String(_) => "a string".into(),
        RawBsonRef::Double(_) => "a double".into(),
        RawBsonRef::Document(_) => "a document".into(),
        RawBsonRef::Array(_) => "an array".into(),
        RawBsonRef::Boolean(_) => "a boolean".into(),
        RawBsonRef::DateTime(_) => "a date".into(),
        RawBsonRef::Null => "null".into(),
        RawBsonRef::Undefined => "undefined".into(),
        RawBsonRef::Binary(binary) => match u8::from(binary.subtype) {
            subtype @ (3 | 4) => format!("a UUID (binary of subtype {subtype})"),
            subtype => format!("binary of subtype {subtype}"),
        },
        RawBsonRef::Int32(_) | RawBsonRef::Int64(_) | RawBsonRef::ObjectId(_) => {
            format!("an {:?}", value.element_type())
        }
        other => format!("a {:?}", other.element_type()),
    }
}

impl Finding {
    fn error(&self, document: &RawDocument) -> Error {
        let id = raw::field_of(document.into(), "_id").and_then(|id| Bson::try_from(id).ok());
        let subject = id.map_or("it".into(), |id| {
            format!("the document with the `_id` {:.80}", id.to_string())
        });
        let declared = self
            .field
            .map(|it| format!(", and the field's type is `{}`", unqualified(it.type_name)));
        let Self { stored, cure, .. } = self;
        let is_plain_uuid = self.field.and_then(|it| it.shape.scalar())
            == Some(Scalar::Uuid(BinarySubtype::Generic));
        let or_else = match is_plain_uuid && stored.contains("subtype 4") {
            true => ", or give the field `#[serde(with = \"atomdoc::uuid\")]`",
            false => "",
        };
        let message =
            format!("{subject} has {stored}{}; {cure}{or_else}", declared.unwrap_or_default());
        Error::decode(&self.path, &message, document)
    }
}

/// A type's name without the paths of its modules.
fn unqualified(name: &str) -> String {
    let words = name.split_inclusive(|it: char| !it.is_alphanumeric() && !matches!(it, '_' | ':'));
    words.filter_map(|word| word.rsplit("::").next()).collect()
}

//! Finds what has drifted in a stored value: what stands for a value of its type, but is not stored as
//! atomdoc would store it.

use std::{collections::VecDeque, fmt::Write as _};

use bson::{RawBson, RawBsonRef, RawDocumentBuf, UuidRepresentation};

use super::{
    FieldInfo, FieldRole, Outside, Scalar, Shape, StructInfo, blame::noun, forms::utc_spellings,
};
use crate::value::raw;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It reads, and filters find it.
    Found,
    /// Filters would miss it, so it does not read until it is repaired.
    Refused,
    Undecodable,
}

pub(crate) struct Finding {
    pub(crate) fate: Fate,
    /// Such as `lines[1].quantity`.
    pub(crate) path: String,
    /// The path without positions and the keys of maps, such as `lines[].quantity`.
    pub(crate) label: String,
    /// What is stored, such as "a double".
    pub(crate) stored: String,
    pub(super) field: Option<&'static FieldInfo>,
    pub(super) cure: String,
}

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Field(&'static FieldInfo),
    Key(&'a str),
    At(usize),
}

#[derive(Default)]
pub(crate) struct Survey<'a> {
    /// Whether it also finds the drift that reading need not know of.
    pub(crate) is_thorough: bool,
    /// The byte order of the UUIDs of subtype 3.
    pub(crate) uuids: Option<UuidRepresentation>,
    pub(crate) findings: Vec<Finding>,
    trail: Vec<Part<'a>>,
}

const REPAIR: &str = "no filter would find it there, so run `db.repair` to convert it";

impl<'a> Survey<'a> {
    pub(crate) fn thorough(uuids: Option<UuidRepresentation>) -> Self {
        Self { is_thorough: true, uuids, ..Self::default() }
    }

    /// The value as atomdoc would store it, if that differs. What the type does not know is kept.
    pub(crate) fn mend(&mut self, shape: &Shape, value: RawBsonRef<'a>) -> Option<RawBson> {
        match (shape.present(), value) {
            (_, RawBsonRef::Undefined) if shape.is_optional() => {
                let is_found =
                    matches!(self.trail.last(), Some(Part::Field(_))) && !self.is_in_key();
                self.drifted(if is_found { Fate::Found } else { Fate::Refused }, value);
                Some(RawBson::Null)
            }
            (Shape::Scalar(scalar), _) => self.scalar(*scalar, value),
            (Shape::Struct(_) | Shape::Variants(_), RawBsonRef::Document(_)) => {
                self.fields(shape, value).map(Into::into)
            }
            // Serde would read its fields by position.
            (Shape::Struct(_), RawBsonRef::Array(_)) => {
                self.note(Fate::Undecodable, noun(value), "make the field a list");
                None
            }
            (Shape::Map { values, .. }, RawBsonRef::Document(_)) => {
                let mut keys = raw::fields_of(value).map(|(key, _)| key);
                raw::with_parts(value, |_, it| {
                    self.within(Part::Key(keys.next()?), |s| s.mend(values, it))
                })
            }
            (Shape::List(_) | Shape::Set(_) | Shape::Tuple(_), RawBsonRef::Array(_)) => {
                raw::with_parts(value, |at, it| {
                    self.within(Part::At(at), |s| s.mend(shape.item_at(at), it))
                })
            }
            _ => None,
        }
    }

    fn scalar(&mut self, scalar: Scalar, value: RawBsonRef<'a>) -> Option<RawBson> {
        let (own, fate) = scalar.own_form(value, self.uuids)?;
        let is_id = matches!(self.trail.first(), Some(Part::Field(it)) if it.name == "_id");
        match (fate, value) {
            // An `_id` cannot be changed in place, and its width matters to nothing.
            (_, RawBsonRef::Int32(_) | RawBsonRef::Int64(_))
                if is_id && matches!(scalar, Scalar::Whole(_)) =>
            {
                return None;
            }
            (Fate::Found, RawBsonRef::String(_)) if self.is_in_key() => {
                self.drifted(Fate::Refused, value)
            }
            _ => self.drifted(fate, value),
        }
        Some(own)
    }

    /// Whether the value is compared just as it is stored: in a scope, in a composite `_id`, or by the
    /// filter of a unique index.
    fn is_in_key(&self) -> bool {
        match self.trail[..] {
            [Part::Field(only)]
                if matches!(only.role, FieldRole::Tenant | FieldRole::DeletedAt) =>
            {
                true
            }
            [Part::Field(first), _, ..] => first.name == "_id",
            _ => false,
        }
    }

    fn fields(&mut self, shape: &Shape, value: RawBsonRef<'a>) -> Option<RawDocumentBuf> {
        let info = shape.struct_of(value)?;
        let rest = info.open_rest().filter(|it| it.shape.is_map());
        // They mostly come in their declared order, so the next one is at the front.
        let mut unseen = VecDeque::from(info.fields_in(value));
        // Each stored name that changes, with the name and the value that take its place.
        let mut changes = Vec::new();
        for (name, stored) in raw::fields_of(value) {
            let at = unseen.iter().position(|field| field.names().any(|own| own == name));
            if let Some(field) = at.and_then(|at| unseen.remove(at)) {
                let new =
                    self.within(Part::Field(field), |survey| survey.field(field, name, stored));
                changes.extend(new.map(|new| (name, new.map(|new| (field.name, new)))));
            } else if let Some(field) = aliased(info, name) {
                let is_same =
                    field.names().filter_map(|it| raw::field_of(value, it)).all(|it| it == stored);
                let fate = if is_same { Fate::Found } else { Fate::Undecodable };
                let both = format!(
                    "a value under each of `{}`",
                    Vec::from_iter(field.names()).join("` and `")
                );
                self.within(Part::Field(field), |it| {
                    it.note(fate, both, "set the field, which leaves one")
                });
                changes.push((name, None));
            } else if let Some(map) = rest.filter(|_| name != "_id") {
                let new =
                    self.within(Part::Key(name), |survey| survey.mend(map.shape.item(), stored));
                changes.extend(new.map(|new| (name, Some((name, new)))));
            }
        }
        let mut added = Vec::new();
        for field in unseen.into_iter().filter(|field| field.is_read) {
            let Some(default) = self.is_thorough.then(|| field.written_default()).flatten() else {
                continue;
            };
            self.within(Part::Field(field), |it| it.note(Fate::Found, "nothing".into(), ""));
            added.push((field.name, default));
        }
        if changes.is_empty() && added.is_empty() {
            return None;
        }
        let mut changes = changes.iter().peekable();
        let kept = raw::fields_of(value).filter_map(|stored| {
            match changes.next_if(|it| it.0 == stored.0) {
                Some((_, new)) => new.as_ref().map(|(name, new)| (*name, new.as_raw_bson_ref())),
                None => Some(stored),
            }
        });
        raw::document(kept.chain(added.iter().map(|(name, it)| (*name, it.as_raw_bson_ref())))).ok()
    }

    /// What takes the place of a field that is stored under this name, if it changes. That may be nothing.
    pub(super) fn field(
        &mut self,
        field: &'static FieldInfo,
        name: &str,
        stored: RawBsonRef<'a>,
    ) -> Option<Option<RawBson>> {
        if !field.is_read {
            return None;
        }
        if stored == RawBsonRef::Undefined && !field.shape.is_optional() && field.may_be_missing() {
            self.drifted(Fate::Refused, stored);
            return Some(field.written_default());
        }
        let before = self.findings.len();
        let mut new = self.mend(&field.shape, stored).or_else(|| self.respelled(field, stored));
        // The unique index of an `Option` has only values of the field's own type.
        if stored.as_str().is_some()
            && new.as_ref().is_some_and(|it| it.as_object_id().is_some())
            && field.index_type().is_some()
        {
            self.findings.truncate(before);
            self.drifted(Fate::Refused, stored);
        }
        if name != field.name {
            self.note(Fate::Found, format!("a value under the old name `{name}`"), "");
            new.get_or_insert_with(|| stored.into());
        }
        new.map(|new| Some(new).filter(|new| *new != RawBson::Null || !field.omits_none()))
    }

    /// A scalar of a type that only its own code knows, as that code would write it.
    fn respelled(&mut self, field: &FieldInfo, stored: RawBsonRef<'a>) -> Option<RawBson> {
        let is_scalar = |it: RawBsonRef<'_>| it.as_document().is_none() && it.as_array().is_none();
        let is_moment = match field.shape.present() {
            _ if matches!(stored, RawBsonRef::Null | RawBsonRef::Boolean(_))
                || !is_scalar(stored) =>
            {
                return None;
            }
            Shape::Scalar(Scalar::DateText) => true,
            Shape::Scalar(Scalar::Other) | Shape::Opaque(Outside::Unknown) if self.is_thorough => {
                false
            }
            _ => return None,
        };
        let own = field.coerce(stored).ok().filter(|it| it.as_raw_bson_ref() != stored)?;
        // Code that writes something new each time, as encryption does, has no one form.
        let is_stable = field.coerce(own.as_raw_bson_ref()).is_ok_and(|again| again == own);
        // Code that has one answer for all that it does not know would lose the stored value.
        let nonsense: [[RawBsonRef<'_>; 2]; 2] =
            [["\0", "\u{1}"].map(Into::into), [126, 127].map(RawBsonRef::Int32)];
        let gives_own = |it| field.coerce(it).is_ok_and(|other| other == own);
        let is_fallback = nonsense.into_iter().any(|pair| pair.into_iter().all(gives_own));
        if !is_stable || is_fallback || !is_scalar(own.as_raw_bson_ref()) || own == RawBson::Null {
            return None;
        }
        let texts = own.as_str().zip(stored.as_str()).filter(|_| is_moment);
        let is_found =
            texts.is_none_or(|(own, stored)| utc_spellings(own).iter().any(|it| it == stored));
        self.drifted(if is_found { Fate::Found } else { Fate::Refused }, stored);
        Some(own)
    }

    pub(super) fn within<T>(&mut self, part: Part<'a>, look: impl FnOnce(&mut Self) -> T) -> T {
        self.trail.push(part);
        let seen = look(self);
        self.trail.pop();
        seen
    }

    fn drifted(&mut self, fate: Fate, stored: RawBsonRef<'_>) {
        if fate != Fate::Found || self.is_thorough {
            self.note(fate, noun(stored), REPAIR);
        }
    }

    pub(super) fn note(&mut self, fate: Fate, stored: String, cure: &str) {
        if fate == Fate::Found && !self.is_thorough {
            return;
        }
        let (mut path, mut label, mut field) = (String::new(), String::new(), None);
        for part in &self.trail {
            let dot = if path.is_empty() { "" } else { "." };
            _ = match *part {
                Part::Field(own) => {
                    field = Some(own);
                    write!(path, "{dot}{}", own.name).and(write!(label, "{dot}{}", own.name))
                }
                Part::Key(key) => write!(path, "{dot}{key}").and(write!(label, "{dot}*")),
                Part::At(at) => write!(path, "[{at}]").and(write!(label, "[]")),
            };
        }
        // The elements of a long list mostly drift alike.
        if self
            .findings
            .last()
            .is_none_or(|it| (it.fate, &it.label, &it.stored) != (fate, &label, &stored))
        {
            self.findings.push(Finding { fate, path, label, stored, field, cure: cure.to_owned() });
        }
    }
}

/// The field that has several names, of which this is one.
fn aliased(info: &'static StructInfo, name: &str) -> Option<&'static FieldInfo> {
    let has_it =
        |field: &&FieldInfo| !field.aliases.is_empty() && field.names().any(|own| own == name);
    info.named().find(has_it)
}
